"""Posterior draws of a forest's network, made only for the cells that the given rows read.

An interval concerns one row, so it needs only each factor's own Beta distribution, not whole tables. The prior of a
back-off table is estimated from the rows too, so these intervals are empirical Bayes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnens._core.data.encoding import Batch, Encoded, RowGroups, group_rows
from bnens._core.data.schema import Schema, family_cells, feature_cells
from bnens._core.families.dirichlet import ClassPosterior, table_posterior
from bnens._core.families.draws import SharedDraw, log_gamma, safe_log
from bnens._core.networks.counted import CountedNetwork
from bnens._core.networks.structure import Structure


class _Reading(NamedTuple):
    """The cells of one table that some rows read.

    Attributes
    ----------
    rows, cell_of : those rows, and the position of each one's cell among `cells`
    counts, alpha : (2, n_cells, n_classes, 1), of each cell and then of the other states in its context
    """

    family: tuple[str, ...]
    rows: np.ndarray
    cell_of: np.ndarray
    cells: np.ndarray
    counts: np.ndarray
    alpha: np.ndarray


class _Sums(NamedTuple):
    """The `lines` to which training `rows` add: one for each class, in each cell of a reading and then each context.

    `context_of` gives the place of each cell's context in that order, and `about` names the table's prior.
    """

    rows: np.ndarray
    lines: np.ndarray
    context_of: np.ndarray
    about: str


@dataclass(frozen=True)
class _SharedReadings:
    """What shared draws need for some rows. The `sums` of each reading are over the `groups` of training rows."""

    classes: ClassPosterior
    groups: RowGroups
    readings: list[_Reading]
    sums: list[_Sums]

    @property
    def nbytes(self) -> int:
        merged = self.groups.merged
        arrays = [self.groups.of_row, merged.encoded.codes, merged.labels, merged.weights]
        for record in (*self.readings, *self.sums):
            arrays.extend(part for part in record if isinstance(part, np.ndarray))
        return sum(array.nbytes for array in arrays)


def sparse_log_joint(network: CountedNetwork, rows: Encoded, size: int, random: np.random.Generator) -> np.ndarray:
    """(n_rows, size, n_classes), of one network alone. `rows` are in its own codes."""
    classes = network.class_posterior()
    shape = (classes.counts + classes.alpha)[:, None]
    scores = np.tile(_draw_logs(random, shape, size), (len(rows), 1, 1))
    for reading in _readings(network, rows):
        _add_factors(reading, _draw_logs(random, reading.counts + reading.alpha, size), scores)
    return scores.swapaxes(1, 2)


def shared_log_joint(network: CountedNetwork, rows: Encoded, shared: SharedDraw) -> np.ndarray:
    """The same under shared draws, whose training rows are in the network's codes too."""
    prepared = shared.preparations.get(network, lambda: _prepare(network, rows, shared.train))
    grouped, n_classes = shared.grouped(prepared.groups), len(network.schema.classes)
    scores = np.tile(np.log(prepared.classes.draw_shared(grouped)).T, (len(rows), 1, 1))
    for reading, sums in zip(prepared.readings, prepared.sums, strict=True):
        n_lines = (sums.context_of[-1] + 1) * n_classes
        totals = grouped.totals(sums.rows, sums.lines, n_lines).reshape(-1, n_classes, shared.size)
        inside = totals[: len(reading.cells)]
        seen = np.array([inside, np.maximum(totals[sums.context_of] - inside, 0)])
        prior = _draw_logs(shared.random("prior", sums.about), reading.alpha, shared.size)
        _add_factors(reading, np.logaddexp(safe_log(seen), prior), scores)
    return scores.swapaxes(1, 2)


def _draw_logs(random: np.random.Generator, shape: np.ndarray, size: int) -> np.ndarray:
    """The logs of `size` Gamma draws, along the last axis of `shape`, whose length is one."""
    return log_gamma(random, shape.repeat(size, axis=-1))


def _add_factors(reading: _Reading, log_weights: np.ndarray, scores: np.ndarray) -> None:
    """Add the log of each cell's share of its context to `scores` (n_rows, n_classes, size)."""
    inside, outside = log_weights
    factors = (inside - np.logaddexp(inside, outside))[reading.cell_of]
    if len(reading.rows) == len(scores):
        scores += factors
    else:
        scores[reading.rows] += factors


def _readings(network: CountedNetwork, rows: Encoded) -> Iterator[_Reading]:
    schema, structure = network.schema, network.structure
    for name in structure.features:
        if name in structure.classless:
            continue
        met = np.append(network.counts.table(name).sum(axis=0)[:-1] > 0, False)
        waiting = met[feature_cells(schema, rows, name)]
        # A row that lacks a parent reads the table of the parents before it.
        for depth in range(len(structure.parents[name]), -1, -1):
            if not waiting.any():
                break
            family = (*structure.parents[name][:depth], name)
            known, codes = family_cells(schema, rows, family)
            known, codes = known[waiting[known]], codes[:, waiting[known]]
            if known.size:
                yield _read(network, family, known, codes)
                waiting[known] = False


def _read(network: CountedNetwork, family: tuple[str, ...], rows: np.ndarray, codes: np.ndarray) -> _Reading:
    posterior = table_posterior(network.counts, network.prior, Structure({family[-1]: family[:-1]}), family[-1])
    n_classes, *shape = posterior.counts.shape
    cells, cell_of = np.unique(np.ravel_multi_index(tuple(codes), shape), return_inverse=True)

    def inside_and_outside(table: np.ndarray) -> np.ndarray:
        by_context = table.reshape(n_classes, -1, shape[-1])
        inside = by_context.reshape(n_classes, -1)[:, cells].T
        outside = np.maximum(by_context.sum(axis=2)[:, cells // shape[-1]].T - inside, 1e-300)
        return np.array([inside, outside])[..., None]

    counts, alpha = inside_and_outside(posterior.counts), inside_and_outside(posterior.alpha)
    return _Reading(family, rows, cell_of, cells, counts, alpha)


def _prepare(network: CountedNetwork, rows: Encoded, train: Batch) -> _SharedReadings:
    schema = network.schema
    groups = group_rows(train, (_as_told_apart(schema, name, rows, train) for name in network.structure.features))
    readings = list(_readings(network, rows))
    sums = [_find_sums(schema, reading, groups.merged) for reading in readings]
    return _SharedReadings(network.class_posterior(), groups, readings, sums)


def _as_told_apart(schema: Schema, name: str, rows: Encoded, train: Batch) -> np.ndarray:
    """The training rows' codes of a feature, with one code for all the states that none of `rows` has."""
    n_states = schema[name].n_states
    matters = np.zeros(n_states + 1, dtype=bool)
    matters[feature_cells(schema, rows, name)] = True
    matters[n_states] = True  # a row that lacks the feature is not in its tables
    return (np.cumsum(matters) * matters).take(feature_cells(schema, train.encoded, name))


def _find_sums(schema: Schema, reading: _Reading, train: Batch) -> _Sums:
    shape, n_classes = [schema[name].n_states for name in reading.family], len(schema.classes)
    counted, codes = family_cells(schema, train.encoded, reading.family)
    cells = np.ravel_multi_index(tuple(codes), shape)
    contexts, context_of = np.unique(reading.cells // shape[-1], return_inverse=True)
    n_cells = len(reading.cells)

    rows, lines = [], []
    for keys, wanted, start in ((cells, reading.cells, 0), (cells // shape[-1], contexts, n_cells)):
        places = np.minimum(np.searchsorted(wanted, keys), len(wanted) - 1)
        is_wanted = wanted[places] == keys
        rows.append(counted[is_wanted])
        lines.append((start + places[is_wanted]) * n_classes + train.labels[rows[-1]])
    about = repr([(name, schema[name].cuts) for name in reading.family])
    return _Sums(
        np.concatenate(rows).astype(np.uint32), np.concatenate(lines).astype(np.uint32), n_cells + context_of, about
    )

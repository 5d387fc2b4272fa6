"""Posterior draws of the log joint of one network of the forest, for some query rows.

A row's log joint is log P(y) plus, for each feature x, log P(x | y, parents). Each of those factors is one entry of a
table. The entries of a *context* (a class and a state of the parents) have a Dirichlet posterior, so one entry alone
has a Beta posterior, which is a ratio of Gamma variables::

    P(x | y, parents) = inside / (inside + outside)
    inside  ~ Gamma(count + pseudo-count of the state x in that context)
    outside ~ Gamma(the same, summed over the context's other states)

An interval concerns one row at a time. So only the entries that the query rows look up are drawn, and never whole
tables, which can be huge. The pseudo-counts are estimated from the training rows, so the intervals are empirical Bayes.

The networks of a forest counted the same rows, so their draws must move together. For that, a `SharedDraw` gives each
training row of weight w one Gamma(w) weight in each draw, which all networks use. The sum of those weights over the
rows of an entry, plus a Gamma(pseudo-count), has the distribution above.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnens._core.data.encoding import Batch, Encoded, RowGroups, group_rows
from bnens._core.data.schema import Schema, family_cells, feature_cells
from bnens._core.families.categorical.posterior import ClassPosterior, table_posterior
from bnens._core.families.draws import SharedDraw, log_gamma, safe_log
from bnens._core.graphs.structure import Structure
from bnens._core.networks.kinds import CountedNetwork


class _Lookup(NamedTuple):
    """The entries of one table that the query rows look up. A *cell* is a joint state of the parents and the child.

    Attributes
    ----------
    family : the table's parents, and last its child
    rows : the positions of the query rows that use this table
    cell_of : for each of those rows, the position of its cell in `cells`
    cells : (n_cells,), the distinct cells that are looked up, as sorted flat indices in which the child is fastest
    counts, alpha : (2, n_cells, n_classes, 1), the counts and pseudo-counts: inside each cell, and then outside it
    """

    family: tuple[str, ...]
    rows: np.ndarray
    cell_of: np.ndarray
    cells: np.ndarray
    counts: np.ndarray
    alpha: np.ndarray


class _WeightSums(NamedTuple):
    """How to add up the training rows' drawn weights for one `_Lookup`.

    The totals form an array (n_cells + n_contexts, n_classes): first the cells that are looked up, then their contexts.

    Attributes
    ----------
    rows, targets : training row rows[i] adds its weight to that array at the flat index targets[i]
    context_of : (n_cells,), where each cell's context is on the array's first axis
    prior_key : names the table, so that all networks which have this table draw the same numbers for its prior
    """

    rows: np.ndarray
    targets: np.ndarray
    context_of: np.ndarray
    prior_key: str


@dataclass(frozen=True)
class _Prepared:
    """What stays the same from one batch of shared draws to the next, for the same query rows.

    Training rows that the query rows cannot tell apart are merged into `groups`, so that there are fewer weights to
    add. `sums` has an item for each of the `lookups`, and its rows are those groups.
    """

    classes: ClassPosterior
    groups: RowGroups
    lookups: list[_Lookup]
    sums: list[_WeightSums]

    @property
    def nbytes(self) -> int:
        merged = self.groups.merged
        arrays = [self.groups.of_row, merged.encoded.codes, merged.labels, merged.weights]
        for record in (*self.lookups, *self.sums):
            arrays.extend(part for part in record if isinstance(part, np.ndarray))
        return sum(array.nbytes for array in arrays)


def independent_log_joint(network: CountedNetwork, rows: Encoded, size: int, random: np.random.Generator) -> np.ndarray:
    """`size` draws (n_rows, size, n_classes), independent of any other network's. `rows` are in its own codes."""
    classes = network.class_posterior()
    # These Gamma draws are P(y) but for their sum, which all classes share and which cancels in the posterior.
    scores = np.tile(_draw_logs(random, (classes.counts + classes.alpha)[:, None], size), (len(rows), 1, 1))
    for lookup in _lookups(network, rows):
        _add_factors(lookup, _draw_logs(random, lookup.counts + lookup.alpha, size), scores)
    return scores.swapaxes(1, 2)


def shared_log_joint(network: CountedNetwork, rows: Encoded, shared: SharedDraw) -> np.ndarray:
    """Draws (n_rows, shared.size, n_classes) that move with the other networks'. All rows are in its own codes."""
    prepared = shared.preparations.get(network, lambda: _prepare(network, rows, shared.train))
    grouped, n_classes = shared.grouped(prepared.groups), len(network.schema.classes)
    scores = np.tile(np.log(prepared.classes.draw_shared(grouped)).T, (len(rows), 1, 1))
    for lookup, sums in zip(prepared.lookups, prepared.sums, strict=True):
        n_totals = (sums.context_of[-1] + 1) * n_classes
        totals = grouped.totals(sums.rows, sums.targets, n_totals).reshape(-1, n_classes, shared.size)
        inside = totals[: len(lookup.cells)]
        # The training rows' weight inside each cell, and outside it, which is the context's total less the inside.
        seen = np.array([inside, np.maximum(totals[sums.context_of] - inside, 0)])
        prior = _draw_logs(shared.random("prior", sums.prior_key), lookup.alpha, shared.size)
        _add_factors(lookup, np.logaddexp(safe_log(seen), prior), scores)
    return scores.swapaxes(1, 2)


def _draw_logs(random: np.random.Generator, shape: np.ndarray, size: int) -> np.ndarray:
    """Logs of Gamma draws (..., size), for the shape parameters `shape` (..., 1)."""
    return log_gamma(random, shape.repeat(size, axis=-1))


def _add_factors(lookup: _Lookup, log_weights: np.ndarray, scores: np.ndarray) -> None:
    """Add log(inside / (inside + outside)) to `scores` (n_rows, n_classes, size), from the logs of those two."""
    inside, outside = log_weights
    factors = (inside - np.logaddexp(inside, outside))[lookup.cell_of]
    if len(lookup.rows) == len(scores):  # the usual case, which needs no indexing
        scores += factors
    else:
        scores[lookup.rows] += factors


def _lookups(network: CountedNetwork, rows: Encoded) -> Iterator[_Lookup]:
    """The entries that the rows need, table by table."""
    schema, structure = network.schema, network.structure
    for name in structure.features:
        if name in structure.classless:  # its factor is the same for all classes
            continue
        # A value that is unobserved, or that training never met, adds no factor. The other rows wait for their table.
        met = np.append(network.counts.table(name).sum(axis=0)[:-1] > 0, False)
        waiting = met[feature_cells(schema, rows, name)]
        # A row that lacks a parent backs off to the table of the parents before that one. So try the longest first.
        for depth in range(len(structure.parents[name]), -1, -1):
            if not waiting.any():
                break
            family = (*structure.parents[name][:depth], name)
            known, codes = family_cells(schema, rows, family)
            known, codes = known[waiting[known]], codes[:, waiting[known]]
            if known.size:
                yield _look_up(network, family, known, codes)
                waiting[known] = False


def _look_up(network: CountedNetwork, family: tuple[str, ...], rows: np.ndarray, codes: np.ndarray) -> _Lookup:
    """The lookup of these `rows`, whose `codes` (len(family), n_rows) are all observed."""
    posterior = table_posterior(network.counts, network.prior, Structure({family[-1]: family[:-1]}), family[-1])
    n_classes, *shape = posterior.counts.shape
    cells, cell_of = np.unique(np.ravel_multi_index(tuple(codes), shape), return_inverse=True)

    def inside_and_outside(table: np.ndarray) -> np.ndarray:
        by_context = table.reshape(n_classes, -1, shape[-1])
        inside = by_context.reshape(n_classes, -1)[:, cells].T
        outside = np.maximum(by_context.sum(axis=2)[:, cells // shape[-1]].T - inside, 1e-300)
        return np.array([inside, outside])[..., None]

    counts, alpha = inside_and_outside(posterior.counts), inside_and_outside(posterior.alpha)
    return _Lookup(family, rows, cell_of, cells, counts, alpha)


def _prepare(network: CountedNetwork, rows: Encoded, train: Batch) -> _Prepared:
    """Find the query rows' entries, and which of the training rows count in each."""
    schema = network.schema
    groups = group_rows(train, (_relevant_codes(schema, name, rows, train) for name in network.structure.features))
    lookups = list(_lookups(network, rows))
    sums = [_find_sums(schema, lookup, groups.merged) for lookup in lookups]
    return _Prepared(network.class_posterior(), groups, lookups, sums)


def _relevant_codes(schema: Schema, name: str, rows: Encoded, train: Batch) -> np.ndarray:
    """The training rows' codes of a feature, with one code for all the states that none of `rows` has."""
    n_states = schema[name].n_states
    matters = np.zeros(n_states + 1, dtype=bool)
    matters[feature_cells(schema, rows, name)] = True
    matters[n_states] = True  # a row that lacks the feature is not in its tables
    return (np.cumsum(matters) * matters).take(feature_cells(schema, train.encoded, name))


def _find_sums(schema: Schema, lookup: _Lookup, train: Batch) -> _WeightSums:
    """Match each training row with the cell and the context of the `lookup` in which it lies, if any."""
    shape, n_classes = [schema[name].n_states for name in lookup.family], len(schema.classes)
    counted, codes = family_cells(schema, train.encoded, lookup.family)
    cells = np.ravel_multi_index(tuple(codes), shape)
    contexts, context_of = np.unique(lookup.cells // shape[-1], return_inverse=True)
    n_cells = len(lookup.cells)

    rows, targets = [], []
    # First the cells, then the contexts. `wanted` is sorted, so a binary search finds each training row's place in it.
    for keys, wanted, start in ((cells, lookup.cells, 0), (cells // shape[-1], contexts, n_cells)):
        places = np.minimum(np.searchsorted(wanted, keys), len(wanted) - 1)
        is_wanted = wanted[places] == keys
        rows.append(counted[is_wanted])
        targets.append((start + places[is_wanted]) * n_classes + train.labels[rows[-1]])
    prior_key = repr([(name, schema[name].cuts) for name in lookup.family])
    all_rows, all_targets = (np.concatenate(parts).astype(np.uint32) for parts in (rows, targets))
    return _WeightSums(all_rows, all_targets, n_cells + context_of, prior_key)

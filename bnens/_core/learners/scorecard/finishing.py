"""From the regression's terms to a leaf: bounds on rare bins, whole points, and no cut between equal neighbors.

A term has points for each bin. A leaf's table has them for each state, so that no other tool need know of bins.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Coarsener, Schema, position_of
from bnens._core.learners.boosting.loss import to_logs
from bnens._core.learners.scorecard.bins import Bins
from bnens._core.learners.scorecard.regression import AdditiveModel
from bnens._core.nodes.card import Card, Scale
from bnens._core.nodes.leaves import Potentials, PotentialTable

# Log potentials that differ by less are equal but for rounding.
_EQUAL = 1e-12


def recoded(sample: Batch, fine: Schema, coarse: Schema) -> Batch:
    """The rows under a schema with fewer cuts."""
    return replace(sample, encoded=Coarsener(fine, coarse, fine.features)(sample.encoded))


def as_leaf(
    schema: Schema, model: AdditiveModel, bins: Sequence[Bins], sample: Batch, directions: np.ndarray
) -> Potentials:
    """The model as a leaf, with each table's mean over the rows moved to the intercept."""
    intercept, tables = model.intercept, []
    for term in model.terms:
        points = term.points.copy()
        if term.n_rising:  # rounding must not undo the order of two equal bins
            direction = directions[term.positions[0]]
            points[: term.n_rising + 1] = direction * np.maximum.accumulate(direction * points[: term.n_rising + 1])
        points = points.reshape(*term.shape, -1)[np.ix_(*(bins[j].of_state for j in term.positions))]
        features = tuple(schema.features[j] for j in term.positions)
        counts = _counts(schema, features, sample, sample.weights)
        mean = np.tensordot(counts, points, counts.ndim) / counts.sum()
        intercept = intercept + mean
        proportions = np.maximum(counts / counts.sum(), np.finfo(float).eps)
        tables.append(PotentialTable(features, np.moveaxis(to_logs(points - mean), -1, 0), proportions))
    return Potentials(schema, to_logs(intercept), tuple(tables))


def with_rare_bins_bounded(leaf: Potentials, bins: Sequence[Bins], sample: Batch) -> Potentials:
    """The leaf in which a level, a special code or the missing bin of n rows has log odds within n of an unknown value.

    A prior that was learned from a few common levels with large effects would let one row make the model sure.
    """
    intercept, tables = leaf.intercept, list(leaf.tables)
    for position, (own, table) in enumerate(zip(bins, tables, strict=False)):
        assert table.unknown is not None
        n_rows = np.bincount(own.of_state, _counts(leaf.schema, table.features, sample, sample.weights))[own.of_state]
        contrasts = table.logs - table.unknown[:, None]
        kept = np.minimum(1, n_rows / np.maximum(np.ptp(contrasts, axis=0), 1e-12))
        if own.is_ordered and own.n_ordinary > 1:
            kept[own.of_state < own.n_ordinary] = 1  # these lean on their neighbors, and must keep their order
        kept[own.of_state == own.neutral] = 0
        if (kept < 1).any():
            logs = table.unknown[:, None] + kept * contrasts
            mean = np.average(logs, axis=1, weights=table.weights)
            tables[position] = replace(table, logs=logs - mean[:, None], unknown=table.unknown - mean)
            intercept = intercept + mean
    return replace(leaf, intercept=intercept, tables=tuple(tables))


def in_whole_points(leaf: Potentials, scale: Scale, positive: int) -> Potentials:
    """The leaf of two classes whose log odds are those of a whole score. Rounding keeps any monotone order."""
    log_odds, tables = float(np.diff(leaf.intercept)[0]), []
    for table in leaf.tables:
        whole = replace(table, step=scale.step).with_unobserved_states()
        logs = whole[tuple(map(slice, table.logs.shape))]
        # The base takes up what rounding adds to the average row.
        log_odds += np.average(np.diff(table.logs - logs, axis=0)[0], weights=table.weights)
        unknown = None if table.unknown is None else whole[:, -1]
        tables.append(replace(table, logs=logs, unknown=unknown, step=scale.step))
    step = scale.step if positive == 0 else -scale.step
    base = round(scale.offset + log_odds / step)
    return replace(leaf, intercept=to_logs(np.array([(base - scale.offset) * step])), tables=tuple(tables))


def without_equal_neighbors(
    leaf: Potentials, bins: Sequence[Bins], fixed: Collection[str]
) -> tuple[Potentials, list[Bins]]:
    """Join the neighboring bins to which a constraint or rounding gave the same points. The user's own cuts stay."""
    tables, bins = list(leaf.tables), list(bins)
    places: dict[str, list[tuple[int, int]]] = {name: [] for name in leaf.schema.features}
    for index, table in enumerate(tables):
        for axis, name in enumerate(table.features):
            places[name].append((index, axis))
    for position, (name, own) in enumerate(zip(leaf.schema.features, bins, strict=True)):
        if not own.is_ordered or own.n_ordinary < 2 or name in fixed:
            continue
        states = own.first_states[: own.n_ordinary]
        logs = [np.moveaxis(tables[index].logs, axis + 1, 0)[states] for index, axis in places[name]]
        steps = np.diff(np.hstack([part.reshape(len(states), -1) for part in logs]), axis=0)
        joined = own.joined(np.append(0, np.cumsum(np.abs(steps).max(axis=1) > _EQUAL)))
        bins[position], starts = joined.compact()
        for index, axis in places[name]:
            table = tables[index]
            kept = table.logs.take(joined.first_states[joined.of_state[starts]], axis + 1)
            tables[index] = replace(table, logs=kept, weights=np.add.reduceat(table.weights, starts, axis))
    schema = replace(leaf.schema, columns=tuple(own.column for own in bins))
    return replace(leaf, schema=schema, tables=tuple(tables)), bins


def with_card(leaf: Potentials, bins: Sequence[Bins], sample: Batch, scale: Scale | None, positive: int) -> Potentials:
    """The leaf with what its printed card needs. `sample` has the weights that a user would count rows by."""
    shares, rates = [], []
    for table in leaf.tables:
        rows = _counts(leaf.schema, table.features, sample, sample.weights)
        events = _counts(leaf.schema, table.features, sample, sample.weights * (sample.labels == positive))
        shares.append(rows / rows.sum())
        rates.append(np.divide(events, rows, out=np.zeros(rows.shape), where=rows > 0))
    of_states = tuple(np.append(own.of_state, own.size if own.neutral is None else own.neutral) for own in bins)
    return replace(leaf, card=Card(scale, positive, of_states, tuple(shares), tuple(rates)))


def _counts(schema: Schema, features: Sequence[str], sample: Batch, weights: np.ndarray) -> np.ndarray:
    """(*states): the sum of the `weights` (n_rows,) in each entry of a table."""
    shape = tuple(schema[name].n_states for name in features)
    cells = np.ravel_multi_index([sample.encoded.codes[position_of(schema, name)] for name in features], shape)
    return np.bincount(cells, weights, math.prod(shape)).reshape(shape)

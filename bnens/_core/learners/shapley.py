"""Shapley values of the log odds, as a recursion over the tree of nodes. It is here as it knows the learners' leaves.

The game is v(S) = the log odds of a class with the features outside S unobserved. A parent asks each child for the
Shapley values of a *view* of the child's scores, which is whatever the parent adds up::

    few features                every coalition is scored, which is exact
    a sum of small tables       exact for its logs, table by table
    a sum or a mean             from the children's, as Shapley values are linear
    any other node              the starts of some fixed orders are scored

Where the view is no linear function of what is known exactly, the values are `carried` through it.
"""

import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.sampling import sample_keeping_rare_classes
from bnens._core.data.schema import feature_cells, hide, position_of, table_schema, unknown_rows
from bnens._core.data.threads import split_rows
from bnens._core.learners.boosting.leaf import SplitLeaf
from bnens._core.learners.boosting.loss import to_logs
from bnens._core.learners.boosting.worded import Worded
from bnens._core.learners.forest.leaf import SparseLeaf
from bnens._core.learners.mixtures.leaf import MixtureLeaf
from bnens._core.networks.scores import Scores, log_sum
from bnens._core.nodes.coalitions import (
    PATH_POINTS,
    PATH_WEIGHTS,
    Coalitions,
    about,
    adding_up,
    carried,
    copies,
    every_coalition,
    with_twins_alike,
)
from bnens._core.nodes.leaves import NetworkLeaf, Potentials
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import Node
from bnens._core.nodes.pools import Blend, LogSum, Mean, Sum
from bnens._core.nodes.scoring import Scoring
from bnens._core.nodes.wrappers import Recoded, Shifted

# Any node of at most so many features is enumerated.
FEW_FEATURES = 6
# About so many coalitions are scored for a node that has no shortcut, which enumerates it up to nine features.
_COALITIONS = 512
# For a Gaussian member: coalitions times components, and the most coalitions. It has four orders at least.
_COMPONENT_COALITIONS, _MOST_COALITIONS = 8000, 512
# The values that are held at once for a block of rows, and the scores or cells of its copies.
_MOST_VALUES, _MOST_SCORES = 1_000_000, 2_000_000
# Infinite log odds cannot be shared out, so an impossible class counts as a billion times less likely than the best.
CERTAIN = float(np.log(1e9))
# A smaller value is an error of rounding.
_ROUNDING = 1e-13
# At this move of a log mean its two approximations count alike. Past the other, an exponential would overflow.
_FAR_MOVE, _FARTHEST = 3.0, 600.0
# Importances are measured on about so many rows, and on fewer where rows times classes would pass the last figure.
_LEAST_ROWS, _USUAL_ROWS, _MOST_ROW_SCORES = 50, 500, 2000

View = Callable[[Scores], np.ndarray]


class Shares(NamedTuple):
    """A view with nothing observed and with the whole row, each (n_rows, width), and the Shapley values between.

    `values` is (len(features), n_rows, width). Any other feature has none.
    """

    features: tuple[str, ...]
    start: np.ndarray
    end: np.ndarray
    values: np.ndarray


def shapley_values(node: Node, encoded: Encoded) -> Shares:
    """Of each class's log odds against the rest, for the node's `used_features`. Give it one of `runs_of_rows`."""
    features = node.used_features
    _, start, end, values = _total(features, [_shares(node, encoded, log_odds)])
    values[np.abs(values) < _ROUNDING] = 0.0
    if encoded.raw is None:
        for name, own in zip(features, values, strict=True):
            own[node.schema[name].is_unobserved(feature_cells(node.schema, encoded, name))] = 0.0
    return Shares(features, start, end, adding_up(values, end - start))


def runs_of_rows(node: Node, n_rows: int) -> list[slice]:
    """Runs of rows that are short enough for their Shapley values to be found at once."""
    n_values = (len(node.used_features) + 1) * len(node.schema.classes)
    return split_rows(slice(0, n_rows), max(1, _MOST_VALUES // n_values))


def importances(node: Node, sample: Batch) -> np.ndarray:
    """Each of the table's columns' share of the mean absolute Shapley value. A date's parts count for the date."""
    schema, n_classes = node.schema, len(node.schema.classes)
    n_rows = int(np.clip(_MOST_ROW_SCORES // n_classes, _LEAST_ROWS, _USUAL_ROWS))
    rows = sample.take(sample_keeping_rare_classes(sample.labels, n_rows, seed=0))
    wanted, taken = (np.bincount(own.labels, own.weights, n_classes)[rows.labels] for own in (sample, rows))
    weights = np.divide(rows.weights * wanted, taken, out=np.zeros(len(rows)), where=taken > 0)
    columns = [schema[name] for name in node.used_features]
    positions = [position_of(schema, own.calendar.source if own.calendar else own.name) for own in columns]
    totals = np.zeros(len(table_schema(schema).columns))
    for run in runs_of_rows(node, len(rows)):
        sizes = np.abs(shapley_values(node, rows.encoded.take(run)).values).sum(axis=2)
        np.add.at(totals, np.array(positions, dtype=np.intp), sizes @ weights[run])
    return totals / (totals.sum() or 1.0)


# Views


def log_odds(scores: Scores) -> np.ndarray:
    """Each class's log odds against all the others."""
    logs = _finite(scores.possible_logs())
    if logs.shape[-1] == 2:
        return logs - logs[..., ::-1]
    logs = logs - logs.max(axis=-1, keepdims=True)
    is_best = np.arange(logs.shape[-1]) == logs.argmax(axis=-1)[..., None]
    # The best class's rivals are summed by themselves, as they may be too small to show beside it.
    rivals = np.where(is_best, -np.inf, logs)
    second = rivals.max(axis=-1, keepdims=True)
    rivals = np.exp(rivals - second)
    total = rivals.sum(axis=-1, keepdims=True)
    return logs - np.where(is_best, second + np.log(total), np.log1p((total - rivals) * np.exp(second)))


def _logs(scores: Scores) -> np.ndarray:
    return _centered(_finite(scores.possible_logs()))


def _centered(logs: np.ndarray) -> np.ndarray:
    return logs - np.einsum("...k->...", logs)[..., None] / logs.shape[-1]


def _finite(logs: np.ndarray) -> np.ndarray:
    is_impossible = logs == -np.inf
    return np.where(is_impossible, logs.max(axis=-1, keepdims=True) - CERTAIN, logs) if is_impossible.any() else logs


# The recursion


def _shares(node: Node, encoded: Encoded, view: View) -> Shares:
    n_features = len(node.used_features)
    if isinstance(node, FittedModel) or (isinstance(node, Mean | LogSum) and len(node.children) == 1):
        return _shares(node.children[0], encoded, view)
    if isinstance(node, Shifted):
        return _shares(node.child, encoded, lambda scores: view(node.shifted(scores)))
    # Under a linear view a sum is exact from its parts, which is faster than scoring every coalition.
    is_linear = view is _logs or (view is log_odds and len(node.schema.classes) == 2)
    if n_features <= FEW_FEATURES and not (n_features and is_linear and isinstance(node, LogSum | SplitLeaf)):
        return _by_coalitions(node, encoded, view, every_coalition(n_features))
    if isinstance(node, Recoded):
        inner = _shares(node.child, node.recode(encoded), lambda scores: view(node.with_every_class(scores)))
        outer_names = tuple(node.outer_names((name,))[0] for name in inner.features)
        if len(outer_names) == n_features:
            return inner._replace(features=outer_names)
        values = np.zeros((n_features, *inner.end.shape))  # the parts of a date count for the date
        np.add.at(values, [node.used_features.index(name) for name in outer_names], inner.values)
        return Shares(node.used_features, inner.start, inner.end, values)
    if isinstance(node, MixtureLeaf):
        # Each member has orders of its own, so that their errors cancel.
        size = min(_COMPONENT_COALITIONS // len(node.components.labels), _MOST_COALITIONS)
        seed = zlib.crc32(node.components.means.tobytes())
        return _by_coalitions(node, encoded, view, about(max(size, 4 * n_features), n_features, seed))
    of_logs = _shares_of_logs(node, encoded)
    if of_logs is None:
        return _by_coalitions(node, encoded, view, about(_COALITIONS, n_features))
    if view is _logs:
        return of_logs
    start, end = view(Scores.of_logs(of_logs.start)), view(Scores.of_logs(of_logs.end))
    values = carried(lambda logs: view(Scores.of_logs(logs)), of_logs.start, of_logs.values)
    return Shares(of_logs.features, start, end, adding_up(values, end - start))


def _shares_of_logs(node: Node, encoded: Encoded) -> Shares | None:
    """Those of the view `_logs`, if they follow from the node's parts."""
    features = node.used_features
    if isinstance(node, LogSum):
        return _total(features, (_shares(child, encoded, _logs) for child in node.children))
    if isinstance(node, Mean | Blend):
        return _of_mean(node, encoded)
    if isinstance(node, Worded):
        return _of_worded(node, encoded)
    values = _of_tables(node, encoded)
    if values is None:
        return None
    values = _centered(values)
    start = _logs(node.scores(Scoring(unknown_rows(node.schema, 1)))).repeat(len(encoded), axis=0)
    return Shares(features, start, start + values.sum(axis=0), values)


def _of_tables(node: Node, encoded: Encoded) -> np.ndarray | None:
    """The exact values of the logs of a leaf that is a sum of small tables."""
    place = {name: position for position, name in enumerate(node.used_features)}
    if isinstance(node, SparseLeaf):
        return node.network.scorer.shapley_values(encoded, node.used_features)
    if isinstance(node, SplitLeaf):
        outputs = np.array([place.get(name, -1) for name in node.schema.features])
        return to_logs(node.split_tables.shapley_values(encoded.codes, outputs))
    if isinstance(node, Potentials):
        values = np.zeros((len(place), len(encoded), len(node.schema.classes)))
        for table in node.tables:
            logs, coalitions = np.moveaxis(table.with_unobserved_states(), 0, -1), every_coalition(len(table.features))
            codes = np.array([feature_cells(node.schema, encoded, name) for name in table.features], dtype=np.intp)
            cells = np.where(coalitions.masks.T[..., None], codes[:, None], -1)  # the last slot is for unobserved
            values[[place[name] for name in table.features]] += coalitions.values(logs[tuple(cells)])
        return values
    if type(node) is NetworkLeaf and _is_naive(node):
        known, hidden = node.without_each(encoded).logs()
        return known - hidden
    return None


def _is_naive(leaf: NetworkLeaf) -> bool:
    """Whether each feature adds a finite term of its own to the logs."""
    structure = leaf.network.structure
    if structure.class_parents or any(structure.parents[name] for name in structure.features):
        return False
    parameters = leaf.network.parameters
    return all(table.all() for table in (parameters.classes, *parameters.tables.values()))


def _of_mean(pool: Mean | Blend, encoded: Encoded) -> Shares:
    """A blend adds a mean of logs, which is linear, and the log of a mean, for which there are two approximations.

    One scales the values of the mean probability, and is good while that moves little. The other weighs each child's
    values by the child's part of the mean, on the way from nothing observed to the whole row. It is good for far moves.
    """
    features, size = pool.used_features, len(pool.children)
    of_mean, of_logs = pool.weights if isinstance(pool, Blend) else (1.0, 0.0)

    def logs(scores: Scores) -> np.ndarray:
        if isinstance(pool, Blend):
            return np.log(np.maximum(scores.probabilities, pool.floor))
        return _finite(scores.log_probabilities())

    if of_mean == 0:
        _, *parts = _total(features, (_shares(child, encoded, logs) for child in pool.children))
        return Shares(features, *(_centered(part) * of_logs / size for part in parts))

    def both(scores: Scores) -> np.ndarray:
        own = logs(scores)
        return np.concatenate([own, np.exp(own)], axis=-1)

    def on_the_way(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return start + np.array([0, *PATH_POINTS, 1])[:, None, None] * (end - start)

    nothing = Scoring(hide(pool.schema, encoded.take(slice(0, 1)), features))
    sums = log_sum(on_the_way(logs(own.scores(nothing)), logs(own.scores(Scoring(encoded)))) for own in pool.children)

    def terms(child: Node) -> Shares:
        """The values of its logs, of its probabilities, and of its logs times its part, side by side."""
        own = _shares(child, encoded, both)
        start, end, values = (np.split(part, 2, axis=-1)[0] for part in own[1:])
        parts = np.exp(np.minimum(on_the_way(start, end) - sums, 0.0))[1:-1]
        weighed = values * np.einsum("q,qnk->nk", PATH_WEIGHTS, parts)
        return Shares(own.features, start, end, np.concatenate([own.values, weighed], axis=-1))

    total = _total(features, map(terms, pool.children))
    plain, scaled, weighed = np.split(total.values, 3, axis=-1)
    move = sums[-1] - sums[0]
    # The slope of the logarithm between its two ends, in a form that cannot overflow.
    slope = np.exp(-np.maximum(sums[0], sums[-1]).clip(-_FARTHEST)) / exprel(-np.abs(move))
    farness = np.abs(move) / (np.abs(move) + _FAR_MOVE)
    values = of_mean * ((1 - farness) * slope * scaled + farness * adding_up(weighed, move)) + of_logs / size * plain
    start, end = of_mean * sums[0] + of_logs / size * total.start, of_mean * sums[-1] + of_logs / size * total.end
    return Shares(features, _centered(start), _centered(end), _centered(values))


def _of_worded(node: Worded, encoded: Encoded) -> Shares:
    """A text that is left out is read as an empty one, so its value is what it adds less what an empty one would."""
    features = tuple(dict.fromkeys((*node.used_features, *node.child.used_features)))

    def shares(rows: Encoded) -> Shares:
        total = _total(features, [_shares(node.child, node.read(rows)[0], _logs)])
        for table in node.tables:
            of_words = _centered(to_logs(table.design(node.outer, rows) @ table.steps))
            total.values[features.index(table.feature)] += of_words
            total.end[:] += of_words
        return total

    own, empty = shares(encoded), shares(unknown_rows(node.outer, 1))
    values = (own.values - empty.values)[: len(node.used_features)]
    start = empty.end.repeat(len(encoded), axis=0)
    return Shares(node.used_features, start, own.end, adding_up(values, own.end - start))


def _total(features: tuple[str, ...], parts: Iterable[Shares]) -> Shares:
    """The sum, with one of the parts in memory at a time."""
    place = {name: position for position, name in enumerate(features)}
    start = end = values = np.empty(0)
    for index, part in enumerate(parts):
        if index == 0:
            start, end = np.zeros((2, *part.end.shape))
            values = np.zeros((len(features), *part.values.shape[1:]))
        start += part.start
        end += part.end
        for name, own in zip(part.features, part.values, strict=True):
            values[place[name]] += own
    return Shares(features, start, end, values)


# Scoring coalitions


def _by_coalitions(node: Node, encoded: Encoded, view: View, coalitions: Coalitions) -> Shares:
    n_coalitions, n_features = coalitions.masks.shape
    seeks_twins = n_coalitions != 2**n_features and not isinstance(node, MixtureLeaf)

    def of_run(rows: Encoded) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        worths = view(_scores_of(node, rows, coalitions))
        start, end, values = worths[0].copy(), worths[-1].copy(), coalitions.values(worths)
        if seeks_twins:
            each = np.eye(n_features, dtype=bool)
            alone, without = (view(_plain_scores(node, rows, masks)) for masks in (each, ~each))
            values = with_twins_alike(values, alone - start, end - without)
        return start, end, values

    size = max(1, _MOST_SCORES // (4 * n_coalitions * len(node.schema.classes)))
    parts = [of_run(encoded.take(run)) for run in split_rows(slice(0, len(encoded)), size)]
    return Shares(node.used_features, *(np.concatenate(own, axis=-2) for own in zip(*parts, strict=True)))


def _scores_of(node: Node, encoded: Encoded, coalitions: Coalitions) -> Scores:
    """(n_coalitions, n_rows, n_classes), for coalitions of the node's `used_features`."""
    features = node.used_features
    if isinstance(node, MixtureLeaf):
        sizes = coalitions.masks.sum(axis=1)
        return Scores.of_logs(node.components.log_joints_along(node.numbers.read(encoded), coalitions.added, sizes))
    if len(features) <= FEW_FEATURES:
        if isinstance(node, Recoded) and len(node.child.used_features) == len(features):
            return node.with_every_class(_scores_of(node.child, node.recode(encoded), coalitions))
        if isinstance(node, Blend | LogSum):
            return node.combine(_of_child(node, child, encoded, coalitions) for child in node.children)
    return _plain_scores(node, encoded, coalitions.masks)


def _of_child(pool: Sum, child: Node, encoded: Encoded, coalitions: Coalitions) -> Scores:
    """A child is scored only on the coalitions of its own features."""
    own = [pool.used_features.index(name) for name in child.used_features]
    scores = _scores_of(child, encoded, every_coalition(len(own)))
    return scores.take(coalitions.masks[:, own] @ 2 ** np.arange(len(own)))


def _plain_scores(node: Node, encoded: Encoded, masks: np.ndarray) -> Scores:
    """The plain way, which scores a copy of the rows for each mask."""
    schema, features = node.schema, np.array(node.used_features, dtype=object)
    if encoded.raw is None:
        n_cells = len(encoded) * max(node.width, len(schema.columns)) + sum(bag.nnz for bag in encoded.bags)
        runs = split_rows(slice(0, len(masks)), max(1, _MOST_SCORES // n_cells))
        blocks = (copies(schema, encoded, node.used_features, masks[run]) for run in runs)
    else:  # the user's own cells can be hidden only for all the rows at once
        blocks = (hide(schema, encoded, features[~mask]) for mask in masks)
    logs = np.concatenate([node.scores(Scoring(block)).possible_logs() for block in blocks])
    return Scores.of_logs(logs.reshape(len(masks), len(encoded), -1))

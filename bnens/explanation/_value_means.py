"""Means over the rows that have each value of a feature.

`WeightedRows` picks rows for each value, and averages their Shapley values. A row's values for all the features come at
once, so every feature picks from the same few rows as far as it can.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from bnens._basics.hooks import track
from bnens._core.data.encoding import Encoded, apply_blocks
from bnens._core.data.schema import hide
from bnens._core.data.table import Table
from bnens._core.families.draws import safe_log
from bnens._core.learners.shapley import log_odds, runs_of_rows, shapley_values
from bnens._core.networks.scores import Scores
from bnens._core.nodes.coalitions import about, copies
from bnens._core.nodes.model import FittedModel
from bnens.bayes._drawing import Drawing
from bnens.exceptions import UnseenCategoryWarning
from bnens.explanation._values import Values
from bnens.explanation._words import bag_of, without_stems, word_shares, word_terms

# The most Shapley values that are kept for other features to use.
_MOST_KEPT = 25_000_000
# Explaining a few rows takes about as long as so many, so those that are next in line are explained with them.
_LEAST_EXPLAINED = 250
# Strengths are measured on the same rows for every feature, and on no fewer than so many.
_STRENGTH_ROWS = 1000
# The orders of the features along which each draw is scored.
_DRAWN_ORDERS = 4


class Groups(NamedTuple):
    """Some `rows` of a table, and a matrix (n_values, n_rows) that averages those with each value of `feature`."""

    feature: str
    rows: np.ndarray
    averaging: sparse.csr_array


class Means(NamedTuple):
    """Means over the rows with each value, each (n_values, n_classes).

    Attributes
    ----------
    probability : of the rows as they are
    change : the feature's part of the way from the base rate to that
    evidence : its weight of evidence
    """

    probability: np.ndarray
    change: np.ndarray
    evidence: np.ndarray


class _Explained:
    """The Shapley values of some `features` for some `classes`, each found when a row is first asked for."""

    def __init__(self, rows: "WeightedRows", queue: np.ndarray) -> None:
        self._rows, self._queue = rows, queue
        used = {name: position for position, name in enumerate(rows.fitted.used_features)}
        self._features = {name: place for place, name in enumerate(name for name in rows.features if name in used)}
        self._positions = [used[name] for name in self._features]
        shape = len(self._features) + 2, len(rows.classes)
        self._kept = np.empty((min(len(queue), max(1, _MOST_KEPT // (shape[0] * shape[1]))), *shape))
        self._places, self._n_kept = np.full(len(queue), -1), 0

    def __call__(self, feature: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The feature's values, the log odds with nothing observed, and those of the rows: each (n_rows, n_classes)."""
        wanted = np.array([self._features.get(feature, -1), -2, -1])
        new = rows[self._places[rows] < 0]
        if 0 < len(new) < _LEAST_EXPLAINED and self._n_kept < len(self._kept):
            new = pd.unique(np.append(new, self._queue[self._places[self._queue] < 0]))[:_LEAST_EXPLAINED]
        found = self._kept[self._places[rows][:, None], wanted]
        runs = runs_of_rows(self._rows.fitted, len(new)) if len(new) else []
        for run in track(runs, "Weighing evidence", len(runs)):
            own = self._explain(new[run])
            at = pd.Index(new[run]).get_indexer(pd.Index(rows))
            found[at >= 0] = own[at[at >= 0][:, None], wanted]
            places = np.arange(self._n_kept, min(self._n_kept + len(own), len(self._kept)))
            self._kept[places], self._places[new[run][: len(places)]] = own[: len(places)], places
            self._n_kept += len(places)
        return found[:, 0] * (feature in self._features), found[:, 1], found[:, 2]

    def _explain(self, rows: np.ndarray) -> np.ndarray:
        _, start, end, values = shapley_values(self._rows.fitted, self._rows.encode(rows))
        return np.concatenate([values[self._positions], [start, end]]).swapaxes(0, 1)[..., self._rows.classes]


def _changes(values: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """`values` in log odds as probabilities: the way from `start` to `end` is divided in the same proportions."""
    is_flat = np.abs(end - start) < 1e-6
    rises = np.where(is_flat, expit(start) * expit(-start), expit(end) - expit(start))
    return values * rises / np.where(is_flat, 1.0, end - start)


def _strongest(ranks: np.ndarray, among: np.ndarray, most: int) -> np.ndarray:
    """The words that lead `ranks` (n_words, n_classes) for each class in turn; for a single class, from both ends."""
    own = ranks[among] if ranks.shape[1] > 1 else ranks[among] * [1, -1]
    return among[pd.unique(np.argsort(-own, axis=0, kind="stable")[:most].ravel())[:most]]


@dataclass(frozen=True)
class WeightedRows:
    """A table with the model's columns, and its rows' weights. It is asked about these `features` and `classes`."""

    fitted: FittedModel
    table: Table
    weights: np.ndarray
    classes: list[int]
    seed: int
    features: list[str]

    @cached_property
    def _turns(self) -> np.ndarray:
        """(n_rows,): a sample is the rows with the lowest. Heavy rows tend to come early."""
        return np.random.default_rng(self.seed).exponential(size=len(self.weights)) / self.weights

    @cached_property
    def _explained(self) -> _Explained:
        return _Explained(self, np.argsort(self._turns))

    @cached_property
    def _by_prediction(self) -> np.ndarray:
        """The rows in the order of their predictions. The means of a sample that is weighted along it hardly vary."""
        with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
            likeliest = apply_blocks(self._likeliest, self.fitted.encoder(self.table), (2,))
        shuffled = np.random.default_rng(self.seed).permutation(self.table.n_rows)
        return shuffled[np.lexsort(likeliest[shuffled].T)]

    def _likeliest(self, encoded: Encoded) -> np.ndarray:
        """(n_rows, 2): the highest probability among the classes asked about, and which of them has it."""
        probabilities = self.fitted.proba(encoded)[:, self.classes]
        return np.column_stack([probabilities.max(axis=1), probabilities.argmax(axis=1)])

    def groups(self, feature: str, positions: np.ndarray, size: int) -> Groups:
        """At most `size` rows for each value. `positions` gives each row's value, or -1; every value has some row."""
        order = self._by_prediction[np.argsort(positions[self._by_prediction], kind="stable")]
        starts = np.searchsorted(positions[order], np.arange(positions.max() + 1))
        picked = [self._pick(rows, size) for rows in np.split(order, starts)[1:]]
        rows = np.concatenate([rows for rows, _ in picked])
        proportions = np.concatenate([proportions for _, proportions in picked])
        return Groups(feature, rows, sparse.csr_array((proportions, (positions[rows], np.arange(len(rows))))))

    def _pick(self, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """At most `size` of these rows, with their proportions of the weight. Each stands for its neighbors too."""
        weights = self.weights[rows]
        if len(rows) <= size:
            return rows, weights / weights.sum()
        picked, ends = np.sort(np.argpartition(self._turns[rows], size)[:size]), np.cumsum(weights)
        borders = (ends[picked[:-1]] + (ends - weights)[picked[1:]]) / 2
        return rows[picked], np.diff(borders, prepend=0.0, append=ends[-1]) / ends[-1]

    def means(self, groups: Groups) -> Means:
        values, start, end = self._explained(groups.feature, groups.rows)
        return Means(*(groups.averaging @ part for part in (expit(end), _changes(values, start, end), values)))

    def strength(self, feature: str, size: int) -> np.ndarray:
        """The mean size of a row's weight of evidence: (n_classes,)."""
        rows, proportions = self._pick(self._by_prediction, max(size, _STRENGTH_ROWS))
        return proportions @ np.abs(self._explained(feature, rows)[0])

    def word_means(self, name: str, most: int, size: int) -> tuple[Values, Means]:
        """A text's `most` strongest words, and the means over the rows with each.

        A word's evidence is its share of the column's. At most `size` rows for each word wanted are scored.
        """
        rows, proportions = self._pick(self._by_prediction, most * size)
        bag = bag_of(self.fitted.schema, self.table.take(rows), name)
        weights, start, end = self._explained(name, rows)
        shares = np.column_stack(
            [
                word_shares(bag, word_terms(self.fitted, name, bag, position), own)
                for position, own in zip(self.classes, weights.T, strict=True)
            ]
        )
        of_entry = np.arange(len(rows)).repeat(np.diff(bag.indptr))
        summing = sparse.csr_array(
            (proportions[of_entry], (bag.indices, np.arange(len(of_entry)))), (bag.shape[1], len(of_entry))
        )
        having = summing.sum(axis=1)
        # The mean share times the root of the rows, which is like a z score: neither rare words nor "the" lead.
        sums = summing @ shares
        ranks = np.divide(sums, np.sqrt(having)[:, None], out=np.zeros_like(sums), where=having[:, None] > 0)
        column = self.fitted.schema[name]
        words = _strongest(ranks, without_stems(column, np.flatnonzero(having)), most)
        averaging = sparse.diags_array(1 / having[words]) @ summing[words]
        changes = _changes(shares, start[of_entry], end[of_entry])
        means = Means(*(averaging @ part for part in (expit(end[of_entry]), changes, shares)))
        n_rows = np.round(having[words] * self.weights.sum(), 6)
        values = Values(column, "words", [column.vocabulary[word] for word in words], n_rows)
        return values, means

    def evidence(self, feature: str, size: int, positions: np.ndarray) -> np.ndarray:
        """The mean weight of evidence (n_values, n_classes), from at most `size` rows for each value."""
        return self.means(self.groups(feature, positions, size)).evidence

    def drawn_errors(self, drawing: Drawing, all_groups: Sequence[Groups]) -> np.ndarray:
        """The mean weight of evidence under each draw, less its estimate: (n_values of all, n_draws, n_classes).

        Both are taken along the same few orders of the features, so most of the error of those cancels.
        """
        schema, used = self.fitted.schema, self.fitted.used_features
        coalitions = about(_DRAWN_ORDERS * len(used), len(used))
        blocks, matrices, errors = [], [], []
        for feature, rows, averaging in all_groups:
            # A feature that is not used gets a sum that is zero.
            line = coalitions.weights[[used.index(feature)]] if feature in used else sparse.csr_array([[1.0]]) * 0
            masks, encoded = coalitions.masks[line.indices], self.encode(rows)
            if encoded.raw is None:
                blocks.append(copies(schema, encoded, used, masks))
                matrices.append(sparse.kron(line.data[None], averaging))
                continue
            # The user's own cells can be hidden only for all the rows at once. Equally many rows meet the same draws.
            hidden = (hide(schema, encoded, compress(used, ~mask)) for mask in masks)
            sums = [self._drawn_sums(drawing, own, averaging.tocsc()) for own in hidden]
            errors.append(np.tensordot(line.data, sums, axes=1))
        if errors:
            return np.concatenate(errors)
        # The features are scored together, since an ensemble's draws count its training rows again.
        return self._drawn_sums(drawing, Encoded.concatenate(blocks), sparse.block_diag(matrices, format="csc"))

    def _drawn_sums(self, drawing: Drawing, encoded: Encoded, matrix: sparse.csc_array) -> np.ndarray:
        """The matrix (n_sums, n_rows) times what each draw adds to the rows' log odds: (n_sums, n_draws, n_classes)."""
        n_sums, n_draws = matrix.shape[0], drawing.n_draws
        totals = np.zeros((n_sums, n_draws * len(self.classes)))
        for block, probabilities in drawing.blocks(encoded):
            logs = safe_log(probabilities), self.fitted.log_proba(encoded.take(block))[:, None]
            drawn, own = (log_odds(Scores.of_logs(part))[..., self.classes] for part in logs)
            # Where a draw's probability has rounded to 0, nothing can be told of its error.
            errors = np.where((probabilities > 0).all(axis=2, keepdims=True), drawn - own, 0.0)
            totals += matrix[:, block] @ errors.reshape(len(probabilities), -1)
        return totals.reshape(n_sums, n_draws, -1)

    def encode(self, rows: np.ndarray) -> Encoded:
        with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
            return self.fitted.encode(self.table.take(rows))

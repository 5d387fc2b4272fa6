"""Means over the rows that have each value of a feature.

`WeightedRows` picks rows for each value and scores them twice: as they are, and with the feature hidden. If most
features are asked for, one pass scores all rows for all of them.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from bnens._basics.hooks import track
from bnens._core.data.encoding import Encoded, apply_blocks
from bnens._core.data.schema import feature_cells, hide
from bnens._core.data.table import Table
from bnens._core.families.draws import safe_log
from bnens._core.nodes.model import FittedModel
from bnens.bayes._drawing import Drawing
from bnens.exceptions import UnseenCategoryWarning
from bnens.explanation._evidence import log_odds_of, runs_to_explain
from bnens.explanation._values import Values
from bnens.explanation._words import bag_of, without_stems, word_shares, word_terms

# The log odds under a draw are held within this, since its probabilities can round to 0.
_LARGEST_LOG_ODDS = 700.0

# One pass for all the features costs a few predictions, so it pays from so many on. It keeps at most so many numbers.
_LEAST_SHARING_FEATURES, _MOST_SHARED_LOG_ODDS = 4, 25_000_000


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
    change : that, minus the same with the feature hidden
    absolute_change : the mean size of each row's own change
    evidence : the change in log odds; NaN where the model is certain of some row
    """

    probability: np.ndarray
    change: np.ndarray
    absolute_change: np.ndarray
    evidence: np.ndarray


def _strongest(ranks: np.ndarray, among: np.ndarray, most: int) -> np.ndarray:
    """The words that lead `ranks` (n_words, n_classes) for each class in turn; for a single class, from both ends."""
    own = ranks[among] if ranks.shape[1] > 1 else ranks[among] * [1, -1]
    return among[pd.unique(np.argsort(-own, axis=0, kind="stable")[:most].ravel())[:most]]


@dataclass(frozen=True)
class WeightedRows:
    """A table with the model's columns, and its rows' weights. It is asked about `n_features` and these `classes`."""

    fitted: FittedModel
    table: Table
    weights: np.ndarray
    classes: list[int]
    seed: int
    n_features: int

    @cached_property
    def _without_each(self) -> np.ndarray | None:
        """The log odds (n_used_features + 1, n_rows, n_classes) with each feature hidden, and last with none.

        It is None where they would take too much memory, or where too few of them are wanted.
        """
        n_used = len(self.fitted.used_features)
        shape = (n_used + 1, self.table.n_rows, len(self.classes))
        if self.n_features < max(_LEAST_SHARING_FEATURES, n_used / 2) or math.prod(shape) > _MOST_SHARED_LOG_ODDS:
            return None
        log_odds = np.empty(shape)
        runs = runs_to_explain(self.fitted, self.table.n_rows)
        for run in track(runs, "Hiding each feature", len(runs)):
            answers = self.fitted.without_each(self._encode(np.arange(run.start, run.stop)))
            for position, logs in enumerate(answers.over(self.fitted.used_features).possible_logs()):
                log_odds[position, run] = self._log_odds(logs)
        return log_odds

    @cached_property
    def _by_prediction(self) -> np.ndarray:
        """The rows in the order of their predictions. The means of a sample that is even along it hardly vary."""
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
        random = np.random.default_rng(self.seed)
        order = self._by_prediction[np.argsort(positions[self._by_prediction], kind="stable")]
        starts = np.searchsorted(positions[order], np.arange(positions.max() + 1))
        picked = [self._pick(rows, size, random) for rows in np.split(order, starts)[1:]]
        rows = np.concatenate([rows for rows, _ in picked])
        proportions = np.concatenate([proportions for _, proportions in picked])
        return Groups(feature, rows, sparse.csr_array((proportions, (positions[rows], np.arange(len(rows))))))

    def _pick(self, rows: np.ndarray, size: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The rows with their proportions of the weight; or, of too many, those at equal steps of weight."""
        if len(rows) <= size:
            return rows, self.weights[rows] / self.weights[rows].sum()
        cumulative = np.cumsum(self.weights[rows])
        steps = (np.arange(size) + random.random()) / size * cumulative[-1]
        picked, repeats = np.unique(rows[np.searchsorted(cumulative, steps)], return_counts=True)
        return picked, repeats / size

    def means(self, groups: Groups) -> Means:
        with_feature, without = self._with_and_without(groups.feature, groups.rows)
        probabilities = expit(with_feature)
        changes = probabilities - expit(without)
        evidence = np.subtract(with_feature, without, out=np.zeros_like(changes), where=with_feature != without)
        evidence[np.isinf(evidence)] = np.nan
        return Means(*(groups.averaging @ part for part in (probabilities, changes, np.abs(changes), evidence)))

    def word_means(self, name: str, most: int, size: int) -> tuple[Values, Means, np.ndarray]:
        """A text's `most` strongest words, the means over the rows with each, and the column's strength (n_classes,).

        A word's evidence is its share of the column's. At most `size` rows for each word wanted are scored.
        """
        rows, proportions = self._pick(self._by_prediction, most * size, np.random.default_rng(self.seed))
        bag = bag_of(self.fitted.schema, self.table.take(rows), name)
        with_text, without = self._with_and_without(name, rows)
        weights = np.subtract(
            with_text, without, out=np.zeros_like(without), where=np.isfinite([with_text, without]).all(0)
        )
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
        probabilities = expit(with_text[of_entry])
        changes = probabilities - expit(with_text[of_entry] - shares)
        means = Means(*(averaging @ part for part in (probabilities, changes, np.abs(changes), shares)))
        n_rows = np.round(having[words] * self.weights.sum(), 6)
        values = Values(column, "words", [column.vocabulary[word] for word in words], n_rows)
        return values, means, proportions @ np.abs(expit(with_text) - expit(without))

    def _with_and_without(self, feature: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log odds (n_rows, n_classes) of some rows as they are, and with the feature hidden."""
        if self._without_each is not None:
            used = self.fitted.used_features
            return self._without_each[-1, rows], self._without_each[
                used.index(feature) if feature in used else -1, rows
            ]
        encoded = self._encode(rows)
        hidden = hide(self.fitted.schema, encoded, [feature])
        return self._log_odds(self.fitted.log_proba(encoded)), self._log_odds(self.fitted.log_proba(hidden))

    def evidence(self, feature: str, size: int, positions: np.ndarray) -> np.ndarray:
        """The mean weight of evidence (n_values, n_classes), from at most `size` rows for each value."""
        return self.means(self.groups(feature, positions, size)).evidence

    def drawn_evidence(self, drawing: Drawing, all_groups: Sequence[Groups]) -> np.ndarray:
        """The mean weight of evidence under each draw: (n_values of all the features, n_draws, n_classes)."""
        if self.fitted.reads_raw_cells:  # those can be hidden only for all the rows at once
            return np.concatenate([self._drawn_alone(drawing, groups) for groups in all_groups])

        # The features are scored together, since an ensemble's draws count its training rows again.
        encoded = self._encode(np.concatenate([np.tile(groups.rows, 2) for groups in all_groups]))
        schema, stop = self.fitted.schema, 0
        for groups in all_groups:  # the second copy of each one's rows has its feature hidden
            stop += 2 * len(groups.rows)
            codes = feature_cells(schema, encoded, groups.feature)
            codes[stop - len(groups.rows) : stop] = schema[groups.feature].unobserved_value
        differences = [sparse.hstack([groups.averaging, -groups.averaging]) for groups in all_groups]
        return self._drawn_sums(drawing, encoded, sparse.block_diag(differences, format="csc"))

    def _drawn_alone(self, drawing: Drawing, groups: Groups) -> np.ndarray:
        """Equally many rows meet the same draws, so the difference of two scorings is paired."""
        encoded = self._encode(groups.rows)
        hidden = hide(self.fitted.schema, encoded, [groups.feature])
        averaging = groups.averaging.tocsc()
        return self._drawn_sums(drawing, encoded, averaging) - self._drawn_sums(drawing, hidden, averaging)

    def _drawn_sums(self, drawing: Drawing, encoded: Encoded, matrix: sparse.csc_array) -> np.ndarray:
        """The matrix (n_sums, n_rows) times the rows' log odds under each draw: (n_sums, n_draws, n_classes)."""
        n_sums, n_draws = matrix.shape[0], drawing.n_draws
        totals = np.zeros((n_sums, n_draws * len(self.classes)))
        for block, probabilities in drawing.blocks(encoded):
            log_odds = self._log_odds(safe_log(probabilities.reshape(-1, probabilities.shape[-1])))
            log_odds = np.clip(log_odds, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
            totals += matrix[:, block] @ log_odds.reshape(len(probabilities), -1)
        return totals.reshape(n_sums, n_draws, -1)

    def _encode(self, rows: np.ndarray) -> Encoded:
        with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
            return self.fitted.encode(self.table.take(rows))

    def _log_odds(self, logs: np.ndarray) -> np.ndarray:
        return np.column_stack([log_odds_of(logs, np.full(len(logs), chosen)) for chosen in self.classes])

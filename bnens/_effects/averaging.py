"""A model's mean answer over a sample of rows, when all of them are given one value of a feature."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from bnens._core.data.columns import Column, as_numbers
from bnens._core.data.encoding import Encoded
from bnens._core.data.prediction import apply_blocks
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import position_of
from bnens._core.data.table import Table
from bnens._core.model.ensemble import Ensemble
from bnens.bayes._probabilities import Drawing
from bnens.exceptions import UnseenCategoryWarning
from bnens.explanation._evidence import log_odds_of

# A sample is spread evenly over the predictions for this many times as many random rows.
_CANDIDATES_FOR_A_ROW = 20
# Cells in the copies of a sample that are scored at once.
_WORKING_CELLS = 2_000_000
_MOST_OWN_ROWS = 50_000
_NEAR_CERTAIN = 1e-15


class Setting(NamedTuple):
    """One value for a feature in every row. With no column, the rows stay as they are."""

    column: Column | None = None
    value: Any = None


@dataclass(frozen=True)
class Sample:
    """Rows with the model's columns, and each row's share of their weight. `classes` are the positions asked about."""

    ensemble: Ensemble
    table: Table
    shares: np.ndarray
    classes: list[int]

    def thinned(self, size: int, seed: int) -> "Sample":
        """At most `size` of the rows, evenly spread over the predictions, so that their mean hardly changes."""
        if self.table.n_rows <= size:
            return self
        random = np.random.default_rng(seed)
        candidates = self
        if self.table.n_rows > _CANDIDATES_FOR_A_ROW * size:
            candidates = self._pick(random.permutation(self.table.n_rows), _CANDIDATES_FOR_A_ROW * size, random)
        probabilities = self.ensemble.proba(candidates.encode([Setting()]))[:, self.classes]
        order = np.lexsort((probabilities.max(axis=1), probabilities.argmax(axis=1)))
        return candidates._pick(order, size, random)

    def _pick(self, order: np.ndarray, size: int, random: np.random.Generator) -> "Sample":
        """Systematic sampling: the rows at equal steps of weight along `order`."""
        cumulative = np.cumsum(self.shares[order])
        steps = (np.arange(size) + random.random()) / size * cumulative[-1]
        rows, repeats = np.unique(order[np.searchsorted(cumulative, steps)], return_counts=True)
        return replace(self, table=self.table.take(rows), shares=repeats / size)

    def encode(self, settings: Sequence[Setting]) -> Encoded:
        """One copy of the rows for each setting, one after the other."""
        n_rows = self.table.n_rows
        copies = self.table.take(np.tile(np.arange(n_rows), len(settings)))
        columns = list(copies.columns)
        changed: dict[int, np.ndarray] = {}
        for number, (column, value) in enumerate(settings):
            if column is None:
                continue
            position = position_of(self.ensemble.schema, column.name)
            if position not in changed:
                columns[position] = changed[position] = _writable(column, columns[position])
            changed[position][number * n_rows : (number + 1) * n_rows] = value
        with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
            return self.ensemble.encode(replace(copies, columns=tuple(columns)))

    def batches(self, settings: Sequence[Setting]) -> list[Sequence[Setting]]:
        """Runs of settings whose copies of the rows stay small."""
        width = len(self.table.columns) + len(self.ensemble.schema.classes)
        size = max(1, _WORKING_CELLS // (self.table.n_rows * width))
        return [settings[start : start + size] for start in range(0, len(settings), size)]

    def means(self, settings: Sequence[Setting]) -> tuple[np.ndarray, np.ndarray]:
        """The mean probability and the mean log odds, each (n_settings, n_classes). Infinite log odds give NaN."""
        probabilities, log_odds = [], []
        for batch in self.batches(settings):
            logs = self.ensemble.log_proba(self.encode(batch))
            shape = (len(batch), self.table.n_rows, len(self.classes))
            probabilities.append(self.shares @ np.exp(logs[:, self.classes]).reshape(shape))
            of_rows = np.column_stack([log_odds_of(logs, np.full(len(logs), chosen)) for chosen in self.classes])
            of_rows[np.isinf(of_rows)] = np.nan
            log_odds.append(self.shares @ of_rows.reshape(shape))
        return np.concatenate(probabilities), np.concatenate(log_odds)

    def probe(self, column: Column, numbers: list[float]) -> np.ndarray:
        """The mean probabilities (n_numbers, n_classes) when the rows are given each of the numbers."""
        return self.means([Setting(column, number) for number in numbers])[0]

    def drawn_means(self, drawing: Drawing, settings: Sequence[Setting]) -> np.ndarray:
        """The mean probability under each draw from the posterior: (n_settings, n_draws, n_classes)."""
        averaging = sparse.kron(sparse.eye_array(len(settings)), self.shares[None, :], format="csc")
        totals = np.zeros((len(settings), drawing.source.n_draws * len(self.classes)))
        for block, probabilities in drawing.blocks(self.encode(settings)):
            totals += averaging[:, block] @ probabilities[:, :, self.classes].reshape(len(probabilities), -1)
        return totals.reshape(len(settings), -1, len(self.classes))


@dataclass(frozen=True)
class OwnPredictions:
    """The `probabilities` (n_rows, n_classes) of some `rows` of a table as they are, and the rows' `weights`."""

    rows: np.ndarray
    weights: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(cls, whole: Sample, seed: int) -> "OwnPredictions":
        rows = np.arange(whole.table.n_rows)[uniform_sample(whole.table.n_rows, _MOST_OWN_ROWS, seed)]
        with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
            encoder = whole.ensemble.encoder(whole.table.take(rows))
            probabilities = apply_blocks(whole.ensemble.proba, encoder, (len(whole.ensemble.schema.classes),))
        return cls(rows, whole.shares[rows], probabilities[:, whole.classes])

    def by_value(self, positions: np.ndarray, n_values: int) -> np.ndarray:
        """The mean (n_values, n_classes) over the rows with each value, from its position for each row of the table."""
        groups = positions[self.rows] + 1  # the first group is of the rows with none of the values
        totals = np.zeros((n_values + 1, self.probabilities.shape[1]))
        np.add.at(totals, groups, self.weights[:, None] * self.probabilities)
        sizes = np.bincount(groups, self.weights, minlength=n_values + 1)[:, None]
        return np.divide(totals, sizes, out=np.full(totals.shape, np.nan), where=sizes > 0)[1:]


def _writable(column: Column, cells: Any) -> np.ndarray:
    """A copy of the cells that can hold any of the column's values, and a missing one."""
    if column.kind == "categorical":
        return np.array(cells[:], dtype=object)
    return as_numbers(column.name, cells[:]).copy()


def moved(draws: np.ndarray, old_centers: np.ndarray, new_centers: np.ndarray) -> np.ndarray:
    """Draws (n_settings, n_draws, n_classes) shifted in log odds, from around some probabilities to around others."""
    shifts = _finite_logit(new_centers) - _finite_logit(old_centers)
    return expit(_finite_logit(draws) + shifts[:, None])


def _finite_logit(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, _NEAR_CERTAIN, 1 - _NEAR_CERTAIN))

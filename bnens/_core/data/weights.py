"""What row weights mean, and how many rows of evidence each is worth.

A *frequency* says that a row was seen so many times. An *importance* (a class weight, a survey weight, or a share
that boosting passes) says how much a row matters, and adds no evidence. So importances are divided, class by class,
by a `unit`: the weight that is worth one row. A class then has Kish's effective number of rows, and the units come
back as factors on the class prior.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice

WEIGHT_KINDS = ("auto", "frequency", "importance")

# Kish's formula sees a class's heaviest rows as no heavier than the next, so that an outlier cannot empty the class.
# These are at most this many rows, and at most a tenth of the class.
_OUTLIERS = 4
# When cuts or structures are chosen, no importance counts for more rows than this.
_MOST_EVIDENCE = 3.0
# Fewer rows than this can share a frequency by chance.
_ROWS_OF_A_CLASS_WEIGHT = 6
# Fractions are near one if every class's unit is within this factor of it.
_NEAR_ONE = 2.5


@dataclass(frozen=True, eq=False)
class WeightSummary:
    """The weights of each class, in figures that add. Each array has one more entry, last, for unlabeled rows.

    Attributes
    ----------
    n_rows, total, squares : (n_classes + 1,), the number of weights, their sum, and the sum of their squares
    least : (n_classes + 1,), the smallest weight; zero for a class with no rows
    heaviest : (n_classes + 1, _OUTLIERS + 1), the largest weights in decreasing order, padded with zeros
    whole : whether every weight is a whole number
    """

    n_rows: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    least: np.ndarray
    heaviest: np.ndarray
    whole: bool

    @classmethod
    def of(cls, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> "WeightSummary":
        """For positive `weights` (n_rows,) and `labels` (n_rows,), in which -1 marks an unlabeled row."""
        size = n_classes + 1
        groups = (labels % size).astype(np.int16)
        n_rows = np.bincount(groups, minlength=size)
        least, heaviest = np.zeros(size), np.zeros((size, _OUTLIERS + 1))
        by_group = np.split(weights[np.argsort(groups, kind="stable")], np.cumsum(n_rows)[:-1])
        for group in np.flatnonzero(n_rows):
            ordered = np.sort(by_group[group])
            top = ordered[::-1][: _OUTLIERS + 1]
            least[group], heaviest[group, : len(top)] = ordered[0], top
        total, squares = np.bincount(groups, weights, size), np.bincount(groups, weights**2, size)
        whole = bool((weights == np.round(weights)).all())
        return cls(n_rows.astype(np.float64), total, squares, least, heaviest, whole)

    @classmethod
    def of_unweighted(cls, class_counts: np.ndarray) -> "WeightSummary":
        """For rows that each weigh one."""
        n_rows = np.append(class_counts, 0.0)
        heaviest = (np.arange(_OUTLIERS + 1) < n_rows[:, None]).astype(np.float64)
        return cls(n_rows, n_rows, n_rows, heaviest[:, 0], heaviest, whole=True)

    def take(self, entries: list[int]) -> "WeightSummary":
        """The summary with only these entries of each array."""
        n_rows, total, squares, least, heaviest = (figure[entries] for figure in self.figures)
        return WeightSummary(n_rows, total, squares, least, heaviest, self.whole)

    @property
    def figures(self) -> tuple[np.ndarray, ...]:
        return self.n_rows, self.total, self.squares, self.least, self.heaviest

    def __add__(self, other: "WeightSummary") -> "WeightSummary":
        in_both = (self.n_rows > 0) & (other.n_rows > 0)
        least = np.where(in_both, np.minimum(self.least, other.least), self.least + other.least)
        heaviest = -np.sort(-np.hstack([self.heaviest, other.heaviest]), axis=1)[:, : _OUTLIERS + 1]
        sums = self.n_rows + other.n_rows, self.total + other.total, self.squares + other.squares
        return WeightSummary(*sums, least, heaviest, self.whole and other.whole)

    def merged(self, factors: np.ndarray) -> "WeightSummary":
        """The summary if the rows of each class were merged, `factors` (n_classes + 1,) at a time."""
        least, heaviest = self.least * factors, self.heaviest * factors[:, None]
        return WeightSummary(self.n_rows / factors, self.total, self.squares * factors, least, heaviest, self.whole)

    def are_constant_in_each_class(self) -> bool:
        return bool((self.least == self.heaviest[:, 0]).all())

    def are_class_weights(self) -> bool:
        """Whether the weights differ between classes only, in a way that frequencies would not by chance."""
        occurs = self.n_rows > 0
        weights, n_rows = self.least[occurs], self.n_rows[occurs]
        if not self.are_constant_in_each_class() or weights.min() == weights.max():
            return False
        return bool(n_rows[weights > weights.min()].sum() >= _ROWS_OF_A_CLASS_WEIGHT)

    def kish_units(self) -> np.ndarray:
        """For each class, sum(w^2) / sum(w): dividing by it leaves Kish's (sum w)^2 / sum(w^2) rows."""
        n_outliers = np.minimum(self.n_rows // 10, _OUTLIERS).astype(np.int64)
        ceiling = np.take_along_axis(self.heaviest, n_outliers[:, None], axis=1)
        capped = np.minimum(self.heaviest, ceiling)
        total = self.total - (self.heaviest - capped).sum(axis=1)
        squares = self.squares - (self.heaviest**2 - capped**2).sum(axis=1)
        units = np.divide(squares, total, out=np.ones_like(total), where=total > 0)
        # The unit lies in this range but for rounding, so equal weights become exactly one.
        return np.where(self.n_rows > 0, np.clip(units, self.least, ceiling[:, 0]), 1.0)


@dataclass(frozen=True, eq=False)
class Weighting:
    """Some rows' weights, read as the user's `kind`, one of `WEIGHT_KINDS`."""

    kind: str
    summary: WeightSummary

    @classmethod
    def of(cls, kind: str, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> "Weighting | None":
        """None if every row weighs one."""
        check_choice("weight_kind", kind, WEIGHT_KINDS)
        if (weights == 1).all():
            return None
        return cls(kind, WeightSummary.of(labels, weights, n_classes))

    @cached_property
    def are_frequencies(self) -> bool:
        if self.kind == "auto":
            return self.summary.whole and not self.summary.are_class_weights()
        return self.kind == "frequency"

    @cached_property
    def units(self) -> np.ndarray:
        """The weight that is worth one row: (n_classes + 1,), the last for unlabeled rows."""
        if self.are_frequencies or self._are_on_the_scale_of_rows():
            return np.ones_like(self.summary.total)
        return self.summary.kish_units()

    def _are_on_the_scale_of_rows(self) -> bool:
        """Uneven fractions near one may be expected counts. Tables take them as they are, which does no harm."""
        summary = self.summary
        if self.kind != "auto" or summary.are_constant_in_each_class():
            return False
        units = summary.kish_units()
        return bool(((units > 1 / _NEAR_ONE) & (units < _NEAR_ONE)).all())


def evidence(weighting: Weighting | None, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The user's `weights` (n_rows,) as numbers of rows."""
    if weighting is None:
        return weights
    return weights / weighting.units[labels]


def selection_weights(weighting: Weighting | None, labels: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """The evidence by which cuts and structures are chosen, so that none is made for a single important row."""
    if weighting is None or weighting.are_frequencies:
        return evidence
    to_kish = weighting.units / weighting.summary.kish_units()
    return np.minimum(evidence * to_kish[labels], _MOST_EVIDENCE)


def class_factors(weighting: Weighting | None, class_counts: np.ndarray) -> np.ndarray:
    """(n_classes,): what turns the classes' evidence into the priors that the weights ask for. The total stays."""
    if weighting is None:
        return np.ones(len(class_counts))
    units = weighting.units[:-1]
    if len(np.unique(units[class_counts > 0])) < 2:
        return np.ones(len(class_counts))
    return units * class_counts.sum() / (units @ class_counts)


def independent_weights(labels: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The `weights` (n_rows,), as numbers of independent rows.

    This is Kish's design effect. If the classes of two rows of a group have the correlation r, a group of m rows is
    worth m / (1 + (m - 1) r). So eight visits of a person who has one class are worth one row, and eight whose
    classes are unrelated are worth eight. Unlabeled rows keep their weights.
    """
    known = labels >= 0
    if groups is None or not known.any():
        return weights
    labels, own = labels[known], weights[known]
    groups = pd.factorize(groups[known])[0]
    sizes = np.bincount(groups, own)
    # A weight above one stands for several rows, which pair with each other too.
    self_pairs = np.bincount(groups, own * np.minimum(own, 1.0))
    cells = pd.factorize(groups * (int(labels.max()) + 1) + labels)[0]
    same_class = np.bincount(groups, own * np.bincount(cells, own)[cells]) - self_pairs
    pairs = sizes**2 - self_pairs
    by_chance = float(np.square(np.bincount(labels, own) / own.sum()).sum())
    # Dividing by the sizes gives each row one say, where a large group would otherwise have most of the pairs.
    n_pairs = float((pairs / sizes).sum())
    if n_pairs < 1 or by_chance >= 1:
        return weights
    correlation = np.clip(((same_class / sizes).sum() / n_pairs - by_chance) / (1 - by_chance), 0, 1)
    result = weights.astype(np.float64)
    result[known] /= 1 + correlation * (pairs / self_pairs)[groups]
    return result

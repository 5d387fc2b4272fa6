"""What is measured once for all the forest's networks: which features bear on the class, and which depend on which.

Each feature is tested against the class: alone, given each other feature, and if those fail, in small groups. The
smallest p-value decides which networks may use it. The strength of a dependence is Pearson's chi-square statistic less
its degrees of freedom, so that many levels earn nothing.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from bnens._basics.arguments import counted, listing
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema
from bnens._core.data.weights import independent_weights
from bnens._core.learners.forest.binning import best_cut_surplus
from bnens._core.learners.forest.dependence import DECIMALS, ChiSquares, find_interactions, pair_tests
from bnens._core.learners.forest.growth import UnitBatch
from bnens.exceptions import FittingWarning

# Features past this rank in relevance are not used, which bounds the number of pairs.
MOST_FEATURES = 400
# A column is not used if its levels times the classes are more, which bounds the scratch that counting needs.
MOST_COLUMN_CELLS = 2**25
# Pairs and larger groups are tested on this many rows, or on so many for each class if that is more.
_PAIR_ROWS = 5000
_PAIR_ROWS_PER_CLASS = 10
# The bins of a number in the chi-square tests.
_COARSE_BINS = 4
# The false discovery rate at which a feature evidently matters.
_STRICT_RATE = 0.05
# The standard errors by which a figure must pass what noise gives.
_CLEAR_Z = 2.5
# A feature is also tested in groups, unless its p-value is below this.
_RELEVANT = 0.01
# A feature with more levels has no parents and is no parent.
_MOST_PARENT_LEVELS = 200


@dataclass(frozen=True)
class Screening:
    """The features that are worth considering.

    Attributes
    ----------
    n_tested : the number of features among which they were chosen
    features : (n,), their positions in the schema
    p_values : (n,), of the hypothesis that a feature is independent of the class, alone and given others
    relevance : (n,), its dependence on the class
    dependence : (n, n), each pair's dependence given the class; zero where neither may be the other's parent
    relevant_fraction : the fraction of the tested features that evidently bear on the class
    strata : by position, for each feature of a group that matters only as a whole: the others' joint state in each row
    """

    n_tested: int
    features: np.ndarray
    p_values: np.ndarray
    relevance: np.ndarray
    dependence: np.ndarray
    relevant_fraction: float
    strata: Mapping[int, np.ndarray]

    def admitted(self, leniency: float) -> np.ndarray:
        """The indices in `features` of those that a network may use, for its own `leniency` between 0 and 1.

        The false discovery rate allowed grows with `relevant_fraction`. So weak features get in beside strong ones, and
        a table of mostly noise is screened strictly.
        """
        rate = leniency * min(1.0, _STRICT_RATE + 2 * self.relevant_fraction)
        return _discoveries(self.p_values, self.n_tested, rate)


def screen(schema: Schema, sample: UnitBatch, most_cells: int, max_parents: int) -> Screening:
    """Test the features alone, in pairs and in groups. A table with parents may have `most_cells` for each class."""
    if not sample.are_frequencies:  # uneven weights make a sample worth fewer rows than it has
        sample = replace(sample, weights=sample.weights * sample.weights.sum() / (sample.weights @ sample.weights))
    sample = replace(sample, weights=independent_weights(sample.labels, sample.weights, sample.groups))
    n_classes = len(schema.classes)
    codes, sizes = _coarsen(schema, sample)

    # Each feature alone. A constant one has no degrees of freedom, and is not usable.
    p_alone, excess, freedom = _test_alone(schema, sample, codes)
    usable = np.flatnonzero((freedom > 0) | (p_alone < 1))
    p_trend = {j: _test_trend(schema, j, sample) for j in usable.tolist() if not is_unordered(schema.columns[j])}
    weak_fraction = _weak_fraction(np.array([p_trend.get(j, p_alone[j]) for j in usable.tolist()]))
    for j, p_value in p_trend.items():
        p_alone[j] = min(p_alone[j], p_value)
    features = _most_relevant(schema, usable, excess / np.sqrt(np.maximum(freedom, 1)))
    coarse = replace(sample, encoded=Encoded(codes[features], sample.encoded.values))
    sizes = sizes[features]

    # Each feature given one other. From here on, arrays are indexed as `features` is.
    n_rows = min(len(sample), max(_PAIR_ROWS, _PAIR_ROWS_PER_CLASS * n_classes))
    p_given, dependence = _test_pairs(coarse, n_rows, sizes, n_classes, most_cells)
    p_values = 2 * np.minimum(p_alone[features], p_given)  # Bonferroni, for the two kinds of test

    # Groups, on random rows: evenly spaced rows of a designed experiment can hold a factor constant.
    drawn = coarse.take(np.random.default_rng(0).choice(len(sample), n_rows, replace=False))
    strata: dict[int, np.ndarray] = {}
    for group, evidence in find_interactions(drawn, sizes, n_classes, p_values < _RELEVANT, max_parents + 1):
        for feature in group:
            others = group[group != feature]
            # Twice a log Bayes factor is on the scale of chi-square.
            dependence[feature, others] = np.maximum(dependence[feature, others], 2 * evidence)
            joint_states = np.ravel_multi_index(tuple(coarse.encoded.codes[others]), sizes[others])
            strata.setdefault(int(features[feature]), joint_states.astype(np.uint32))
            p_values[feature] = 0.0
    n_tested, relevance = max(len(usable), 1), np.maximum(excess[features], 1.0)
    relevant_fraction = max(len(_discoveries(p_values, n_tested, _STRICT_RATE)) / n_tested, weak_fraction)
    return Screening(n_tested, features, p_values, relevance, dependence, relevant_fraction, strata)


def _discoveries(p_values: np.ndarray, n_tested: int, rate: float) -> np.ndarray:
    """The indices of the p-values that Benjamini and Hochberg's procedure accepts at this false discovery `rate`."""
    ordered = np.sort(p_values)
    passing = ordered[ordered <= rate * np.arange(1, len(ordered) + 1) / n_tested]
    return np.flatnonzero(p_values <= passing.max(initial=-1.0))


def _weak_fraction(p_values: np.ndarray) -> float:
    """A lower bound on the fraction of features that matter, though none need be clear alone.

    The p-value of a feature that is noise has the mean 1/2 and the variance 1/12, and that of any other is not
    negative. So the mean of all is at least half the fraction of noise.
    """
    if not len(p_values):
        return 0.0
    return max(0.0, 1 - 2 * (float(p_values.mean()) + _CLEAR_Z / math.sqrt(12 * len(p_values))))


def is_unordered(column: Column) -> bool:
    """Whether its states have no order: a category, or whole numbers that are codes."""
    return column.kind == "categorical" or column.is_nominal


def _test_trend(schema: Schema, position: int, sample: Batch) -> float:
    """The p-value of Kruskal and Wallis's test on a number's bins, which sees a weak, steady effect best."""
    n_bins, n_classes = len(schema.columns[position].cuts) + 1, len(schema.classes)
    codes = sample.encoded.codes[position]
    weights = np.where(codes < n_bins, sample.weights, 0.0)
    in_bins, in_classes = np.bincount(codes, weights), np.bincount(sample.labels, weights, n_classes)
    ranks = np.cumsum(in_bins) - in_bins / 2 - in_bins.sum() / 2
    spread, occurs = in_bins @ ranks**2, in_classes > 0
    if spread < 1e-9 or occurs.sum() < 2:
        return 1.0
    between = np.bincount(sample.labels, weights * ranks[codes], n_classes)[occurs] ** 2 / in_classes[occurs]
    return float(stats.chi2.sf((in_bins.sum() - 1) * between.sum() / spread, occurs.sum() - 1))


def _coarsen(schema: Schema, sample: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Codes with each number in a few bins of like weight, and how many codes each feature then has."""
    codes = sample.encoded.codes.astype(np.int32)
    for column, own in zip(schema.columns, codes, strict=True):
        n_bins = len(column.cuts) + 1
        if n_bins > _COARSE_BINS and not is_unordered(column):
            weight = np.bincount(own, sample.weights, column.n_states + 1)[:n_bins]
            quantiles = (np.cumsum(weight) - weight / 2) / max(weight.sum(), 1e-300)
            coarse_bins = (quantiles * _COARSE_BINS).astype(np.int32)
            missing_and_unobserved = [_COARSE_BINS, _COARSE_BINS]
            own[:] = np.append(coarse_bins, missing_and_unobserved)[own]
    return codes, codes.max(axis=1).astype(np.int64) + 1


def _test_alone(schema: Schema, sample: Batch, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature against the class: its p-value, dependence and degrees of freedom. One too large has no freedom."""
    n_classes = len(schema.classes)
    too_large = [column.name for column in schema.columns if column.n_states * n_classes > MOST_COLUMN_CELLS]
    if too_large:
        warnings.warn(
            f"The forest does not use {listing(too_large)}: with {n_classes:,} classes, a column may have at most "
            f"{MOST_COLUMN_CELLS // n_classes:,} levels. Merge rare levels, or use naive Bayes.",
            FittingWarning,
            stacklevel=2,
        )
    tests, constant = ChiSquares(*np.zeros((2, len(codes)))), np.zeros_like(codes[0])
    for j, name in enumerate(schema.features):
        if name not in too_large:  # to test it alone is to test it given a constant
            pair, sizes = np.stack([constant, codes[j]]), np.array([1, codes[j].max() + 1], np.int64)
            _, given = pair_tests(pair, sample.labels, sample.weights, sizes, n_classes, ~np.eye(2, dtype=bool))
            tests.statistic[j], tests.freedom[j] = given.statistic[1, 0], given.freedom[1, 0]
    p_values, excess = tests.p_values(), tests.excess()
    for j, column in enumerate(schema.columns):
        if column.cuts:  # coarse bins can hide a rare class that one cut parts from the rest
            fine_codes = sample.encoded.codes[j].astype(np.uint32)
            surplus = best_cut_surplus(column, fine_codes, sample.labels, sample.weights)
            p_values[j] = min(p_values[j], 2.0 ** -max(surplus, 0))
            excess[j] = max(excess[j], round(surplus, DECIMALS))
    return p_values, excess, tests.freedom


def _most_relevant(schema: Schema, usable: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The positions of the `usable` features that have the highest `scores`, in the schema's order."""
    ranked = usable[np.argsort(-scores[usable], kind="stable")]
    left_out = [schema.features[position] for position in ranked[MOST_FEATURES:]]
    if left_out:
        warnings.warn(
            f"The forest considers only the {MOST_FEATURES} columns that say most about the class on their own, so it "
            f"does not use {counted(len(left_out), 'column')}: {listing(left_out)}. Choose the columns yourself, or "
            "use naive Bayes, which reads them all.",
            FittingWarning,
            stacklevel=2,
        )
    return np.sort(ranked[:MOST_FEATURES])


def _test_pairs(
    sample: Batch, n_rows: int, sizes: np.ndarray, n_classes: int, most_cells: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's p-value given any one other, and each pair's dependence given the class, on `n_rows` at most."""
    rows = np.arange(0, len(sample), math.ceil(len(sample) / n_rows))
    some = sample.take(rows)
    may_have_arcs = sizes <= _MOST_PARENT_LEVELS
    allowed = np.outer(may_have_arcs, may_have_arcs) & (np.outer(sizes, sizes) <= most_cells)
    np.fill_diagonal(allowed, False)
    together, given = pair_tests(some.encoded.codes, some.labels, some.weights, sizes, n_classes, allowed)
    n_others = max(len(sizes) - 1, 1)
    p_values = given.p_values().min(axis=1, initial=1.0) * n_others  # Bonferroni
    return p_values, np.where(allowed, np.maximum(together.excess(), 1.0), 0.0)

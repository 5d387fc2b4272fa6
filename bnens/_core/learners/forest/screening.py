"""What is measured once for all members: which features bear on the class, and which depend on which.

Dependence is Pearson's chi-square beyond its degrees of freedom, so that many levels earn nothing.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bnens._basics.arguments import counted, listing
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import Schema
from bnens._core.learners.forest.binning import best_cut_surplus
from bnens._core.learners.forest.interactions import find_interactions
from bnens._core.learners.forest.pair_tests import DECIMALS, ChiSquares, pair_tests
from bnens.exceptions import FittingWarning

# Features past this rank in relevance are not used, which bounds the number of pairs.
MOST_FEATURES = 400
# A column is not used if its levels times the classes are more, which bounds the scratch that counting needs.
MOST_COLUMN_CELLS = 2**25
# Pairs and larger groups are tested on this many rows, or on so many for each class if that is more.
_PAIR_ROWS = 5000
_PAIR_ROWS_PER_CLASS = 10
_COARSE_BINS = 4
_STRICT_RATE = 0.05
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
    strata : by position, for each feature of a group that matters only as a whole: the others' joint state in each row
    """

    n_tested: int
    features: np.ndarray
    p_values: np.ndarray
    relevance: np.ndarray
    dependence: np.ndarray
    strata: Mapping[int, np.ndarray]

    def admitted(self, leniency: float) -> np.ndarray:
        """The features that a member may use, for its own `leniency` between 0 and 1.

        The false discovery rate allowed grows with the share of features that plainly matter. So weak features get in
        beside strong ones, and a table of mostly noise is screened strictly.
        """
        plain_share = len(self._discoveries(_STRICT_RATE)) / self.n_tested
        return self._discoveries(leniency * min(1.0, _STRICT_RATE + 2 * plain_share))

    def _discoveries(self, rate: float) -> np.ndarray:
        """Benjamini and Hochberg's procedure."""
        ordered = np.sort(self.p_values)
        passing = ordered[ordered <= rate * np.arange(1, len(ordered) + 1) / self.n_tested]
        return np.flatnonzero(self.p_values <= passing.max(initial=-1.0))


def screen(schema: Schema, sample: Batch, most_cells: int, max_parents: int, are_frequencies: bool) -> Screening:
    """Test the features alone, in pairs and in groups. A table with parents may have `most_cells` for each class."""
    codes, sizes = _coarsen(schema, sample)
    if not are_frequencies:  # uneven weights make a sample worth fewer rows than it has
        sample = replace(sample, weights=sample.weights * sample.weights.sum() / (sample.weights @ sample.weights))
    n_classes = len(schema.classes)

    p_alone, excess, freedom = _test_alone(schema, sample, codes, sizes)
    usable = np.flatnonzero((freedom > 0) | (p_alone < 1))
    features = _most_relevant(schema, usable, excess / np.sqrt(np.maximum(freedom, 1)))
    coarse = replace(sample, encoded=Encoded(codes[features], sample.encoded.values))
    sizes = sizes[features]

    n_rows = min(len(sample), max(_PAIR_ROWS, _PAIR_ROWS_PER_CLASS * n_classes))
    p_given, dependence = _test_pairs(coarse, n_rows, sizes, n_classes, most_cells)
    p_values = 2 * np.minimum(p_alone[features], p_given)  # Bonferroni, for the two kinds of test

    # Drawn at random, since evenly spaced rows of a designed experiment can hold a factor constant.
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
    return Screening(max(len(usable), 1), features, p_values, np.maximum(excess[features], 1.0), dependence, strata)


def _coarsen(schema: Schema, sample: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Codes with each number in a few bins of like weight, and how many codes each feature then has."""
    codes = sample.encoded.codes.astype(np.int32)
    for column, own in zip(schema.columns, codes, strict=True):
        n_bins = len(column.cuts) + 1
        if n_bins > _COARSE_BINS:
            weight = np.bincount(own, sample.weights, column.n_states + 1)[:n_bins]
            quantiles = (np.cumsum(weight) - weight / 2) / max(weight.sum(), 1e-300)
            coarse_bins = (quantiles * _COARSE_BINS).astype(np.int32)
            missing_and_hidden = [_COARSE_BINS, _COARSE_BINS]
            own[:] = np.append(coarse_bins, missing_and_hidden)[own]
    return codes, codes.max(axis=1).astype(np.int64) + 1


def _test_alone(
    schema: Schema, sample: Batch, codes: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
    tests = ChiSquares(np.zeros(len(sizes)), np.zeros(len(sizes)))
    # A feature is tested alone by testing it given a constant.
    pair = np.zeros((2, len(sample)), dtype=codes.dtype)
    allowed = ~np.eye(2, dtype=bool)
    for j, name in enumerate(schema.features):
        if name not in too_large:
            pair[1] = codes[j]
            _, given = pair_tests(pair, sample.labels, sample.weights, np.array([1, sizes[j]]), n_classes, allowed)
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

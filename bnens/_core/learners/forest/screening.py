"""What is measured once for all members: which features bear on the class, and which depend on which."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bnens._basics.kernel import kernel
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema
from bnens._core.learners.forest.binning import best_cut_surplus

# Features past this rank in relevance are not used, which bounds the number of pairs.
MOST_FEATURES = 400
_PAIR_ROWS = 5000
_COARSE_BINS = 4
_STRICT_RATE = 0.05
# A feature with more levels has no parents and is no parent.
_MOST_PARENT_LEVELS = 200


@dataclass(frozen=True)
class Screening:
    """For the `features` (n,) worth considering, as positions in the schema.

    Attributes
    ----------
    p_values : (n,), of the hypothesis that a feature is independent of the class, alone and given any one other
    relevance : (n,), its dependence on the class
    dependence : (n, n), each pair's dependence given the class; zero where neither may be the other's parent
    """

    n_tested: int
    features: np.ndarray
    p_values: np.ndarray
    relevance: np.ndarray
    dependence: np.ndarray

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


def one_observation(weights: np.ndarray) -> np.ndarray:
    """The weight of one observation in each row: whole numbers count repeats, and others weigh a single one."""
    return np.ones_like(weights) if (weights == np.round(weights)).all() else weights


def screen(schema: Schema, sample: Batch, most_levels: int) -> Screening:
    """Dependence is Pearson's chi-square beyond its degrees of freedom, so that many levels earn nothing."""
    codes, sizes = _coarsen(schema, sample)
    n_classes, every = len(schema.classes), np.arange(len(sizes))
    # Uneven weights make a sample worth fewer rows than it has.
    weights = sample.weights * sample.weights.sum() / (sample.weights @ one_observation(sample.weights))
    alone = np.array(
        [_chi_square(codes[j], sizes[j], sample.labels, n_classes, codes[j] * 0, 1, weights) for j in every]
    )
    p_alone, excess = _p_value(alone), np.round(alone[:, 0] - alone[:, 1], 6)
    for j, column in enumerate(schema.columns):
        if column.cuts:  # coarse bins can hide a rare class that one cut parts from the rest
            surplus = best_cut_surplus(column, sample.encoded.codes[j].astype(np.uint32), sample.labels, weights)
            p_alone[j], excess[j] = min(p_alone[j], 2.0 ** -max(surplus, 0)), max(excess[j], round(surplus, 6))
    usable = every[((alone[:, 1] > 0) | (p_alone < 1)) & (sizes <= most_levels)]
    features = np.sort(
        usable[np.argsort(-excess[usable] / np.sqrt(np.maximum(alone[usable, 1], 1)), kind="stable")[:MOST_FEATURES]]
    )
    rows = slice(None, None, -(-len(sample) // _PAIR_ROWS))
    some = np.ascontiguousarray(codes[features, rows]), sample.labels[rows].copy(), weights[rows].copy()
    together, given = _pair_tests(*some, sizes[features], n_classes)
    p_given = _p_value(given).min(axis=1, initial=1.0) * max(len(features) - 1, 1)
    dependence = np.where(together[..., 1] > 0, np.maximum(np.round(together[..., 0] - together[..., 1], 6), 1.0), 0.0)
    p_values = 2 * np.minimum(p_alone[features], p_given)  # Bonferroni, for the two kinds of test
    return Screening(max(len(usable), 1), features, p_values, np.maximum(excess[features], 1.0), dependence)


def _p_value(tests: np.ndarray) -> np.ndarray:
    return np.where(tests[..., 1] > 0, stats.chi2.sf(tests[..., 0], np.maximum(tests[..., 1], 1)), 1.0)


def _coarsen(schema: Schema, sample: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Codes with each number in a few bins of like weight, and how many codes each feature then has."""
    codes = sample.encoded.codes.astype(np.int32)
    for column, own in zip(schema.columns, codes, strict=True):
        if (n_bins := len(column.cuts) + 1) > _COARSE_BINS:
            weight = np.bincount(own, sample.weights, column.n_states + 1)[:n_bins]
            middle = (np.cumsum(weight) - weight / 2) / max(weight.sum(), 1e-300)
            own[:] = np.append((middle * _COARSE_BINS).astype(np.int32), [_COARSE_BINS] * 2)[own]
    return codes, codes.max(axis=1).astype(np.int64) + 1


@kernel
def _chi_square(
    first: np.ndarray,
    n_first: int,
    second: np.ndarray,
    n_second: int,
    strata: np.ndarray,
    n_strata: int,
    weights: np.ndarray,
) -> tuple[float, float]:
    """Pearson's statistic for two columns of codes within the strata of a third, and its degrees of freedom."""
    table = np.zeros((n_strata, n_first, n_second))
    across, down = np.zeros((n_strata, n_first)), np.zeros((n_strata, n_second))
    for row in range(len(weights)):
        table[strata[row], first[row], second[row]] += weights[row]
    statistic, freedom = 0.0, 0.0
    for s in range(n_strata):
        total, occupied_first, occupied_second = 0.0, 0, 0
        for i in range(n_first):
            for j in range(n_second):
                if table[s, i, j] > 0:
                    occupied_first += across[s, i] == 0
                    occupied_second += down[s, j] == 0
                    across[s, i] += table[s, i, j]
                    down[s, j] += table[s, i, j]
                    total += table[s, i, j]
        ratio = -1.0
        for i in range(n_first):
            for j in range(n_second):
                if table[s, i, j] > 0:
                    ratio += table[s, i, j] ** 2 / (across[s, i] * down[s, j])
        if total > 1:
            statistic += (total - 1) * ratio  # whose mean under independence is exactly the freedom
            freedom += (occupied_first - 1) * (occupied_second - 1)
    return statistic, freedom


@kernel
def _pair_tests(
    codes: np.ndarray, labels: np.ndarray, weights: np.ndarray, sizes: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Chi-square and freedom, (n, n, 2) each: of a and b given the class, and of a and the class given b."""
    together, given = np.zeros((len(codes), len(codes), 2)), np.zeros((len(codes), len(codes), 2))
    for a in range(len(codes)):
        for b in range(len(codes)):
            if a == b or max(sizes[a], sizes[b]) > _MOST_PARENT_LEVELS:
                continue
            given[a, b, 0], given[a, b, 1] = _chi_square(
                codes[a], sizes[a], labels, n_classes, codes[b], sizes[b], weights
            )
            if a < b:
                statistic, freedom = _chi_square(codes[a], sizes[a], codes[b], sizes[b], labels, n_classes, weights)
                together[a, b, 0] = together[b, a, 0] = statistic
                together[a, b, 1] = together[b, a, 1] = max(freedom, 1.0)
    return together, given

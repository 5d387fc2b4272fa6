"""The forest's tests of features, alone, in pairs and in groups, against SciPy."""

import numpy as np
from scipy import stats

from bnens._core.learners.forest.dependence import _log_evidence, pair_tests

SIZES = np.array([2, 3, 4])


def random_rows():
    random = np.random.default_rng(0)
    codes = random.integers(SIZES[:, None], size=(3, 500)).astype(np.int32)
    labels = random.integers(3, size=500).astype(np.int32)
    return codes, labels, np.ones(500)


def stratified_chi_square(first, second, strata):
    statistic = freedom = 0
    for stratum in np.unique(strata):
        table = stats.contingency.crosstab(first[strata == stratum], second[strata == stratum]).count
        test = stats.chi2_contingency(table, correction=False)
        statistic += test.statistic * (table.sum() - 1) / table.sum()
        freedom += test.dof
    return statistic, freedom


def test_pair_tests_equal_scipy():
    codes, labels, weights = random_rows()
    allowed = ~np.eye(3, dtype=bool)
    together, given = pair_tests(codes, labels, weights, SIZES, 3, allowed)
    for a, b in np.argwhere(allowed):
        np.testing.assert_allclose(np.array(together)[:, a, b], stratified_chi_square(codes[a], codes[b], labels))
        np.testing.assert_allclose(np.array(given)[:, a, b], stratified_chi_square(codes[a], labels, codes[b]))


def test_a_groups_evidence_is_the_product_of_its_sequential_predictions():
    codes, labels, weights = random_rows()
    pseudo_counts = np.array([0.2, 0.3, 0.5])
    counts, expected = np.zeros((2, 4, 3)) + pseudo_counts, 0.0
    for first, third, label in zip(codes[0], codes[2], labels, strict=True):
        expected += np.log(counts[first, third, label] / counts[first, third].sum())
        counts[first, third, label] += 1
    found = _log_evidence(codes, SIZES, labels, weights, pseudo_counts, np.array([[0, 2]]))
    np.testing.assert_allclose(found, [expected])

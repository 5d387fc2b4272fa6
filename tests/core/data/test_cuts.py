"""Cut points against a plain recursion and NumPy's quantiles."""

import numpy as np
import pytest
from scipy.stats import entropy

from bnens._core.data.cuts import learn_cuts


def plain_mdl_cuts(values, labels, weights):
    def describe(rows):
        counts = np.bincount(labels[rows], weights[rows])
        return counts.sum(), entropy(counts, base=2), np.count_nonzero(counts)

    def bits_left(cut):
        return sum(total * bits for total, bits, _ in (describe(values <= cut), describe(values > cut)))

    distinct = np.unique(values)
    if len(distinct) < 2:
        return []
    cut = min((distinct[1:] + distinct[:-1]) / 2, key=bits_left)
    sides = [values <= cut, values > cut]
    total, bits, present = describe(slice(None))
    delta = sum(k * side_bits for _, side_bits, k in map(describe, sides)) - present * bits
    if total * bits - bits_left(cut) <= np.log2(max(total - 1, 1)) + np.log2(3.0**present - 2) + delta:
        return []
    left, right = (plain_mdl_cuts(values[side], labels[side], weights[side]) for side in sides)
    return [*left, cut, *right]


@pytest.mark.parametrize("whole_weights", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_mdl_cuts_equal_the_plain_recursion(seed, whole_weights):
    random = np.random.default_rng(seed)
    labels = random.integers(4, size=300).astype(np.int32)
    values = (2 * labels + random.normal(size=300)).round(1)
    weights = random.integers(1, 3, 300).astype(float) if whole_weights else random.uniform(0.5, 1.5, 300)
    expected = plain_mdl_cuts(values, labels, weights)
    assert len(expected) >= 3
    np.testing.assert_allclose(learn_cuts("mdl", 10, values, labels, weights), expected)


def test_quantile_cuts_equal_numpy():
    values = np.random.default_rng(0).normal(size=200)
    cuts = learn_cuts("quantile", 4, values, np.zeros(200, np.int32), np.ones(200))
    np.testing.assert_allclose(cuts, np.quantile(values, [0.25, 0.5, 0.75], method="midpoint"))

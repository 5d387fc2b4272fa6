"""A forest member's cuts against Fayyad and Irani's formula."""

import numpy as np
import pytest
from scipy.stats import entropy

from bnens._core.data.columns import Column
from bnens._core.data.schema import coarse_codes
from bnens._core.learners.forest.binning import _draw_cut, best_cut_surplus


def plain_surplus(labels, is_left):
    parts = [labels, labels[is_left], labels[~is_left]]
    whole, left, right = (entropy(np.bincount(part), base=2) for part in parts)
    k, k_left, k_right = (len(set(part)) for part in parts)
    gain = len(labels) * whole - is_left.sum() * left - (~is_left).sum() * right
    return gain - np.log2(len(labels) - 1) - np.log2(3**k - 2) + k * whole - k_left * left - k_right * right


def test_the_best_surplus_equals_the_formula():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=200).astype(np.int32)
    codes = (2 * labels + random.integers(4, size=200)).astype(np.uint32)
    column = Column("x", "binned", cuts=tuple(np.arange(7) + 0.5))
    expected = max(plain_surplus(labels, codes < cut) for cut in range(1, 8))
    assert best_cut_surplus(column, codes, labels, np.ones(200)) == pytest.approx(expected)


def test_cuts_are_drawn_by_their_squared_surplus():
    surplus = np.array([0.0, 1.0, -5.0, 3.0])
    drawn = [_draw_cut(surplus, uniform) for uniform in (np.arange(100) + 0.5) / 100]
    assert np.bincount(drawn).tolist() == [0, 10, 0, 90]


def test_coarse_codes_keep_missing_and_unobserved_values_apart():
    fine, coarse = (Column("x", "binned", cuts=cuts, missing_level=True) for cuts in [(1.0, 2.0, 3.0), (2.0,)])
    assert coarse_codes(fine, coarse).tolist() == [0, 0, 1, 1, 2, 3]

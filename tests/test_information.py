import itertools
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

from bnens import information as info
from bnens.exceptions import DataError

A, B = [0, 0, 1, 1], [0, 1, 0, 1]
XOR = [0, 1, 1, 0]


def test_known_values():
    assert info.interaction_information(A, B, XOR) == pytest.approx(1)
    assert info.interaction_information(A, A, A) == pytest.approx(-1)
    assert info.entropy(list("aaaab"), base=math.e) == pytest.approx(0.500, abs=5e-4)
    assert info.conditional_entropy(XOR, A) == pytest.approx(1)
    assert info.mutual_information(np.column_stack([A, B]), XOR) == pytest.approx(1)
    assert info.conditional_mutual_information(A, B, XOR) == pytest.approx(1)


def test_mutual_information_equals_scikit_learn_on_complete_rows():
    x, y = np.random.default_rng(0).integers(4, size=(2, 100))
    holed = pd.Series(x).mask(np.arange(100) < 20)
    assert info.mutual_information(holed, y, base=math.e) == pytest.approx(mutual_info_score(x[20:], y[20:]))


@pytest.mark.parametrize("order", [3, 4, 5])
def test_any_order_follows_mcgills_recursion(order):
    *columns, last = np.random.default_rng(order).integers(3, size=(order, 300))
    given = sum((last == v).mean() * info.interaction_information(*(c[last == v] for c in columns)) for v in range(3))
    assert info.interaction_information(*columns, given=last) == pytest.approx(given)
    assert info.interaction_information(*columns, last) == pytest.approx(given - info.interaction_information(*columns))


def test_parity_of_four_is_one_bit():
    bits = np.array(list(itertools.product([0, 1], repeat=3))).T
    assert info.interaction_information(*bits, bits.sum(axis=0) % 2) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(10))
def test_bounds_hold_the_bayes_error(seed):
    random = np.random.default_rng(seed)
    x = random.integers(5, size=200)
    y = np.where(random.random(200) < seed / 10, random.integers(2 + seed % 3, size=200), x % 2)
    lower, upper = info.error_bounds(x, y)
    assert lower - 1e-12 <= 1 - pd.crosstab(x, y).max(axis=1).sum() / 200 <= upper + 1e-12


def test_fano_is_tight_for_a_symmetric_channel():
    x, y = [0] * 5 + [1] * 5, [0, 0, 0, 0, 1, 1, 1, 1, 1, 0]
    assert info.error_bounds(x, y) == pytest.approx((0.2, 0.7219280949 / 2))


def test_unequal_lengths_are_refused():
    with pytest.raises(DataError, match="equally long"):
        info.mutual_information([1, 2], [1])

"""The fast path for plain numbers against NumPy's `unique` and `searchsorted`."""

import numpy as np
import pandas as pd
import pytest

from bnens._core.data.columns import Column
from bnens._core.data.dataset import Dataset
from bnens._core.data.number_codes import LONG, NumberCoder, whole_levels

N_ROWS = LONG + 37
FORMS = [np.asarray, pd.DataFrame]


def as_table(X):
    return Dataset.of(X, np.arange(len(X)) % 2).table


def code(columns, X):
    codes = np.zeros((len(columns), len(X)), dtype=np.uint8)
    done = NumberCoder(columns, as_table(X), {i: i for i in range(len(columns))}).fill(slice(None), codes)
    return codes, done


@pytest.mark.parametrize("form", FORMS)
def test_levels_equal_unique_where_all_are_small_whole_numbers(form):
    X = np.random.default_rng(0).choice([0, 3, 7, 9999, np.nan], size=(N_ROWS, 5))
    X[-1, 1:4] = [-1, 0.5, 20_000]
    levels = whole_levels(as_table(form(X)), range(5), None)
    assert levels.keys() == {0, 4}
    for position, found in levels.items():
        np.testing.assert_array_equal(found, np.unique(X[:, position])[:-1])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_levels_that_first_occur_late_are_found_on_either_side_of_a_mask(form, dtype):
    X = np.random.default_rng(0).integers(1, 4, size=(40_000, 7)).astype(dtype)
    X[20_000] = [0, 61, 62, 63, 10_047, 2**32 + 1, -1]
    X[-1] = 5
    levels = whole_levels(as_table(form(X)), range(7), None)
    assert levels.keys() == set(range(5))
    for position, found in levels.items():
        np.testing.assert_array_equal(found, np.unique(X[:, position]))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("missing_level", [False, True])
def test_codes_equal_searchsorted(form, missing_level):
    X = np.random.default_rng(0).choice([0, 3, 7, np.nan], size=(N_ROWS, 6))
    bounds = [(0, 3, 7), (), (3.0,), (-1.0, 0.0, 2.0, 6.5), (0.5, 1.0, 7.0), tuple(np.arange(-2, 8, 0.25))]
    columns = [Column("levels", "categorical", bounds[0], missing_level=missing_level)]
    columns += [Column("bins", "binned", cuts=cuts, missing_level=missing_level) for cuts in bounds[1:]]
    codes, done = code(columns, form(X))
    assert done.all()
    for column, edges, values, found in zip(columns, bounds, X.T, codes, strict=True):
        expected = np.where(np.isnan(values), column.n_states - missing_level, np.searchsorted(edges, values))
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("stray", "is_binned"), [(1, True), (8, True), (-3, True), (3.5, True), (np.inf, False)])
def test_a_column_with_a_stray_number_is_left_undone(stray, is_binned):
    X = np.zeros((N_ROWS, 2))
    X[70] = stray
    columns = [Column("levels", "categorical", (0, 3, 7)), Column("bins", "binned", cuts=(1.0,))]
    assert code(columns, X)[1].tolist() == [False, is_binned]

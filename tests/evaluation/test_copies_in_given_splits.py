"""Splits by time, and the user's own, do not test a model on copies of its training rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

import bnens
from bnens.evaluation import compare_models
from bnens.exceptions import FittingWarning

N_ROWS = 600


def noise(n_copied):
    """Rows of pure noise, followed by the first `n_copied` of them again."""
    random = np.random.default_rng(0)
    X, y = pd.DataFrame(random.normal(size=(N_ROWS, 5))).add_prefix("x"), random.integers(2, size=N_ROWS)
    rows = np.append(np.arange(N_ROWS), np.arange(n_copied))
    return X.iloc[rows], y[rows]


@pytest.mark.parametrize(
    "options", [{"cv": KFold(3)}, {"cv": KFold(3, shuffle=True, random_state=0)}, {"times": np.arange(2 * N_ROWS)}]
)
def test_a_model_that_memorizes_finds_nothing_in_copied_noise(options):
    with pytest.warns(FittingWarning, match="copies of training rows"):
        result = compare_models([KNeighborsClassifier(1)], *noise(N_ROWS), **options)
    assert result.summary["error"].iloc[0] > 0.4  # a copy in training would always give the right answer
    if "cv" in options:
        np.testing.assert_array_equal(result.held_out().rows, np.arange(2 * N_ROWS))
        np.testing.assert_array_equal(*np.split(result.held_out().folds, 2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n_copied", "weight_kind"), [(2, "auto"), (N_ROWS, "frequency")])
def test_splits_stay_as_given_if_copies_are_few_or_are_observations(n_copied, weight_kind):
    X, y = noise(n_copied)
    model = bnens.NaiveBayesClassifier(numeric="gaussian", weight_kind=weight_kind)
    folds = compare_models([model], X, y, cv=KFold(2)).held_out().folds
    np.testing.assert_array_equal(folds, np.arange(len(X)) >= len(X) / 2)


@pytest.mark.parametrize(("n_tested", "is_moved"), [(5, False), (7, True)])
def test_the_bound_is_one_test_row_in_a_hundred(n_tested, is_moved, recwarn):
    X, y = noise(N_ROWS)
    is_tested = np.arange(2 * N_ROWS) % N_ROWS >= N_ROWS / 2
    is_tested[:n_tested] = True
    rows = compare_models([KNeighborsClassifier(1)], X, y, cv=[(~is_tested, is_tested)]).held_out().rows
    assert np.array_equal(rows, np.flatnonzero(is_tested)) != is_moved
    assert any("copies" in str(warning.message) for warning in recwarn) == is_moved

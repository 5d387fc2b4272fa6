import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit, cross_val_score

from bnens.evaluation import compare_models
from bnens.exceptions import DataError, ParameterError

N_ROWS = 120
RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(0, 2, N_ROWS)
X = RANDOM.normal(size=(N_ROWS, 2)) + Y[:, None]
KEYS = RANDOM.integers(0, 15, N_ROWS)
ROWS = np.arange(N_ROWS)


def splits_of(sample_weight=None, **options):
    """The training and test rows that a model is really given, and the result."""
    seen = []

    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, sample_weight=None):
            self.classes_, self.rows_ = np.unique(y), X[:, 0]
            return self

        def predict_proba(self, X):
            seen.append((self.rows_, X[:, 0]))
            return np.full((len(X), 2), 0.5)

    return seen, compare_models([Spy()], ROWS[:, None], Y, sample_weight, **options)


def test_no_group_is_on_both_sides():
    splits, result = splits_of(groups=KEYS.astype(str), n_folds=3)
    assert len(splits) == 15
    for train, test in splits:
        assert not set(KEYS[train]) & set(KEYS[test])
        assert len(train) + len(test) == N_ROWS
    assert result.held_out(repeat=4).rows.tolist() == ROWS.tolist()


def test_a_partition_of_few_groups_counts_once():
    splits, _ = splits_of(groups=KEYS % 2)
    assert len(splits) == 2


@pytest.mark.parametrize("times", [KEYS, pd.to_datetime(KEYS, unit="D", utc=True), np.maximum(KEYS, 11)])
def test_training_rows_are_all_the_earlier_ones(times):
    splits, result = splits_of(times=times, n_folds=3)
    assert len(splits) == 3
    for train, test in splits:
        assert train.tolist() == np.flatnonzero(times < times[test].min()).tolist()
    untested = splits[0][0]
    assert np.isnan(result.probabilities["Spy"][0, untested]).all()
    assert result.held_out().rows.tolist() == np.setdiff1d(ROWS, untested).tolist()


@pytest.mark.parametrize("argument", ["groups", "times"])
def test_rows_of_weight_zero_drop_out(argument):
    weights = (ROWS % 4 > 0).astype(float)
    kept = np.flatnonzero(weights)
    weighted = compare_models([LogisticRegression()], X, Y, weights, **{argument: np.where(weights, KEYS, np.nan)})
    plain = compare_models([LogisticRegression()], X[kept], Y[kept], **{argument: KEYS[kept]})
    pd.testing.assert_frame_equal(weighted.summary, plain.summary)
    assert weighted.held_out().rows.tolist() == kept[plain.held_out().rows].tolist()


def test_given_positions_count_rows_of_weight_zero():
    for cv in ([(ROWS[:60], ROWS[60:])], PredefinedSplit(np.where(ROWS < 60, -1, 0))):
        ((train, test),), _ = splits_of(ROWS % 2, cv=cv)
        assert (train.tolist(), test.tolist()) == (ROWS[1:60:2].tolist(), ROWS[61::2].tolist())


@pytest.mark.parametrize(
    "cv", [KFold(3), ShuffleSplit(4, test_size=0.3, random_state=0), TimeSeriesSplit(), GroupKFold()]
)
def test_a_splitter_gives_scikit_learns_scores(cv):
    groups = KEYS if isinstance(cv, GroupKFold) else None
    result = compare_models({"linear": LogisticRegression()}, X, Y, cv=cv, groups=groups)
    expected = cross_val_score(LogisticRegression(), X, Y, cv=cv, groups=groups, scoring="roc_auc")
    np.testing.assert_allclose(result.folds.query("model == 'linear'")["roc_auc"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": KEYS, "times": KEYS}, "each say how to split"),
        ({"groups": KEYS[1:]}, "must match"),
        ({"groups": "site"}, "not a name"),
        ({"groups": np.zeros(N_ROWS)}, "1 group, too few"),
        ({"groups": Y}, "all of the class"),
        ({"groups": KEYS, "cv": [(ROWS[:60], ROWS[60:])]}, "group on both sides"),
        ({"times": np.where(ROWS == 7, np.nan, KEYS)}, "first at position 7"),
        ({"times": KEYS.astype(str)}, "holds text"),
        ({"times": KEYS % 2}, "2 distinct times"),
        ({"times": KEYS, "n_repeats": 3}, "nothing is repeated"),
        ({"cv": [(ROWS, ROWS[:9])]}, "also trains on"),
        ({"cv": [(ROWS[:60], ROWS[60:] + 1)]}, "by position"),
        ({"cv": iter([])}, "no split"),
        ({"cv": 3, "n_folds": 4}, "Leave `n_folds` out"),
        ({"test": (X, Y + 1)}, "test rows have the labels 2"),
        ({"test": X}, "must be a tuple"),
        ({"metric": "auc"}, "roc_auc"),
        ({"positive": "yes"}, "not a class"),
    ],
)
def test_bad_splits_are_refused(options, message):
    with pytest.raises((DataError, ParameterError), match=message):
        compare_models([LogisticRegression()], X, Y, **options)

"""Unlabeled rows train the semi-supervised models, and are never scored."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB

import bnens
from bnens.evaluation import compare_models, score_fitted
from bnens.exceptions import DataError
from bnens.report import write_report


def few_labels(mark=-1, n_rows=600, every=25):
    """Twenty normal features whose means differ by 0.9, so the least error is Phi(-0.45 sqrt(20)) = 2.2%."""
    random = np.random.default_rng(0)
    truth = np.arange(n_rows) // every % 2
    is_labeled = np.arange(n_rows) % every == 0
    truth = np.where(is_labeled, truth, random.integers(2, size=n_rows))
    X = pd.DataFrame(random.normal(size=(n_rows, 20)) + 0.9 * truth[:, None]).add_prefix("x")
    return X, np.where(is_labeled, truth, mark), is_labeled


def recording(seen):
    class Recording(bnens.SemiSupervisedClassifier):
        def fit(self, X, y, **options):
            seen.append(X.index.to_numpy())
            return super().fit(X, y, **options)

    return Recording()


@pytest.mark.parametrize("mark", [-1, np.nan, None])
def test_only_the_semi_supervised_model_gains_from_them(mark):
    X, y, is_labeled = few_labels(mark)
    result = compare_models({"em": bnens.SemiSupervisedClassifier(), "plain": GaussianNB()}, X, y, n_repeats=2)
    assert result.classes.tolist() == [0, 1]
    np.testing.assert_array_equal(result.held_out().rows, np.flatnonzero(is_labeled))
    assert np.isnan(result.probabilities["em"][:, ~is_labeled]).all()
    assert result.summary.loc["majority", "log_loss"] == pytest.approx(np.log(2))
    assert result.summary.loc["em", "error"] < 0.05
    assert result.summary.loc["em", "log_loss"] < result.summary.loc["plain", "log_loss"] / 2


@pytest.mark.parametrize("way", ["groups", "times", "cv"])
def test_they_stay_out_of_training_with_their_group_or_period(way):
    X, y, is_labeled = few_labels(every=5)
    blocks, seen = np.arange(len(X)) // 20, []
    options = {"groups": {"groups": blocks, "cv": 2}, "times": {"times": blocks}, "cv": {"cv": StratifiedKFold(2)}}
    held_out = compare_models([recording(seen)], X, y, **options[way]).held_out()
    assert is_labeled[held_out.rows].all() and len(seen) == 2
    for fold, trained in enumerate(seen):
        tested = held_out.rows[held_out.folds == fold]
        assert is_labeled[trained].mean() == pytest.approx(0.2, abs=0.01)
        assert not np.isin(tested, trained).any()
        assert way == "cv" or not np.isin(blocks[tested], blocks[trained]).any()
        assert way != "times" or trained.max() < tested.min()


def test_a_test_table_is_scored_on_its_labeled_rows():
    X, y, is_labeled = few_labels(every=5)
    model = bnens.SemiSupervisedClassifier().fit(X[:300], y[:300])
    scored = is_labeled & (np.arange(600) >= 300)
    loss = -np.log(model.predict_proba(X[scored])[np.arange(60), y[scored]]).mean()
    for result in (
        score_fitted(model, X[300:], y[300:]),
        compare_models([model], X[:300], y[:300], test=(X[300:], y[300:])),
    ):
        assert result.summary["log_loss"].iloc[0] == pytest.approx(loss)


def test_they_are_refused_where_nothing_can_use_them(tmp_path):
    X, y, _ = few_labels(np.nan)
    with pytest.raises(DataError, match="missing"):
        compare_models(["nb"], X, y)
    with pytest.raises(DataError, match="no unlabeled rows"):
        write_report(X, np.nan_to_num(y, nan=-1), tmp_path / "r.html", models=["semi_supervised_nb"])

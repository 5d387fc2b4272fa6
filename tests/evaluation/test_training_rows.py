"""A fitted model knows the rows that it learned from, and takes no others for them."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bnens
from bnens._estimators.access import row_sketch, set_row_sketch
from bnens.evaluation import compare_models, score_fitted
from bnens.exceptions import FittingWarning
from tests.evaluation.tables import copied_noise, cross_tabulation, logistic
from tests.helpers import CARDS, discrete_table, mixed_table


def share_of(model, X, y, weights=None):
    with warnings.catch_warnings(action="ignore"):
        return score_fitted(model, X, y, weights).training_share


@pytest.mark.parametrize("card", CARDS)
def test_every_saved_model_knows_its_rows_in_any_order(card, tmp_path):
    X, y = mixed_table(0, 90)
    bnens.save(bnens.from_card(card).fit(X, y), tmp_path / "model")
    model = bnens.load(tmp_path / "model")
    with pytest.warns(FittingWarning, match="These are the model's training rows"):
        result = score_fitted(model, X.iloc[::-1, ::-1], y[::-1])
    assert repr(result).startswith("These are the model's training rows")
    assert share_of(model, *mixed_table(1, 90)) == 0


def test_rules_chunks_pipelines_and_test_tables():
    X, y = logistic(200)
    chunked = bnens.NaiveBayesClassifier(numeric="gaussian").partial_fit(X[:150], y[:150]).partial_fit(X[150:], y[150:])
    piped = make_pipeline(StandardScaler(), bnens.TANClassifier()).fit(X, y)
    for model in (chunked, piped, bnens.DecisionClassifier.from_fitted(chunked, threshold=0.2)):
        assert share_of(model, X, y) == 1
    with pytest.warns(FittingWarning, match="training rows"):
        assert compare_models(["nb"], X, y, test=(X, y)).training_share == 1


@pytest.mark.parametrize(("start", "stop", "expected"), [(0, 2000, 1), (0, 6000, 2 / 3), (3000, 6000, 1 / 3)])
def test_a_partial_overlap_is_estimated(start, stop, expected):
    X, y = logistic(6000)
    model = bnens.NaiveBayesClassifier().fit(X[:4000], y[:4000])
    assert share_of(model, X[start:stop], y[start:stop]) == pytest.approx(expected, abs=0.15)
    assert share_of(model, X[4000:], y[4000:]) == 0


@pytest.mark.parametrize("n_features", [1, 3, 8, 14])
def test_rows_that_are_equal_by_chance_are_new(n_features):
    for seed in range(5):
        X, y = discrete_table(seed, 1200, n_features)
        model = bnens.NaiveBayesClassifier().fit(X[:600], y[:600])
        assert (share_of(model, X[:600], y[:600]), share_of(model, X[600:], y[600:])) == (1, 0)


@pytest.mark.parametrize("is_coarse", [False, True])
def test_a_table_that_is_too_large_to_sketch_whole(is_coarse):
    X, _ = logistic(60_000)
    X, y = X > 0 if is_coarse else X, np.arange(60_000) % 2  # both halves have the same classes
    with warnings.catch_warnings(action="ignore"):
        model = bnens.NaiveBayesClassifier().fit(X[:30_000], y[:30_000])
    assert not row_sketch(model).is_complete
    assert share_of(model, X[:30_000][::-1], y[:30_000][::-1]) == 1
    assert share_of(model, X[30_000:], y[30_000:]) == 0


def test_counts_and_copies():
    X, y, counts = cross_tabulation()
    model, rows = bnens.TANClassifier().fit(X, y, counts), np.arange(len(y)).repeat(counts)
    assert share_of(model, X, y, counts) == share_of(model, X.iloc[rows], y.iloc[rows]) == 1
    assert share_of(model, X, y, np.random.default_rng(0).poisson(counts) + 1) == 0
    X, y = copied_noise()
    assert share_of(bnens.NaiveBayesClassifier(numeric="gaussian").fit(X, y), X, y) == 1


def test_a_model_with_no_sketch_goes_by_its_counts():
    X, y = logistic(200)
    model = bnens.TANClassifier().fit(X, y)
    set_row_sketch(model, None)
    assert (share_of(model, X, y), share_of(model, *logistic(200, seed=1))) == (1, 0)


def test_the_sketch_mixes_rows_and_is_the_same_in_every_release():
    X = pd.DataFrame({"size": np.arange(40) / 4, "color": list("rgb?") * 10})
    sketch = row_sketch(bnens.NaiveBayesClassifier().fit(X, np.arange(40) > 14))
    assert len(sketch.buckets) == 8
    assert sketch.to_state()["checksums"][0] == "d84f43db42f814aa"


def test_copies_and_rounding_hide_no_training_rows():
    X, y = logistic(1200)
    X, y, new_X, new_y = X[:600], np.asarray(y)[:600], X[600:], np.asarray(y)[600:]
    rows = np.arange(600)
    twice, oversampled = np.tile(rows, 2), np.r_[rows, np.random.default_rng(0).choice(rows[y == y[0]], 400)]
    X, new_X = pd.DataFrame(X), pd.DataFrame(new_X)
    for training in (rows, oversampled):
        model = bnens.NaiveBayesClassifier().fit(X.iloc[training], y[training])
        for scored in (rows, twice, oversampled):
            assert share_of(model, X.iloc[scored], y[scored]) == 1
            assert share_of(model, new_X.iloc[scored], new_y[scored]) == 0
        assert share_of(model, X.round(6), y) == 1


@pytest.mark.parametrize(("n_columns", "n_levels"), [(6, 3), (10, 2), (4, 2)])
def test_most_rows_of_a_table_of_categories(n_columns, n_levels):
    for seed in range(5):
        random = np.random.default_rng(seed)
        X, y = random.integers(n_levels, size=(1200, n_columns)).astype(str), random.integers(2, size=1200)
        model = bnens.NaiveBayesClassifier().fit(X[:600], y[:600])
        assert share_of(model, X[:599], y[:599]) == share_of(model, X[:590], y[:590]) == 1
        assert share_of(model, X[600:], y[600:]) == share_of(model, X[600:900], y[600:900]) == 0


def test_a_random_split_of_a_table_with_some_copies_is_no_overlap():
    X, y = logistic(4000)
    rows = np.random.default_rng(0).permutation(np.r_[np.arange(4000), np.arange(1000)])
    X, y = pd.DataFrame(X).iloc[rows], np.asarray(y)[rows]
    assert share_of(bnens.NaiveBayesClassifier().fit(X[:2500], y[:2500]), X[2500:], y[2500:]) == 0

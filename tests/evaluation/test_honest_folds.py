"""Held-out rows are as new as future ones: copies, keys, counters and frequencies."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import bnens
from bnens._core.data.keys import find_key
from bnens._estimators.training import read_labeled
from bnens.evaluation import compare_models, gains_table, score_fitted
from bnens.exceptions import GroupWarning, IdentifierWarning
from tests.evaluation.tables import copied_noise, cross_tabulation, logistic, noise, people, sorted_with_counter


def test_copied_noise_cannot_be_predicted():
    X, y = copied_noise()
    result = compare_models({"nearest": KNeighborsClassifier(1), "forest": "forest"}, X, y, n_repeats=2)
    np.testing.assert_allclose(result.summary["roc_auc"], 0.5, atol=0.08)
    assert result.new_keys is None
    assert (pd.Series(result.held_out().folds).groupby([X["x0"], X["x1"]]).nunique() == 1).all()


def test_copies_with_fresh_identifiers_stay_together():
    X, y = copied_noise()
    with pytest.warns(IdentifierWarning):
        result = compare_models([KNeighborsClassifier(1)], X.assign(id=np.arange(len(X))), y)
    assert result.new_keys is None
    assert result.summary["roc_auc"].iloc[0] == pytest.approx(0.5, abs=0.08)


def test_copies_do_not_narrow_an_interval():
    model = bnens.NaiveBayesClassifier().fit(*logistic(300))
    X, y = logistic(200, seed=1)
    once, often = (score_fitted(model, pd.concat([X] * n), pd.concat([y] * n)).summary for n in (1, 4))
    pd.testing.assert_frame_equal(once, often)


def test_a_table_of_counts_scores_as_its_observations():
    X, y, counts = cross_tabulation()
    rows = np.arange(len(y)).repeat(counts)
    counted = compare_models(["tan"], X, y, counts, n_repeats=15)
    repeated = compare_models(["tan"], X.iloc[rows], y.iloc[rows], n_repeats=15)
    pd.testing.assert_frame_equal(counted.summary, repeated.summary, atol=0.02)
    assert counted.folds["test_rows"].eq(1000).all()
    held_out = counted.held_out()
    np.testing.assert_array_equal(np.bincount(held_out.rows, held_out.weights), counts)
    np.testing.assert_allclose(counted.probabilities["tan"].sum(axis=2), 1)
    assert gains_table(counted, shares=[1])["rows"].item() == 2000


@pytest.mark.parametrize("as_numbers", [False, True])
def test_a_key_gives_scores_for_known_keys_and_for_new_ones(as_numbers):
    X, y = people()
    if as_numbers:
        X["person"] = 1000 * X["person"].str[1:].astype(int)
    model = KNeighborsClassifier(1) if as_numbers else "nb"
    with pytest.warns(GroupWarning, match="known values of 'person'"):
        result = compare_models({"m": model}, X, y, cv=10)
    assert result.key == "person"
    assert result.summary.loc["m", "roc_auc"] > 0.9
    assert result.new_keys.summary.loc["m", "roc_auc"] == pytest.approx(0.5, abs=0.1)
    assert "For new values of 'person'" in repr(result)
    assert compare_models({"m": model}, X, y, groups=X["person"], n_repeats=1).new_keys is None


def test_near_copies_with_no_key_give_both_scores():
    heights, classes = noise(150, 2)
    person = np.arange(900) % 150
    X = heights.iloc[person].assign(pulse=np.random.default_rng(3).normal(size=900) / 100)
    with pytest.warns(GroupWarning, match="nearly equal rows"):
        result = compare_models({"m": KNeighborsClassifier(1)}, X, classes[person])
    assert result.summary.loc["m", "roc_auc"] > 0.9
    assert result.new_keys.summary.loc["m", "roc_auc"] == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(
    ("name", "n_values", "n_rows", "strength", "is_key"),
    [
        ("store", 100, 2000, 1.5, True),
        ("store", 100, 2000, 0.3, False),  # too weak to matter
        ("store", 100, 2000, 0, False),
        ("state", 50, 10_000, 1.5, False),  # few values beside the rows
        ("state_id", 50, 10_000, 1.5, True),
        ("site", 30, 10_000, 1000, True),  # it fixes the class
        ("site", 19, 1000, 1000, False),
    ],
)
def test_what_is_a_key(name, n_values, n_rows, strength, is_key):
    random = np.random.default_rng(0)
    values = random.integers(n_values, size=n_rows)
    y = random.logistic(size=n_rows) < strength * random.normal(size=n_values)[values]
    assert (find_key(read_labeled({name: values.astype(str)}, y)) is not None) == is_key


@pytest.mark.parametrize(("strength", "share_of_zeros", "is_key"), [(1.5, 0, False), (10, 0, True), (10, 0.92, False)])
def test_numbers_that_may_be_measurements_need_more(strength, share_of_zeros, is_key):
    random = np.random.default_rng(0)
    values = random.integers(1, 100, size=5000) * (random.random(5000) >= share_of_zeros)
    y = random.logistic(size=5000) < strength * random.normal(size=100)[values]
    assert (find_key(read_labeled({"price": values, "x": random.normal(size=5000)}, y)) is not None) == is_key


def test_a_measurement_that_predicts_the_class_is_no_key():
    age = np.random.default_rng(0).integers(18, 90, size=600)
    assert find_key(read_labeled({"age": age}, age > 50)) is None
    assert find_key(read_labeled({"age": np.sort(age)}, np.sort(age) > 50)) is None
    person = np.arange(600) // 3 + 1
    assert find_key(read_labeled({"person": person, "x": np.sqrt(np.arange(600))}, person > 100)).is_label


@pytest.mark.parametrize("model", ["nb", DecisionTreeClassifier()])
@pytest.mark.parametrize("as_array", [False, True])
def test_a_counter_does_not_give_a_sorted_class_away(model, as_array):
    X, y = sorted_with_counter()
    X = X.to_numpy() if as_array else X
    before = X.copy()
    with pytest.warns(IdentifierWarning, match="as a counter") as caught:
        result = compare_models({"m": model}, X, y)
    assert sum(one.category is IdentifierWarning for one in caught) == 1
    assert result.summary.loc["m", "error"] == pytest.approx(0.5, abs=0.07)
    np.testing.assert_array_equal(X, before)


def test_a_counter_that_a_model_asks_for_stays():
    X, y = sorted_with_counter()
    result = compare_models({"m": bnens.NaiveBayesClassifier(numeric={"n": "mdl"})}, X, y, cv=2)
    assert result.summary.loc["m", "error"] < 0.02


@pytest.mark.filterwarnings("ignore::bnens.exceptions.IdentifierWarning")
def test_a_pipeline_can_make_features_of_free_text():
    _, y = noise(100)
    X = pd.DataFrame({"text": [f"message number{n} which says {label} to us" for n, label in enumerate(y)]})
    model = make_pipeline(make_column_transformer((CountVectorizer(), "text")), LogisticRegression())
    assert compare_models({"m": model}, X, y, cv=2).summary.loc["m", "error"] == 0


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_groups_reach_a_fit_that_takes_them(in_pipeline):
    seen = []

    class Grouped(LogisticRegression):
        def fit(self, X, y, groups=None):
            seen.append(len(np.unique(groups)))
            return super().fit(X, y)

    X, y = people()
    compare_models([make_pipeline(Grouped()) if in_pipeline else Grouped()], X.iloc[:, :3], y, groups=X["person"], cv=2)
    assert seen == [100, 100]


def elpd_of(X, y, weights=None, **options):
    with warnings.catch_warnings(action="ignore"):
        table = bnens.bayes.compare({"m": bnens.TANClassifier(numeric="quantile")}, X, y, weights, **options)
    return table.select_dtypes("number").loc["m"]


def test_bayes_compare_holds_copies_out_together():
    X, y = copied_noise()
    often, once = elpd_of(X, y), elpd_of(X.drop_duplicates(), y[~X.duplicated()])
    assert often["elpd_loo"] == pytest.approx(once["elpd_loo"], rel=0.1)
    assert often["se"] == pytest.approx(once["se"], rel=0.3)
    assert often["elpd_loo"] < 300 * np.log(0.5)


def test_bayes_compare_sets_a_counter_aside_and_scores_new_keys():
    assert elpd_of(*sorted_with_counter())["elpd_loo"] < 400 * np.log(0.5)
    X, y = people()
    model = bnens.NaiveBayesClassifier(numeric="gaussian")
    with pytest.warns(GroupWarning, match="known values of 'person'"):
        both = bnens.bayes.compare([model], X, y).iloc[0]
    grouped = bnens.bayes.compare([model], X, y, groups=X["person"]).iloc[0]
    assert both["elpd_loo"] / 600 > -0.5
    assert both["elpd_new_keys"] == grouped["elpd_loo"] == pytest.approx(600 * np.log(0.5), rel=0.03)

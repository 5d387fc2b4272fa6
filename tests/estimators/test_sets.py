"""Prediction sets, against simulations whose new rows show the true coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import bnens
from bnens import DecisionClassifier
from bnens._core.sets import HeldOutScores, find_cutoffs, scores_of
from bnens.evaluation import compare_models, score_fitted
from bnens.exceptions import DataError, ExportWarning, ParameterError, ReadingWarning

CLASSES = np.array(["a", "b", "c"])
MEANS = np.array([[0, 0], [1.5, 0], [0, 1.5]])
SHARES = (0.7, 0.2, 0.1)


def blobs(seed, n_rows, shares=SHARES):
    random = np.random.default_rng(seed)
    labels = random.choice(3, n_rows, p=shares)
    return pd.DataFrame(MEANS[labels] + random.normal(size=(n_rows, 2)), columns=["u", "v"]), CLASSES[labels]


def holds(model, X, y):
    return model.predict_set(X).to_numpy()[np.arange(len(y)), np.searchsorted(model.classes_, y)]


@pytest.fixture(scope="module")
def fitted():
    return DecisionClassifier("gaussian_nb", coverage=0.9).fit(*blobs(0, 4000))


def test_the_cutoff_is_the_conformal_order_statistic():
    stated = np.linspace(0.05, 0.95, 19)
    held_out, zeros = np.column_stack([stated, 1 - stated]), np.zeros(19, dtype=int)
    rows = HeldOutScores(held_out, np.eye(2)[zeros], zeros, np.ones(19), zeros, np.array([19.0, 0.0]))
    for coverage, n_covered in ((0.5, 10), (0.8, 16), (0.81, 17), (0.95, 19)):  # coverage * (19 + 1), rounded up
        cutoffs = find_cutoffs(rows, "ab", coverage, False, None)
        assert (scores_of(held_out, zeros) >= cutoffs)[:, 0].sum() == n_covered


def test_sets_cover_and_are_as_small_as_the_true_probabilities_allow(fitted):
    X, y = blobs(1, 20_000)
    assert holds(fitted, X, y).mean() == pytest.approx(0.9, abs=0.015)
    truth = softmax(np.log(SHARES) - np.square(X.to_numpy()[:, None] - MEANS).sum(axis=2) / 2, axis=1)
    best = truth >= np.quantile(truth[y[:, None] == CLASSES], 0.1)
    assert fitted.predict_set(X).to_numpy().sum() == pytest.approx(best.sum(), rel=0.04)
    np.testing.assert_array_equal(fitted.predict_set(X), fitted.predict_proba(X) >= fitted.set_thresholds_.to_numpy())
    plain = bnens.from_card("gaussian_nb").fit(*blobs(0, 4000))
    np.testing.assert_allclose(fitted.predict_proba(X), plain.predict_proba(X))


def test_by_class_covers_the_rare_classes_too(fitted):
    X, y = blobs(1, 20_000)
    assert holds(fitted, X, y)[y == "c"].mean() < 0.75
    model = DecisionClassifier.from_fitted(fitted, coverage=0.9, by_class=True)
    np.testing.assert_allclose(pd.Series(holds(model, X, y)).groupby(y).mean(), 0.9, atol=0.03)


def test_sets_cover_under_other_class_priors_and_under_weights(fitted):
    shares = (0.1, 0.3, 0.6)
    X, y = blobs(1, 20_000, shares)
    assert holds(fitted, X, y).mean() < 0.8
    shifted = DecisionClassifier.from_fitted(fitted, coverage=0.9, class_prior=shares)
    assert holds(shifted, X, y).mean() == pytest.approx(0.9, abs=0.025)
    train_X, train_y = blobs(0, 4000)
    weights = np.divide(shares, SHARES)[np.searchsorted(CLASSES, train_y)]
    weighted = DecisionClassifier("gaussian_nb", coverage=0.9).fit(train_X, train_y, weights)
    assert holds(weighted, X, y).mean() == pytest.approx(0.9, abs=0.025)
    without = DecisionClassifier.from_fitted(fitted, coverage=0.9, by_class=True, class_prior=(0.5, 0.5, 0))
    assert not without.predict_set(X)["c"].any()


@pytest.mark.parametrize("level", [0.7, 0.9])
@pytest.mark.parametrize(
    "estimator",
    [
        "nb",
        make_pipeline(StandardScaler(), LogisticRegression()),
        DecisionTreeClassifier(random_state=0),
        DecisionTreeClassifier(max_depth=2, random_state=0),
        KNeighborsClassifier(3),
        KNeighborsClassifier(20, weights="distance"),
        RandomForestClassifier(10, random_state=0),
    ],
    ids=["bins", "pipeline", "pure tree", "stump", "votes", "memory", "forest"],
)
def test_sets_cover_around_any_classifier(estimator, level):
    X, y = blobs(9, 10_000)
    models = [DecisionClassifier(estimator, coverage=level).fit(*blobs(seed, 3000)) for seed in range(3)]
    assert np.mean([holds(model, X, y).mean() for model in models]) == pytest.approx(level, abs=0.02)


def two_probabilities(seed, n_rows):
    """Sets that took a whole tie or none of it could cover only 40%, 75%, 90% or 100%."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"test": random.choice(["+", "-"], n_rows), "noise": random.normal(size=n_rows)})
    return X, (random.random(n_rows) < np.where(X["test"] == "+", 0.8, 0.3)).astype(int)


@pytest.mark.parametrize("seed", range(4))
def test_a_tie_is_cut_by_the_rows_own_values(seed):
    estimator = bnens.NaiveBayesClassifier(numeric="mdl")
    model = DecisionClassifier(estimator, coverage=0.82).fit(*two_probabilities(seed, 4000))
    X, y = two_probabilities(9, 10_000)
    assert len(np.unique(model.predict_proba(X), axis=0)) == 2
    assert holds(model, X, y).mean() == pytest.approx(0.82, abs=0.02)
    some = X.sample(50, random_state=0)
    pd.testing.assert_frame_equal(model.predict_set(some), model.predict_set(X).loc[some.index])


@pytest.mark.parametrize("seed", range(4))
def test_equal_rows_share_a_set_which_errs_toward_more_coverage(seed):
    (X, y), (new_X, new_y) = two_probabilities(seed, 2000), two_probabilities(9, 5000)
    cells = X[["test"]].assign(y=y).value_counts().reset_index()
    for rows in ((X[["test"]], y), (cells[["test"]], cells["y"], cells["count"])):
        model = DecisionClassifier("nb", coverage=0.8).fit(*rows)
        assert holds(model, new_X, new_y).mean() == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("are_copies", [True, False])
def test_copies_and_groups_are_held_out_together(are_copies):
    X, y = blobs(0, 1200)
    groups = np.arange(len(y)).repeat(3)
    X, y = X.iloc[groups], y[groups]
    if not are_copies:
        X = X + np.random.default_rng(0).normal(0, 1e-3, X.shape)
    model = DecisionClassifier(KNeighborsClassifier(1), coverage=0.9).fit(X, y, groups=None if are_copies else groups)
    assert holds(model, *blobs(1, 5000)).mean() == pytest.approx(0.9, abs=0.025)


class LikeCatBoost(LogisticRegression):
    """It names its columns in a list that it copies, so that scikit-learn cannot clone it."""

    def __init__(self, cat_features):
        super().__init__()
        self.cat_features = list(cat_features)

    def fit(self, X, y):
        return super().fit(X[self.cat_features] == "+", y)

    def predict_proba(self, X):
        return super().predict_proba(X[self.cat_features] == "+")


def test_a_classifier_that_names_its_categorical_columns_gets_them():
    given = LikeCatBoost(["test"])
    model = DecisionClassifier(given, coverage=0.82).fit(*two_probabilities(0, 4000))
    assert holds(model, *two_probabilities(9, 10_000)).mean() == pytest.approx(0.82, abs=0.02)
    assert not hasattr(given, "coef_")


def test_a_long_table_keeps_a_sample_and_still_covers(monkeypatch):
    monkeypatch.setattr("bnens._estimators.held_out_scores._KEPT_ROWS", 3000)
    model = DecisionClassifier("gaussian_nb", coverage=0.9).fit(*blobs(0, 30_000))
    assert len(HeldOutScores(*model._held_out).labels) == 3000
    assert holds(model, *blobs(1, 20_000)).mean() == pytest.approx(0.9, abs=0.015)


def test_a_model_that_is_better_than_the_level_leaves_its_least_sure_rows_empty():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 1))
    model = DecisionClassifier(LogisticRegression(), coverage=0.8).fit(X, random.random(2000) < expit(9 * X[:, 0]))
    assert model.predict_set([[-2.0], [0.0], [2.0]]).sum(axis=1).tolist() == [1, 0, 1]


@pytest.mark.filterwarnings("ignore::bnens.exceptions.FittingWarning")
def test_too_few_rows_are_refused_with_the_number_needed():
    X, y = blobs(0, 60)[0], np.array(["a", "b"] * 9 + ["a"] * 42)
    DecisionClassifier("gaussian_nb", coverage=0.95).fit(X[:19], y[:19])
    with pytest.raises(DataError, match=r"needs 19 training rows.* only 18"):
        DecisionClassifier("gaussian_nb", coverage=0.95).fit(X[:18], y[:18])
    model = DecisionClassifier("gaussian_nb", coverage=0.9, by_class=True).fit(X, y)
    with pytest.raises(DataError, match=r"needs 9 rows of each.*'b' count as only 8"):
        DecisionClassifier("gaussian_nb", coverage=0.9, by_class=True).fit(X[2:], y[2:])
    with pytest.raises(DataError, match="needs 99 training rows"):
        DecisionClassifier.from_fitted(model, coverage=0.99)
    with pytest.raises(DataError, match="A fold trains on 30 of the 60 rows"):
        compare_models([model], X, y)


def test_what_cannot_give_sets_is_refused_by_name(fitted):
    X, y = blobs(0, 100)
    for arguments in ({"coverage": 90}, {"coverage": 1}, {"by_class": True}, {"coverage": 0.9, "by_class": "yes"}):
        with pytest.raises(ParameterError, match=r"`coverage`|`by_class`"):
            DecisionClassifier("nb", **arguments).fit(X, y)
    with pytest.raises(ParameterError, match="has no `coverage`"):
        DecisionClassifier.from_fitted(fitted).predict_set(X)
    with pytest.raises(ParameterError, match="only if it was fitted with `coverage`"):
        DecisionClassifier.from_fitted(fitted.estimator_, coverage=0.9)
    with pytest.raises(ParameterError, match="`coverage` needs all the rows"):
        DecisionClassifier("nb", coverage=0.9).partial_fit(X, y)


def test_sets_are_saved_loaded_for_a_large_file_and_left_out_of_sql(tmp_path, small_chunks):
    X, y = blobs(0, 1000)
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.warns(ReadingWarning, match="`coverage` cannot stream"):
        model = bnens.scale.fit_files(DecisionClassifier("nb", coverage=0.8), tmp_path / "rows.csv", target="y")
    bnens.save(model, tmp_path / "m.bnens")
    pd.testing.assert_frame_equal(bnens.load(tmp_path / "m.bnens").predict_set(X), model.predict_set(X))
    with pytest.warns(ExportWarning, match="not the prediction sets"):
        bnens.interop.export(model, tmp_path / "m.sql")


def test_an_evaluation_has_the_coverage_and_the_size(fitted):
    X, y = blobs(1, 1000)
    result = score_fitted({"sets": fitted}, X, y)
    assert result.summary.loc["sets", "coverage"] == pytest.approx(holds(fitted, X, y).mean())
    assert result.summary.loc["sets", "set_size"] == pytest.approx(fitted.predict_set(X).sum(axis=1).mean())
    summary = compare_models({"sets": make_pipeline(StandardScaler(), fitted)}, X, y, cv=2).summary
    assert summary.loc["sets", "coverage_low"] < 0.9 < summary.loc["sets", "coverage_high"]

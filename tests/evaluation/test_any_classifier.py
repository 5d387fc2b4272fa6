"""A model is scored by what it really answers, against a baseline that is worth beating."""

import numpy as np
import pytest
from scipy import stats
from sklearn import config_context, metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bnens
from bnens.evaluation import compare_models, gains_table, score_fitted
from bnens.exceptions import ParameterError
from tests.evaluation.tables import logistic, noise


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_another_librarys_threshold_gives_the_answers(in_pipeline):
    (X, y), (new_X, new_y) = logistic(300), logistic(300, seed=1)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.02)
    model = make_pipeline(FunctionTransformer(), model) if in_pipeline else model
    error = np.mean(model.fit(X, y).predict(new_X) != new_y)
    assert error > 0.4
    assert score_fitted({"m": model}, new_X, new_y).summary.loc["m", "error"] == pytest.approx(error)
    assert compare_models({"m": model}, X, y, test=(new_X, new_y)).summary.loc["m", "error"] == pytest.approx(error)


def test_a_subclass_is_scored_by_its_own_answers():
    class Contrary(bnens.NaiveBayesClassifier):
        def predict(self, X):
            return self.classes_[self.predict_proba(X).argmin(axis=1)]

    errors = compare_models({"plain": "nb", "contrary": Contrary()}, *logistic(300), cv=2).summary["error"]
    assert errors["contrary"] == pytest.approx(1 - errors["plain"])


@pytest.mark.parametrize("has_routing", [False, True])
@pytest.mark.parametrize("in_search", [False, True])
def test_the_last_step_of_a_pipeline_gets_the_weights(in_search, has_routing):
    X, y = logistic(200)
    model = make_pipeline(FunctionTransformer(), make_pipeline(LogisticRegression()))
    model = GridSearchCV(model, {}, cv=2) if in_search else model
    with config_context(enable_metadata_routing=has_routing):
        result = compare_models({"m": model}, X, y, np.where(y == "yes", 9.5, 1), cv=2)
    bare = compare_models({"m": LogisticRegression()}, X, y, np.where(y == "yes", 9.5, 1), cv=2)
    np.testing.assert_allclose(result.probabilities["m"], bare.probabilities["m"])
    assert result.probabilities["m"][..., 1].mean() > 0.75


def test_weights_that_a_model_cannot_take_are_refused_by_name():
    X, y = logistic(50)
    with pytest.raises(ParameterError, match="KNeighborsClassifier takes no sample_weight"):
        compare_models([make_pipeline(KNeighborsClassifier())], X, y, np.linspace(1, 2, 50))


def test_under_costs_the_baseline_is_the_cheapest_constant_answer():
    X, y = noise(1000, share=0.2)
    model = bnens.DecisionClassifier("nb", costs={("yes", "no"): 10, ("no", "yes"): 1})
    fitted = score_fitted({"m": model.fit(*noise(1000, share=0.2, seed=1))}, X, y)
    for result in (compare_models({"m": model}, X, y), fitted):
        assert result.summary.loc["majority", "cost"] == pytest.approx(np.mean(y == "no"))
        assert result.comparisons.set_index("metric").loc["cost", "p_value"] > 0.05


def test_the_cheapest_constant_answer_follows_a_drift_of_the_classes():
    (X, y), (new_X, new_y) = noise(500, share=0.03), noise(500, share=0.4, seed=1)
    model = bnens.DecisionClassifier("nb", costs={("yes", "no"): 10, ("no", "yes"): 1})
    result = compare_models([model], X, y, test=(new_X, new_y))
    assert result.summary.loc["majority", "cost"] == pytest.approx(np.mean(new_y == "no"))


def test_a_nearly_constant_model_does_not_differ_from_the_baseline():
    X, y = noise(1000, share=0.2)
    result = compare_models(["nb"], 0 * X, y)
    assert result.summary["log_loss"].nunique() == 2  # its class shares are smoothed
    assert (result.comparisons["p_value"] > 0.5).all()


def correlated(n_rows, n_columns, seed):
    random = np.random.default_rng(seed)
    y = random.random(n_rows) < 0.3
    return (random.normal(size=n_rows) + 1.5 * y)[:, None] + 0.1 * random.normal(size=(n_rows, n_columns)), y


@pytest.mark.parametrize("n_columns", [200, 1000])  # the other class's probability is tiny, or underflows too
def test_rows_whose_probabilities_round_to_one_are_ranked(n_columns):
    model = bnens.NaiveBayesClassifier(numeric="gaussian").fit(*correlated(200, n_columns, 0))
    X, y = correlated(500, n_columns, 1)
    assert (model.predict_proba(X)[:, 1] == 1).mean() > 0.2
    log_odds = np.diff(model.predict_log_proba(X))[:, 0]
    result = score_fitted({"m": model}, X, y)
    assert result.summary.loc["m", "roc_auc"] == pytest.approx(metrics.roc_auc_score(y, log_odds))
    assert result.summary.loc["m", "average_precision"] == pytest.approx(metrics.average_precision_score(y, log_odds))
    assert gains_table(result, shares=[0.1])["positives"].item() == y[np.argsort(-log_odds)[:50]].sum()


def test_a_saturated_linear_model_is_ranked_by_its_margin():
    X, y = correlated(300, 2, 0)
    model = LogisticRegression().fit(X, y)
    model.coef_ *= 1000
    area = score_fitted({"m": model}, X, y).summary.loc["m", "roc_auc"]
    assert area == pytest.approx(metrics.roc_auc_score(y, model.decision_function(X)))


def test_no_mistake_in_forty_rows_does_not_prove_a_perfect_model():
    y = np.arange(40) % 2
    X = 10 * y[:, None] + np.random.default_rng(0).normal(size=(40, 2))
    scores = compare_models(["gaussian_nb"], X, y).summary.loc["gaussian_nb"]
    low, high = stats.binomtest(0, 40).proportion_ci(method="wilson")
    np.testing.assert_allclose(scores[["error", "error_low", "error_high"]], [0, low, high], atol=1e-12)
    np.testing.assert_allclose(scores[["balanced_accuracy_low", "roc_auc_low", "average_precision_low"]], 1 - high)


def test_log_loss_chooses_the_best_model():
    X, y = correlated(400, 30, 0)
    result = compare_models(["gaussian_nb", LogisticRegression()], X, y, cv=2)
    assert (result.metric, result.best) == ("log_loss", "LogisticRegression")

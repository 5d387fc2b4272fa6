import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bnens
from bnens.evaluation import METRICS, compare_datasets, compare_models, gains_table, score_fitted, threshold_table
from bnens.exceptions import DataError, FittingWarning, ParameterError
from tests.evaluation.tables import cross_tabulation


class Given:
    """A fitted model whose probabilities are its table."""

    def __init__(self, n_classes=2):
        self.classes_ = np.arange(n_classes)

    def predict_proba(self, X):
        return np.asarray(X, dtype=float)


def tied_predictions(seed, n_rows, n_classes):
    random = np.random.default_rng(seed)
    y = random.choice(n_classes, n_rows, p=np.arange(n_classes, 0, -1) / sum(range(n_classes + 1)))
    counts = random.integers(1, 5, (n_rows, n_classes)) + 2 * np.eye(n_classes)[y]
    return counts / counts.sum(axis=1, keepdims=True), y, random.uniform(0.2, 3, n_rows)


def skewed_table(seed, n_rows=400):
    random = np.random.default_rng(seed)
    is_rare = random.random(n_rows) < 0.2
    X = pd.DataFrame(random.normal(size=(n_rows, 3)) + is_rare[:, None], columns=list("abc"))
    return X, pd.Series(np.where(is_rare, "ill", "well"))


def reference_scores(probabilities, y, weights):
    answers, truth = probabilities.argmax(axis=1), np.eye(probabilities.shape[1])[y]
    ranked = slice(1, 2) if truth.shape[1] == 2 else slice(None)
    return {
        "error": metrics.zero_one_loss(y, answers, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, answers, sample_weight=weights),
        "log_loss": metrics.log_loss(y, probabilities, sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(truth[:, ranked], probabilities[:, ranked], sample_weight=weights),
        "average_precision": metrics.average_precision_score(
            truth[:, ranked], probabilities[:, ranked], sample_weight=weights
        ),
    }


@pytest.mark.parametrize("n_classes", [2, 4])
def test_metrics_equal_scikit_learn_with_ties_and_weights(n_classes):
    probabilities, y, weights = tied_predictions(0, 300, n_classes)
    summary = score_fitted({"m": Given(n_classes)}, probabilities, y, weights).summary
    for metric, expected in reference_scores(probabilities, y, weights).items():
        assert summary.loc["m", metric] == pytest.approx(expected)


def test_a_named_class_is_ranked_against_the_rest():
    probabilities, y, _ = tied_predictions(1, 200, 3)
    result = score_fitted({"m": Given(3)}, probabilities, y, positive="1")
    assert result.positive == 1
    assert result.summary.loc["m", "roc_auc"] == pytest.approx(metrics.roc_auc_score(y == 1, probabilities[:, 1]))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_paired_intervals_follow_from_the_derivatives_of_scikit_learns_metrics(n_classes):
    n_groups, step = 12, 1e-6
    probabilities, y, weights = tied_predictions(2, 60, n_classes)
    groups = np.arange(60) % n_groups
    result = score_fitted({"m": Given(n_classes)}, probabilities, y, weights, groups=groups)
    shares = np.tile(np.bincount(y, weights) / weights.sum(), (60, 1))

    def difference(weights):
        return pd.Series(reference_scores(probabilities, y, weights)) - pd.Series(reference_scores(shares, y, weights))

    moved = pd.DataFrame([difference(weights * (1 + step * (groups == group))) for group in range(n_groups)])
    variances = (((moved - difference(weights)) / step) ** 2).sum() * n_groups / (n_groups - 1)
    tests = result.comparisons.set_index("metric").loc[variances.index]
    margins = stats.t.ppf(0.975, n_groups - 1) * np.sqrt(variances)
    np.testing.assert_allclose(tests["high"] - tests["difference"], margins, rtol=1e-4)


def test_the_interval_of_error_is_wilsons_even_at_zero():
    y = np.arange(2000) % 2
    for n_wrong in (0, 30):
        answers = np.where(np.arange(2000) < n_wrong, 1 - y, y)
        scores = score_fitted({"m": Given()}, np.eye(2)[answers], y).summary.loc["m"]
        expected = stats.binomtest(n_wrong, 2000).proportion_ci(method="wilson")
        np.testing.assert_allclose(scores[["error_low", "error_high"]], expected, rtol=2e-3, atol=1e-12)


def test_frequencies_score_as_repeated_rows():
    X, y, counts = cross_tabulation()
    model, rows = bnens.NaiveBayesClassifier().fit(X, y, counts + 1), np.arange(len(y)).repeat(counts)
    weighted, repeated = score_fitted(model, X, y, counts), score_fitted(model, X.iloc[rows], y.iloc[rows])
    pd.testing.assert_frame_equal(weighted.summary, repeated.summary)


def test_folds_are_ranked_as_scikit_learn_ranks_them():
    X, y = skewed_table(0)
    result = compare_models({"nb": "nb", "linear": LogisticRegression()}, X, y, n_repeats=2, metric="roc_auc")
    assert (result.positive, result.best) == ("ill", result.summary["roc_auc"].idxmax())
    for fold in result.folds.query("model == 'nb'").itertuples():
        test = np.flatnonzero(result.held_out(repeat=fold.repeat).folds == fold.fold)
        truth, scores = y[test] == "ill", result.probabilities["nb"][fold.repeat, test, 0]
        assert fold.roc_auc == pytest.approx(metrics.roc_auc_score(truth, scores))
        assert fold.average_precision == pytest.approx(metrics.average_precision_score(truth, scores))
    assert set(METRICS) - set(result.summary) == {"cost"}


def test_a_fold_without_a_positive_row_has_no_ranking():
    X, y = skewed_table(1, 60)
    y[:] = ["ill"] * 3 + ["well"] * 57
    with pytest.warns(FittingWarning, match="not defined in 2 of 5 folds"):
        result = compare_models([LogisticRegression()], X, y, cv=5, metric="roc_auc")
    areas = result.folds.query("model != 'majority'")["roc_auc"]
    assert areas.isna().sum() == 2
    assert result.summary["roc_auc"].iloc[0] == pytest.approx(areas.mean())
    with pytest.raises(DataError, match="always lack a class"):
        compare_models([LogisticRegression()], X, y, test=(X[3:], y[3:]), metric="roc_auc")


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_rule_is_scored_by_its_answers_and_its_costs(in_pipeline):
    (X, y), (new_X, new_y) = skewed_table(2), skewed_table(3)
    model = bnens.DecisionClassifier("nb", costs={"gain": 100, "cost": 10})
    if in_pipeline:
        model = make_pipeline(StandardScaler(), model)
    result = compare_models({"rule": model, "plain": "nb"}, X, y, test=(new_X, new_y), metric="cost")
    for name, fitted in {"rule": model.fit(X, y), "plain": bnens.from_card("nb").fit(X, y)}.items():
        answers = fitted.predict(new_X)
        cost = np.mean((answers == "ill") * (10 - 100 * (new_y == "ill")))
        assert result.summary.loc[name, "error"] == pytest.approx(np.mean(answers != new_y))
        assert result.summary.loc[name, "cost"] == pytest.approx(cost)
    assert result.best == "rule"
    implied = threshold_table(result).query("implied").iloc[0]
    assert (implied["threshold"], implied["cost"]) == pytest.approx((0.1, result.summary.loc["rule", "cost"]))
    again = score_fitted({"rule": model}, new_X, new_y).summary.loc["rule"]
    pd.testing.assert_series_equal(again, result.summary.loc["rule"])


def test_the_positive_class_of_a_rule():
    X, y = skewed_table(4)
    well, ill = (bnens.DecisionClassifier("nb", threshold=0.9, positive=label) for label in ("well", None))
    assert compare_models([well], X, y, cv=2).positive == "well"
    with pytest.raises(ParameterError, match="differ in their positive class"):
        compare_models([well, ill], X, y)
    with pytest.raises(ParameterError, match="needs a model that decides by `costs`"):
        compare_models([well], X, y, metric="cost")


def test_a_fold_cannot_turn_the_positive_class_around():
    X, y = skewed_table(5)
    train = np.concatenate([np.flatnonzero(y == "ill")[:50], np.flatnonzero(y == "well")[:20]])
    split = (train, np.setdiff1d(np.arange(400), train))
    result = compare_models([bnens.DecisionClassifier("nb", threshold=0)], X, y, cv=[split])
    assert set(result.classes[result.held_out().answers]) == {"ill"}


def test_data_sets_are_ranked_by_the_highest_area():
    datasets = [skewed_table(seed) for seed in range(2)]
    ranking = compare_datasets(["nb"], datasets, metric="roc_auc", baseline=True, n_repeats=1)
    assert ranking.mean_ranks.to_dict() == {"nb": 1, "majority": 2}


def test_gains_share_out_tied_rows():
    table = gains_table([1, 1, 0, 0, 0], [0.9, 0.5, 0.5, 0.5, 0.1], shares=[0.2, 0.4, 0.8, 1])
    np.testing.assert_allclose(table["positives"], [1, 4 / 3, 2, 2])
    np.testing.assert_allclose(table["lift"], [2.5, 5 / 3, 1.25, 1])
    assert table["threshold"].tolist() == [0.9, 0.5, 0.5, 0.1]


def test_thresholds_equal_scikit_learn():
    probabilities, y, weights = tied_predictions(4, 200, 2)
    costs = {(1, 0): 3, (0, 1): 1}
    table = threshold_table(y, probabilities, thresholds=[0, 0.25, 0.5, 0.6], costs=costs, sample_weight=weights)
    assert table["implied"].tolist() == [False, True, False, False]
    for row in table.itertuples():
        acted = probabilities[:, 1] >= row.threshold
        assert row.precision == pytest.approx(metrics.precision_score(y, acted, sample_weight=weights))
        assert row.recall == pytest.approx(metrics.recall_score(y, acted, sample_weight=weights))
        assert row.cost == pytest.approx(np.average(np.where(y, 3 * ~acted, acted), weights=weights))


def test_a_drifting_base_rate_is_no_lift():
    periods = np.repeat([0, 1, 2], 100)
    y = np.arange(300) % 10 < np.array([1, 5, 6])[periods]
    result = compare_models([LogisticRegression()], np.zeros((300, 1)), y, times=periods)
    np.testing.assert_allclose(gains_table(result)["lift"], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1, 2], np.eye(3)), "Name the class"),
        (([0, 1, 1], [0.1, 0.8, 0.9]), "Name the class that the probabilities are of"),
        (([0, 0, 1], [0.1, 2, 0.9]), "from 0 to 1"),
        ((Given(), np.eye(2)), "labels y are missing"),
        ((bnens.TANClassifier(), np.eye(2), [0, 1]), "not fitted"),
    ],
)
def test_bad_sources_are_refused(arguments, message):
    with pytest.raises((DataError, ParameterError), match=message):
        gains_table(*arguments)

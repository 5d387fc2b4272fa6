"""Answers against enumerated expected costs, and shifted probabilities against Bayes's rule."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import bnens
from bnens import DecisionClassifier
from bnens._estimators.access import class_proportions, positive_class
from bnens.exceptions import FittingWarning, ModelFileError, ParameterError
from tests.helpers import discrete_table, mixed_table

X, Y = mixed_table(0, 240)
BINARY = pd.Series(np.where(Y == "k0", "yes", "no"), name="label")
SHARES = np.array([0.7, 0.05, 0.25])


def cheapest(probabilities, costs):
    answers = []
    for row in probabilities:
        expected = [sum(p * costs[true][answer] for true, p in enumerate(row)) for answer in range(len(row))]
        answers.append(expected.index(min(expected)))
    return answers


def normalized(support):
    return support / support.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("y", [Y, BINARY], ids=["three", "two"])
def test_the_answer_has_the_smallest_expected_cost(seed, y):
    size, random = y.nunique(), np.random.default_rng(seed)
    costs = np.where(np.eye(size), -random.random(size), random.exponential(5, (size, size)))
    model = DecisionClassifier("nb", costs=costs).fit(X, y)
    probabilities = bnens.NaiveBayesClassifier().fit(X, y).predict_proba(X)
    assert model.predict(X).tolist() == model.classes_[cheapest(probabilities, costs)].tolist()
    np.testing.assert_allclose(model.predict_expected_costs(X), np.einsum("rt,ta->ra", probabilities, costs))


@pytest.mark.parametrize(
    "costs",
    [
        {("yes", "no"): 9},
        {"yes": {"no": 9}},
        [[0, 1], [9, 0]],
        pd.DataFrame([[0, 9], [1, 0]], index=["yes", "no"], columns=["yes", "no"]),
        "yes:no=9, no:yes=1e0",
    ],
)
def test_every_form_of_costs_is_read_and_saved(costs, tmp_path):
    model = DecisionClassifier("nb", costs=costs).fit(X, BINARY)
    bnens.save(model, tmp_path / "m.bnens")
    loaded = bnens.load(tmp_path / "m.bnens")
    for copy in (model, loaded, clone(loaded).fit(X, BINARY), pickle.loads(pickle.dumps(model))):
        assert copy.costs_.to_dict("index") == {"no": {"no": 0, "yes": 1}, "yes": {"no": 9, "yes": 0}}
        assert (copy.positive_, copy.threshold_) == ("yes", 0.1)
        assert ((copy.predict(X) == "yes") == (copy.predict_proba(X)[:, 1] >= 0.1)).all()


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (1.0, 2.0), ("a:b, c=1", "type"), ("gain", "cost")])
def test_labels_of_any_kind_can_be_named_in_text(labels, tmp_path):
    common, rare = labels
    y = [rare if label == "yes" else common for label in BINARY]
    model = DecisionClassifier("nb", costs=f"{rare}:{common}=3,{common}:{rare}=1", class_prior=f"{rare}=0.2").fit(X, y)
    bnens.save(model, tmp_path / "m.bnens")
    loaded = bnens.load(tmp_path / "m.bnens")
    assert (loaded.positive_, loaded.threshold_, loaded.class_prior_.to_dict()[rare]) == (rare, 0.25, 0.2)
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X))


def test_a_probability_at_the_threshold_is_positive():
    rows, y = pd.DataFrame({"a": list("uuuuvvvvv")}), [1, 0, 0, 0, 1, 1, 0, 0, 0]
    counted = bnens.NaiveBayesClassifier(estimate="map")
    for rule in ({"threshold": 0.25}, {"costs": {"gain": 4, "cost": 1}}):
        assert DecisionClassifier(counted, **rule).fit(rows, y).predict(rows[:1]) == [1]
    assert DecisionClassifier(counted, threshold=0.2501).fit(rows, y).predict(rows[:1]) == [0]


def test_short_of_the_threshold_the_best_of_the_other_classes_is_answered():
    model = DecisionClassifier("nb", threshold=0.95, positive="k0").fit(X, Y)
    p = model.predict_proba(X)
    assert (
        model.predict(X).tolist() == np.where(p[:, 0] >= 0.95, "k0", np.where(p[:, 1] >= p[:, 2], "k1", "k2")).tolist()
    )


@pytest.mark.parametrize("class_weight", [1.0, 6.5])
def test_a_shifted_naive_bayes_is_bayes_rule_whatever_the_class_weights_and_the_prior(class_weight):
    rows, y = discrete_table(1, missing=0)
    estimator = bnens.NaiveBayesClassifier(prior=3.0, weight_kind="importance")
    model = DecisionClassifier(estimator, class_prior=SHARES).fit(rows, y, np.where(y == "k1", class_weight, 1))
    support = np.tile(SHARES, (len(rows), 1))
    for name in rows:
        counts = pd.crosstab(y, rows[name]) + 3
        support *= counts.div(counts.sum(axis=1), axis=0)[rows[name]].to_numpy().T
    np.testing.assert_allclose(model.predict_proba(rows), normalized(support))
    np.testing.assert_allclose(np.exp(model.predict_log_proba(rows)), normalized(support))
    np.testing.assert_allclose(class_proportions(model), SHARES)


@pytest.mark.parametrize(
    "estimator",
    [
        bnens.ScorecardClassifier(),
        bnens.BoostedForestClassifier(5, max_rounds=5),
        bnens.EnsembleClassifier([bnens.ScorecardClassifier(), "nb"]),
        bnens.NegativeCorrelationClassifier(2, max_iter=5),
        LogisticRegression(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_other_models_are_shifted_from_the_shares_of_their_rows(estimator):
    plain = DecisionClassifier(estimator, random_state=0).fit(X, BINARY)
    shifted = DecisionClassifier(estimator, class_prior=0.02, random_state=0).fit(X, BINARY)
    expected = normalized(plain.predict_proba(X) * [0.98 / (2 / 3), 0.02 / (1 / 3)])
    np.testing.assert_allclose(shifted.predict_proba(X), expected, atol=2e-3)


def test_another_librarys_class_weights_are_minded_and_it_is_not_saved(tmp_path):
    model = DecisionClassifier(LogisticRegression(class_weight="balanced"), class_prior=[0.5, 0.5]).fit(X, BINARY)
    np.testing.assert_allclose(
        model.predict_proba(X), clone(model).set_params(class_prior=None).fit(X, BINARY).predict_proba(X)
    )
    with pytest.raises(ModelFileError, match="LogisticRegression"):
        bnens.save(model, tmp_path / "m.bnens")


def test_a_rule_goes_on_a_fitted_model_and_leaves_it_alone():
    fitted = bnens.TANClassifier().fit(X, BINARY)
    before = fitted.predict_proba(X)
    first = DecisionClassifier.from_fitted(fitted, class_prior={"yes": 0.9}, positive="no")
    second = DecisionClassifier.from_fitted(first, threshold=0.2)
    assert (positive_class(first), positive_class(second)) == (0, 1)
    np.testing.assert_array_equal(second.predict_proba(X), before)
    with warnings.catch_warnings(action="ignore"):
        first.partial_fit(X[:50], BINARY[:50])
    np.testing.assert_array_equal(fitted.predict_proba(X), before)


def test_chunks_and_streamed_files_give_the_same_as_one_fit(small_chunks, tmp_path):
    rows, y = discrete_table(0, 2000, missing=0)
    model = DecisionClassifier("tan", costs={("k1", "k0"): 8}, class_prior=SHARES)
    whole, chunked = clone(model).fit(rows, y), clone(model)
    for start in (0, 1000):
        chunked.partial_fit(rows[start : start + 1000], y[start : start + 1000])
    rows.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    with warnings.catch_warnings(action="error"):  # a model that cannot stream says so
        streamed = bnens.scale.fit_files(clone(model), tmp_path / "rows.csv", target="label")
    for other in (chunked, streamed):
        np.testing.assert_allclose(other.predict_proba(rows), whole.predict_proba(rows))
        assert (other.predict(rows) == whole.predict(rows)).all()
    assert not hasattr(DecisionClassifier(), "partial_fit")


@pytest.mark.parametrize(
    ("y", "arguments", "message"),
    [
        (Y, {"costs": {("k0", "k9"): 2}}, "'k9', which is not a class"),
        (Y, {"costs": "k0:k1=2,k0:k9=2"}, "has 'k0:k9=2'"),
        (Y, {"costs": "k0:k1=2,k0:k1=3"}, "twice"),
        (Y, {"costs": {"k0": 2}}, "no pair"),
        (Y, {"costs": {("k0", "k1"): np.nan}}, "finite"),
        (Y, {"costs": "k0:k1=inf"}, "finite"),
        (Y, {"costs": np.ones((2, 2))}, "shape"),
        (Y, {"costs": np.ones((3, 3))}, "all answers cost the same"),
        (Y, {"costs": {("k0", "k1"): 0, ("k2", "k1"): 0}}, "ever cheaper than 'k1'"),
        (Y, {"costs": np.eye(3)}, "negative cost"),
        (Y, {"costs": "gain=9,cost=1"}, "two classes"),
        (BINARY, {"costs": "gain=1,cost=9"}, "never pays"),
        (BINARY, {"costs": "gain=1"}, "both"),
        (BINARY, {"costs": {("yes", "no"): 2}, "threshold": 0.1}, "one of them"),
        (BINARY, {"threshold": 10}, "at most 1"),
        (Y, {"threshold": 0.1}, "Name it with `positive`"),
        (Y, {"positive": "k9"}, "not a class"),
        (Y, {"class_prior": {"k9": 1}}, "not a class"),
        (Y, {"class_prior": {"k0": 0.5, "k1": 0.5}}, "no share for 'k2'"),
        (Y, {"class_prior": [0.5, 0.6, -0.1]}, "at least 0"),
        (Y, {"class_prior": [0.5, 0.3, 0.1]}, "sum to 0.9"),
        (Y, {"class_prior": [1, 0, 0]}, "one class"),
        (Y, {"class_prior": 0.1}, "each of the classes"),
    ],
)
def test_a_bad_rule_is_refused_before_the_estimator_is_fitted(y, arguments, message):
    def learner(statistics):
        pytest.fail("It was fitted.")

    with pytest.raises(ParameterError, match=message):
        DecisionClassifier(bnens.ANBClassifier(learner), **arguments).fit(X, y)


def test_doubtful_rules_warn():
    with pytest.warns(FittingWarning, match="default cost of 1"):
        DecisionClassifier("nb", costs={("yes", "yes"): -90, ("no", "yes"): 10}).fit(X, BINARY)
    rows, y = discrete_table(0, n_classes=2)
    with pytest.warns(FittingWarning, match="equally common"):
        DecisionClassifier("nb", threshold=0.1).fit(rows, y)
    with warnings.catch_warnings(action="error"):
        assert DecisionClassifier("nb", threshold=0.1, class_prior={"k0": 0.01}).fit(rows, y).positive_ == "k0"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bnens.EnsembleClassifier([DecisionClassifier("nb"), "tan"]), "around the whole"),
        (bnens.BootstrapEnsembleClassifier(DecisionClassifier("nb")), "around the whole"),
        (bnens.PrunedEnsembleClassifier(DecisionClassifier("irsade")), "around the whole"),
        (DecisionClassifier(DecisionClassifier("nb")), "around the whole"),
        (DecisionClassifier(LinearSVC()), "predict_proba"),
        (DecisionClassifier(FrozenEstimator(bnens.NaiveBayesClassifier().fit(X, Y))), "from_fitted"),
    ],
)
def test_what_would_lose_a_rule_is_refused(model, message):
    with pytest.raises(ParameterError, match=message):
        model.fit(X, Y)

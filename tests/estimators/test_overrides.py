"""A subclass's own `predict_proba` or `predict_log_proba` is called, or the model is refused by name."""

import pickle

import numpy as np
import pytest
from scipy.special import log_softmax

import bnens
from bnens.exceptions import ParameterError

X = bnens.datasets.load_sample("wine")
Y = X.pop("class")
ANSWER = np.array([0.1, 0.2, 0.7])


class Fixed(bnens.NaiveBayesClassifier):
    def predict_proba(self, X):
        return np.tile(ANSWER, (len(X), 1))


class FixedLogs(bnens.NaiveBayesClassifier):
    def predict_log_proba(self, X):
        return np.tile(np.log(ANSWER), (len(X), 1))


class Tempered(bnens.NaiveBayesClassifier):
    def predict_proba(self, X):
        return np.exp(log_softmax(self.predict_log_proba(X) / 4, axis=1))


class FixedEnsemble(bnens.SubspaceADEClassifier):
    def predict_proba(self, X):
        return np.tile(ANSWER, (len(X), 1))


WRAPPERS = {
    "decision": bnens.DecisionClassifier,
    "bagging": lambda model: bnens.BootstrapEnsembleClassifier(model, 2, random_state=0),
    "subspaces": lambda model: bnens.SubspaceEnsembleClassifier(model, 2, random_state=0),
    "ensemble": lambda model: bnens.EnsembleClassifier([model, model]),
    "semi-supervised": bnens.SemiSupervisedClassifier,
    "pruned": lambda model: bnens.PrunedEnsembleClassifier(bnens.BootstrapEnsembleClassifier(model, 2), 1),
    "nested": lambda model: bnens.DecisionClassifier(
        bnens.BootstrapEnsembleClassifier(bnens.EnsembleClassifier([model]), 2)
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("kind", [Fixed, FixedLogs])
@pytest.mark.parametrize("table", [X, X.to_numpy()], ids=["frame", "array"])
def test_every_wrapper_calls_the_override(wrapper, kind, table):
    model = WRAPPERS[wrapper](kind()).fit(table, Y)
    expected = np.tile(ANSWER, (len(X), 1))
    np.testing.assert_allclose(model.predict_proba(table), expected)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_log_proba(table), np.log(expected))
    assert set(model.predict(table)) == {model.classes_[2]}


def test_an_override_that_calls_the_other_method_applies_once():
    fitted = Tempered().fit(X, Y)
    mixed = bnens.EnsembleClassifier([Tempered(), "nb"], weights=[1, 0]).fit(X, Y)
    for model in (bnens.DecisionClassifier.from_fitted(fitted), mixed):
        np.testing.assert_allclose(model.predict_proba(X), fitted.predict_proba(X))


def test_a_trained_rule_learns_from_the_override():
    model = bnens.EnsembleClassifier([Fixed(), "nb"], combiner="stacked", random_state=0).fit(X, Y)
    fixed, plain = model.combiner_.state["weights"]
    assert fixed < 0.2 < plain


@pytest.mark.parametrize("kind", [Fixed, FixedLogs])
def test_evaluation_calls_the_override(kind):
    scores = bnens.evaluation.compare_models({"own": kind()}, X, Y, metric="log_loss", random_state=0).summary
    truth = -np.log(ANSWER)[np.unique(Y, return_inverse=True)[1]].mean()
    assert scores.loc["own", "log_loss"] == pytest.approx(truth, abs=0.01)


@pytest.mark.parametrize(
    "tool",
    [
        lambda model: bnens.explain(model, X),
        lambda model: bnens.explain(bnens.DecisionClassifier.from_fitted(model), X),
        lambda model: bnens.effects(model, X),
        lambda model: bnens.queries.query(model, "class"),
        lambda model: bnens.bayes.predict_interval(model, X, fixed_structure=True),
        lambda model: bnens.interop.to_pgmpy(model),
        lambda model: bnens.interop.export(model, "never.sql"),
    ],
)
def test_tools_that_read_the_networks_refuse_it(tool):
    with pytest.raises(ParameterError, match="Fixed overrides predict_proba"):
        tool(Fixed().fit(X, Y))


def test_an_ensemble_with_an_override_shows_its_members_but_cannot_be_pruned():
    own, plain = (kind(4, random_state=0).fit(X, Y) for kind in (FixedEnsemble, bnens.SubspaceADEClassifier))
    np.testing.assert_allclose(*(bnens.members.member_probabilities(model, X) for model in (own, plain)))
    with pytest.raises(ParameterError, match="FixedEnsemble overrides predict_proba"):
        bnens.PrunedEnsembleClassifier(FixedEnsemble()).fit(X, Y)

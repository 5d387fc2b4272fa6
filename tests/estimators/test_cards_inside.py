"""Every wrapper takes a card wherever it takes a classifier."""

import numpy as np
import pytest

import bnens
from bnens.exceptions import CardError, ParameterError
from tests.helpers import mixed_table

WRAPPERS = {
    "bagging": (lambda inner: bnens.BootstrapEnsembleClassifier(inner, 3, random_state=0), "kdb"),
    "subspaces": (lambda inner: bnens.SubspaceEnsembleClassifier(inner, 3, random_state=0), "aode"),
    "pruning": (lambda inner: bnens.PrunedEnsembleClassifier(inner, 3, random_state=0), "subspace_nb"),
    "semi-supervised": (bnens.SemiSupervisedClassifier, "tan"),
    "decision": (bnens.DecisionClassifier, "tan"),
    "own": (lambda inner: bnens.EnsembleClassifier([inner, "nb"]), "tan"),
}
each_wrapper = pytest.mark.parametrize(("wrap", "card"), WRAPPERS.values(), ids=WRAPPERS)


def write_card(path, model):
    path.write_text(f"format = 1\n[model]\n{model}\n", encoding="utf-8")
    return path


@each_wrapper
def test_a_card_gives_the_model_that_it_describes(wrap, card):
    X, y = mixed_table(0)
    expected = wrap(bnens.from_card(card)).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(wrap(card).fit(X, y).predict_proba(X), expected)


@each_wrapper
def test_a_fitted_model_no_longer_needs_the_card_s_file(wrap, card, tmp_path):
    X, y = mixed_table(0)
    kind = "SubspaceADEClassifier" if card == "subspace_nb" else "TANClassifier"
    path = write_card(tmp_path / "own.toml", f'type = "{kind}"\nprior = 3.0')
    model = wrap(path).fit(X, y)
    expected = model.predict_proba(X), bnens.explain(model, X[:3])
    path.unlink()
    bnens.save(model, tmp_path / "model.bnens")
    for same in (model, bnens.load(tmp_path / "model.bnens")):
        np.testing.assert_array_equal(same.predict_proba(X), expected[0])
        np.testing.assert_array_equal(bnens.explain(same, X[:3]), expected[1])


@each_wrapper
def test_an_unknown_card_is_refused_by_name(wrap, card):
    with pytest.raises(CardError, match="tna"):
        wrap("tna").fit(*mixed_table(0))


@pytest.mark.parametrize("kind", ["BootstrapEnsembleClassifier", "SubspaceEnsembleClassifier"])
def test_a_card_that_holds_itself_is_refused(kind, tmp_path):
    path = tmp_path / "own.toml"
    write_card(path, f"type = '{kind}'\nestimator = '{path}'")
    with pytest.raises(CardError, match="among its own members"):
        bnens.from_card(path).fit(*mixed_table(0))


def test_a_rule_inside_a_card_is_not_lost(tmp_path):
    path = write_card(tmp_path / "own.toml", 'type = "DecisionClassifier"\nestimator = "nb"\nthreshold = 0.1')
    with pytest.raises(ParameterError, match="would not keep its rule"):
        bnens.BootstrapEnsembleClassifier(path).fit(*mixed_table(0))


def test_a_card_s_arguments_are_heeded_before_it_is_built(tmp_path):
    """A column that the card names is no identifier, and its weights are of the kind that it says."""
    X, y = mixed_table(0)
    X["code"] = [f"user{row}@example.org" for row in X.index]
    path = write_card(
        tmp_path / "own.toml",
        'type = "NaiveBayesClassifier"\ncategorical_features = ["code"]\nweight_kind = "frequency"',
    )
    model = bnens.SubspaceEnsembleClassifier(path, 1, max_features=1.0).fit(X, y, np.full(len(y), 5))
    assert model.schema_["code"].n_states == len(X)
    assert model.estimators_[0].counts_.table().sum() == 5 * len(X)


@pytest.mark.parametrize("wrapper", [bnens.BootstrapEnsembleClassifier, bnens.SemiSupervisedClassifier])
def test_a_saved_model_holds_what_its_card_s_file_said(wrapper, tmp_path):
    path = write_card(tmp_path / "own.toml", 'type = "TANClassifier"\nprior = 3.0')
    bnens.save(wrapper(path).fit(*mixed_table(0)), tmp_path / "model.bnens")
    path.unlink()
    assert bnens.load(tmp_path / "model.bnens").fit(*mixed_table(1)).estimator.prior == 3


def test_so_does_a_saved_ensemble_of_card_files(tmp_path):
    path = write_card(tmp_path / "own.toml", 'type = "TANClassifier"\nprior = 3.0')
    bnens.save(bnens.EnsembleClassifier([path, "nb"]).fit(*mixed_table(0)), tmp_path / "model.bnens")
    path.unlink()
    model = bnens.load(tmp_path / "model.bnens").fit(*mixed_table(1))
    assert (model.member_names_, model.estimators_[0].prior) == ((str(path), "nb"), 3)

import numpy as np
import pytest
from sklearn import ensemble as scikit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import bnens
from bnens import (
    BootstrapEnsembleClassifier,
    PrunedEnsembleClassifier,
    SubspaceADEClassifier,
    SubspaceEnsembleClassifier,
)
from bnens.combiners import COMBINERS
from bnens.evaluation import cross_validate
from bnens.exceptions import ModelFileError
from bnens.members import member_predictions, member_probabilities
from tests.helpers import CHAPTER_6, discrete_table, mixed_table, numeric_table, public_data


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("kind", [SubspaceADEClassifier, BootstrapEnsembleClassifier, SubspaceEnsembleClassifier])
def test_every_rule_on_every_ensemble(kind, combiner, tmp_path):
    X, y = mixed_table(0, n_rows=1200)
    model = kind(n_estimators=5, combiner=combiner, random_state=0).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > (member_predictions(model, X[200:]) == np.c_[y[200:]]).mean() - 0.02
    probabilities, stages = model.predict_proba(X), list(model.staged_predict_proba(X))
    np.testing.assert_allclose(model.combiner_(member_probabilities(model, X)), probabilities)
    np.testing.assert_allclose(stages[4], probabilities)
    bnens.save(model, tmp_path / "model")
    np.testing.assert_allclose(bnens.load(tmp_path / "model").predict_proba(X), probabilities)


@pytest.mark.parametrize(
    "model",
    [SubspaceADEClassifier(8, categorical_features="all"), SubspaceEnsembleClassifier(DecisionTreeClassifier())],
)
def test_trained_rules_are_not_fooled_by_members_that_memorize(model):
    random = np.random.default_rng(0)
    X, y = random.integers(12, size=(300, 6)), random.integers(2, size=300)
    model.set_params(combiner="stacked", random_state=0).fit(X, y)
    assert (member_predictions(model, X) == y[:, None]).mean() > 0.8
    assert np.abs(model.predict_proba(random.integers(12, size=(300, 6))) - 0.5).mean() < 0.1


@pytest.mark.parametrize(
    "estimator",
    [
        bnens.TANClassifier(),
        bnens.BayesForestClassifier(2),
        LogisticRegression(),
        SVC(),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["word", "flag"])), LogisticRegression()),
    ],
)
def test_any_member_takes_a_raw_table(estimator):
    X, y = mixed_table(1, n_rows=200)
    model = BootstrapEnsembleClassifier(estimator, 4, random_state=0).fit(X, y)
    assert model.score(X[X.columns[::-1]], y) == model.score(X, y) > 1.5 * y.value_counts(normalize=True).max()


@pytest.mark.parametrize("estimator", [bnens.from_card("gaussian_nb"), GaussianNB()])
def test_a_subspace_member_sees_only_its_columns(estimator):
    X, y = numeric_table(2, missing=0)
    model = SubspaceEnsembleClassifier(estimator, 4, random_state=0).fit(X, y)
    for i, features in enumerate(model.estimators_features_):
        own = X.iloc[:, features]
        assert len(features) == 2
        np.testing.assert_allclose(
            member_probabilities(model, X)[:, i], clone(estimator).fit(own, y).predict_proba(own)
        )


@pytest.mark.parametrize("resample", ["labeled", "all"])
def test_bagging_l_and_lu(resample):
    X, y = discrete_table(3, missing=0)
    X["row"] = X.index.astype(str).str.zfill(2)
    base = bnens.SemiSupervisedClassifier(bnens.NaiveBayesClassifier(categorical_features=["row"]), tol=0.1)
    model = BootstrapEnsembleClassifier(base, 3, resample=resample, random_state=0).fit(X, y.where(y.index < 20))
    for member in model.estimators_:
        seen = member.counts_.table("row").sum(axis=0)[:-1].round(9)
        assert (seen[:20].sum(), seen[20:].sum(), seen[:20].max() > 1) == (20, 60, True)
        assert (seen[20:] == 1).all() == (resample == "labeled")


@pytest.mark.parametrize(
    "model",
    [
        scikit.RandomForestClassifier(5, random_state=0),
        scikit.BaggingClassifier(GaussianNB(), 5, max_features=2, random_state=0),
        scikit.BaggingClassifier(make_pipeline(DecisionTreeClassifier()), 9, max_samples=4, random_state=0),
        scikit.VotingClassifier([("a", GaussianNB()), ("b", "drop"), ("c", bnens.TANClassifier())], voting="soft"),
        make_pipeline(OneHotEncoder(), scikit.ExtraTreesClassifier(3, random_state=0)),
    ],
)
@pytest.mark.filterwarnings("ignore:Using the fractional value", "ignore:.*max_samples")
def test_members_of_scikit_learn(model):
    X, y = numeric_table(4, missing=0)
    outputs = member_probabilities(model.fit(X, y), X)
    np.testing.assert_allclose(outputs.mean(axis=1), model.predict_proba(X))
    np.testing.assert_array_equal(member_predictions(model, X), model.classes_[outputs.argmax(axis=2)])


@pytest.mark.parametrize("ensemble", [None, SubspaceEnsembleClassifier(), scikit.RandomForestClassifier(10)])
def test_a_pruned_ensemble_is_its_kept_members(ensemble):
    X, y = numeric_table(5, missing=0)
    model = PrunedEnsembleClassifier(ensemble, 3, random_state=0).fit(X, y)
    assert len(set(model.kept_)) == 3
    whole = member_probabilities(model.ensemble_, X)
    np.testing.assert_allclose(model.predict_proba(X), whole[:, model.kept_].mean(axis=1))


def test_a_foreign_member_is_not_saved(tmp_path):
    model = BootstrapEnsembleClassifier(DecisionTreeClassifier(), 2).fit(*mixed_table(0))
    with pytest.raises(ModelFileError, match="DecisionTreeClassifier is not one of"):
        bnens.save(model, tmp_path / "model")


@pytest.mark.parametrize(("name", "most"), [("hypothyroid", 0.02), ("sick", 0.035), ("segment", 0.055)])
def test_stacked_ade_error(name, most):
    assert cross_validate("stacked_ade", *public_data(f"{name}.arff"), n_repeats=2).summary["error"].iloc[0] <= most


def test_pruning_beats_random_members():
    gains = []
    for file in CHAPTER_6:
        X, y = public_data(file)
        pruned, random = (
            model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
            for model in (bnens.from_card("pruned_ade", random_state=0), SubspaceADEClassifier(20, random_state=0))
        )
        gains.append(pruned - random)
    assert np.mean(gains) > 0.01

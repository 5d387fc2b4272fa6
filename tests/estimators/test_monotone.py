"""The class that a monotone constraint is about, the columns that can have one, and the warning when it erases one."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import bnens
from bnens._estimators.decision import under_rule
from bnens.exceptions import FittingWarning, ParameterError

GRADES = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
BOOSTED = {"n_estimators": 0, "random_state": 0}
KINDS = [bnens.ScorecardClassifier, lambda **options: bnens.BoostedForestClassifier(**BOOSTED, **options)]
each_kind = pytest.mark.parametrize("kind", KINDS, ids=["scorecard", "boosted"])
pytestmark = pytest.mark.filterwarnings("error:`monotone`")


def loans(n_rows=1500):
    """The log odds of "bad" rise with debt, arrears and, but for a dip at "high", the grade."""
    random = np.random.default_rng(0)
    grade = random.integers(4, size=n_rows)
    X = pd.DataFrame({"debt": random.normal(size=n_rows), "noise": random.normal(size=n_rows)})
    X["arrears"], X["grade"] = random.random(n_rows) < 0.3, pd.Categorical.from_codes(grade, dtype=GRADES)
    log_odds = -2 + 1.5 * X["debt"] + 1.2 * X["arrears"] + np.array([0, 1.2, 0.5, 2])[grade]
    return X, np.where(random.random(n_rows) < expit(log_odds), "bad", "good")


X, Y = loans()


def risks(model, name, values):
    """(n_values, n_rows): the probability of "bad" with one column set to each value."""
    return np.array([model.predict_proba(X[:200].assign(**{name: value}))[:, 0] for value in values])


def assert_rises(model, name="debt", values=(-2.0, -1.0, 0.0, 1.0, 2.0), by=0.5):
    found = risks(model, name, values)
    assert (np.diff(found, axis=0) >= -1e-9).all()
    assert (found[-1] - found[0]).mean() > by


@each_kind
@pytest.mark.parametrize(
    "directed",
    [
        lambda model: model.set_params(positive="bad"),
        lambda model: bnens.DecisionClassifier(model, positive="bad"),
        lambda model: bnens.DecisionClassifier(bnens.EnsembleClassifier([model]), positive="bad"),
        lambda model: bnens.DecisionClassifier(make_pipeline(model), positive="bad"),
        lambda model: bnens.DecisionClassifier(model.set_params(positive="bad"), positive="good"),
        lambda model: under_rule(model, {"positive": "bad"}, is_fitted=False),
    ],
)
def test_the_direction_is_toward_the_class_that_is_named(kind, directed):
    assert_rises(directed(kind(monotone={"debt": 1})).fit(X, Y))


@each_kind
def test_with_no_class_named_it_is_toward_the_last_even_after_saving(kind, tmp_path):
    model = bnens.DecisionClassifier(kind(monotone={"debt": -1}), threshold=0.3).fit(X, Y)
    bnens.save(model, tmp_path / "model.bnens")
    assert model.positive_ == "bad"
    assert_rises(model)
    assert_rises(clone(bnens.load(tmp_path / "model.bnens")).fit(X, Y))


@pytest.mark.parametrize(
    "wrap",
    [
        bnens.BootstrapEnsembleClassifier,
        lambda *given, **seed: bnens.SubspaceEnsembleClassifier(*given, max_features=3, **seed),
    ],
)
def test_resampled_members_keep_the_direction(wrap):
    ensemble = wrap(bnens.ScorecardClassifier(monotone={"debt": 1}), 5, random_state=0)
    assert_rises(bnens.DecisionClassifier(ensemble, positive="bad").fit(X, Y), by=0.3)


def test_evaluation_follows_the_positive_class():
    models = {"free": bnens.ScorecardClassifier(), "held": bnens.ScorecardClassifier(monotone={"debt": 1})}
    result = bnens.evaluation.compare_models(models, X, Y, positive="bad", metric="log_loss", cv=2, random_state=0)
    assert result.summary.loc["held", "log_loss"] == pytest.approx(result.summary.loc["free", "log_loss"], abs=0.01)


@each_kind
def test_booleans_and_ordered_categories_can_be_constrained(kind):
    model = kind(monotone={"arrears": 1, "grade": 1}, positive="bad").fit(X, Y)
    assert_rises(model, "arrears", [False, True], by=0.1)
    assert_rises(model, "grade", GRADES.categories, by=0.15)


@each_kind
@pytest.mark.parametrize("name", ["debt", "arrears", "grade"])
def test_a_constraint_that_erases_a_feature_warns(kind, name):
    with pytest.warns(FittingWarning, match=f"'good' only rise with '{name}'.*`positive`"):
        kind(monotone={name: 1}).fit(X, Y)


@each_kind
@pytest.mark.parametrize("direction", [1, -1])
def test_a_constraint_on_noise_is_silent(kind, direction):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kind(monotone={"noise": direction}).fit(X, Y)
    assert not caught


@each_kind
def test_a_category_with_no_order_is_refused(kind):
    with pytest.raises(ParameterError, match="no order"):
        kind(monotone={"grade": 1}).fit(X.astype({"grade": str}), Y)

"""Weights as users mean them: frequencies, class weights, survey weights, and boosting's shares."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.class_weight import compute_sample_weight

import bnens
from bnens import bayes, scale
from bnens._estimators.training import seeded
from bnens.datasets import load_sample
from bnens.exceptions import ParameterError
from tests.helpers import CARDS, discrete_table, mixed_table, shared, table_for

pytestmark = pytest.mark.filterwarnings("error::bnens.exceptions.WeightWarning")


def make(card, **overrides):
    return seeded(bnens.from_card(card, **overrides), 0)


def sample(name):
    X = load_sample(name)
    return X, X.pop("class")


@pytest.fixture(scope="module")
def bank():
    X = pd.read_parquet(shared("tables/bank.parquet")).sample(12_000, random_state=0).drop(columns="duration")
    y = X.pop(X.columns[-1]).astype(str) == "yes"
    return X[:6000], y[:6000], X[6000:], y[6000:]


def held_out(model, bank, weights=None):
    """The AUC and the log odds."""
    X, y, new_X, new_y = bank
    probabilities = model.fit(X, y, weights).predict_proba(new_X)[:, 1]
    return roc_auc_score(new_y, probabilities), logit(probabilities)


@pytest.mark.parametrize("card", ["forest", "tan", "aode", "bagged_nb"])
def test_a_class_weight_changes_only_the_odds(card, bank):
    plain_auc, plain_odds = held_out(make(card), bank)
    for weight in (8, 8.001):
        auc, odds = held_out(make(card), bank, np.where(bank[1], weight, 1))
        assert auc == pytest.approx(plain_auc, abs=0.005)
        assert np.exp(np.median(odds - plain_odds)) == pytest.approx(8, rel=0.1)


def test_balanced_weights_cut_no_noise():
    y = np.arange(10_000) < 100
    X = np.random.default_rng(0).normal(size=(10_000, 5)) + np.outer(y, [3, 0, 0, 0, 0])
    weights = compute_sample_weight("balanced", y)
    model = make("nb").fit(X, y, weights)
    assert recall_score(y, model.predict(X)) > 0.85
    assert [len(column.cuts) for column in model.schema_.columns[1:]] == [0] * 4
    assert not any(map(len, list(bnens.Discretizer().fit(X, y, weights).cuts_.values())[1:]))


def test_survey_weights(bank):
    random = np.random.default_rng(0)
    plain, _ = held_out(make("tan"), bank)
    assert held_out(make("tan"), bank, random.uniform(500, 3000, 6000))[0] == pytest.approx(plain, abs=0.015)
    whole = random.integers(500, 3000, 6000)
    assert held_out(make("tan"), bank, whole)[0] == pytest.approx(plain, abs=0.015)
    assert held_out(make("tan", weight_kind="importance"), bank, whole)[0] == pytest.approx(plain, abs=0.015)


def test_importances_leave_kish_s_evidence_and_the_weighted_prior():
    X, y, weights = [["u"], ["v"], ["v"], ["u"], ["u"]], [0, 0, 0, 1, 1], np.array([0.1, 0.2, 0.3, 2.5, 2.5])
    model = make("nb", estimate="map").fit(X, y, weights)
    np.testing.assert_allclose(model.counts_.table(), [0.6**2 / 0.14, 2])
    np.testing.assert_allclose(model.network_.table("class"), [[0.6 / 5.6, 5 / 5.6]])
    np.testing.assert_allclose(model.network_.table("x0"), [[1 / 6, 5 / 6], [1, 0]])


def test_a_cross_tabulation_needs_no_argument():
    X, y = discrete_table(0, n_rows=3000, n_features=3, missing=0)
    counted = X.assign(y=y).value_counts().reset_index()
    model = make("tan").fit(counted[X.columns], counted["y"], counted["count"])
    np.testing.assert_allclose(model.predict_proba(X), make("tan").fit(X, y).predict_proba(X))


@pytest.mark.parametrize("card", ["forest", "tan"])
def test_an_oversampled_class_is_a_class_weight(card, bank):
    X, y, *new = bank
    rows = np.repeat(np.arange(len(y)), np.where(y, 8, 1))
    _, odds = held_out(make(card), (X.iloc[rows], y.iloc[rows], *new))
    np.testing.assert_allclose(odds, held_out(make(card), bank, np.where(y, 8, 1))[1])


@pytest.mark.parametrize("card", CARDS)
def test_equal_shares_give_the_unweighted_model(card):
    X, y = table_for(make(card), 0)
    weighted = make(card).fit(X, y, np.full(len(y), 1 / len(y)))
    np.testing.assert_allclose(weighted.predict_proba(X), make(card).fit(X, y).predict_proba(X), atol=1e-6)


def test_adaboost():
    boosted = AdaBoostClassifier(bnens.NaiveBayesClassifier())
    assert cross_val_score(boosted, *sample("breast_cancer"), cv=3).mean() >= 0.93


@pytest.mark.parametrize("card", ["forest", "nb", "tan"])
def test_one_heavy_row(card):
    X, y = sample("iris")
    assert make(card).fit(X, y, np.where(np.arange(150) == 0, 100.5, 1)).score(X, y) > 0.9


@pytest.mark.parametrize("card", ["tan", "aode", "gaussian_nb"])
def test_weighted_chunks_equal_one_fit_through_storage(card, tmp_path):
    X, y = mixed_table(0)
    weights = np.random.default_rng(0).lognormal(size=len(y)) * np.where(y == "k0", 5, 1)
    weights[:30] = 1
    chunked = make(card).set_params(missing="available")  # EM completes each chunk only once
    whole = make(card).set_params(missing="available").fit(X, y, weights)
    for rows in (slice(30), slice(30, 31), slice(31, None)):
        chunked.partial_fit(X[rows], y[rows], sample_weight=weights[rows], schema=whole.schema_)
        bnens.save(chunked, tmp_path / "model")
        chunked = bnens.load(tmp_path / "model")
    np.testing.assert_allclose(chunked.predict_proba(X), whole.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("card", ["tan", "forest"])
def test_intervals_and_storage_keep_the_class_weights(card, tmp_path):
    X, y = mixed_table(0, n_rows=400)
    weights = np.where(y == "k0", 20.5, 1)
    bnens.save(make(card).fit(X, y, weights), tmp_path / "model")
    model = bnens.load(tmp_path / "model")
    assert model.networks_[0].table("label")["k0"][0] == pytest.approx(20.5 / 22.5, abs=0.01)
    lower, upper = bayes.predict_interval(
        model, X[:40], train=(X, y, weights), prob=0.1, draws=300, random_state=0, fixed_structure=True
    )
    assert np.abs((lower + upper) / 2 - model.predict_proba(X[:40])).mean() < 0.015


def test_streamed_importances_equal_those_in_memory(tmp_path, small_chunks, run):
    X, y = discrete_table(0, n_rows=3000)
    weights = np.random.default_rng(0).integers(500, 3000, len(y))
    X.assign(w=weights, y=y).to_csv(tmp_path / "rows.csv", index=False)
    model = make("tan", weight_kind="importance")
    expected = clone(model).fit(X, y, weights).predict_proba(X)
    scale.fit_files(model, tmp_path / "rows.csv", target="y", weight="w")
    np.testing.assert_allclose(model.predict_proba(X), expected)
    run("fit", "rows.csv", "--model", "tan", "--weight", "w", "--weight-kind", "importance", "-o", "model")
    np.testing.assert_allclose(bnens.load("model").predict_proba(X), expected)


def test_an_unknown_kind():
    with pytest.raises(ParameterError, match="Did you mean 'importance'"):
        make("forest", weight_kind="importances").fit(*discrete_table(0))

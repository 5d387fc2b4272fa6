"""What the default cuts add to MDL's, on problems whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import bnens
from tests.helpers import public_data


def weak_columns(n_rows, seed, shift=0.25):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n_rows)
    return random.normal(size=(n_rows, 40)) + shift * y[:, None], y


def cut_columns(X, y, numeric="auto", **options):
    return [column.name for column in bnens.Schema.learn(X, y, numeric=numeric, **options).columns if column.cuts]


@pytest.mark.parametrize("card", ["nb", "tan", "aode", "kdb"])
@pytest.mark.parametrize("seed", range(3))
def test_many_weak_columns_add_up(card, seed):
    model = bnens.from_card(card).fit(*weak_columns(200, seed))
    X, y = weak_columns(3000, 100)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.70


def test_columns_that_differ_in_spread_are_cut_twice():
    random = np.random.default_rng(0)
    y = random.integers(2, size=3300)
    X = random.normal(size=(3300, 30)) * (1 + 0.25 * y[:, None])
    model = bnens.NaiveBayesClassifier().fit(X[:300], y[:300])
    assert {len(column.cuts) for column in model.schema_.columns if column.is_weak} == {2}
    assert roc_auc_score(y[300:], model.predict_proba(X[300:])[:, 1]) > 0.70


@pytest.mark.parametrize("card", ["tan", "aode", "kdb"])
@pytest.mark.parametrize("thresholds", [(0, 0), (0.5, 0), (0.2, -0.2)])
def test_an_exclusive_or_is_learned(card, thresholds):
    X = np.random.default_rng(0).normal(size=(1500, 5))
    y = (X[:, 0] > thresholds[0]) ^ (X[:, 1] > thresholds[1])
    model = bnens.from_card(card).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.95
    assert [bool(column.cuts) for column in model.schema_.columns] == [True, True, False, False, False]


def test_a_number_that_matters_beside_a_category_is_cut():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"dose": random.normal(size=1000), "ward": random.choice(list("abcd"), 1000)})
    y = (X["dose"] > 0) ^ X["ward"].isin(["a", "b"])
    X.loc[::25, "dose"] = np.nan
    assert bnens.TANClassifier().fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.95


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "shares"), [(40, 5, [0.5] * 2), (200, 40, [0.95, 0.05]), (300, 10, [0.2] * 5)]
)
def test_noise_gets_no_more_cuts_than_from_mdl(n_rows, n_columns, shares):
    n_differing = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(n_rows, n_columns)), random.choice(len(shares), n_rows, p=shares)
        n_differing += cut_columns(X, y) != cut_columns(X, y, "mdl")
    assert n_differing <= 1


def test_constant_and_empty_columns_stay_whole():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"dose": random.normal(size=600), "tested": random.choice([1.0, np.nan], 600), "empty": np.nan})
    assert cut_columns(X, (X["dose"] > 0) ^ X["tested"].isna()) == ["dose"]


def test_weak_copies_of_one_column_count_once():
    X, y = weak_columns(3200, 0, shift=0.45)
    X = X[:, :1] + 0.2 * np.random.default_rng(1).normal(size=X.shape)
    model = bnens.NaiveBayesClassifier().fit(X[:200], y[:200])
    assert sum(column.is_weak for column in model.schema_.columns) <= 1


@pytest.mark.parametrize(("n_strong", "is_cut"), [(1, True), (8, False)])
def test_weak_columns_stay_whole_beside_far_stronger_ones(n_strong, is_cut):
    X, y = weak_columns(200, 0)
    strong = np.random.default_rng(1).normal(size=(200, n_strong)) + 3 * y[:, None]
    schema = bnens.Schema.learn(np.column_stack([X, strong]), y)
    assert any(column.is_weak for column in schema.columns) == is_cut


def test_the_visits_of_one_person_are_no_evidence_for_cuts():
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(100), 8)
    X = random.normal(size=(100, 20))[person] + 0.05 * random.normal(size=(800, 20))
    y = random.integers(2, size=100)[person]
    model = bnens.NaiveBayesClassifier().fit(X, y, groups=person)
    assert log_loss(np.arange(500) % 2, model.predict_proba(random.normal(size=(500, 20)))) < 0.72


def test_named_rules_and_required_arcs_hold_for_weak_columns():
    X, y = weak_columns(200, 0)
    first, second = (column.name for column in [c for c in bnens.Schema.learn(X, y).columns if c.is_weak][:2])
    assert first not in cut_columns(X, y, {first: "mdl"})
    for kind in (bnens.TANClassifier, bnens.KDBClassifier):
        assert (first, second) in kind(required=[(first, second)]).fit(X, y).network_.structure.arcs


@pytest.mark.parametrize("name", ["credit.g", "diabetes", "glass", "heart.statlog", "ionosphere", "sick", "vehicle"])
def test_the_classic_sets_keep_the_cuts_of_mdl(name):
    X, y = public_data(f"{name}.arff")
    assert bnens.Schema.learn(X, y) == bnens.Schema.learn(X, y, numeric="mdl")

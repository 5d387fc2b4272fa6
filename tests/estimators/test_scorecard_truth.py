"""The scorecard on problems whose probabilities are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, roc_auc_score

import bnens
from bnens import ScorecardClassifier
from bnens.queries import query


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_pairs", [0, 1])
def test_with_nothing_known_it_answers_the_base_rate(n_classes, n_pairs, tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(2000, 5)), columns=list("abcde"))
    logits = X.to_numpy() @ random.normal(size=(5, n_classes)) - 2 * np.arange(n_classes)
    logits[:, 0] += X["a"] * X["b"]
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    model = ScorecardClassifier(n_pairs=n_pairs).fit(X, y)
    bnens.save(model, tmp_path / "model.bnens")
    for same in (model, bnens.load(tmp_path / "model.bnens")):
        np.testing.assert_allclose(query(same, "class"), softmax(logits, axis=1).mean(axis=0), atol=0.02)


def test_with_some_features_known_it_is_bayes_s_rule_where_they_are_independent_in_each_class():
    random = np.random.default_rng(0)
    y = (random.random(20_000) < 0.2).astype(int)
    X = pd.DataFrame(random.random((20_000, 4)) < np.where(y, 0.7, 0.1)[:, None], columns=list("abcd"))
    model = ScorecardClassifier().fit(X, y)
    for given, ratio in (({"a": True}, 7), ({"a": True, "b": False}, 7 / 3), ({"c": False}, 1 / 3)):
        assert query(model, "class", given)[1] == pytest.approx(ratio / (4 + ratio), abs=0.02)


def applicants(seed, job_effect):
    random = np.random.default_rng(seed)
    job = random.integers(4, size=2000)
    X = pd.DataFrame(
        {"debt": random.normal(size=2000), "age": random.normal(size=2000), "job": np.array(list("abcd"))[job]}
    )
    log_odds = -1 + 1.5 * X["debt"] + X["age"] + job_effect * (job - 1.5)
    return X, np.where(random.random(2000) < expit(log_odds), "bad", "good")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("job_effect", [0, 0.5, 2])
def test_one_row_says_little_of_its_level_or_of_a_blank(seed, job_effect):
    X, y = applicants(seed, job_effect)
    X.loc[np.flatnonzero(y == "bad")[0], "job"] = "rare"
    X.loc[np.flatnonzero(y == "good")[0], "debt"] = np.nan
    model = ScorecardClassifier().fit(X, y)
    for age in (-1.0, 0.5, 2.0):
        for name, value, known in (("job", "rare", {"debt": 0.0}), ("debt", None, {"job": "c"})):
            unknown = query(model, "class", {"age": age, **known})["bad"]
            row = pd.DataFrame([{"age": age, name: value, **known}])
            assert model.predict_proba(row)[0, 0] == pytest.approx(unknown, abs=0.25)


@pytest.mark.filterwarnings("ignore:The model uses no feature")
def test_the_visits_of_a_person_are_worth_one_row():
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(1300), 8)
    X = random.normal(size=(1300, 6))[person] + 0.02 * random.normal(size=(len(person), 6))
    y = random.integers(2, size=1300)[person]
    model = ScorecardClassifier().fit(X[:2400], y[:2400], groups=person[:2400])
    assert log_loss(y[2400:], model.predict_proba(X[2400:])) < 0.70


def stores(n_stores, effects, n_rows=4000):
    random = np.random.default_rng(0)
    store, size = random.integers(n_stores, size=2 * n_rows), random.normal(size=2 * n_rows)
    y = random.random(2 * n_rows) < expit(effects(random)[store] + 0.5 * size)
    X = pd.DataFrame({"store": 1000 + 7 * store, "size": size})
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


@pytest.mark.parametrize("n_stores", [30, 300])
def test_whole_number_codes_do_as_well_as_text(n_stores, tmp_path):
    X, y, new, truth = stores(n_stores, lambda random: 1.5 * random.normal(size=n_stores))
    bnens.save(ScorecardClassifier().fit(X, y), tmp_path / "model.bnens")
    as_numbers = bnens.load(tmp_path / "model.bnens").predict_proba(new)[:, 1]
    as_text = ScorecardClassifier().fit(X.astype({"store": str}), y).predict_proba(new.astype({"store": str}))[:, 1]
    assert roc_auc_score(truth, as_numbers) == pytest.approx(roc_auc_score(truth, as_text), abs=0.005)


@pytest.mark.parametrize("curve", [np.zeros(80), np.linspace(-2, 2, 80), np.sin(np.arange(80) / 4)])
def test_whole_numbers_with_a_smooth_effect_stay_numbers(curve):
    X, y, *_ = stores(80, lambda random: curve)
    column = ScorecardClassifier().fit(X, y).schema_["store"]
    assert column.kind == "binned"
    assert column.n_states <= 16

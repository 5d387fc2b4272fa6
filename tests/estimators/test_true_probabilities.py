"""The most accurate models on simulated problems whose true probabilities are known, and beside a simple rival."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import bnens
from bnens._core.learners.boosting import rounds

pytestmark = pytest.mark.filterwarnings("ignore::bnens.exceptions.UnseenCategoryWarning")
CARDS = ["boosted_forest", "forest", "hill_climbing"]
N_NEW = 5000


def model_of(card):
    model = bnens.from_card(card)
    return model.set_params(**{name: 0 for name in model.get_params() if name == "random_state"})


def excess_loss(model, X, truth, weights=None):
    """How far the expected log loss on the last rows is above that of the `truth`, after fitting on the others."""
    truth = np.column_stack([1 - truth, truth]) if truth.ndim == 1 else truth
    y = (np.log(truth) + np.random.default_rng(1).gumbel(size=truth.shape)).argmax(axis=1)
    answers = model.fit(X[:-N_NEW], y[:-N_NEW], weights).predict_proba(X[-N_NEW:])
    return (truth[-N_NEW:] * np.log(truth[-N_NEW:] / answers)).sum(axis=1).mean()


def applicants(n_rows):
    """About 35% are bad. The risk is not a straight line in debt, so that a line cannot carry the boosted forest."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"debt": random.normal(size=n_rows), "job": random.choice(["clerk", "nurse", "cook"], n_rows)})
    odds = -2.2 + 3.5 * (X["debt"] > 0.3) + 0.6 * (X["job"] == "cook")
    return X, np.where(random.random(n_rows) < expit(odds), "bad", "good")


@pytest.mark.parametrize("n_rows", [2000, 10_000])
@pytest.mark.parametrize("card", CARDS)
def test_one_row_of_a_level_says_little(card, n_rows):
    X, y = applicants(n_rows)
    X.loc[np.argmax(y == "bad"), "job"] = "rare"
    model, rows = model_of(card).fit(X, y), X[:100]
    rare, unknown = (model.predict_proba(rows.assign(job=job)) for job in ("rare", "never seen"))
    assert np.abs(rare - unknown).max() < 0.25


@pytest.mark.parametrize("card", CARDS)
def test_forty_rows_of_a_level_say_much(card):
    X, y = applicants(2000)
    X.loc[np.flatnonzero(y == "bad")[:40], "job"] = "rare"
    answer = model_of(card).fit(X, y).predict_proba({"debt": [-1.0], "job": ["rare"]})[0, 0]
    assert answer > 0.5  # for any other job it is under 0.2


@pytest.mark.parametrize("card", CARDS)
def test_one_blank_says_little(card):
    X, y = applicants(2000)
    X.loc[np.argmax(y == "good"), "debt"] = np.nan
    blank = model_of(card).fit(X, y).predict_proba({"debt": [np.nan], "job": ["clerk"]})[0, 0]
    assert blank == pytest.approx((y == "bad")[X["job"] == "clerk"].mean(), abs=0.15)


def test_per_state_pseudo_counts_are_as_documented():
    """Of 10 rows, 4 are bad and one of those is rare. P(x) is 2/12 for it, and each class row adds 69 / (10 + 128)."""
    X, y = {"job": ["rare"] + ["usual"] * 9}, ["bad"] * 4 + ["good"] * 6
    table = bnens.NaiveBayesClassifier(prior=bnens.BackOff(3, per_state=69)).fit(X, y).network_.table("job")
    assert table["rare"].tolist() == pytest.approx([(1 + 0.5 + 2) / (4 + 3 + 4), (0.5 + 3) / (6 + 3 + 6)])


def states(n_rows, n_levels):
    """The log odds are +2a or -2a by state, plus 0.7b. Without the interaction the excess loss is 0.22."""
    random = np.random.default_rng(0)
    state, (a, b) = random.integers(n_levels, size=n_rows + N_NEW), random.normal(size=(2, n_rows + N_NEW))
    signs = 2 * (random.permutation(n_levels) % 2) - 1
    return pd.DataFrame({"state": state.astype(str), "a": a, "b": b}), expit(2 * signs[state] * a + 0.7 * b)


@pytest.mark.parametrize(
    ("n_rows", "n_levels", "weight", "most"),
    [
        (100_000, 50, 1, 0.01),
        (100_001, 50, 1, 0.01),
        (10_000, 31, 1, 0.02),
        (10_000, 32, 1, 0.02),
        (10_000, 50, 2, 0.02),
        (30_000, 400, 1, 0.04),
    ],
)
def test_a_category_of_any_size_interacts_in_a_table_of_any_size(n_rows, n_levels, weight, most):
    assert excess_loss(model_of("boosted_forest"), *states(n_rows, n_levels), np.full(n_rows, weight)) < most


def test_the_least_effort_learns_the_same(monkeypatch):
    monkeypatch.setattr(rounds, "_FULL_ROWS", 500)
    assert excess_loss(model_of("boosted_forest"), *states(10_000, 50)) < 0.04


def test_whole_number_codes_interact_as_their_text_does():
    X, truth = states(10_000, 50)
    assert excess_loss(model_of("boosted_forest"), X.astype({"state": int}), truth) < 0.03


@pytest.mark.parametrize("card", ["boosted_forest", "forest"])
def test_store_codes_are_as_good_as_numbers_as_they_are_as_text(card):
    random = np.random.default_rng(0)
    store = random.integers(300, size=4000 + N_NEW)
    y = random.random(len(store)) < expit(random.normal(0, 1.4, 300)[store])
    X = pd.DataFrame({"store": random.choice(9000, 300, replace=False)[store], "noise": random.normal(size=len(y))})
    as_numbers, as_text = (
        roc_auc_score(y[4000:], model_of(card).fit(own[:4000], y[:4000]).predict_proba(own[4000:])[:, 1])
        for own in (X, X.astype({"store": str}))
    )
    assert as_numbers > max(as_text - 0.02, 0.73)


@pytest.mark.parametrize("n_estimators", [0, 20])
@pytest.mark.parametrize(("n_classes", "n_rows"), [(26, 100_001), (100, 20_001)])
def test_many_classes_do_not_diverge(n_classes, n_rows, n_estimators):
    random = np.random.default_rng(0)
    y, other = random.integers(n_classes, size=(2, n_rows + N_NEW))
    X = pd.DataFrame({"hint": np.where(random.random(len(y)) < 0.8, y, other).astype(str)})
    boosted, naive = (
        log_loss(y[n_rows:], model.fit(X[:n_rows], y[:n_rows]).predict_proba(X[n_rows:]))
        for model in (model_of("boosted_forest").set_params(n_estimators=n_estimators), model_of("nb"))
    )
    assert boosted < 1.03 * naive


def weak_columns(shift):
    random = np.random.default_rng(0)
    y = random.integers(2, size=200 + N_NEW)
    return random.normal(size=(len(y), 40)) + shift * y[:, None], y


@pytest.mark.parametrize("card", ["boosted_forest", "forest"])
def test_many_weak_columns_add_up(card):
    X, y = weak_columns(0.24)
    assert roc_auc_score(y[200:], model_of(card).fit(X[:200], y[:200]).predict_proba(X[200:])[:, 1]) > 0.7


@pytest.mark.filterwarnings("ignore:The model uses no feature")
@pytest.mark.parametrize("card", ["boosted_forest", "forest"])
def test_as_many_columns_of_noise_do_not(card):
    X, y = weak_columns(0.0)
    assert log_loss(y[200:], model_of(card).fit(X[:200], y[:200]).predict_proba(X[200:])) < np.log(2) + 0.02


@pytest.mark.parametrize("n_classes", [2, 4])
def test_on_a_linear_truth_it_is_near_logistic_regression_and_knows_its_loss(n_classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(3000 + N_NEW, 12))
    truth = softmax(0.4 * X @ random.normal(size=(12, n_classes)), axis=1)
    model = model_of("boosted_forest")
    excess = excess_loss(model, X, truth)
    assert excess < excess_loss(LogisticRegression(), X, truth) + 0.015
    assert model.held_out_log_loss_ == pytest.approx(excess - (truth * np.log(truth)).sum(axis=1).mean(), abs=0.04)


def test_with_nothing_given_the_boosted_forest_answers_the_base_rate():
    X, y = applicants(2000)
    answer = bnens.queries.query(model_of("boosted_forest").fit(X, y), "class")
    assert answer["bad"] == pytest.approx((y == "bad").mean(), abs=0.005)


@pytest.mark.filterwarnings("ignore:The model uses no feature")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("card", CARDS)
def test_eight_visits_of_a_person_are_one_piece_of_evidence(card, seed):
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(300), 8)
    X = np.column_stack([random.normal(size=(300, 4))[person], random.normal(size=len(person))])
    model = model_of(card).fit(X, random.integers(2, size=300)[person], groups=person)
    assert -np.log(model.predict_proba(random.normal(size=(1000, 5)))).mean() < np.log(2) + 0.02

"""The greedy ADE ensemble, against simulated problems whose probabilities are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import bnens
from bnens._core.learners.greedy import learner
from bnens.exceptions import ParameterError


def greedy(n_estimators=20, **arguments):
    return bnens.SubspaceADEClassifier(n_estimators, subspaces="greedy", random_state=0, **arguments)


def noise(n_rows, n_columns, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(n_rows, n_columns))).add_prefix("x"), random


def error(model, X, truth):
    """The mean distance from the true probability of the second class."""
    return np.abs(model.predict_proba(X)[:, 1] - truth).mean()


def parity(hidden, n_rows=3000, n_columns=40):
    X, random = noise(n_rows, n_columns)
    truth = np.where(X[hidden].prod(axis=1) > 0, 0.9, 0.1)
    return X, random.random(n_rows) < truth, truth


@pytest.mark.parametrize(("hidden", "n_columns"), [(["x7", "x31"], 150), (["x3", "x17", "x38"], 40)])
def test_finds_features_that_say_nothing_alone(hidden, n_columns):
    X, y, truth = parity(hidden, n_columns=n_columns)
    model = greedy(8).fit(X[:2000], y[:2000])
    assert set(hidden) <= set(model.decisions_["features"][0])
    assert error(model, X[2000:], truth[2000:]) < 0.08  # the base rate has 0.4


def test_finds_a_sum_of_levels():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(3, size=(2000, 15))).add_prefix("x")
    y = (X["x2"] + X["x9"] + X["x11"]) % 3
    assert greedy(8).fit(X[:1500].astype(str), y[:1500]).score(X[1500:].astype(str), y[1500:]) > 0.99


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:The model uses no feature")
def test_noise_gives_the_base_rate(seed):
    X, random = noise(1000, 20, seed)
    y = random.random(500) < 0.3
    assert error(greedy().fit(X[:500], y), X[500:], y.mean()) < 0.01


def test_copies_of_a_column_count_once():
    X, random = noise(4000, 2)
    truth = expit(X["x0"] + X["x1"])
    X = X.assign(**{f"copy{i}": X["x0"] + random.normal(0, 0.05, len(X)) for i in range(6)})
    y = random.random(len(X)) < truth
    assert error(greedy().fit(X[:3000], y[:3000]), X[3000:], truth[3000:]) < 0.055


def test_averaged_searches_beat_one_on_small_tables(monkeypatch):
    def mean_error():
        errors = []
        for seed in range(6):
            X, random = noise(2300, 5, seed)
            truth = expit(X["x0"] + X["x1"] - X["x2"])
            model = greedy(50).fit(X[:300], random.random(300) < truth[:300])
            errors.append(error(model, X[300:], truth[300:]))
        return np.mean(errors)

    several = mean_error()
    monkeypatch.setattr(learner, "_ENOUGH_ROUNDS", 0)
    assert several < 0.95 * mean_error()


@pytest.mark.parametrize("most", [1, 3, 7])
def test_all_searches_together_keep_to_the_most_members(most):
    X, y, _ = parity(["x0"], 300, 4)
    assert 1 <= len(greedy(most).fit(X, y).member_weights_) <= most


def test_a_rare_level_does_not_make_it_sure():
    X, random = noise(2000, 2)
    y = random.random(len(X)) < expit(X["x0"] + 2 * (X["x1"] > 0) - 1)
    X["kind"] = np.where(X.pop("x1") > 0, "high", "low")
    X.loc[np.flatnonzero(y)[0], "kind"] = "rare"
    probability = greedy().fit(X, y).predict_proba(pd.DataFrame({"x0": [0.0], "kind": ["rare"]}))[0, 1]
    assert 0.25 < probability < 0.8


def test_thousands_of_levels():
    X, random = noise(16000, 1)
    shops, effects = random.integers(2000, size=len(X)), random.normal(size=2000)
    truth = expit(X["x0"] + effects[shops])
    y = random.random(len(X)) < truth
    X = X.assign(shop=shops.astype(str), clerk=random.integers(1500, size=len(X)).astype(str))
    model = greedy(10).fit(X, y)
    assert error(model, X, truth) < 0.8 * np.abs(expit(X["x0"]) - truth).mean()


def test_many_classes():
    X, random = noise(4000, 6)
    centers = 3 * np.exp(2j * np.pi * np.arange(12) / 12)
    truth = softmax(np.outer(X["x0"], centers.real) + np.outer(X["x1"], centers.imag), axis=1)
    y = (truth.cumsum(axis=1) < random.random((len(X), 1))).sum(axis=1)
    predicted = greedy().fit(X[:3000], y[:3000]).predict_proba(X[3000:])
    assert (truth[3000:] * np.log(truth[3000:] / predicted)).sum(axis=1).mean() < 0.1  # the base rate has 0.9


@pytest.mark.parametrize("n_columns", [1, 2])
def test_fewer_than_three_features(n_columns):
    X, y, truth = parity(["x0", "x1"][:n_columns], 1500, n_columns)
    assert error(greedy().fit(X, y), X, truth) < 0.05


@pytest.mark.filterwarnings("ignore:The model uses no feature")
def test_constant_columns_give_the_base_rate():
    X = pd.DataFrame({"a": ["u"] * 98, "b": 1.0})
    model = greedy(weight_kind="frequency").fit(X, np.arange(98) < 29)
    assert model.predict_proba(X[:1])[0] == pytest.approx([0.7, 0.3])


def test_a_blank_is_evidence():
    X, random = noise(1000, 3)
    y = random.random(len(X)) < 0.5
    X["x1"] = X["x1"].mask(y)
    assert greedy().fit(X, y).score(X, y) > 0.99


@pytest.mark.filterwarnings("ignore:The model uses no feature")
def test_groups_are_not_learned_by_heart():
    people, random = noise(300, 6)
    groups = np.arange(150).repeat(8)
    X = people.iloc[groups] + random.normal(0, 0.01, (len(groups), 6))
    y = (random.random(150) < 0.5)[groups]
    assert error(greedy().fit(X, y, groups=groups), people[150:], 0.5) < 0.1


def test_class_weights_move_the_odds():
    X, y, truth = parity(["x0", "x1"], n_columns=3)
    model = greedy().fit(X, y, np.where(y, 2.5, 0.5))
    assert error(model, X, 5 * truth / (4 * truth + 1)) < 0.05


@pytest.mark.parametrize("selection", ["interaction", lambda statistics, triple: "collider"])
def test_rows_beyond_the_sample_are_counted(monkeypatch, selection):
    monkeypatch.setattr(learner, "_MOST_ROWS", 1000)
    X, y, truth = parity(["x0", "x1", "x2"], n_columns=5)
    model = greedy(4, selection=selection).fit(X, y)
    assert {network.counts.table().sum() for network in model.networks_} == {len(X)}
    assert error(model, X, truth) < 0.08


def test_decisions_are_of_each_members_own_bins(tmp_path):
    X, random = noise(2000, 4)
    X["x2"] = X["x0"] * X["x1"] + random.normal(0, 0.1, len(X))
    model = greedy(6).fit(X, random.random(len(X)) < expit(X["x0"] + X["x1"] + 2 * X["x2"]))
    bnens.save(model, tmp_path / "model.bnens")
    loaded = bnens.load(tmp_path / "model.bnens")
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    signs = bnens.bayes.decision_posterior(loaded, draws=100)
    of_product = signs[signs["features"].map(set) == {"x0", "x1", "x2"}]
    assert len(of_product) and of_product["clear"].all() and (of_product["lower"] > 0).all()
    assert (of_product["interaction_information"] - of_product["lower"]).abs().max() < 0.1


def test_another_combiner_pools_the_same_members():
    X, y, _ = parity(["x0", "x1"], 500, 4)
    stacked, mean = greedy().fit(X, y), greedy(combiner="mean").fit(X, y)
    assert mean.predict_proba(X) == pytest.approx(bnens.members.member_probabilities(stacked, X).mean(axis=1))
    assert not hasattr(mean, "partial_fit")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"numeric": "gaussian"}, "cannot be Gaussian"),
        ({"subspace_size": 4}, "triples"),
        ({"subspaces": "best"}, "greedy"),
    ],
)
def test_refusals(arguments, message):
    X, y, _ = parity(["x0"], 50, 4)
    with pytest.raises(ParameterError, match=message):
        greedy().set_params(**arguments).fit(X, y)

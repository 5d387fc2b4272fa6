"""The weights that an ensemble shows are those that give its answers."""

import json

import numpy as np
import pytest
from scipy.special import softmax

import bnens
from bnens.cli._describe import show_member_weights
from bnens.combiners import Combiner, fit_combiner
from bnens.members import member_probabilities
from tests.helpers import discrete_table, mixed_table

MEMBERS = {"first": {"n0": []}, "second": {"n1": ["word"]}, "third": {"flag": []}}


@pytest.mark.parametrize("rule", ["mean", "vote", "geometric", "product", "weighted_vote", "stacked"])
def test_they_give_the_answers(rule):
    X, y = mixed_table(0)
    given = None if rule in bnens.combiners.TRAINED else [1, 2, 5]
    model = bnens.EnsembleClassifier(MEMBERS, combiner=rule, weights=given).fit(X, y)
    weights, outputs = model.member_weights_[list(MEMBERS)].to_numpy(), member_probabilities(model, X)
    if "vote" in rule:
        support = weights @ np.eye(outputs.shape[2])[outputs.argmax(axis=2)]
    elif rule == "mean":
        support = weights @ outputs
    else:
        prior = 1 if rule == "geometric" else (np.unique(y, return_counts=True)[1] + 1.0) / (len(y) + outputs.shape[2])
        support = prior * np.exp(weights @ np.log(outputs / prior))
    np.testing.assert_allclose(model.predict_proba(X), support / support.sum(axis=1, keepdims=True), atol=1e-6)


def test_those_of_aode_follow_the_information_of_each_parent():
    X, y = discrete_table(0, missing=0)
    weights = bnens.AODEClassifier(weighting="information").fit(X, y).member_weights_
    information = np.array([bnens.information.mutual_information(X[name], y) for name in weights.index])
    np.testing.assert_allclose(weights, information / information.sum(), atol=1e-6)


def test_those_of_the_boosted_forest_add_up_to_its_families():
    X, y = mixed_table(0)
    model = bnens.BoostedForestClassifier(5, max_rounds=3, random_state=0).fit(X, y)
    weights = model.member_weights_
    assert len(weights) == member_probabilities(model, X).shape[1]
    assert weights.iloc[-1] == 1
    assert weights.iloc[:-1].sum() == pytest.approx(model.family_weights_.drop("linear").sum())


def test_inspect_shows_them_or_says_that_there_are_none(run, tmp_path):
    X, y = mixed_table(0)
    model, path = bnens.EnsembleClassifier(MEMBERS, weights=[1, 2, 5]), str(tmp_path / "model")
    bnens.save(bnens.DecisionClassifier(model, abstain=0.3).fit(X, y), path)
    assert json.loads(run("inspect", path, "--json").out)["member_weights"][2] == {"member": "third", "weight": 0.625}
    assert "0.625" in run("inspect", path).out
    bnens.save(model.fit(X, y).set_params(combiner="max", weights=None).fit(X, y), path)
    assert not hasattr(model, "member_weights_")
    assert '"max" has no weight' in run("inspect", path).out


def test_a_long_list_keeps_a_large_negative_weight(capsys):
    rows = [{"member": member, "weight": weight} for member, weight in enumerate([*np.linspace(0.1, 0.2, 20), -0.75])]
    show_member_weights({"member_weights": rows, "member_weights_meaning": ""})
    assert "-0.75" in capsys.readouterr().out


def test_the_geometric_mean_by_hand_and_where_members_veto_every_class():
    outputs = np.array([[[0.9, 0.1], [0.5, 0.5]], [[1, 0], [0, 1]]])
    np.testing.assert_allclose(Combiner("geometric")(outputs), [[0.75, 0.25], [0.5, 0.5]])


def test_local_finds_each_rows_expert_where_no_fixed_weights_could():
    """On half of the rows each member is right and modest. On the others it is sure, and guesses."""
    random = np.random.default_rng(0)
    y, expert = random.integers(2, size=(2, 2000))
    outputs = softmax(3.0 * np.eye(2)[random.integers(2, size=(2000, 2))], axis=2)
    outputs[np.arange(2000), expert] = softmax(np.eye(2)[y], axis=1)
    local, stacked = (fit_combiner(rule, outputs[:1000], y[:1000]) for rule in ("local", "stacked"))
    assert np.mean(local(outputs[1000:]).argmax(axis=1) == y[1000:]) == 1
    assert np.mean(stacked(outputs[1000:]).argmax(axis=1) == y[1000:]) < 0.6
    np.testing.assert_allclose(local.state["weights"], 0.5, atol=0.05)


@pytest.mark.parametrize(("n_rows", "n_regions", "fewest"), [(9, 1, 9), (10, 2, 5), (5120, None, 20)])
def test_local_keeps_regions_and_no_row(n_rows, n_regions, fewest):
    random = np.random.default_rng(0)
    counts = fit_combiner("local", random.dirichlet([1, 1], (n_rows, 2)), np.arange(n_rows) % 2).state["counts"]
    assert counts.sum(axis=1).min() == fewest
    assert n_regions in (None, len(counts))


def test_local_follows_the_rows_nearby():
    """Two members always disagree. A third, which knows nothing, tells in which of ten stripes a row is."""
    place = np.random.default_rng(0).random(2000)
    y = (place * 10).astype(int) % 2
    outputs = np.tile([[0.9, 0.1], [0.1, 0.9], [0.5, 0.5]], (2000, 1, 1))
    outputs[:, 2] += np.outer(place - 0.5, [0.1, -0.1])
    rule = fit_combiner("local", outputs[:1000], y[:1000])
    assert np.mean(rule(outputs[1000:]).argmax(axis=1) == y[1000:]) > 0.95

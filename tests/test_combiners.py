import numpy as np
import pytest
from scipy.special import softmax
from sklearn.naive_bayes import CategoricalNB
from sklearn.neighbors import NearestCentroid

from bnens.combiners import fit_combiner

OUTPUTS = np.array([[[0.6, 0.4], [0.6, 0.4], [0.1, 0.9]]])


def noisy_outputs(seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(3, size=600)
    return softmax(random.normal(size=(600, 4, 3)) + np.eye(3)[y][:, None] * np.c_[[2, 1, 0.5, 0]], axis=2), y


@pytest.mark.parametrize(
    ("name", "first"), [("mean", 1.3 / 3), ("product", 0.036 / 0.18), ("vote", 2 / 3), ("max", 0.4)]
)
def test_fixed_rules(name, first):
    assert fit_combiner(name)(OUTPUTS)[0] == pytest.approx([first, 1 - first])


def test_naive_bayes_and_templates_equal_scikit_learn():
    outputs, y = noisy_outputs()
    peer = CategoricalNB(class_prior=(np.bincount(y) + 1) / 603).fit(outputs.argmax(axis=2), y)
    np.testing.assert_allclose(
        fit_combiner("naive_bayes", outputs, y)(outputs), peer.predict_proba(outputs.argmax(axis=2))
    )
    nearest = NearestCentroid().fit(outputs.reshape(600, -1), y).predict(outputs.reshape(600, -1))
    np.testing.assert_array_equal(fit_combiner("decision_templates", outputs, y)(outputs).argmax(axis=1), nearest)


def test_weighted_vote_trusts_the_accurate():
    outputs, y = noisy_outputs()
    right = (outputs.argmax(axis=2) == y[:, None]).sum(axis=0)
    weights = fit_combiner("weighted_vote", outputs, y).state["weights"]
    commonest = np.bincount(y).max()
    odds_of_a_guess = commonest / (600 - commonest)
    np.testing.assert_allclose(weights[:3], np.log((right + 1) / (601 - right) / odds_of_a_guess)[:3])


def test_bks_and_wernecke():
    def cell(zeros, ones):
        return np.repeat(OUTPUTS, zeros + ones, axis=0), np.repeat([0, 1], [zeros, ones])

    assert fit_combiner("bks", *cell(1, 2))(OUTPUTS).argmax() == 1
    assert fit_combiner("bks", *cell(1, 2))(1 - OUTPUTS)[0] == pytest.approx([1 / 3, 2 / 3])
    assert fit_combiner("wernecke", *cell(1, 2))(OUTPUTS)[0] == pytest.approx([0.1, 0.9])
    assert fit_combiner("wernecke", *cell(30, 70))(OUTPUTS)[0] == pytest.approx([0.3, 0.7], abs=0.01)


def test_stacking_finds_the_true_weights():
    outputs, y = noisy_outputs()
    assert fit_combiner("stacked", outputs, y).state["weights"] == pytest.approx([2, 1, 0.5, 0], abs=0.3)

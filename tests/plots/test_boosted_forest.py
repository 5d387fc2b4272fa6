"""A boosted forest's members are its counted networks and then its tables, which are measured and drawn as such."""

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot

import bnens
from bnens import diversity, plots
from bnens.members import member_predictions, member_probabilities
from tests.helpers import mixed_table

mpl.use("agg")
X, Y = mixed_table(0, 600)
TEST, TRUTH = X[200:], Y[200:].to_numpy()


@pytest.fixture(scope="module")
def model():
    yield bnens.BoostedForestClassifier(6, random_state=0).fit(X[:200], Y[:200])
    pyplot.close("all")


def test_the_curve_is_the_mean_of_the_networks_and_ends_at_the_models_error(model):
    ax = plots.plot_ensemble_curve(model, TEST, TRUTH)
    of_networks = member_probabilities(model, TEST)[:, :6].mean(axis=1)
    errors = ax.lines[0].get_ydata()
    assert errors[5] == pytest.approx(np.mean(model.classes_[of_networks.argmax(axis=1)] != TRUTH))
    assert errors[6] == pytest.approx(1 - model.score(TEST, TRUTH))
    assert len(ax.collections[0].get_offsets()) == 6
    assert "with the boosted tables" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_structure_is_that_of_the_counted_networks(model):
    assert plots.plot_structure(model).get_title("left") == "Consensus of 6 networks, before boosting"


def test_every_member_is_measured(model):
    predictions = member_predictions(model, TEST)
    assert np.isfinite(diversity.summary(TRUTH, predictions)["value"]).all()
    assert sorted(diversity.select_members(TRUTH, predictions, 7)) == list(range(7))
    assert diversity.structural_matrix(model).shape == (7, 7)
    assert len(plots.plot_structural_diversity(model, TEST, TRUTH).collections[0].get_offsets()) == 21

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from bnens import plots
from bnens.diversity import structural_matrix
from bnens.evaluation import compare_scores
from bnens.exceptions import ParameterError
from bnens.members import member_predictions
from tests.helpers import ODD_NAMES
from tests.plots.test_plots import X, Y, assert_readable, fitted

mpl.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def bars(ax):
    return [line.get_xdata().tolist() for line in ax.lines[1:]]


def test_bars_join_the_models_within_the_critical_difference():
    # Five models in the same order on eight sets: the critical difference is 2.16.
    ax = plots.plot_ranks(compare_scores(pd.DataFrame(np.tile(np.arange(5), (8, 1)), columns=ODD_NAMES)))
    assert bars(ax) == [[1, 3], [2, 4], [3, 5]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ODD_NAMES
    assert_readable(ax)


@pytest.mark.parametrize("n_models", [2, 25])
def test_one_bar_joins_models_that_are_level(n_models):
    given = pyplot.subplots(figsize=(6, 8), layout="constrained")[1]
    assert plots.plot_ranks(compare_scores(pd.DataFrame(np.ones((3, n_models)))), ax=given) is given
    assert len(bars(given)) == 1
    assert_readable(given)


def test_each_pair_of_members_is_a_point():
    model = fitted("subspace_nb")
    ax = plots.plot_structural_diversity(model, X, Y, measure="features")
    is_right = member_predictions(model, X) == Y.to_numpy()[:, None]
    first, second = np.triu_indices(is_right.shape[1], 1)
    disagreements = (is_right[:, first] != is_right[:, second]).mean(axis=0)
    distances = structural_matrix(model, "features")[first, second]
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.c_[distances, disagreements])
    assert_readable(ax)


def test_members_with_one_graph_are_drawn_and_wrong_arguments_refused():
    assert_readable(plots.plot_structural_diversity(fitted("bagged_nb"), X, Y))
    with pytest.raises(ParameterError, match="is one member"):
        plots.plot_structural_diversity(fitted("tan"), X, Y)
    with pytest.raises(ParameterError, match="compare_datasets"):
        plots.plot_ranks(pd.DataFrame())

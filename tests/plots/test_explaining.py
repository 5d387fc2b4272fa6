import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.special import expit, logit

import bnens
from bnens import plots
from bnens.exceptions import ParameterError
from tests.helpers import mixed_table, odd_table
from tests.plots.test_plots import assert_readable

mpl.use("agg")
X, Y = mixed_table(0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def bars_of(ax):
    """Each bar's start and length, by its name."""
    names = [text.get_text() for text in ax.get_yticklabels()][1:-1]
    return pd.DataFrame([(bar.get_x(), bar.get_width()) for bar in ax.patches], names, ["start", "length"])


def assert_adds_up(ax, base, probability):
    bars = bars_of(ax)
    edges = logit(base) + np.append(0, bars["length"].cumsum())
    np.testing.assert_allclose(bars["start"], edges[:-1], atol=1e-9)
    assert expit(edges[-1]) == pytest.approx(probability)


@pytest.mark.parametrize("card", ["nb", "forest", "boosted_forest", "gaussian_nb"])
def test_the_waterfall_runs_from_the_base_rate_to_the_prediction(card):
    model = bnens.from_card(card).fit(X, Y)
    for row, label in [(0, "k0"), (1, "k2"), (2, None)]:
        ax = plots.plot_explanation(model, X, row, max_features=2, label=label)
        chosen = label or model.predict(X)[row]
        assert_adds_up(ax, 1 / 3, model.predict_proba(X)[row, int(chosen[1])])
        evidence = bnens.explain(model, X, label=label).iloc[row]
        strongest = evidence.abs().idxmax()
        assert bars_of(ax).index[0].startswith(f"{strongest} = ")
        assert bars_of(ax)["length"].iloc[0] == pytest.approx(evidence[strongest])
        assert chosen in ax.get_title("left")
        ticks = {text.get_text(): text.get_position()[0] for text in ax.get_xticklabels() if "%" in text.get_text()}
        np.testing.assert_allclose(expit(list(ticks.values())), [float(text[:-1]) / 100 for text in ticks])


def test_features_that_stand_in_for_each_other_share_the_way():
    copies = pd.DataFrame(dict.fromkeys("abc", np.repeat(["u", "v"], 100)))
    model = bnens.from_card("tan").fit(copies, np.repeat([1, 0, 1, 0], [80, 20, 10, 90]))
    lengths = bars_of(plots.plot_explanation(model, copies))["length"]
    assert sorted(lengths.index) == ["a = u", "b = u", "c = u"]
    np.testing.assert_allclose(lengths, lengths.mean(), rtol=0.05)


def test_the_base_rate_is_that_of_a_class_prior():
    model = bnens.DecisionClassifier(bnens.from_card("tan"), class_prior=0.02).fit(X, Y == "k1")
    assert_adds_up(plots.plot_explanation(model, X, label=True), 0.02, model.predict_proba(X)[0, 1])


def test_extreme_and_certain_probabilities_are_readable():
    gaussian = bnens.from_card("gaussian_nb").fit(X, Y)
    votes = bnens.from_card("bagged_nb", combiner="vote").fit(X, Y)
    for model, rows in [(gaussian, X.assign(n0=300.0)), (gaussian, X.assign(n0=9.0)), (votes, X)]:
        for label in ("k0", "k1", None):
            ax = plots.plot_explanation(model, rows, label=label)
            assert np.isfinite(bars_of(ax)).all(axis=None)
            assert_readable(ax)


@pytest.mark.parametrize("card", ["nb", "forest", "gaussian_nb"])
def test_effects_are_readable(card):
    rows = X.assign(n0=X["n0"] * 1e7, empty=np.nan, day=pd.date_range("2024-01-01", periods=len(X)))
    rows = rows.add_prefix("the rather long $name$ of ")
    model = bnens.from_card(card).fit(rows, Y)
    for position in (0, 3, 6, 7):
        assert_readable(plots.plot_effect(model, rows, position))


def test_the_effects_drawn():
    odd, y = odd_table()
    model = bnens.from_card("nb").fit(odd, y)
    ax = pyplot.subplots()[1]
    assert plots.plot_effect(model, odd, 1, label="$a^$", ax=ax) is ax
    names = [text.get_text() for text in ax.get_yticklabels()]
    table = bnens.effects(model, odd, 1, label="$a^$").set_index("value").loc[names]
    np.testing.assert_allclose(ax.collections[2].get_offsets()[:, 0], table["evidence"])
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], np.log(table[["lower", "upper"]]))

    model = bnens.from_card("forest").fit(X, Y == "k1")
    steps = plots.plot_effect(model, X, "n0").patches[0].get_data().values
    np.testing.assert_allclose(steps, bnens.effects(model, X, "n0")["evidence"][:-1])
    with pytest.raises(ParameterError, match="one feature"):
        plots.plot_effect(model, X, None)

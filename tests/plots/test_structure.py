"""Pictures of structures show the arcs that a model has, and no others."""

import json
from pathlib import Path

import matplotlib as mpl
import networkx as nx
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon

import bnens
from bnens import interop, plots
from bnens.plots._style import QUIET
from tests.helpers import discrete_table

mpl.use("agg")
X, Y = discrete_table(0, 300, missing=0)
UNUSED = ["noise", "constant"]
WITH_UNUSED = X[["a", "b", "c"]].assign(noise=np.random.default_rng(0).normal(size=300), constant="u")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def drawn_arcs(ax):
    """The (start, end) labels of the lines between features, read from the picture, and their number of arrowheads."""

    def nearest_label(point):
        names = [text for text in ax.texts if text.get_bbox_patch() is None]
        return min(names, key=lambda text: np.hypot(*(np.array(text.get_position()) - point))).get_text()

    dark = [patch for patch in ax.patches if not mpl.colors.same_color(patch.get_edgecolor(), QUIET)]
    lines = [patch.get_path().vertices for patch in dark if isinstance(patch, PathPatch)]
    arcs = [(nearest_label(line[0]), nearest_label(line[-1])) for line in lines]
    return sorted(arcs), sum(isinstance(patch, Polygon) for patch in dark)


def arc_labels(ax):
    """For each pair that a line joins, the percentage that lies on that line."""
    names = [text for text in ax.texts if text.get_bbox_patch() is None]
    paths = [patch.get_path() for patch in ax.patches if isinstance(patch, PathPatch) and patch.get_zorder() == 2]
    labels = {}
    for path, label in zip(paths, [text for text in ax.texts if text not in names], strict=True):
        points = np.concatenate([curve(np.linspace(0, 1, 101)) for curve, _ in path.iter_bezier()])
        assert np.hypot(*(points - label.get_position()).T).min() < 0.02
        ends = [min(names, key=lambda text: np.hypot(*(point - text.get_position()))) for point in points[[0, -1]]]
        labels[frozenset(end.get_text() for end in ends)] = label.get_text()
    return labels


def legend_of(ax):
    return " ".join(text.get_text() for text in ax.get_legend().get_texts())


@pytest.mark.parametrize("n_estimators", [1, 5])
@pytest.mark.parametrize("shape", ["fork", "collider"])
def test_an_ade_is_drawn_as_its_three_networks(shape, n_estimators):
    model = bnens.SubspaceADEClassifier(n_estimators, selection=shape, random_state=0).fit(X[["a", "b", "c"]], Y)
    ax = plots.plot_structure(model)
    assert sorted(text.get_text() for text in ax.texts) == sorted(3 * ["label", "a", "b", "c"])
    assert drawn_arcs(ax) == ([("a", "b"), ("a", "c"), ("b", "a"), ("b", "c"), ("c", "a"), ("c", "b")], 6)
    heights = np.array([text.get_position()[1] for text in ax.texts])
    assert (heights == heights.max()).sum() == {"fork": 6, "collider": 3}[shape]


@pytest.mark.parametrize("card", ["irsade", "aode"])
def test_arcs_that_run_both_ways_have_no_direction(card):
    ax = plots.plot_structure(bnens.from_card(card).fit(X, Y))
    arcs, n_arrowheads = drawn_arcs(ax)
    assert len({frozenset(arc) for arc in arcs}) == len(arcs) == 5
    assert n_arrowheads == 0
    assert "either direction" in legend_of(ax)


def test_a_consensus_keeps_a_direction_that_all_networks_share():
    model = bnens.BootstrapEnsembleClassifier(bnens.ANBClassifier({"b": ["a"]}), 4, random_state=0).fit(X, Y)
    assert drawn_arcs(plots.plot_structure(model)) == ([("a", "b")], 1)


@pytest.mark.parametrize("card", ["nb", "tan", "kdb", "aode", "irsade", "bagged_nb"])
def test_a_feature_of_one_state_has_no_arc_anywhere(card, run):
    model = bnens.from_card(card).fit(WITH_UNUSED, Y)
    bnens.save(model, "m")
    run("export", "m", "-o", "m.graphml")
    for graph in (interop.to_networkx(model), nx.read_graphml("m.graphml")):
        assert [name for name, is_used in graph.nodes(data="used") if not is_used] == UNUSED
    assert list(nx.isolates(graph)) == UNUSED
    run("export", "m", "-o", "m.dot")
    dot = Path("m.dot").read_text()
    assert (dot.count("not used"), dot.count("n4"), dot.count("n5")) == (2, 1, 1)

    ax = plots.plot_structure(model)
    arcs, _ = drawn_arcs(ax)
    assert not set(UNUSED) & {name for arc in arcs for name in arc}
    assert sum(isinstance(patch, PathPatch) for patch in ax.patches) == len(arcs) + 3
    assert "not used" in legend_of(ax)

    assert "not used: noise, constant" in run("inspect", "m").out
    summary = json.loads(run("inspect", "m", "--json").out)
    assert summary["unused"] == UNUSED
    assert not set(UNUSED) & {arc[end] for arc in summary["arcs"] for end in ("parent", "child")}


def test_one_bin_beside_a_missing_state_is_used():
    X = WITH_UNUSED.assign(noise=WITH_UNUSED["noise"].mask(Y == "k0"))
    graph = interop.to_networkx(bnens.NaiveBayesClassifier(missing="category").fit(X, Y))
    assert graph.has_edge("label", "noise")


def test_decisions_and_tables_mark_what_is_not_used():
    ade = bnens.ADEClassifier(["a", "noise", "b"]).fit(WITH_UNUSED, Y)
    (label,) = plots.plot_decisions(ade).get_yticklabels()
    assert label.get_text().endswith("(not used: noise)")
    assert "→" not in label.get_text()
    model = bnens.ANBClassifier({"a": ["noise", "b"]}).fit(WITH_UNUSED, Y)
    assert plots.plot_table(model, "a").get_ylabel() == "label, b"
    assert plots.plot_table(model, "noise").get_title("left") == "Not used"


def test_inspect_gives_no_direction_to_arcs_that_run_both_ways(run):
    bnens.save(bnens.AODEClassifier().fit(X, Y), "m")
    assert run("inspect", "m").out.count(" -- ") == 10


def test_bayesian_tan_shows_the_probability_of_each_arc(run):
    model = bnens.BayesianTANClassifier(random_state=0).fit(X[:30], Y[:30])
    ax = plots.plot_structure(model)
    most_probable = model.arc_probabilities_.head(5).to_numpy()
    assert arc_labels(ax) == {frozenset((first, second)): f"{value:.0%}" for first, second, value in most_probable}
    assert "posterior probability" in legend_of(ax)

    bnens.save(model, "m")
    lines = [line.split() for line in run("inspect", "m").out.splitlines()]
    assert all([first, "--", second, f"{value:.1%}"] in lines for first, second, value in most_probable)
    listed = json.loads(run("inspect", "m", "--json").out)["arc_probabilities"]
    assert listed == model.arc_probabilities_.to_dict("records")


@pytest.mark.parametrize("n_estimators", [2, 20])
def test_a_bagged_model_shows_the_share_of_its_networks_with_each_arc(n_estimators):
    model = bnens.BootstrapEnsembleClassifier(bnens.TANClassifier(), n_estimators, random_state=0).fit(X[:30], Y[:30])
    pairs = [frozenset(arc) for network in model.networks_ for arc in network.structure.arcs]
    ax = plots.plot_structure(model)
    labels = arc_labels(ax)
    assert len(labels) >= 5
    assert labels == {pair: f"{pairs.count(pair) / n_estimators:.0%}" for pair in labels}
    assert "share of the networks" in legend_of(ax)


def test_a_member_of_many_networks_counts_as_one_member(run):
    model = bnens.EnsembleClassifier([{"b": ["a"]}, "aode"]).fit(X, Y)
    ax = plots.plot_structure(model)
    labels = arc_labels(ax)
    # Two of AODE's five networks join any pair.
    assert labels.pop(frozenset("ab")) == "70%"
    assert set(labels.values()) == {"20%"}
    assert "share of the vote" in legend_of(ax)
    bnens.save(model, "m")
    assert "of the vote" in run("inspect", "m").out


def test_long_names_stay_inside_their_boxes_at_any_resolution():
    model = bnens.TANClassifier().fit(X.add_prefix("property_magnitude_"), Y)
    for dpi in (50, 60, 70, 80, 100):
        with mpl.rc_context({"figure.dpi": dpi}):
            ax = plots.plot_structure(model)
        ax.figure.canvas.draw()
        boxes = [patch for patch in ax.patches if isinstance(patch, FancyBboxPatch)]
        for box, text in zip(boxes, ax.texts, strict=True):
            assert (box.get_window_extent().width - text.get_window_extent().width) / dpi > 0.08, dpi

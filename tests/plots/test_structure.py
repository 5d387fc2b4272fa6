"""Pictures of structures show the arcs that a model has, and no others."""

import json
from pathlib import Path

import matplotlib as mpl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon

import bnens
from bnens import graphs, interop, plots
from bnens.exceptions import ParameterError
from bnens.plots._style import BLUE, ORANGE, PURPLE, QUIET
from tests.helpers import discrete_table

mpl.use("agg")
X, Y = discrete_table(0, 300, missing=0)
UNUSED = ["noise", "constant"]
WITH_UNUSED = X[["a", "b", "c"]].assign(noise=np.random.default_rng(0).normal(size=300), constant="u")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def boxes_of(ax):
    """Each box's name and its extent."""
    names = [text.get_text() for text in ax.texts if text.get_bbox_patch() is None]
    patches = [patch for patch in ax.patches if isinstance(patch, FancyBboxPatch)]
    return [(name, patch.get_bbox()) for name, patch in zip(names, patches, strict=True)]


def points_of(line):
    return np.concatenate([curve(np.linspace(0, 1, 101)) for curve, _ in line.get_path().iter_bezier()])


def lines_of(ax):
    """Each line, with the names of the boxes at its start and at its end."""
    boxes = boxes_of(ax)

    def nearest(point):
        return min(boxes, key=lambda box: np.hypot(*(np.clip(point, box[1].min, box[1].max) - point)))[0]

    lines = [patch for patch in ax.patches if isinstance(patch, PathPatch)]
    return [(line, tuple(map(nearest, line.get_path().vertices[[0, -1]]))) for line in lines]


def is_faint(patch):
    return mpl.colors.same_color(patch.get_edgecolor(), QUIET)


def drawn_arcs(ax):
    """The (start, end) labels of the lines that are not faint, and their number of arrowheads."""
    arcs = [arc for line, arc in lines_of(ax) if not is_faint(line)]
    return sorted(arcs), sum(isinstance(patch, Polygon) and not is_faint(patch) for patch in ax.patches)


def arc_labels(ax):
    """For each pair that a line joins, the percentage that lies on that line."""
    texts = [text for text in ax.texts if text.get_bbox_patch() is not None]
    lines = lines_of(ax)
    if len(texts) < len(lines):  # the class's arcs are in every network
        lines = [(line, arc) for line, arc in lines if not is_faint(line)]
    labels = {}
    for (line, arc), label in zip(lines, texts, strict=True):
        assert np.hypot(*(points_of(line) - label.get_position()).T).min() < 0.02
        labels[frozenset(arc)] = label.get_text()
    return labels


def assert_no_arc_touches_a_box(ax):
    for line, arc in lines_of(ax):
        points = points_of(line)
        for name, box in boxes_of(ax):
            padded = box.padded(-0.001 if name in arc else 0.04)
            assert not ((padded.min < points) & (points < padded.max)).all(axis=1).any(), (arc, name)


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
    assert " of " not in label.get_text()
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
    labels = {pair: share for pair, share in arc_labels(ax).items() if "label" not in pair}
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


def test_a_decision_names_its_shape_and_no_hub():
    ade = bnens.ADEClassifier(["a", "b", "c"], selection="collider").fit(X, Y)
    (label,) = plots.plot_decisions(ade).get_yticklabels()
    assert label.get_text() == "collider of a, b, c"


def random_graph(n_nodes, most_parents, seed, reach=12):
    random = np.random.default_rng(seed)
    names = [f"v{number}" + " long name" * (number % 3 == 0) for number in range(n_nodes)]
    graph = nx.empty_graph(names, nx.DiGraph)
    for child in range(1, n_nodes):
        parents = random.integers(max(0, child - reach), child, random.integers(1, most_parents + 1))
        graph.add_edges_from((names[parent], names[child]) for parent in parents)
    return graph


@pytest.mark.parametrize("has_class", [False, True])
@pytest.mark.parametrize(("n_nodes", "most_parents", "reach"), [(40, 3, 12), (45, 1, 1), (30, 1, 3)])
def test_every_arc_joins_its_own_boxes_and_passes_no_other(n_nodes, most_parents, reach, has_class):
    graph = random_graph(n_nodes, most_parents, 0, reach)
    if has_class:
        graph.add_edges_from([("class", name) for name in graph])
        graph.graph["target"] = "class"
    ax = plots.plot_structure(graph)
    assert sorted(arc for _, arc in lines_of(ax)) == sorted(graph.edges)
    assert_no_arc_touches_a_box(ax)


def test_a_comparison_marks_what_compare_counts():
    reference = random_graph(15, 2, 1)
    graph = nx.reverse(random_graph(15, 2, 2))  # together they have cycles
    ax = plots.plot_structure(graph, reference=reference)
    counts = graphs.compare(graph, reference)
    assert ax.get_title("left").endswith(f" {counts['shd']}")
    styles = set()
    for kind, color, source in (("missing", BLUE, reference), ("extra", ORANGE, graph), ("reversed", PURPLE, graph)):
        marked = [(line, arc) for line, arc in lines_of(ax) if mpl.colors.same_color(line.get_edgecolor(), color)]
        assert len(marked) == counts[kind] > 0
        assert all(source.has_edge(*arc) for _, arc in marked)
        assert f"{counts[kind]} {kind}" in legend_of(ax)
        styles.add(marked[0][0].get_linestyle())
    assert len(styles) == 3
    assert_no_arc_touches_a_box(ax)


def test_a_class_with_parents_is_a_node_like_any_other():
    arcs = [("a", "label"), ("b", "c"), ("label", "b")]
    model = bnens.NetworkClassifier(arcs).fit(X[["a", "b", "c"]], Y)
    assert drawn_arcs(plots.plot_structure(model)) == (arcs, 3)
    bits = bnens.information.mutual_information(X["a"], Y)
    assert interop.to_networkx(model).edges["a", "label"]["information"] == pytest.approx(bits)


def test_a_latent_variable_is_drawn():
    arcs = [("h", "a"), ("h", "b"), ("h", "c"), ("label", "h")]
    model = bnens.NetworkClassifier(arcs, latent={"h": 2}, random_state=0).fit(X[["a", "b", "c"]], Y)
    assert drawn_arcs(plots.plot_structure(model)) == (arcs, 4)
    assert interop.to_networkx(model).nodes["h"] == {"role": "latent", "kind": "categorical", "used": True}


def test_an_equivalence_class_has_arrowheads_only_where_it_settles_the_direction():
    arcs, n_arrowheads = drawn_arcs(plots.plot_structure(graphs.cpdag("[a][b][c|a:b][d|a]")))
    assert (len(arcs), n_arrowheads) == (3, 2)


def test_a_consensus_omits_no_arc_for_a_rarer_one():
    noise = pd.DataFrame(np.random.default_rng(0).integers(2, size=(300, 4)).astype(str)).add_prefix("n")
    model = bnens.BootstrapEnsembleClassifier(bnens.HillClimbingClassifier(), 10, random_state=0).fit(X.join(noise), Y)
    pairs = [frozenset(arc) for network in model.networks_ for arc in interop.to_networkx(network).edges]
    labels = arc_labels(plots.plot_structure(model))
    assert labels == {pair: f"{pairs.count(pair) / 10:.0%}" for pair in labels}
    drawn = {frozenset(arc) for _, arc in lines_of(plots.plot_structure(model))}
    assert min(map(pairs.count, drawn)) >= max(map(pairs.count, set(pairs) - drawn))
    assert len(lines_of(plots.plot_structure(model, min_share=0))) == len(set(pairs))


def test_a_table_of_strengths_is_drawn_from_a_half_up():
    rows = [("a", "b", 1.0, 0.8), ("b", "c", 0.5, 0.79), ("c", "a", 0.49, 1.0)]
    table = pd.DataFrame(rows, columns=["parent", "child", "presence", "direction"])
    ax = plots.plot_structure(table)
    assert drawn_arcs(ax) == ([("a", "b"), ("b", "c")], 1)
    assert arc_labels(ax) == {frozenset("ab"): "100%", frozenset("bc"): "50%"}
    assert drawn_arcs(plots.plot_structure(table, min_share=0.4)) == ([("a", "b"), ("b", "c"), ("c", "a")], 2)
    with pytest.raises(ParameterError, match=r"graphs\.learn"):
        plots.plot_structure(X)


def test_a_graph_is_drawn_whole_unless_it_is_asked_or_too_large():
    graph = nx.DiGraph([(0, child) for child in range(1, 70)])
    assert len(boxes_of(plots.plot_structure(graph))) == 70
    assert len(boxes_of(plots.plot_structure(graph, max_features=5))) == 5
    with pytest.raises(ParameterError, match="1,035 arcs"):
        plots.plot_structure(nx.transitive_closure(nx.path_graph(46, nx.DiGraph)))

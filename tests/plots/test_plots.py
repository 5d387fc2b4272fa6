import itertools
import xml.etree.ElementTree as ET
from pathlib import Path

import matplotlib as mpl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from sklearn.ensemble import RandomForestClassifier

import bnens
from bnens import interop, plots
from bnens._estimators.training import seeded
from bnens.exceptions import BnensError
from bnens.members import member_predictions
from bnens.plots._interactions import strongest_pairs
from bnens.plots._layers import lay_out
from tests.helpers import ODD_NAMES, discrete_table, odd_table, public_data

mpl.use("agg")
X, Y = odd_table()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def fitted(card, X=X, y=Y):
    return seeded(bnens.from_card(card), 0).fit(X, y)


def drawn_texts(ax):
    """Each text that is really drawn, with its box."""
    boxes, draw = {}, Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text().strip():
            boxes[text] = text.get_window_extent(renderer)
        draw(text, renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        ax.figure.canvas.draw()
    return boxes


def assert_readable(ax):
    boxes = drawn_texts(ax)
    assert boxes
    for text, box in boxes.items():
        assert all(ax.figure.bbox.padded(1).contains(*corner) for corner in box.corners()), f"{text} is cut off"
    upright = [(text, box.padded(-0.5)) for text, box in boxes.items() if text.get_rotation() % 90 == 0]
    assert not [(a, b) for (a, one), (b, two) in itertools.combinations(upright, 2) if one.overlaps(two)]


PICTURES = {
    **{
        card: lambda X, y, card=card, **ax: plots.plot_structure(fitted(card, X, y), **ax)
        for card in ("nb", "tan", "kdb", "aode", "fork_anb")
    },
    "table": lambda X, y, **ax: plots.plot_table(fitted("tan", X, y), X.columns[0], **ax),
    "decisions": lambda X, y, **ax: plots.plot_decisions(fitted("irsade", X, y), **ax),
    "interactions": lambda X, y, **ax: plots.plot_interactions(X, y, **ax),
    "curve": lambda X, y, **ax: plots.plot_ensemble_curve(fitted("irsade", X, y), X, y, **ax),
    **{
        kind: lambda X, y, kind=kind, **ax: plots.plot_diversity(
            y, member_predictions(fitted("irsade", X, y), X), kind, **ax
        )
        for kind in ("matrix", "kappa_error", "difficulty")
    },
    "calibration": lambda X, y, **ax: plots.plot_calibration(
        y, dict.fromkeys(["_$a$", "irsade with 25 members", "n" * 60], fitted("nb", X, y).predict_proba(X)), **ax
    ),
    "confusion": lambda X, y, **ax: plots.plot_confusion(y, fitted("nb", X, y).predict(X), **ax),
    "explanation": lambda X, y, **ax: plots.plot_explanation(fitted("tan", X, y), X, 3, **ax),
}


@pytest.mark.parametrize("name", PICTURES)
def test_no_label_overlaps_or_is_cut_off(name):
    assert_readable(PICTURES[name](X, Y))
    soybean, y = public_data("soybean.arff")
    assert_readable(PICTURES[name](soybean.add_prefix("observed state of the "), y))


@pytest.mark.parametrize("name", PICTURES)
def test_it_draws_on_given_axes_and_changes_no_setting(name):
    settings, ax = dict(mpl.rcParams), pyplot.subplots(1, 2)[1][0]
    assert PICTURES[name](X, Y, ax=ax) is ax
    assert drawn_texts(ax)
    assert (len(pyplot.get_fignums()), dict(mpl.rcParams)) == (1, settings)


def test_the_numbers_drawn():
    y = np.repeat(["a", "b", "a", "b"], [16, 4, 5, 15])
    second = np.repeat([0.25, 0.85], 20)
    np.testing.assert_allclose(
        plots.plot_calibration(y, np.c_[1 - second, second]).lines[1].get_xydata(), [[0.25, 0.2], [0.85, 0.75]]
    )
    assert [text.get_text() for text in plots.plot_confusion(y, np.repeat(["a", "b"], 20)).texts] == [
        "16",
        "5",
        "4",
        "15",
    ]
    numbers = X.apply(lambda column: pd.factorize(column)[0])
    forest = RandomForestClassifier(7, max_depth=2, random_state=0).fit(numbers, Y)
    assert plots.plot_ensemble_curve(forest, numbers, Y).lines[0].get_ydata()[-1] == pytest.approx(
        1 - forest.score(numbers, Y)
    )
    model = fitted("irsade")
    drawn = plots.plot_decisions(model).collections[1].get_offsets()[:, 0]
    np.testing.assert_allclose(drawn, sorted(model.decisions_["interaction_information"], reverse=True))


def test_only_real_synergy_is_shown():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(6, size=(600, 12))).astype(str).add_prefix("x")
    y = (table["x0"].astype(int) + table["x1"].astype(int)) % 2
    assert [pair for pair, value in strongest_pairs(interop.interaction_graph(table, y), 24).items() if value > 0] == [
        ("x0", "x1")
    ]


@pytest.mark.parametrize("seed", range(12))
def test_layers_keep_nodes_apart_and_arcs_clear(seed):
    random = np.random.default_rng(seed)
    graph = nx.empty_graph(int(random.integers(1, 60)), nx.DiGraph)
    for child in list(graph)[1:]:
        graph.add_edges_from(
            (int(parent), child) for parent in random.integers(max(0, child - 1 - seed), child, random.integers(3))
        )
    sizes = {node: tuple(random.uniform(0.3, (1.6, 0.6))) for node in graph}
    layout = lay_out(graph, sizes)
    boxes = [(layout.places[node], size) for node, size in sizes.items()]
    boxes += [(place, (0, 0)) for route in layout.routes.values() for place in route]
    for (a, one), (b, two) in itertools.combinations(boxes, 2):
        assert abs(a.x - b.x) > (one[0] + two[0]) / 2 or abs(a.y - b.y) > (one[1] + two[1]) / 2


@pytest.mark.parametrize(
    "draw",
    [
        lambda: plots.plot_decisions(fitted("nb")),
        lambda: plots.plot_table(fitted("aode"), ODD_NAMES[0]),
        lambda: plots.plot_explanation(fitted("nb"), X, len(X)),
        lambda: plots.plot_calibration(Y, np.ones((3, 3))),
        lambda: plots.plot_diversity(Y, np.c_[Y, Y], "pie"),
        lambda: plots.plot_ensemble_curve(fitted("irsade"), X, discrete_table(0, 9)[1]),
    ],
)
def test_bad_input_leaves_no_figure(draw):
    with pytest.raises(BnensError):
        draw()
    assert not pyplot.get_fignums()


def test_files_keep_names_as_typed(run):
    bnens.save(model := fitted("tan"), "m")
    for output in ("s.svg", "s.png"):
        run("inspect", "m", "--plot", output)
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    assert set(ODD_NAMES) <= {"".join(node.itertext()) for node in ET.parse("s.svg").iterfind(".//{*}text")}
    run("export", "m", "-o", "s.graphml")
    assert dict(nx.read_graphml("s.graphml").edges) == dict(interop.to_networkx(model).edges)
    run("export", "m", "-o", "s.dot")
    dot = Path("s.dot").read_text("utf-8")
    assert r'[label="say \"hi\" \\n"]' in dot
    assert dot.count("->") == 2 * len(ODD_NAMES) - 1
    assert ".png or .svg" in run("inspect", "m", "--plot", "s.gif", status=2).err


def test_bins_of_dates_are_named_by_dates():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40)})
    ax = plots.plot_table(bnens.NaiveBayesClassifier().fit(days, np.arange(40) < 20), "day")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["(-inf, 2024-01-20]", "(2024-01-20, inf)"]


def test_weights_draw_as_repeated_rows_do():
    y = np.repeat(["a", "b", "a", "b"], [16, 4, 5, 15])
    second = np.repeat([0.25, 0.85], 20)
    weights = np.where(y == "b", 4, 1)
    calibration = plots.plot_calibration(y, np.c_[1 - second, second], sample_weight=weights)
    np.testing.assert_allclose(calibration.lines[1].get_xydata(), [[0.25, 16 / 32], [0.85, 60 / 65]])
    confusion = plots.plot_confusion(y, np.repeat(["a", "b"], 20), sample_weight=weights)
    assert [text.get_text() for text in confusion.texts] == ["16", "5", "16", "60"]

"""Equivalence classes against enumeration, and distances against bnlearn's."""

from collections import defaultdict
from itertools import combinations, product

import networkx as nx
import pandas as pd
import pytest

import bnens
from bnens import graphs, interop
from bnens.exceptions import BnensError
from tests.helpers import discrete_table


def all_dags(nodes):
    pairs = list(combinations(nodes, 2))
    for ways in product((0, 1, -1), repeat=len(pairs)):
        graph = nx.empty_graph(nodes, nx.DiGraph)
        graph.add_edges_from(pair[::way] for pair, way in zip(pairs, ways, strict=True) if way)
        if nx.is_directed_acyclic_graph(graph):
            yield graph


def links_and_colliders(graph):
    links = frozenset(map(frozenset, graph.edges))
    parents = [(frozenset(pair), child) for child in graph for pair in combinations(graph.pred[child], 2)]
    return links, frozenset(collider for collider in parents if collider[0] not in links)


def test_a_class_is_the_union_of_the_graphs_with_its_links_and_colliders():
    classes = defaultdict(list)
    for graph in all_dags("abcd"):
        classes[links_and_colliders(graph)].append(graph)
    assert len(classes) == 185
    for members in classes.values():
        union = nx.compose_all(members)
        for graph in (*members, union):
            assert set(graphs.cpdag(graph).edges) == set(union.edges)
        assert not graphs.compare(members[0], members[-1]).any()
        assert not graphs.compare(union, members[-1]).any()
        assert graphs.markov_blanket(union, "a") == set(nx.moral_graph(members[0])["a"])


@pytest.mark.parametrize(
    ("graph", "expected"),  # each shd is bnlearn 5.1's
    [
        ("[a][b][c|a:b][d|c]", [0, 0, 0, 0]),
        ("[a][b][c|a:b][d]", [1, 1, 0, 0]),
        ("[a][b][c|a][d|c]", [3, 1, 0, 0]),
        ("[a][b][c|a:b][d|c:a]", [1, 0, 1, 0]),
        ("[a][b][d][c|a:b:d]", [1, 0, 0, 1]),
        ("[c][a|c][b|c][d|c]", [3, 0, 0, 2]),
        ("[a][b][c][d]", [3, 3, 0, 0]),
    ],
)
def test_distances(graph, expected):
    reference = "[a][b][c|a:b][d|c]"
    shd, missing, extra, turned = expected
    assert graphs.compare(graph, reference).to_dict() == dict(shd=shd, missing=missing, extra=extra, reversed=turned)  # noqa: C408
    assert graphs.compare(reference, graph).tolist() == [shd, extra, missing, turned]


def test_every_form_of_a_graph_is_the_same_graph(tmp_path):
    X, y = discrete_table(0, 100, missing=0)
    text = "[a][label|a][b|label:a][c|b]"
    model = bnens.NetworkClassifier(text).fit(X[["a", "b", "c"]], y)
    files = [tmp_path / name for name in ("m.bif", "m.xml", "m.graphml")]
    for file in files:
        interop.export(model, file)
    arcs = [("a", "label"), ("label", "b"), ("a", "b"), ("b", "c")]
    assert set(interop.to_networkx(model).edges) == set(arcs)
    network = model.network_
    for form in (model, network, network.structure, interop.to_pgmpy(model), arcs, *files, str(files[0])):
        assert not graphs.compare(form, text).any()
        assert not graphs.compare(text, form).any()
        assert graphs.markov_blanket(form, "c") == {"b"}
    assert graphs.markov_blanket(network.structure, "class") == graphs.markov_blanket(model, "label") == {"a", "b"}


def test_an_exported_network_keeps_its_names(tmp_path):
    X, y = discrete_table(0, 100, missing=0)
    model = bnens.TANClassifier().fit(X.add_suffix(" (cm)"), y)
    interop.export(model, tmp_path / "m.bif")
    assert not graphs.compare(model, tmp_path / "m.bif").any()


def test_a_list_of_arcs_need_not_name_the_other_variables():
    assert graphs.compare([("a", "b")], "[a][b|a][c|b]").tolist() == [1, 1, 0, 0]


def test_d_separation():
    graph = "[a][b][c|a:b][d|c][e|a]"
    assert graphs.d_separated(graph, ["a", "e"], "b")
    assert not graphs.d_separated(graph, "e", "b", given="d")
    assert graphs.d_separated(graphs.cpdag(graph), "e", "b", given=["d", "a"])
    assert not graphs.d_separated(bnens.Structure.naive("ab"), "a", "b")
    assert graphs.d_separated(bnens.Structure.naive("ab"), "a", "b", "class")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: graphs.cpdag([("a", "b"), ("b", "c"), ("c", "a")]), "cycle: a -> b -> c -> a"),
        (lambda: graphs.cpdag([("a", "a")]), "to itself"),
        (lambda: graphs.cpdag(nx.cycle_graph(4).to_directed()), "no equivalence class"),
        (lambda: graphs.cpdag(nx.path_graph(3)), "undirected"),
        (lambda: graphs.cpdag(pd.DataFrame({"a": [1]})), "graphs.learn"),
        (lambda: graphs.cpdag(bnens.AODEClassifier().fit(*discrete_table(0))), "Pass one of them"),
        (lambda: graphs.compare("[a][b]", "[a][B]"), "Only the graph has 'b'"),
        (lambda: graphs.markov_blanket("[age]", "Age"), "Did you mean 'age'"),
        (lambda: graphs.d_separated("[a][b]", "a", "b", "a"), "more than one"),
    ],
)
def test_bad_graphs_are_refused(call, message):
    with pytest.raises(BnensError, match=message):
        call()

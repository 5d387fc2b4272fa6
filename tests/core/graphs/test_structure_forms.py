import networkx as nx
import numpy as np
import pytest
from pgmpy.models import DiscreteBayesianNetwork

import bnens
from bnens import Structure, interop
from bnens.exceptions import BnensError, StructureError
from tests.helpers import discrete_table

ARCS = [("a", "b"), ("c", "b")]
WITH_CLASS = [*ARCS, ("label", "a"), ("label", "b"), ("label", "c")]
FORMS = {
    "pairs": ARCS,
    "pairs_with_class": WITH_CLASS,
    "edges": nx.DiGraph(ARCS).edges,
    "networkx": nx.DiGraph(WITH_CLASS),
    "pgmpy": DiscreteBayesianNetwork(WITH_CLASS),
    "string": "[label][a|label][c|label][b|a:c:label]",
    "string_without_class": "[a][c][b|a:c]",
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_model(form, tmp_path):
    X, y = discrete_table(0)
    expected = bnens.ANBClassifier({"b": ["a", "c"]}).fit(X, y)
    for structure in (form, lambda statistics: form):
        model = bnens.ANBClassifier(structure).fit(X, y)
        assert model.network_.structure == expected.network_.structure
        bnens.save(model, tmp_path / "model")
        np.testing.assert_allclose(bnens.load(tmp_path / "model").predict_proba(X), expected.predict_proba(X))

    bagged = bnens.BootstrapEnsembleClassifier(bnens.ANBClassifier(form), 2, random_state=0).fit(X, y)
    bnens.save(bagged, tmp_path / "bagged")
    np.testing.assert_allclose(bnens.load(tmp_path / "bagged").fit(X, y).predict_proba(X), bagged.predict_proba(X))


def test_a_feature_without_the_class_arc_is_classless():
    structure = Structure({"b": ["a"]}, classless=["a"])
    assert Structure.from_string("[y][a][b|a:y]", "y") == structure
    assert Structure.from_graph([("a", "b"), ("y", "b")], "y") == structure
    assert structure.to_string("y") == "[y][a][b|a:y]"


def test_our_own_graph_knows_its_class():
    model = bnens.TANClassifier().fit(*discrete_table(0))
    assert Structure.from_graph(interop.to_networkx(model)) == model.network_.structure


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (nx.Graph(ARCS), "undirected"),
        ([("a", "label"), ("label", "b"), ("b", "a")], "cycle: .*label"),
        ([("a", "b"), ("b", "a")], "cycle"),
        ([("a", "b", "c")], "is no structure"),
        ("[a][b|a", r"from '\[b\|a' on"),
        ("[a][a]", "'a' twice"),
        ("[b|a]", "no bracket of its own"),
        ("[y][a|y]", "'y', which is not a feature"),
    ],
)
def test_a_bad_structure_is_refused(structure, message):
    with pytest.raises(BnensError, match=message):
        bnens.ANBClassifier(structure).fit(*discrete_table(0))


def test_a_name_that_a_string_cannot_hold_is_refused():
    with pytest.raises(StructureError, match="'a:b'"):
        Structure.naive(["a:b"]).to_string("y")

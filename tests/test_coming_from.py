"""Every bnens call in the tables of docs/coming-from.md names something that exists, with arguments that it takes."""

import ast
import functools
import inspect
import re

import pytest

import bnens
from tests.helpers import ROOT, discrete_table


def our_calls():
    """The code in the second column of each table that has ours there."""
    text = (ROOT / "docs/coming-from.md").read_text("utf-8")
    tables = re.findall(r"^\| \w+ \| bnens \|\n\|[-|]+\n((?:\|.*\n)+)", text, flags=re.MULTILINE)
    assert len(tables) == 6
    cells = [row.split(" | ")[1] for table in tables for row in table.splitlines()]
    assert all(re.match(r"`(bnens|model|scorecard)\.", cell) for cell in cells)
    return sorted({code for cell in cells for code in re.findall(r"`((?:bnens|model|scorecard)\.[^`]*)`", cell)})


@pytest.fixture(scope="module")
def names():
    X, y = discrete_table(0)
    scorecard = bnens.ScorecardClassifier(scale=(600, 50, 20), positive=True).fit(X, y == min(y))
    return {"bnens": bnens, "model": bnens.TANClassifier().fit(X, y), "scorecard": scorecard}


def check(code, names):
    def resolve(node):
        first, *attributes = ast.unparse(node).split(".")
        return functools.reduce(getattr, attributes, names[first])

    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute):
            resolve(node)
        elif isinstance(node, ast.Call):
            function = resolve(node.func)
            inspect.signature(function).bind(*node.args, **{keyword.arg: None for keyword in node.keywords})
            if function is bnens.from_card:
                function(ast.literal_eval(node.args[0]))
            elif function is bnens.evaluation.cross_validate:  # it hands its options on
                inspect.signature(bnens.evaluation.compare_models).bind_partial(**{k.arg: None for k in node.keywords})


@pytest.mark.parametrize("code", our_calls())
def test_the_call_resolves(code, names):
    check(code, names)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("bnens.queries.ask(model)", AttributeError),
        ("model.network_.arcs", AttributeError),
        ("bnens.TANClassifier(prior=bnens.BDeu(iss=1))", TypeError),
        ("bnens.evaluation.cross_validate(model, X, y, k=10)", TypeError),
        ("bnens.from_card('tan_cl')", bnens.exceptions.CardError),
    ],
)
def test_a_wrong_call_is_caught(code, error, names):
    with pytest.raises(error):
        check(code, names)

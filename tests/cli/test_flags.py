"""The library's messages name Python arguments, and the command line shows its own flags."""

import ast
import re
from pathlib import Path

import pytest

from bnens.cli import _parser
from tests.helpers import ROOT

FLAGS = _parser().get_default("flags")


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("Choose another with `target`.", "Choose another with --target."),
        ("`header=3`, `header=False` or `header=...`", "--header 3, --no-header or --header LINE"),
        ("`not_missing=['-']` `missing=['no data', 'x']`", "--not-missing=- --missing 'no data' --missing x"),
        ("`categorical=[...]` `case='keep'` `train=(X, y)`", "--categorical COL --case keep --train DATA"),
        ("`bnens models` and `prior=1`", "`bnens models` and `prior=1`"),
    ],
)
def test_arguments_become_flags(message, reworded):
    assert FLAGS.reword(message) == reworded


def test_the_reader_names_no_flag():
    paths = [*(ROOT / "bnens/io").rglob("*.py"), *(ROOT / "bnens/scale").rglob("*.py")]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    assert any("`target`" in text for text in texts)
    assert [text for text in texts if re.search(r"--[a-z]", text) and "dask scheduler" not in text] == []


def test_the_flag_that_a_notice_names_works(run):
    Path("t.csv").write_text("final grade,y\n" + "1,a\n1-,a\n2,b\n2-,b\n" * 3)
    assert "give --categorical 'final grade'." in run("fit", "t.csv", "--model", "nb", "-o", "m").err
    assert "1, 1-, 2, 2-" in run("fit", "t.csv", "--model", "nb", "-o", "m", "--categorical", "final grade").out

import re
import runpy
import subprocess
import sys

import pytest

import bnens
from tests.helpers import ROOT

HEAVY = {"pgmpy", "pymc", "arviz", "matplotlib", "dask", "networkx"}
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize(
    ("code", "forbidden"),
    [
        ("from bnens import *; import bnens.interop", HEAVY),
        ("import bnens.cli; bnens.cli._parser().format_help()", HEAVY | {"sklearn", "numpy"}),
    ],
)
def test_imports_are_lazy(code, forbidden):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT).stdout.split()
    assert not forbidden & set(loaded)


def test_type_checkers_see_every_export():
    declared = re.findall(r"import \w+ as (\w+)", (ROOT / "bnens/__init__.py").read_text())
    assert sorted(declared) == bnens.__all__


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples_run(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_manuals_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), flags=re.DOTALL)
    assert blocks
    exec(compile("\n".join(blocks), page.name, "exec"), {"__name__": "manual"})

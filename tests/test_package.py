import inspect
import runpy
import subprocess
import sys

import pytest

import bnens
from tests.helpers import ROOT

HEAVY = {"pgmpy", "pymc", "arviz", "matplotlib", "dask", "networkx"}


@pytest.mark.parametrize(
    ("code", "forbidden"),
    [
        ("from bnens import *; import bnens.interop, bnens.scale, bnens.report, bnens.studies", HEAVY),
        ("import bnens.cli; bnens.cli._parser().format_help()", HEAVY | {"sklearn", "numpy"}),
    ],
)
def test_imports_are_lazy(code, forbidden):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT).stdout.split()
    assert not forbidden & set(loaded)


def test_every_export_is_a_class_a_function_or_a_module():
    assert {name for name in dir(bnens) if not inspect.ismodule(getattr(bnens, name))} == set(bnens.__all__)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples_run(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out

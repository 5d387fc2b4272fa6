import inspect
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import bnens
from tests.helpers import ROOT

HEAVY = {"pgmpy", "pymc", "arviz", "matplotlib", "dask", "networkx"}
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_CODE = [page for page in PAGES if re.search("```(python|sh|toml)", page.read_text("utf-8"))]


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


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda path: path.name)
def test_the_manuals_code_runs(page, run):
    """A page's blocks run in order, in one folder. `make` lines are what CI itself runs."""
    names = {"__name__": "manual"}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), flags=re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "toml":
            Path("card.toml").write_text(code, encoding="utf-8")
            assert hasattr(bnens.from_card("card.toml"), "fit")
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines() if language == "sh"):
            if program == "bnens":
                run(*arguments)
            else:
                assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "Run make docs."


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

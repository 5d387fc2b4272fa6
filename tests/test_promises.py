"""The two promises. `public_api.txt` only grows or widens, and a saved model in `format_N/` never changes.

Those folders have a model of each kind, fitted on the made-up rows of `format_1/table.csv`, and their probabilities for
the first rows. `format_2/write.py` adds the models that its folder lacks.
"""

import inspect
import json
import runpy
import zipfile

import numpy as np
import pytest

import bnens
from bnens.io import read_table
from tests.helpers import CARDS, ROOT

FOLDER = ROOT / "tests/format_1"
EXPECTED = json.loads((FOLDER / "probabilities.json").read_text("utf-8"))
FOLDER_2 = ROOT / "tests/format_2"
EXPECTED_2 = json.loads((FOLDER_2 / "probabilities.json").read_text("utf-8"))
MANUAL = runpy.run_path(str(ROOT / "docs/generate.py"))


def public_api():
    for module, name, value in MANUAL["public_names"]():
        yield f"{module}.{name}{MANUAL['signature'](value)}"
        for key, member in MANUAL["own_members"](value).items() if inspect.isclass(value) else ():
            yield f"{module}.{name}.{key}{MANUAL['signature'](member)}"
    for verb, parser in MANUAL["verbs"]().items():
        yield f"bnens {verb} " + " ".join(f"[{MANUAL['usage'](action)}]" for action in parser._actions)
    yield "cards " + " ".join(CARDS)


def test_the_public_api_is_as_pinned():
    assert list(public_api()) == (ROOT / "tests/public_api.txt").read_text("utf-8").splitlines()


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_opens_and_predicts_the_same(name):
    model = bnens.load(FOLDER / f"{name}.bnens")
    X = read_table(FOLDER / "table.csv", schema=model.schema_)[: len(EXPECTED[name])]
    np.testing.assert_allclose(model.predict_proba(X), EXPECTED[name], atol=1e-9)


@pytest.mark.parametrize("name", EXPECTED_2)
def test_format_2_opens_and_predicts_the_same(name):
    path = FOLDER_2 / f"{name}.bnens"
    assert json.loads(zipfile.ZipFile(path).read("manifest.json"))["format"] == 2
    model = bnens.load(path)
    X = read_table(FOLDER / "table.csv", missing=-999)[: len(EXPECTED_2[name])]
    np.testing.assert_allclose(model.predict_proba(X), EXPECTED_2[name], atol=1e-9)


def test_every_class_has_a_saved_model():
    saved = {type(bnens.load(path)).__name__ for path in ROOT.glob("tests/format_*/*.bnens")}
    assert saved == {name for name in bnens.__all__ if name.endswith("Classifier")}


def test_a_format_1_card_builds_the_model_that_was_saved():
    X = read_table(FOLDER / "table.csv", missing=-999)
    model = bnens.from_card(FOLDER / "own.toml").fit(X.drop(columns="outcome"), X["outcome"])
    np.testing.assert_allclose(model.predict_proba(X[: len(EXPECTED["own"])]), EXPECTED["own"], atol=1e-9)

"""The two promises. `public_api.txt` changes only with a line in the changelog, and a saved model never does.

Those folders have a model of each kind, fitted on the made-up rows of `format_1/table.csv`, and their probabilities for
the first rows. `format_3/write.py` adds the models that its folder lacks.
"""

import inspect
import json
import runpy
import zipfile
from typing import get_args

import numpy as np
import pytest

import bnens
from bnens._core.counts.counts import Origin
from bnens._core.data.columns import Kind
from bnens._core.families.parameters import ESTIMATES
from bnens._storage.nodes import KINDS
from bnens.cards._specs import MODELS, PARTS, describe
from bnens.combiners import COMBINERS
from bnens.io import read_table
from tests.helpers import CARDS, ROOT

FOLDER = ROOT / "tests/format_1"
EXPECTED = json.loads((FOLDER / "probabilities.json").read_text("utf-8"))
FOLDER_2 = ROOT / "tests/format_2"
EXPECTED_2 = json.loads((FOLDER_2 / "probabilities.json").read_text("utf-8"))
ANSWERS_2 = json.loads((FOLDER_2 / "answers.json").read_text("utf-8"))
FOLDER_3 = ROOT / "tests/format_3"
EXPECTED_3 = json.loads((FOLDER_3 / "probabilities.json").read_text("utf-8"))
# Format 1 holds these, but its own folder is frozen.
STILL_FORMAT_1 = {"imported"}
MANUAL = runpy.run_path(str(ROOT / "docs/generate.py"))


def public_api():
    for module, name, value in MANUAL["public_names"]():
        yield f"{module}.{name}{MANUAL['signature'](value)}"
        for key, member in MANUAL["own_members"](value).items() if inspect.isclass(value) else ():
            yield f"{module}.{name}.{key}{MANUAL['signature'](member)}"
    for verb, parser in MANUAL["verbs"]().items():
        yield f"bnens {verb} " + " ".join(f"[{MANUAL['usage'](action)}]" for action in parser._actions)
    yield "cards " + " ".join(CARDS)


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("manifest.json"))


def objects_in(value):
    """Every JSON object in a manifest, at any depth."""
    if isinstance(value, dict):
        yield value
        yield from objects_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from objects_in(item)


@pytest.fixture(scope="module")
def saved_objects():
    """Of the files whose predictions are checked."""
    folders = {FOLDER: EXPECTED, FOLDER_2: EXPECTED_2, FOLDER_3: EXPECTED_3}
    paths = [folder / f"{name}.bnens" for folder, expected in folders.items() for name in expected]
    return list(objects_in([manifest_of(path) for path in paths]))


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
    assert manifest_of(path)["format"] == (1 if name in STILL_FORMAT_1 else 2)
    model = bnens.load(path)
    X = read_table(FOLDER / "table.csv", missing=-999)[: len(EXPECTED_2[name])]
    np.testing.assert_allclose(model.predict_proba(X), EXPECTED_2[name], atol=1e-9)


@pytest.mark.parametrize("name", EXPECTED_3)
def test_format_3_opens_and_predicts_the_same(name):
    X = read_table(FOLDER / "table.csv", missing=-999)[: len(EXPECTED_3[name])]
    np.testing.assert_allclose(bnens.load(FOLDER_3 / f"{name}.bnens").predict_proba(X), EXPECTED_3[name], atol=1e-9)


@pytest.mark.parametrize(
    "path", [*sorted(FOLDER.glob("*.bnens")), *sorted(FOLDER_2.glob("*.bnens"))], ids=lambda path: path.stem
)
def test_an_old_model_is_whole_when_it_is_saved_again(path, tmp_path):
    old = bnens.load(path)
    bnens.save(old, tmp_path / "model.bnens")
    new = bnens.load(tmp_path / "model.bnens")
    X = read_table(FOLDER / "table.csv", missing=-999)[:8]
    np.testing.assert_allclose(new.predict_proba(X), old.predict_proba(X), atol=1e-14)
    assert describe(new) == describe(old)
    assert vars(new).keys() == vars(old).keys()


def test_every_class_has_a_model_in_the_newest_format():
    calls = objects_in([manifest_of(path) for path in FOLDER_3.glob("*.bnens")])
    saved = {call["model"]["type"] for call in calls if "tree" in call}
    assert saved == {name for name in bnens.__all__ if name.endswith("Classifier")}


@pytest.mark.parametrize("name", ANSWERS_2)
def test_a_saved_rule_gives_the_same_answers(name):
    model = bnens.load(FOLDER_2 / f"{name}.bnens")
    X = read_table(FOLDER / "table.csv", missing=-999)
    assert model.predict(X).tolist() == ANSWERS_2[name]


# A key of the manifest, and every value that bnens may write under it.
REGISTERED = {
    "part": KINDS,
    "origin": get_args(Origin),
    "name": COMBINERS,
    "kind": get_args(Kind),
    "estimate": ESTIMATES,
    "type": [*MODELS, *PARTS, "Pairs", "Graph", "AbsentFunction"],
}


@pytest.mark.parametrize("key", REGISTERED)
def test_every_registered_kind_has_a_saved_model(key, saved_objects):
    saved = [entry[key] for entry in saved_objects if key in entry]
    absent = [kind for kind in REGISTERED[key] if kind not in saved]
    assert not absent, "Add a model to tests/format_3/write.py, and run it."


@pytest.mark.parametrize("key", REGISTERED)
def test_the_manual_describes_every_registered_kind(key):
    """The classifiers are described in the API."""
    page = (ROOT / "docs/saving.md").read_text("utf-8")
    assert [kind for kind in REGISTERED[key] if f"`{kind}`" not in page and kind not in MODELS] == []


def test_the_manual_names_every_key_of_every_part(saved_objects):
    page = (ROOT / "docs/saving.md").read_text("utf-8")
    keys = {key for entry in saved_objects if "part" in entry for key in entry}
    assert sorted(key for key in keys if f"`{key}`" not in page) == []


def test_a_format_1_card_builds_the_model_that_was_saved():
    X = read_table(FOLDER / "table.csv", missing=-999)
    model = bnens.from_card(FOLDER / "own.toml").fit(X.drop(columns="outcome"), X["outcome"])
    np.testing.assert_allclose(model.predict_proba(X[: len(EXPECTED["own"])]), EXPECTED["own"], atol=1e-9)

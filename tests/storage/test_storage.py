import io
import json
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import bnens
from bnens._storage.archive import Arrays, write_archive
from bnens.exceptions import ModelFileError
from tests.helpers import ROOT, discrete_table, mixed_table


@pytest.fixture
def path(tmp_path):
    bnens.save(bnens.ANBClassifier({0: [1, 2]}).fit(*discrete_table(0)), tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    """Change the manifest, and give the file a checksum that matches."""
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        arrays = Arrays({name: archive.read(name) for name in archive.namelist() if name.endswith(".npy")})
    change(manifest)
    write_archive(path, manifest, arrays)


@pytest.mark.parametrize(
    "labels", [[1, 2, 3], ["1", "2"], [True, False], [1.0, 2.0], ["(1.0, 2.0]", "+", "-"], [1, "1"]]
)
def test_labels_keep_their_types(labels, tmp_path):
    X = pd.DataFrame({"x": pd.Series(labels * 3, dtype=object), "single": "only"})
    model = bnens.NaiveBayesClassifier(categorical_features="all").fit(X, labels * 3)
    bnens.save(model, tmp_path / "model")
    loaded = bnens.load(tmp_path / "model")
    assert repr(loaded.predict(X).tolist()) == repr(labels * 3)
    assert repr(loaded.schema_.columns) == repr(model.schema_.columns)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_arguments_are_kept(path):
    assert bnens.load(path).structure == {0: [1, 2]}


def test_the_newest_format_is_written_and_a_newer_one_is_refused_by_name(path):
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("manifest.json"))["format"] == 3
    rewrite(path, lambda manifest: manifest.update(format=4))
    with pytest.raises(ModelFileError, match="format 4"):
        bnens.load(path)


def part(manifest, kind, having="part"):
    """The first part of this kind that has this key."""
    return next(entry for entry in manifest["parts"] if entry["part"] == kind and having in entry)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("schema", lambda schema: schema["columns"][0]["levels"].append("more")),
        ("schema", lambda schema: schema["classes"].pop()),
        ("counts", lambda counts: counts["tables"][0].append(99)),
        ("counts", lambda counts: counts.update(part="pickle")),
        ("network", lambda network: network["structure"]["families"].append([3, 4])),
        ("network", lambda network: network.update(counts=network["prior"])),
        ("model", lambda model: model.update(child=99)),
        ("model", lambda model: model.update(child=model["child"] + 1)),
        ("model", lambda model: model.update(child=-1)),
    ],
)
def test_inconsistent_files_never_reach_a_kernel(path, kind, change):
    rewrite(path, lambda manifest: change(part(manifest, kind)))
    with pytest.raises(ModelFileError, match="damaged"):
        bnens.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda fitted: fitted["schema"]["columns"][0]["levels"].append("more"),
        lambda fitted: fitted["counts"]["tables"][0].append(99),
        lambda fitted: fitted["members"][0]["structure"]["families"].append([99]),
        lambda fitted: fitted["members"][0]["cuts"].pop(),
        lambda fitted: fitted["members"].clear(),
    ],
)
def test_nor_do_inconsistent_files_of_an_old_format(change, tmp_path):
    path = Path(shutil.copy(ROOT / "tests/format_1/forest.bnens", tmp_path))
    rewrite(path, lambda manifest: None)
    bnens.load(path)
    rewrite(path, lambda manifest: change(manifest["fitted"]))
    with pytest.raises(ModelFileError, match="damaged"):
        bnens.load(path)


def test_what_nodes_share_is_stored_once_and_shared_again(tmp_path):
    model = bnens.PrunedEnsembleClassifier(bnens.SubspaceADEClassifier(5), 2, random_state=0).fit(*discrete_table(0))
    bnens.save(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        kinds = Counter(entry["part"] for entry in json.loads(archive.read("manifest.json"))["parts"])
    assert kinds == {"schema": 1, "counts": 1, "prior": 1, "network": 15, "mean": 7, "model": 2}
    loaded = bnens.load(tmp_path / "model")
    assert loaded._fitted.members[0] is loaded.ensemble_._fitted.members[loaded.kept_[0]]


@pytest.fixture(scope="module")
def forest():
    return bnens.BayesForestClassifier(2, random_state=0).fit(*mixed_table(0))


def rewrite_sparse(path, key, change):
    """Change an array of a forest's first member, and give the file a checksum that matches."""
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        entries = {name: archive.read(name) for name in archive.namelist() if name.endswith(".npy")}
    name = part(manifest, "counts", having="sizes")[key]
    stream = io.BytesIO()
    np.save(stream, change(np.load(io.BytesIO(entries[name]))))
    write_archive(path, manifest, Arrays(entries | {name: stream.getvalue()}))


def with_last(values, last):
    values[-1] = last
    return values


@pytest.mark.parametrize(
    ("key", "change", "problem"),
    [
        ("cells", lambda cells: with_last(cells, 2**32 - 1), "sparse table"),
        ("cells", lambda cells: with_last(cells, cells[-2]), "sparse table"),
        ("cells", lambda cells: cells + 1000, "sparse table"),
        ("cells", lambda cells: cells[::-1], "sparse table"),
        ("cells", lambda cells: cells[:-1], "wrong size"),
        ("cells", lambda cells: cells.astype("<i4"), "wrong type"),
        ("weights", lambda weights: with_last(weights, -1), "sparse table"),
    ],
)
def test_a_forests_altered_sparse_tables_never_reach_a_kernel(forest, key, change, problem, tmp_path):
    bnens.save(forest, tmp_path / "model")
    rewrite_sparse(tmp_path / "model", key, lambda values: values)
    bnens.load(tmp_path / "model")
    rewrite_sparse(tmp_path / "model", key, change)
    with pytest.raises(ModelFileError, match=problem):
        bnens.load(tmp_path / "model")


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: next(filter(None, part(manifest, "schema", having="like")["cuts"])).append(250),
        lambda manifest: part(manifest, "schema", having="like")["cuts"].pop(),
        lambda manifest: part(manifest, "counts", having="sizes")["tables"][-1].append(99),
        lambda manifest: part(manifest, "counts", having="sizes")["sizes"].append(1),
        lambda manifest: part(manifest, "sparse_network")["structure"]["families"].append([99]),
        lambda manifest: part(manifest, "mean")["children"].clear(),
        # A network without the wrapper that makes its codes.
        lambda manifest: part(manifest, "mean")["children"].append(part(manifest, "recoded")["child"]),
        lambda manifest: part(manifest, "recoded").update(raw_features=["n0"]),
    ],
)
def test_a_forests_altered_indices_never_reach_a_kernel(forest, change, tmp_path):
    bnens.save(forest, tmp_path / "model")
    rewrite(tmp_path / "model", change)
    with pytest.raises(ModelFileError, match="damaged"):
        bnens.load(tmp_path / "model")


def test_a_truncated_file(path):
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ModelFileError, match="damaged"):
        bnens.load(path)


@pytest.mark.parametrize(("model", "message"), [(bnens.TANClassifier(), "not fitted"), (DummyClassifier(), "pickle")])
def test_a_refused_save_leaves_the_earlier_file(path, model, message):
    before = path.read_bytes()
    with pytest.raises(ModelFileError, match=message):
        bnens.save(model, path)
    assert path.read_bytes() == before

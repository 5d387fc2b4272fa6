import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import bnens
from bnens._storage.archive import Arrays, write_archive
from bnens.exceptions import ModelFileError
from tests.helpers import discrete_table, mixed_table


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


@pytest.mark.parametrize(
    "change",
    [
        lambda fitted: fitted["schema"]["columns"][0]["levels"].append("more"),
        lambda fitted: fitted["schema"]["classes"].pop(),
        lambda fitted: fitted["counts"]["tables"][0].append(99),
        lambda fitted: fitted["members"][0]["structures"][0]["families"].append([3, 4]),
        lambda fitted: fitted["members"].clear(),
    ],
)
def test_inconsistent_files_never_reach_a_kernel(path, change):
    rewrite(path, lambda manifest: change(manifest["fitted"]))
    with pytest.raises(ModelFileError, match="damaged"):
        bnens.load(path)


@pytest.fixture(scope="module")
def forest():
    return bnens.BayesForestClassifier(2, random_state=0).fit(*mixed_table(0))


def rewrite_sparse(path, key, change):
    """Change an array of a forest's first member, and give the file a checksum that matches."""
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        entries = {name: archive.read(name) for name in archive.namelist() if name.endswith(".npy")}
    name = manifest["fitted"]["members"][0][key]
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
        lambda member: member["cuts"][0].append(250),
        lambda member: member["cuts"].pop(),
        lambda member: member["tables"][-1].append(99),
        lambda member: member["sizes"].append(1),
        lambda member: member["structure"]["families"].append([99]),
    ],
)
def test_a_forests_altered_indices_never_reach_a_kernel(forest, change, tmp_path):
    bnens.save(forest, tmp_path / "model")
    rewrite(tmp_path / "model", lambda manifest: change(manifest["fitted"]["members"][0]))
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

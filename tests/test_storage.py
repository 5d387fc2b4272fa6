import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import bnens
from bnens._storage.archive import Arrays, write_archive
from bnens.exceptions import ModelFileError
from tests.helpers import discrete_table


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


def test_a_newer_format_is_refused_by_name(path):
    rewrite(path, lambda manifest: manifest.update(format=7))
    with pytest.raises(ModelFileError, match="format 7"):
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

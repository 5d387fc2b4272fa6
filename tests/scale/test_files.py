import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bnens
from bnens._estimators.training import seeded
from bnens.exceptions import DataError, ParameterError, ReadingWarning
from bnens.io import iter_table, read_table
from bnens.scale import fit_files
from tests.helpers import sorted_table, write_parts

pytestmark = pytest.mark.usefixtures("small_chunks")
COUNTED = ["nb", "tan", "bayesian_tan", "kdb", "aode", "irsade", "fork_ade"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("card", COUNTED)
def test_streaming_equals_the_fit_in_memory(card, suffix, tmp_path):
    frame = sorted_table()
    model = seeded(bnens.from_card(card, missing="category"), 0)
    streamed = fit_files(clone(model), write_parts(frame, tmp_path / "parts", suffix), target="y")
    whole = clone(model).fit(frame.drop(columns="y"), frame["y"])
    assert streamed.schema_ == whole.schema_
    np.testing.assert_allclose(streamed.predict_proba(frame), whole.predict_proba(frame), rtol=1e-12)


@pytest.mark.parametrize("card", ["nb", "forest", "gaussian_nb", "stacked_ade"])
def test_a_file_sorted_by_class_is_safe(card, tmp_path):
    random, y = np.random.default_rng(0), np.repeat([0, 1, 2], 2000)
    frame = pd.DataFrame({name: random.normal(6 * y) for name in "abc"}).assign(y=y)
    frame.to_csv(tmp_path / "t.csv", index=False)
    model = fit_files(bnens.from_card(card), tmp_path / "t.csv", target="y")
    assert model.counts_.table().tolist() == [2000] * 3
    assert model.score(frame, y) > 0.98


def test_the_forest_counts_a_class_that_its_sample_lacks(tmp_path):
    frame = sorted_table(20_000)
    frame.loc[len(frame) - 1, "y"] = frame["y"].iloc[0] * 2 if isinstance(frame["y"].iloc[0], str) else 99
    frame.to_parquet(tmp_path / "t.parquet")
    model = fit_files(bnens.BayesForestClassifier(n_estimators=4), tmp_path / "t.parquet", target="y")
    assert len(model.classes_) == 4
    np.testing.assert_allclose(model.predict_proba(frame).sum(axis=1), 1)


def test_folders_globs_and_partitions(tmp_path):
    frame = sorted_table()
    folder = write_parts(frame, tmp_path / "parts", "csv")
    (folder / "_SUCCESS").touch()
    pd.testing.assert_frame_equal(read_table(folder), read_table(folder / "part-*.csv"))
    frame.to_parquet(tmp_path / "hive", partition_cols=["y"])
    pd.testing.assert_frame_equal(read_table(tmp_path / "hive"), read_table(folder))


def test_every_chunk_is_read_alike(tmp_path):
    (tmp_path / "t.csv").write_text("code,size\n" + "12,1\n" * 1000 + "007,\n")
    with pytest.warns(ReadingWarning, match="codes"):
        frames = list(iter_table(tmp_path / "t.csv"))
    assert len(frames) > 1
    assert (frames[0].loc[0, "code"], frames[0]["size"].dtype, frames[-1].loc[1000, "code"]) == ("12", float, "007")


def test_files_must_agree(tmp_path):
    pd.DataFrame({"a": [1.5, 2.5] * 500, "y": [0, 1] * 500}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"a": ["x", "z"] * 500, "y": [0, 1] * 500}).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(DataError, match="'a' holds numbers in some parts"):
        fit_files(bnens.from_card("nb"), tmp_path, target="y")
    pd.DataFrame({"b": [1], "y": [0]}).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(DataError, match=r"2\.parquet has no column 'a'"):
        fit_files(bnens.from_card("nb"), tmp_path, target="y")


def test_a_model_that_cannot_stream_says_so(tmp_path):
    sorted_table().to_csv(tmp_path / "t.csv", index=False)
    model = bnens.BootstrapEnsembleClassifier(n_estimators=2)
    with pytest.warns(ReadingWarning, match="held in memory"):
        assert len(fit_files(model, tmp_path / "t.csv", target="y").estimators_) == 2
    with pytest.raises(ParameterError, match="cannot be fitted on a cluster"):
        fit_files(model, tmp_path / "t.csv", target="y", client=object())


def test_the_command_line_streams(run, tmp_path):
    frame = sorted_table().assign(id=lambda frame: [f"{row:05}" for row in frame.index])
    write_parts(frame, tmp_path / "parts", "csv")
    run("fit", "parts", "--target", "y", "--model", "tan", "-o", "m")
    result = pd.read_csv(io.StringIO(run("predict", "m", "parts/*.csv", "--keep", "id").out), dtype={"id": str})
    assert result["id"].tolist() == frame["id"].tolist()
    whole = bnens.TANClassifier().fit(frame.drop(columns=["y", "id"]), frame["y"])
    np.testing.assert_allclose(result.filter(like="p_"), whole.predict_proba(frame))
    assert len(json.loads(run("predict", "m", "parts", "--json").out)) == len(frame)
    assert "also an input" in run("predict", "m", "parts", "-o", "parts/part-1.csv", status=2).err


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_rows_that_are_left_out_give_no_level(suffix, tmp_path):
    frame = pd.DataFrame({"word": ["b", "a", None] * 400, "weight": 1, "y": ["p", "q"] * 600})
    frame.loc[5, ["word", "y"]] = ["unlabeled", None]
    frame.loc[700, ["word", "weight", "y"]] = ["weightless", 0, "r"]
    with pytest.warns(ReadingWarning, match="Skipped 1 row"):
        model = fit_files(
            bnens.NaiveBayesClassifier(), write_parts(frame, tmp_path / "parts", suffix), target="y", weight="weight"
        )
    assert model.schema_["word"].levels == ("a", "b")
    assert model.classes_.tolist() == ["p", "q"]

import json
from pathlib import Path

import pandas as pd
import pytest

import bnens
from bnens.exceptions import DataError, ReadingWarning
from bnens.io import read_table

TABLE = pd.DataFrame({"n": range(6), "year": 2020, "k": ["007", "007", "a b", "a b", "c", "c"]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_parquet("out", partition_cols=["year", "k"])
    for name in ("_SUCCESS", "._SUCCESS.crc", "_common_metadata", "year=2020/k=c/_committed_1"):
        Path("out", name).touch()


@pytest.mark.parametrize(
    "pattern", ["out", "out/*", "out/year=*", "out/*/k=*", "out/*/*/*.parquet", "out/*/*/*", "out/**"]
)
def test_a_partitioned_folder_however_it_is_named(pattern):
    pd.testing.assert_frame_equal(read_table(pattern), TABLE)


@pytest.mark.parametrize("pattern", ["out/*", "out/*/k=*", "out/*/*/*.parquet", "out/*/*/*"])
def test_a_glob_that_the_shell_expanded(pattern):
    pd.testing.assert_frame_equal(read_table(sorted(Path().glob(pattern))), TABLE)


def test_one_partition_gives_its_column_only_to_a_model():
    assert list(read_table("out/year=2020/k=c")) == ["n"]
    schema = bnens.Schema.learn(TABLE[["k"]], [0, 1] * 3)
    assert read_table("out/year=2020/k=c", schema=schema)["k"].tolist() == ["c", "c"]


def test_a_folder_of_text_files_is_read_in_natural_order():
    Path("parts").mkdir()
    for number in (10, 2):
        Path(f"parts/part-{number}.csv").write_text(f"n\n{number}\n")
    Path("parts/README").write_text("About these files")
    with pytest.warns(ReadingWarning, match="Skipped 'README'"):
        assert read_table("parts")["n"].tolist() == [2, 10]


def write_lake(log_name, lines):
    Path("lake", log_name).parent.mkdir(parents=True)
    Path("lake", log_name).write_text("\n".join(map(json.dumps, lines)))
    for name in ("old", "new"):
        TABLE.to_parquet(f"lake/{name}.parquet")


ADDED = [{"add": {"path": "old.parquet"}}, {"add": {"path": "new.parquet"}}]
DELTA_LOG = "_delta_log/00000000000000000000.json"


@pytest.mark.parametrize("paths", ["lake", "lake/*", "lake/*.parquet", ["lake/old.parquet", "lake/new.parquet"]])
@pytest.mark.parametrize(
    ("log_name", "lines", "kind"),
    [
        (DELTA_LOG, [*ADDED, {"remove": {"path": "old.parquet"}}], "Delta Lake"),
        (DELTA_LOG, [ADDED[0], {"add": {"path": "new.parquet", "deletionVector": {"cardinality": 1}}}], "Delta Lake"),
        ("metadata/v2.metadata.json", [{"snapshots": [{"summary": {"operation": "overwrite"}}]}], "Iceberg"),
        (".hoodie/hoodie.properties", [], "Hudi"),
    ],
)
@pytest.mark.filterwarnings("ignore::bnens.exceptions.ReadingWarning")
def test_a_lake_with_outdated_rows_is_refused_by_name(log_name, lines, kind, paths):
    write_lake(log_name, lines)
    with pytest.raises(DataError, match=kind):
        read_table(paths)


def test_a_delta_table_that_only_grew_is_read():
    write_lake(DELTA_LOG, ADDED)
    assert len(read_table("lake")) == len(read_table("lake/*")) == 2 * len(TABLE)

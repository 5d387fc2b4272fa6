import json
from pathlib import Path

import pandas as pd
import pytest

import bnens
from bnens.exceptions import DataError, ReadingWarning
from bnens.io import iter_table, read_table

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


ADDED = [{"add": {"path": f"{name}.parquet"}} for name in ("old", "new", "lost")]


@pytest.mark.parametrize("paths", ["lake", "lake/*", "lake/*.parquet", ["lake/old.parquet", "lake/new.parquet"]])
@pytest.mark.parametrize(
    ("log_name", "lines", "kind"),
    [
        ("_delta_log/00000000000000000000.json", ADDED, "Delta Lake.*DeltaTable"),
        ("metadata/v2.metadata.json", [{"snapshots": [{"summary": {"operation": "append"}}]}], "Iceberg.*pyiceberg"),
        ("_committed_2", [{"added": ["new.parquet"], "removed": ["old.parquet"]}], "retired parts"),
        ("_spark_metadata/0", [], "Spark stream"),
        (".hoodie/hoodie.properties", [], "Hudi"),
    ],
)
@pytest.mark.filterwarnings("ignore::bnens.exceptions.ReadingWarning")
def test_a_table_with_a_log_is_refused_with_how_to_export_it(log_name, lines, kind, paths):
    write_lake(log_name, lines)
    with pytest.raises(DataError, match=kind):
        read_table(paths)


def test_a_commit_whose_retired_parts_are_gone_is_no_obstacle():
    write_lake("_committed_2", [{"added": ["old.parquet", "new.parquet"], "removed": ["older.parquet"]}])
    assert len(read_table("lake")) == len(read_table("lake/*")) == 2 * len(TABLE)


def test_the_part_of_a_write_that_was_never_committed_is_refused():
    write_lake("_started_7", [])
    TABLE.to_parquet("lake/part-0-tid-7-a.parquet")
    with pytest.raises(DataError, match="retired parts"):
        read_table("lake")
    Path("lake/_committed_7").touch()
    assert len(read_table("lake")) == 3 * len(TABLE)


def write_numbers(**files):
    for number, name in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"n": [int(number[1:])]}).to_csv(name, index=False)


@pytest.mark.filterwarnings("error")
def test_linked_folders_and_compressed_files_are_read():
    write_numbers(n1="parts/a.csv", n2="parts/b.csv.xz", n3="parts/c.csv.zip", n4="elsewhere/d.csv")
    Path("parts/more").symlink_to("../elsewhere")
    assert read_table("parts")["n"].tolist() == pd.concat(iter_table("parts"))["n"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("name", ["b.csv.7z", "b.txt", "_b.csv", "a.csv.gz", "all.zip", "notes.json"])
def test_a_file_that_is_not_read_is_named(name):
    write_numbers(n1="parts/a.csv", n2=f"parts/{name}")
    with pytest.warns(ReadingWarning, match=f"Skipped '{name}' in parts"):
        assert read_table("parts")["n"].tolist() == [1]


@pytest.mark.parametrize("target", ["nowhere", "a.csv", "."])
def test_a_link_that_adds_no_rows_is_named(target):
    write_numbers(n1="parts/a.csv")
    Path("parts/link.csv").symlink_to(target)
    with pytest.warns(ReadingWarning, match="Skipped 'link.csv"):
        assert read_table("parts")["n"].tolist() == [1]


@pytest.mark.filterwarnings("error")
def test_parquet_files_need_no_extension():
    for number, file in enumerate(sorted(Path("out").rglob("*.parquet"))):
        file.rename(file.with_name(f"00000{number}_0"))
    pd.testing.assert_frame_equal(read_table("out"), TABLE)


def test_a_folder_of_json_parts_is_read():
    Path("parts").mkdir()
    for number in range(2):
        Path(f"parts/part-{number}.json").write_text(f'{{"n": {number}}}\n')
    assert read_table("parts")["n"].tolist() == [0, 1]

import errno
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnens
from tests.helpers import ROOT


@pytest.fixture
def table(run):
    random = np.random.default_rng(0)
    y = random.integers(2, size=120)
    frame = pd.DataFrame({"size": np.round(random.normal(3 * y), 2), "grade": y + random.integers(2, size=120)})
    frame = frame.assign(flag=random.random(120) < 0.2 + 0.6 * y, y=np.array(["=1+1", "no"])[y])
    frame.to_csv("t.csv", index=False)
    run("fit", "t.csv", "--model", "nb", "--categorical", "grade", "-o", "m")
    return frame


def test_columns_that_cannot_help_are_dropped_with_a_notice(run, table):
    extra = {
        "customer_id": range(500, 620),
        "email": [f"p{i}@example.org" for i in range(120)],
        "comment": [f"this is remark {i} of many" for i in range(120)],
        "blank": None,
        "day": pd.date_range("2024-01-01", periods=120),
    }
    table.assign(**extra).to_csv("wide.csv")
    captured = run("fit", "wide.csv", "--target", "Y", "--model", "aode", "-o", "m", "--json")
    dropped = {"customer_id": "an identifier", "email": "an identifier", "comment": "free text", "blank": "empty"}
    assert json.loads(captured.out)["dropped"] == dropped
    assert all(word in captured.err for word in ("saved index", "'email'", "dates in 'day'", "'Y' to mean"))
    assert bnens.load("m").schema_.features == ("size", "grade", "flag", "day")
    run("fit", "wide.csv", "--target", "y", "--model", "nb", "-o", "m", "--numeric", "customer_id", "--ignore", "day")
    assert bnens.load("m").schema_.features == ("size", "grade", "flag", "customer_id", "comment")


def test_the_schema_decides_at_prediction(run, table):
    other = pd.DataFrame({"junk": "1,2;x", "FLAG ": table["flag"].map({True: "TRUE", False: "false"})})
    other.assign(grade=table["grade"] * 1.0, size=table["size"]).to_csv("o.csv", index=False, sep=";", decimal=",")
    table.astype({"grade": str}).to_parquet("o.parquet")
    expected = run("predict", "m", "t.csv").out
    assert run("predict", "m", "o.csv").out == run("predict", "m", "o.parquet").out == expected


def test_rows_match_one_for_one(run, table):
    Path("new.csv").write_text("id,size,grade,flag\n007,1,1,true\n,,,\n\n=A1,,,\n1.50,1,1,true\n")
    result = pd.read_csv(io.StringIO(run("predict", "m", "new.csv", "--keep", "id").out), dtype=str).fillna("")
    assert result["id"].tolist() == ["007", "", "'=A1", "1.50"]
    assert set(result["prediction"]) <= {"'=1+1", "no"}
    run("fit", "t.csv", "--ignore", "grade", "--ignore", "flag", "--model", "nb", "-o", "one")
    Path("one.csv").write_text("size\n1.5\n\n2.5\n")
    assert len(run("predict", "one", "one.csv").out.splitlines()) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit t.csv --target flg -o x", "Did you mean 'flag'"),
        ("fit t.csv --target size -o x", "continuous"),
        ("fit same.csv -o x", "only one class"),
        ("predict m same.csv", "no column 'grade', 'flag'"),
        ("predict m t.csv --keep idd", "--keep names 'idd'"),
        ("predict m t.csv -o ./t.csv", "also an input"),
        ("fit *.csv -o t.csv", "also an input"),
        ("fit t.csv --sheet 1 -o x", "Excel"),
        ("fit t.csv --header 500 -o x", "line 500"),
    ],
)
def test_errors_name_the_cause(arguments, message, run, table):
    Path("same.csv").write_text("size,y\n1,a\n2,a\n")
    error = run(*arguments.split(), status=2).err
    assert message in error
    assert "Traceback" not in error


def test_rows_without_a_label_are_skipped(run, table):
    table.assign(y=np.where(table.index < 5, np.nan, table.index % 2)).to_csv("gaps.csv", index=False)
    assert "Skipped 5 rows with no 'y'" in run("fit", "gaps.csv", "--model", "nb", "-o", "m").err
    assert repr(bnens.load("m").schema_.classes) == "(0, 1)"


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("command", ["fit t.csv --model nb", "predict m t.csv", "export m"])
def test_a_failed_write_leaves_the_earlier_file(command, fault, run, table, monkeypatch):
    def fail(descriptor):
        raise fault

    Path("out.bif").write_text("earlier")
    before = sorted(Path().iterdir())
    monkeypatch.setattr(os, "fsync", fail)
    run(*command.split(), "-o", "out.bif", status=2 if isinstance(fault, OSError) else 130)
    assert (Path("out.bif").read_text(), sorted(Path().iterdir())) == ("earlier", before)


def test_a_first_run_with_nowhere_to_cache(run, table, tmp_path):
    """Files where the cache's folders would be stand for a read-only installation, even for root."""
    shutil.copytree(ROOT / "bnens", "site/bnens", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path.parent for path in Path("site").rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "t.csv" / "below"))
    command, environment = [sys.executable, "-m", "bnens", "predict", "m", "t.csv"], {**blocked, "PYTHONPATH": "site"}
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    assert done.stdout == run("predict", "m", "t.csv").out
    assert done.stderr.count("Compiling") == 1


def test_files_with_no_header_and_the_class_first(run, table):
    table[["y", "size", "grade"]].to_csv("t.data", header=False, index=False)
    table[["size", "grade"]].to_csv("new.data", header=False, index=False)
    run("fit", "t.data", "--target", "column_1", "--model", "nb", "-o", "m")
    assert run("predict", "m", "new.data").out == run("predict", "m", "t.data").out


def test_a_level_that_looks_missing_is_remembered(run, table):
    table.assign(grade=np.where(table["y"] == "no", "N/A", "high")).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--not-missing", "N/A", "--ignore", "size", "--model", "nb", "-o", "m")
    assert run("predict", "m", "t.csv").out.count("\nno,") == (table["y"] == "no").sum()


def test_a_parquet_index_is_not_the_target(run, table):
    table.set_index("grade").to_parquet("t.parquet")
    assert "last column, 'y'" in run("fit", "t.parquet", "--model", "nb", "-o", "m").err


def test_piped_output_is_utf_8_in_any_locale(run, table):
    table.assign(y=table["y"].replace("no", "né")).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--model", "nb", "-o", "m")
    command, narrow = [sys.executable, "-m", "bnens", "predict", "m", "t.csv"], {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, env=os.environ | narrow | {"PYTHONPATH": str(ROOT)}, capture_output=True, check=True)
    assert "p_né" in done.stdout.decode()


def test_a_built_in_models_name_is_no_path(run, table):
    Path("nb").mkdir()
    run("fit", "t.csv", "--model", "nb", "-o", "m")
    for _ in range(2):
        run("fit", "t.csv", "--model", "tan", "-o", "tan")
    assert isinstance(bnens.load("tan"), bnens.TANClassifier)


@pytest.mark.filterwarnings("default::bnens.exceptions.UnseenCategoryWarning")
def test_case_can_be_kept_at_prediction(run):
    Path("t.csv").write_text("unit,y\n" + "mW,a\nkW,b\n" * 5)
    Path("new.csv").write_text("unit\nMW\n")
    run("fit", "t.csv", "--model", "nb", "-o", "m")
    assert "give --case keep" in run("predict", "m", "new.csv").err
    kept = run("predict", "m", "new.csv", "--case", "keep")
    assert "unknown, such as 'MW'" in kept.err
    assert kept.out.endswith("0.5,0.5\n")

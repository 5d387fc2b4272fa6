"""Where a file could mean two things, the reader says what it took, or refuses, and an option settles it."""

import warnings
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens.exceptions import DataError
from bnens.io import read_table


@pytest.fixture
def read(tmp_path):
    """The first column of a file, and the notices."""

    def read(cells, mark=",", header="x", **options):
        lines = [f"{header}{mark}y", *(f'"{cell}"{mark}{"ab"[i % 2]}' for i, cell in enumerate(cells))]
        (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
        with warnings.catch_warnings(record=True, action="always") as caught:
            column = read_table(tmp_path / "t.csv", **{"header": 1, **options}).iloc[:, 0]
        return [None if pd.isna(cell) else cell for cell in column], " ".join(str(notice.message) for notice in caught)

    return read


DAY = pd.Timestamp
LAST_DAY = datetime(9999, 12, 31)


@pytest.mark.parametrize(
    ("cells", "options", "values", "notice"),
    [
        (["NA", "FR", "US"], {}, ["NA", "FR", "US"], "missing=['NA']"),
        (["NA", "FR", "US"], {"missing": "NA"}, [None, "FR", "US"], ""),
        (["NA", "red", "blue"], {}, [None, "red", "blue"], "not_missing=['NA']"),
        (["NA", "red", "blue"], {"not_missing": "NA"}, ["NA", "red", "blue"], ""),
        (["None", "Some", "?"], {}, ["None", "Some", None], ""),
        (["-", "+"], {}, ["-", "+"], ""),
        (["None", "1", "2"], {}, [None, 1, 2], "not_missing=['None']"),
        (["-999", "-999.0", "2"], {"missing": [-999]}, [None, None, 2], ""),
        (["007", "12"], {}, ["007", "12"], "`numeric"),
        (["007", "12"], {"numeric": "x"}, [7, 12], ""),
        (["007", "1.5"], {}, [7, 1.5], ""),
        (
            ["12345678901234567890", "12345678901234567891"],
            {},
            ["12345678901234567890", "12345678901234567891"],
            "codes",
        ),
        (["1.1", "1.10"], {"categorical": "x"}, ["1.1", "1.10"], ""),
        (["2", "4", "more"], {}, ["2", "4", "more"], ""),
        (["12.5%", "100%"], {}, [0.125, 1], "100% as 1"),
        (["(5)", "\N{MINUS SIGN}2", "-$3", "1.5-"], {}, [-5, -2, -3, -1.5], ""),
        (["rich", "rich", "rich."], {}, ["rich"] * 3, "case='keep'"),
        (["1,234", "12"], {}, [1234, 12], "decimal=','"),
        (["1,234", "12"], {"decimal": ","}, [1.234, 12], ""),
        (["1,234", "0,5"], {"mark": ";"}, [1.234, 0.5], "decimal marks"),
        (["1.234", "12"], {"mark": ";", "decimal": ","}, [1234, 12], ""),
        (["red", "red", "Red"], {}, ["red"] * 3, "case='keep'"),
        (["red", "red", "Red"], {"case": "keep"}, ["red", "red", "Red"], ""),
        (["AA", "Aa", "aa"], {}, ["AA", "Aa", "aa"], "case='merge'"),
        (["A", "A", "a"], {"case": "merge"}, ["A"] * 3, "'a' as 'A'"),
        (["y", "y", "Y", "n"], {}, ["y", "y", "y", "n"], "'Y' as 'y'"),
        (["01/02/2024", "13/02/2024"], {}, [DAY("2024-02-01"), DAY("2024-02-13")], ""),
        (["01/02/2024 1:30 PM"], {"dates": "month-first"}, [DAY("2024-01-02 13:30")], ""),
        (["2024-01-02T01:00+01:00", "2024-01-02"], {}, [DAY("2024-01-02")] * 2, ""),
        (["2020-01-01 10:00:00+00", "2020-01-01 05:00:00.0-05"], {}, [DAY("2020-01-01 10:00")] * 2, ""),
        (["2020-01-01", "9999-12-31", "0001-01-01"], {}, [DAY("2020-01-01"), LAST_DAY, datetime(1, 1, 1)], ""),
        (["31.12.9999", "31-Dec-9999", "12/31/9999", "12-31-9999"], {}, [LAST_DAY] * 4, ""),
        (["9999-12-31", "2020-01-01 00:00:00.000000001"], {}, [LAST_DAY, DAY("2020-01-01")], ""),
        (["1st Sept. 2020", "September 1st, 2020", "1-SEP-20"], {}, [DAY("2020-09-01")] * 3, "two-digit years"),
        (["4711-2-3", "1.2.3456"], {}, ["4711-2-3", "1.2.3456"], ""),
        (["2020-01-01", "2020-01-02", "soon"], {}, ["2020-01-01", "2020-01-02", "soon"], "among its dates"),
        (["1", "1-", "2", "2-"], {}, [1, -1, 2, -2], "categorical=['x']"),
        (["(1)", "(2)"], {}, [-1, -2], "categorical=['x']"),
        (["1", "1-", "2", "2-"], {"categorical": "x"}, ["1", "1-", "2", "2-"], ""),
        (["1", "1-"], {"numeric": "x"}, [1, -1], ""),
        (["1.5", "#DIV/0!", "2"], {}, [1.5, None, 2], "'#DIV/0!', the mark of a formula that failed"),
        (["red", "#REF!"], {"not_missing": "#REF!"}, ["red", "#REF!"], ""),
    ],
)
def test_what_cells_mean(cells, options, values, notice, read):
    found, notices = read(cells, **options)
    assert found == values
    assert notice in notices if notice else not notices


MANY = [f"{i}.5" for i in range(30)]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([*MANY, "unknown", "7", "ask"], {}, "'unknown' in line 32, 'ask' in line 34.*`missing"),
        ([*MANY, "1,5"], {}, "'1,5' in line 32"),
        (["1.234", "2.345"], {"mark": ";"}, "decimals or thousands.*line 2.*`decimal"),
        (["1,234", "2"], {"mark": "\t"}, "decimals or thousands"),
        (["01/02/2024"], {}, "dates='day-first'"),
        (["13/02/2024", "02/13/2024"], {}, "'02/13/2024' in line 3"),
        (["2024-02-30", "2024-02-01"], {}, "'2024-02-30' in line 2"),
        (["1", "-inf"], {}, "infinity: '-inf' in line 3"),
        (["1", "1e999"], {}, "too large.*line 3"),
        ([*(f"${cell}" for cell in MANY), "€3"], {}, r"mixes '\$', '€'"),
        (["1"], {"categorical": "xx"}, "'xx', which is not a column. Did you mean 'x'"),
    ],
)
def test_what_is_refused(cells, options, message, read):
    with pytest.raises(DataError, match=message):
        read(cells, **options)


@pytest.mark.filterwarnings("ignore::bnens.exceptions.ReadingWarning")
def test_a_saved_model_remembers_how_its_file_was_written(tmp_path):
    (tmp_path / "train.csv").write_text("size;day;y\n0,5;13/01/2024;a\n-999;01/01/2024;b\n2,5;02/01/2024;a\n")
    (tmp_path / "new.csv").write_text("DAY;size\n01/02/2024;1,250\n01/03/2024;-999\n")
    X = read_table(tmp_path / "train.csv", missing=-999)
    bnens.save(bnens.NaiveBayesClassifier().fit(X.drop(columns="y"), X["y"]), tmp_path / "m")
    new = read_table(tmp_path / "new.csv", schema=bnens.load(tmp_path / "m").schema_)
    assert new["size"].fillna(0).tolist() == [1.25, 0]
    assert new["day"].tolist() == [DAY("2024-02-01"), DAY("2024-03-01")]


def test_another_unit_is_refused(read, tmp_path):
    (tmp_path / "train.csv").write_text("x\n1 kg\n2 kg\n")
    schema = bnens.Schema.learn(read_table(tmp_path / "train.csv"), [0, 1])
    assert read(["5 kg", "6"], schema=schema) == ([5, 6], "")
    with pytest.raises(DataError, match="in 'g', but the model was fitted on 'kg'"):
        read(["5000 g"], schema=schema)


def test_a_models_levels_keep_their_case(read):
    schema = bnens.Schema.learn(pd.DataFrame({"x": ["mW", "kW"]}), [0, 1])
    assert read(["MW", "kW "], schema=schema, case="keep") == (["MW", "kW"], "")
    assert read(["MW"], schema=schema, case="merge") == (["mW"], "")
    values, notices = read(["MW"], schema=schema)
    assert values == ["mW"]
    assert "read 'MW' as 'mW'" in notices


def test_a_numeric_feature_says_how_it_read_doubtful_cells(read):
    schema = bnens.Schema.learn(pd.DataFrame({"x": [1.5, 2.5]}), [0, 1])
    values, notices = read(["1-", "#VALUE!"], schema=schema)
    assert values == [-1, None]
    assert "'1-'" in notices
    assert "'#VALUE!'" in notices


@pytest.mark.parametrize(
    ("levels", "cells", "values"),
    [
        (["2.5", "3.0rc"], ["2.50", "2.5", "2,5", "25e-1", "3.0RC"], ["2.50", "2.5", "2,5", "25e-1", "3.0rc"]),
        (["007", "A12"], ["7", "007"], ["7", "007"]),
        (["2", "4", "more"], ["2.0", "04"], ["2", "04"]),
        (["0.5", "1.5"], ["0.50"], ["0.5"]),
        ([2.5, 3], ["2.50", "3.0"], [2.5, 3]),
    ],
)
def test_levels_that_are_text_are_not_matched_as_numbers(levels, cells, values, read):
    schema = bnens.Schema.learn(pd.DataFrame({"x": levels}), np.arange(len(levels)) % 2, categorical_features="all")
    assert read(cells, schema=schema)[0] == values


def test_a_stored_number_finds_its_level_among_text(tmp_path):
    schema = bnens.Schema.learn(pd.DataFrame({"x": ["0.1", "0.7", "none given"]}), [0, 1, 0])
    pd.DataFrame({"x": [0.7, 0.1]}, dtype="float32").to_parquet(tmp_path / "t.parquet")
    assert schema.encode(read_table(tmp_path / "t.parquet", schema=schema)).codes.ravel().tolist() == [1, 0]

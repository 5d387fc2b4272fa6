"""Where a file could mean two things, the reader says what it took, or refuses, and an option settles it."""

import io
import re
import sys
import warnings

import openpyxl
import pandas as pd
import pytest

import bnens
from bnens.exceptions import DataError, ParameterError, ReadingWarning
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


@pytest.mark.parametrize(
    ("cells", "options", "values", "notice"),
    [
        (["NA", "FR", "US"], {}, ["NA", "FR", "US"], "--missing NA"),
        (["NA", "FR", "US"], {"missing": "NA"}, [None, "FR", "US"], ""),
        (["NA", "red", "blue"], {}, [None, "red", "blue"], "--not-missing=NA"),
        (["NA", "red", "blue"], {"not_missing": "NA"}, ["NA", "red", "blue"], ""),
        (["None", "Some", "?"], {}, ["None", "Some", None], ""),
        (["-", "+"], {}, ["-", "+"], ""),
        (["None", "1", "2"], {}, [None, 1, 2], "--not-missing=None"),
        (["-999", "-999.0", "2"], {"missing": [-999]}, [None, None, 2], ""),
        (["007", "12"], {}, ["007", "12"], "--numeric"),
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
        (["rich", "rich", "rich."], {}, ["rich"] * 3, "--case keep"),
        (["1,234", "12"], {}, [1234, 12], "--decimal ,"),
        (["1,234", "12"], {"decimal": ","}, [1.234, 12], ""),
        (["1,234", "0,5"], {"mark": ";"}, [1.234, 0.5], "decimal marks"),
        (["1.234", "12"], {"mark": ";", "decimal": ","}, [1234, 12], ""),
        (["red", "red", "Red"], {}, ["red"] * 3, "--case keep"),
        (["red", "red", "Red"], {"case": "keep"}, ["red", "red", "Red"], ""),
        (["AA", "Aa", "aa"], {}, ["AA", "Aa", "aa"], "--case merge"),
        (["A", "A", "a"], {"case": "merge"}, ["A"] * 3, "'a' as 'A'"),
        (["y", "y", "Y", "n"], {}, ["y", "y", "y", "n"], "'Y' as 'y'"),
        (["01/02/2024", "13/02/2024"], {}, [DAY("2024-02-01"), DAY("2024-02-13")], ""),
        (["01/02/2024 1:30 PM"], {"dates": "month-first"}, [DAY("2024-01-02 13:30")], ""),
        (["2024-01-02T01:00+01:00", "2024-01-02"], {}, [DAY("2024-01-02")] * 2, ""),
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
        ([*MANY, "unknown", "7", "ask"], {}, "'unknown' in line 32, 'ask' in line 34.*--missing"),
        ([*MANY, "1,5"], {}, "'1,5' in line 32"),
        (["1.234", "2.345"], {"mark": ";"}, "decimals or thousands.*line 2.*--decimal"),
        (["1,234", "2"], {"mark": "\t"}, "decimals or thousands"),
        (["01/02/2024"], {}, "--dates day-first"),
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


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n\n", "is empty"),
        (b"a,b\n,\n", "no rows"),
        (b"a,b,a \n1,2,3\n", "named 'a'"),
        (b"a,b,c\n1,2,3\n\n4,5,6\n7,8\n", "line 5: it has 2 fields where the header has 3"),
        (b'a,b\n1,x\n2,"y\n3,z\n4,z\n', "line 3: a quote is not closed"),
        (b'a,b\n1,x\n2,"y\n3,z\n4,"z\n5,x\n', "line 3: a quote is not closed"),
        (b"a,b\n1,\xc3\xa9\n2,\xe9\n", "mixes UTF-8"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (b"\x1f\x8b\x08\0\0\0", "cut short"),
        (b"PK\x03\x04 and no more", "not an Excel workbook"),
        (b'{"a": 1}\n{"a": 2, "a": 3}\n', "line 2: the key 'a' is there twice"),
        (b'{"a": 1}\n{"a": \n', "line 2"),
    ],
)
def test_broken_files(content, message, tmp_path):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_table(tmp_path / "t")


@pytest.mark.parametrize(
    "options", [{"sep": ";"}, {"decimal": ";"}, {"header": 0}, {"encoding": "hex"}, {"delimiter": "::"}]
)
def test_bad_options(options):
    with pytest.raises(ParameterError, match=re.escape(*options)):
        read_table("absent.csv", **options)


def test_sheets(tmp_path):
    book = openpyxl.Workbook()
    for sheet, value in ((book.active, 1), (book.create_sheet("Second"), 7)):
        sheet.append(["a", "b"])
        sheet.append([value, "x"])
    sheet["A2"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match=r"'Sheet', 'Second'.*--sheet"):
        read_table(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", sheet=1).loc[0, "a"] == 1
    assert read_table(tmp_path / "t.xlsx", sheet="Second", categorical="a").loc[0, "a"] == "007"


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("a;b\n1;é\n".encode("utf-16"))))
    assert read_table("-").to_dict("list") == {"a": [1], "b": ["é"]}


@pytest.mark.filterwarnings("ignore::bnens.exceptions.ReadingWarning")
def test_a_saved_model_remembers_how_its_file_was_written(tmp_path):
    (tmp_path / "train.csv").write_text("size;day;y\n0,5;13/01/2024;a\n-999;01/01/2024;b\n2,5;02/01/2024;a\n")
    (tmp_path / "new.csv").write_text("DAY;size\n01/02/2024;1,250\n01/03/2024;-999\n")
    X = read_table(tmp_path / "train.csv", missing=-999)
    bnens.save(bnens.NaiveBayesClassifier().fit(X.drop(columns="y"), X["y"]), tmp_path / "m")
    new = read_table(tmp_path / "new.csv", schema=bnens.load(tmp_path / "m").schema_)
    assert new["size"].fillna(0).tolist() == [1.25, 0]
    assert new["day"].tolist() == [DAY("2024-02-01"), DAY("2024-03-01")]


@pytest.mark.filterwarnings("ignore::bnens.exceptions.ReadingWarning")
@pytest.mark.parametrize(
    ("lines", "names"),
    [
        (["Shops, 2024", "", "c,y", *["blue,no", "red,yes"] * 4], ["c", "y"]),
        (["rare,5,7", *["a,1,2", "b,3,4"] * 9], ["column_1", "column_2", "column_3"]),
        (["0,1,1", "1,1,1", "0,0,1"], ["column_1", "column_2", "column_3"]),
        ([",0,1", "0,1.5,2.5", "1,3.5,4.5"], ["0", "1"]),
        (["country,2020,2021", "Peru,1,2", "Chad,3,4"], ["country", "2020", "2021"]),
        (["c,y", "a,u", "b,v", "c,y", "a,u", "b,v"], ["c", "y"]),
        (["home city", "New York", "San Diego"], ["home city"]),
    ],
)
def test_finding_the_header(lines, names, tmp_path):
    (tmp_path / "t.csv").write_text("\n".join(lines))
    assert list(read_table(tmp_path / "t.csv")) == names


def test_another_unit_is_refused(read, tmp_path):
    (tmp_path / "train.csv").write_text("x\n1 kg\n2 kg\n")
    schema = bnens.Schema.learn(read_table(tmp_path / "train.csv"), [0, 1])
    assert read(["5 kg", "6"], schema=schema) == ([5, 6], "")
    with pytest.raises(DataError, match="in 'g', but the model was fitted on 'kg'"):
        read(["5000 g"], schema=schema)


def test_a_doubtful_header_gets_a_notice(tmp_path):
    (tmp_path / "t.data").write_text("5.1,unknown,a\n" + "4.9,3,a\n6.2,2,b\n" * 4)
    with pytest.warns(ReadingWarning, match="--no-header"):
        read_table(tmp_path / "t.data")

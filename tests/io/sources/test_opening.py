"""Files that are broken or doubtful as a whole, and the options that open them."""

import io
import re
import sys

import openpyxl
import pytest

from bnens.exceptions import DataError, ParameterError, ReadingWarning
from bnens.io import read_table


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n\n", "is empty"),
        (b"a,b\n,\n", "no rows"),
        (b"a,b,c\n1,2,3\n\n4,5,6\n7,8\n", "line 5: it has 2 fields where the header has 3"),
        (b'a,b\n1,x\n2,"y\n3,z\n4,z\n', "line 3: a quote is not closed"),
        (b'a,b\n1,x\n2,"y\n3,z\n4,"z\n5,x\n', "line 3: a quote is not closed"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (b"PK\x03\x04 and no more", "not an Excel workbook"),
        (b'{"a": 1}\n{"a": 2, "a": 3}\n', "line 2: the key 'a' is there twice"),
        (b'{"a": 1}\n{"a": \n', "line 2"),
        (b'[{"a": 1},\n{"a": ', "JSON array.*line 2"),
        (b'[{"a": 1}, 2]', "item 2 is not an object"),
        (b'{"rows": [{"a": 1}, {"a": 2}]}', "orient='records'"),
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
    with pytest.raises(DataError, match=r"'Sheet', 'Second'.*`sheet"):
        read_table(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", sheet=1).loc[0, "a"] == 1
    assert read_table(tmp_path / "t.xlsx", sheet="Second", categorical="a").loc[0, "a"] == "007"


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("a;b\n1;é\n".encode("utf-16"))))
    assert read_table("-", encoding="utf-16").to_dict("list") == {"a": [1], "b": ["é"]}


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


def test_a_doubtful_header_gets_a_notice(tmp_path):
    (tmp_path / "t.data").write_text("5.1,unknown,a\n" + "4.9,3,a\n6.2,2,b\n" * 4)
    with pytest.warns(ReadingWarning, match="header=False"):
        read_table(tmp_path / "t.data")

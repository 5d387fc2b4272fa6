"""One table, saved in many ways. Each must read as the table itself."""

import csv
import io
import json
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bnens.exceptions import ReadingWarning
from bnens.io import iter_table, read_table

pytestmark = pytest.mark.usefixtures("small_chunks")


def make_table(n_rows=600):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": np.round(random.lognormal(8, 2, n_rows), 2),
            "age": random.integers(18, 80, n_rows),
            "town": random.choice(["Zürich", "São Paulo, SP", 'the "old" town', "Oslo"], n_rows),
            "zip": random.choice(["01234", "98765", "00501"], n_rows),
            "member": random.random(n_rows) < 0.5,
            "joined": pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(2000, size=n_rows), "D"),
            "class": random.choice(["good", "bad"], n_rows),
        }
    )
    table.loc[5::9, "income"], table.loc[7::11, "town"] = np.nan, None
    return table


TABLE = make_table()


def rows(missing="", **formats):
    formats = {"joined": "{:%Y-%m-%d}".format, **formats}
    columns = [[missing if pd.isna(cell) else formats.get(name, str)(cell) for cell in TABLE[name]] for name in TABLE]
    return [list(TABLE.columns), *map(list, zip(*columns, strict=True))]


def text(table=None, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows(table or rows())
    return stream.getvalue()


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def workbook(*sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for cells in sheets:
        sheet = book.create_sheet()
        for row in cells:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


TYPED = [list(TABLE.columns), *TABLE.astype(object).where(TABLE.notna(), None).to_numpy().tolist()]
FORMS = {
    "plain": lambda: text(),
    **{f"delimiter {mark!r}": lambda mark=mark: text(delimiter=mark) for mark in ";\t|"},
    **{f"ending {end!r}": lambda end=end: text(lineterminator=end) for end in ("\r\n", "\r", "\r\r\n", "\n\n")},
    **{name: lambda name=name: text().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    **{
        f"missing {word}": lambda word=word: text(rows(word)) for word in ("?", "NA", "N/A", "NULL", "NaN", "#N/A", " ")
    },
    "no last newline": lambda: text().rstrip(),
    "all quoted": lambda: text(quoting=csv.QUOTE_ALL),
    "stated delimiter": lambda: "sep=;\n" + text(delimiter=";"),
    "decimal commas": lambda: text(rows(income=lambda x: str(x).replace(".", ",")), delimiter=";"),
    "quoted decimal commas": lambda: text(rows(income=german)),
    "thousands": lambda: text(rows(income="{:,.2f}".format)),
    "thousands by points": lambda: text(rows(income=german), delimiter=";"),
    "thousands by spaces": lambda: text(rows(income=lambda x: german(x).replace(".", "\xa0")), delimiter="\t"),
    "dollars": lambda: text(rows(income="${:,.2f}".format)),
    "euros": lambda: text(rows(income=lambda x: f"{german(x)} €"), delimiter=";"),
    "exponents and signs": lambda: text(rows(income="{:+.12E}".format, age="{:.1f}".format)),
    "capital booleans": lambda: text(rows(member=lambda flag: str(flag).upper())),
    **{
        f"dates {form}": lambda form=form: text(rows(joined=lambda day: day.strftime(form)))
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d", "%Y-%m-%dT%H:%M:%SZ")
    },
    "title": lambda: "Our customers\nExported on Monday, by hand\n\n" + text(),
    "padded title": lambda: "Our customers,,,,,,\n,,,,,,\n" + text(),
    "preamble": lambda: "Exported by,Bob,,,,,\nDate,2024-01-01,,,,,\n,,,,,,\n" + text(),
    "aligned by spaces": lambda: "\n".join(
        " ".join('"{}"'.format(cell.replace('"', '""')).rjust(20) for cell in row) + " " for row in rows("?")
    ),
    "index with repeats": lambda: TABLE.set_axis(TABLE.index % 50).to_csv(),
    "two files joined": lambda: "\ufeff" + text(rows()[:20]) + "\ufeff" + text(rows()[:1] + rows()[20:]),
    "decimal commas and exponents": lambda: text(rows(income=german, age="{}0e-1".format), delimiter=";"),
    "comment": lambda: "# made by a script\n" + text(),
    "empty rows": lambda: text([row for full in rows() for row in (full, [""] * 7)]) + "  \n,,\n",
    "empty columns": lambda: text([["", *row[:2], "", *row[2:], "", ""] for row in rows()]),
    "rows end in a delimiter": lambda: text(rows()[:1] + [[*row, ""] for row in rows()[1:]]),
    "header ends in a delimiter": lambda: text([[*rows()[0], ""], *rows()[1:]]),
    "stray spaces": lambda: text([[f" {cell}\xa0 " for cell in row] for row in rows()]),
    "saved index": lambda: TABLE.to_csv(),
    "index saved twice": lambda: TABLE.reset_index(names="Unnamed: 0").to_csv(),
    "row names from R": lambda: text(rows()[:1] + [[i, *row] for i, row in enumerate(rows()[1:], 1)]),
    "joined with an empty line": lambda: text(rows()[:9]) + "\n" + text(rows()[:1] + rows()[9:]),
    "repeated header": lambda: text(rows()[:300] + rows()[:1] + rows()[300:]),
    "slips of case": lambda: text().replace("Oslo", "OSLO", 9).replace("good", "Good", 40).replace("o P", "o  P", 3),
    "json lines": lambda: "\n".join(json.dumps(dict(zip(TABLE, row, strict=True)), default=str) for row in TYPED[1:]),
    "excel": lambda: workbook(TYPED),
    "excel of text": lambda: workbook(rows()),
    "excel with notes and a title": lambda: workbook([["Read me"]], [["Customers"], [], *([None, *r] for r in TYPED)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_reads_as_the_table(form, tmp_path):
    content = FORMS[form]()
    (path := tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
    with warnings.catch_warnings(action="ignore", category=ReadingWarning):
        whole, streamed = read_table(path), pd.concat(iter_table(path))
    for read in (whole, streamed):
        assert list(read.columns) == list(TABLE.columns)
        assert read.astype(object).where(read.notna(), None).to_numpy().tolist() == TYPED[1:]


def test_no_header(tmp_path):
    (tmp_path / "t.data").write_text(text(rows("?")[1:]), encoding="utf-8")
    with pytest.warns(ReadingWarning) as notices:
        read = read_table(tmp_path / "t.data")
    assert "no header" in str(notices[0].message)
    assert read["column_2"].tolist() == TABLE["age"].tolist()


def test_no_header_above_words(tmp_path):
    TABLE[["town", "class"]].to_csv(tmp_path / "t.data", header=False, index=False)
    with pytest.warns(ReadingWarning, match="no header"):
        assert len(read_table(tmp_path / "t.data")) == len(TABLE)


def test_quoted_newlines(tmp_path):
    table = pd.DataFrame({"two\nlines": ["a\nb", "c\r\nd, e", "f"] * 300, "n": range(900)})
    table.to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv").to_dict("list") == table.set_axis(["two lines", "n"], axis=1).to_dict("list")

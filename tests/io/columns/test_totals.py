"""A closing row of totals is dropped, and a row of data that resembles one is kept."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.worksheet.table import Table

import bnens
from bnens.exceptions import ReadingWarning
from bnens.io import iter_table, read_table

pytestmark = pytest.mark.usefixtures("small_chunks")


def shops(n_rows):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "staff": random.integers(1, 40, n_rows),
            "sales": random.lognormal(5, 1, n_rows).round(2),
            "profit": random.normal(0, 9, n_rows).round(1),
            "region": random.choice(["north", "south"], n_rows),
            "open": np.arange(n_rows) % 2,
        }
    )


def closed(frame, cells):
    """The frame with one more row, in which "=" stands for the column's sum."""
    row = [round(frame[name].sum(), 2) if cell == "=" else cell for name, cell in zip(frame, cells, strict=True)]
    return pd.concat([frame.astype(object), pd.DataFrame([row], columns=frame.columns, dtype=object)])


@pytest.mark.parametrize("n_rows", [12, 512, 700])
@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize(
    "cells",
    [
        ["Total", "=", "=", None, None],
        ["=", "=", "=", "Grand total:", "="],
        ["TOTAL", 150.5, None, None, None],
        [None, "=", None, None, None],
        ["=", "=", "=", None, "="],
        ["=", "=", None, "Yhteensä", "="],
    ],
)
def test_a_row_of_totals_is_dropped(cells, style, n_rows, tmp_path):
    path, frame = tmp_path / "t.csv", shops(n_rows)
    text = closed(frame, cells).to_csv(index=False, sep=style.get("sep", ","))
    path.write_text(text.replace(".", style.get("decimal", ".")) + style.get("sep", ",") * 4, encoding="utf-8")
    with pytest.warns(ReadingWarning) as notices:
        whole, streamed = read_table(path), pd.concat(iter_table(path))
    assert any(f"line {n_rows + 2} of {path}, a closing row of totals" in str(n.message) for n in notices)
    assert whole.to_dict("list") == streamed.to_dict("list") == frame.to_dict("list")


@pytest.mark.filterwarnings("ignore::bnens.exceptions.ReadingWarning")
@pytest.mark.parametrize(
    "lines",
    [
        ["firm,staff,y", "Shell,5,a", "BP,7,b", "Eni,9,a", "Total,8,b"],
        ["firm,staff,y", "Shell,5,a", "BP,7,b", "Eni,9,a", "Total,,b"],
        ["sex,n,y", "F,5,1", "Total,7,0", "M,2,1", "Total,14,"],
        ["n,y", "1,a", "2,a", "3,b", "6,b"],
        ["n,y", "1,a", "2,a", "3,b", "6,c"],
        ["n,y", "1,a", "2,a", "3,b", "7,"],
        ["a,b", "1,10", "2,20", "3,30", "6,70"],
        ["a,b,c", "1,1,x", "-1,-1,y", "1,1,x", "1,1,"],
        ["name,n", "Total,"],
    ],
)
def test_a_row_of_data_is_kept(lines, tmp_path):
    (tmp_path / "t.csv").write_text("\n".join(lines))
    assert len(read_table(tmp_path / "t.csv", header=1)) == len(lines) - 1


def test_the_totals_of_an_excel_table_are_dropped(tmp_path):
    frame, book = shops(30), openpyxl.Workbook()
    for row in [list(frame), *frame.to_numpy().tolist(), ["Total", "=SUBTOTAL(109,[sales])"]]:
        book.active.append(row)
    book.active.add_table(Table(displayName="Shops", ref="A1:E32", totalsRowCount=1))
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(ReadingWarning) as notices:
        assert read_table(tmp_path / "t.xlsx").to_dict("list") == frame.to_dict("list")
    assert "row 32" in str(notices[-1].message)


def test_every_verb_leaves_out_the_totals_of_each_file(run):
    for name, frame in (("a.csv", shops(1000)[:500]), ("b.csv", shops(1000)[500:])):
        closed(frame, ["Total", "=", "=", None, "="]).to_csv(name, index=False)
    assert run("fit", "a.csv", "b.csv", "--model", "nb", "-o", "m").err.count("row of totals") == 2
    assert bnens.load("m").counts_.table().tolist() == [500, 500]
    assert len(run("predict", "m", "a.csv").out.splitlines()) == 1 + 500
    assert "row of totals" in run("evaluate", "a.csv", "--model", "nb").err


@pytest.mark.parametrize("n_rows", [12, 510, 511])
@pytest.mark.parametrize("label", ["Total", None])
@pytest.mark.parametrize("footer", ["Source: ONS,,,,", "Average,150.5,0.1,,", "Mean,1,2,,\n,,,,\n* provisional,,,,"])
def test_totals_above_a_footer_are_dropped_with_it(footer, label, n_rows, tmp_path):
    frame = shops(n_rows)
    (tmp_path / "t.csv").write_text(closed(frame, [label, "=", "=", None, None]).to_csv(index=False) + footer)
    with pytest.warns(ReadingWarning, match="a closing row of totals"):
        assert read_table(tmp_path / "t.csv").to_dict("list") == frame.to_dict("list")


def test_rows_that_resemble_a_footer_stay_without_totals(tmp_path):
    (tmp_path / "t.csv").write_text("name,n,y\nAda,1,a\nBo,2,b\nCy,5,a\nMax,8,b\nDi,,")
    assert len(read_table(tmp_path / "t.csv")) == 5

import openpyxl
import pytest

from bnens.exceptions import ReadingWarning
from bnens.io import read_table


def workbook(folder, rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def test_a_cell_merged_down_a_column_gives_each_row_its_value(tmp_path):
    rows = [["region", "n"], ["north", 1], [None, 2], [None, 3], ["south", 4]]
    with pytest.warns(ReadingWarning, match="merged cells 'A2:A4'"):
        assert read_table(workbook(tmp_path, rows, "A2:A4"))["region"].tolist() == ["north"] * 3 + ["south"]


def test_cells_merged_across_columns_get_a_notice(tmp_path):
    rows = [["a", "b", "n"], ["x", "y", 1], ["both", None, 2]]
    with pytest.warns(ReadingWarning, match="merged cells 'A3:B3'.*only the first"):
        assert read_table(workbook(tmp_path, rows, "A3:B3"))["b"].isna().tolist() == [False, True]


def test_a_merged_title_is_only_a_title(tmp_path):
    with pytest.warns(ReadingWarning) as notices:
        read_table(workbook(tmp_path, [["Sales"], ["a", "n"], ["x", 1], ["y", 2]], "A1:B1"))
    assert ["title" in str(notice.message) for notice in notices] == [True]


@pytest.mark.parametrize(("cell", "notice"), [("#DIV/0!", "'#DIV/0!'.*'B3'"), ("=1+1", "'B3'.*no saved value")])
def test_a_formula_without_a_number_is_missing_with_a_notice(cell, notice, tmp_path):
    with pytest.warns(ReadingWarning, match=notice):
        numbers = read_table(workbook(tmp_path, [["a", "n"], ["x", 1], ["y", cell], ["x", 3]]))["n"]
    assert numbers.fillna(0).tolist() == [1, 0, 3]

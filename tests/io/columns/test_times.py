"""Years of two digits, times of day and durations."""

import json
from dataclasses import replace
from datetime import time, timedelta

import openpyxl
import pandas as pd
import pytest
from odf import opendocument, table

import bnens
from bnens._basics.spellings import Spellings
from bnens.exceptions import DataError, ReadingWarning
from bnens.io import iter_table, read_table

pytestmark = [
    pytest.mark.usefixtures("small_chunks"),
    pytest.mark.filterwarnings("ignore::bnens.exceptions.ReadingWarning"),
]


def write(path, cells):
    pd.DataFrame({"x": cells, "y": [i % 2 for i in range(len(cells))]}).to_csv(path, index=False)
    return path


def dates(years, form="13/02/{:02}"):
    return [form.format(year % 100) for year in years]


@pytest.mark.parametrize("form", ["13/02/{:02}", "2/13/{:02} 10:30", "13-Feb-{:02}", "13.02.{:02}", "1st Feb {:02}"])
def test_the_year_55_is_1955(form, tmp_path):
    with pytest.warns(ReadingWarning, match="two-digit years in 'x' as 1955.*1930 to 2029"):
        assert read_table(write(tmp_path / "t.csv", dates([55], form)))["x"].dt.year.tolist() == [1955]


@pytest.mark.parametrize(
    "years",
    [
        [1930],
        [2029],
        [1955, 2010],
        [2026, 2036],
        [1937, 2026],
        range(1931, 2026),
        range(1922, 2006),
        range(1995, 2036),
        range(2024, 2069),
        range(1924, 1970),
    ],
)
def test_a_run_of_years_stays_whole(years, tmp_path):
    years = sorted(list(years) * 9)
    path = write(tmp_path / "t.csv", dates(years))
    assert read_table(path)["x"].dt.year.tolist() == pd.concat(iter_table(path))["x"].dt.year.tolist() == years


@pytest.mark.filterwarnings("error")
def test_four_digits_need_no_notice(tmp_path):
    assert read_table(write(tmp_path / "t.csv", ["13/02/2055", "2012-11-10"]))["x"].dt.year.tolist() == [2055, 2012]


def save_model(cells, folder):
    X = read_table(write(folder / "train.csv", cells))[["x"]]
    bnens.save(bnens.NaiveBayesClassifier().fit(X, X["x"] > X["x"].median()), folder / "m")
    return folder / "m"


def year_read_by(model, short_year, folder):
    return read_table(write(folder / "new.csv", dates([short_year])), schema=bnens.load(model).schema_)["x"][0].year


@pytest.mark.parametrize(("years", "meant"), [(range(2024, 2057), 2045), (range(1940, 2000), 1945)])
@pytest.mark.parametrize("is_short", [True, False])
def test_a_model_reads_a_year_near_those_of_its_training(years, meant, is_short, tmp_path):
    model = save_model(dates(years) if is_short else [f"{year}-02-13" for year in years], tmp_path)
    assert year_read_by(model, 45, tmp_path) == meant


def test_a_model_of_an_earlier_release_keeps_the_rule_it_was_fitted_under(tmp_path):
    spellings = Spellings.of({"missing": [], "decimal": None, "dates": "day-first", "units": [], "case": None})
    schema = replace(bnens.load(save_model(dates(range(1940, 2000)), tmp_path)).schema_, spellings=spellings)
    assert read_table(write(tmp_path / "new.csv", dates([55])), schema=schema)["x"][0].year == 2055


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("1:30", 5400),
        ("13:45:10.25", 49510.25),
        ("12:05 AM", 300),
        ("12:05 pm", 43500),
        ("1:00:00 PM", 46800),
        ("36:00:00", 129600),
        ("-0:30", -1800),
        ("1 days 06:00:00", 108000),
        ("-1 day, 21:00:00", -10800),
    ],
)
def test_a_time_in_text_is_seconds(cell, seconds, tmp_path):
    with pytest.warns(ReadingWarning, match="as seconds"):
        assert read_table(write(tmp_path / "t.csv", [cell, "0:01", ""]))["x"].tolist()[:2] == [seconds, 60]


@pytest.mark.parametrize("cells", [["2:1", "0:0"], ["16:10", "16:9"], ["1:30", "90"]])
def test_other_cells_with_a_colon_stay_text(cells, tmp_path):
    assert read_table(write(tmp_path / "t.csv", cells))["x"].tolist() == cells


def test_times_among_many_plain_numbers_are_refused(tmp_path):
    with pytest.raises(DataError, match="mixes"):
        read_table(write(tmp_path / "t.csv", [*map(str, range(30)), "1:30"]))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_stored_times_and_durations_are_features(suffix, run):
    minutes = range(0, 1440, 7)
    rows = [[time(*divmod(m, 60)), timedelta(minutes=3 * m), "late" if m > 700 else "early"] for m in minutes]
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for row in [["clock", "wait", "y"], *rows]:
            book.active.append(row)
        book.save("t.xlsx")
        assert read_table("t.xlsx")["wait"].tolist() == [180 * m for m in minutes]
    else:
        pd.DataFrame(rows, columns=["clock", "wait", "y"]).to_parquet("t.parquet")
    assert read_table(f"t.{suffix}")["clock"].tolist() == [60 * m for m in minutes]
    for ignored in ("clock", "wait"):
        run("fit", f"t.{suffix}", "--model", "nb", "--ignore", ignored, "-o", "m")
        answers = json.loads(run("predict", "m", f"t.{suffix}", "--json").out)
        assert [answer["prediction"] for answer in answers] == [row[2] for row in rows]


def test_a_duration_in_an_ods_file_may_pass_a_day(tmp_path):
    document, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="Sheet")
    document.spreadsheet.addElement(sheet)
    for duration in ("PT13H45M00S", "PT36H00M05S"):
        sheet.addElement(row := table.TableRow())
        row.addElement(table.TableCell(valuetype="time", timevalue=duration))
    document.save(str(tmp_path / "t.ods"))
    assert read_table(tmp_path / "t.ods", header=False)["column_1"].tolist() == [49500, 129605]


@pytest.mark.parametrize("name", ["born", "DateOfBirth", "patient_dob"])
@pytest.mark.parametrize("years", [[1928, 1935, 1941, 1955], list(range(1920, 1960)), [1955, 1999, 2015]])
def test_nobody_is_born_in_the_future(name, years, tmp_path):
    pd.DataFrame({name: dates(years), "y": 1}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(ReadingWarning, match="in the past"):
        assert read_table(tmp_path / "t.csv")[name].dt.year.tolist() == years

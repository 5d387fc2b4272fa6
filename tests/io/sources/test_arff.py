import shutil
import subprocess
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

from bnens.exceptions import DataError, ReadingWarning
from bnens.io import read_table

ARFF = r"""% a comment
@RELATION 'some things'
@attribute 'the size' REAL % in meters
@attribute color { red, 'dark, blue', "it's", '?', never}
@attribute note string
@attribute day date "yyyy-MM-dd"
@data
1.5, red, 'a\'b', 2020-01-31
?,'dark, blue',"50% off",?
{1 '?', 2 x}
"""


def write(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column.tolist()]


def test_arff(tmp_path):
    frame = read_table(write(tmp_path, ARFF, "t.arff"))
    assert cells(frame["the size"]) == [1.5, None, 0]
    assert cells(frame["color"]) == ["red", "dark, blue", "?"]
    assert list(frame["color"].cat.categories) == ["red", "dark, blue", "it's", "?", "never"]
    assert cells(frame["note"]) == ["a'b", "50% off", "x"]
    assert cells(frame["day"]) == [pd.Timestamp("2020-01-31"), None, None]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,green,x,?", "'color' is 'green'"),
        ("1,red", "2 values for 4"),
        ("1,red,'x,?", "quote"),
        ("x,red,x,?", "a finite number"),
    ],
)
def test_bad_arff_names_the_line(row, message, tmp_path):
    with pytest.raises(DataError, match=f"line 11: .*{message}"):
        read_table(write(tmp_path, ARFF + row, "t.arff"))


HEADER = "@relation r\n@attribute n numeric\n@attribute y {cup,mug}\n@data\n"
SEPARATED = ["1,cup,", "1,,cup", ",1,cup", "1\tcup", "1 ,\tcup , ,", "{0 1 1 cup}", "{0,1,1,cup},", "{0 1,1 cup,}"]
WEIGHTED = ["1,cup,{9}", "1,cup,{9},", "1,cup {9}", "1 cup { 9 }", "{0 1},{9}"]
DATES = [
    ("M/d/yyyy H:mm", "1/2/2020 3:04", "2020-01-02 03:04"),
    ("M/d/yy", "1/2/2020", "2020-01-02"),
    ("d.M.y", "2.1.20", "2020-01-02"),
    ("EEE MMM dd HH:mm:ss zzz yyyy", "Thu Jan 02 03:04:05 CET 2020", "2020-01-02 02:04:05"),
    ("EEE, d MMM yyyy h:m:s a Z", "Thursday, 2 January 2020 3:4:5 pm -0700", "2020-01-02 22:04:05"),
    ("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2020-01-02T03:04:05.6+01:00", "2020-01-02 02:04:05.006"),
    ("yyyy-DDD kk", "2020-060 24", "2020-02-29"),
    ("yyyyMMddHHmm", "202001020304", "2020-01-02 03:04"),
    ("hh 'o''clock'", "12 o'clock", "1970-01-01"),
    ("yyyy-MM-dd G K:mm a z", "2020-01-02 AD 0:04 PM GMT+02:00", "2020-01-02 10:04"),
    ("yyyy-MM-dd", "9999-12-31", "9999-12-31"),
]


@pytest.mark.parametrize("row", SEPARATED)
def test_commas_and_spaces_are_one_separator(row, tmp_path):
    assert read_table(write(tmp_path, HEADER + row, "t.arff")).to_numpy().tolist() == [[1, "cup"]]


@pytest.mark.parametrize("row", WEIGHTED)
def test_row_weights(row, tmp_path):
    with pytest.warns(ReadingWarning, match="sample_weight"):
        frame = read_table(write(tmp_path, f"{HEADER}{row}\n2,mug", "t.arff"))
    assert frame.to_numpy().tolist() == [[9, 1, "cup"], [1, 2, "mug"]]


@pytest.mark.parametrize(
    ("rows", "values", "levels"),
    [("a,1\nb,2", ["a", "b"], ["a", "b", "c"]), ("a b,1\nc,\n,2", ["a b", "c", None], ["a b", "c"])],
)
def test_the_rows_show_whether_a_space_parts_levels(rows, values, levels, tmp_path):
    text = "@relation r\n@attribute y {a b,c}\n@attribute n numeric\n@data\n" + rows
    column = read_table(write(tmp_path, text, "t.arff"))["y"]
    assert (cells(column), list(column.cat.categories)) == (values, levels)


def dated(dates):
    attributes = "".join(f'@attribute d{i} date "{pattern}"\n' for i, (pattern, *_) in enumerate(dates))
    return f"@relation r\n{attributes}@data\n" + ",".join(f'"{text}"' for _, text, *_ in dates) + "\n"


def test_java_date_patterns(tmp_path):
    frame = read_table(write(tmp_path, dated(DATES), "t.arff"))
    assert frame.iloc[0].tolist() == [datetime.fromisoformat(time) for *_, time in DATES]


@pytest.mark.parametrize(
    ("pattern", "text", "message"),
    [("yyyy-MM-dd", "2020-02-30", "line 4: 'd0' is '2020-02-30'"), ("YYYY-MM-dd", "2020-02-03", "line 2: 'YYYY'")],
)
def test_a_bad_date_or_pattern_is_refused(pattern, text, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read_table(write(tmp_path, dated([(pattern, text)]), "t.arff"))


@pytest.mark.filterwarnings("ignore::bnens.exceptions.ReadingWarning")
@pytest.mark.parametrize("text", [HEADER + "\n".join([*SEPARATED, *WEIGHTED, "NaN,mug\n"]), dated(DATES[:-1])])
def test_a_file_means_what_weka_writes_back(text, tmp_path):
    """Weka's AllFilter reads a file, and writes its rows again in their standard spelling."""
    jar = Path("/usr/share/java/weka.jar")
    if not jar.exists() or not shutil.which("java"):
        pytest.skip("Weka is not installed")
    path = write(tmp_path, text, "t.arff")
    command = ["java", "-Duser.timezone=UTC", "-Duser.language=en", "-cp", jar, "weka.filters.AllFilter", "-i", path]
    rewritten = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    pd.testing.assert_frame_equal(read_table(path), read_table(write(tmp_path, rewritten, "weka.arff")))

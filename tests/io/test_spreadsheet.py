import datetime
import decimal
import io

import numpy as np
import pandas as pd
import pytest

from bnens.cli._json_records import json_records
from bnens.cli._output import to_json
from bnens.io import _spreadsheet
from bnens.io._cell_texts import float_texts
from bnens.io._spreadsheet import csv_text, write_csv

WORDS = ["a,b", 'say "x"', "two\nlines", None, "", " é\\😀\x7f"]
TIMES = pd.to_datetime(["2024-01-31", None, "2024-02-01"] * 2)
COLUMNS = {
    "floats": pd.Series([1.0, np.nan, -np.inf, 1e-5, -0.0, 0.1]),
    "short floats": pd.Series([0.1, np.nan, 1, 2.5, 1e-5, 3], dtype="float32"),
    "integers": pd.Series([1, -2, 3, 4, 5, 6], dtype="int8"),
    "integers with gaps": pd.Series([1, None, 2**60 + 1, 4, 5, 6], dtype=object),
    "huge integers": pd.Series([2**64 - 1] * 6, dtype="uint64"),
    "booleans": pd.Series([True, False] * 3),
    "booleans with gaps": pd.Series([True, None, False] * 2),
    "words": pd.Series(WORDS),
    "words as objects": pd.Series(WORDS, dtype=object),
    "levels": pd.Series(WORDS, dtype="category"),
    "numbered levels": pd.Series([1.5, None, 2] * 2, dtype="category"),
    "nothing": pd.Series([None] * 6, dtype=object),
    "days": pd.Series(TIMES),
    "times": pd.Series(TIMES + pd.Timedelta(minutes=90)),
    "zoned times": pd.Series(TIMES.tz_localize("UTC")),
    "mixed": pd.Series([1, "a,b", -1e-5, datetime.date(2024, 1, 31), decimal.Decimal("1.50"), [1, 2]]),
}


def test_floats_are_written_as_python_writes_them():
    random = np.random.default_rng(0)
    powers = np.array([float(f"1e{exponent}") for exponent in range(-323, 309)])
    sizes = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), 1.5 * powers, [0, np.inf]]
    sizes += [10 ** random.uniform(-12, 18, 20_000), random.integers(10**11, size=1000), np.arange(1000)]
    numbers = np.concatenate(sizes)
    numbers = np.concatenate([numbers, -numbers])
    assert float_texts(numbers).to_pylist() == [repr(number) for number in numbers.tolist()]


@pytest.mark.parametrize("name", COLUMNS)
def test_csv_is_that_of_pandas(name):
    alone = pd.DataFrame({name: COLUMNS[name]})
    for frame in (alone, alone.assign(**{'p, "q"': 0.5}), alone.iloc[:0]):
        for header in (True, False):
            assert csv_text(frame, header=header) == frame.to_csv(index=False, header=header, lineterminator="\n")


@pytest.mark.parametrize("name", COLUMNS)
def test_json_is_that_of_the_standard_library(name):
    frame = pd.DataFrame({name: COLUMNS[name], 'é"': 0.5})
    assert f"[{json_records(frame)}\n]" == to_json(frame)


@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_no_text_becomes_a_formula(dtype):
    frame = pd.DataFrame({"=a": pd.Series(["=1,2", "@x", "+a", "-1.5", "+", "\tx", "\rx", "a=b"], dtype=dtype)})
    assert csv_text(frame, header=True) == "'=a\n\"'=1,2\"\n'@x\n'+a\n-1.5\n+\n'\tx\n\"'\rx\"\na=b\n"


def test_text_among_numbers_becomes_no_formula():
    assert csv_text(pd.DataFrame({"a": ["=1", -1e-5]}), header=False) == "'=1\n-1e-05\n"


def test_a_long_frame_has_one_header(monkeypatch):
    monkeypatch.setattr(_spreadsheet, "_BLOCK_CELLS", 8)
    frame, stream = pd.DataFrame({"a": range(10), "b": 0.5}), io.StringIO()
    write_csv(frame, stream)
    assert stream.getvalue() == frame.to_csv(index=False, lineterminator="\n")

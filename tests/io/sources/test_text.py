import csv
import subprocess
import sys
import warnings

import pytest

from bnens.exceptions import DataError, ReadingWarning
from bnens.io import read_table


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("n_plain", [1, 400_000])
def test_an_accent_may_come_at_any_point(encoding, n_plain, tmp_path):
    (tmp_path / "t.csv").write_bytes(("a,b\n" + "1.25,x\n" * n_plain + "2,café").encode(encoding))
    with warnings.catch_warnings(record=True, action="always", category=ReadingWarning) as notices:
        assert read_table(tmp_path / "t.csv")["b"].iloc[-1] == "café"
    assert any("Windows-1252" in str(notice.message) for notice in notices) == (encoding == "cp1252")


def test_a_control_character_may_be_the_delimiter(tmp_path):
    (tmp_path / "t").write_text("a\x01b\n1\x01é\n", encoding="utf-8")
    assert read_table(tmp_path / "t", delimiter="\x01").to_dict("list") == {"a": [1], "b": ["é"]}


def test_a_late_nul_byte_is_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"a,b\n" + b"1,x\n" * 50_000 + b"2,\0\n")
    with pytest.raises(DataError, match="NUL"):
        read_table(tmp_path / "t.csv")
    assert len(read_table(tmp_path / "t.csv", encoding="utf-8")) == 50_001


def test_the_csv_modules_field_limit_is_left_alone(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1," + "x" * 200_000 + "\n")
    limit = csv.field_size_limit()
    assert len(read_table(tmp_path / "t.csv").loc[0, "b"]) == 200_000 > limit == csv.field_size_limit()


def test_importing_the_reader_leaves_it_alone_too():
    code = "import csv; before = csv.field_size_limit(); import bnens.io; assert csv.field_size_limit() == before"
    subprocess.run([sys.executable, "-c", code], check=True)

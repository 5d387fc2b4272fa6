import csv
import subprocess
import sys
import warnings

import pandas as pd
import pytest

from bnens.exceptions import DataError, ReadingWarning
from bnens.io import iter_table, read_table

CITIES = {
    "cp1250": "Łódź Kraków Gdańsk Wrocław Poznań Białystok Częstochowa",
    "cp1251": "Москва Казань Новосибирск Пермь Самара",
    "cp1252": "München Köln Zürich Düsseldorf Nürnberg",
    "gbk": "北京 上海 广州 深圳 成都",
    "euc-kr": "서울 부산 인천 대구 광주",
    "utf-16": "Łódź Москва 北京",
    "utf-16-be": "München Köln Zürich",
    "utf-32": "Łódź Москва 北京",
}


@pytest.mark.parametrize("encoding", CITIES)
def test_the_encoding_is_found_and_named(encoding, tmp_path):
    cities = CITIES[encoding].split() * 60
    path = tmp_path / "t.csv"
    path.write_bytes(("city,n\n" + "".join(f"{city},{n % 7}\n" for n, city in enumerate(cities))).encode(encoding))
    with pytest.warns(ReadingWarning, match=f"which gives '{cities[0]}'.*`encoding`"):
        whole, streamed = read_table(path), pd.concat(iter_table(path))
    assert whole["city"].tolist() == streamed["city"].tolist() == cities


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("n_plain", [0, *range(1160, 1172), 5000])
def test_utf_8_needs_no_notice_wherever_the_sample_ends(encoding, n_plain, tmp_path, monkeypatch):
    monkeypatch.setattr("bnens.io._sources.files._SAMPLE_BYTES", 2**13)
    (tmp_path / "t.csv").write_bytes(("a,b\n" + "1.25,x\n" * n_plain + "2,北京北京\n" * 50).encode(encoding))
    assert read_table(tmp_path / "t.csv")["b"].iloc[-1] == "北京北京"


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_text_that_does_not_decode_names_the_option(name, tmp_path, monkeypatch):
    monkeypatch.setattr("bnens.io._sources.files._SAMPLE_BYTES", 2**13)
    pd.DataFrame({"a": 1.25, "b": ["x"] * 200_000 + ["café"]}).to_csv(tmp_path / name, index=False, encoding="cp1252")
    with pytest.raises(DataError, match=r"not utf-8 text.*`encoding`"):
        read_table(tmp_path / name)
    with warnings.catch_warnings(action="error"):
        assert read_table(tmp_path / name, encoding="cp1252")["b"].iloc[-1] == "café"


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

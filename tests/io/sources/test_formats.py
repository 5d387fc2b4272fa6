"""One table in each format and compression, read whole, streamed and by the command line."""

import gzip
import io
import subprocess
import sys
import zipfile
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt
from fsspec.compression import compr

from bnens.exceptions import DataError, ReadingWarning
from bnens.io import iter_table, read_table

pytestmark = pytest.mark.usefixtures("small_chunks")

TABLE = pd.DataFrame(
    {
        "size": [1.25, 2.5, 1.234] * 100,
        "count": [3, 1, 2, 1] * 75,
        "day": [datetime(2024, 1, 31), datetime(2020, 5, 1, 12, 30)] * 150,
        "member": [True, False, False] * 100,
        "town": ["Łódź", "Oslo", "Oslo"] * 100,
    }
)
CSV = TABLE.to_csv(index=False).encode()


def write_xls(path):
    book = xlwt.Workbook()
    sheet, as_date = book.add_sheet("Sheet"), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for i, row in enumerate([list(TABLE), *TABLE.astype(object).to_numpy().tolist()]):
        for j, value in enumerate(row):
            sheet.write(i, j, value, *[as_date] * isinstance(value, datetime))
    book.save(path)


def write_zstd(path):
    with pa.output_stream(path, compression="zstd") as stream:
        stream.write(CSV)


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


WRITERS = {
    **{f"t.csv.{codec}": lambda path: TABLE.to_csv(path, index=False) for codec in ("gz", "bz2", "xz", "zip")},
    **{f"t.{suffix}": lambda path: TABLE.to_excel(path, index=False) for suffix in ("xlsx", "ods")},
    **{f"t.{suffix}": TABLE.to_feather for suffix in ("feather", "arrow")},
    "t.csv.zst": write_zstd,
    "t.xls": write_xls,
    "t.json": lambda path: TABLE.to_json(path, orient="records", date_format="iso"),
    "indented": lambda path: TABLE.to_json(path, orient="records", date_format="iso", indent=2),
    "t.json.gz": lambda path: TABLE.to_json(path, orient="records", date_format="iso"),
    "from a Mac.zip": lambda path: write_zip(path, {"in/": "", "__MACOSX/in/._t.csv": "x", "in/t.csv": CSV}),
    "parquet.zip": lambda path: write_zip(path, {"t.parquet": TABLE.to_parquet()}),
    "pages.parquet.gz": lambda path: pq.write_table(pa.Table.from_pandas(TABLE), path, compression="gzip"),
    "whole.parquet.gz": lambda path: path.write_bytes(gzip.compress(TABLE.to_parquet())),
}


@pytest.mark.parametrize("name", WRITERS)
def test_it_reads_as_the_table(name, tmp_path, run):
    WRITERS[name](tmp_path / name)
    for read in (read_table(name), pd.concat(iter_table(name))):
        assert read.to_dict("list") == TABLE.to_dict("list")
    run("fit", name, "--model", "nb", "-o", "m")
    assert pd.read_csv(io.StringIO(run("predict", "m", name).out))["prediction"].tolist() == TABLE["town"].tolist()


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("bz2", "bz2"), ("xz", "xz"), ("zst", "zstd")])
def test_a_compressed_file_that_is_cut_short_is_refused(suffix, codec, tmp_path, monkeypatch):
    monkeypatch.setattr("bnens.io._sources.files._SAMPLE_BYTES", 2**10)
    packed = io.BytesIO()
    with compr[codec](packed, mode="wb") as stream:
        stream.write(CSV * 200)
    (tmp_path / f"t.{suffix}").write_bytes(packed.getvalue()[:-9])
    with pytest.raises(DataError, match="cut short"):
        read_table(tmp_path / f"t.{suffix}")


def test_an_archive_of_several_files_is_refused(tmp_path):
    write_zip(tmp_path / "t.zip", {"train.csv": CSV, "test.csv": CSV})
    with pytest.raises(DataError, match=r"'train.csv', 'test.csv'.*Unpack"):
        read_table(tmp_path / "t.zip")


def test_a_compressed_pipe_is_told_how_to_be_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CSV))))
    with pytest.raises(DataError, match="decompress it"):
        read_table("-")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "feather", "arff"])
def test_a_repeated_name_is_numbered(suffix, tmp_path):
    names, path = ["Note", "Note", "Note_2", "Note"], tmp_path / f"t.{suffix}"
    frame = pd.DataFrame([[1, 2, 3, 4]] * 2, columns=names)
    table = pa.table([[value] * 2 for value in (1, 2, 3, 4)], names)
    if suffix == "arff":
        path.write_text("@relation r\n" + "".join(f"@attribute {n} numeric\n" for n in names) + "@data\n1,2,3,4\n")
    elif suffix == "parquet":
        pq.write_table(table, path)
    elif suffix == "feather":
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    else:
        (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
    with pytest.warns(ReadingWarning, match="more than one column named 'Note'"):
        assert read_table(path).iloc[0].to_dict() == {"Note": 1, "Note_2_": 2, "Note_2": 3, "Note_3": 4}


def test_python_ends_cleanly_in_the_middle_of_a_compressed_file(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n") + gzip.compress(b"1,x\n" * 10**6) * 20)
    code = f"""
from bnens.io._options import Options
from bnens.io._sources.opening import open_sources
with open_sources({str(tmp_path / "t.csv.gz")!r}, Options()) as (source,):
    next(chunks := source.chunks())
"""
    subprocess.run([sys.executable, "-c", code], check=True)

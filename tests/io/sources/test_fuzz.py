"""Damaged files give a result or one of our own errors, never another exception."""

import numpy as np
import pytest

import bnens
from bnens.exceptions import BnensError
from bnens.io import read_table
from tests.helpers import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore")
PIECES = [
    b",",
    b";",
    b"\t",
    b'"',
    b"'",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"{",
    b"%",
    b"1e999",
    b"01/02/03",
    b"NA",
    b"-",
    b"$",
]
ARFF = "@relation r\n@attribute a numeric\n@attribute b {x,y}\n@attribute d date\n@data\n"
ARFF += "1.5,x,2020-01-01T00:00:00\n{0 2, 1 y}\n" * 5


def damaged(content, random):
    for _ in range(random.integers(1, 5)):
        at = random.integers(len(content) + 1)
        piece = PIECES[random.integers(len(PIECES))] * random.integers(0, 3)
        content = content[:at] + piece + content[at + random.choice([0, 1, len(piece), 40]) :]
    return content


@pytest.mark.parametrize(
    "suffix", ["csv", "csv.gz", "csv.zip", "json", "jsonl", "arff", "parquet", "feather", "xlsx", "ods"]
)
def test_damaged_tables(suffix, tmp_path):
    X, y = mixed_table(0)
    frame, path, random = X.assign(y=y)[:15], tmp_path / f"t.{suffix}", np.random.default_rng(0)
    writers = {
        "jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        "json": lambda path: frame.to_json(path, orient="records"),
        "feather": frame.to_feather,
        "ods": frame.to_excel,
        "arff": lambda path: path.write_text(ARFF),
        "parquet": frame.to_parquet,
        "xlsx": frame.to_excel,
    }
    writers.get(suffix, frame.to_csv)(path)
    content, refused = path.read_bytes(), 0
    schema = bnens.scale.fit_files(bnens.from_card("nb"), path, target="b" if suffix == "arff" else "y").schema_
    for trial in range(150):
        path.write_bytes(damaged(content, random))
        try:
            frame = read_table(path, schema=schema if trial % 2 else None)
        except BnensError:
            refused += 1
        else:
            assert len(frame)
    assert refused

"""Past a limit the refusal comes before the memory is spent. One process, under caps, meets every case."""

import gzip
import json
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from bnens._basics import limits

CAPPED = """
import contextlib, io, json, resource, sys
import bnens.cli, bnens.scale, bnens._storage.files, pyarrow
pyarrow.set_memory_pool(pyarrow.system_memory_pool())  # the others reserve address space that they never use
resource.setrlimit(resource.RLIMIT_CPU, (150, 150))
resource.setrlimit(resource.RLIMIT_DATA, (2_000_000_000, 2_000_000_000))
results = {}
for name, command in json.loads(sys.argv[1]).items():
    with contextlib.redirect_stderr(io.StringIO()) as error:
        results[name] = bnens.cli.main(command.split()), error.getvalue()[-600:]
print(json.dumps(results))
"""
CASES = {
    "columns": ("fit wide.csv -o m", "columns, past the limit of 50,000"),
    "field": ("fit field.csv -o m", "line 302: a field is longer than the limit"),
    "line": ("fit line.csv.gz -o m", "longer than the limit of 16,000,000"),
    "levels": ("fit levels.csv --categorical a --model nb -o m", "levels, past the limit of 1,000,000"),
    "classes": ("fit classes.csv --categorical y -o m", "classes, past the limit of 10,000"),
    "cells": ("fit cells.csv --categorical a --categorical b --model tan -o m", "cells, past the limit"),
    "sheet": ("fit sheet.xlsx -o m", "limit of 30,000,000 cells"),
    "json nesting": ("fit deep.jsonl -o m", "nested too deeply"),
    "card size": ("fit cells.csv --model large.toml -o m", "limit"),
    "card nesting": ("fit cells.csv --model deep.toml -o m", "nest"),
    "model size": ("inspect large.bnens", "limit"),
    "model nesting": ("inspect deep.bnens", "damaged"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    width = range(limits.MAX_COLUMNS + 1)
    texts = {
        "wide.csv": ",".join(f"c{j}" for j in width) + "\n" + ",".join("1" for _ in width) + "\n",
        "field.csv": "a,y\n" + "1,x\n" * 300 + "2," + "x" * (limits.MAX_FIELD_LENGTH + 1) + "\n",
        "levels.csv": "a,y\n" + "".join(f"{i},{i % 2}\n" for i in range(limits.MAX_LEVELS + 1)),
        "classes.csv": "a,y\n" + "".join(f"{i % 2},{i}\n" for i in range(limits.MAX_CLASSES + 1)),
        "cells.csv": "a,b,y\n" + "".join(f"{i},{i},{i % 2}\n" for i in range(30_000)),
        "deep.jsonl": '{"a": ' + "[" * 200_000 + "]" * 200_000 + "}\n",
        "large.toml": "#" * (limits.MAX_CARD_BYTES + 1),
        "deep.toml": "format = 1\nx = " + "[" * 200_000 + "]" * 200_000,
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    (folder / "line.csv.gz").write_bytes(gzip.compress(b"x" * 10**7) * 400)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", "b"
    book.save(folder / "sheet.xlsx")
    for name, manifest in (("large", b" " * (limits.MAX_MANIFEST_BYTES + 1)), ("deep", b"[" * 200_000)):
        with zipfile.ZipFile(folder / f"{name}.bnens", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("manifest.json", manifest)
    commands = json.dumps(
        {name: f"{command} --set n_jobs=1" if "fit" in command else command for name, (command, _) in CASES.items()}
    )
    done = subprocess.run([sys.executable, "-c", CAPPED, commands], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit(name, results):
    status, error = results[name]
    assert (status, CASES[name][1] in error) == (2, True), error

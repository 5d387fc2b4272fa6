"""`bnens predict` with TAN from CSV to a file, past start-up, in processor time over Arrow's read on one thread.

Usage: python benchmarks/jobs/predicting.py TABLE.parquet [--rows N] [--variants]. The last column is the target.
"""

import argparse
import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from measuring import HEADER, cpu_seconds, print_ratio, read_with_arrow, write_long_csv

import bnens
from bnens.cli import main as run_command


def predict(model: Path, data: Path, flags: list[str]) -> None:
    with contextlib.redirect_stderr(io.StringIO()) as messages:
        status = run_command(["predict", str(model), str(data), "-o", str(data.with_name("out")), *flags])
    if status:
        raise SystemExit(messages.getvalue())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--variants", action="store_true", help="time --keep, --json, --top, --explain and --reasons")
    arguments = parser.parse_args()
    target = pd.read_parquet(arguments.table).columns[-1]
    variants: list[list[str]] = [[]]
    if arguments.variants:
        variants += [["--keep", target], ["--json"], ["--top", "1000"], ["--explain"], ["--reasons", "3"]]
    with tempfile.TemporaryDirectory() as scratch:
        data, model = Path(scratch) / "long.csv", Path(scratch) / "tan.bnens"
        write_long_csv(arguments.table, data, arguments.rows)
        bnens.save(bnens.scale.fit_files(bnens.TANClassifier(), data, target=target), model)
        reading = cpu_seconds(partial(read_with_arrow, data))
        print(HEADER)
        for flags in variants:
            seconds = cpu_seconds(partial(predict, model, data, flags), repeats=2)
            print_ratio(" ".join(["predict", *flags]), seconds, "Arrow's read", reading)


if __name__ == "__main__":
    main()

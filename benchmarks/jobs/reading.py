"""Reading a long CSV file and fitting TAN to it, in processor time over Arrow's read on one thread.

Usage: python benchmarks/jobs/reading.py TABLE.parquet [--rows N]. The last column is the target.
It also times the fit to the same rows as Parquet, against the fit in memory.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

from measuring import HEADER, cpu_seconds, print_ratio, read_with_arrow, write_long_csv

import bnens
from bnens.io import read_table


def fit_tan(path: Path, target: str) -> bnens.TANClassifier:
    return bnens.scale.fit_files(bnens.TANClassifier(n_jobs=1), path, target=target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # of the copied rows, among others
    with tempfile.TemporaryDirectory() as scratch:
        text, parquet = Path(scratch) / "long.csv", Path(scratch) / "long.parquet"
        write_long_csv(arguments.table, text, arguments.rows)
        X = read_table(text)
        X.to_parquet(parquet)
        target = X.columns[-1]
        y = X.pop(target)
        print(HEADER)
        arrow = cpu_seconds(lambda: read_with_arrow(text))
        print_ratio("`read_table`", cpu_seconds(lambda: read_table(text)), "Arrow's read", arrow)
        print_ratio("`fit_files` of TAN", cpu_seconds(lambda: fit_tan(text, target)), "Arrow's read", arrow)
        in_memory = cpu_seconds(lambda: bnens.TANClassifier(n_jobs=1).fit(X, y))
        from_parquet = cpu_seconds(lambda: fit_tan(parquet, target))
        print_ratio("`fit_files` of TAN on Parquet", from_parquet, "`fit` in memory", in_memory)


if __name__ == "__main__":
    main()

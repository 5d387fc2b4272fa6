"""A first `bnens fit` and `bnens predict`, with no compiled kernels, over later ones, in wall time.

python benchmarks/jobs/first_run.py sample:breast_cancer
python benchmarks/jobs/first_run.py ../shared/tables/bank.parquet --model tan
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from measuring import HEADER, print_ratio


def fit_and_predict(data: str, model: str, folder: Path) -> float:
    """The wall seconds of both commands, with their kernels cached in `folder`."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    saved, predictions = str(folder / "model.bnens"), str(folder / "predictions.csv")
    started = time.perf_counter()
    for arguments in (["fit", data, "--model", model, "-o", saved], ["predict", saved, data, "-o", predictions]):
        subprocess.run([sys.executable, "-m", "bnens", *arguments], env=environment, capture_output=True, check=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a first fit and prediction against later ones.")
    parser.add_argument("data", help="a table whose last column is the class, or sample:NAME")
    parser.add_argument("--model", action="append", help="a card's name (default: forest); may be repeated")
    parser.add_argument("--rows", type=int, help="use only so many rows of a Parquet table")
    arguments = parser.parse_args()

    print(HEADER)
    for model in arguments.model or ["forest"]:
        with tempfile.TemporaryDirectory() as name:
            folder, data = Path(name), arguments.data
            if arguments.rows:
                data = str(folder / "table.parquet")
                pd.read_parquet(arguments.data).sample(arguments.rows, random_state=0).to_parquet(data, index=False)
            first = fit_and_predict(data, model, folder)
            later = min(fit_and_predict(data, model, folder) for _ in range(2))
        print_ratio(f"First fit and predict of {model}", first, "Later ones", later)


if __name__ == "__main__":
    main()

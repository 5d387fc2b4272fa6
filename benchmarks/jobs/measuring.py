"""What the benchmarks of whole jobs share: a long table, a clock, and the form of a result."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

HEADER = "| Job | Seconds | Against | Seconds | Ratio |\n|---|---|---|---|---|"


def write_long_csv(table: Path, path: Path, n_rows: int = 2_000_000) -> None:
    """Rows of a Parquet table, drawn with replacement, as pandas writes them."""
    frame = pd.read_parquet(table)
    frame.iloc[np.random.default_rng(0).integers(len(frame), size=n_rows)].to_csv(path, index=False)


def read_with_arrow(path: Path) -> pa.Table:
    """The yardstick for reading: Arrow's own reader, on one thread."""
    return csv.read_csv(path, csv.ReadOptions(use_threads=False))


def cpu_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The least processor time of some runs, over all of this process's threads. The first run may compile."""
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        job()
        seconds.append(time.process_time() - started)
    return min(seconds)


def print_ratio(job: str, seconds: float, yardstick: str, yardstick_seconds: float) -> None:
    ratio = seconds / yardstick_seconds
    print(f"| {job} | {seconds:.3g} | {yardstick} | {yardstick_seconds:.3g} | {ratio:.2f} |", flush=True)

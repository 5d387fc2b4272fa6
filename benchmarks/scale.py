"""Fit TAN, irsADE and the forest to a folder of Parquet files, alone and on two Dask workers.

Usage: python benchmarks/scale.py [ROWS [CARD ...]]. The default, 50 million rows, takes 0.6 GB of disk.

Each way first fits a few thousand rows, which imports the library and loads its kernels in every process. That is
timed apart, as start-up. Run it on an idle machine: the speeds are ratios of wall time.
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from distributed import Client

import bnens

PART_ROWS = 1_000_000


def write_part(path: Path, seed: int, n_rows: int = PART_ROWS) -> None:
    """30 five-level features, each leaning on the class and on the feature before."""
    random = np.random.default_rng(seed)
    columns = {"y": (y := random.integers(4, size=n_rows, dtype=np.int8))}
    previous = y
    for j in range(30):
        leaning = np.where(random.random(n_rows) < 0.5, y + j, previous) % 5
        noise = random.integers(5, size=n_rows, dtype=np.int8)
        previous = columns[f"x{j}"] = np.where(random.random(n_rows) < 0.3, leaning, noise)
    pd.DataFrame(columns).to_parquet(path)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


class Measures(NamedTuple):
    """`cpu_seconds` is the sum over all processes, and `peak` the memory of the largest."""

    start_up: float
    seconds: float
    cpu_seconds: float
    peak: float


def fit_seconds(card: str, folder: Path, client: Client | None) -> float:
    started = time.perf_counter()
    bnens.scale.fit_files(bnens.from_card(card, categorical_features="all"), folder, target="y", client=client)
    return time.perf_counter() - started


def in_each_process(function: Callable[[], float], client: Client | None) -> list[float]:
    """The scheduler runs in the client's process."""
    return [function(), *(client.run(function).values() if client is not None else ())]


def processor_seconds() -> float:
    return time.process_time()


def measure(card: str, scratch: Path, n_workers: int) -> Measures:
    client = Client(n_workers=n_workers, threads_per_worker=1, dashboard_address=None) if n_workers else None
    start_up = fit_seconds(card, scratch / "few", client)
    cpu_before = sum(in_each_process(processor_seconds, client))
    seconds = fit_seconds(card, scratch / "many", client)
    cpu_seconds = sum(in_each_process(processor_seconds, client)) - cpu_before
    peak = max(in_each_process(peak_gigabytes, client))
    if client is not None:
        client.shutdown()
    return Measures(start_up, seconds, cpu_seconds, peak)


def write_folder(folder: Path, n_parts: int, n_rows: int) -> None:
    folder.mkdir()
    for number in range(n_parts):
        write_part(folder / f"part-{number}.parquet", number, n_rows)


def main() -> None:
    n_parts = max(1, int(sys.argv[1]) // PART_ROWS) if len(sys.argv) > 1 else 50
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)  # so that each peak is its own
    print("| Model | Workers | Start-up | Seconds | CPU seconds | Speed | With start-up | Peak GB |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, fresh:
        write_folder(Path(scratch) / "few", 4, 1000)
        write_folder(Path(scratch) / "many", n_parts, PART_ROWS)
        for card in sys.argv[2:] or ("tan", "irsade", "forest"):
            runs = {n_workers: fresh.submit(measure, card, Path(scratch), n_workers).result() for n_workers in (0, 2)}
            alone = runs[0]
            for n_workers, run in runs.items():
                speed = alone.seconds / run.seconds
                with_start_up = (alone.start_up + alone.seconds) / (run.start_up + run.seconds)
                times = [f"{seconds:.1f}" for seconds in (run.start_up, run.seconds, run.cpu_seconds)]
                figures = [f"{figure:.2f}" for figure in (speed, with_start_up, run.peak)]
                print("|", " | ".join([card, str(n_workers or "none"), *times, *figures]), "|", flush=True)


if __name__ == "__main__":
    main()

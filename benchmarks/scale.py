"""Fit TAN, irsADE and the forest to a folder of Parquet files, alone and on two Dask workers.

Usage: python benchmarks/scale.py [ROWS [CARD ...]]. The default, 50 million rows, takes 0.6 GB of disk.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client

import bnens

PART_ROWS = 1_000_000


def write_part(path: Path, seed: int) -> None:
    """30 five-level features, each leaning on the class and on the feature before."""
    random = np.random.default_rng(seed)
    columns = {"y": (y := random.integers(4, size=PART_ROWS, dtype=np.int8))}
    previous = y
    for j in range(30):
        leaning = np.where(random.random(PART_ROWS) < 0.5, y + j, previous) % 5
        noise = random.integers(5, size=PART_ROWS, dtype=np.int8)
        previous = columns[f"x{j}"] = np.where(random.random(PART_ROWS) < 0.3, leaning, noise)
    pd.DataFrame(columns).to_parquet(path)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def measure(card: str, folder: Path, n_workers: int) -> tuple[float, float]:
    """Seconds, and the peak memory of the largest process."""
    model = bnens.from_card(card, categorical_features="all")
    client = Client(n_workers=n_workers, threads_per_worker=1, dashboard_address=None) if n_workers else None
    started = time.perf_counter()
    bnens.scale.fit_files(model, folder, target="y", client=client)
    seconds, peaks = time.perf_counter() - started, [peak_gigabytes()]
    if client is not None:
        peaks += client.run(peak_gigabytes).values()
        client.shutdown()
    return seconds, max(peaks)


def main() -> None:
    n_parts = max(1, int(sys.argv[1]) // PART_ROWS) if len(sys.argv) > 1 else 50
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)  # so that each peak is its own
    print("| Model | Workers | Seconds | Rows/s | Peak GB a process |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, fresh:
        for number in range(n_parts):
            write_part(Path(scratch) / f"part-{number}.parquet", number)
        for card in sys.argv[2:] or ("tan", "irsade", "forest"):
            for n_workers in (0, 2):
                seconds, peak = fresh.submit(measure, card, Path(scratch), n_workers).result()
                rate = n_parts * PART_ROWS / seconds / 1e6
                print(f"| {card} | {n_workers or 'none'} | {seconds:.0f} | {rate:.2f}M | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()

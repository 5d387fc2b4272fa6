"""Fit a million messages from a file with `bnens fit`, and give each model's peak memory.

Usage: python benchmarks/jobs/messages.py REVIEWS [CARD ...], where REVIEWS is a Parquet table of a text and its class.
A message is the first half of one review, the second half of another of its class, and a number of its own.
"""

import os
import subprocess
import sys
import tempfile
from multiprocessing import get_context
from pathlib import Path

N_ROWS, PART_ROWS = 1_000_000, 100_000


def write_messages(reviews: str, path: Path) -> None:
    import numpy as np
    import pandas as pd

    texts, labels = (column.to_numpy(object) for _, column in pd.read_parquet(reviews).items())
    random = np.random.default_rng(0)
    words = [text.split() for text in texts]
    starts = np.array([" ".join(own[: len(own) // 2]) for own in words], dtype=object)
    ends = np.array([" ".join(own[len(own) // 2 :]) for own in words], dtype=object)
    for first in range(0, N_ROWS, PART_ROWS):
        rows = random.integers(len(texts), size=PART_ROWS)
        others = rows.copy()
        for label in set(labels):
            others[labels[rows] == label] = random.permutation(rows[labels[rows] == label])
        numbers = np.array([f" #{number}" for number in range(first, first + PART_ROWS)], dtype=object)
        part = pd.DataFrame({"message": starts[rows] + " " + ends[others] + numbers, "class": labels[rows]})
        part.to_csv(path, index=False, mode="a", header=not first)


def main(reviews: str, *cards: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "messages.csv")
        # A child's peak includes its parent's, so this process stays small.
        writer = get_context("spawn").Process(target=write_messages, args=(reviews, path))
        writer.start()
        writer.join()
        print(f"{N_ROWS:,} messages, {path.stat().st_size / 1e6:.0f} MB\n")
        print("| Model | Processor seconds | Peak GB |\n|---|---|---|")
        for card in cards or ("nb", "multinomial_nb", "boosted_forest"):
            command = ["fit", str(path), "--target", "class", "--model", card, "-o", str(Path(folder, "model"))]
            process = subprocess.Popen([sys.executable, "-m", "bnens", *command], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{card} failed.")
            peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
            print(f"| {card} | {usage.ru_utime + usage.ru_stime:.0f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

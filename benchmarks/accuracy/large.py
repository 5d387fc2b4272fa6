"""Two large problems, a tenth of whose rows are kept for testing. Each model runs in a process of its own."""

import multiprocessing
import resource
import sys
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import Figures, Results, Split, measure, split_off_class, stratified_sample
from printing import print_table
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

TABLES = ["synthetic", "flights_2013", "flights_2013_tenth"]
NAMES = ["boosted_forest", "lightgbm"]
SYNTHETIC_ROWS = 300_000
COLUMNS = {
    "error": ("Error", ".2%"),
    "log_loss": ("Log loss", ".4f"),
    "seconds": ("CPU seconds", ".1f"),
    "peak_gigabytes": ("Peak memory, GB", ".2f"),
}


def synthetic() -> tuple[pd.DataFrame, pd.Series, Split]:
    X, y = make_classification(
        SYNTHETIC_ROWS, n_features=30, n_informative=12, n_classes=4, n_clusters_per_class=3, random_state=0
    )
    train, test = np.split(np.arange(len(y)), [len(y) * 9 // 10])
    return pd.DataFrame(X, copy=False), pd.Series(y), (train, test)


def flights(folder: Path) -> tuple[pd.DataFrame, pd.Series, Split]:
    X, y = split_off_class(pd.read_parquet(folder / "large" / "flights_2013.parquet"))
    train, test = train_test_split(np.arange(len(y)), test_size=0.1, stratify=y, random_state=0)
    return X, y, (train, test)


def measure_with_memory(folder: Path, table: str, name: str, most_rows: int | None) -> Figures:
    """The peak is that of the whole process, with its libraries and the table."""
    X, y, (train, test) = synthetic() if table == "synthetic" else flights(folder)
    train = stratified_sample(train, y, most_rows or len(train))
    if table == "flights_2013_tenth":
        train = stratified_sample(train, y, len(train) // 10)
    figures = measure(name, X, y, [(train, test)])
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return figures | {"peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9}


def print_problem(results: Results, table: str, names: list[str]) -> None:
    """Brackets hold ratios to LightGBM, or without it to the first model."""
    baseline = results.of_model("lightgbm" if "lightgbm" in names else names[0]).loc[table]
    rows = []
    for name in names:
        own = results.of_model(name).loc[table]
        ratios = own / baseline
        cells = [f"{own[figure]:{form}} ({ratios[figure]:.3f})" for figure, (_, form) in COLUMNS.items()]
        rows.append([name, *cells])
    print_table([table, *(heading for heading, _ in COLUMNS.values())], rows)


def run(arguments: Namespace, results: Results) -> None:
    for table in arguments.tables:
        for name in arguments.names:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                job = process.submit(measure_with_memory, arguments.folder, table, name, arguments.rows)
                results.add(table, name, job.result())
        print_problem(results, table, arguments.names)

"""Explaining and intervals, each against the prediction or the fit of the same model; and a forest of many classes.

python benchmarks/jobs/forest.py TABLE.parquet [--rows N] [--only explain|columns|intervals|aode|classes]

The table's last column is the class. The wide tables are made here.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import HEADER, cpu_seconds, print_ratio

import bnens
from bnens import bayes


def noisy_copies(n_rows: int, n_columns: int, n_classes: int, n_telling: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Four-level columns. In most rows, each of the first `n_telling` has the level that belongs to the row's class."""
    random = np.random.default_rng(0)
    y = random.permutation(n_rows) % n_classes
    codes = random.integers(4, size=(n_rows, n_columns))
    typical = random.integers(4, size=(n_classes, n_telling))[y]
    codes[:, :n_telling] = np.where(random.random(typical.shape) < 0.7, typical, codes[:, :n_telling])
    return pd.DataFrame(codes).add_prefix("x").astype("category"), y


def explaining(X: pd.DataFrame, y: pd.Series) -> None:
    for card in ("forest", "nb", "tan", "aode", "irsade", "scorecard"):
        model = seeded(card).fit(X, y)
        seconds = cpu_seconds(partial(bnens.explain, model, X, method="hide"))
        print_ratio(
            f"Hiding each feature of {card}", seconds, "its prediction", cpu_seconds(partial(model.predict_proba, X))
        )


def more_columns() -> None:
    for card in ("forest", "nb", "tan", "irsade"):
        seconds = []
        for n_columns in (200, 20):
            X, y = noisy_copies(10_000, n_columns, 2, n_columns // 2)
            seconds.append(cpu_seconds(partial(bnens.explain, seeded(card).fit(X[:2000], y[:2000]), X, method="hide")))
        print_ratio(f"Hiding each feature of {card}, 200 columns", seconds[0], "20 columns", seconds[1])


def intervals(name: str, model: bnens.BayesForestClassifier, X: pd.DataFrame, y: pd.Series, repeats: int) -> None:
    fit_seconds = cpu_seconds(partial(model.fit, X, y), 2)
    for n_rows in (1, 100):
        seconds = cpu_seconds(
            partial(bayes.predict_interval, model, X[:n_rows], train=(X, y), fixed_structure=True), repeats
        )
        print_ratio(f"Intervals of {name}, `X[:{n_rows}]`", seconds, "its fit", fit_seconds)


def many_classes() -> None:
    seconds = [
        cpu_seconds(partial(bnens.BayesForestClassifier(4, random_state=0).fit, *noisy_copies(10_000, 400, n, 10)), 1)
        for n in (5, 500, 5)  # the first fit may compile
    ]
    print_ratio("Fit of 4 forest members, 500 classes", seconds[1], "5 classes", seconds[2])


def seeded(card: str) -> bnens.BayesForestClassifier:
    model = bnens.from_card(card)
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--only", choices=["explain", "columns", "intervals", "aode", "classes"])
    arguments = parser.parse_args()
    table = pd.read_parquet(arguments.table)[: arguments.rows]
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    jobs = {
        "explain": partial(explaining, X, y),
        "columns": more_columns,
        "intervals": partial(intervals, "forest", seeded("forest"), X, y, 2),
        "aode": partial(intervals, "AODE on 100 features", seeded("aode"), *noisy_copies(5000, 100, 2, 10), 1),
        "classes": many_classes,
    }
    print(HEADER)
    for name, job in jobs.items():
        if arguments.only in (None, name):
            job()


if __name__ == "__main__":
    main()

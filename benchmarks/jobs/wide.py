"""The boosted forest on wide tables, in processor time: its fit over CatBoost's, and its tools over a prediction.

Usage: python benchmarks/jobs/wide.py [--rows N] [--no-peer]. The tables are simulated.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from measuring import HEADER, cpu_seconds, print_ratio
from scipy.special import expit

import bnens
from bnens.exceptions import FittingWarning


def words(n_rows: int, n_columns: int = 500) -> tuple[pd.DataFrame, np.ndarray]:
    """Whether each word occurs. The words get rarer by a power law, and two fifths of them bear on the class."""
    random = np.random.default_rng(0)
    chances = 0.5 / np.arange(1, n_columns + 1) ** 0.6
    X = (random.random((n_rows, n_columns)) < chances).astype(int)
    slopes = random.normal(0, 1.5, n_columns) * (random.random(n_columns) < 0.4)
    return pd.DataFrame(X).add_prefix("word_"), random.random(n_rows) < expit((X - chances) @ slopes)


def numbers(n_rows: int, n_columns: int = 150) -> tuple[pd.DataFrame, np.ndarray]:
    """Normal numbers, each with a weak effect. The first two also interact."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns))
    log_odds = X @ random.normal(0, 0.15, n_columns) + 2 * X[:, 0] * X[:, 1]
    return pd.DataFrame(X).add_prefix("number_"), random.random(n_rows) < expit(log_odds)


def fit_catboost(X: pd.DataFrame, y: np.ndarray) -> None:
    from catboost import CatBoostClassifier

    CatBoostClassifier(thread_count=1, verbose=False, allow_writing_files=False).fit(X, y.astype(int))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--no-peer", action="store_true", help="leave out CatBoost, and give the fit over a prediction")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FittingWarning)  # the networks read only some of 500 columns
    print(HEADER)
    for name, (X, y) in {"500 words": words(arguments.rows), "150 numbers": numbers(arguments.rows)}.items():
        model = bnens.BoostedForestClassifier(random_state=0)
        fitting = cpu_seconds(partial(model.fit, X, y), repeats=2)
        predicting = cpu_seconds(partial(model.predict_proba, X))
        if arguments.no_peer:
            print_ratio(f"fit, {name}", fitting, "a prediction", predicting)
        else:
            print_ratio(f"fit, {name}", fitting, "CatBoost's fit", cpu_seconds(partial(fit_catboost, X, y), repeats=1))
        for tool in (bnens.explain, bnens.effects):
            seconds = cpu_seconds(partial(tool, model, X), repeats=2)
            print_ratio(f"{tool.__name__}, {name}", seconds, "a prediction", predicting)


if __name__ == "__main__":
    main()

"""`predict_proba` of one row from a dict, in processor time over CatBoost's for the same row.

Usage: python benchmarks/jobs/one_row.py TABLE.parquet ... [--rows N]. The last column is the target.

Both libraries learn at their defaults. CatBoost gets each row as a list that is made beforehand, which is its fastest
ordinary way, on one thread. The rows are new to the models, and each table is timed again with a fifth of its values
missing. The two libraries take turns, and each figure is the least of the turns' means.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier

import bnens

CARDS = {"boosted_forest": {"random_state": 0}, "tan": {}, "scorecard": {"random_state": 0}}
N_TIMED, N_TURNS, MISSING_SHARE = 200, 7, 0.2


def microseconds(predict: Callable[[Any], object], rows: Sequence[Any]) -> float:
    started = time.process_time()
    for row in rows:
        predict(row)
    return (time.process_time() - started) / len(rows) * 1e6


def for_catboost(X: pd.DataFrame, categorical: list[str]) -> pd.DataFrame:
    """It takes categories as text, of which none may be missing."""
    return X.assign(**{name: X[name].astype(object).fillna("missing").astype(str) for name in categorical})


def measure(table: Path, most_rows: int) -> None:
    X = pd.read_parquet(table).sample(frac=1, random_state=0)
    y = X.pop(X.columns[-1])
    new, X, y = X[:N_TIMED], X[N_TIMED:][:most_rows], y[N_TIMED:][:most_rows]
    categorical = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    rival = CatBoostClassifier(cat_features=categorical, thread_count=1, verbose=False, allow_writing_files=False)
    rival.fit(for_catboost(X, categorical), y)
    models = {card: bnens.from_card(card, **seed).fit(X, y) for card, seed in CARDS.items()}
    with_holes = new.mask(np.random.default_rng(0).random(new.shape) < MISSING_SHARE)
    for values, rows in {"as they are": new, "a fifth missing": with_holes}.items():
        lists, dicts = for_catboost(rows, categorical).to_numpy(dtype=object).tolist(), rows.to_dict("records")
        jobs = [(partial(rival.predict_proba, thread_count=1), lists)]
        jobs += [(model.predict_proba, dicts) for model in models.values()]
        theirs, *ours = np.min([[microseconds(*job) for job in jobs] for _ in range(N_TURNS)], axis=0)
        cells = " | ".join(f"{own:.0f} ({own / theirs:.2f})" for own in ours)
        print(f"| {table.stem} | {values} | {theirs:.0f} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--rows", type=int, default=5000, help="the most training rows")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bnens.exceptions.UnseenCategoryWarning)
    print("Microseconds for one row, and in brackets the ratio to CatBoost's.\n")
    print(f"| Table | Values | CatBoost | {' | '.join(CARDS)} |\n|{'---|' * (3 + len(CARDS))}")
    for table in arguments.tables:
        measure(table, arguments.rows)


if __name__ == "__main__":
    main()

"""Cards on the working suite of 13 tables, as ratios to a baseline card, in Markdown tables.

Usage: python benchmarks/working.py FOLDER_WITH_THE_TABLES BASELINE_CARD CARD [CARD ...]

Each table is a Parquet file whose last column is the class. It is split in two stratified halves. Both halves serve for
training in turn under 5,000 rows, and only the first above. Everything runs on one thread.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

import bnens

SUITE = "bank card_default employee flights grid income juice lectures mammography nba satellite titanic white_wine"
FIGURES = {
    "error": "Error",
    "log_loss": "Log loss",
    "auc_loss": "1 - AUC",
    "fit": "Fit time",
    "total": "Total time",
}
BOTH_FOLDS_BELOW = 5000
LEAST_PROBABILITY = 1e-4
WARM_UP_ROWS = 500


def load(folder: str, name: str) -> tuple[pd.DataFrame, pd.Series]:
    X = pd.read_parquet(Path(folder) / f"{name}.parquet")
    y = X.pop(X.columns[-1])
    return X, y


def splits(y: pd.Series) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The positions of the training rows and of the test rows."""
    first, second = StratifiedKFold(2, shuffle=True, random_state=0).split(y, y)
    yield first
    if len(y) < BOTH_FOLDS_BELOW:
        yield second


def score(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """`labels` are columns of `probabilities`. With more than two classes, AUC is the mean of each against the rest."""
    of_the_label = probabilities[np.arange(len(labels)), labels]
    areas = [roc_auc_score(labels == label, column) for label, column in enumerate(probabilities.T)]
    return {
        "error": float(np.mean(probabilities.argmax(axis=1) != labels)),
        "log_loss": float(-np.log(np.maximum(of_the_label, LEAST_PROBABILITY)).mean()),
        "auc_loss": float(1 - np.mean(areas)),
    }


def evaluate(make_model: Callable[[], Any], X: pd.DataFrame, y: pd.Series) -> pd.Series:
    """The mean of each figure over the table's splits. Times are CPU seconds."""
    few = np.random.default_rng(0).permutation(len(y))[:WARM_UP_ROWS]
    make_model().fit(X.iloc[few], y.iloc[few]).predict_proba(X.iloc[few])  # so that compiling is not timed
    folds = []
    for train, test in splits(y):
        start = time.process_time()
        model = make_model().fit(X.iloc[train], y.iloc[train])
        fitted = time.process_time()
        probabilities = model.predict_proba(X.iloc[test])
        times = {"fit": fitted - start, "total": time.process_time() - start}
        labels = pd.Index(model.classes_).get_indexer(y.iloc[test])
        folds.append(score(probabilities, labels) | times)
    return pd.DataFrame(folds).mean()


def run(make_model: Callable[[], Any], folder: str) -> pd.DataFrame:
    """A row of figures for each table."""
    with threadpool_limits(1):
        return pd.DataFrame({name: evaluate(make_model, *load(folder, name)) for name in SUITE.split()}).T


def seeded_card(card: str) -> Any:
    model = bnens.from_card(card)
    seeds = [key for key in model.get_params() if key.endswith("random_state")]
    return model.set_params(**dict.fromkeys(seeds, 0))


def mean_ratios(figures: pd.DataFrame, baseline: pd.DataFrame) -> pd.Series:
    """The geometric mean over the tables."""
    return np.exp(np.log(figures / baseline).mean())


def print_table(corner: str, table: pd.DataFrame, digits: int) -> None:
    print(f"| {' | '.join([corner, *table.columns])} |")
    print("|---" * (len(table.columns) + 1) + "|")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(f'{figure:.{digits}f}' for figure in row)} |")
    print()


def main(folder: str, baseline: str, *cards: str) -> None:
    warnings.simplefilter("ignore")
    results = {card: run(partial(seeded_card, card), folder) for card in (baseline, *cards)}
    ratios = pd.DataFrame({card: mean_ratios(figures, results[baseline]) for card, figures in results.items()})
    print_table(f"Ratio to {baseline}", ratios.T.rename(columns=FIGURES), 3)
    print_table("Log loss", pd.DataFrame({card: figures["log_loss"] for card, figures in results.items()}), 4)
    print_table("Seconds to fit", pd.DataFrame({card: figures["fit"] for card, figures in results.items()}), 2)


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])

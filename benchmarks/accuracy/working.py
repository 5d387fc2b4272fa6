"""The working suite: 13 tables of the kind that analysts bring, each a Parquet file whose last column is the class."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import Results, Split, split_off_class
from printing import print_figures, print_table, with_absences
from sklearn.model_selection import StratifiedKFold

SUITE = "bank card_default employee flights grid income juice lectures mammography nba satellite titanic white_wine"
TABLES = SUITE.split()
CARDS = ["boosted_forest", "forest", "scorecard", "scorecard:n_pairs=20", "tan"]
PEERS = ["catboost", "lightgbm", "explainable_boosting", "random_forest", "logistic_regression"]
HEADINGS = {
    "error": "Error",
    "log_loss": "Log loss",
    "auc_loss": "1 - AUC",
    "seconds": "CPU time",
    "fit_seconds": "Time to fit",
}
BOTH_FOLDS_BELOW = 5000
# One perfect score would make a geometric mean zero.
LEAST_FIGURE = 1e-4


def halves(y: pd.Series, both_below: int) -> list[Split]:
    """Two stratified halves. Both train in turn in a small table, and only the first in a large one."""
    splits = list(StratifiedKFold(2, shuffle=True, random_state=0).split(y, y))
    return splits if len(y) < both_below else splits[:1]


def print_ratios(results: Results, baseline: str) -> None:
    """Geometric means, over the tables that both the model and the baseline took."""
    log_losses = results.of_figure("log_loss")
    rows = {}
    for model in log_losses.columns:
        own, theirs = (results.of_model(name)[list(HEADINGS)].clip(lower=LEAST_FIGURE) for name in (model, baseline))
        ratios = (own / theirs).dropna(subset="log_loss")
        if ratios.empty:
            continue
        means = np.exp(np.log(ratios).mean())
        worst = f"{ratios['log_loss'].max():.3f} ({ratios['log_loss'].idxmax()})"
        name = with_absences(model, ratios.index, log_losses.index)
        median = f"{ratios['log_loss'].median():.3f}"
        rows[means["log_loss"], name] = [name, *(f"{mean:.3f}" for mean in means), median, worst]
    headings = [f"Ratio to {baseline}", *HEADINGS.values(), "Median log loss", "Worst log loss"]
    print_table(headings, [rows[key] for key in sorted(rows)])


def read_parquet(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_parquet(folder / f"{name}.parquet")


def run(
    arguments: Namespace,
    results: Results,
    both_below: int = BOTH_FOLDS_BELOW,
    read: Callable[[Path, str], pd.DataFrame] = read_parquet,
) -> None:
    names = arguments.names
    tables = {name: read(arguments.folder, name) for name in arguments.tables}
    for name, table in tables.items():
        X, y = split_off_class(table)
        results.measure_all(name, names, X, y, halves(y, both_below))
    print_ratios(results, "catboost" if "catboost" in names else names[0])
    print_figures("Log loss", results.of_figure("log_loss"), 4)
    print_figures("Error", results.of_figure("error"), 4)
    print_figures("CPU seconds", results.of_figure("seconds"), 2)

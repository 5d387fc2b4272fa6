"""Every catalogue model beside scikit-learn's tree ensembles on 16 public data sets, as Markdown tables.

Usage: python benchmarks/accuracy.py FOLDER_WITH_THE_FILES [CARD ...]
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import bnens
from bnens.cards import list_cards
from bnens.evaluation import compare_models
from bnens.exceptions import DataError
from bnens.io import read_table

SUITE = "car credit.g diabetes glass hypothyroid ionosphere kr.vs.kp magic mushroom segment sick soybean splice"
SUITE += " tic-tac-toe vehicle vote"
FIGURES = ["error", "brier", "log_loss", "seconds"]
RIVALS = {"random forest": RandomForestClassifier(), "gradient boosting": HistGradientBoostingClassifier()}


def evaluate(path: Path, cards: list[str]) -> pd.DataFrame:
    # splice starts with an identifier, which would handicap the rivals.
    X = read_table(path).drop(columns="Instance_name", errors="ignore").dropna(axis=1, how="all")
    y = X.pop(X.columns[-1])
    words = make_column_selector(dtype_exclude="number")
    one_hot = make_column_transformer((OneHotEncoder(sparse_output=False), words), remainder="passthrough")
    runs: list[tuple[Any, Any]] = [(RIVALS, one_hot.fit_transform(X))]
    for card in cards:
        try:
            bnens.from_card(card).fit(X[::10], y[::10]).predict(X[::10])  # so that compiling is not timed
            runs.append(([card], X))
        except DataError:  # it needs an all-numeric table
            pass
    options = {"n_repeats": 1 if len(X) > 5000 else 2 if len(X) > 1000 else 5, "clip": 1e-4}
    folds = pd.concat(compare_models(models, table, y, **options).folds for models, table in runs)
    return folds.groupby("model")[FIGURES].mean()


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def main(folder: str, *cards: str) -> None:
    warnings.simplefilter("ignore")
    chosen = list(cards) or [card.name for card in list_cards()]
    with threadpool_limits(1):
        results = pd.concat({name: evaluate(next(Path(folder).glob(f"{name}.*")), chosen) for name in SUITE.split()})
    rival, rows = results.xs("random forest", level=1), []
    for model, own in results.groupby(level=1):
        mean, sets = own.mean(), own.index.get_level_values(0)
        ratio = mean / rival.loc[sets].mean()
        shown = [f"{mean['error']:.1%}", f"{mean['brier']:.3f}", f"{mean['log_loss']:.3f}"]
        cells = [f"{figure} ({times:.2f})" for figure, times in zip(shown, ratio, strict=False)]
        name = model if len(sets) == len(rival) else f"{model} ({len(sets)} sets)"
        rows.append((ratio["brier"], [name, *cells, f"{ratio['seconds']:.2f}"]))
    print_table(["Model", "Error", "Brier score", "Log loss", "Time"], [cells for _, cells in sorted(rows)])
    if "forest" in chosen:
        ours = results.xs("forest", level=1)
        formats = {"error": "{:.1%} / {:.1%}", "brier": "{:.3f} / {:.3f}", "log_loss": "{:.3f} / {:.3f}"}
        by_set = [
            [
                name,
                *(form.format(ours.loc[name, key], rival.loc[name, key]) for key, form in formats.items()),
                f"{times:.1f}",
            ]
            for name, times in (ours["seconds"] / rival["seconds"]).items()
        ]
        print_table(["Data", "Error", "Brier score", "Log loss", "Time"], by_set)


if __name__ == "__main__":
    main(*sys.argv[1:])

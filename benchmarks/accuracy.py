"""Every catalogue model beside scikit-learn's tree ensembles on 16 public data sets, as Markdown tables.

Usage: python benchmarks/accuracy.py FOLDER_WITH_THE_FILES [CARD ...]
"""

import sys
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import bnens
from bnens.cards import list_cards
from bnens.evaluation import BASELINE, compare_datasets, compare_scores
from bnens.exceptions import DataError
from bnens.io import read_table

SUITE = "car credit.g diabetes glass hypothyroid ionosphere kr.vs.kp magic mushroom segment sick soybean splice"
SUITE += " tic-tac-toe vehicle vote"
FIGURES = ["error", "brier", "log_loss", "seconds"]
RIVALS = {"random forest": RandomForestClassifier(), "gradient boosting": HistGradientBoostingClassifier()}


def read(path: Path) -> tuple[pd.DataFrame, pd.Series]:
    # splice starts with an identifier, which would handicap the rivals.
    X = read_table(path).drop(columns="Instance_name", errors="ignore").dropna(axis=1, how="all")
    y = X.pop(X.columns[-1])
    return X, y


def one_hot(X: pd.DataFrame) -> Any:
    words = make_column_selector(dtype_exclude="number")
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), words), remainder="passthrough")
    return encoder.fit_transform(X)


def can_fit(card: str, X: pd.DataFrame, y: pd.Series) -> bool:
    try:
        bnens.from_card(card).fit(X[::10], y[::10]).predict(X[::10])  # also so that compiling is not timed
    except DataError:  # it needs an all-numeric table
        return False
    return True


def repeats_for(n_rows: int) -> int:
    if n_rows > 5000:
        return 1
    return 2 if n_rows > 1000 else 5


def evaluate(datasets: dict[str, Any], cards: list[str]) -> pd.DataFrame:
    """The mean figures, by data set and model. The folds depend only on the labels, so all models get the same."""
    cards_by_sets = defaultdict(list)
    for card in cards:
        cards_by_sets[tuple(name for name in datasets if can_fit(card, *datasets[name]))].append(card)
    runs: list[tuple[Any, Any]] = [(RIVALS, {name: (one_hot(X), y) for name, (X, y) in datasets.items()})]
    runs += [(group, {name: datasets[name] for name in names}) for names, group in cards_by_sets.items()]
    folds = []
    for models, tables in runs:
        n_repeats = {name: repeats_for(len(y)) for name, (_, y) in tables.items()}
        ranking = compare_datasets(models, tables, baseline=True, n_repeats=n_repeats, clip=1e-4)
        folds += [result.folds.assign(dataset=name) for name, result in ranking.evaluations.items()]
    return pd.concat(folds).groupby(["dataset", "model"])[FIGURES].mean()


def print_ranks(results: pd.DataFrame) -> None:
    """Rank, by Brier score, the models that fit every set, and test each against the random forest."""
    scores = results["brier"].unstack().dropna(axis=1).drop(columns=BASELINE)
    ranking = compare_scores(scores)
    pairs = ranking.comparisons
    mirrored = pairs.rename(columns={"model": "other", "other": "model", "better": "worse", "worse": "better"})
    against_rival = pd.concat([pairs, mirrored]).query("other == 'random forest'").set_index("model")
    shown = against_rival[["better", "equivalent", "worse"]].map("{:.2f}".format)
    shown = shown.reindex(ranking.mean_ranks.index, fill_value="")
    rows = [[model, f"{rank:.2f}", *shown.loc[model]] for model, rank in ranking.mean_ranks.items()]
    print(f"Friedman's p = {ranking.friedman_p_value:.2g}; critical difference {ranking.critical_difference:.2f}.\n")
    print_table(["Model", "Mean rank", "P(better than the random forest)", "P(within 0.01)", "P(worse)"], rows)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def main(folder: str, *cards: str) -> None:
    warnings.simplefilter("ignore")
    chosen = list(cards) or [card.name for card in list_cards()]
    datasets = {name: read(next(Path(folder).glob(f"{name}.*"))) for name in SUITE.split()}
    with threadpool_limits(1):
        results = evaluate(datasets, chosen)
    rival, rows = results.xs("random forest", level=1), []
    for model, own in results.groupby(level=1):
        mean, sets = own.mean(), own.index.get_level_values(0)
        ratio = mean / rival.loc[sets].mean()
        shown = [f"{mean['error']:.1%}", f"{mean['brier']:.3f}", f"{mean['log_loss']:.3f}"]
        cells = [f"{figure} ({times:.2f})" for figure, times in zip(shown, ratio, strict=False)]
        name = model if len(sets) == len(rival) else f"{model} ({len(sets)} sets)"
        rows.append((ratio["brier"], [name, *cells, f"{ratio['seconds']:.2f}"]))
    print_table(["Model", "Error", "Brier score", "Log loss", "Time"], [cells for _, cells in sorted(rows)])
    print_ranks(results)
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

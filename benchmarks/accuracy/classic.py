"""The classic suite: 16 public data sets under repeated cross-validation, as ratios to the random forest."""

from argparse import Namespace
from pathlib import Path

import pandas as pd
from measuring import Results, Split, split_off_class, stratified_sample
from printing import print_table, with_absences
from sklearn.model_selection import RepeatedStratifiedKFold

from bnens.evaluation import compare_scores
from bnens.io import read_table

SUITE = "car credit.g diabetes glass hypothyroid ionosphere kr.vs.kp magic mushroom segment sick soybean splice"
SUITE += " tic-tac-toe vehicle vote"
TABLES = SUITE.split()
RIVAL = "random_forest"
MAJORITY = "majority"
FORMATS = {"error": ".1%", "brier": ".3f", "log_loss": ".3f"}
HEADINGS = ["Error", "Brier score", "Log loss", "Time"]
SHOWN_BY_SET = ["boosted_forest", "forest"]


def read(folder: Path, name: str) -> pd.DataFrame:
    path = folder / f"{name}.arff"
    if not path.exists():
        path = folder / f"{name}.csv"
    # splice starts with an identifier, which would handicap the peers.
    return read_table(path).drop(columns="Instance_name", errors="ignore").dropna(axis=1, how="all")


def repeats_for(n_rows: int) -> int:
    if n_rows > 5000:
        return 1
    return 2 if n_rows > 1000 else 5


def folds(y: pd.Series, arguments: Namespace) -> list[Split]:
    n_repeats = arguments.repeats or repeats_for(len(y))
    splitter = RepeatedStratifiedKFold(n_splits=arguments.folds, n_repeats=n_repeats, random_state=0)
    most_rows = arguments.rows or len(y)
    return [(stratified_sample(train, y, most_rows), test) for train, test in splitter.split(y, y)]


def print_means(results: Results) -> None:
    """Means over the sets, and their ratios to the random forest's on the same sets."""
    rival = results.of_model(RIVAL)
    rows = {}
    for model in results.of_figure("brier").columns:
        own = results.of_model(model)
        means = own.mean()
        ratios = means / rival.loc[own.index].mean()
        cells = [f"{means[figure]:{form}} ({ratios[figure]:.2f})" for figure, form in FORMATS.items()]
        name = with_absences(model, own.index, rival.index)
        rows[ratios["brier"], name] = [name, *cells, f"{ratios['seconds']:.2f}"]
    print_table(["Model", *HEADINGS], [rows[key] for key in sorted(rows)])


def print_ranks(results: Results) -> None:
    """Rank, by Brier score, the models that fit every set, and test each against the random forest."""
    scores = results.of_figure("brier").dropna(axis=1).drop(columns=MAJORITY)
    if min(scores.shape) < 2:
        print("Ranks need two data sets and two models.\n")
        return
    ranking = compare_scores(scores)
    pairs = ranking.comparisons
    mirrored = pairs.rename(columns={"model": "other", "other": "model", "better": "worse", "worse": "better"})
    against_rival = pd.concat([pairs, mirrored]).query("other == @RIVAL").set_index("model")
    shown = against_rival[["better", "equivalent", "worse"]].map("{:.2f}".format)
    shown = shown.reindex(ranking.mean_ranks.index, fill_value="")
    rows = [[model, f"{rank:.2f}", *shown.loc[model]] for model, rank in ranking.mean_ranks.items()]
    print(f"Friedman's p = {ranking.friedman_p_value:.2g}; critical difference {ranking.critical_difference:.2f}.\n")
    print_table(["Model", "Mean rank", "P(better than the random forest)", "P(within 0.01)", "P(worse)"], rows)


def print_by_set(results: Results, model: str) -> None:
    rival = results.of_model(RIVAL)
    rows = []
    for name, ours in results.of_model(model).iterrows():
        theirs = rival.loc[name]
        cells = [f"{ours[figure]:{form}} / {theirs[figure]:{form}}" for figure, form in FORMATS.items()]
        rows.append([name, *cells, f"{ours['seconds'] / theirs['seconds']:.1f}"])
    print_table([f"{model} / {RIVAL}", *HEADINGS], rows)


def run(arguments: Namespace, results: Results) -> None:
    names = dict.fromkeys([*arguments.names, RIVAL, MAJORITY])
    tables = {name: read(arguments.folder, name) for name in arguments.tables}
    for name, table in tables.items():
        X, y = split_off_class(table)
        results.measure_all(name, names, X, y, folds(y, arguments))
    print_means(results)
    print_ranks(results)
    for model in SHOWN_BY_SET:
        if model in names:
            print_by_set(results, model)

"""Which structural diversity pays, and under which combiner."""

from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd

import bnens
from bnens.combiners import TRAINED, fit_combiner
from bnens.exceptions import DataError, IdentifierWarning, ParameterError, UnseenCategoryWarning
from bnens.members import member_probabilities
from bnens.studies._running import Chart, Fold, Results, Settings

_SAMPLES = ("breast_cancer", "wine")
_SUFFIXES = (".parquet", ".csv", ".arff")
_BASES = ("tan", "kdb")
_AMOUNTS = (0.0, 0.2, 0.4, 0.6, 0.8)
_COMBINERS = ("mean", "geometric", "stacked", "local")
_N_FOLDS, _MOST_ROWS = 1, 3000
_LEAST_PROBABILITY = 1e-4
_AMOUNT, _RATIO = "structural diversity", "log loss over one network's"


def run(settings: Settings) -> Results:
    n_members, amounts = (4, _AMOUNTS[:3:2]) if settings.quick else (20, _AMOUNTS)
    tasks = [
        (name, fold, n_members, amounts)
        for name, table in _tables(settings).items()
        for fold in settings.folds(table.iloc[:, :-1], table.iloc[:, -1].astype(str).to_numpy(object))[:_N_FOLDS]
    ]
    folds = settings.run_tasks(_measure, tasks)
    losses = folds.pivot_table("log loss", ["base", "data"], ["combiner", _AMOUNT], sort=False)
    ratios = losses.div(losses["mean", 0.0], axis=0)
    by_table = ratios.melt(ignore_index=False, value_name=_RATIO).dropna().reset_index()
    # A table's figure at each amount is set against its own at zero, as not every table reaches every amount.
    keys = ["base", "combiner", _AMOUNT]
    gains = np.log(by_table[_RATIO] / by_table.groupby(["base", "data", "combiner"])[_RATIO].transform("first"))
    groups = by_table.assign(log=np.log(by_table[_RATIO]), gain=gains, wins=gains < 0).groupby(keys, sort=False)
    summary = pd.DataFrame(
        {
            _RATIO: np.exp(groups["log"].mean()),
            "over equal graphs'": np.exp(groups["gain"].mean()),
            "tables that gain": groups["wins"].sum(),
            "tables": groups.size(),
        }
    ).reset_index()
    trees = by_table[by_table["base"] == "tan"]
    best = trees.loc[trees.groupby(["data", "combiner"])[_RATIO].idxmin()]
    best = best.pivot_table(_AMOUNT, "data", "combiner", sort=False).reset_index()
    method = (
        f"`DiverseNetworksClassifier` with {n_members} members, at each structural diversity that a table's features "
        f"can give. One half of a table trains and the other tests, each cut to {_MOST_ROWS:,} rows. All combiners get "
        "the same members, and the trained ones learn from their leave-one-out outputs. Figures are geometric means "
        "over the tables. `one network` is the graph from which the members start, and `equal graphs` is the same "
        f"combiner at a diversity of 0. Probabilities count as at least {_LEAST_PROBABILITY:g}."
    )
    tables = {
        "summary": ("Test log loss by structural diversity", summary),
        "best": ("The diversity with the least test log loss, for trees", best),
    }
    charts = {
        "summary": Chart("Over all the tables", summary, _AMOUNT, _RATIO, "combiner", "base"),
        "tables": Chart("Trees, table by table", trees, _AMOUNT, _RATIO, "combiner", "data", columns=4),
    }
    return Results(method, tables, {"folds": folds}, charts)


def _tables(settings: Settings) -> dict[str, pd.DataFrame]:
    """Every table in the folder, or else two that come with bnens. The class is the last column."""
    if settings.folder is None:
        return {name: bnens.datasets.load_sample(name) for name in _SAMPLES}
    paths = sorted(path for path in settings.folder.iterdir() if path.suffix in _SUFFIXES)
    if not paths:
        raise DataError(f"{settings.folder} has no Parquet, CSV or ARFF file. Give a folder of tables.")
    return {path.stem: bnens.io.read_table(path) for path in (paths[:2] if settings.quick else paths)}


def _measure(name: str, fold: Fold, n_members: int, amounts: tuple[float, ...]) -> list[dict[str, Any]]:
    rows = []
    for base in _BASES:
        for amount in amounts:
            model = bnens.DiverseNetworksClassifier(n_members, base=base, diversity=amount, random_state=fold.seed)
            about = {"data": name, "fold": fold.number, "base": base, _AMOUNT: amount}
            rows += [about | {"combiner": rule, "log loss": loss} for rule, loss in _losses(model, fold).items()]
    return rows


def _losses(model: bnens.DiverseNetworksClassifier, fold: Fold) -> dict[str, float]:
    """The seed gives each fit the same members, whose outputs are shared. Empty if the diversity is out of reach."""
    train, test = fold.train[:_MOST_ROWS], fold.test[:_MOST_ROWS]
    rules = {}
    with catch_warnings(action="ignore", category=IdentifierWarning):  # a sample makes a rare level look like one
        for name in _COMBINERS:
            if name not in TRAINED:
                rules[name] = fit_combiner(name)
                continue
            try:
                rules[name] = model.set_params(combiner=name).fit(fold.X.iloc[train], fold.y[train]).combiner_
            except ParameterError:
                return {}
    with catch_warnings(action="ignore", category=UnseenCategoryWarning):
        outputs = member_probabilities(model, fold.X.iloc[test])
    is_true = fold.y[test][:, None] == model.classes_
    of_truth = {name: (rule(outputs) * is_true).sum(axis=1) for name, rule in rules.items()}
    return {name: -np.log(np.maximum(own, _LEAST_PROBABILITY)).mean() for name, own in of_truth.items()}

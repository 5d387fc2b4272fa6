"""Section 2.5 of the thesis: negative correlation learning against independent training."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import bnens
from bnens.members import member_predictions
from bnens.studies._running import Chart, Fold, Results, Settings, mean_and_margin

# By members and hidden units: the thesis's best gamma on phoneme, which is the only one that it gives.
_GAMMAS = {(3, 3): 1.0, (10, 3): 0.8, (3, 10): 0.3, (10, 10): 0.8}
# By hidden units.
_EPOCHS = {3: 1000, 10: 5000}
# The gains of Table 2.2, in the order of `_GAMMAS`.
_THESIS = {"phoneme": (2.0, 3.8, -0.6, 0.4), "wine": (20.5, 16.2, 1.4, 0.9), "heart.statlog": (1.7, 3.4, 2.7, 3.0)}
_STAGES = 20
_ERROR = "error (%)"
_CONDITIONS = ["data", "members", "hidden units"]


def run(settings: Settings) -> Results:
    tasks = []
    for name in _THESIS:
        folds = settings.folds(*settings.load(name))
        for (n_members, n_units), fold in product(_GAMMAS, folds):
            tasks.append((name, fold, n_members, n_units, settings.quick))
    runs = settings.run_tasks(_learning_curves, tasks)
    curves = mean_and_margin(runs[runs["data"] == "phoneme"], [*_CONDITIONS, "training", "epoch"], _ERROR)

    charts = {}
    for number, n_units in (("2.5", 3), ("2.6", 10)):
        shown = curves[curves["hidden units"] == n_units]
        panels = [f"{size} members, best gamma {_GAMMAS[size, n_units]}" for size in shown["members"]]
        title = f"Figure {number}: phoneme, {n_units} hidden units"
        charts[f"figure-{number}"] = Chart(
            title, shown.assign(panel=panels), x="epoch", y=_ERROR, series="training", panel="panel", spread="margin"
        )
    method = (
        "Ten runs, as the halves of 5x2 cross-validation, on standardized columns. Every data set takes the gammas "
        "that the thesis found best on phoneme. The baseline is independent training on squared error."
    )
    table_title = "Table 2.2: points of error gained over independent training, and the errors"
    return Results(method, {"table-2.2": (table_title, _gains(runs))}, {"curves": curves}, charts)


def _gains(runs: pd.DataFrame) -> pd.DataFrame:
    """The gain over independent training after the last epoch, beside the thesis's and the errors themselves."""
    is_last_epoch = runs["epoch"] == runs.groupby(_CONDITIONS)["epoch"].transform("max")
    errors = runs[is_last_epoch].pivot_table(_ERROR, [*_CONDITIONS, "fold"], "training", sort=False).reset_index()
    errors["gain"] = errors["independent"] - errors["best gamma"]
    table = mean_and_margin(errors, _CONDITIONS, "gain")
    shapes = list(_GAMMAS)
    table["thesis"] = [
        _THESIS[name][shapes.index((n_members, n_units))] for name, n_members, n_units in table[_CONDITIONS].to_numpy()
    ]
    mean_errors = errors.groupby(_CONDITIONS)[["one network", "independent", "best gamma"]].mean()
    return table.join(mean_errors, on=_CONDITIONS)


def _learning_curves(name: str, fold: Fold, n_members: int, n_units: int, quick: bool) -> list[dict[str, Any]]:
    """The test error of each way of training, every so many epochs."""
    trainings: dict[str, dict[str, Any]] = {"independent": {"gamma": 0.0, "loss": "squared"}}
    if name == "phoneme":
        trainings["gamma 0"] = {"gamma": 0.0}
    trainings["best gamma"] = {"gamma": _GAMMAS[n_members, n_units]}
    n_stages = 2 if quick else _STAGES
    epochs_per_stage = 5 if quick else _EPOCHS[n_units] // _STAGES
    train, test = fold.X.iloc[fold.train], fold.X.iloc[fold.test]
    condition = {"data": name, "members": n_members, "hidden units": n_units, "fold": fold.number}
    rows = []
    for training, options in trainings.items():
        model = bnens.NegativeCorrelationClassifier(
            n_members,
            hidden_units=n_units,
            max_iter=epochs_per_stage,
            warm_start=True,
            random_state=fold.seed,
            **options,
        )
        for _ in range(n_stages):
            model.fit(train, fold.y[fold.train])
            predictions = {training: model.predict(test)[:, None]}
            if training == "independent":
                predictions["one network"] = member_predictions(model, test)
            for key, predicted in predictions.items():
                error = np.mean(predicted != fold.y[fold.test, None])
                rows.append({**condition, "training": key, "epoch": model.n_iter_, _ERROR: 100 * error})
    return rows

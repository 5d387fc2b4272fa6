"""Section 2.5 of the thesis: negative correlation learning against independent training."""

from itertools import product
from typing import Any

import numpy as np

import bnens
from bnens.members import member_predictions
from bnens.studies._setting import Chart, Fold, Results, Setting, mean_and_margin

# By members and hidden units: the thesis's best gamma on phoneme, which is the only one that it gives.
_GAMMAS = {(3, 3): 1.0, (10, 3): 0.8, (3, 10): 0.3, (10, 10): 0.8}
_EPOCHS = {3: 1000, 10: 5000}
_THESIS = {"phoneme": (2.0, 3.8, -0.6, 0.4), "wine": (20.5, 16.2, 1.4, 0.9), "heart.statlog": (1.7, 3.4, 2.7, 3.0)}
_STAGES = 20


def run(setting: Setting) -> Results:
    folds = {name: setting.folds(*setting.load(name)) for name in _THESIS}
    tasks = [(name, fold, *shape, setting.quick) for name in folds for shape, fold in product(_GAMMAS, folds[name])]
    runs = setting.gather(_train, tasks)
    keys = ["data", "members", "hidden units"]
    last = runs[runs["epoch"] == runs.groupby(keys)["epoch"].transform("max")]
    errors = last.pivot_table("error (%)", [*keys, "fold"], "training", sort=False).reset_index()
    table = mean_and_margin(errors.assign(gain=errors["independent"] - errors["best gamma"]), keys, "gain")
    table["thesis"] = [_THESIS[name][list(_GAMMAS).index(tuple(shape))] for name, *shape in table[keys].to_numpy()]
    table = table.join(errors.groupby(keys)[["one network", "independent", "best gamma"]].mean(), on=keys)
    curves = mean_and_margin(runs[runs["data"] == "phoneme"], [*keys, "training", "epoch"], "error (%)")
    results = Results(
        "Ten runs, as the halves of 5x2 cross-validation, on standardized columns. Every data set takes the gammas "
        "that the thesis found best on phoneme. The baseline is independent training on squared error.",
        {"table-2.2": ("Table 2.2: points of error gained over independent training, and the errors", table)},
        {"curves": curves},
    )
    for number, units in (("2.5", 3), ("2.6", 10)):
        own = curves[curves["hidden units"] == units]
        own = own.assign(panel=[f"{size} members, best gamma {_GAMMAS[size, units]}" for size in own["members"]])
        title = f"Figure {number}: phoneme, {units} hidden units"
        results.charts[f"figure-{number}"] = Chart(title, own, "epoch", "error (%)", "training", "panel", "margin")
    return results


def _train(name: str, fold: Fold, size: int, units: int, quick: bool) -> list[dict[str, Any]]:
    ways: dict[str, dict[str, Any]] = {"independent": {"gamma": 0.0, "loss": "squared"}}
    ways |= {"gamma 0": {"gamma": 0.0}} if name == "phoneme" else {}
    ways["best gamma"] = {"gamma": _GAMMAS[size, units]}
    stages, step = (2, 5) if quick else (_STAGES, _EPOCHS[units] // _STAGES)
    train, test, rows = fold.X.iloc[fold.train], fold.X.iloc[fold.test], []
    about = {"data": name, "members": size, "hidden units": units, "fold": fold.number}
    for way, options in ways.items():
        model = bnens.NegativeCorrelationClassifier(size, hidden_units=units, max_iter=step, warm_start=True, **options)
        model.set_params(random_state=fold.seed)
        for _ in range(stages):
            answers = {way: model.fit(train, fold.y[fold.train]).predict(test)[:, None]}
            answers |= {"one network": member_predictions(model, test)} if way == "independent" else {}
            for key, given in answers.items():
                error = 100 * np.mean(given != fold.y[fold.test, None])
                rows.append({**about, "training": key, "epoch": model.n_iter_, "error (%)": error})
    return rows

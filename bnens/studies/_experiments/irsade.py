"""Section 6.2 of the thesis: irsADE against rsADE, with the stacked rule and the forest beside them."""

import time
from typing import Any

import numpy as np
import pandas as pd

import bnens
from bnens.members import member_predictions
from bnens.studies._experiments import chapter_six
from bnens.studies._settings import Chart, Fold, Results, Settings, mean_and_margin

_PANEL_ORDER = ("mushroom", "segment", "glass", "magic", "vote", "sick", "hypothyroid")
_THESIS_SPEEDUP = dict(zip(chapter_six.NAMES, (17.0, 7.7, 51.0, 19.6, 30.9, 4.9, 98.0), strict=True))
_CARDS = {"irsADE": "irsade", "rsADE": "rsade", "stacked": "stacked_ade"}
_ERROR = "error (%)"


def run(settings: Settings) -> Results:
    sets = chapter_six.load(settings)
    size = 5 if settings.quick else 50
    tasks = []
    for name, (X, y) in sets.items():
        binned = chapter_six.as_categories(X, y)
        tasks += [(name, fold, binned, size) for fold in settings.folds(X, y)]
    runs = settings.run_tasks(_error_curves, tasks)
    curves = mean_and_margin(runs, ["data", "model", "members"], _ERROR)

    errors = curves[curves["members"] == size].pivot_table(_ERROR, "data", "model", sort=False)
    errors["one member"] = curves[curves["model"] == "one member"].groupby("data")[_ERROR].mean()
    seconds = runs.dropna().pivot_table("seconds", "data", "model", aggfunc="median", sort=False)
    times = seconds[["rsADE", "irsADE"]].assign(ratio=seconds["rsADE"] / seconds["irsADE"])
    times["ratio, thesis"] = pd.Series(_THESIS_SPEEDUP)
    tables = {
        "errors": (f"Test error (%) with {size} members", errors.reset_index()),
        "table-6.8": ("Table 6.8: median CPU seconds to fit", times.reset_index()),
    }

    n_features = {name: X.shape[1] for name, (X, _) in sets.items()}
    first_members = curves[curves["members"] <= curves["data"].map(n_features)]
    first_title = "Figures 6.2 to 6.8: as many members as features"
    charts = {
        "figures-6.2-to-6.8": _chart(first_title, first_members, ["irsADE", "rsADE"]),
        "appendix-b": _chart("Appendix B, with the stacked rule and the forest", curves, [*_CARDS, "forest"]),
        "appendix-c": _chart("Appendix C: the ensemble and each member", curves, ["irsADE", "one member"]),
    }
    method = (
        f"{chapter_six.PROTOCOL} The forest alone learns its cuts inside each fold. It and the stacked rule are shown "
        "at their full size."
    )
    return Results(method, tables, {"curves": curves}, charts)


def _chart(title: str, curves: pd.DataFrame, models: list[str]) -> Chart:
    shown = curves[curves["model"].isin(models)]
    shown = shown.sort_values("data", key=lambda names: names.map(_PANEL_ORDER.index), kind="stable")
    return Chart(title, shown, x="members", y=_ERROR, series="model", panel="data", spread="margin")


def _error_curves(name: str, fold: Fold, binned: pd.DataFrame, size: int) -> list[dict[str, Any]]:
    """Each model's test error by its number of members. A model with one error has it at every size."""
    train, test = binned.iloc[fold.train], binned.iloc[fold.test]
    y, truth = fold.y[fold.train], fold.y[fold.test]
    curves, seconds = {}, {}
    for key, card in _CARDS.items():
        model = bnens.from_card(card, n_estimators=1, random_state=fold.seed).fit(train, y)  # loads the kernels
        started = time.process_time()
        model.set_params(n_estimators=size).fit(train, y)
        seconds[key] = time.process_time() - started
        stages = [model.predict_proba(test)] if key == "stacked" else model.staged_predict_proba(test)
        curves[key] = [np.mean(model.classes_[stage.argmax(axis=1)] != truth) for stage in stages]
        if key == "irsADE":
            is_wrong = member_predictions(model, test) != truth[:, None]
            curves["one member"] = is_wrong.mean(axis=0).tolist()

    forest = bnens.BayesForestClassifier(random_state=fold.seed)
    forest.set_params(n_estimators=min(size, forest.n_estimators))
    forest.fit(fold.X.iloc[fold.train], y)
    curves["forest"] = [1 - forest.score(fold.X.iloc[fold.test], truth)]
    majority_class = pd.Series(y).mode()[0]
    curves["majority"] = [np.mean(truth != majority_class)]

    rows = []
    for key, curve in curves.items():
        for members, error in enumerate(np.broadcast_to(curve, size), start=1):
            rows.append(
                {"data": name, "model": key, "members": members, _ERROR: 100 * error, "seconds": seconds.get(key)}
            )
    return rows

"""Section 6.2 of the thesis: irsADE against rsADE, with the stacked rule and the forest beside them."""

import time
from typing import Any

import numpy as np
import pandas as pd

import bnens
from bnens.members import member_predictions
from bnens.studies._experiments import chapter_six
from bnens.studies._setting import Chart, Fold, Results, Setting, mean_and_margin

_FIGURES = ("mushroom", "segment", "glass", "magic", "vote", "sick", "hypothyroid")
_THESIS_SPEEDUP = dict(zip(chapter_six.NAMES, (17.0, 7.7, 51.0, 19.6, 30.9, 4.9, 98.0), strict=True))
_CARDS = {"irsADE": "irsade", "rsADE": "rsade", "stacked": "stacked_ade"}
_ERROR = "error (%)"


def run(setting: Setting) -> Results:
    sets, size = chapter_six.load(setting), 5 if setting.quick else 50
    binned = {name: chapter_six.as_categories(*pair) for name, pair in sets.items()}
    runs = setting.gather(
        _fit, [(name, fold, binned[name], size) for name in sets for fold in setting.folds(*sets[name])]
    )
    curves = mean_and_margin(runs, ["data", "model", "members"], _ERROR)
    errors = curves[curves["members"] == size].pivot_table(_ERROR, "data", "model", sort=False)
    errors["one member"] = curves[curves["model"] == "one member"].groupby("data")[_ERROR].mean()
    times = runs.dropna().pivot_table("seconds", "data", "model", aggfunc="median", sort=False)[["rsADE", "irsADE"]]
    times = times.assign(ratio=times["rsADE"] / times["irsADE"], **{"ratio, thesis": pd.Series(_THESIS_SPEEDUP)})

    def chart(title: str, models: list[str], rows: Any = True) -> Chart:
        own = curves[curves["model"].isin(models) & rows].sort_values(
            "data", key=lambda names: names.map(_FIGURES.index), kind="stable"
        )
        return Chart(title, own, "members", _ERROR, "model", "data", "margin")

    few = curves["members"] <= curves["data"].map({name: X.shape[1] for name, (X, _) in sets.items()})
    return Results(
        f"{chapter_six.PROTOCOL} The forest alone learns its cuts inside each fold. It and the stacked rule are shown "
        "at their full size.",
        {
            "errors": (f"Test error (%) with {size} members", errors.reset_index()),
            "table-6.8": ("Table 6.8: median CPU seconds to fit", times.reset_index()),
        },
        {"curves": curves},
        {
            "figures-6.2-to-6.8": chart("Figures 6.2 to 6.8: as many members as features", ["irsADE", "rsADE"], few),
            "appendix-b": chart("Appendix B, with the stacked rule and the forest", [*_CARDS, "forest"]),
            "appendix-c": chart("Appendix C: the ensemble and each member", ["irsADE", "one member"]),
        },
    )


def _fit(name: str, fold: Fold, binned: pd.DataFrame, size: int) -> list[dict[str, Any]]:
    train, test, y, truth = binned.iloc[fold.train], binned.iloc[fold.test], fold.y[fold.train], fold.y[fold.test]
    curves, seconds = {}, {}
    for key, card in _CARDS.items():
        model = bnens.from_card(card, n_estimators=1, random_state=fold.seed).fit(train, y)  # loads the kernels
        started = time.process_time()
        model.set_params(n_estimators=size).fit(train, y)
        seconds[key] = time.process_time() - started
        stages = [model.predict_proba(test)] if key == "stacked" else model.staged_predict_proba(test)
        curves[key] = [np.mean(model.classes_[stage.argmax(axis=1)] != truth) for stage in stages]
        if key == "irsADE":
            curves["one member"] = (member_predictions(model, test) != truth[:, None]).mean(axis=0).tolist()
    forest = bnens.BayesForestClassifier(random_state=fold.seed)
    forest.set_params(n_estimators=min(size, forest.n_estimators)).fit(fold.X.iloc[fold.train], y)
    curves["forest"] = [1 - forest.score(fold.X.iloc[fold.test], truth)]
    curves["majority"] = [np.mean(truth != pd.Series(y).mode()[0])]
    return [
        {"data": name, "model": key, "members": members, _ERROR: 100 * error, "seconds": seconds.get(key)}
        for key, curve in curves.items()
        for members, error in enumerate(np.broadcast_to(curve, size), start=1)
    ]

"""Chapter 4 of the thesis: does resampling make naive Bayes diverse?"""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import bnens
from bnens import datasets, diversity
from bnens.members import member_probabilities
from bnens.studies._running import Chart, Fold, Results, Settings, mean_and_margin

# Numbers of labeled rows: all that are tried, and those that are shown in detail.
_LABELED_ROWS = (10, 30, 80, 180)
_SHOWN_ROWS = (30, 180)
_UNLABELED_ROWS = 1000
_MEMBERS = 10
_ERROR = "error (%)"


def run(settings: Settings) -> Results:
    sizes = _SHOWN_ROWS if settings.quick else _LABELED_ROWS
    n_members = 2 if settings.quick else _MEMBERS
    tasks = []
    for name, (X, y) in _data_sets(settings).items():
        tasks += [(name, fold, size, n_members) for fold, size in product(settings.folds(X, y), sizes)]
    runs = settings.run_tasks(_error_curves, tasks)

    conditions = ["data", "learning", "labeled rows"]
    curves = mean_and_margin(runs, [*conditions, "model", "members"], _ERROR)
    at_full_size = curves[curves["members"] == n_members]
    errors = at_full_size.pivot_table(_ERROR, conditions, "model", sort=False).reset_index()
    full_runs = runs[(runs["members"] == n_members) & runs["labeled rows"].isin(_SHOWN_ROWS)]
    by_model = full_runs.groupby([*conditions, "model"], sort=False)[[_ERROR, "member error (%)", "disagreement"]]
    members = by_model.mean().dropna().reset_index()

    charts = {}
    for learning in ("supervised", "semi-supervised"):
        title = f"{learning.capitalize()} learning"
        by_rows = at_full_size[at_full_size["learning"] == learning]
        charts[f"{learning}-by-rows"] = Chart(
            title, by_rows, x="labeled rows", y=_ERROR, series="model", panel="data", spread="margin"
        )
        by_members = curves[(curves["learning"] == learning) & curves["labeled rows"].isin(_SHOWN_ROWS)]
        panels = by_members["data"] + ", " + by_members["labeled rows"].astype(str) + " labeled rows"
        by_members = by_members.assign(panel=panels)
        charts[f"{learning}-by-members"] = Chart(
            title, by_members, x="members", y=_ERROR, series="model", panel="panel", spread="margin", columns=2
        )
    method = (
        f"The thesis's unit-variance naive Bayes, alone and in ensembles of {n_members}, by 5x2 cross-validation. The "
        f"labeled rows, and up to {_UNLABELED_ROWS:,} unlabeled ones, come from the training half. Segment, "
        "standardized, stands in for the Feltwell data, which are not public."
    )
    tables = {"errors": ("Test error (%)", errors), "members": ("The members", members)}
    return Results(method, tables, {"curves": curves}, charts)


def _data_sets(settings: Settings) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    sets = {}
    for name, generate in (("uniringnorm", datasets.make_uniringnorm), ("ringnorm", datasets.make_ringnorm)):
        X = generate(random_state=settings.seed)
        y = X.pop("class").to_numpy()
        sets[name] = (X, y)
    X, y = settings.load("segment")
    X = X.loc[:, X.nunique() > 1]
    sets["segment"] = ((X - X.mean()) / X.std(), y)
    return sets


def _error_curves(name: str, fold: Fold, n_labeled: int, n_members: int) -> list[dict[str, Any]]:
    """Each model's test error by its number of members, without unlabeled rows and with them."""
    X = fold.X.to_numpy()
    y, _ = pd.factorize(fold.y)
    test, truth = X[fold.test], y[fold.test]
    # The classes take turns, so that the first few rows are balanced.
    rank_in_class = pd.Series(y[fold.train]).groupby(y[fold.train]).cumcount()
    interleaved = fold.train[np.argsort(rank_in_class, kind="stable")]
    rows = []
    for learning, n_unlabeled in (("supervised", 0), ("semi-supervised", _UNLABELED_ROWS)):
        train = interleaved[: n_labeled + n_unlabeled]
        labels = np.where(np.arange(len(train)) < n_labeled, y[train], np.nan)
        base = bnens.from_card("unit_gaussian_nb")
        if n_unlabeled:
            base = bnens.SemiSupervisedClassifier(base)
        condition = {"data": name, "learning": learning, "labeled rows": n_labeled}
        error_alone = 1 - base.fit(X[train], labels).score(test, truth)
        for size in range(1, n_members + 1):
            rows.append({**condition, "model": "one model", "members": size, _ERROR: 100 * error_alone})
        ensembles: dict[str, Any] = {"BaggingL": bnens.BootstrapEnsembleClassifier(base, n_members, resample="labeled")}
        if n_unlabeled:
            ensembles["BaggingLU"] = bnens.BootstrapEnsembleClassifier(base, n_members)
        ensembles["random subspaces"] = bnens.SubspaceEnsembleClassifier(base, n_members)
        for key, model in ensembles.items():
            model.set_params(random_state=fold.seed).fit(X[train], labels)
            outputs = member_probabilities(model, test)
            predictions = outputs.argmax(axis=2)
            of_members = {
                "member error (%)": 100 * np.mean(predictions != truth[:, None]),
                "disagreement": diversity.disagreement(truth, predictions),
            }
            staged_predictions = outputs.cumsum(axis=1).argmax(axis=2)
            staged_errors = (staged_predictions != truth[:, None]).mean(axis=0)
            for size, error in enumerate(staged_errors, start=1):
                rows.append({**condition, "model": key, "members": size, _ERROR: 100 * error, **of_members})
    return rows

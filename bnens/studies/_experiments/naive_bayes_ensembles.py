"""Chapter 4 of the thesis: does resampling make naive Bayes diverse?"""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import bnens
from bnens import datasets, diversity
from bnens.members import member_probabilities
from bnens.studies._setting import Chart, Fold, Results, Setting, mean_and_margin

_SIZES, _SHOWN = (10, 30, 80, 180), (30, 180)
_MEMBERS, _UNLABELED = 10, 1000
_ERROR = "error (%)"


def run(setting: Setting) -> Results:
    generated = {"uniringnorm": datasets.make_uniringnorm, "ringnorm": datasets.make_ringnorm}
    frames = {name: make(random_state=setting.seed) for name, make in generated.items()}
    sets = {name: (frame, frame.pop("class").to_numpy()) for name, frame in frames.items()}
    X, y = setting.load("segment")
    X = X.loc[:, X.nunique() > 1]
    sets["segment"] = (X - X.mean()) / X.std(), y
    sizes, n_members = (_SHOWN, 2) if setting.quick else (_SIZES, _MEMBERS)
    tasks = [(name, *case, n_members) for name in sets for case in product(setting.folds(*sets[name]), sizes)]
    runs, keys = setting.gather(_compare, tasks), ["data", "learning", "labeled rows", "model"]
    curves = mean_and_margin(runs, [*keys, "members"], _ERROR)
    whole = curves[curves["members"] == n_members]
    parts = runs[runs["members"] == n_members].groupby(keys, sort=False)[[_ERROR, "member error (%)", "disagreement"]]
    errors = whole.pivot_table(_ERROR, keys[:-1], "model", sort=False).reset_index()
    results = Results(
        f"The thesis's unit-variance naive Bayes, alone and in ensembles of {n_members}, by 5x2 cross-validation. The "
        f"labeled rows, and up to {_UNLABELED:,} unlabeled ones, come from the training half. Segment, standardized, "
        "stands in for the Feltwell data, which are not public.",
        {
            "errors": ("Test error (%)", errors),
            "members": ("The members", parts.mean().dropna().reset_index().query(f"`labeled rows` in {_SHOWN}")),
        },
        {"curves": curves},
    )
    for learning in ("supervised", "semi-supervised"):
        own, title = whole[whole["learning"] == learning], f"{learning.capitalize()} learning"
        results.charts[f"{learning}-by-rows"] = Chart(title, own, "labeled rows", _ERROR, "model", "data", "margin")
        own = curves[(curves["learning"] == learning) & curves["labeled rows"].isin(_SHOWN)]
        own = own.assign(panel=own["data"] + ", " + own["labeled rows"].astype(str) + " labeled rows")
        results.charts[f"{learning}-by-members"] = Chart(
            title, own, "members", _ERROR, "model", "panel", "margin", columns=2
        )
    return results


def _compare(name: str, fold: Fold, n_labeled: int, n_members: int) -> list[dict[str, Any]]:
    X, y = fold.X.to_numpy(), pd.factorize(fold.y)[0]
    in_turn = fold.train[np.argsort(pd.Series(y[fold.train]).groupby(y[fold.train]).cumcount(), kind="stable")]
    rows, test, truth = [], X[fold.test], y[fold.test]
    for learning, n_unlabeled in (("supervised", 0), ("semi-supervised", _UNLABELED)):
        train = in_turn[: n_labeled + n_unlabeled]
        labels = np.where(np.arange(len(train)) < n_labeled, y[train], np.nan)
        base = bnens.from_card("unit_gaussian_nb")
        base = bnens.SemiSupervisedClassifier(base) if n_unlabeled else base
        ensembles: dict[str, Any] = {
            "BaggingL": bnens.BootstrapEnsembleClassifier(base, n_members, resample="labeled"),
            **({"BaggingLU": bnens.BootstrapEnsembleClassifier(base, n_members)} if n_unlabeled else {}),
            "random subspaces": bnens.SubspaceEnsembleClassifier(base, n_members),
        }
        about = {"data": name, "learning": learning, "labeled rows": n_labeled}
        alone = 100 * (1 - base.fit(X[train], labels).score(test, truth))
        rows += [{**about, "model": "one model", "members": size + 1, _ERROR: alone} for size in range(n_members)]
        for key, model in ensembles.items():
            outputs = member_probabilities(model.set_params(random_state=fold.seed).fit(X[train], labels), test)
            answers, staged = outputs.argmax(axis=2), outputs.cumsum(axis=1).argmax(axis=2)
            own = {"member error (%)": 100 * np.mean(answers != truth[:, None])}
            own["disagreement"] = diversity.disagreement(truth, answers)
            for size, error in enumerate((staged != truth[:, None]).mean(axis=0), start=1):
                rows.append({**about, "model": key, "members": size, _ERROR: 100 * error, **own})
    return rows

"""Kuncheva's slides: does diversity predict an ensemble's gain, and what do strength and correlation say?"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import bnens
from bnens import datasets, diversity
from bnens.combiners import fit_combiner
from bnens.members import member_predictions, member_probabilities
from bnens.studies._running import Chart, Fold, Results, Settings, mean_and_margin

_MEASURES = {
    "Q": "q_statistic",
    "rho": "correlation",
    "Dis": "disagreement",
    "DF": "double_fault",
    "kappa": "interrater_kappa",
    "theta": "difficulty",
    "GD": "generalized_diversity",
    "CFD": "coincident_failure_diversity",
}
# The slides' correlations, times 100, with each measure in turn.
_SLIDES = {
    "vote": (-17, -21, 33, 18, -20, 35, 28, 38),
    "naive_bayes": (-15, -20, 32, 20, -18, 37, 26, 36),
    "bks": (-15, -17, 17, 5, -15, 16, 18, 18),
    "wernecke": (-15, -17, 17, 5, -16, 17, 19, 18),
    "max": (-1, 0, 20, 38, 0, 45, 7, 11),
    "mean": (-13, -15, 34, 33, -14, 47, 22, 30),
    "product": (-11, -11, 29, 33, -11, 44, 18, 24),
    "decision_templates": (-12, -15, 32, 30, -14, 44, 22, 29),
}
# The number of members and of training rows of each bagged ensemble.
_BAGGINGS = ((50, 600), (150, 100))
_CURVES = {"Q": diversity.q_statistic, "strength": diversity.strength, "correlation": diversity.margin_correlation}


def run(settings: Settings) -> Results:
    X = datasets.load_sample("breast_cancer")
    y = X.pop("class").to_numpy()
    ensembles_per_fold = 10 if settings.quick else 200
    ensembles = settings.run_tasks(
        _measure_small_ensembles, [(fold, ensembles_per_fold) for fold in settings.folds(X, y)]
    )
    correlations = (100 * ensembles.corr()).round().astype("Int64")
    between_measures = correlations.loc[list(_MEASURES), list(_MEASURES)].reset_index(names="measure")

    n_runs = 2 if settings.quick else 10
    curves = _bagging_curves(settings, n_runs)
    at_full_size = curves.groupby(["ensemble", "figure"], sort=False).tail(1)
    bagging = at_full_size.pivot_table("value", "ensemble", "figure", sort=False).reset_index()

    method = (
        f"{len(ensembles):,} ensembles of three Gaussian naive Bayes models, each on three random features of the "
        "Wisconsin diagnostic breast-cancer data, over the folds of 5x2 cross-validation. Trained rules learn from the "
        "training half. The slides do not describe their members. The banana-shaped data are bagged with "
        f"decision trees and tested on 600 new rows, {n_runs} times."
    )
    with_gain_title = "Correlation (x100) of each measure with the gain over the best member"
    tables = {
        "correlations": (with_gain_title, _beside_slides(correlations)),
        "measures": ("Correlation (x100) between the measures", between_measures),
        "bananas": ("Bagging on banana-shaped data", bagging),
    }
    details = {"ensembles": ensembles, "banana-curves": curves}
    return Results(method, tables, details, {"gain": _gain_chart(ensembles), "bananas": _bagging_chart(curves)})


def _beside_slides(correlations: pd.DataFrame) -> pd.DataFrame:
    """For each combiner, a row of our correlations and a row of the slides'."""
    ours = correlations.loc[list(_SLIDES), list(_MEASURES)].rename_axis("combiner")
    slides = pd.DataFrame(_SLIDES.values(), ours.index, ours.columns)
    both = pd.concat({"ours": ours, "slides": slides}, names=["source"])
    return both.swaplevel().loc[list(_SLIDES)].reset_index()


def _bagging_curves(settings: Settings, n_runs: int) -> pd.DataFrame:
    seeds = np.random.default_rng(settings.seed).integers(2**31, size=n_runs).tolist()
    tasks = []
    for n_members, n_rows in _BAGGINGS:
        size = n_members // 10 if settings.quick else n_members
        tasks += [(size, n_rows, seed) for seed in seeds]
    runs = settings.run_tasks(_measure_bagging, tasks).melt(["ensemble", "members"], var_name="figure")
    return mean_and_margin(runs, ["ensemble", "figure", "members"], "value")


def _gain_chart(ensembles: pd.DataFrame) -> Chart:
    title, gain = "Diversity and gain", "gain of the vote"
    points = ensembles.melt(["vote"], list(_MEASURES), "measure").rename(columns={"vote": gain})
    points["series"] = "one ensemble"
    return Chart(title, points, x="value", y=gain, series="series", panel="measure", kind="points", columns=4)


def _bagging_chart(curves: pd.DataFrame) -> Chart:
    shown = curves[curves["figure"].isin(_CURVES)]
    title = "Strength and correlation"
    return Chart(title, shown, x="members", y="value", series="figure", panel="ensemble", spread="margin")


def _measure_small_ensembles(fold: Fold, n_ensembles: int) -> list[dict[str, Any]]:
    """For each ensemble of three, its diversity and each combiner's gain over its best member."""
    X = fold.X.to_numpy()
    y, _ = pd.factorize(fold.y)
    truth = y[fold.test]
    base = bnens.from_card("gaussian_nb")
    pool = bnens.SubspaceEnsembleClassifier(base, 3 * n_ensembles, max_features=3, random_state=fold.seed)
    pool.fit(X[fold.train], y[fold.train])
    rows = []
    for outputs in np.split(member_probabilities(pool, X), n_ensembles, axis=1):
        predictions = outputs[fold.test].argmax(axis=2)
        measures = diversity.summary(truth, predictions)["value"]
        row = {abbreviation: measures[name] for abbreviation, name in _MEASURES.items()}
        best_accuracy = (predictions == truth[:, None]).mean(axis=0).max()
        for name in _SLIDES:
            # The slides' product is the plain one, which is told nothing of the class prior.
            combiner = fit_combiner(name, outputs[fold.train], None if name == "product" else y[fold.train])
            accuracy = np.mean(combiner(outputs[fold.test]).argmax(axis=1) == truth)
            row[name] = accuracy - best_accuracy
        rows.append(row)
    return rows


def _measure_bagging(size: int, n_rows: int, seed: int) -> list[dict[str, Any]]:
    """The measures and errors of the first few trees of one bagged ensemble, for growing numbers of them."""
    train = datasets.make_bananas(n_rows, random_state=seed)
    test = datasets.make_bananas(600, random_state=seed + 1)
    y = train.pop("class")
    truth = test.pop("class").to_numpy()
    model = bnens.BootstrapEnsembleClassifier(DecisionTreeClassifier(), size, random_state=seed).fit(train, y)
    all_predictions = member_predictions(model, test)
    rows = []
    for n_members in np.unique(np.linspace(3, size, 16).round().astype(int)):
        predictions = all_predictions[:, :n_members]
        row = {"ensemble": f"{size} trees on {n_rows} rows", "members": n_members}
        for name, measure in _CURVES.items():
            row[name] = measure(truth, predictions)
        row["member error"] = np.mean(predictions != truth[:, None])
        row["error"] = np.mean(diversity.margin(truth, predictions) <= 0)
        row["bound"] = diversity.breiman_bound(truth, predictions)
        rows.append(row)
    return rows

"""Kuncheva's slides: does diversity predict an ensemble's gain, and what do strength and correlation say?"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import bnens
from bnens import datasets, diversity
from bnens.combiners import fit_combiner
from bnens.members import member_predictions, member_probabilities
from bnens.studies._setting import Chart, Fold, Results, Setting, mean_and_margin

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
# Members and training rows.
_BAGGINGS = ((50, 600), (150, 100))
_CURVES = {"Q": diversity.q_statistic, "strength": diversity.strength, "correlation": diversity.margin_correlation}


def run(setting: Setting) -> Results:
    X, count = datasets.load_sample("breast_cancer"), 10 if setting.quick else 200
    y = X.pop("class").to_numpy()
    ensembles = setting.gather(_small_ensembles, [(fold, count) for fold in setting.folds(X, y)])
    correlations = (100 * ensembles.corr()).round().astype("Int64")
    ours = correlations.loc[list(_SLIDES), list(_MEASURES)].rename_axis("combiner")
    slides = pd.DataFrame(_SLIDES.values(), ours.index, ours.columns)
    table = pd.concat({"ours": ours, "slides": slides}, names=["source"]).swaplevel().loc[list(_SLIDES)].reset_index()
    seeds = np.random.default_rng(setting.seed).integers(2**31, size=2 if setting.quick else 10).tolist()
    bags = setting.gather(
        _bag, [(size // (10 if setting.quick else 1), n_rows, seed) for size, n_rows in _BAGGINGS for seed in seeds]
    )
    curves = mean_and_margin(
        bags.melt(["ensemble", "members"], var_name="figure"), ["ensemble", "figure", "members"], "value"
    )
    last = (
        curves.groupby(["ensemble", "figure"], sort=False)
        .tail(1)
        .pivot_table("value", "ensemble", "figure", sort=False)
    )
    points = ensembles.melt(["vote"], list(_MEASURES), "measure").rename(columns={"vote": "gain of the vote"})
    return Results(
        f"{len(ensembles):,} ensembles of three Gaussian naive Bayes models, each on three random features of the "
        "Wisconsin diagnostic breast-cancer data, over the folds of 5x2 cross-validation. Trained rules learn from the "
        "training half. The slides do not describe their members. The banana-shaped data are bagged with "
        f"decision trees and tested on 600 new rows, {len(seeds)} times.",
        {
            "correlations": ("Correlation (x100) of each measure with the gain over the best member", table),
            "measures": (
                "Correlation (x100) between the measures",
                correlations.loc[list(_MEASURES), list(_MEASURES)].reset_index(names="measure"),
            ),
            "bananas": ("Bagging on banana-shaped data", last.reset_index()),
        },
        {"ensembles": ensembles, "banana-curves": curves},
        {
            "gain": Chart(
                "Diversity and gain",
                points.assign(series="one ensemble"),
                "value",
                "gain of the vote",
                "series",
                "measure",
                kind="points",
                columns=4,
            ),
            "bananas": Chart(
                "Strength and correlation",
                curves[curves["figure"].isin(_CURVES)],
                "members",
                "value",
                "figure",
                "ensemble",
                "margin",
            ),
        },
    )


def _small_ensembles(fold: Fold, count: int) -> list[dict[str, Any]]:
    X, y, rows = fold.X.to_numpy(), pd.factorize(fold.y)[0], []
    model = bnens.SubspaceEnsembleClassifier(bnens.from_card("gaussian_nb"), 3 * count, max_features=3)
    outputs = member_probabilities(model.set_params(random_state=fold.seed).fit(X[fold.train], y[fold.train]), X)
    for three in np.split(outputs, count, axis=1):
        answers, truth = three[fold.test].argmax(axis=2), y[fold.test]
        row, best = diversity.summary(truth, answers)["value"], (answers == truth[:, None]).mean(axis=0).max()
        rules = {name: fit_combiner(name, three[fold.train], y[fold.train]) for name in _SLIDES}
        gains = {name: np.mean(rule(three[fold.test]).argmax(axis=1) == truth) - best for name, rule in rules.items()}
        rows.append({**{short: row[name] for short, name in _MEASURES.items()}, **gains})
    return rows


def _bag(size: int, n_rows: int, seed: int) -> list[dict[str, Any]]:
    train, test = datasets.make_bananas(n_rows, random_state=seed), datasets.make_bananas(600, random_state=seed + 1)
    y, truth = train.pop("class"), test.pop("class").to_numpy()
    model = bnens.BootstrapEnsembleClassifier(DecisionTreeClassifier(), size, random_state=seed).fit(train, y)
    predictions, rows = member_predictions(model, test), []
    for members in np.unique(np.linspace(3, size, 16).round().astype(int)):
        first = predictions[:, :members]
        row: dict[str, Any] = {name: measure(truth, first) for name, measure in _CURVES.items()}
        row |= {"member error": np.mean(first != truth[:, None]), "error": np.mean(diversity.margin(truth, first) <= 0)}
        row["bound"] = diversity.breiman_bound(truth, first)
        rows.append({"ensemble": f"{size} trees on {n_rows} rows", "members": members, **row})
    return rows

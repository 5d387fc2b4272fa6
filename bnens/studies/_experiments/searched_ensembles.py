"""Section 7.2.2, which the thesis leaves as a proposal: ensembles of searched networks, pruned by information."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

import bnens
from bnens import diversity
from bnens.evaluation import compare_scores
from bnens.members import member_probabilities
from bnens.studies._running import Chart, Fold, Results, Settings, mean_and_margin

_SETS = ("vote", "glass", "hypothyroid", "magic", "mushroom", "segment", "sick")
_CRITERIA = ("relevancy", "jmi", "mrmr", "cife")
_MEASURES = ("shd", "skeleton", "features")
# Each fold takes some thirty searches, so there are two repeats of two folds, on samples of the larger sets.
_MOST_FOLDS = 4
_MOST_TRAINING_ROWS = 2000
_ROPE_POINTS = 0.5
_KEPT = "members kept"
_ERROR = "error (%)"


def run(settings: Settings) -> Results:
    names = _SETS[:2] if settings.quick else _SETS
    n_members, n_keep = (4, 2) if settings.quick else (15, 5)
    tasks = []
    for name in names:
        tasks += [(name, fold, n_members, n_keep) for fold in settings.folds(*settings.load(name))[:_MOST_FOLDS]]
    folds = settings.run_tasks(_measure, tasks)
    means = folds.drop(columns="fold").groupby(["data", "ensemble"], sort=False).mean().reset_index()

    errors = means[["data", "ensemble", "member", "all", "random", *_CRITERIA]]
    correlations = [f"{measure} correlation" for measure in _MEASURES]
    structure = means[["data", "ensemble", "disagreement", *_MEASURES, *correlations]]
    one_network = means.groupby("data", sort=False)[["one searched network", "TAN"]].first()
    method = (
        f"Three ensembles of {n_members} members, combined by the mean: irsADE, and hill-climbing networks on half of "
        "the features or on bootstrap samples. In each fold of 2x2 cross-validation, the training half is cut to at "
        f"most {_MOST_TRAINING_ROWS:,} rows. Every model learns from three quarters of those, its cuts included, and "
        f"each criterion picks {n_keep} members on the other quarter. `member` is a member's mean error, `all` the "
        f"whole ensemble's, and `random` that of {n_keep} members picked blindly. A correlation is Spearman's, between "
        "the distance of two members' graphs and their disagreement on the test rows, averaged over the folds in "
        f"which both vary. The signed-rank tests count {_ROPE_POINTS} points of error as equivalent."
    )
    tables = {
        "errors": ("Test error (%), whole and pruned", errors),
        "one-network": ("Test error (%) of one network", one_network.reset_index()),
        "tests": ("Bayesian signed-rank tests over the data sets", _tests(means, one_network, settings.seed)),
        "structure": ("Structural against output diversity", structure),
    }
    charts = {"pruning": _pruning_chart(folds), "structure": _structure_chart(folds)}
    return Results(method, tables, {"folds": folds}, charts)


def _tests(means: pd.DataFrame, one_network: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The whole ensembles and one network against each other; then each ensemble's ways of pruning."""
    whole = means.pivot_table("all", "data", "ensemble", sort=False)
    groups = {"whole models": whole.join(one_network["one searched network"])}
    for ensemble, own in means.groupby("ensemble", sort=False):
        groups[str(ensemble)] = own.set_index("data")[["all", "random", "relevancy", "jmi"]]
    tests = {
        among: compare_scores(errors, rope=_ROPE_POINTS, random_state=seed).comparisons
        for among, errors in groups.items()
    }
    return pd.concat(tests, names=["among"]).reset_index("among").reset_index(drop=True)


def _pruning_chart(folds: pd.DataFrame) -> Chart:
    errors = folds.melt(["data", "ensemble"], ["all", "random", *_CRITERIA], _KEPT, _ERROR)
    frame = mean_and_margin(errors, ["data", "ensemble", _KEPT], _ERROR)
    title = "Pruning by information"
    return Chart(
        title, frame, x=_KEPT, y=_ERROR, series="ensemble", panel="data", spread="margin", kind="bars", columns=4
    )


def _structure_chart(folds: pd.DataFrame) -> Chart:
    title, distance = "Structural against output diversity: a point for each fold", "structural Hamming distance"
    frame = folds.rename(columns={"shd": distance})
    return Chart(title, frame, x=distance, y="disagreement", series="ensemble", panel="data", kind="points", columns=4)


def _measure(name: str, fold: Fold, n_members: int, n_keep: int) -> list[dict[str, Any]]:
    """A row for each ensemble. A fold's training rows come in random order, so the first quarter is a random one."""
    train = fold.train[:_MOST_TRAINING_ROWS]
    pruning, fitting = np.split(train, [len(train) // 4])
    X_fit, y_fit = fold.X.iloc[fitting], fold.y[fitting]
    X_test, y_test = fold.X.iloc[fold.test], fold.y[fold.test]
    search = bnens.HillClimbingClassifier()
    singles = {"one searched network": clone(search), "TAN": bnens.TANClassifier(numeric="mdl")}
    single_errors = {key: 100 * (1 - model.fit(X_fit, y_fit).score(X_test, y_test)) for key, model in singles.items()}
    ensembles = {
        "irsADE": bnens.SubspaceADEClassifier(n_estimators=n_members, numeric="mdl", random_state=fold.seed),
        "searched subspaces": bnens.SubspaceEnsembleClassifier(search, n_members, random_state=fold.seed),
        "searched bootstraps": bnens.BootstrapEnsembleClassifier(search, n_members, random_state=fold.seed),
    }
    rows = []
    for ensemble, model in ensembles.items():
        model.fit(X_fit, y_fit)
        outputs = member_probabilities(model, X_test)
        predictions = model.classes_[outputs.argmax(axis=2)]
        held_out = model.classes_[member_probabilities(model, fold.X.iloc[pruning]).argmax(axis=2)]
        # Members are drawn independently, so the first few are a random choice.
        choices = {"all": np.arange(n_members), "random": np.arange(n_keep)}
        for criterion in _CRITERIA:
            choices[criterion] = diversity.select_members(fold.y[pruning], held_out, n_keep, criterion=criterion)
        row = {"data": name, "fold": fold.number, "ensemble": ensemble}
        row["member"] = 100 * np.mean(predictions != y_test[:, None])
        for choice, kept in choices.items():
            row[choice] = 100 * np.mean(model.classes_[outputs[:, kept].mean(axis=1).argmax(axis=1)] != y_test)
        rows.append(row | _diversity_figures(model, y_test, predictions) | single_errors)
    return rows


def _diversity_figures(model: Any, y: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """Means over the pairs of members, and each distance's rank correlation with disagreement."""
    pairs = np.triu_indices(predictions.shape[1], 1)
    disagreements = diversity.pairwise_matrix(y, predictions)[pairs]
    figures = {"disagreement": disagreements.mean()}
    for measure in _MEASURES:
        distances = diversity.structural_matrix(model, measure)[pairs]
        figures[measure] = distances.mean()
        both_vary = np.ptp(distances) > 0 and np.ptp(disagreements) > 0
        figures[f"{measure} correlation"] = stats.spearmanr(distances, disagreements).statistic if both_vary else np.nan
    return figures

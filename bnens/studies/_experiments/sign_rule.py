"""Section 6.1 of the thesis: does the sign of interaction information tell a fork from a collider?"""

import math

import numpy as np
import pandas as pd

import bnens
from bnens.studies._experiments import chapter_six
from bnens.studies._setting import Chart, Fold, Results, Setting

# The thesis's figures, in the order of `chapter_six.NAMES`.
_THESIS = {
    "mean levels": (3, 2.4, 2.6, 7.9, 5.5, 9, 2.3),
    "most levels": (3, 4, 7, 13, 12, 15, 5),
    "triples": (560, 84, 3654, 120, 1330, 969, 3654),
    "6.2": (63.74, 69.16, 94.56, 19.01, 77.07, 29.85, 97.84),
    "6.3": (71.50, 93.85, 95.83, 79.33, 79.11, 90.58, 96.89),
    "6.5": (62.65, 75.30, 95.62, 16.04, 73.43, 36.73, 97.21),
    "6.6": (72.54, 93.87, 95.40, 81.52, 78.67, 90.39, 97.06),
    "positive": (26.23, 1.34, 1.48, 57.78, 1.28, 11.25, 1.48),
    "not positive": (16.99, 1.59, 2.02, -31.56, 0.93, -0.93, 2.32),
}
# For each table: which networks it compares, and whether the sign is positive.
_HYPOTHESES = {"6.2": ("best", True), "6.3": ("best", False), "6.5": ("averaged", True), "6.6": ("averaged", False)}
_RULES = ("interaction", "fork", "collider", "conditional", "evidence", "accuracy")


def run(setting: Setting) -> Results:
    sets = {name: (chapter_six.as_categories(X, y), y) for name, (X, y) in chapter_six.load(setting).items()}
    most = 12 if setting.quick else 500
    triples = setting.gather(_measure, [(name, fold, most) for name in sets for fold in setting.folds(*sets[name])])
    tables = {"table-6.1": ("Tables 6.1 and 6.7: the data", _describe(sets))}
    for number, (kind, positive) in _HYPOTHESES.items():
        shares = _holds(triples, f"{kind} test", positive).groupby("data").agg(ours="mean", sd="std")
        title = f"Table {number}: the {kind} {'collider' if positive else 'fork'} is at least as accurate"
        title += f" (% of triples whose sign is {'' if positive else 'not '}positive)"
        tables[f"table-{number}"] = title, _beside(shares, {"thesis": number})
    drops = {
        sign: (_holds(triples, "best train", sign == "positive") - _holds(triples, "best test", sign == "positive"))
        for sign in ("positive", "not positive")
    }
    drop = _beside(pd.DataFrame(drops).groupby("data").mean(), {f"{sign}, thesis": sign for sign in drops})
    tables["table-6.4"] = "Table 6.4: the share on the training rows less that on the test rows", drop
    tables = dict(sorted(tables.items()))
    tables["ties"] = "Ties, and the sign without them (%, averaged networks)", _ties(triples)
    tables["rules"] = "Mean test error of a member (%), by the rule that chose its shape", _rules(triples)
    both = pd.concat(tables[f"table-{number}"][1].assign(table=f"Table {number}") for number in _HYPOTHESES)
    gaps = (both["ours"] - both["thesis"]).abs().agg(["count", "mean", "max"]).to_frame().T
    tables["agreement"] = "Points between our figures and the thesis's, in Tables 6.2, 6.3, 6.5 and 6.6", gaps
    both = both.melt(["data", "table"], ["thesis", "ours"], "source", "% of triples")
    chart = Chart(
        "The sign's hypothesis holds, ties included",
        both,
        "data",
        "% of triples",
        "source",
        "table",
        kind="bars",
        columns=2,
    )
    method = f"{chapter_six.PROTOCOL} Each fold has up to {most} random triples, and a tie counts for the hypothesis."
    return Results(method, tables, {"triples": triples}, {"hypotheses": chart})


def _measure(name: str, fold: Fold, most: int) -> pd.DataFrame:
    """For each triple, what each rule chooses, and how many more mistakes the forks make than the colliders."""
    size, X, y = min(most, math.comb(fold.X.shape[1], 3)), fold.X.iloc[fold.train], fold.y[fold.train]
    models = {
        rule: bnens.SubspaceADEClassifier(size, selection=rule, random_state=fold.seed).fit(X, y) for rule in _RULES
    }
    result = pd.DataFrame({rule: model.decisions_["shape"] == "collider" for rule, model in models.items()})
    rows = np.r_[fold.train, fold.test]
    encoded, mistakes = models["fork"].schema_.encode(fold.X.iloc[rows]), {}
    labels = pd.Index(models["fork"].classes_).get_indexer(fold.y[rows])
    for shape in ("fork", "collider"):
        counts = []
        for member in range(size):
            outputs = [
                network.predict_proba(encoded) for network in models[shape].networks_[3 * member : 3 * member + 3]
            ]
            wrong = np.round([*outputs, np.mean(outputs, axis=0)], 12).argmax(axis=2) != labels
            train, test = (half.sum(axis=1) for half in np.split(wrong, [len(fold.train)], axis=1))
            counts.append((train[:3].min(), test[:3].min(), test[3]))
        mistakes[shape] = pd.DataFrame(counts, columns=["best train", "best test", "averaged test"])
    errors = {f"{shape} error": 100 * own["averaged test"] / len(fold.test) for shape, own in mistakes.items()}
    return result.join(mistakes["fork"] - mistakes["collider"]).assign(**errors, data=name, fold=fold.number)


def _holds(triples: pd.DataFrame, column: str, positive: bool) -> pd.Series:
    own = triples[triples["interaction"] == positive]
    return 100 * (own[column] * (1 if positive else -1) >= 0).groupby([own["data"], own["fold"]]).mean()


def _beside(ours: pd.DataFrame, thesis: dict[str, str]) -> pd.DataFrame:
    ordered = ours.reindex(list(chapter_six.NAMES)).rename_axis("data")
    return ordered.assign(**{column: _THESIS[key] for column, key in thesis.items()}).reset_index()


def _describe(sets: dict[str, tuple[pd.DataFrame, np.ndarray]]) -> pd.DataFrame:
    rows = {}
    for name, (X, y) in sets.items():
        levels = X.nunique()
        rows[name] = (*X.shape, len(set(y)), round(levels.mean(), 1), levels.max(), math.comb(X.shape[1], 3))
    ours = pd.DataFrame.from_dict(
        rows, "index", columns=["rows", "features", "classes", "mean levels", "most levels", "triples"]
    )
    return _beside(ours, {f"{key}, thesis": key for key in ours.columns[3:]})


def _ties(triples: pd.DataFrame) -> pd.DataFrame:
    gap, positive = triples["averaged test"], triples["interaction"]
    wins = (gap > 0).astype(float).where(gap != 0)
    shares = {
        "positive sign": positive,
        "ties": gap == 0,
        "sign right, without ties": ((gap > 0) == positive).astype(float).where(gap != 0),
        "collider wins if positive": wins.where(positive),
        "collider wins if not": wins.where(~positive),
    }
    return _beside(100 * pd.DataFrame(shares).groupby(triples["data"]).mean(), {})


def _rules(triples: pd.DataFrame) -> pd.DataFrame:
    errors = {rule: triples["collider error"].where(triples[rule], triples["fork error"]) for rule in _RULES}
    errors["the better, with hindsight"] = triples[["collider error", "fork error"]].min(axis=1)
    return _beside(pd.DataFrame(errors).groupby(triples["data"]).mean(), {})

"""Section 6.1 of the thesis: does the sign of interaction information tell a fork from a collider?"""

import math
from typing import Any

import numpy as np
import pandas as pd

import bnens
from bnens.studies._experiments import chapter_six
from bnens.studies._settings import Chart, Fold, Results, Settings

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


def run(settings: Settings) -> Results:
    sets = {name: (chapter_six.as_categories(X, y), y) for name, (X, y) in chapter_six.load(settings).items()}
    most_triples = 12 if settings.quick else 500
    tasks = []
    for name, (X, y) in sets.items():
        tasks += [(name, fold, most_triples) for fold in settings.folds(X, y)]
    triples = settings.run_tasks(_measure, tasks)

    tables = {f"table-{number}": _hypothesis_table(triples, number) for number in _HYPOTHESES}
    tables["table-6.1"] = ("Tables 6.1 and 6.7: the data", _describe(sets))
    tables["table-6.4"] = ("Table 6.4: the share on the training rows less that on the test rows", _drops(triples))
    tables = dict(sorted(tables.items()))
    tables["ties"] = ("Ties, and the sign without them (%, averaged networks)", _ties(triples))
    tables["rules"] = ("Mean test error of a member (%), by the rule that chose its shape", _rules(triples))

    hypothesis_tables = []
    for number in _HYPOTHESES:
        _, table = tables[f"table-{number}"]
        hypothesis_tables.append(table.assign(table=f"Table {number}"))
    hypotheses = pd.concat(hypothesis_tables)
    gaps = (hypotheses["ours"] - hypotheses["thesis"]).abs()
    agreement = gaps.agg(["count", "mean", "max"]).to_frame().T
    tables["agreement"] = ("Points between our figures and the thesis's, in Tables 6.2, 6.3, 6.5 and 6.6", agreement)

    chart = Chart(
        "The sign's hypothesis holds, ties included",
        hypotheses.melt(["data", "table"], ["thesis", "ours"], "source", "% of triples"),
        x="data",
        y="% of triples",
        series="source",
        panel="table",
        kind="bars",
        columns=2,
    )
    method = (
        f"{chapter_six.PROTOCOL} Each fold has up to {most_triples} random triples, "
        "and a tie counts for the hypothesis."
    )
    return Results(method, tables, {"triples": triples}, {"hypotheses": chart})


def _measure(name: str, fold: Fold, most_triples: int) -> pd.DataFrame:
    """For each triple, whether each rule chooses colliders, and how many more mistakes the forks make."""
    n_triples = min(most_triples, math.comb(fold.X.shape[1], 3))
    models = {}
    for rule in _RULES:
        model = bnens.SubspaceADEClassifier(n_triples, selection=rule, numeric="mdl", random_state=fold.seed)
        models[rule] = model.fit(fold.X.iloc[fold.train], fold.y[fold.train])
    choices = pd.DataFrame({rule: model.decisions_["shape"] == "collider" for rule, model in models.items()})
    mistakes = {shape: _count_mistakes(models[shape], fold) for shape in ("fork", "collider")}
    result = choices.join(mistakes["fork"] - mistakes["collider"])
    for shape, counts in mistakes.items():
        result[f"{shape} error"] = 100 * counts["averaged test"] / len(fold.test)
    return result.assign(data=name, fold=fold.number)


def _count_mistakes(model: Any, fold: Fold) -> pd.DataFrame:
    """For each member, the mistakes of the best of its three networks on each half, and of their mean on the test."""
    rows = np.concatenate([fold.train, fold.test])
    is_train = np.arange(len(rows)) < len(fold.train)
    encoded = model.schema_.encode(fold.X.iloc[rows])
    labels = pd.Index(model.classes_).get_indexer(fold.y[rows])

    def is_wrong(probabilities: np.ndarray) -> np.ndarray:
        # Rounded, so that classes equal but for rounding tie.
        return np.round(probabilities, 12).argmax(axis=-1) != labels

    counts = []
    for first in range(0, len(model.networks_), 3):
        outputs = np.array([network.predict_proba(encoded) for network in model.networks_[first : first + 3]])
        network_is_wrong = is_wrong(outputs)
        best_train = network_is_wrong[:, is_train].sum(axis=1).min()
        best_test = network_is_wrong[:, ~is_train].sum(axis=1).min()
        averaged_test = is_wrong(outputs.mean(axis=0))[~is_train].sum()
        counts.append((best_train, best_test, averaged_test))
    return pd.DataFrame(counts, columns=["best train", "best test", "averaged test"])


def _percent_holding(triples: pd.DataFrame, column: str, *, is_positive: bool) -> pd.Series:
    """By data set and fold, how often the shape that a sign predicts is at least as accurate as the other."""
    with_sign = triples[triples["interaction"] == is_positive]
    extra_fork_mistakes = with_sign[column]
    holds = extra_fork_mistakes >= 0 if is_positive else extra_fork_mistakes <= 0
    return 100 * holds.groupby([with_sign["data"], with_sign["fold"]]).mean()


def _hypothesis_table(triples: pd.DataFrame, number: str) -> tuple[str, pd.DataFrame]:
    networks, is_positive = _HYPOTHESES[number]
    shape, sign = ("collider", "positive") if is_positive else ("fork", "not positive")
    title = f"Table {number}: the {networks} {shape} is at least as accurate (% of triples whose sign is {sign})"
    by_fold = _percent_holding(triples, f"{networks} test", is_positive=is_positive)
    by_data = by_fold.groupby("data").agg(ours="mean", sd="std")
    return title, _beside_thesis(by_data, {"thesis": number})


def _drops(triples: pd.DataFrame) -> pd.DataFrame:
    """How much less often each hypothesis holds on the test rows than on the training rows."""
    drops = {}
    for sign, is_positive in (("positive", True), ("not positive", False)):
        on_train = _percent_holding(triples, "best train", is_positive=is_positive)
        on_test = _percent_holding(triples, "best test", is_positive=is_positive)
        drops[sign] = on_train - on_test
    by_data = pd.DataFrame(drops).groupby("data").mean()
    return _beside_thesis(by_data, {f"{sign}, thesis": sign for sign in drops})


def _beside_thesis(ours: pd.DataFrame, thesis_columns: dict[str, str]) -> pd.DataFrame:
    """Our figures in the thesis's order of data sets, with new columns taken from `_THESIS` by their keys."""
    table = ours.reindex(list(chapter_six.NAMES)).rename_axis("data")
    for column, key in thesis_columns.items():
        table[column] = _THESIS[key]
    return table.reset_index()


def _describe(sets: dict[str, tuple[pd.DataFrame, np.ndarray]]) -> pd.DataFrame:
    rows = {}
    for name, (X, y) in sets.items():
        levels = X.nunique()
        rows[name] = {
            "rows": len(X),
            "features": X.shape[1],
            "classes": len(set(y)),
            "mean levels": round(levels.mean(), 1),
            "most levels": levels.max(),
            "triples": math.comb(X.shape[1], 3),
        }
    thesis_columns = {f"{key}, thesis": key for key in ("mean levels", "most levels", "triples")}
    return _beside_thesis(pd.DataFrame.from_dict(rows, orient="index"), thesis_columns)


def _ties(triples: pd.DataFrame) -> pd.DataFrame:
    is_positive = triples["interaction"]
    is_tie = triples["averaged test"] == 0
    collider_is_better = triples["averaged test"] > 0
    collider_wins = collider_is_better.astype(float).mask(is_tie)
    shares = {
        "positive sign": is_positive,
        "ties": is_tie,
        "sign right, without ties": (collider_is_better == is_positive).astype(float).mask(is_tie),
        "collider wins if positive": collider_wins.where(is_positive),
        "collider wins if not": collider_wins.where(~is_positive),
    }
    return _beside_thesis(100 * pd.DataFrame(shares).groupby(triples["data"]).mean(), {})


def _rules(triples: pd.DataFrame) -> pd.DataFrame:
    errors = {rule: triples["collider error"].where(triples[rule], triples["fork error"]) for rule in _RULES}
    errors["the better, with hindsight"] = triples[["collider error", "fork error"]].min(axis=1)
    return _beside_thesis(pd.DataFrame(errors).groupby(triples["data"]).mean(), {})

"""Chapter 6 of the thesis, whose two studies share their data sets and how those are prepared.

Section 6.1 asks whether the sign of interaction information tells a fork from a collider. Section 6.2 sets irsADE
against rsADE, here with the stacked rule and the forest beside them.
"""

import math
import time
from typing import Any

import numpy as np
import pandas as pd

import bnens
from bnens.members import member_predictions
from bnens.studies._running import Chart, Fold, Results, Settings, mean_and_margin

_NAMES = ("vote", "glass", "hypothyroid", "magic", "mushroom", "segment", "sick")
_PROTOCOL = (
    "As in the thesis: 5x2 cross-validation, Laplace smoothing, missing as a category, and MDL cuts from the whole "
    "file. Such cuts have seen the test labels, so the errors are optimistic. The thesis calls vote Congress."
)

# The thesis's figures, in the order of `_NAMES`.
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

_PANEL_ORDER = ("mushroom", "segment", "glass", "magic", "vote", "sick", "hypothyroid")
_THESIS_SPEEDUP = dict(zip(_NAMES, (17.0, 7.7, 51.0, 19.6, 30.9, 4.9, 98.0), strict=True))
_CARDS = {"irsADE": "irsade", "rsADE": "rsade", "stacked": "stacked_ade"}
_ERROR = "error (%)"


def run_sign_rule(settings: Settings) -> Results:
    """Section 6.1: on random triples, how often the shape that the sign predicts is the more accurate."""
    sets = {name: (as_categories(X, y), y) for name, (X, y) in _load(settings).items()}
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

    hypotheses = pd.concat([tables[f"table-{number}"][1].assign(table=f"Table {number}") for number in _HYPOTHESES])
    gaps = (hypotheses["ours"] - hypotheses["thesis"]).abs()
    agreement = gaps.agg(["count", "mean", "max"]).to_frame().T
    tables["agreement"] = ("Points between our figures and the thesis's, in Tables 6.2, 6.3, 6.5 and 6.6", agreement)

    title = "The sign's hypothesis holds, ties included"
    bars = hypotheses.melt(["data", "table"], ["thesis", "ours"], "source", "% of triples")
    chart = Chart(title, bars, x="data", y="% of triples", series="source", panel="table", kind="bars", columns=2)
    method = f"{_PROTOCOL} Each fold has up to {most_triples} random triples, and a tie counts for the hypothesis."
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
    table = ours.reindex(list(_NAMES)).rename_axis("data")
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


def run_irsade(settings: Settings) -> Results:
    """Section 6.2: the error and the time to fit of each ensemble, by its number of members."""
    sets = _load(settings)
    size = 5 if settings.quick else 50
    tasks = []
    for name, (X, y) in sets.items():
        binned = as_categories(X, y)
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
        f"{_PROTOCOL} The forest alone learns its cuts inside each fold. It and the stacked rule are shown "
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


def _load(settings: Settings) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    """Each table with its labels. The thesis leaves out mushroom's constant column."""
    sets = {}
    for name in _NAMES:
        X, y = settings.load(name)
        sets[name] = (X.drop(columns="veil-type", errors="ignore"), y)
    return sets


def as_categories(X: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
    """Each column as the codes of its states, with every state declared."""
    schema = bnens.Schema.learn(X, y, numeric="mdl", missing="category")
    pairs = zip(schema.columns, schema.encode(X).codes, strict=True)
    return pd.DataFrame({column.name: pd.Categorical(codes, range(column.n_states)) for column, codes in pairs})

"""A scorecard's points, for `bnens inspect`."""

from typing import Any, cast

import numpy as np
import pandas as pd

from bnens._basics.labels import Label
from bnens._core.learners.boosting.loss import to_scores
from bnens._core.networks.log_tables import LogTables
from bnens._estimators.access import fitted_model, without_rule
from bnens.cli._output import say, show_table

# A longer table shows only the bins that hold most rows.
_MOST_BINS = 32
_MOST_COLUMNS = 6


def scorecard_record(model: Any) -> dict[str, Any]:
    """The whole scorecard, for JSON."""
    scorecard = without_rule(model)
    classes = scorecard.points_["class"].unique()
    intercept = [{"class": label, "points": points} for label, points in zip(classes, _intercept(model), strict=True)]
    return {"intercept": intercept, "pairs": scorecard.pairs_, "points": scorecard.points_}


def _intercept(model: Any) -> np.ndarray:
    """That of the model's own probabilities, which other shares of the classes move."""
    return to_scores(cast(LogTables, fitted_model(model).log_tables()).intercept)


def show_scorecard(model: Any) -> None:
    points = without_rule(model).points_
    classes = points["class"].unique().tolist()
    if len(classes) == 1:
        say(f"Add a row's points to the intercept. The total is the natural log of the odds of {classes[0]!r}.\n")
    else:
        say("Add a row's points to the intercept, for each class. The probabilities go as exp(total).\n")
    show_table("Intercept", ["class", "points"], zip(classes, map(_signed, _intercept(model)), strict=True))
    unused = []
    for name, cells in points.groupby("table", sort=False):
        if cells["second_bin"].notna().any():
            _show_pair(str(name), cells, classes)
        elif cells["points"].any():
            _show_feature(str(name), cells, classes)
        else:
            unused.append(str(name))
    if unused:
        say(f"With no points: {', '.join(unused)}\n")
    say("(unknown) is a level that was never seen, or an empty cell in a column that had none.")


def _show_feature(name: str, cells: pd.DataFrame, classes: list[Label]) -> None:
    bins = cells.iloc[:: len(classes)]
    points = cells["points"].to_numpy().reshape(-1, len(classes))
    labels, shares = bins["bin"].tolist(), bins["share"].to_numpy()
    shown, title = list(range(len(bins))), name
    if len(bins) - 1 > _MOST_BINS:
        commonest = (-shares[:-1]).argsort(kind="stable")[:_MOST_BINS]
        shown = [*sorted(commonest), len(bins) - 1]
        title += f" (the commonest {_MOST_BINS} of {len(bins) - 1:,}; --json has all)"
    rows = [[labels[row], f"{shares[row]:.1%}", *map(_signed, points[row])] for row in shown]
    show_table(title, ["bin", "of rows", *(classes if len(classes) > 1 else ["points"])], rows)


def _show_pair(name: str, cells: pd.DataFrame, classes: list[Label]) -> None:
    """A grid for each class, in as many parts as fit the page."""
    firsts, seconds = cells["bin"].unique(), cells["second_bin"].unique()
    points = cells["points"].to_numpy().reshape(len(firsts), len(seconds), len(classes))
    for position, label in enumerate(classes):
        title = name if len(classes) == 1 else f"{name}, for {label}"
        for start in range(0, len(seconds), _MOST_COLUMNS):
            part = slice(start, start + _MOST_COLUMNS)
            rows = [[first, *map(_signed, row)] for first, row in zip(firsts, points[:, part, position], strict=True)]
            note = "continued" if start else "the first down, the second across"
            show_table(f"{title} ({note})", ["", *seconds[part]], rows)


def _signed(points: float) -> str:
    return f"{points:+z.2f}"

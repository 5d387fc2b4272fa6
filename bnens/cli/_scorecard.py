"""A scorecard in text and for JSON: a card for two classes, and for more a column of points for each."""

from typing import Any, cast

import numpy as np
import pandas as pd

from bnens._basics.labels import Label, format_number, shown_order
from bnens._core.learners.scorecard.points import base_points, card_frame, scale_of
from bnens._core.networks.network import LogTables
from bnens._core.nodes.leaves import Potentials
from bnens._estimators.access import fitted_model, without_rule
from bnens.cli._output import say, show_table

# A longer table shows only the bins that hold most rows.
_MOST_BINS = 32
_MOST_COLUMNS = 6
# The levels that one line names.
_MOST_LEVELS = 12


def scorecard_record(model: Any) -> dict[str, Any]:
    """The whole scorecard, for JSON. Its intercept is that of the model's own class priors."""
    scorecard, fitted = without_rule(model), fitted_model(model)
    leaf, classes = cast(Potentials, fitted.as_trained.child), scorecard.points_["class"].unique()
    scores = base_points(leaf, cast(LogTables, fitted.log_tables()).intercept)
    intercept = [{"class": label, "points": points} for label, points in zip(classes, scores, strict=True)]
    # `points_` has a run of rows, one for each class, for each cell of a table.
    shown = shown_order(classes, model.schema_.class_order)
    rows = np.arange(len(scorecard.points_)).reshape(-1, len(classes))[:, shown].ravel()
    return {
        "scale": None if (scale := scale_of(leaf)) is None else scale._asdict(),
        "card": model.card_,
        "intercept": [intercept[position] for position in shown],
        "pairs": scorecard.pairs_,
        "points": scorecard.points_.iloc[rows].reset_index(drop=True),
    }


def show_scorecard(model: Any, record: dict[str, Any]) -> None:
    """`record` is the model's `scorecard_record`."""
    classes, bases = ([one[key] for one in record["intercept"]] for key in ("class", "points"))
    say(f"{_instructions(classes, record['scale'])}\n")
    if len(classes) == 1:
        lines = card_frame(fitted_model(model), _MOST_LEVELS)
        _show_feature("Base", lines[:1], classes)
        lines = lines[1:]
    else:
        show_table("Intercept", ["class", "points"], zip(classes, map(_signed, bases), strict=True))
        lines = record["points"]
    unused = []
    for name, cells in lines.groupby("table", sort=False):
        if cells["second_bin"].notna().any():
            _show_pair(str(name), cells, classes)
        elif cells["points"].any():
            _show_feature(str(name), cells, classes)
        else:
            unused.append(str(name))
    if unused:
        say(f"With no points: {', '.join(unused)}\n")
    say("(unknown) is a level that was never seen, or an empty cell in a column that had none.")
    if len(classes) == 1 and not lines["bin"].equals(record["card"]["bin"][1:]):
        say("--json has all the levels of each bin.")


def _instructions(classes: list[Label], scale: dict[str, float] | None) -> str:
    if len(classes) > 1:
        return "Add a row's points to the intercept, for each class. The probabilities go as exp(total)."
    if scale is None:
        return f"Add a row's points to the base. The total is the natural log of the odds of {classes[0]!r}."
    points, odds, doubling = map(format_number, scale.values())
    return (
        f"A row's score is the base plus one line of each table. At {points} the odds against {classes[0]!r} are "
        f"{odds} to 1, and each {doubling} points more double them."
    )


def _show_feature(name: str, cells: pd.DataFrame, classes: list[Label]) -> None:
    bins = cells.iloc[:: len(classes)]
    points = cells["points"].to_numpy().reshape(-1, len(classes))
    columns = {"bin": bins["bin"].tolist(), "of rows": list(map(_percent, bins["share"]))}
    if "rate" in bins and bins["rate"].notna().any():
        columns[f"rate of {classes[0]}"] = list(map(_percent, bins["rate"]))
    shown, title = list(range(len(bins))), name
    if len(bins) - 1 > _MOST_BINS and points.dtype.kind == "f":  # whole points are for adding up by hand
        commonest = (-bins["share"].to_numpy()[:-1]).argsort(kind="stable")[:_MOST_BINS]
        shown = [*sorted(commonest), len(bins) - 1]
        title += f" (the commonest {_MOST_BINS} of {len(bins) - 1:,}; --json has all)"
    rows = [[*(own[row] for own in columns.values()), *map(_signed, points[row])] for row in shown]
    show_table(title, [*columns, *(classes if len(classes) > 1 else ["points"])], rows)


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


def _percent(share: float) -> str:
    return "" if np.isnan(share) else f"{share:.1%}"


def _signed(points: float) -> str:
    return f"{points:+z.2f}" if isinstance(points, float) else f"{points:+d}" if points else "0"

"""Why one row got its probability: a waterfall from the base rate to the prediction."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import expit, logit

from bnens._basics.arguments import TableLike, check_integer, counted
from bnens._basics.labels import format_number
from bnens._core.data.columns import Column
from bnens._core.data.schema import Schema, align
from bnens._core.data.table import Table
from bnens._estimators.access import Model, fitted_network_model
from bnens.exceptions import DataError
from bnens.explanation._evidence import LEAST_WEIGHT, Weigher, factor_texts, named_class, percent_text
from bnens.explanation._reasons import base_log_odds
from bnens.explanation._values import cell_text, class_text
from bnens.plots._style import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    QUIET,
    SMALL_SIZE,
    axes_or_new,
    name_ticks,
    shared,
    shortened,
    styled,
    text_width,
    widest,
)

# Where a probability of exactly 0 or 1 is drawn, in log odds.
_CERTAIN = float(logit(0.99999))
_AXIS_INCHES = 3.4
# Ticks in the order in which they get a place, if there is room. Each stands for its complement too.
_TICK_PROBABILITIES = (0.5, 0.1, 0.01, 0.001, 0.0001, 0.25, 0.05, 0.02, 0.4, 0.3, 0.2, 0.15, 0.005, 0.002, 0.0005)


class _Step(NamedTuple):
    """One bar: its words, its weight of evidence, and its color."""

    name: str
    weight: float
    color: str


@styled()
@shared
def plot_explanation(
    model: Model, X: TableLike, row: int = 0, *, max_features: int = 12, ax: Axes | None = None, label: Any = None
) -> Axes:
    """Draw a waterfall of how one row gets from the base rate of a class to its predicted probability.

    Each bar is a feature's weight of evidence. The axis is spaced in log odds, in which they add. What the features do
    not explain one at a time, because they overlap or interact, is the remainder. The base rate is the class's
    proportion of the training rows, so after very few of those the remainder also holds the prior's pull on it.

    Parameters
    ----------
    model : fitted network model
        Any model that is made of networks, alone or in an ensemble.
    X : table of shape (n_rows, n_features), or Series
        The table that holds the row, or the one row itself.
    row : int, default=0
        The row's position in X, not its label in the index.
    max_features : int, default=12
        The number of features with a bar of their own. The lesser ones are summed in one more.
    $ax
    label : label, default=None
        The class to explain. By default it is the row's predicted one.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save the picture with `ax.figure.savefig`.

    See Also
    --------
    bnens.explain : The weights of evidence as numbers, and how they are computed.
    plot_effect : One feature's part in all the rows.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> ax = bnens.plots.plot_explanation(model, X, row=0)
    >>> ax.get_xlabel()
    'probability of flu'
    """
    fitted = fitted_network_model(model)
    schema = fitted.schema
    one_row = _one_row(schema, X, row)
    evidence = Weigher(model, named_class(model, label))(fitted.encode(one_row))
    position, log_odds = int(evidence.classes[0]), float(evidence.log_odds[0])
    base = float(base_log_odds(model)[position])

    start, end = np.nan_to_num([base, log_odds], posinf=_CERTAIN, neginf=-_CERTAIN)
    steps = _feature_steps(schema, one_row, evidence.weights[0], check_integer("max_features", max_features, 1))
    lengths = np.nan_to_num([step.weight for step in steps], posinf=abs(end - start), neginf=-abs(end - start))
    remainder = end - start - lengths.sum()
    if abs(remainder) >= LEAST_WEIGHT or not steps:
        is_exact = np.isfinite([base, log_odds, *evidence.weights[0]]).all()
        steps.append(_Step("Remainder: no single feature", remainder if is_exact else np.nan, MUTED))
        lengths = np.append(lengths, remainder)
    edges = start + np.append(0, np.cumsum(lengths))
    edges[-1] = end  # a remainder too small to write goes into the last bar

    names = ["Base rate", *(step.name for step in steps), "This row"]
    notes = [percent_text(expit(base)), *(_factor_note(step.weight) for step in steps), percent_text(expit(log_odds))]
    ax = axes_or_new(ax, widest(names) + _AXIS_INCHES + widest(notes) + 0.4, 0.25 * len(names) + 1.0)
    _draw_waterfall(ax, edges, [step.color for step in steps])
    _label_rows(ax, names, notes)
    _probability_axis(ax, edges)
    class_name = shortened(class_text(schema.target, schema.classes[position]), 26)
    ax.set_xlabel(f"probability of {class_name}")
    if label is None:
        ax.set_title(f"Why {class_name} ({notes[-1]})")
    else:
        ax.set_title(f"Why {notes[-1]} for {class_name}")
    return ax


def _one_row(schema: Schema, X: TableLike, row: int) -> Table:
    if isinstance(X, pd.Series):
        X = X.to_frame().T
    table = align(X, schema.features, schema.naming, "the model")
    if check_integer("row", row, 0) >= table.n_rows:
        raise DataError(f"row is {row}, but the rows of X run from 0 to {table.n_rows - 1:,}.")
    return table.take(np.array([row]))


def _feature_steps(schema: Schema, one_row: Table, weights: np.ndarray, most: int) -> list[_Step]:
    """The strongest features, and then the others as one."""
    order = np.argsort(-np.abs(weights), kind="stable")
    n_shown = min(most, int(np.count_nonzero(np.abs(weights) >= LEAST_WEIGHT)))
    named = [(_name(schema.columns[at], one_row.columns[at][:][0]), weights[at]) for at in order[:n_shown]]
    lesser = weights[order[n_shown:]]
    lesser = lesser[np.isfinite(lesser) & (lesser != 0)]
    if abs(lesser.sum()) >= LEAST_WEIGHT:
        named.append((counted(len(lesser), "other feature"), lesser.sum()))
    return [_Step(name, weight, BLUE if weight > 0 else ORANGE) for name, weight in named]


def _name(column: Column, value: Any) -> str:
    is_missing = pd.api.types.is_scalar(value) and pd.isna(value)
    text = "(missing)" if is_missing else cell_text(column, value)
    return f"{shortened(column.name, 44)} = {shortened(text, 32)}"


def _factor_note(weight: float) -> str:
    if np.isnan(weight):
        return ""
    return f"odds \N{MULTIPLICATION SIGN} {factor_texts(np.array([weight]))[0]}"


def _draw_waterfall(ax: Axes, edges: np.ndarray, colors: list[str]) -> None:
    """Row 0 is the start, each later row a bar from one edge to the next, and the last row the end."""
    rows = np.arange(1, len(edges))
    ax.axvline(edges[0], color=QUIET, linewidth=0.8, linestyle="--", zorder=1)
    ax.vlines(edges, np.arange(len(edges)), np.arange(len(edges)) + 1, color=MUTED, linewidth=0.7, zorder=1)
    ax.barh(rows, np.diff(edges), 0.6, left=edges[:-1], color=colors, zorder=2)
    ax.plot(edges[[0, -1]], [0, len(edges)], "o", color=INK, markersize=6, zorder=3)
    ax.set_ylim(len(edges) + 0.6, -0.6)
    ax.spines["left"].set_visible(False)


def _label_rows(ax: Axes, names: list[str], notes: list[str]) -> None:
    """The names at the left and the figures at the right, with the first and the last row in bold."""
    name_ticks(ax.yaxis, names)
    for row, (tick, note) in enumerate(zip(ax.get_yticklabels(), notes, strict=True)):
        weight = "bold" if row in (0, len(names) - 1) else "normal"
        tick.set_fontweight(weight)
        place = ax.get_yaxis_transform()
        ax.annotate(note, (1, row), (4, 0), place, "offset points", va="center", size=SMALL_SIZE, weight=weight)


def _probability_axis(ax: Axes, edges: np.ndarray) -> None:
    """An axis in log odds, labeled with as many round probabilities as fit."""
    margin = max(0.06 * np.ptp(edges), (1.6 - np.ptp(edges)) / 2)
    low, high = edges.min() - margin, edges.max() + margin
    inches = min(_AXIS_INCHES, 0.6 * ax.bbox.width / ax.figure.dpi)
    ticks: dict[float, str] = {}
    for place, text in _tick_candidates(max(-low, high)):
        gaps = [
            abs(place - other) * inches / (high - low) - (text_width(text) + text_width(ticks[other])) / 2
            for other in ticks
        ]
        if low <= place <= high and min(gaps, default=1.0) > 0.06:
            ticks[place] = text
    ax.set_xticks(sorted(ticks), [ticks[place] for place in sorted(ticks)])
    ax.set_xlim(low, high)
    ax.grid(axis="x")


def _tick_candidates(farthest: float) -> list[tuple[float, str]]:
    """Places in log odds, with their labels. Far from even odds they are powers of ten."""
    candidates = []
    for probability in _TICK_PROBABILITIES:
        for own in (probability, 1 - probability):
            candidates.append((float(logit(own)), f"{format_number(100 * own)}%"))
    largest_power = int(farthest / np.log(10))
    for power in range(largest_power, 4, -max(1, largest_power // 8)):
        candidates.append((-power * np.log(10), f"1e-{power}"))
        candidates.append((power * np.log(10), f"1 - 1e-{power}"))
    return candidates

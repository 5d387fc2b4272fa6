"""Why one row got its class."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bnens._basics.arguments import check_integer
from bnens._basics.labels import most_probable, plain
from bnens._basics.types import TableLike
from bnens._core.data.schema import align
from bnens._estimators.access import Model, ensemble_of
from bnens.exceptions import DataError
from bnens.explanation import explain
from bnens.plots._style import BLUE, INK, ORANGE, axes_or_new, name_ticks, shortened, styled, widest


@styled()
def plot_explanation(
    model: Model, X: TableLike, row: int = 0, *, max_features: int = 12, ax: Axes | None = None
) -> Axes:
    """Draw the largest weights of evidence for the row of X at position `row`; see `bnens.explain`.

    Parameters
    ----------
    model : a fitted network model
    X : a table, or one row as a Series
    row : int, default=0
    max_features : int, default=12
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    schema = ensemble_of(model).counts.schema
    if isinstance(X, pd.Series):
        X = X.to_frame().T
    table = align(X, schema.features, schema.naming, "the model")
    if check_integer("row", row, 0) >= table.n_rows:
        raise DataError(f"row is {row}, but the rows of X run from 0 to {table.n_rows - 1:,}.")
    one_row = table.take(np.array([row]))
    evidence = explain(model, one_row).to_numpy()[0]
    probabilities = model.predict_proba(one_row)[0]

    n_shown = min(check_integer("max_features", max_features, 1), max(1, np.count_nonzero(evidence)))
    shown = np.argsort(-np.abs(evidence), kind="stable")[:n_shown]
    labels = []
    for position in shown:
        cell = _cell_text(one_row.columns[position][0])
        labels.append(f"{shortened(one_row.names[position], 44)} = {shortened(cell, 32)}")
    # An infinite weight gets a bar a little longer than the longest finite one.
    longest = float(np.abs(evidence[np.isfinite(evidence)]).max(initial=0)) or 1.0
    lengths = np.clip(evidence[shown], -1.2 * longest, 1.2 * longest)

    ax = axes_or_new(ax, widest(labels) + 3.7, 0.24 * len(shown) + 1.0)
    bars = ax.barh(range(len(shown)), lengths, 0.62, color=np.where(lengths > 0, BLUE, ORANGE))
    ax.bar_label(bars, [f"{weight:+.2f}" for weight in evidence[shown]], padding=3, size=7)
    ax.axvline(0, color=INK, linewidth=0.8)
    name_ticks(ax.yaxis, labels)
    ax.set(xlim=_limits(lengths), ylim=(len(shown) - 0.4, -0.6), xlabel="weight of evidence: against ← 0 → for")
    predicted = int(most_probable(probabilities))
    probability = "over 99%" if probabilities[predicted] > 0.99 else f"{probabilities[predicted]:.0%}"
    ax.set_title(f"Why {shortened(schema.classes[predicted], 26)} ({probability})")
    ax.locator_params(axis="x", nbins=6)
    ax.spines["left"].set_visible(False)
    return ax


def _limits(lengths: np.ndarray) -> tuple[float, float]:
    """The range of an axis that has room for the bars and their labels."""
    low = min(lengths.min(), 0)
    high = max(lengths.max(), 0)
    margin = 0.2 * (high - low or 1)
    if low < 0:
        return low - margin, high + margin
    return -0.1 * margin, high + margin


def _cell_text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "(missing)"
    if isinstance(value, float | np.floating):
        return f"{value:.7g}"
    return str(plain(value))

"""Whether probabilities can be trusted, and why one row got its class."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bnens._basics.arguments import check_integer
from bnens._basics.labels import as_column, class_positions, factorize, most_probable, plain, sorted_labels
from bnens._core.data.schema import align
from bnens._estimators.access import ensemble_of
from bnens.exceptions import DataError
from bnens.explanation import explain
from bnens.plots._style import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    SERIES,
    axes_or_new,
    legend_below,
    name_ticks,
    percent_ticks,
    shortened,
    styled,
    widest,
)

_LEAST_ROWS = 10


@styled()
def plot_calibration(
    y_true: Any, probabilities: Any, *, classes: Any = None, n_bins: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw how often predictions come true against how sure they were. On the diagonal they can be trusted.

    With two classes it shows the second's probability, and with more that of the predicted class. Bins are equally
    wide, and one with fewer than ten rows joins the next.

    Parameters
    ----------
    probabilities : held-out (n_rows, n_classes), or a mapping from names to those
    classes : the labels of the columns, by default those of `y_true`, sorted
    """
    truth = as_column(y_true, "y_true")
    classes = sorted_labels(map(plain, factorize(truth)[1])) if classes is None else list(classes)
    labels, n_bins = class_positions(truth, classes), check_integer("n_bins", n_bins, 2)
    named = probabilities if isinstance(probabilities, Mapping) else {"": probabilities}
    arrays = [np.asarray(values, dtype=float) for values in named.values()]
    if any(
        values.shape != (len(labels), len(classes)) or not ((values >= 0) & (values <= 1 + 1e-9)).all()
        for values in arrays
    ):
        raise DataError(
            f"probabilities must be from 0 to 1, with the shape {len(labels), len(classes)}. "
            "Pass classes too if y_true lacks some."
        )
    names = [shortened(name, 48) for name in named]
    columns = max(1, int(3.6 / (widest(names) + 0.55)))
    ax = axes_or_new(ax, max(4.2, widest(names) + 1.6), 4.0 + 0.2 * -(-len(named) // columns))
    ax.plot([0, 1], [0, 1], color=MUTED, linestyle="--", linewidth=1)
    lines = []
    for values, (color, marker) in zip(arrays, cycle(SERIES)):
        chosen = np.ones_like(labels) if len(classes) == 2 else most_probable(values)
        points = _reliability(values[np.arange(len(labels)), chosen], chosen == labels, n_bins)
        lines += ax.plot(*points, color=color, marker=marker, markersize=4, linewidth=1.3, clip_on=False)
    subject = shortened(classes[1], 24) if len(classes) == 2 else "the predicted class"
    ax.set(
        title="Calibration", xlabel=f"probability of {subject}", ylabel="how often it was so", xlim=(0, 1), ylim=(0, 1)
    )
    percent_ticks(ax.xaxis, ax.yaxis)
    ax.grid()
    if isinstance(probabilities, Mapping):
        legend_below(ax, lines, names, columns=columns)
    return ax


def _reliability(stated: np.ndarray, true: np.ndarray, n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    bins = np.minimum((stated * n_bins).astype(int), n_bins - 1)
    groups, group, held = np.zeros(n_bins, dtype=int), 0, 0
    for position, size in enumerate(sizes := np.bincount(bins, minlength=n_bins)):
        groups[position], held = group, held + size
        if held >= _LEAST_ROWS and sizes[position + 1 :].sum() >= _LEAST_ROWS:
            group, held = group + 1, 0
    counts = np.bincount(groups[bins])
    return np.bincount(groups[bins], stated) / counts, np.bincount(groups[bins], true) / counts


@styled()
def plot_explanation(model: Any, X: Any, row: int = 0, *, max_features: int = 12, ax: Axes | None = None) -> Axes:
    """Draw the largest weights of evidence for the row of X at position `row`; see `bnens.explain`."""
    schema = ensemble_of(model).counts.schema
    table = align(X.to_frame().T if isinstance(X, pd.Series) else X, schema.features, schema.naming, "the model")
    if check_integer("row", row, 0) >= table.n_rows:
        raise DataError(f"row is {row}, but the rows of X run from 0 to {table.n_rows - 1:,}.")
    one = table.take(np.array([row]))
    weights, probabilities = explain(model, one).to_numpy()[0], model.predict_proba(one)[0]
    order = np.argsort(-np.abs(weights), kind="stable")[: check_integer("max_features", max_features, 1)]
    order = order[: max(1, np.count_nonzero(weights))]
    labels = [f"{shortened(one.names[j], 44)} = {shortened(_cell(one.columns[j][0]), 32)}" for j in order]
    reach = float(np.abs(weights[np.isfinite(weights)]).max(initial=0)) or 1.0
    shown = np.clip(weights[order], -1.2 * reach, 1.2 * reach)
    ax = axes_or_new(ax, widest(labels) + 3.7, 0.24 * len(order) + 1.0)
    bars = ax.barh(range(len(order)), shown, 0.62, color=np.where(shown > 0, BLUE, ORANGE))
    ax.bar_label(bars, [f"{weight:+.2f}" for weight in weights[order]], padding=3, size=7)
    ax.axvline(0, color=INK, linewidth=0.8)
    name_ticks(ax.yaxis, labels)
    low, high, predicted = min(shown.min(), 0), max(shown.max(), 0), int(most_probable(probabilities))
    room = 0.2 * (high - low or 1)
    ax.set(xlim=(low - room * (1 if low else 0.1), high + room), ylim=(len(order) - 0.4, -0.6))
    ax.set_xlabel("weight of evidence: against ← 0 → for")
    chance = probabilities[predicted]
    ax.set_title(f"Why {shortened(schema.classes[predicted], 26)} ({'over 99%' if chance > 0.99 else f'{chance:.0%}'})")
    ax.locator_params(axis="x", nbins=6)
    ax.spines["left"].set_visible(False)
    return ax


def _cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "(missing)"
    return f"{value:.7g}" if isinstance(value, float | np.floating) else str(plain(value))

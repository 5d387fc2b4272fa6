"""Tables of numbers as heat maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bnens._basics.labels import as_column, class_positions, factorize, plain, sorted_labels
from bnens._estimators.access import only_network
from bnens.exceptions import DataError, StructureError
from bnens.plots._style import BLUES, INK, axes_or_new, name_ticks, shortened, styled, widest

_MOST_ROWS, _MOST_COLUMNS = 80, 30


@styled()
def plot_table(model_or_network: Any, name: str, *, ax: Axes | None = None) -> Axes:
    """Draw a discrete variable's probability table, with a row for each class and state of its parents.

    Of a larger table, the first 80 rows and the 30 likeliest states are drawn.
    """
    network, name = only_network(model_or_network), str(name)
    table = network.table(name)
    if name != network.target and network.schema[name].kind == "gaussian":
        raise StructureError(f"{name!r} is Gaussian, so it has no table of probabilities. See network.table({name!r}).")
    given = [] if name == network.target else [str(parent) for parent in table.index.names]
    part = table.iloc[:_MOST_ROWS, np.sort(np.argsort(-table.mean().to_numpy(), kind="stable")[:_MOST_COLUMNS])]
    rows = [", ".join(shortened(state, 28) for state in row[: len(given)]) for row in part.index.to_frame().to_numpy()]
    values = part.to_numpy()
    ax = _heat_map(ax, values, [[f"{value:.2f}" for value in row] for row in values], rows, list(part.columns))
    cut = f" ({len(part)} by {part.shape[1]} of {len(table):,} by {table.shape[1]:,})" * (part.shape != table.shape)
    ax.set(
        title=f"Probabilities{cut}", xlabel=shortened(name, 60), ylabel=", ".join(shortened(name, 28) for name in given)
    )
    return ax


@styled()
def plot_confusion(y_true: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how many rows of each class got each prediction, shaded by their share of the class.

    Of more than 30 classes, the commonest are drawn.
    """
    columns = as_column(y_true, "y_true"), as_column(predicted, "predicted")
    if len(columns[0]) != len(columns[1]) or not len(columns[0]):
        raise DataError(
            f"y_true has {len(columns[0]):,} labels and predicted has {len(columns[1]):,}. They must match."
        )
    classes = sorted_labels({plain(label) for column in columns for label in factorize(column)[1]})
    true, given = (class_positions(column, classes) for column in columns)
    totals = np.bincount(true, minlength=len(classes))
    kept = np.sort(np.argsort(-totals, kind="stable")[:_MOST_COLUMNS])
    counts = np.array([np.bincount(given[true == label], minlength=len(classes))[kept] for label in kept])
    labels, texts = [shortened(classes[k]) for k in kept], [[f"{n:,}" if n else "" for n in row] for row in counts]
    ax = _heat_map(ax, counts / np.maximum(totals[kept, None], 1), texts, labels, labels)
    cut = f": the {len(kept)} commonest of {len(classes):,} classes" * (len(kept) < len(classes))
    ax.set(title=f"Confusion{cut}", xlabel="predicted", ylabel="true")
    return ax


def _heat_map(
    ax: Axes | None, shades: np.ndarray, texts: Sequence[Sequence[str]], rows: Sequence[str], columns: Sequence[Any]
) -> Axes:
    columns, few = [shortened(column, 32) for column in columns], len(columns) <= 6
    cell = max(
        widest([max(row, key=len) for row in texts], 7) + 0.1,
        min(widest(columns) + 0.15, 1.2) if few else 0,
        2.2 / len(columns),
    )
    slanted = widest(columns) > cell - 0.08
    height = max(len(rows) * 0.24, min(1.8, 0.7 * len(rows))) + 0.85 + slanted * widest(columns) * 0.75
    ax = axes_or_new(ax, len(columns) * cell + max(widest(rows), slanted * widest(columns[:1]) * 0.7) + 0.55, height)
    edges = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
    ax.pcolormesh(*edges, shades, cmap=BLUES, vmin=0, vmax=1.15, edgecolor="#EEF1F4", linewidth=0.5)
    for (i, j), shade in np.ndenumerate(shades):
        if texts[i][j]:
            ax.text(
                j,
                i,
                texts[i][j],
                ha="center",
                va="center",
                size=7,
                color="white" if shade > 0.6 else INK,
                in_layout=False,
            )
    name_ticks(ax.yaxis, rows)
    name_ticks(ax.xaxis, columns, **({"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.spines[:].set_visible(False)
    return ax

"""Tables of numbers as heat maps."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bnens._basics.arguments import ColumnLike
from bnens._basics.labels import (
    as_column,
    class_positions,
    factorize,
    format_number,
    order_of,
    plain,
    shown_classes,
    sorted_labels,
    with_class_order,
)
from bnens._core.counts.counts import lacking_states
from bnens._core.data.dataset import check_weights
from bnens._core.data.schema import Schema
from bnens._core.families.registry import family_of
from bnens._core.networks.public import public_network
from bnens._estimators.access import Model, only_network
from bnens.exceptions import DataError, StructureError
from bnens.interop._graphs import unused_features
from bnens.plots._style import (
    BLUES,
    INK,
    SLANTED_LABELS,
    axes_or_new,
    name_ticks,
    public_plot,
    shortened,
    widest,
)

_MOST_ROWS = 80
_MOST_COLUMNS = 30
_CELL_FONT_SIZE = 7
_EXPONENT = re.compile(r"[\d.]+e[-+]\d+")


@public_plot
def plot_table(model_or_network: Model, name: str, *, ax: Axes | None = None) -> Axes:
    """Draw a discrete variable's conditional probability table, with a row for each class and state of its parents.

    Of a larger table, the first 80 rows and the 30 likeliest states are drawn. A parent with a single bin or level is
    not used, and is left out.

    Parameters
    ----------
    model_or_network : fitted model of one network, or Network
        Of an ensemble, give one of its ``networks_``.
    name : str
        The name of a feature or of the target.
    $ax

    Returns
    -------
    $returned_axes

    Raises
    ------
    StructureError
        If the feature is Gaussian, and so has no table of probabilities.

    See Also
    --------
    bnens.Network.table : The same table as numbers.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> ax = bnens.plots.plot_table(model, "fever")
    >>> ax.get_ylabel(), ax.get_xlabel()
    ('illness', 'fever')
    """
    network = only_network(model_or_network)
    name = str(name)
    table = public_network(network).table(name)
    if name != network.target and lacking_states(network.schema, [name]):
        family = family_of(network.schema, name).name
        raise StructureError(f"{name!r} is {family}, so it has no table of probabilities. See network.table({name!r}).")
    table = with_class_order(table, network.target, network.schema.class_order)
    unused = unused_features(network.schema)
    parents = [parent for parent in table.index.names if parent is not None and parent not in unused]
    shown = table.iloc[:_MOST_ROWS, _largest_in_order(table.mean().to_numpy())]
    conditions = shown.index.to_frame()[parents]
    for parent in parents:
        conditions[parent] = _state_texts(network.schema, parent, conditions[parent])
    row_labels = [", ".join(shortened(state, 28) for state in condition) for condition in conditions.to_numpy()]
    values = shown.to_numpy()
    texts = [[f"{value:.2f}" for value in row] for row in values]
    ax = _heat_map(ax, values, texts, row_labels, _state_texts(network.schema, name, shown.columns))

    title = "Not used" if name in unused else "Probabilities"
    if shown.shape != table.shape:
        title += f" ({len(shown)} by {shown.shape[1]} of {len(table):,} by {table.shape[1]:,})"
    ax.set(title=title, xlabel=shortened(name, 60), ylabel=", ".join(shortened(parent, 28) for parent in parents))
    return ax


def _state_texts(schema: Schema, name: str, states: Iterable[Any]) -> list[Any]:
    """A bin's label may hold an exponent, which a picture writes out."""
    if name not in schema.features or schema[name].kind != "binned":
        return list(states)
    return [_EXPONENT.sub(lambda match: format_number(float(match[0]), 15), state) for state in states]


@public_plot
def plot_confusion(
    y_true: ColumnLike, predicted: Any, *, sample_weight: ColumnLike = None, ax: Axes | None = None
) -> Axes:
    """Draw a confusion matrix: how many rows of each class got each prediction.

    A cell is shaded by its share of the true class. Of more than 30 classes, the commonest are drawn.
    Ordered labels, such as an ordered Categorical, keep their order.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    predicted : array-like of shape (n_rows,)
        The predicted labels. Rows that have None, from a model that abstains, get a column of their own.
    sample_weight : array-like of shape (n_rows,), default=None
        With weights, a cell shows the total weight of its rows.
    $ax

    Returns
    -------
    $returned_axes

    Examples
    --------
    >>> from bnens.plots import plot_confusion
    >>> ax = plot_confusion(["cold", "cold", "flu", "flu"], ["cold", "flu", "flu", "flu"])
    >>> ax.get_ylabel(), ax.get_xlabel()
    ('true', 'predicted')
    """
    y_true = as_column(y_true, "y_true")
    predicted = as_column(predicted, "predicted")
    if len(y_true) != len(predicted) or not len(y_true):
        raise DataError(f"y_true has {len(y_true):,} labels and predicted has {len(predicted):,}. They must match.")
    weights = check_weights(sample_weight, len(y_true))
    classes = sorted_labels({plain(label) for column in (y_true, predicted) for label in factorize(column)[1]})
    classes = list(shown_classes(classes, order_of(y_true) or order_of(predicted)))
    true_codes = class_positions(y_true, classes)
    is_answered, predicted_codes = np.asarray(pd.notna(predicted)), np.full(len(predicted), len(classes))
    predicted_codes[is_answered] = class_positions(predicted[is_answered], classes)
    totals = np.bincount(true_codes, weights, minlength=len(classes))
    shown = _largest_in_order(totals)

    answers = shown if is_answered.all() else np.append(shown, len(classes))
    counts = np.zeros((len(shown), len(answers)))
    for row, code in enumerate(shown):
        in_class = true_codes == code
        counts[row] = np.bincount(predicted_codes[in_class], weights[in_class], minlength=len(classes) + 1)[answers]
    class_totals = totals[shown, None]
    shares = np.divide(counts, class_totals, out=np.zeros_like(counts), where=class_totals > 0)
    labels = [shortened(classes[code]) for code in shown]
    texts = [[_count_text(count) for count in row] for row in counts]
    ax = _heat_map(ax, shares, texts, labels, labels if is_answered.all() else [*labels, "(no answer)"])

    title = "Confusion"
    if len(shown) < len(classes):
        title += f": the {len(shown)} commonest of {len(classes):,} classes"
    ax.set(title=title, xlabel="predicted", ylabel="true")
    return ax


def _count_text(count: float) -> str:
    if count == 0:
        return ""
    if count >= 100:
        return f"{count:,.0f}"
    return format_number(count, 3)


def _largest_in_order(values: np.ndarray) -> np.ndarray:
    """The positions of as many of the largest values as there is room for, in increasing order."""
    largest_first = np.argsort(-values, kind="stable")
    return np.sort(largest_first[:_MOST_COLUMNS])


def _heat_map(
    ax: Axes | None, shades: np.ndarray, texts: Sequence[Sequence[str]], rows: Sequence[str], columns: Sequence[Any]
) -> Axes:
    """Draw cells with these shades, from 0 to 1, and texts. `rows` and `columns` are their labels."""
    columns = [shortened(column, 32) for column in columns]
    cell_width = _cell_width(texts, columns)
    left_margin = widest(rows)
    height = max(0.24 * len(rows), min(1.8, 0.7 * len(rows))) + 0.85
    label_style = {}
    if widest(columns) > cell_width - 0.08:
        label_style = SLANTED_LABELS
        left_margin = max(left_margin, 0.7 * widest(columns[:1]))
        height += 0.75 * widest(columns)
    ax = axes_or_new(ax, len(columns) * cell_width + left_margin + 0.55, height)

    x_edges = np.arange(len(columns) + 1) - 0.5
    y_edges = np.arange(len(rows) + 1) - 0.5
    ax.pcolormesh(x_edges, y_edges, shades, cmap=BLUES, vmin=0, vmax=1.15, edgecolor="#EEF1F4", linewidth=0.5)
    for (row, column), shade in np.ndenumerate(shades):
        text = texts[row][column]
        if text:
            color = "white" if shade > 0.6 else INK
            ax.text(column, row, text, ha="center", va="center", size=_CELL_FONT_SIZE, color=color, in_layout=False)
    name_ticks(ax.yaxis, rows)
    name_ticks(ax.xaxis, columns, **label_style)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.spines[:].set_visible(False)
    return ax


def _cell_width(texts: Sequence[Sequence[str]], columns: Sequence[str]) -> float:
    """Inches enough for a cell's text and, if the columns are few, for their labels."""
    longest_texts = [max(row, key=len) for row in texts]
    width = max(widest(longest_texts, _CELL_FONT_SIZE) + 0.1, 2.2 / len(columns))
    if len(columns) <= 6:
        width = max(width, min(widest(columns) + 0.15, 1.2))
    return width

"""Reliability diagrams: whether predicted probabilities can be trusted."""

import math
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bnens._basics.arguments import check_integer
from bnens._basics.labels import as_column, class_positions, factorize, most_probable, plain, sorted_labels
from bnens._basics.types import ColumnLike
from bnens._core.data.targets import check_weights
from bnens.exceptions import DataError
from bnens.plots._docstrings import shared
from bnens.plots._style import MUTED, SERIES, axes_or_new, legend_below, percent_ticks, shortened, styled, widest

_LEAST_ROWS = 10


@styled()
@shared
def plot_calibration(
    y_true: ColumnLike,
    probabilities: Any,
    *,
    classes: Any = None,
    n_bins: int = 10,
    sample_weight: ColumnLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a reliability diagram: how often predictions come true, against how sure they were.

    On the diagonal the probabilities can be trusted, and below it they are too high. With two classes it shows the
    second's probability, and with more that of the predicted class.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    probabilities : array-like of shape (n_rows, n_classes), or dict of those
        Probabilities for rows that the model did not learn from. A dict gives a line for each of its names.
    classes : array-like of shape (n_classes,), default=None
        The labels of the columns. By default they are those of `y_true`, sorted.
    n_bins : int, default=10
        The number of bins of probability. They are equally wide, and one with fewer than ten rows joins the next.
    sample_weight : array-like of shape (n_rows,), default=None
        How much each row counts.
    $ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save the picture with `ax.figure.savefig`.

    References
    ----------
    Niculescu-Mizil and Caruana (2005). Predicting good probabilities with supervised learning. International
    Conference on Machine Learning.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("breast_cancer")
    >>> y = X.pop("class")
    >>> model = bnens.NaiveBayesClassifier().fit(X[::2], y[::2])
    >>> ax = bnens.plots.plot_calibration(y[1::2], model.predict_proba(X[1::2]))
    >>> ax.get_xlabel()
    'probability of malignant'
    """
    y_true = as_column(y_true, "y_true")
    if classes is None:
        classes = sorted_labels(plain(label) for label in factorize(y_true)[1])
    classes = list(classes)
    labels = class_positions(y_true, classes)
    n_bins = check_integer("n_bins", n_bins, 2)
    weights = check_weights(sample_weight, len(labels))
    by_name = probabilities if isinstance(probabilities, Mapping) else {"": probabilities}
    curves = []
    for values in by_name.values():
        checked = _check_probabilities(values, (len(labels), len(classes)))
        curves.append(_reliability_curve(checked, labels, weights, n_bins))

    names = [shortened(name, 48) for name in by_name]
    legend_columns = max(1, int(3.6 / (widest(names) + 0.55)))
    legend_rows = math.ceil(len(names) / legend_columns)
    ax = axes_or_new(ax, max(4.2, widest(names) + 1.6), 4.0 + 0.2 * legend_rows)
    ax.plot([0, 1], [0, 1], color=MUTED, linestyle="--", linewidth=1)
    legend = []
    for name, curve, (color, marker) in zip(names, curves, cycle(SERIES)):
        (line,) = ax.plot(*curve, color=color, marker=marker, markersize=4, linewidth=1.3, clip_on=False)
        legend.append((name, line))
    subject = shortened(classes[1], 24) if len(classes) == 2 else "the predicted class"
    ax.set(title="Calibration", xlabel=f"probability of {subject}", ylabel="how often it was so")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    percent_ticks(ax.xaxis, ax.yaxis)
    ax.grid()
    if isinstance(probabilities, Mapping):
        legend_below(ax, legend, columns=legend_columns)
    return ax


def _check_probabilities(values: Any, shape: tuple[int, int]) -> np.ndarray:
    probabilities = np.asarray(values, dtype=float)
    in_range = (probabilities >= 0) & (probabilities <= 1 + 1e-9)
    if probabilities.shape != shape or not in_range.all():
        raise DataError(
            f"probabilities must be from 0 to 1, with the shape {shape}. Pass classes too if y_true lacks some."
        )
    return probabilities


def _reliability_curve(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each bin, the mean stated probability and the share of its rows in which that class was the true one."""
    counted = weights > 0
    probabilities, labels, weights = probabilities[counted], labels[counted], weights[counted]
    is_binary = probabilities.shape[1] == 2
    chosen = np.ones_like(labels) if is_binary else most_probable(probabilities)
    stated = probabilities[np.arange(len(labels)), chosen]
    came_true = chosen == labels
    bins = _merged_bins(stated, n_bins)
    totals = np.bincount(bins, weights)
    return np.bincount(bins, weights * stated) / totals, np.bincount(bins, weights * came_true) / totals


def _merged_bins(stated: np.ndarray, n_bins: int) -> np.ndarray:
    """Each row's bin, after those with too few rows have been merged."""
    bins = np.minimum((stated * n_bins).astype(int), n_bins - 1)
    sizes = np.bincount(bins, minlength=n_bins)
    merged = np.zeros(n_bins, dtype=int)
    current = 0
    rows_in_current = 0
    for position, size in enumerate(sizes):
        merged[position] = current
        rows_in_current += size
        rows_left = sizes[position + 1 :].sum()
        if rows_in_current >= _LEAST_ROWS and rows_left >= _LEAST_ROWS:
            current += 1
            rows_in_current = 0
    return merged[bins]

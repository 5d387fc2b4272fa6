"""Curves that judge probabilities: how well they rank (ROC, precision-recall, gains), and their calibration."""

import math
from collections.abc import Callable, Mapping
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bnens._basics.arguments import ColumnLike, check_integer
from bnens._basics.labels import as_column, class_positions, factorize, most_probable, plain, sorted_labels
from bnens._core.data.dataset import check_weights
from bnens.evaluation._acting import Ranked, ranked_rows
from bnens.evaluation._metrics import Curve
from bnens.exceptions import DataError
from bnens.plots._style import (
    MUTED,
    SERIES,
    axes_or_new,
    legend_below,
    percent_ticks,
    public_plot,
    shortened,
    widest,
)

# More points than this change nothing that can be seen, and make a page heavy.
_MOST_POINTS = 2000

# A bin of the calibration curve with fewer rows joins the next.
_LEAST_ROWS = 10

# The x and y of one model's points, and the figure that sums them up in the legend.
_Line = tuple[np.ndarray, np.ndarray, str]


@public_plot
def plot_roc(
    source: Any,
    X: Any = None,
    y: ColumnLike = None,
    *,
    positive: Any = None,
    classes: Any = None,
    sample_weight: ColumnLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the ROC curve: the share of positives caught against the share of other rows taken, at every threshold.

    An Evaluation gives a line for each model, and so does a dict from names to fitted models or to probabilities.
    The legend gives the area under each curve (AUC), which for an Evaluation is its mean over the folds.

    Parameters
    ----------
    $source
    $X
    $y
    $positive
    $classes
    $sample_weight
    $ax

    Returns
    -------
    $returned_axes

    See Also
    --------
    plot_precision_recall : Shows more when the positive class is rare.
    bnens.evaluation.threshold_table : Points of this curve as a table.

    References
    ----------
    Fawcett (2006). An introduction to ROC analysis. Pattern Recognition Letters 27.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("breast_cancer")
    >>> y = X.pop("class")
    >>> model = bnens.NaiveBayesClassifier().fit(X[::2], y[::2])
    >>> ax = bnens.plots.plot_roc(model, X[1::2], y[1::2])
    >>> ax.get_xlabel()
    'other rows taken (false positive rate)'
    """
    ranked = ranked_rows(source, X, y, positive, classes, sample_weight)
    ax = _draw(ranked, _roc_line, {"at random": ([0, 1], [0, 1])}, ax)
    subject = shortened(ranked.label, 20)
    ax.set(title=f"ROC curve for {subject}", xlabel="other rows taken (false positive rate)")
    ax.set_ylabel(f"{subject} caught (recall)")
    return ax


@public_plot
def plot_precision_recall(
    source: Any,
    X: Any = None,
    y: ColumnLike = None,
    *,
    positive: Any = None,
    classes: Any = None,
    sample_weight: ColumnLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of the rows taken that is positive against the share of positives caught, at every threshold.

    An Evaluation gives a line for each model, and so does a dict from names to fitted models or to probabilities.
    The legend gives each one's average precision, which for an Evaluation is its mean over the folds.

    Parameters
    ----------
    $source
    $X
    $y
    $positive
    $classes
    $sample_weight
    $ax

    Returns
    -------
    $returned_axes

    See Also
    --------
    plot_roc : A curve that does not depend on the base rate.
    bnens.evaluation.threshold_table : Points of this curve as a table.

    References
    ----------
    Davis and Goadrich (2006). The relationship between precision-recall and ROC curves. International Conference on
    Machine Learning.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("breast_cancer")
    >>> y = X.pop("class")
    >>> model = bnens.NaiveBayesClassifier().fit(X[::2], y[::2])
    >>> ax = bnens.plots.plot_precision_recall(model, X[1::2], y[1::2])
    >>> ax.get_xlabel()
    'malignant caught (recall)'
    """
    ranked = ranked_rows(source, X, y, positive, classes, sample_weight)
    base_rate = ranked.base_rate
    ax = _draw(ranked, _precision_line, {f"at random: {base_rate:.3f}": ([0, 1], [base_rate, base_rate])}, ax)
    subject = shortened(ranked.label, 20)
    ax.set(title=f"Precision and recall for {subject}", xlabel=f"{subject} caught (recall)")
    ax.set_ylabel(f"{subject} among the rows taken (precision)")
    return ax


@public_plot
def plot_gains(
    source: Any,
    X: Any = None,
    y: ColumnLike = None,
    *,
    positive: Any = None,
    classes: Any = None,
    sample_weight: ColumnLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the cumulative gains: the share of positives caught against the share of rows taken, most probable first.

    An Evaluation gives a line for each model, and so does a dict from names to fitted models or to probabilities.
    The legend gives what the top tenth catches, and guides show a random and a perfect ranking.

    Parameters
    ----------
    $source
    $X
    $y
    $positive
    $classes
    $sample_weight
    $ax

    Returns
    -------
    $returned_axes

    See Also
    --------
    bnens.evaluation.gains_table : Points of this curve as a table, with the lift.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("breast_cancer")
    >>> y = X.pop("class")
    >>> model = bnens.NaiveBayesClassifier().fit(X[::2], y[::2])
    >>> ax = bnens.plots.plot_gains(model, X[1::2], y[1::2])
    >>> ax.get_ylabel()
    'malignant caught'
    """
    ranked = ranked_rows(source, X, y, positive, classes, sample_weight)
    guides = {"at random": ([0, 1], [0, 1]), "a perfect ranking": ([0, ranked.base_rate, 1], [0, 1, 1])}
    ax = _draw(ranked, _gains_line, guides, ax)
    subject = shortened(ranked.label, 20)
    ax.set(title=f"Gains for {subject}", xlabel="rows taken, the most probable first", ylabel=f"{subject} caught")
    return ax


def _roc_line(curve: Curve, scores: Mapping[str, float]) -> _Line:
    recalls = curve.caught / curve.caught[-1]
    area = scores.get("roc_auc", curve.roc_auc())
    return curve.false_alarms / curve.false_alarms[-1], recalls, f"AUC {area:.3f}"


def _precision_line(curve: Curve, scores: Mapping[str, float]) -> _Line:
    """Steps, whose area is the average precision. Straight lines between the points would promise too much."""
    recalls = np.repeat(curve.caught / curve.caught[-1], 2)[1:-1]
    area = scores.get("average_precision", curve.average_precision())
    return recalls, np.repeat(curve.precisions, 2), f"average precision {area:.3f}"


def _gains_line(curve: Curve, scores: Mapping[str, float]) -> _Line:
    shares = curve.taken / curve.taken[-1]
    recalls = curve.caught / curve.caught[-1]
    return shares, recalls, f"the top 10% catch {np.interp(0.1, shares, recalls):.0%}"


def _draw(
    ranked: Ranked, line_of: Callable[[Curve, Mapping[str, float]], _Line], guides: dict[str, Any], ax: Axes | None
) -> Axes:
    """Draw the line that `line_of` gives for each model, and the `guides`, which map a label to its x and y."""
    # A legend repeats an Evaluation's own figures, which are means over folds, so that plot and table agree.
    summary = {} if ranked.summary is None else ranked.summary.dropna(axis=1).to_dict("index")
    lines = {name: line_of(ranked.ranking(name), summary.get(name, {})) for name in ranked.names}
    labels = [f"{shortened(name, 32)}: {figure}" if name else figure for name, (*_, figure) in lines.items()]
    ax, columns = _unit_square(ax, labels, len(guides), width=4.4, legend_width=4.0)
    legend = []
    styles = cycle(product(("-", "-."), SERIES))
    for place, (x, y, _) in enumerate(lines.values()):
        dashes, (color, marker) = next(styles)
        style: dict[str, Any] = {"color": color, "linestyle": dashes, "linewidth": 1.4, "clip_on": False}
        if len(lines) > 1:  # color alone does not tell lines apart for every reader
            style |= {"marker": marker, "markersize": 4, "markevery": (0.03 * place + 0.05, 0.2)}
        (drawn,) = ax.plot(*_thinned(x, y), zorder=3 + 1 / (place + 1), **style)
        legend.append((labels[place], drawn))
    for (label, points), dashes in zip(guides.items(), ("--", ":"), strict=False):
        (drawn,) = ax.plot(*points, color=MUTED, linestyle=dashes, linewidth=1, clip_on=False)
        legend.append((label, drawn))
    legend_below(ax, legend, columns=columns)
    return ax


def _unit_square(
    ax: Axes | None, labels: list[str], n_guides: int, width: float, legend_width: float
) -> tuple[Axes, int]:
    """Axes from 0% to 100% both ways, with room for a legend of these labels; and that legend's number of columns."""
    columns = max(1, int(legend_width / (widest(labels) + 0.55)))
    legend_rows = math.ceil((len(labels) + n_guides) / columns)
    ax = axes_or_new(ax, max(width, widest(labels) + 1.6), 4.0 + 0.2 * legend_rows)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    percent_ticks(ax.xaxis, ax.yaxis)
    ax.grid()
    return ax, columns


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points at even distances along the line, with both ends of every long segment."""
    if len(x) <= _MOST_POINTS:
        return x, y
    traveled = np.concatenate([[0.0], np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y)))])
    stretch = np.floor(traveled / traveled[-1] * _MOST_POINTS / 2)
    crossings = np.flatnonzero(np.diff(stretch))
    kept = np.unique([0, *crossings, *(crossings + 1), len(x) - 1])
    return x[kept], y[kept]


@public_plot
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
    $returned_axes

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
    checked = [_check_probabilities(values, (len(labels), len(classes))) for values in by_name.values()]
    curves = [_reliability_curve(values, labels, weights, n_bins) for values in checked]

    names = [shortened(name, 48) for name in by_name]
    ax, legend_columns = _unit_square(ax, names, 0, width=4.2, legend_width=3.6)
    ax.plot([0, 1], [0, 1], color=MUTED, linestyle="--", linewidth=1)
    legend = []
    for name, curve, (color, marker) in zip(names, curves, cycle(SERIES)):
        (line,) = ax.plot(*curve, color=color, marker=marker, markersize=4, linewidth=1.3, clip_on=False)
        legend.append((name, line))
    subject = shortened(classes[1], 24) if len(classes) == 2 else "the predicted class"
    ax.set(title="Calibration", xlabel=f"probability of {subject}", ylabel="how often it was so")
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

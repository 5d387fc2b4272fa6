"""How well probabilities rank the rows of one class: ROC, precision-recall and gains curves."""

from collections.abc import Callable, Mapping
from itertools import cycle, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from bnens._basics.types import ColumnLike
from bnens.evaluation._curves import Curve
from bnens.evaluation._sources import Ranked, ranked_rows
from bnens.plots._docstrings import shared
from bnens.plots._style import MUTED, SERIES, axes_or_new, legend_below, percent_ticks, shortened, styled, widest

# More points than this change nothing that can be seen, and make a page heavy.
_MOST_POINTS = 2000


class _Line(NamedTuple):
    """One model's points, and the figure that sums them up."""

    x: np.ndarray
    y: np.ndarray
    figure: str


@styled()
@shared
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
    matplotlib.axes.Axes
        The axes that were drawn on. Save the picture with `ax.figure.savefig`.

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


@styled()
@shared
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
    matplotlib.axes.Axes
        The axes that were drawn on. Save the picture with `ax.figure.savefig`.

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


@styled()
@shared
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
    matplotlib.axes.Axes
        The axes that were drawn on. Save the picture with `ax.figure.savefig`.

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
    return _Line(curve.false_alarms / curve.false_alarms[-1], recalls, f"AUC {area:.3f}")


def _precision_line(curve: Curve, scores: Mapping[str, float]) -> _Line:
    """Steps, whose area is the average precision. Straight lines between the points would promise too much."""
    recalls = np.repeat(curve.caught / curve.caught[-1], 2)[1:-1]
    area = scores.get("average_precision", curve.average_precision())
    return _Line(recalls, np.repeat(curve.precisions, 2), f"average precision {area:.3f}")


def _gains_line(curve: Curve, scores: Mapping[str, float]) -> _Line:
    shares = curve.taken / curve.taken[-1]
    recalls = curve.caught / curve.caught[-1]
    return _Line(shares, recalls, f"the top 10% catch {np.interp(0.1, shares, recalls):.0%}")


def _draw(
    ranked: Ranked, line_of: Callable[[Curve, Mapping[str, float]], _Line], guides: dict[str, Any], ax: Axes | None
) -> Axes:
    # A legend repeats an Evaluation's own figures, which are means over folds, so that plot and table agree.
    summary = {} if ranked.summary is None else ranked.summary.dropna(axis=1).to_dict("index")
    lines = [line_of(ranked.ranking(name), summary.get(name, {})) for name in ranked.names]
    labels = []
    for name, line in zip(ranked.names, lines, strict=True):
        labels.append(f"{shortened(name, 32)}: {line.figure}" if name else line.figure)
    columns = max(1, int(4.0 / (widest(labels) + 0.55)))
    legend_rows = -(-(len(labels) + len(guides)) // columns)
    ax = axes_or_new(ax, max(4.4, widest(labels) + 1.6), 4.0 + 0.2 * legend_rows)

    legend = []
    styles = cycle(product(("-", "-."), SERIES))
    for place, (label, line, (dashes, (color, marker))) in enumerate(zip(labels, lines, styles, strict=False)):
        x, y = _thinned(line.x, line.y)
        style: dict[str, Any] = {"color": color, "linestyle": dashes, "linewidth": 1.4, "clip_on": False}
        if len(lines) > 1:  # color alone does not tell lines apart for every reader
            style |= {"marker": marker, "markersize": 4, "markevery": (0.03 * place + 0.05, 0.2)}
        (drawn,) = ax.plot(x, y, zorder=3 + 1 / (place + 1), **style)
        legend.append((label, drawn))
    for (label, points), dashes in zip(guides.items(), ("--", ":"), strict=False):
        (drawn,) = ax.plot(*points, color=MUTED, linestyle=dashes, linewidth=1, clip_on=False)
        legend.append((label, drawn))
    ax.set(xlim=(0, 1), ylim=(0, 1))
    percent_ticks(ax.xaxis, ax.yaxis)
    ax.grid()
    legend_below(ax, legend, columns=columns)
    return ax


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points at even distances along the line, with both ends of every long segment."""
    if len(x) <= _MOST_POINTS:
        return x, y
    traveled = np.concatenate([[0.0], np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y)))])
    stretch = np.floor(traveled / traveled[-1] * _MOST_POINTS / 2)
    crossings = np.flatnonzero(np.diff(stretch))
    kept = np.unique([0, *crossings, *(crossings + 1), len(x) - 1])
    return x[kept], y[kept]

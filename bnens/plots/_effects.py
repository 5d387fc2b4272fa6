"""What each value of a feature does to the odds of a class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bnens._basics.arguments import ColumnLike, Seed, TableLike
from bnens._basics.labels import format_number
from bnens._core.families.draws import safe_log
from bnens._estimators.access import Model
from bnens.exceptions import ParameterError
from bnens.explanation._effects import Effect, find_effects
from bnens.explanation._values import Values, class_text, distinct_texts
from bnens.plots._style import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    QUIET,
    SMALL_SIZE,
    axes_or_new,
    legend_below,
    name_ticks,
    shared,
    shortened,
    styled,
    widest,
)

_BAND = "#C4DFF0"
# The share of the height that the strip of rows takes, under a number's curve.
_STRIP = 0.14
# The axis spans at least this much in log odds, so that a trifling effect looks flat, and at most this far each way.
_LEAST_SPAN = 0.8
_FARTHEST = float(np.log(1e6))
# The factors above 1 that may be ticks, from the finest choice to the coarsest. Their inverses are ticks too.
_TICK_FACTORS = ((1.25, 1.5, 2), (1.5, 2, 3, 5), (2, 5, 10, 20), (3, 10, 30, 100), (10, 100, 1e3), (1e2, 1e4, 1e6))
_MOST_TICKS = 7
# The least width that a number's values get, and the least room between two of their labels, in inches.
_AXIS_INCHES = 3.4
_TICK_GAP = 0.14


@styled()
@shared
def plot_effect(
    model: Model,
    X: TableLike,
    feature: Any,
    *,
    label: Any = None,
    sample_weight: ColumnLike = None,
    prob: float | None = 0.9,
    train: tuple[TableLike, ...] | None = None,
    max_values: int = 20,
    random_state: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw what each value of a feature multiplies the odds of a class by.

    Levels are dots, bins are steps, and a Gaussian is a line. A value past the dashed line at 1 raises the class. It
    shows what the model does, and is not a causal effect.

    Parameters
    ----------
    model : fitted network model
        Any model that is made of networks, alone or in an ensemble.
    X : table of shape (n_rows, n_features)
        Rows like those that the model will meet. They need no labels.
    feature : str or int
        One feature, by name or position.
    label : label, default=None
        The class whose odds are meant. By default it is the positive one of two. Of more classes, it is the one whose
        probability the feature moves most.
    sample_weight : array-like of shape (n_rows,), default=None
        How much each row counts in the means.
    prob : float or None, default=0.9
        The probability of the credible intervals. None leaves them out.
    train : tuple (X, y) or (X, y, sample_weight), default=None
        The training rows, without which a model of several networks has no intervals.
    max_values : int, default=20
        The most values to draw, beside the missing one. Of more levels the commonest are kept. Of more bins, neighbors
        with similar effects are joined.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the sample of the rows, and the draws of the intervals.
    $ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on. Save the picture with `ax.figure.savefig`.

    See Also
    --------
    bnens.effects : The same figures as a table, and how they are computed.
    plot_explanation : Every feature's part in one row.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.TANClassifier().fit(X, y)
    >>> ax = bnens.plots.plot_effect(model, X, "proline", label="class_0")
    >>> ax.get_ylabel()
    'times the odds of class_0'
    """
    if feature is None or pd.api.types.is_list_like(feature):
        raise ParameterError(f"A picture is of one feature, so give one name or position, not {feature!r}.")
    (effect,) = find_effects(
        model,
        X,
        feature,
        label=label,
        sample_weight=sample_weight,
        prob=prob,
        train=train,
        max_values=max_values,
        random_state=random_state,
    )
    return draw_effect(effect, prob, ax)


@styled()
def draw_effect(effect: Effect, prob: float | None, ax: Axes | None = None) -> Axes:
    """Draw an effect that was measured already, with intervals of the probability `prob` if it has any."""
    values, frame = effect.values, effect.frame
    frame = frame[frame["class"] == frame["class"][frame["strength"].idxmax()]].reset_index(drop=True)
    frame = _in_log_odds(frame)
    outcome = f"times the odds of {shortened(class_text(effect.target, frame['class'][0]), 26)}"
    legend: dict[str, Any] = {}
    if prob is not None and frame["lower"].notna().any():
        legend[f"{format_number(100 * prob)}% interval"] = Patch(color=_BAND)

    ax = axes_or_new(ax, *_size(effect))
    if _is_list(values):
        _draw_levels(ax, frame)
        ax.set_xlabel(outcome)
    else:
        _draw_numbers(ax, values, frame)
        is_binned = values.form == "ranges"
        ax.set(ylabel=outcome, xlabel="spaced by bin, not to scale" if is_binned else "values, not to scale")
        legend["number of rows"] = Patch(color=QUIET)
    title = shortened(values.column.name, 40)
    if not frame["strength"].any():
        title += "\nno effect in this model"
    elif values.n_left_out:
        n_shown = len(values.labels) - values.has_missing
        title += f"\nthe {n_shown:,} commonest of {n_shown + values.n_left_out:,} levels"
    ax.set_title(title)
    if legend:
        legend_below(ax, legend)
    return ax


def _in_log_odds(frame: pd.DataFrame) -> pd.DataFrame:
    """With the ends of the intervals on the scale of the evidence, and all three held within the axis."""
    logs = {"evidence": frame["evidence"], **{end: safe_log(frame[end].to_numpy()) for end in ("lower", "upper")}}
    return frame.assign(**{name: np.clip(column, -_FARTHEST, _FARTHEST) for name, column in logs.items()})


@styled()
def effects_figure(effects: Sequence[Effect], prob: float | None) -> Figure:
    """One figure with a panel for each effect, in two columns."""
    n_columns = min(2, len(effects))
    sizes = np.array([_size(effect) for effect in effects])
    heights = [sizes[start : start + n_columns, 1].max() for start in range(0, len(effects), n_columns)]
    figure = pyplot.figure(figsize=(n_columns * sizes[:, 0].max(), sum(heights)), layout="constrained")
    panels = figure.subfigures(len(heights), n_columns, squeeze=False, height_ratios=heights)
    for effect, panel in zip(effects, panels.flat, strict=False):  # the last panel may stay empty
        draw_effect(effect, prob, panel.subplots())
    return figure


def _size(effect: Effect) -> tuple[float, float]:
    """The width and the height that its picture needs, in inches."""
    values = effect.values
    if not _is_list(values):
        return 5.4, 3.7
    names = [shortened(label, 32) for label in values.labels]
    return widest(names) + 4.4, 0.23 * len(names) + 1.4


def _is_list(values: Values) -> bool:
    """Whether the values are drawn one under the other. A single number makes no curve."""
    return values.form == "levels" or len(values.labels) - values.has_missing < 2


def _limits(frame: pd.DataFrame) -> tuple[float, float]:
    """The range of log odds to show."""
    drawn = np.append(frame[["evidence", "lower", "upper"]].to_numpy(), 0.0)
    low, high = np.nanmin(drawn), np.nanmax(drawn)
    margin = max(0.07 * (high - low), (_LEAST_SPAN - (high - low)) / 2)
    return low - margin, high + margin


def _factor_ticks(axis: Any, low: float, high: float) -> None:
    """Round factors, on an axis that is spaced in log odds."""
    for above in _TICK_FACTORS:
        logs = np.log([*(1 / factor for factor in reversed(above)), 1, *above])
        shown = logs[(low <= logs) & (logs <= high)]
        reaches_the_ends = 1.4 * logs[-1] >= max(-low, high)
        if reaches_the_ends and len(shown) <= _MOST_TICKS:
            break
    axis.set_ticks(shown, [format_number(factor, 3 if factor > 1 else 2) for factor in np.exp(shown)])


def _draw_levels(ax: Axes, frame: pd.DataFrame) -> None:
    """A dot for each level, the highest first, and at the right its number of rows."""
    frame = frame.sort_values("evidence", ascending=False, kind="stable")
    rows = np.arange(len(frame))
    colors = np.where(frame["evidence"] >= 0, BLUE, ORANGE)
    ax.hlines(rows, frame["lower"], frame["upper"], color=_BAND, linewidth=7)
    ax.hlines(rows, 0, frame["evidence"], color=colors, linewidth=1)
    ax.scatter(frame["evidence"], rows, 24, colors, zorder=3)
    ax.axvline(0, color=INK, linewidth=0.8, linestyle="--")

    name_ticks(ax.yaxis, [shortened(label, 32) for label in frame["value"]])
    for row, weight in zip(rows, frame["rows"], strict=True):
        note = "1 row" if weight == 1 else f"{format_number(weight, 3)} rows"
        place = ax.get_yaxis_transform()
        ax.annotate(note, (1, row), (4, 0), place, "offset points", va="center", size=SMALL_SIZE, color=MUTED)
    low, high = _limits(frame)
    _factor_ticks(ax.xaxis, low, high)
    ax.set(xlim=(low, high), ylim=(len(frame) - 0.4, -0.6))
    ax.grid(axis="x")
    ax.spines["left"].set_visible(False)


def _draw_numbers(ax: Axes, values: Values, frame: pd.DataFrame) -> None:
    """Steps or a line, over a strip that shows where the rows are. A missing value stands apart, at the right.

    Each value gets the same width. On an even scale a long tail would squeeze most rows into a corner.
    """
    n_known = len(frame) - values.has_missing
    known = frame[:n_known]
    places = np.arange(n_known) + 0.5
    if values.form == "ranges":
        edges = np.arange(n_known + 1)
        if known["lower"].notna().any():
            ax.stairs(known["upper"], edges, baseline=known["lower"], fill=True, color=_BAND)
        ax.stairs(known["evidence"], edges, baseline=None, color=BLUE, linewidth=1.8, zorder=3)
    else:
        ax.fill_between(places, known["lower"], known["upper"], color=_BAND, linewidth=0)
        ax.plot(places, known["evidence"], color=BLUE, linewidth=1.8, marker="o", markersize=3)
    ticks = _number_ticks(values, n_known)
    right = float(n_known)
    if values.has_missing:
        missing = frame.iloc[-1]
        place = 1.1 * n_known + 0.5
        ax.vlines(place, missing["lower"], missing["upper"], color=_BAND, linewidth=7)
        ax.plot(place, missing["evidence"], "o", color=BLUE, markersize=5)
        ticks[place] = "missing"
        places, right = np.append(places, place), place + max(0.6, 0.06 * n_known)
    ax.axhline(0, color=INK, linewidth=0.8, linestyle="--")
    heights = _STRIP * frame["rows"] / frame["rows"].max()
    ax.bar(places, heights, 0.92, color=QUIET, transform=ax.get_xaxis_transform())

    low, high = _limits(frame)
    _factor_ticks(ax.yaxis, low, high)
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set(xlim=(0, right), ylim=(low - (high - low) * _STRIP / (1 - _STRIP), high))
    ax.grid(axis="y")


def _number_ticks(values: Values, n_known: int) -> dict[float, str]:
    """Each value in words if all fit. Otherwise, as many of the cuts or of the points as do."""
    labels = values.labels[:n_known]
    if (widest(labels) + _TICK_GAP) * n_known <= _AXIS_INCHES:
        return dict(zip((np.arange(n_known) + 0.5).tolist(), labels, strict=True))
    if values.form == "ranges":
        places, numbers = np.arange(1.0, n_known), np.array(values.numbers)
        if codes := values.column.values:  # the first of each range, as no row holds a cut such as 10.5
            numbers = np.array(codes).take(np.searchsorted(codes, numbers), mode="clip")
    else:
        places, numbers = np.arange(n_known) + 0.5, np.array(values.numbers)
    texts = distinct_texts(values.column, numbers, least_digits=4)
    stride = int(np.ceil((widest(texts) + _TICK_GAP) * n_known / _AXIS_INCHES))
    return dict(zip(places[::stride].tolist(), texts[::stride], strict=True))

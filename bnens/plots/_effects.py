"""What each value of a feature does to the probability of a class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bnens._basics.numbers import format_number
from bnens._basics.types import ColumnLike, Seed, TableLike
from bnens._effects.table import Effect, find_effects
from bnens._effects.values import Values, distinct_texts
from bnens._estimators.access import Model
from bnens.exceptions import ParameterError
from bnens.explanation._words import class_text, percent_text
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
    percent_ticks,
    shortened,
    styled,
    widest,
)

_BAND = "#C4DFF0"
_OWN: dict[str, Any] = {"marker": "D", "linestyle": "", "markersize": 3.5, "color": MUTED, "markerfacecolor": "none"}
# The share of the height that the strip of rows takes, under a number's curve.
_STRIP = 0.14
# An axis of probabilities spans at least this share of their mean, so that a trifling effect looks flat.
_LEAST_SPAN = 0.3
# The least width that a number's values get, and the least room between two of their labels, in inches.
_AXIS_INCHES = 3.4
_TICK_GAP = 0.14


@styled()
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
    """Draw the model's mean probability of a class at each value of a feature; see `bnens.effects`.

    Levels are dots, bins are steps, and a Gaussian is a line. The dashed line is the mean prediction for X,
    and a hollow mark is the mean prediction for the rows that really have the value.

    Parameters
    ----------
    model : a fitted network model
    X : table of shape (n_rows, n_features)
    feature : name or position
    label : class label, default=None
        By default the positive one of two. Of more classes, the one whose probability the feature moves most.
    sample_weight, prob, train, max_values, random_state
        As in `bnens.effects`.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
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
    base = float(frame["probability"][0] - frame["change"][0])
    outcome = f"probability of {shortened(class_text(effect.target, frame['class'][0]), 26)}"
    legend: dict[str, Any] = {
        "if every row had it": Line2D([], [], color=BLUE, marker="o", markersize=4),
        "the rows that have it": Line2D([], [], **_OWN),
        f"mean, {percent_text(base)}": Line2D([], [], color=INK, linewidth=0.8, linestyle="--"),
    }
    if prob is not None and frame["lower"].notna().any():
        legend[f"{format_number(100 * prob)}% interval"] = Patch(color=_BAND)

    ax = axes_or_new(ax, *_size(effect))
    if _is_list(values):
        _draw_levels(ax, values, frame, base)
        ax.set_xlabel(outcome)
    else:
        _draw_numbers(ax, values, frame, base)
        ax.set(ylabel=outcome, xlabel="spaced by bin, not to scale" if values.cuts else "values, not to scale")
        legend["number of rows"] = Patch(color=QUIET)
    title = shortened(values.column.name, 40)
    if not frame["change"].any():
        title += "\nno effect in this model"
    elif values.n_left_out:
        n_levels = len(values.column.levels)
        title += f"\nthe {n_levels - values.n_left_out:,} commonest of {n_levels:,} levels"
    ax.set_title(title)
    legend_below(ax, legend)
    return ax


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
    return widest(names) + 4.4, 0.23 * len(names) + 1.65


def _is_list(values: Values) -> bool:
    """Whether the values are drawn one under the other. A single number makes no curve."""
    return values.form == "levels" or len(values.labels) - values.has_missing < 2


def _limits(frame: pd.DataFrame, base: float) -> tuple[float, float]:
    """The range of probabilities to show."""
    drawn = np.append(frame[["probability", "lower", "upper", "own_probability"]].to_numpy(), base)
    low, high = np.nanmin(drawn), np.nanmax(drawn)
    least = max(_LEAST_SPAN * min(base, 1 - base), 1e-4)
    margin = max(0.07 * (high - low), (least - (high - low)) / 2)
    return low - margin, high + margin


def _probability_ticks(axis: Any, low: float, high: float) -> None:
    ticks = ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    axis.set_ticks([tick for tick in ticks if max(low, 0) <= round(tick, 12) <= min(high, 1)])
    percent_ticks(axis)


def _draw_levels(ax: Axes, values: Values, frame: pd.DataFrame, base: float) -> None:
    """A dot for each level, the highest first, and at the right its number of rows."""
    frame = frame.sort_values("probability", ascending=False, kind="stable")
    rows = np.arange(len(frame))
    colors = np.where(frame["change"] >= 0, BLUE, ORANGE)
    ax.hlines(rows, frame["lower"], frame["upper"], color=_BAND, linewidth=7)
    ax.hlines(rows, base, frame["probability"], color=colors, linewidth=1)
    ax.scatter(frame["probability"], rows, 24, colors, zorder=3)
    ax.plot(frame["own_probability"], rows, **_OWN)
    ax.axvline(base, color=INK, linewidth=0.8, linestyle="--")

    name_ticks(ax.yaxis, [shortened(label, 32) for label in frame["value"]])
    for row, weight in zip(rows, frame["rows"], strict=True):
        note = "1 row" if weight == 1 else f"{format_number(weight, 3)} rows"
        place = ax.get_yaxis_transform()
        ax.annotate(note, (1, row), (4, 0), place, "offset points", va="center", size=SMALL_SIZE, color=MUTED)
    low, high = _limits(frame, base)
    _probability_ticks(ax.xaxis, low, high)
    ax.set(xlim=(low, high), ylim=(len(frame) - 0.4, -0.6))
    ax.grid(axis="x")
    ax.spines["left"].set_visible(False)


def _draw_numbers(ax: Axes, values: Values, frame: pd.DataFrame, base: float) -> None:
    """Steps or a line, over a strip that shows where the rows are. A missing cell stands apart, at the right.

    Each value gets the same width. On an even scale a long tail would squeeze most rows into a corner.
    """
    n_known = len(frame) - values.has_missing
    known = frame[:n_known]
    places = np.arange(n_known) + 0.5
    if values.form == "ranges":
        edges = np.arange(n_known + 1)
        if known["lower"].notna().any():
            ax.stairs(known["upper"], edges, baseline=known["lower"], fill=True, color=_BAND)
        ax.stairs(known["probability"], edges, baseline=None, color=BLUE, linewidth=1.8, zorder=3)
    else:
        ax.fill_between(places, known["lower"], known["upper"], color=_BAND, linewidth=0)
        ax.plot(places, known["probability"], color=BLUE, linewidth=1.8, marker="o", markersize=3)
    ticks = _number_ticks(values, n_known)
    right = float(n_known)
    if values.has_missing:
        missing = frame.iloc[-1]
        place = 1.1 * n_known + 0.5
        ax.vlines(place, missing["lower"], missing["upper"], color=_BAND, linewidth=7)
        ax.plot(place, missing["probability"], "o", color=BLUE, markersize=5)
        ticks[place] = "missing"
        places, right = np.append(places, place), place + max(0.6, 0.06 * n_known)
    ax.plot(places, frame["own_probability"], **_OWN)
    ax.axhline(base, color=INK, linewidth=0.8, linestyle="--")
    heights = _STRIP * frame["rows"] / frame["rows"].max()
    ax.bar(places, heights, 0.92, color=QUIET, transform=ax.get_xaxis_transform())

    low, high = _limits(frame, base)
    _probability_ticks(ax.yaxis, low, high)
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set(xlim=(0, right), ylim=(low - (high - low) * _STRIP / (1 - _STRIP), high))
    ax.grid(axis="y")


def _number_ticks(values: Values, n_known: int) -> dict[float, str]:
    """Each value in words if all fit. Otherwise, as many of the cuts or of the points as do."""
    labels = values.labels[:n_known]
    if (widest(labels) + _TICK_GAP) * n_known <= _AXIS_INCHES:
        return dict(zip((np.arange(n_known) + 0.5).tolist(), labels, strict=True))
    if values.form == "ranges":
        places, numbers = np.arange(1.0, n_known), np.array(values.cuts)
    else:
        places, numbers = np.arange(n_known) + 0.5, np.array(values.given[:n_known])
    texts = distinct_texts(values.column, numbers, least_digits=4)
    stride = int(np.ceil((widest(texts) + _TICK_GAP) * n_known / _AXIS_INCHES))
    return dict(zip(places[::stride].tolist(), texts[::stride], strict=True))

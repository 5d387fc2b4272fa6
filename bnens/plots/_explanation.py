"""Why a model answers as it does: what each value of a feature does to the odds, and one row's waterfall.

Both have an axis that is spaced in log odds, in which weights of evidence add.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.special import expit, logit

from bnens._basics.arguments import ColumnLike, Seed, TableLike, check_integer, counted
from bnens._basics.labels import format_number
from bnens._core.data.schema import Schema, align_to
from bnens._core.data.table import Table
from bnens._core.families.draws import safe_log
from bnens._core.learners.shapley import CERTAIN
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_network_model
from bnens.exceptions import DataError, ParameterError
from bnens.explanation._effects import Effect, find_effects
from bnens.explanation._evidence import LEAST_WEIGHT, Weigher, factor_texts, named_class, percent_text
from bnens.explanation._values import Values, cell_text, class_text, distinct_texts
from bnens.explanation._words import word_phrases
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
    public_plot,
    shortened,
    styled,
    text_width,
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
# The width of an axis of values or of probabilities, and the least room between two values' labels, in inches.
_AXIS_INCHES = 3.4
_TICK_GAP = 0.14

# Ticks in the order in which they get a place, if there is room. Each stands for its complement too.
_TICK_PROBABILITIES = (0.5, 0.1, 0.01, 0.001, 0.0001, 0.25, 0.05, 0.02, 0.4, 0.3, 0.2, 0.15, 0.005, 0.002, 0.0005)


@public_plot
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
        The probability of the intervals. None leaves them out.
    train : tuple (X, y), (X, y, sample_weight) or (X, y, sample_weight, groups), default=None
        The training rows, with which the intervals allow for the model's bias. The boosted forest does not need them.
        Without them, one network has the intervals of its posterior, and any other model has none.
    max_values : int, default=20
        The most values to draw, beside the missing one. Of more levels the commonest are kept. Of more bins, neighbors
        with similar effects are joined.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the sample of the rows, and the draws of the intervals.
    $ax

    Returns
    -------
    $returned_axes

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
    (effect,) = find_effects(model, X, feature, label, sample_weight, prob, train, max_values, random_state)
    return draw_effect(effect, prob, ax)


@styled()
def draw_effect(effect: Effect, prob: float | None, ax: Axes | None = None) -> Axes:
    """Draw an effect that was measured already, with intervals of the probability `prob` if it has any."""
    values, frame = effect.values, _in_log_odds(effect.of_most_moved_class())
    outcome = f"times the odds of {shortened(class_text(effect.target, frame['class'][0]), 26)}"
    legend: dict[str, Any] = {}
    if prob is not None and frame["lower"].notna().any():
        legend[f"{format_number(100 * prob)}% interval"] = Patch(color=_BAND)

    ax = axes_or_new(ax, *_size(effect))
    if _is_list(values):
        is_in_order = values.column.is_ordered and not isinstance(values.column.states[0], bool)
        is_in_order |= bool(values.column.special)
        _draw_levels(ax, frame if is_in_order else frame.sort_values("evidence", ascending=False, kind="stable"))
        ax.set_xlabel(outcome)
    else:
        _draw_numbers(ax, values, frame)
        is_binned = values.form == "ranges"
        ax.set(ylabel=outcome, xlabel="spaced by bin, not to scale" if is_binned else "values, not to scale")
        legend["number of rows"] = Patch(color=QUIET)
    title = shortened(effect.feature, 40)
    if not frame["strength"].any():
        title += "\nno effect in this model"
    elif values.form == "words":
        title += "\nits strongest words"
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
    return values.form in ("levels", "words") or len(values.labels) - values.has_missing < 2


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
    """A dot for each level, and at the right its number of rows."""
    rows = np.arange(len(frame))
    colors = np.where(frame["evidence"] >= 0, BLUE, ORANGE)
    ax.hlines(rows, frame["lower"], frame["upper"], color=_BAND, linewidth=7)
    ax.hlines(rows, 0, frame["evidence"], color=colors, linewidth=1)
    ax.scatter(frame["evidence"], rows, 24, colors, zorder=3)
    ax.axvline(0, color=INK, linewidth=0.8, linestyle="--")

    name_ticks(ax.yaxis, [shortened(label, 32) for label in frame["value"]])
    for row, weight in enumerate(frame["rows"]):
        note = "1 row" if weight == 1 else f"{format_number(weight, 3)} rows"
        _note_at_right(ax, row, note, color=MUTED)
    low, high = _limits(frame)
    _factor_ticks(ax.xaxis, low, high)
    ax.set(xlim=(low, high), ylim=(len(frame) - 0.4, -0.6))
    ax.grid(axis="x")
    ax.spines["left"].set_visible(False)


def _note_at_right(ax: Axes, row: int, note: str, **font: Any) -> None:
    ax.annotate(note, (1, row), (4, 0), ax.get_yaxis_transform(), "offset points", va="center", size=SMALL_SIZE, **font)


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


# One row's waterfall


class _Step(NamedTuple):
    """One bar: its words, its weight of evidence, and its color."""

    name: str
    weight: float
    color: str


@public_plot
def plot_explanation(
    model: Model, X: TableLike, row: int = 0, *, max_features: int = 12, ax: Axes | None = None, label: Any = None
) -> Axes:
    """Draw a waterfall of how one row gets from the base rate of a class to its predicted probability.

    Each bar is a feature's weight of evidence, as `bnens.explain` gives it. The axis is spaced in log odds, in which
    they add up to the whole way. The base rate is the model's probability of the class with no feature known.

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
    $returned_axes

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
    base, weights = float(evidence.base[0]), evidence.weights[0]

    steps = _feature_steps(fitted, one_row, position, weights, check_integer("max_features", max_features, 1))
    start = float(np.nan_to_num(base, posinf=CERTAIN, neginf=-CERTAIN))
    edges = start + np.cumsum([0.0, *(step.weight for step in steps)])

    names = ["Base rate", *(step.name for step in steps), "This row"]
    notes = [percent_text(expit(base)), *(_factor_note(step.weight) for step in steps), percent_text(expit(log_odds))]
    ax = axes_or_new(ax, widest(names) + _AXIS_INCHES + widest(notes) + 0.4, 0.25 * len(names) + 1.0)
    _draw_waterfall(ax, edges, [step.color for step in steps])
    _label_rows(ax, names, notes)
    _probability_axis(ax, edges)
    class_name = shortened(class_text(schema.target, schema.classes[position]), 26)
    ax.set_xlabel(f"probability of {class_name}")
    ax.set_title(f"Why {class_name} ({notes[-1]})" if label is None else f"Why {notes[-1]} for {class_name}")
    return ax


def _one_row(schema: Schema, X: TableLike, row: int) -> Table:
    if isinstance(X, pd.Series):
        X = X.to_frame().T
    table = align_to(schema, X)
    if check_integer("row", row, 0) >= table.n_rows:
        raise DataError(f"row is {row}, but the rows of X run from 0 to {table.n_rows - 1:,}.")
    return table.take(np.array([row]))


def _feature_steps(fitted: FittedModel, one_row: Table, position: int, weights: np.ndarray, most: int) -> list[_Step]:
    """The strongest features, and then the others as one."""
    order = np.argsort(-np.abs(weights), kind="stable")
    n_shown = min(most, int(np.count_nonzero(np.abs(weights) >= LEAST_WEIGHT)))
    named = [(_name(fitted, one_row, at, position, weights[at]), weights[at]) for at in order[:n_shown]]
    lesser = weights[order[n_shown:]]
    if lesser.any():
        named.append((counted(int(np.count_nonzero(lesser)), "other feature" if named else "feature"), lesser.sum()))
    return [_Step(name, weight, BLUE if weight > 0 else ORANGE) for name, weight in named]


def _name(fitted: FittedModel, one_row: Table, at: int, position: int, weight: float) -> str:
    """The feature `at` with its value. Of a text it gives only the words that did most for the class at `position`."""
    column, value = fitted.schema.columns[at], one_row.columns[at][:][0]
    if column.kind == "words":
        (phrase,) = word_phrases(fitted, one_row, column.name, position, np.array([weight]))
        return f"{shortened(column.name, 32)} {shortened(phrase, 52)}"
    is_missing = pd.api.types.is_scalar(value) and pd.isna(value)
    text = "(missing)" if is_missing else cell_text(column, value)
    return f"{shortened(column.name, 44)} = {shortened(text, 32)}"


def _factor_note(weight: float) -> str:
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
        _note_at_right(ax, row, note, weight=weight)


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

"""Which model is better: held-out scores on one data set, and mean ranks over several."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bnens._basics.arguments import check_choice
from bnens.evaluation import Ranking
from bnens.evaluation._metrics import DESCRIPTIONS
from bnens.evaluation._result import Evaluation, ranked_names
from bnens.exceptions import ParameterError
from bnens.plots._style import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    SMALL_SIZE,
    axes_or_new,
    legend_below,
    name_ticks,
    public_plot,
    shortened,
    widest,
)

_COLUMNS = ("elpd_loo", "se", "dse")
# How far a model's second bar lies below its first, in rows.
_OFFSET = 0.28

# The space between two groups' bars, in rows of models.
_BAR_SPACING = 0.4
_RANK_LABEL: dict[str, Any] = {"ha": "right", "va": "center", "size": SMALL_SIZE, "color": INK}


@public_plot
def plot_comparison(result: pd.DataFrame | Evaluation, *, ax: Axes | None = None, metric: str | None = None) -> Axes:
    """Draw each model's held-out score, with its uncertainty and that of its difference from the best.

    Models are scored on the same rows, so it is the second bar that says whether a model is clearly behind.

    Parameters
    ----------
    result : DataFrame or Evaluation
        The table from `bnens.bayes.compare`, whose bars are standard errors, or the result of
        `bnens.evaluation.compare_models`, whose bars are its intervals.
    $ax
    metric : str, default=None
        The metric to draw of an Evaluation. By default it is the one that chose its best model.

    Returns
    -------
    $returned_axes

    See Also
    --------
    plot_ranks : Compares models over several data sets.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> result = bnens.evaluation.compare_models(["nb", "gaussian_nb"], X, y, cv=3)
    >>> ax = bnens.plots.plot_comparison(result, metric="log_loss")
    >>> ax.get_xlabel()
    'log loss; lower is better'
    """
    if isinstance(result, Evaluation):
        return _plot_evaluation(result, result.metric if metric is None else metric, ax)
    if metric is not None:
        raise ParameterError("`metric` chooses among those of an Evaluation. Leave it out for bayes.compare's table.")
    if not isinstance(result, pd.DataFrame) or result.empty or not set(_COLUMNS) <= set(result.columns):
        raise ParameterError(
            "`result` must come from bayes.compare, with the columns elpd_loo, se and dse, or be an Evaluation."
        )
    result = result.sort_values("elpd_loo", ascending=False, kind="stable")
    finite = result[np.isfinite(result["elpd_loo"].to_numpy(dtype=float))]
    scores, errors, difference_errors = (finite[column].to_numpy(dtype=float) for column in _COLUMNS)
    ax = _draw_scores(ax, result.index, scores, errors, difference_errors[1:], "± standard error")
    for row in range(len(finite), len(result)):
        where = ax.get_yaxis_transform()
        ax.text(0.01, row, "calls a held-out row impossible", transform=where, va="center", color=MUTED)
    ax.set_xlabel("sum of log p(class | features); higher is better")
    return ax


def _plot_evaluation(result: Evaluation, metric: str, ax: Axes | None) -> Axes:
    check_choice("metric", metric, result.comparisons["metric"].unique().tolist())
    order = ranked_names(result.summary, metric)
    scores, lows, highs = result.summary.loc[order, [metric, f"{metric}_low", f"{metric}_high"]].to_numpy().T
    if np.isnan(scores).all():
        raise ParameterError(f"No fold of this Evaluation has a value of {metric!r}. Choose another `metric`.")
    tests = result.comparisons[result.comparisons["metric"] == metric]
    margins = {frozenset((test.model, test.other)): (test.high - test.low) / 2 for test in tests.itertuples()}
    behind = [margins[frozenset((order[0], name))] for name in order[1:]]
    ax = _draw_scores(ax, order, scores, np.abs([scores - lows, highs - scores]), behind, "interval")
    description = DESCRIPTIONS[metric]
    ax.set_xlabel(f"{description.words}; {'higher' if description.higher_is_better else 'lower'} is better")
    return ax


def _draw_scores(ax: Axes | None, models: Any, scores: np.ndarray, bars: Any, behind: Any, bar_name: str) -> Axes:
    """A row for each model, the best first. `bars` are those of the scores, and `behind` those of the differences."""
    names = [shortened(name) for name in models]
    ax = axes_or_new(ax, 4.8 + widest(names), 1.7 + 0.42 * len(names))
    rows = np.arange(len(scores))
    legend = {bar_name: ax.errorbar(scores, rows, xerr=bars, fmt="o", color=BLUE)}
    if len(behind):
        differences = ax.errorbar(scores[1:], rows[1:] + _OFFSET, xerr=behind, fmt="^", color=ORANGE, markersize=5)
        legend[f"{bar_name} of the difference from the best"] = differences
        ax.axvline(scores[0], color=MUTED, linestyle="--", linewidth=0.8, zorder=1)
    name_ticks(ax.yaxis, names)
    ax.xaxis.set_major_locator(MaxNLocator(6))
    ax.set(ylim=(len(names) - 0.4, -0.6), title="Models compared on held-out rows")
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y")
    legend_below(ax, legend, columns=2)
    return ax


@public_plot
def plot_ranks(result: Ranking, *, ax: Axes | None = None) -> Axes:
    """Draw a critical-difference plot: each model's mean rank, and bars that join those that cannot be told apart.

    Models are joined if their mean ranks are within Nemenyi's critical difference. If Friedman's test finds no
    difference at all, one bar joins every model.

    Parameters
    ----------
    result : Ranking
        From `bnens.evaluation.compare_datasets` or `bnens.evaluation.compare_scores`.
    $ax

    Returns
    -------
    $returned_axes

    See Also
    --------
    plot_comparison : Compares models on one data set.

    References
    ----------
    Demšar (2006). Statistical comparisons of classifiers over multiple data sets. Journal of Machine Learning
    Research 7.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> errors = pd.DataFrame({"nb": [0.20, 0.31, 0.12, 0.18], "tan": [0.15, 0.22, 0.13, 0.14]})
    >>> ax = bnens.plots.plot_ranks(bnens.evaluation.compare_scores(errors))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['tan', 'nb']
    """
    if not hasattr(result, "mean_ranks"):
        raise ParameterError(f"`result` must come from evaluation.compare_datasets, not be a {type(result).__name__}.")
    ranks = result.mean_ranks.to_numpy()
    names = [shortened(name) for name in result.mean_ranks.index]
    groups = _groups(result)
    rows = np.arange(len(ranks))
    top = -0.9 - _BAR_SPACING * len(groups)
    ax = axes_or_new(ax, 4.6 + widest(names), 1.6 + 0.26 * (len(ranks) - top))

    (dots,) = ax.plot(ranks, rows, "o", color=BLUE, zorder=3, clip_on=False)
    ax.vlines(ranks, top, rows, color=BLUE, linewidth=0.7, alpha=0.5)
    for rank, row in zip(ranks, rows, strict=True):
        ax.annotate(f"{rank:.2f}", (rank, row), (-6, 0), textcoords="offset points", **_RANK_LABEL)
    legend = {"mean rank": dots}
    for number, (first, last) in enumerate(groups):
        height = top + _BAR_SPACING * (number + 1)
        (bar,) = ax.plot(ranks[[first, last]], [height, height], color=ORANGE, linewidth=3.5, solid_capstyle="round")
        legend[f"not told apart at {100 * result.confidence:g}% confidence"] = bar

    margin = 0.12 * (len(ranks) - 1)
    ax.set(xlim=(1 - margin, len(ranks) + margin / 3), ylim=(len(ranks) - 0.4, top))
    ticks = MaxNLocator(10, integer=True).tick_values(1, len(ranks))
    ax.set_xticks([1, *ticks[(ticks > 1) & (ticks <= len(ranks))]])
    name_ticks(ax.yaxis, names)
    tests = f"Friedman's p = {result.friedman_p_value:.2g}, critical difference {result.critical_difference:.2f}"
    ax.set(title=f"Mean rank over {len(result.scores):,} data sets", xlabel=f"rank (1 is best)\n{tests}")
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y")
    legend_below(ax, legend, gap=42, columns=2)
    return ax


def _groups(result: Ranking) -> list[tuple[int, int]]:
    """The first and the last position of each longest run of two or more models that cannot be told apart."""
    ranks = result.mean_ranks.to_numpy()
    if result.friedman_p_value >= 1 - result.confidence:
        return [(0, len(ranks) - 1)]
    groups = []
    furthest = 0
    for first, rank in enumerate(ranks):
        last = int(np.flatnonzero(ranks - rank <= result.critical_difference)[-1])
        if last > max(first, furthest):
            groups.append((first, last))
            furthest = last
    return groups

"""The critical-difference plot of models' mean ranks over several data sets."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bnens.exceptions import ParameterError
from bnens.plots._docstrings import shared
from bnens.plots._style import (
    BLUE,
    INK,
    ORANGE,
    SMALL_SIZE,
    axes_or_new,
    legend_below,
    name_ticks,
    shortened,
    styled,
    widest,
)

if TYPE_CHECKING:
    from bnens.evaluation import Ranking

# The space between two groups' bars, in rows of models.
_BAR_SPACING = 0.4
_RANK_LABEL: dict[str, Any] = {"ha": "right", "va": "center", "size": SMALL_SIZE, "color": INK}


@styled()
@shared
def plot_ranks(result: "Ranking", *, ax: Axes | None = None) -> Axes:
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
    matplotlib.axes.Axes
        The axes that were drawn on. Save the picture with `ax.figure.savefig`.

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


def _groups(result: "Ranking") -> list[tuple[int, int]]:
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

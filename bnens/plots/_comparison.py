"""Models' held-out log probabilities, and how clearly each falls short of the best."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bnens.exceptions import ParameterError
from bnens.plots._style import BLUE, MUTED, ORANGE, axes_or_new, legend_below, name_ticks, shortened, styled, widest

_COLUMNS = ("elpd_loo", "se", "dse")
# How far a model's second bar lies below its first, in rows.
_OFFSET = 0.28


@styled()
def plot_comparison(result: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each model's held-out log probability, with its standard error and that of its difference from the best.

    Models are scored on the same rows, so it is the second bar that says whether a model is clearly behind.

    Parameters
    ----------
    result : the DataFrame from `bayes.compare`
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    if not isinstance(result, pd.DataFrame) or result.empty or not set(_COLUMNS) <= set(result.columns):
        raise ParameterError("`result` must come from bayes.compare, with the columns elpd_loo, se and dse.")
    result = result.sort_values("elpd_loo", ascending=False, kind="stable")
    scores, errors, difference_errors = (result[column].to_numpy(dtype=float) for column in _COLUMNS)
    names = [shortened(name) for name in result.index]
    ax = axes_or_new(ax, 4.8 + widest(names), 1.7 + 0.42 * len(names))

    is_finite = np.isfinite(scores)
    rows = np.flatnonzero(is_finite)
    behind = rows[1:]
    own = ax.errorbar(scores[rows], rows, xerr=errors[rows], fmt="o", color=BLUE)
    legend = {"± standard error": own}
    if len(behind):
        differences = ax.errorbar(
            scores[behind], behind + _OFFSET, xerr=difference_errors[behind], fmt="^", color=ORANGE, markersize=5
        )
        legend["± standard error of the difference from the best"] = differences
        ax.axvline(scores[0], color=MUTED, linestyle="--", linewidth=0.8, zorder=1)
    for row in np.flatnonzero(~is_finite):
        where = ax.get_yaxis_transform()
        ax.text(0.01, row, "calls a held-out row impossible", transform=where, va="center", color=MUTED)

    name_ticks(ax.yaxis, names)
    ax.xaxis.set_major_locator(MaxNLocator(6))
    ax.set(ylim=(len(names) - 0.4, -0.6), title="Models compared on held-out rows")
    ax.set_xlabel("sum of log p(class | features); higher is better")
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y")
    legend_below(ax, legend, columns=2)
    return ax

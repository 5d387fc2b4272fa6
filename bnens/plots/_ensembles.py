"""Why an ensemble works: its error by size, and how its members differ."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bnens._arguments import check_choice
from bnens._labels import as_column, class_positions, most_probable
from bnens.diversity import pairwise_matrix
from bnens.diversity._answers import Answers
from bnens.exceptions import DataError
from bnens.members import member_probabilities
from bnens.plots._style import BLUE, BLUES, MUTED, ORANGE, axes_or_new, legend_below, percent_ticks, styled

_MOST_BARS, _MOST_VECTOR_POINTS = 50, 3000


@styled()
def plot_ensemble_curve(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the error of the first members together, and of each alone, on rows that the model has not seen.

    An ensemble with no `staged_predict_proba`, such as scikit-learn's forests, is combined by the mean.
    """
    outputs, labels = member_probabilities(model, X), class_positions(as_column(y, "y"), model.classes_)
    if len(labels) != len(outputs):
        raise DataError(f"X has {len(outputs):,} rows but y has {len(labels):,}. They must match.")
    staged = (
        model.staged_predict_proba(X) if hasattr(model, "staged_predict_proba") else outputs.cumsum(1).swapaxes(0, 1)
    )
    together = [np.mean(most_probable(probabilities) != labels) for probabilities in staged]
    alone, sizes = (most_probable(outputs) != labels[:, None]).mean(axis=0), np.arange(1, outputs.shape[1] + 1)
    ax = axes_or_new(ax, 4.4, 3.8)
    keys = {
        "the ensemble": ax.plot(sizes, together, color=BLUE, linewidth=2, marker="o", markevery=[-1], zorder=3)[0],
        "each member alone": ax.scatter(sizes, alone, s=14, color=ORANGE, marker="s", linewidth=0),
    }
    if (baseline := 1 - np.bincount(labels).max() / len(labels)) < 1.5 * alone.max():
        keys["the majority class"] = ax.axhline(baseline, color=MUTED, linestyle="--", linewidth=1)
    ax.set(title="Error by ensemble size", xlabel="members", ylabel="error")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    percent_ticks(ax.yaxis)
    ax.grid(axis="y")
    legend_below(ax, keys, columns=2)
    return ax


@styled()
def plot_diversity(
    y_true: Any, predictions: Any, kind: str = "matrix", *, measure: str = "disagreement", ax: Axes | None = None
) -> Axes:
    """Draw how members differ, from their predicted labels (n_rows, n_members).

    Parameters
    ----------
    kind : "matrix", a `measure` of `diversity.pairwise_matrix` for each pair; "kappa_error", each pair's agreement
        against its mean error; or "difficulty", the share of rows by how many members are right
    """
    kind, answers = check_choice("kind", kind, ("matrix", "kappa_error", "difficulty")), Answers(y_true, predictions)
    if answers.n_members < 2:
        raise DataError("predictions has one member. Diversity needs two or more.")
    matrix = pairwise_matrix(y_true, answers, "kappa" if kind == "kappa_error" else measure)
    ax = axes_or_new(ax, 4.2, 3.5)
    if kind == "matrix":
        _draw_matrix(ax, matrix, measure)
    elif kind == "kappa_error":
        _draw_kappa_error(ax, matrix, 1 - np.diag(answers.both_right) / answers.n_rows)
    else:
        _draw_difficulty(ax, answers)
    return ax


def _draw_matrix(ax: Axes, matrix: np.ndarray, measure: str) -> None:
    image = ax.imshow(np.ma.masked_array(matrix, np.eye(len(matrix), dtype=bool)), cmap=BLUES, interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.04, 1)))
    ax.set(title=f"{measure.replace('_', ' ').capitalize()} of each pair", xlabel="member", ylabel="member")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True))
    ax.spines[:].set_visible(False)


def _draw_kappa_error(ax: Axes, kappa: np.ndarray, errors: np.ndarray) -> None:
    first, second = np.triu_indices(len(errors), 1)
    dots = {"s": 12, "color": BLUE, "linewidth": 0, "alpha": 0.9 if len(first) < 50 else 0.35}
    ax.scatter(
        kappa[first, second], (errors[first] + errors[second]) / 2, rasterized=len(first) > _MOST_VECTOR_POINTS, **dots
    )
    ax.set(title="Kappa and error of each pair", xlabel="kappa (lower is more diverse)", ylabel="mean error")
    ax.locator_params(nbins=6)
    percent_ticks(ax.yaxis)
    ax.grid()


def _draw_difficulty(ax: Axes, answers: Answers) -> None:
    step = -(-answers.n_members // _MOST_BARS)
    shares = np.bincount(np.round(answers.right * answers.n_members).astype(int) // step) / answers.n_rows
    right = (np.arange(len(shares)) * step + (step - 1) / 2) / answers.n_members
    ax.bar(right, shares, 0.85 * step / answers.n_members, color=np.where(right > 0.5, BLUE, ORANGE))
    ax.axvline(0.5, color=MUTED, linestyle="--", linewidth=1)
    margin = step / answers.n_members
    ax.set(title="Difficulty of the rows", xlabel="members that are right", ylabel="rows", xlim=(-margin, 1 + margin))
    ax.set_xticks(np.linspace(0, 1, 5))
    percent_ticks(ax.xaxis, ax.yaxis)
    ax.grid(axis="y")

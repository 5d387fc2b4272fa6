"""Why an ensemble works: its error by size, and how its members differ in their answers and in their graphs."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats

from bnens._basics.arguments import Classifier, ColumnLike, TableLike, check_choice
from bnens._basics.labels import as_column, class_positions
from bnens._estimators.access import fitted_model
from bnens._estimators.base import TableClassifier, decide
from bnens.diversity import pairwise_matrix, structural_matrix
from bnens.diversity._predictions import EncodedPredictions
from bnens.exceptions import DataError, ParameterError
from bnens.members import member_predictions, member_probabilities
from bnens.plots._style import (
    BLUE,
    BLUES,
    GREEN,
    MUTED,
    ORANGE,
    QUIET,
    axes_or_new,
    legend_below,
    percent_ticks,
    public_plot,
)

_MOST_BARS = 50
# More dots than this are drawn as pixels, or an SVG file would be heavy.
_MOST_VECTOR_POINTS = 3000

_AXIS_LABELS = {
    "shd": "structural Hamming distance (arcs)",
    "skeleton": "distance between skeletons (arcs)",
    "features": "features that only one of the two uses",
}
_MOST_MEANS = 12


@public_plot
def plot_ensemble_curve(model: Classifier, X: TableLike, y: ColumnLike, *, ax: Axes | None = None) -> Axes:
    """Draw an ensemble's error as members are added, and each member's error alone.

    Where the curve flattens, more members add little. Its distance below the members' dots is what combining gains.

    Parameters
    ----------
    model : fitted ensemble
        One with no `staged_predict_proba`, such as scikit-learn's forests, is combined by the mean. So are a
        boosted forest's counted networks. Its last member is the boosted tables, with which the curve ends at the
        model's own error.
    X : table of shape (n_rows, n_features)
        Rows that the model has not seen.
    y : array-like of shape (n_rows,)
        Their labels.
    $ax

    Returns
    -------
    $returned_axes

    See Also
    --------
    plot_diversity : How the members differ.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.SubspaceADEClassifier(10, random_state=0).fit(X[::2], y[::2])
    >>> ax = bnens.plots.plot_ensemble_curve(model, X[1::2], y[1::2])
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('members', 'error')
    """
    outputs = member_probabilities(model, X)
    labels = class_positions(as_column(y, "y"), model.classes_)
    if len(labels) != len(outputs):
        raise DataError(f"X has {len(outputs):,} rows but y has {len(labels):,}. They must match.")
    is_boosted = isinstance(model, TableClassifier) and fitted_model(model).adds_potentials and outputs.shape[1] > 1
    if hasattr(model, "staged_predict_proba"):
        stages = model.staged_predict_proba(X)
    else:
        totals = outputs.cumsum(axis=1).swapaxes(0, 1)
        stages = (total / size for size, total in enumerate(totals, start=1))
    ensemble_errors = [np.mean(decide(model, stage) != labels) for stage in stages]
    if is_boosted:  # the tables are added to the networks' log probabilities, and not averaged with them
        ensemble_errors[-1] = np.mean(decide(model, model.predict_proba(X)) != labels)
    member_errors = (decide(model, outputs) != labels[:, None]).mean(axis=0)
    baseline_error = 1 - np.bincount(labels).max() / len(labels)
    sizes = np.arange(1, len(member_errors) + 1)

    ax = axes_or_new(ax, 4.4, 3.8)
    (curve,) = ax.plot(sizes, ensemble_errors, color=BLUE, linewidth=2, marker="o", markevery=[-1], zorder=3)
    alone = slice(-1 if is_boosted else None)  # a correction is no classifier, so its error alone says nothing
    dots = ax.scatter(sizes[alone], member_errors[alone], s=14, color=ORANGE, marker="s", linewidth=0)
    legend = {"the ensemble": curve, "each member alone": dots}
    if is_boosted:
        (legend["with the boosted tables"],) = ax.plot(sizes[-1], ensemble_errors[-1], "D", color=GREEN, zorder=4)
    if baseline_error < 1.5 * member_errors[alone].max():  # further up, it would squash the curve
        legend["the majority class"] = ax.axhline(baseline_error, color=MUTED, linestyle="--", linewidth=1)
    ax.set(title="Error by ensemble size", xlabel="members", ylabel="error")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    percent_ticks(ax.yaxis)
    ax.grid(axis="y")
    legend_below(ax, legend, columns=2)
    return ax


@public_plot
def plot_diversity(
    y_true: ColumnLike, predictions: Any, kind: str = "matrix", *, measure: str = "disagreement", ax: Axes | None = None
) -> Axes:
    """Draw how the members of any ensemble differ, from their predicted labels.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels, best of rows that the members did not learn from.
    predictions : array-like of shape (n_rows, n_members)
        The predicted labels of two or more members, as `bnens.members.member_predictions` gives them.
    kind : {"matrix", "kappa_error", "difficulty"}, default="matrix"
        The picture to draw:

        - "matrix": a heat map of `measure` for each pair of members
        - "kappa_error": each pair's agreement against its mean error. Diverse and accurate pairs lie at the lower left
        - "difficulty": the share of rows by how many members are right. Members that are alike fill the two ends
    measure : {"q_statistic", "correlation", "disagreement", "double_fault", "kappa"}, default="disagreement"
        What the matrix shows; see `bnens.diversity.pairwise_matrix`.
    $ax

    Returns
    -------
    $returned_axes

    See Also
    --------
    bnens.diversity.summary : Every measure of diversity as a number.
    plot_structural_diversity : Sets disagreement against the distance between the members' graphs.

    References
    ----------
    Margineantu and Dietterich (1997). Pruning adaptive boosting. International Conference on Machine Learning.

    Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
    ensemble accuracy. Machine Learning 51.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.SubspaceADEClassifier(10, random_state=0).fit(X[::2], y[::2])
    >>> predictions = bnens.members.member_predictions(model, X[1::2])
    >>> ax = bnens.plots.plot_diversity(y[1::2], predictions, "kappa_error")
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('kappa (lower is more diverse)', 'mean error')
    """
    kind = check_choice("kind", kind, ("matrix", "kappa_error", "difficulty"))
    encoded = EncodedPredictions(y_true, predictions)
    if encoded.n_members < 2:
        raise DataError("predictions has one member. Diversity needs two or more.")
    matrix = pairwise_matrix(y_true, encoded, "kappa" if kind == "kappa_error" else measure)
    ax = axes_or_new(ax, 4.2, 3.5)
    if kind == "matrix":
        _draw_matrix(ax, matrix, measure)
    elif kind == "kappa_error":
        member_errors = 1 - np.diag(encoded.both_right) / encoded.n_rows
        _draw_kappa_error(ax, matrix, member_errors)
    else:
        _draw_difficulty(ax, encoded)
    return ax


def _draw_matrix(ax: Axes, matrix: np.ndarray, measure: str) -> None:
    off_diagonal = np.ma.masked_array(matrix, mask=np.eye(len(matrix), dtype=bool))
    colors = BLUES.with_extremes(bad=QUIET)  # a white diagonal would look like the lowest pair
    image = ax.imshow(off_diagonal, cmap=colors, interpolation="nearest")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.04, 1)))
    ax.set(title=f"{measure.replace('_', ' ').capitalize()} of each pair", xlabel="member", ylabel="member")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True))
    ax.spines[:].set_visible(False)


def _draw_kappa_error(ax: Axes, kappa: np.ndarray, member_errors: np.ndarray) -> None:
    first, second = np.triu_indices(len(member_errors), 1)
    mean_errors = (member_errors[first] + member_errors[second]) / 2
    opacity = 0.9 if len(first) < 50 else 0.35
    rasterized = len(first) > _MOST_VECTOR_POINTS
    ax.scatter(kappa[first, second], mean_errors, s=12, color=BLUE, linewidth=0, alpha=opacity, rasterized=rasterized)
    ax.set(title="Kappa and error of each pair", xlabel="kappa (lower is more diverse)", ylabel="mean error")
    ax.locator_params(nbins=6)
    percent_ticks(ax.yaxis)
    ax.grid()


def _draw_difficulty(ax: Axes, encoded: EncodedPredictions) -> None:
    """A histogram of the rows by the proportion of members that are right on them."""
    members_per_bar = math.ceil(encoded.n_members / _MOST_BARS)
    bar_width = members_per_bar / encoded.n_members
    n_right = np.round(encoded.share_right * encoded.n_members).astype(int)
    heights = np.bincount(n_right // members_per_bar) / encoded.n_rows
    centers = (np.arange(len(heights)) * members_per_bar + (members_per_bar - 1) / 2) / encoded.n_members
    ax.bar(centers, heights, 0.85 * bar_width, color=np.where(centers > 0.5, BLUE, ORANGE))
    ax.axvline(0.5, color=MUTED, linestyle="--", linewidth=1)
    ax.set(title="Difficulty of the rows", xlabel="members that are right", ylabel="rows")
    ax.set_xlim(-bar_width, 1 + bar_width)
    ax.set_xticks(np.linspace(0, 1, 5))
    percent_ticks(ax.xaxis, ax.yaxis)
    ax.grid(axis="y")


@public_plot
def plot_structural_diversity(
    model: Classifier, X: TableLike, y: ColumnLike, *, measure: str = "shd", ax: Axes | None = None
) -> Axes:
    """Draw, for each pair of members, the distance between their graphs against their disagreement.

    Disagreement is the share of rows on which just one of the two members is right. A line joins its means by distance.
    If it rises, members that differ in structure also err on different rows.

    Parameters
    ----------
    model : fitted ensemble of Bayesian networks
        It needs two members or more.
    X : table of shape (n_rows, n_features)
        Rows that the model has not seen.
    y : array-like of shape (n_rows,)
        Their labels.
    measure : {"shd", "skeleton", "features"}, default="shd"
        The distance between two graphs; see `bnens.diversity.structural_matrix`.
    $ax

    Returns
    -------
    $returned_axes

    See Also
    --------
    plot_diversity : How the members' answers differ, for any ensemble.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.SubspaceADEClassifier(10, random_state=0).fit(X[::2], y[::2])
    >>> ax = bnens.plots.plot_structural_diversity(model, X[1::2], y[1::2])
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('structural Hamming distance (arcs)', 'disagreement')
    """
    matrix = structural_matrix(model, measure)
    if len(matrix) < 2:
        raise ParameterError(f"This {type(model).__name__} is one member. Fit an ensemble, such as forest or irsade.")
    pairs = np.triu_indices(len(matrix), 1)
    distances = matrix[pairs]
    disagreements = pairwise_matrix(y, member_predictions(model, X))[pairs]

    ax = axes_or_new(ax, 4.4, 3.8)
    opacity = 0.9 if len(distances) < 50 else 0.3
    rasterized = len(distances) > _MOST_VECTOR_POINTS
    dots = ax.scatter(distances, disagreements, s=12, color=BLUE, linewidth=0, alpha=opacity, rasterized=rasterized)
    means = _means_by_distance(distances, disagreements)
    (line,) = ax.plot(means["distance"], means["disagreement"], color=ORANGE, marker="s", markersize=4)
    ax.set(title="Structure and disagreement", xlabel=_AXIS_LABELS[measure], ylabel="disagreement")
    ax.update_datalim([(0, 0), (1, 0.01)])  # identical members would lie at the origin
    ax.autoscale_view()
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    percent_ticks(ax.yaxis)
    ax.grid()
    mean_label = "mean"
    if np.ptp(distances) > 0 and np.ptp(disagreements) > 0:
        mean_label += f" (rank correlation {stats.spearmanr(distances, disagreements).statistic:z.2f})"
    legend_below(ax, {"a pair of members": dots, mean_label: line}, columns=2)
    return ax


def _means_by_distance(distances: np.ndarray, disagreements: np.ndarray) -> pd.DataFrame:
    """The mean at each distance; or, if there are many distances, in groups of about equally many pairs."""
    pairs = pd.DataFrame({"distance": distances, "disagreement": disagreements})
    groups = distances
    if len(np.unique(distances)) > _MOST_MEANS:
        groups = stats.rankdata(distances) * _MOST_MEANS // (len(distances) + 1)
    return pairs.groupby(groups).mean()

"""Whether members that differ in their graphs also differ in their answers."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats

from bnens._basics.types import Classifier, ColumnLike, TableLike
from bnens.diversity import pairwise_matrix, structural_matrix
from bnens.exceptions import ParameterError
from bnens.members import member_predictions
from bnens.plots._docstrings import shared
from bnens.plots._style import BLUE, ORANGE, axes_or_new, legend_below, percent_ticks, styled

_AXIS_LABELS = {
    "shd": "structural Hamming distance (arcs)",
    "skeleton": "distance between skeletons (arcs)",
    "features": "features that only one of the two uses",
}
_MOST_MEANS = 12
_MOST_VECTOR_POINTS = 3000


@styled()
@shared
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
    matplotlib.axes.Axes
        The axes that were drawn on. Save the picture with `ax.figure.savefig`.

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

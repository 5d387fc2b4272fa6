"""What structural diversity buys: the terms of an ensemble's log loss at each amount that it tried."""

from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from bnens._basics.arguments import Classifier
from bnens._estimators.access import without_rule
from bnens._estimators.any_classifier import last_step
from bnens._estimators.diverse import DiverseNetworksClassifier
from bnens.exceptions import ParameterError
from bnens.plots._style import MUTED, SERIES, axes_or_new, legend_below, public_plot


@public_plot
def plot_diversity_path(model: Classifier, *, ax: Axes | None = None) -> Axes:
    """Draw how bias, variance, diversity and log loss change as an ensemble's graphs move apart.

    The log loss of the members' geometric mean is bias + variance - diversity. So structural diversity pays for as
    long as the diversity rises faster than the bias and the variance together. Each line is the change from equal
    graphs, and the legend has the value that it starts from.

    Parameters
    ----------
    model : fitted DiverseNetworksClassifier
        With ``diversity="auto"``, whose ``path_`` is drawn. A pipeline or a grid search is opened.
    $ax

    Returns
    -------
    $returned_axes

    See Also
    --------
    plot_structural_diversity : Whether members whose graphs differ also answer differently.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.DiverseNetworksClassifier(5, random_state=0).fit(X, y)
    >>> bnens.plots.plot_diversity_path(model).get_xlabel()
    'structural diversity'
    """
    inner = without_rule(last_step(model))
    if not isinstance(inner, DiverseNetworksClassifier):
        raise ParameterError(
            f"A {type(inner).__name__} has no path of diversities to draw. Fit the model diverse_networks."
        )
    check_is_fitted(inner)
    if inner.path_.empty:
        raise ParameterError(
            'This model was given its diversity, so it tried no other. Fit it with diversity="auto" to draw the path.'
        )
    path = inner.path_.set_index("structural_diversity")
    rule = inner.combiner if isinstance(inner.combiner, str) else "your combiner"
    labels = {
        "bias": "bias",
        "variance": "variance",
        "diversity": "diversity",
        "log_loss": "log loss, geometric mean",
        "combined_loss": f"log loss, {rule}, all rows",
    }
    ax = axes_or_new(ax, 5.4, 4.2)
    ax.axhline(0, color=MUTED, linewidth=0.8)
    legend = {}
    for (column, label), (color, marker) in zip(labels.items(), SERIES, strict=False):
        values = path[column].to_numpy()
        width = 2.4 if column.endswith("loss") else 1.2
        (line,) = ax.plot(path.index, values - values[0], color=color, marker=marker, markersize=4, linewidth=width)
        legend[f"{label} (from {values[0]:.3f})"] = line
    legend[f"chosen: {inner.diversity_:.2f}"] = ax.axvline(inner.diversity_, color=MUTED, linestyle="--", linewidth=1)
    ax.set(title="What structural diversity buys", xlabel="structural diversity", xlim=(-0.03, 1.03))
    ax.set_ylabel("change from equal graphs (nats)")
    ax.grid(axis="y")
    legend_below(ax, legend, gap=36, columns=2)
    return ax

"""Distances between the graphs of an ensemble's members."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import optimize, sparse

from bnens._basics.arguments import Classifier, check_choice
from bnens._core.networks.network import FittedNetwork
from bnens._estimators.access import fitted_network_model
from bnens._estimators.any_classifier import last_step
from bnens.interop._graphs import used_arcs

# What each measure counts.
MEANINGS = {
    "shd": "arcs to add, remove or reverse",
    "skeleton": "arcs to add or remove, whatever their direction",
    "features": "features that only one of the two uses",
}


def structural_matrix(model: Classifier, measure: str = "shd") -> np.ndarray:
    """The distance between the graphs of every two members. Higher is more diverse, and it needs no data.

    The graphs are those that `bnens.plots.plot_structure` draws: they have the arcs from the class, and leave out a
    feature with a single bin or level.

    A member may hold several networks, as an ADE holds three. The networks of two such members are paired one to one
    so that the pairs are as close as they can be, and the distance is the mean over those pairs. If their numbers
    differ, each member's weight is spread evenly over its networks, and the distance is the earth mover's.

    Parameters
    ----------
    model : fitted ensemble of Bayesian networks
        A pipeline or a grid search is opened. AODE and single networks are one member. The last member of a boosted
        forest is all its boosted tables, each a small network.
    measure : {"shd", "skeleton", "features"}, default="shd"
        What is counted between two graphs:

        - "shd": the structural Hamming distance, which is the number of arcs to add, remove or reverse
        - "skeleton": the number of arcs to add or remove, whatever their direction
        - "features": the number of features that only one of the two uses

    Returns
    -------
    ndarray of shape (n_members, n_members)
        From 0, for equal graphs, to the number of arcs or features of the two together. It is symmetric, with zeros on
        the diagonal, and in the order of `bnens.members.member_predictions`.

    See Also
    --------
    pairwise_matrix : How the members' answers differ.
    bnens.plots.plot_structural_diversity : Draws the one against the other.

    References
    ----------
    Tsamardinos, Brown and Aliferis (2006). The max-min hill-climbing Bayesian network structure learning algorithm.
    Machine Learning 65.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.SubspaceADEClassifier(3, random_state=0).fit(X, y)
    >>> bnens.diversity.structural_matrix(model, "features").tolist()
    [[0.0, 6.0, 4.0], [6.0, 0.0, 6.0], [4.0, 6.0, 0.0]]
    """
    measure = check_choice("measure", measure, tuple(MEANINGS))
    fitted = fitted_network_model(last_step(model))
    parts = _indicator_matrix([_graph_parts(network, measure) for network in fitted.networks])
    n_parts = parts.sum(axis=1)
    boundaries = np.cumsum([0, *(len(member.networks) for member in fitted.members)])
    spans = [slice(start, stop) for start, stop in pairwise(boundaries)]

    matrix = np.zeros((len(spans), len(spans)))
    for first, own in enumerate(spans):
        n_shared = (parts[own] @ parts.T).toarray()
        distances = n_parts[own, None] + n_parts - 2 * n_shared
        for second in range(first + 1, len(spans)):
            matrix[first, second] = _earth_movers_distance(distances[:, spans[second]])
    if measure == "shd":
        matrix /= 2  # see _graph_parts
    return matrix + matrix.T


def structural_summary(model: Classifier) -> pd.DataFrame:
    """A row for each measure: its mean, smallest and largest value over the pairs of two or more members."""
    rows = []
    for measure, meaning in MEANINGS.items():
        matrix = structural_matrix(model, measure)
        pairs = matrix[np.triu_indices(len(matrix), 1)]
        rows.append((measure, pairs.mean(), pairs.min(), pairs.max(), meaning))
    return pd.DataFrame(rows, columns=["measure", "mean", "smallest", "largest", "meaning"])


def _graph_parts(network: FittedNetwork, measure: str) -> set[Hashable]:
    """The parts of a graph, such that the measure counts those that only one of two graphs has.

    For "shd" an arc is two parts, one with its direction and one without. Adding, removing or reversing it then
    changes exactly two parts, so the count is twice the distance.
    """
    # A nested model may have another name for the class, so None stands for it.
    arcs = [(None if parent == network.target else parent, child) for parent, child in used_arcs(network)]
    if measure == "features":
        return {name for arc in arcs for name in arc if name is not None}
    parts: set[Hashable] = {frozenset(arc) for arc in arcs}
    if measure == "shd":
        parts.update(arcs)
    return parts


def _indicator_matrix(sets: Sequence[set[Hashable]]) -> sparse.csr_array:
    """A row for each set and a column for each distinct item, with 1 where the set has the item."""
    column_of: dict[Hashable, int] = {}
    columns = [column_of.setdefault(item, len(column_of)) for items in sets for item in items]
    row_starts = np.cumsum([0, *map(len, sets)])
    return sparse.csr_array((np.ones(len(columns)), columns, row_starts), shape=(len(sets), max(len(column_of), 1)))


def _earth_movers_distance(distances: np.ndarray) -> float:
    """The least mean distance over which equal weights on the rows can be moved to equal weights on the columns."""
    n_rows, n_columns = distances.shape
    if n_rows == 1 or n_columns == 1:
        return float(distances.mean())
    if n_rows == n_columns:
        return float(distances[optimize.linear_sum_assignment(distances)].mean())
    row_sums = sparse.kron(sparse.eye(n_rows), np.ones((1, n_columns)))
    column_sums = sparse.kron(np.ones((1, n_rows)), sparse.eye(n_columns))
    # The weights are scaled to whole numbers, so that the best plan is whole too.
    weights = np.repeat([n_columns, n_rows], [n_rows, n_columns])
    plan = optimize.linprog(distances.ravel(), A_eq=sparse.vstack([row_sums, column_sums]), b_eq=weights)
    return float(plan.fun) / distances.size

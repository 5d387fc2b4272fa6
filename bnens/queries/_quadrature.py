"""Integrals over one Gaussian feature, whose density at any value the core gives exactly.

Given some cells, that density is a mixture with a part for each state of the unknown discrete ones, too many to list.
So it is integrated by adaptive Gauss-Legendre quadrature, in panels of t, where value = center + scale * sinh(t).
The core also gives what the integral must come to, which shows whether a narrow peak was missed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy.optimize import brentq

from bnens._core.counts.counts import split_kinds
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import feature_cells
from bnens._core.networks.mixture import JointMixture
from bnens._core.networks.network import FittedNetwork
from bnens.exceptions import DataError

_N_NODES = 20
_NODES, _WEIGHTS = legendre.leggauss(_N_NODES)
# Turns the values at a panel's nodes into the coefficients of the Legendre series through them.
_TO_SERIES = np.linalg.inv(legendre.legvander(_NODES, _N_NODES - 1))
_FIRST_EDGES = np.concatenate([[-20.0, -12.0, -8.0, -5.0], np.linspace(-3, 3, 13), [5.0, 8.0, 12.0, 20.0]])
# Both are shares of the whole probability: the error of one panel, and that of their sum.
_PANEL_TOLERANCE = 1e-11
_TOTAL_TOLERANCE = 1e-8
_MOST_PANELS = 5000
_MOST_ROUNDS = 30


@dataclass(frozen=True)
class Quadrature:
    """The distribution of a Gaussian feature and the class, as probabilities of nodes.

    Attributes
    ----------
    edges : (n_panels + 1,), in t
    masses : (n_panels, n_nodes, n_classes), with a sum of one
    """

    center: float
    scale: float
    edges: np.ndarray
    masses: np.ndarray

    def mean_and_deviation(self) -> tuple[float, float]:
        standard, masses = np.sinh(_nodes(self.edges)), self.masses.sum(axis=2)
        mean = (masses * standard).sum()
        variance = (masses * (standard - mean) ** 2).sum()
        return float(self.center + self.scale * mean), float(self.scale * np.sqrt(variance))

    def quantile(self, share: float) -> float:
        masses = self.masses.sum(axis=2)
        cumulative = masses.sum(axis=1).cumsum()
        panel = int(np.searchsorted(cumulative, share))
        integral = legendre.Legendre(_TO_SERIES @ (masses[panel] / _WEIGHTS)).integ(lbnd=-1)
        rest = share - (cumulative[panel] - masses[panel].sum())
        rest = np.clip(rest, integral(-1.0), integral(1.0))  # rounding may put it just outside the panel
        position = brentq(lambda point: integral(point) - rest, -1.0, 1.0)
        low, high = self.edges[panel : panel + 2]
        return float(self.center + self.scale * np.sinh(low + (high - low) * (position + 1) / 2))


def integrate(joint: JointMixture, row: Encoded, name: str, classes: slice = slice(None)) -> Quadrature:
    """Over the feature `name`, which is hidden in the one `row`, within these `classes`."""
    center, scale = _rough_place(joint.networks[0], row, name)
    log_total = np.logaddexp.reduce(joint.log_joint(row)[0, classes])
    # A predictive density serves only where the parents are known, so the total is not that of the hidden row.
    is_total_known = not any(network.parameters.predictives for network in joint.networks)
    edges = _FIRST_EDGES
    for _ in range(_MOST_ROUNDS):
        nodes = _nodes(edges)
        rows = row.take(np.zeros(nodes.size, dtype=np.intp))
        feature_cells(joint.schema, rows, name)[:] = center + scale * np.sinh(nodes.ravel())
        logs = joint.log_joint(rows)[:, classes].reshape(*nodes.shape, -1)
        logs += np.log(scale * np.cosh(nodes) * np.diff(edges)[:, None] / 2)[..., None]
        largest = logs.max()
        heights = np.exp(logs - largest)
        masses = heights * _WEIGHTS[:, None]
        total = masses.sum()

        last_terms = np.einsum("tn,pnk->ptk", _TO_SERIES[-2:], heights)
        to_split = np.abs(last_terms).sum(axis=(1, 2)) > _PANEL_TOLERANCE * total
        if not to_split.any():
            if not is_total_known or abs(largest + np.log(total) - log_total) < _TOTAL_TOLERANCE:
                return Quadrature(center, scale, edges, masses / total)
            to_split[:] = True
        middles = (edges[:-1] + edges[1:]) / 2
        edges = np.sort(np.concatenate([edges, middles[to_split]]))
        if len(edges) > _MOST_PANELS:
            break
    raise DataError(
        f"The distribution of {name!r} cannot be computed accurately, as the given values lie too far from any that "
        "the model was fitted on. Check their units."
    )


def _nodes(edges: np.ndarray) -> np.ndarray:
    """(n_panels, n_nodes), in t."""
    return edges[:-1, None] + np.diff(edges)[:, None] * (_NODES + 1) / 2


def _rough_place(network: FittedNetwork, row: Encoded, name: str) -> tuple[float, float]:
    """About where a feature lies, given its ancestors' values, and how widely. It only decides where to look first."""
    centers: dict[str, float] = {}
    variances: dict[str, float] = {}
    for feature, (intercept, slopes, variance) in network.parameters.regressions.items():
        (value,) = feature_cells(network.schema, row, feature)
        if not np.isnan(value):
            centers[feature], variances[feature] = value, 0.0
            continue
        _, parents = split_kinds(network.schema, network.structure.parents[feature])
        means = intercept + slopes @ np.array([centers[parent] for parent in parents])
        spreads = variance + slopes**2 @ np.array([variances[parent] for parent in parents])
        centers[feature], variances[feature] = means.mean(), means.var() + spreads.mean()
    return float(centers[name]), float(np.sqrt(variances[name]))

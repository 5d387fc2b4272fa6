"""The distribution of Gaussian values that a row lacks, given the rest of the row.

Given the class and all discrete parents, the missing numbers are jointly normal. That gives their draws and, summed
over the unknown states, their means.

Without those states one feature's density is a mixture with a part for each, too many to list. But the network gives
it exactly at any value. So quantiles come from adaptive Gauss-Legendre quadrature, in panels of t, where
value = center + scale * sinh(t). The network also gives what the integral must come to, which shows a missed peak.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.polynomial import legendre
from scipy.optimize import brentq

from bnens._core.counts.counts import Key, Scope, split_by_states
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import feature_cells
from bnens._core.families.categorical.states import in_every_state, runs_of, sum_out_class
from bnens._core.families.gaussian.missing_groups import linear_residuals
from bnens._core.families.gaussian.posterior import Regression
from bnens.exceptions import DataError

if TYPE_CHECKING:
    from bnens._core.networks.network import FittedNetwork, JointMixture


_QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)
_N_NODES = 20
_NODES, _WEIGHTS = legendre.leggauss(_N_NODES)
# Turns the values at a panel's nodes into the coefficients of the Legendre series through them.
_TO_SERIES = np.linalg.inv(legendre.legvander(_NODES, _N_NODES - 1))
_FIRST_EDGES = np.concatenate([[-20.0, -12.0, -8.0, -5.0], np.linspace(-3, 3, 13), [5.0, 8.0, 12.0, 20.0]])
# Both are fractions of the whole probability: the error of one panel, and that of their sum.
_PANEL_TOLERANCE = 1e-11
_TOTAL_TOLERANCE = 1e-8
_MOST_PANELS = 5000
_MOST_ROUNDS = 30


def conditional_normal(
    network: FittedNetwork, rows: Encoded, labels: np.ndarray, unknown: Scope, scopes: Sequence[Scope]
) -> tuple[np.ndarray, np.ndarray]:
    """The normal distribution of some `unknown` numbers, from the regressions of `scopes`.

    Every other value in those is known. Each regression's residual is standard normal and linear in the unknown
    numbers, so their mean is the solution of a least squares problem.

    Returns
    -------
    mean : (n_rows, n_unknown)
    root : (n_rows, n_unknown, n_unknown), a triangle such that `root.T @ root` is the precision
    """
    values = {name: feature_cells(network.schema, rows, name) for scope in scopes for name in scope}
    matrix, known, _ = linear_residuals(network.schema, network.parameters, scopes, unknown, labels, values)
    basis, root = np.linalg.qr(matrix)
    return np.linalg.solve(root, -np.einsum("nij,ni->nj", basis, known)[..., None])[..., 0], root


def draw_numbers(
    network: FittedNetwork,
    rows: Encoded,
    labels: np.ndarray,
    names: Scope,
    informed: Scope,
    random: np.random.Generator,
) -> None:
    """Draw the features `names` into `rows` together, from the regressions of the `informed` features."""
    scopes = _scopes_with(network, names, informed)
    for run in runs_of(network.schema, len(rows), [], len(scopes) * len(names)):
        mean, root = conditional_normal(network, rows.take(run), labels[run], names, scopes)
        noise = np.linalg.solve(root, random.standard_normal((*mean.shape, 1)))[..., 0]
        for name, values in zip(names, (mean + noise).T, strict=True):
            feature_cells(network.schema, rows, name)[run] = values


def expected_values(joint: JointMixture, rows: Encoded, name: str) -> np.ndarray:
    """Each row's mean of a feature: its normal means, weighed by P(network, class, missing discrete parents | row)."""
    schema, n_classes = joint.schema, len(joint.schema.classes)
    log_evidence = sum_out_class(joint.log_joint(rows))
    total = np.zeros(len(rows))
    for network, weight in zip(joint.networks, joint.weights, strict=True):
        for (discrete, numbers), members in _rows_by_ties(network, rows, name).items():
            scopes = _scopes_with(network, numbers, network.structure.features)
            for run in runs_of(schema, len(members), discrete, len(scopes) * len(numbers)):
                own = np.array(members[run])
                copies = in_every_state(schema, rows.take(own), discrete)
                logs = network.log_joint(copies).reshape(len(own), -1, n_classes)
                probabilities = weight * np.exp(logs - log_evidence[own, None, None])
                for label in range(n_classes):
                    mean, _ = conditional_normal(network, copies, np.full(len(copies), label), numbers, scopes)
                    total[own] += (probabilities[..., label] * mean[:, 0].reshape(len(own), -1)).sum(axis=1)
    return total


def _rows_by_ties(network: FittedNetwork, rows: Encoded, name: str) -> dict[tuple[Key, Key], list[int]]:
    """The rows, by the missing discrete and Gaussian features that a chain of regressions ties to `name`.

    `name` is the first of the Gaussian ones.
    """
    schema, structure, regressions = network.schema, network.structure, _regressions(network)
    scopes = [structure.family(child) for child in regressions]
    is_missing = {
        other: schema[other].is_unobserved(feature_cells(schema, rows, other)) for other in structure.features
    }
    found = defaultdict(list)
    for row in range(len(rows)):
        tied = [name]
        for number in tied:  # the list grows as it is read
            for scope in scopes if number in regressions else ():
                if number in scope:
                    tied += [other for other in scope if is_missing[other][row] and other not in tied]
        found[split_by_states(schema, tied)].append(row)
    return found


def _scopes_with(network: FittedNetwork, numbers: Scope, children: Scope) -> list[Scope]:
    """The scopes of those `children` that are one of these Gaussian features, or have one as a parent."""
    return [scope for scope in map(network.structure.family, children) if not set(numbers).isdisjoint(scope)]


def _regressions(network: FittedNetwork) -> dict[str, Regression]:
    return {name: part for name, part in network.parameters.densities.items() if isinstance(part, Regression)}


# One feature's whole distribution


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
        """Found in its panel, by inverting the integral of the Legendre series through the panel's nodes."""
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
    """Over the feature `name`, which the one `row` lacks, within these `classes`."""
    center, scale = _rough_place(joint.networks[0], row, name)
    log_total = np.logaddexp.reduce(joint.log_joint(row)[0, classes])
    # A predictive density serves only where the parents are known, so the row without it has another total.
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

        # A panel is fine enough when the last two terms of its Legendre series are negligible.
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
    for feature, (intercept, slopes, variance) in _regressions(network).items():
        (value,) = feature_cells(network.schema, row, feature)
        if not np.isnan(value):
            centers[feature], variances[feature] = value, 0.0
            continue
        _, parents = split_by_states(network.schema, network.structure.parents[feature])
        means = intercept + slopes @ np.array([centers[parent] for parent in parents])
        spreads = variance + slopes**2 @ np.array([variances[parent] for parent in parents])
        centers[feature], variances[feature] = means.mean(), means.var() + spreads.mean()
    return float(centers[name]), float(np.sqrt(variances[name]))


def describe_quadrature(quadrature: Quadrature, column: Column) -> pd.Series:
    mean, deviation = quadrature.mean_and_deviation()
    figures: dict[str, Any] = {"mean": mean, "sd": deviation}
    for share in _QUANTILES:
        figures[f"{100 * share:g}%"] = quadrature.quantile(share)
    if column.is_date:
        figures = {key: pd.Timestamp(round(seconds), unit="s") for key, seconds in figures.items()}
        figures["sd"] = pd.Timedelta(round(deviation), unit="s")
    return pd.Series(figures, name="value").rename_axis(column.name)

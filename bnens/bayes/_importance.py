"""Leaving each row out of a posterior that is known only by its draws, by Pareto-smoothed importance sampling.

A network's posterior has the factor p(x, y | draw) for each row. So with the *ratios* 1 / p(x, y | draw) as their
weights, the draws are those of the posterior without that row. Their weighted mean of p(x, class | draw) is the row's
held-out joint, from which the model's tree predicts as usual.

For one network the ratios 1 / p(y | x, draw) would estimate the same score. But they are all but constant in a row
whose class is sure, and there ArviZ reports a high k where nothing is amiss, or stops with an error.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bnens._basics.hooks import track
from bnens._core.counts.counts import prior_factors
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import family_cells
from bnens._core.data.threads import split_rows
from bnens._core.families.draws import safe_log
from bnens._core.families.parameters import Draws
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.node import Node
from bnens._core.nodes.scoring import HeldOutScoring
from bnens.bayes._draws import WORKING_CELLS
from bnens.bayes._names import is_arviz_0

# The variable of ArviZ's group `log_likelihood` for each of the two scores.
CONDITIONAL, JOINT = "class_given_features", "joint"
# A Pareto distribution is fitted to at most a fifth of the draws, and ArviZ 1 needs six.
_FEWEST_DRAWS = 30
# A draw that calls its own row impossible gets all the weight, and no NaN.
_LEAST_LOG = -1e12


class Part(NamedTuple):
    """The positions of some rows, and each network's draws that hold for them. Only groups make several parts."""

    rows: np.ndarray
    draws: Mapping[FittedNetwork, Draws]

    @classmethod
    def of_groups(cls, network: FittedNetwork, tables: Mapping[str, np.ndarray], groups: np.ndarray) -> list["Part"]:
        """From each variable's `tables` (n_draws, n_groups, ...), and the position of each row's group."""
        return [
            cls(np.flatnonzero(groups == group), {network: {name: table[:, group] for name, table in tables.items()}})
            for group in np.unique(groups)
        ]


class LeftOut(NamedTuple):
    """What importance sampling found for each row.

    Attributes
    ----------
    scores : (n_rows,), log p(y | x, the other rows)
    pareto_k : (n_rows,), the shape of the ratios' tail. In an ensemble it is the highest of the networks'
    terms : (n_draws, n_rows), if asked for. They are minus the log ratios, plus the constant with which ArviZ's `loo`
        gives the row's score times its weight. For a weight of one that is log p(x, y | draw) - log p(x | other rows)
    """

    scores: np.ndarray
    pareto_k: np.ndarray
    terms: np.ndarray


def leave_out(tree: Node, parts: Sequence[Part], batch: Batch, *, with_terms: bool = False) -> LeftOut:
    """`batch` has labeled rows on which the draws were conditioned, with their weights as evidence."""
    n_draws = next(len(draws[network.target]) for network, draws in parts[0].draws.items())
    most_rows = max(1, WORKING_CELLS // max(n_draws * len(tree.schema.classes), tree.width))
    blocks = [(rows[run], draws) for rows, draws in parts for run in split_rows(slice(0, len(rows)), most_rows)]
    result = LeftOut(np.empty(len(batch)), np.empty(len(batch)), np.empty((n_draws, len(batch) * with_terms)))
    for rows, draws in track([block for block in blocks if len(block[0])], "Leaving rows out", len(blocks)):
        held = HeldOutScoring.leaving_one_out(batch.take(rows))
        pareto_k, terms = np.full(len(rows), -np.inf), np.zeros((len(rows), n_draws))
        scores = tree.scores(_Reweighting(held.encoded, held.labels, held.weights, draws, pareto_k, terms))
        result.scores[rows] = scores.log_probabilities()[np.arange(len(rows)), held.labels]
        result.pareto_k[rows] = pareto_k
        if with_terms:
            result.terms[:, rows] = terms.T + batch.weights[rows] * result.scores[rows]
    return result


def highest_good_k(n_draws: int) -> float:
    """Past this Pareto k, so many draws give no reliable estimate. It is ArviZ's threshold."""
    return min(0.7, 1 - 1 / np.log10(max(n_draws, 2)))


@dataclass(frozen=True)
class _Reweighting(HeldOutScoring):
    """Holds rows out by weighing `draws`. A network without any, such as AODE's fallback, subtracts their counts.

    For each row, it notes the `pareto_k` and the `terms` (n_rows, n_draws) of the network whose k is highest.
    """

    draws: Mapping[FittedNetwork, Draws]
    pareto_k: np.ndarray
    terms: np.ndarray

    def log_joint(self, network: FittedNetwork, *, sum_out: bool = True) -> np.ndarray:
        if network not in self.draws:
            return super().log_joint(network, sum_out=sum_out)
        joints = counted = network.log_joint_under(self.draws[network], self.encoded, sum_out=sum_out)
        if sum_out and isinstance(network, CountedNetwork) and network.uncompleted():
            # Without EM, a row is only in the tables whose whole family it has.
            counted = network.log_joint_under(self.draws[network], self.encoded, sum_out=False)
        own = counted[np.arange(len(self.labels)), :, self.labels] + self._of_class_weights(network)
        removed = self.weights[:, None] * np.maximum(own, _LEAST_LOG)
        log_weights, pareto_k = smoothed(-removed)
        worse = pareto_k > self.pareto_k
        self.pareto_k[worse] = pareto_k[worse]
        self.terms[worse] = (removed - logsumexp(log_weights + removed, axis=1, keepdims=True))[worse]
        return logsumexp(joints + log_weights[:, :, None], axis=1)

    def _of_class_weights(self, network: FittedNetwork) -> np.ndarray | float:
        """Class weights count a row more, or less, in the class's own table. This is what they add to its log joint."""
        surplus = prior_factors(network.counts)[self.labels] - 1
        if not surplus.any():
            return 0.0
        table, parents = np.asarray(self.draws[network][network.target]), network.structure.class_parents
        rows, context = np.arange(len(surplus)), np.empty((0, len(surplus)), dtype=int)
        if parents:
            rows, context = family_cells(network.schema, self.encoded, parents)
        added = np.zeros((len(surplus), len(table)))
        added[rows] = surplus[rows, None] * np.maximum(safe_log(table[:, *context, self.labels[rows]].T), _LEAST_LOG)
        return added


def smoothed(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normalized log weights (n_rows, n_draws), and each row's Pareto k, which is infinite if it cannot be fitted."""
    import arviz
    import xarray

    n_rows, n_draws = log_ratios.shape
    log_weights, pareto_k = log_ratios - logsumexp(log_ratios, axis=1, keepdims=True), np.full(n_rows, np.inf)
    if n_draws < _FEWEST_DRAWS:
        return log_weights, pareto_k
    n_highest = (log_ratios == log_ratios.max(axis=1, keepdims=True)).sum(axis=1)
    rows = np.flatnonzero(n_highest < int(min(n_draws / 5, 3 * n_draws**0.5)))  # ArviZ 1 refuses a flat tail
    if not rows.size:
        return log_weights, pareto_k
    with np.errstate(all="ignore"):
        if is_arviz_0():
            weights, shapes = arviz.psislw(log_ratios[rows])
        else:
            likelihoods = xarray.DataArray(-log_ratios[rows], dims=("row", "draw"))
            weights, shapes = (part.to_numpy() for part in likelihoods.azstats.psislw(r_eff=1, dim="draw"))
    is_fitted = np.isfinite(shapes) & ~np.isnan(weights).any(axis=1)
    log_weights[rows[is_fitted]], pareto_k[rows[is_fitted]] = weights[is_fitted], shapes[is_fitted]
    return log_weights, pareto_k

"""Each training row's scores as if the tables had been counted without it."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from bnens._core.dirichlet import DirichletPosterior
from bnens._core.encoding import Batch, Encoded
from bnens._core.ensemble import OUTPUT_CELLS, Ensemble
from bnens._core.forest.member import SparseNetwork
from bnens._core.gaussian import RegressionPosterior
from bnens._core.members import LogJoint, unchanged
from bnens._core.network import Network
from bnens._core.priors import BackOff, NormalGamma, back_off_levels
from bnens._core.rows import Rows
from bnens._core.schema import family_cells
from bnens._core.scoring import safe_log
from bnens._progress import track

_MOST_ROWS = 20_000


def held_out_weights(batch: Batch) -> np.ndarray:
    """A row of weight 3 stands for three rows, of which one is left out."""
    return np.minimum(batch.weights, 1.0)


def held_out_outputs(ensemble: Ensemble, rows: Rows) -> tuple[np.ndarray, Batch]:
    """The members' held-out probabilities (n_rows, n_members, n_classes) on a bounded sample, and that sample."""
    sample = rows.sample(min(_MOST_ROWS, max(1000, OUTPUT_CELLS // ensemble.output_width)), seed=0)
    log_joint, removed = leave_one_out(sample), held_out_weights(sample)
    members = track(ensemble.members, "Holding out", len(ensemble.members))
    return np.stack([member.pool(log_joint, sample.encoded, removed) for member in members], axis=1), sample


def leave_one_out(batch: Batch) -> LogJoint:
    """The held-out log joints (n_rows, n_classes) of networks that counted `batch`.

    A row was counted only in the tables whose whole family it has, so only those factors change.
    """
    removed = held_out_weights(batch)

    def log_joint(
        network: Network, *, sum_out: bool = True, recode: Callable[[Encoded], Encoded] = unchanged
    ) -> np.ndarray:
        encoded, anchors = recode(batch.encoded), [] if network._anchor is None else [network._anchor]
        scores = network._scorer.log_joint(encoded, sum_out=sum_out)
        rows, _ = family_cells(network.schema, encoded, anchors)
        scores[rows] += _class_change(network._class_posterior(), network.estimate, batch.labels[rows], removed[rows])
        for name in network.structure.features:
            if name not in network.structure.classless:  # a factor that all classes share cancels
                rows, cells = family_cells(network.schema, encoded, network.structure.family(name))
                scores[rows] += _change(network, name, cells, batch.labels[rows], removed[rows])
        return scores

    return log_joint


def _change(
    network: Network, name: str, cells: np.ndarray, labels: np.ndarray, removed: np.ndarray
) -> np.ndarray | float:
    """How a feature's log factor (n_rows, n_classes) moves when each row is left out."""
    own = labels[:, None] == np.arange(len(network.schema.classes))
    if isinstance(network.prior.tables, BackOff) and network.schema[name].kind != "gaussian":
        levels = back_off_levels(network.counts.table(*network.structure.family(name)))
        strength = network.prior.tables._strength_of(name)
        with_row, without = (
            _backed_off(levels, strength, cells, taken[:, None] * own) for taken in (0 * removed, removed)
        )
        if isinstance(network, SparseNetwork):
            without[levels[0][cells[-1]] <= removed] = 1.0  # a value never met adds no factor
        return np.log(without / with_row)
    posterior = network._posterior(name)
    if isinstance(posterior, DirichletPosterior):
        return np.where(own, _table_change(posterior, network.estimate, (labels, *cells), removed)[:, None], 0.0)
    return (
        _regression_change(posterior, network.estimate, cells, removed[:, None] * own)
        if len(posterior.weight) > 1
        else 0.0
    )


def _backed_off(levels: list[np.ndarray], strength: float, cells: np.ndarray, taken: np.ndarray) -> np.ndarray:
    overall, removed = levels[0], taken.sum(axis=1, keepdims=True)
    factor = (overall[cells[-1], None] - removed + 1) / (overall.sum() - removed + len(overall))
    for depth, level in enumerate(levels[1:]):
        count, total = level[:, *cells[:depth], cells[-1]].T, level.sum(axis=-1)[:, *cells[:depth]].T
        factor = (count - taken + strength * factor) / (total - taken + strength)
    return factor


def _class_change(posterior: DirichletPosterior, estimate: str, labels: np.ndarray, removed: np.ndarray) -> np.ndarray:
    weights = posterior.counts + posterior.pseudo_counts(estimate)
    own = weights[labels]
    change = np.zeros((len(labels), len(weights)))
    change[np.arange(len(labels)), labels] = safe_log(np.maximum(own - removed, 0) / own)
    return change - np.log(np.maximum(1 - removed / weights.sum(), 1e-300))[:, None]


def _table_change(
    posterior: DirichletPosterior, estimate: str, cells: tuple[np.ndarray, ...], removed: np.ndarray
) -> np.ndarray:
    weights = posterior.counts + posterior.pseudo_counts(estimate)
    own, total = weights[cells], weights.sum(axis=-1)[cells[:-1]]
    uniform = np.full(len(own), 1 / weights.shape[-1])
    without = np.divide(np.maximum(own - removed, 0), total - removed, out=uniform, where=total - removed > 1e-12)
    return safe_log(without * total / own)


def _regression_change(
    posterior: RegressionPosterior, estimate: str, values: np.ndarray, taken: np.ndarray
) -> np.ndarray:
    """From the fitted normal density to the posterior predictive one, with the row taken out of its own class."""
    design, response = posterior.standardize(values)
    residuals = response[:, None] - design @ posterior.coefficients.T
    leverage = np.einsum("ni,kij,nj->nk", design, np.linalg.inv(posterior.precision), design)
    fitted = stats.norm.logpdf(residuals, scale=np.sqrt(posterior.variance(estimate)))
    kept = 1 - taken * leverage
    spread = 1 + leverage / kept
    if not isinstance(posterior.prior, NormalGamma):
        return stats.norm.logpdf(residuals / kept, scale=np.sqrt(spread)) - fitted
    shape, rate = posterior.inverse_gamma(posterior.prior)
    shape, rate = shape - taken / 2, np.maximum(rate - taken * residuals**2 / kept / 2, posterior.prior.rate)
    return stats.t.logpdf(residuals / kept, 2 * shape, scale=np.sqrt(spread * rate / shape)) - fitted

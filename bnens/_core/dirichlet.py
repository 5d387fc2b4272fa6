"""The Dirichlet posterior of each discrete table, and its point estimates."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from bnens._core.counts import Counts, present
from bnens._core.priors import Prior
from bnens._core.structure import Structure
from bnens.exceptions import ParameterError

ESTIMATES = ("mean", "map")


class DirichletPosterior(NamedTuple):
    """Dirichlet(counts + alpha) along the last axis."""

    counts: np.ndarray
    alpha: np.ndarray
    # How many cells of a jointly smoothed table each cell sums; the mode takes one from each.
    merged: int = 1

    def pseudo_counts(self, estimate: str) -> np.ndarray:
        """What the posterior mean or mode adds to the counts."""
        if estimate == "mean":
            return self.alpha
        if (least := self.alpha.min() / self.merged) < 1:
            raise ParameterError(
                f'estimate="map" needs a pseudo-count of at least 1 in every cell, but the prior gives {least:.3g}, '
                'and the posterior may have no mode. Raise the prior, or use estimate="mean".'
            )
        return self.alpha - self.merged

    def point(self, estimate: str) -> np.ndarray:
        """The posterior mean or mode. Where the posterior is flat, the mode is taken to be uniform."""
        weights = self.counts + self.pseudo_counts(estimate)
        weights += weights.sum(axis=-1, keepdims=True) == 0
        return weights / weights.sum(axis=-1, keepdims=True)

    def log_penalty(self, estimate: str) -> float:
        """The log prior at the estimate, but for a constant. A mean is the mode under one more pseudo-count."""
        return float(xlogy(self.pseudo_counts(estimate), self.point(estimate)).sum())

    def log_evidence(self) -> float:
        """The log marginal likelihood of the counted rows."""
        return float((_log_beta(self.counts + self.alpha) - _log_beta(self.alpha)).sum())


def _log_beta(alpha: np.ndarray) -> np.ndarray:
    return gammaln(alpha).sum(axis=-1) - gammaln(alpha.sum(axis=-1))


def table_posterior(counts: Counts, prior: Prior, structure: Structure, feature: str) -> DirichletPosterior:
    """Shaped (n_classes, *parents, states), or (1, ...) for a feature with no arc from the class."""
    table = counts.table(*structure.family(feature))
    if feature in structure.classless:
        table = table.sum(axis=0, keepdims=True)
    observed = present(table)
    return DirichletPosterior(observed, prior.tables._concentration(table, observed.shape, feature))


def class_posterior(counts: Counts, prior: Prior, anchor: str | None = None) -> DirichletPosterior:
    """Shaped (n_classes,). With an `anchor` it is the margin of the smoothed (class, anchor) table, as in AODE."""
    if anchor is None:
        table = counts.table()
        return DirichletPosterior(table, (prior.classes or prior.tables)._concentration(table, table.shape))
    joint = table_posterior(counts, prior, Structure.naive([anchor]), anchor)
    table = joint.counts.sum(axis=1)
    if prior.classes is not None:
        return DirichletPosterior(table, prior.classes._concentration(table, table.shape))
    return DirichletPosterior(table, joint.alpha.sum(axis=1), merged=joint.counts.shape[1])

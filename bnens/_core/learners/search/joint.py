"""BIC and BDeu: scores of how well a network fits the features and the class together, from counts alone."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import gammaln, xlogy

from bnens._core.counts.counts import Counts, Key, present
from bnens._core.data.schema import Schema
from bnens._core.families.posteriors import feature_posterior
from bnens._core.families.priors import BDeu, Prior
from bnens._core.learners.search.moves import Changes, Family, changed
from bnens._core.networks.structure import Structure


class JointScore:
    """A sum over the selected features of the family's score, less that of the feature with no parent at all.

    Both terms are of the rows that have the whole family, or a parent would gain just by being often missing.

    Parameters
    ----------
    count : gives counts that hold a family's table
    """

    def __init__(self, schema: Schema, count: Callable[[Key], Counts], criterion: str, prior: Prior) -> None:
        self.families: dict[int, Family] = {}
        self._schema, self._count, self._criterion, self._prior = schema, count, criterion, prior
        self._sample_size = (prior.tables if isinstance(prior.tables, BDeu) else BDeu()).equivalent_sample_size
        self._scores: dict[tuple[int, frozenset[int]], float] = {}

    def gain(self, changes: Changes) -> float:
        before = sum(self._score(child, self.families.get(child)) for child in changes)
        return sum(self._score(child, family) for child, family in changes.items()) - before

    def apply(self, changes: Changes) -> None:
        self.families = changed(self.families, changes)

    def _score(self, child: int, family: Family | None) -> float:
        if family is None:
            return 0.0
        key = (child, frozenset(family.parents))
        if key not in self._scores:
            names = tuple(self._schema.features[feature] for feature in (*family.parents, child))
            is_discrete = self._schema.columns[child].is_discrete
            self._scores[key] = self._table_score(names) if is_discrete else self._gaussian_score(names)
        return self._scores[key]

    def _table_score(self, family: Key) -> float:
        table = present(self._count(family).table(*family))
        by_context = table.reshape(-1, table.shape[-1])
        alone = by_context.sum(axis=0, keepdims=True)
        if self._criterion == "bic":
            return _bic(by_context) - _bic(alone)
        return _bdeu(by_context, self._sample_size) - _bdeu(alone, self._sample_size)

    def _gaussian_score(self, family: Key) -> float:
        """Moments have no margins, so the feature's evidence alone is scaled to the rows that have the family."""
        child, counts = family[-1], self._count(family)
        n_rows = counts.moments(*family).weight.sum()
        if n_rows == 0:
            return 0.0
        linked = feature_posterior(counts, self._prior, Structure({child: family[:-1]}), child)
        alone = feature_posterior(counts, self._prior, Structure({child: ()}, classless=[child]), child)
        return float(linked.log_evidence() - alone.log_evidence() * n_rows / counts.moments(child).weight.sum())


def _bic(table: np.ndarray) -> float:
    """Of the counts (n_contexts, n_states)."""
    totals = table.sum(axis=1)
    log_likelihood = xlogy(table, table).sum() - xlogy(totals, totals).sum()
    n_parameters = table.size - len(table)
    return float(log_likelihood - n_parameters * math.log(max(totals.sum(), 1)) / 2)


def _bdeu(table: np.ndarray, sample_size: float) -> float:
    """Of the counts (n_contexts, n_states). An empty cell adds nothing."""
    in_a_cell, in_a_context = sample_size / table.size, sample_size / len(table)
    of_cells = gammaln(table[table > 0] + in_a_cell) - gammaln(in_a_cell)
    of_contexts = gammaln(table.sum(axis=1) + in_a_context) - gammaln(in_a_context)
    return float(of_cells.sum() - of_contexts.sum())

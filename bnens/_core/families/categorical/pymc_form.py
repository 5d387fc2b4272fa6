"""A discrete variable x in a posterior and in PyMC, where its table is `p_x`. For each row of the table:

p_x      ~ Dirichlet(the prior's pseudo-counts)
counts_x ~ Multinomial(the row's total, p_x)
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import gammaln

from bnens._basics.labels import Label
from bnens._core.families.categorical.posterior import ClassPosterior, DirichletPosterior
from bnens._core.families.parameters import Conditional
from bnens._core.families.pymc_form import Form, Naming


class TableForm(Form):
    """Its dimensions are the class, each parent and the variable. The class's own table has the class last.

    A feature with no arc from the class lacks the first, where the posterior's arrays have an axis of length one.
    """

    posterior: DirichletPosterior
    parts = ("p", "counts")
    plural = "tables"

    def __init__(self, posterior: DirichletPosterior, naming: Naming) -> None:
        super().__init__(posterior, naming)
        self._name = naming.of("p")
        schema, family = posterior.schema, posterior.family
        by_class = {naming.dims[schema.target]: schema.classes} if posterior.depends_on_class else {}
        by_state = {naming.dims[name]: schema[name].states for name in family}
        if isinstance(posterior, ClassPosterior):
            self._axes = by_state | {naming.dims[schema.target]: schema.classes}
        else:
            self._axes = by_class | by_state
        self._shape = tuple(len(labels) for labels in self._axes.values())

    @property
    def table(self) -> DirichletPosterior:
        return self.posterior

    def coordinates(self) -> dict[str, tuple[Label, ...]]:
        return self._axes

    def dimensions(self) -> dict[str, tuple[str, ...]]:
        return {self._name: tuple(self._axes)}

    def named(self, conditional: Any) -> Iterator[tuple[str, Any]]:
        yield self._name, conditional

    def from_named(self, values: Mapping[str, np.ndarray], n_draws: int) -> Conditional:
        return values[self._name].reshape(n_draws, *self.posterior.counts.shape)

    def log_prior(self, draws: Any, concentration: np.ndarray) -> dict[str, np.ndarray]:
        n_states = self._shape[-1]
        if n_states == 1:
            return {}
        alpha = np.multiply.outer(concentration, self.posterior.alpha.reshape(-1, n_states))
        # Under a tiny pseudo-count a drawn probability can round to zero.
        logs = np.log(np.maximum(draws.reshape(len(draws), -1, n_states), np.finfo(float).tiny))
        normalizers = gammaln(alpha.sum(axis=2)) - gammaln(alpha).sum(axis=2)
        return {self._name: (normalizers + ((alpha - 1) * logs).sum(axis=2)).sum(axis=1)}

    def add_to_model(self, concentration: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        posterior, dims = self.posterior, tuple(self._axes)
        counts = posterior.counts.reshape(self._shape)
        if self._shape[-1] == 1:  # nothing to learn, and nothing that a sampler could move
            return pm.Deterministic(self._name, pt.ones(self._shape), dims=dims).reshape(posterior.counts.shape)
        table = pm.Dirichlet(self._name, concentration * posterior.alpha.reshape(self._shape), dims=dims)
        add_counts(self.naming.of("counts"), counts, table, dims)
        return table.reshape(posterior.counts.shape)

    @classmethod
    def add_all_to_model(cls, forms: Sequence["TableForm"]) -> list[Any]:
        """All the tables over the same number of states are stacked as the rows of one Dirichlet variable."""
        import pymc as pm
        import pytensor.tensor as pt

        posteriors = [form.posterior for form in forms]
        tables = [pt.ones(posterior.counts.shape) for posterior in posteriors]  # as those of one state stay
        for n_states in sorted({posterior.counts.shape[-1] for posterior in posteriors} - {1}):
            stacked = [i for i, posterior in enumerate(posteriors) if posterior.counts.shape[-1] == n_states]
            alpha = np.concatenate([posteriors[i].alpha.reshape(-1, n_states) for i in stacked])
            counts = np.concatenate([posteriors[i].counts.reshape(-1, n_states) for i in stacked])
            stack = pm.Dirichlet(f"tables_{n_states}_states", alpha)
            add_counts(f"counts_{n_states}_states", counts, stack)
            start = 0
            for i in stacked:
                stop = start + posteriors[i].size // n_states
                tables[i] = stack[start:stop]
                start = stop
        return tables

    def fingerprint(self) -> Hashable:
        posterior = self.posterior
        states = tuple(map(tuple, self._axes.values()))
        return (
            posterior.family,
            isinstance(posterior, ClassPosterior),
            states,
            posterior.counts.tobytes(),
            posterior.alpha.tobytes(),
        )

    def starting_point(self) -> dict[str, np.ndarray]:
        if self._shape[-1] == 1:
            return {}
        return {self._name: self.posterior.point("mean").reshape(self._shape)}

    def log_factors(self, conditional: Any, values: np.ndarray) -> Any:
        import pytensor.tensor as pt

        sizes = self.posterior.counts.shape[1:]
        return pt.log(conditional).reshape((-1, math.prod(sizes))).T[np.ravel_multi_index(tuple(values), sizes)]


def add_counts(name: str, counts: np.ndarray, table: Any, dims: tuple[str, ...] | None = None) -> None:
    """Add the likelihood of the counts under a table to the current PyMC model."""
    import pymc as pm
    import pytensor.tensor as pt

    whole = counts.astype(np.int64)
    if np.array_equal(counts, whole):
        pm.Multinomial(name, whole.sum(axis=-1), table, observed=whole, dims=dims)
    else:  # a Multinomial would truncate weighted counts
        pm.Potential(name, (counts * pt.log(table)).sum())

"""The words x in a posterior and in PyMC. The dimension x runs over the vocabulary, and for each class:

p_x      ~ Dirichlet(the prior's pseudo-counts)
counts_x ~ Multinomial(the class's number of words, p_x)
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import gammaln

from bnens._basics.labels import Label
from bnens._core.families.categorical.pymc_form import add_counts
from bnens._core.families.pymc_form import Form, Naming
from bnens._core.families.words.posterior import WordRates, WordsPosterior, entry_rows, log_rates


class WordsForm(Form):
    """Its dimensions are the class, if that is a parent, and the words."""

    posterior: WordsPosterior
    parts = ("p", "counts")
    plural = "distributions of words"

    def __init__(self, posterior: WordsPosterior, naming: Naming) -> None:
        super().__init__(posterior, naming)
        schema, feature = posterior.schema, posterior.feature
        by_class = {naming.dims[schema.target]: schema.classes} if posterior.depends_on_class else {}
        self._name, self._axes = naming.of("p"), by_class | {naming.dims[feature]: tuple(schema[feature].vocabulary)}
        self._shape = tuple(map(len, self._axes.values()))
        # The rate of a vocabulary's only word is one, which no sampler could move.
        self._is_free = self._shape[-1] > 1

    def coordinates(self) -> dict[str, tuple[Label, ...]]:
        return self._axes

    def dimensions(self) -> dict[str, tuple[str, ...]]:
        return {self._name: tuple(self._axes)}

    def named(self, conditional: Any) -> Iterator[tuple[str, Any]]:
        yield self._name, conditional.rates

    def from_named(self, values: Mapping[str, np.ndarray], n_draws: int) -> WordRates:
        return WordRates(values[self._name].reshape(n_draws, *self.posterior.alpha.shape))

    def log_prior(self, draws: Any, concentration: np.ndarray) -> dict[str, np.ndarray]:
        alpha = self.posterior.alpha
        normalizer = gammaln(alpha.sum(axis=1)).sum() - gammaln(alpha).sum()
        return {self._name: normalizer + np.tensordot(log_rates(draws.rates), alpha - 1)} if self._is_free else {}

    def add_to_model(self, concentration: Any) -> WordRates:
        import pymc as pm
        import pytensor.tensor as pt

        alpha, dims = self.posterior.alpha, tuple(self._axes)
        if self._is_free:
            rates = pm.Dirichlet(self._name, alpha.reshape(self._shape), dims=dims)
            add_counts(self.naming.of("counts"), self.posterior.seen.counts.reshape(self._shape), rates, dims)
        else:
            rates = pm.Deterministic(self._name, pt.ones(self._shape), dims=dims)
        return WordRates(rates.reshape(alpha.shape))

    def fingerprint(self) -> Hashable:
        posterior = self.posterior
        return posterior.feature, *self._axes.values(), posterior.seen.counts.tobytes(), posterior.alpha.tobytes()

    def starting_point(self) -> dict[str, np.ndarray]:
        return {self._name: self.posterior.point("mean").rates.reshape(self._shape)} if self._is_free else {}

    def log_factors(self, conditional: Any, values: Any) -> Any:
        """`values` is the bag (n_rows, n_words)."""
        import pytensor.tensor as pt

        terms = pt.log(conditional.rates).T[values.indices] * values.data[:, None]
        return pt.inc_subtensor(pt.zeros((values.shape[0], len(self.posterior.alpha)))[entry_rows(values)], terms)

"""Posterior draws that the networks of an ensemble share, because they learned from the same rows.

A row of weight w gets one Gamma(w) weight in each draw. The sum of these in a cell, plus a Gamma(alpha) for the
prior, is Gamma(count + alpha). So each network's tables are exactly Dirichlet, and all move together.
"""

import zlib
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from bnens._core.counts.counts import key_of
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import family_cells
from bnens._core.inference.scoring import safe_log
from bnens._core.model.network import Network
from bnens._core.parameters.dirichlet import DirichletPosterior
from bnens._core.parameters.gaussian import Regression, RegressionPosterior
from bnens._core.parameters.priors import NormalGamma
from bnens.bayes._draws import Draws, log_gamma


class SharedDraw:
    """`size` draws for any network that counted `train`. The same `seed` gives the same draws."""

    def __init__(self, train: Batch, size: int, seed: tuple[int, ...]) -> None:
        self.train, self.size, self._seed = train, size, seed
        self.row_weights = self.random("rows").standard_gamma(train.weights[:, None], (len(train), size))
        self._row_noise: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def random(self, *about: Any) -> np.random.Generator:
        """A generator that starts alike whenever it is about the same thing."""
        return np.random.default_rng([*self._seed, zlib.crc32(repr(about).encode())])

    def totals(self, rows: np.ndarray, cells: np.ndarray, n_cells: int) -> np.ndarray:
        """The drawn weight of the training `rows` in their `cells`: (n_cells, size)."""
        return (
            sparse.csr_array((np.ones(len(rows)), (cells, rows)), shape=(n_cells, len(self.train))) @ self.row_weights
        )

    def __call__(self, network: Network) -> Draws:
        draws: dict[str, Any] = {}
        for name, posterior in network._posteriors().items():
            if isinstance(posterior, RegressionPosterior):
                draws[name] = self._regression(network, name, posterior)
            else:
                draws[name] = self.table(
                    network, () if name == network.target else network.structure.family(name), posterior
                )
        return draws

    def table(self, network: Network, family: tuple[str, ...], posterior: DirichletPosterior) -> np.ndarray:
        schema, shape = network.schema, posterior.counts.shape
        counted = family or (() if network._anchor is None else (network._anchor,))
        rows, codes = family_cells(schema, self.train.encoded, counted)
        cells = np.ravel_multi_index((self.train.labels[rows] % shape[0], *codes[: len(family)]), shape)
        seen = self.totals(rows, cells, posterior.counts.size).T.reshape(self.size, *shape)
        if not family:
            seen = seen * network.counts._class_factors
        # In the schema's order, tables over the same features draw the same prior for each cell.
        key = key_of(schema, family)
        axes = (0, 1, *(2 + family.index(name) for name in key))
        alpha = np.broadcast_to(posterior.alpha, seen.shape).transpose(axes)
        prior = log_gamma(self.random("prior", key, shape[0]), np.ascontiguousarray(alpha)).transpose(np.argsort(axes))
        return softmax(np.logaddexp(safe_log(seen), prior), axis=-1)

    def _regression(self, network: Network, name: str, posterior: RegressionPosterior) -> Regression:
        """The same idea for a regression: its normal and Gamma draws are sums of shared terms, one a row."""
        if name not in self._row_noise:
            random, weights = self.random("noise", name), self.train.weights[:, None]
            shape = self.row_weights.shape
            self._row_noise[name] = random.normal(0, np.sqrt(weights), shape), random.standard_gamma(weights / 2, shape)
        normal, gamma = self._row_noise[name]
        family, prior, mean = network.structure.family(name), posterior.prior, posterior.coefficients
        rows, values = family_cells(network.schema, self.train.encoded, family)
        design, _ = posterior.standardize(values)
        in_class = self.train.labels[rows] % len(mean) == np.arange(len(mean))[:, None]
        random = self.random("prior", family)
        variance = np.ones((self.size, len(mean)))
        if isinstance(prior, NormalGamma):
            total = random.standard_gamma(prior.shape, variance.shape) + (in_class @ gamma[rows]).T
            variance = posterior.inverse_gamma(prior)[1] / total
        score = np.array([design[own].T @ normal[rows[own]] for own in in_class])
        score += random.normal(0, np.sqrt(prior.strength), score.shape)
        noise = np.linalg.solve(posterior.precision, score).transpose(2, 0, 1)
        return posterior.in_units(mean + np.sqrt(variance)[..., None] * noise, variance)

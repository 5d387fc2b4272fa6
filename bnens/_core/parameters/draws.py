"""Posterior draws that the networks of an ensemble share, because they learned from the same rows.

A row of weight w gets one Gamma(w) weight in each draw. The sum of these in a cell, plus a Gamma(alpha) for the
prior, is Gamma(count + alpha). So each network's tables are exactly Dirichlet, and all move together.
"""

import copy
import zlib
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bnens._core.data.encoding import Batch, Encoded


def log_gamma(random: np.random.Generator, shape: np.ndarray) -> np.ndarray:
    """Logs of Gamma draws. A shape near zero gives draws that underflow, but not their logs."""
    if shape.min() >= 0.1:
        return np.log(random.standard_gamma(shape))
    return np.log(random.standard_gamma(shape + 1)) - random.standard_exponential(shape.shape) / shape


def safe_log(probabilities: np.ndarray) -> np.ndarray:
    """The logarithm, with no warning for a zero."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


class SharedDraw:
    """`size` draws for any network that counted `train`. The same `seed` gives the same draws."""

    def __init__(self, train: Batch, size: int, seed: tuple[int, ...]) -> None:
        self.train, self.size, self._seed = train, size, seed
        self.row_weights = self.random("rows").standard_gamma(train.weights[:, None], (len(train), size))
        self._row_noise: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def with_codes(self, encoded: Encoded) -> "SharedDraw":
        """The same draws, for a network that reads the training rows as `encoded`."""
        other = copy.copy(self)
        other.train = replace(self.train, encoded=encoded)
        return other

    def random(self, *about: Any) -> np.random.Generator:
        """A generator that starts alike whenever it is about the same thing."""
        return np.random.default_rng([*self._seed, zlib.crc32(repr(about).encode())])

    def totals(self, rows: np.ndarray, cells: np.ndarray, n_cells: int) -> np.ndarray:
        """The drawn weight of the training `rows` in their `cells`: (n_cells, size)."""
        membership = sparse.csr_array((np.ones(len(rows)), (cells, rows)), shape=(n_cells, len(self.train)))
        return membership @ self.row_weights

    def row_noise(self, feature: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's normal and Gamma term, (n_rows, size) each, whose sums draw any regression of `feature`."""
        if feature not in self._row_noise:
            random, weights, shape = self.random("noise", feature), self.train.weights[:, None], self.row_weights.shape
            normal = random.normal(0, np.sqrt(weights), shape)
            self._row_noise[feature] = normal, random.standard_gamma(weights / 2, shape)
        return self._row_noise[feature]

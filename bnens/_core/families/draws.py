"""Posterior draws that the networks of an ensemble share, because they learned from the same rows.

A row of weight w gets one Gamma(w) weight in each draw. The sum of these in a cell, plus a Gamma(alpha) for the
prior, is Gamma(count + alpha). So each network's tables are exactly Dirichlet, and all move together.
"""

import copy
import zlib
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache
from typing import Any, Protocol, TypeVar

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.data.encoding import Batch, Encoded, RowGroups

# Below this shape, a Gamma draw can underflow.
SMALL_SHAPE = 0.1
# Above this one, its spread is less than a thousand times the rounding of single precision.
_LARGE_SHAPE = 1e7
_MOST_PREPARED_BYTES = 64_000_000


class _HasBytes(Protocol):
    @property
    def nbytes(self) -> int: ...


Prepared = TypeVar("Prepared", bound=_HasBytes)


def draw_gamma(
    random: np.random.Generator, shape: np.ndarray, size: tuple[int, ...], dtype: Any = np.float64
) -> np.ndarray:
    """As `random.standard_gamma`, which gives the same numbers faster if it knows that all have one shape."""
    first = shape.flat[0] if shape.size else 1.0
    if (shape != first).any():
        return random.standard_gamma(shape.astype(dtype), size, dtype)
    if first == 1:
        return random.standard_exponential(size, dtype)
    return random.standard_gamma(first, size, dtype)


def smallest_weight_type(train: Batch) -> np.dtype:
    """Single precision, if the rows' drawn weights neither underflow in it nor vary by little more than it rounds."""
    fits = train.weights.min() >= SMALL_SHAPE and train.weights.max() <= _LARGE_SHAPE
    return np.dtype(np.float32 if fits else np.float64)


def log_gamma(random: np.random.Generator, shape: np.ndarray) -> np.ndarray:
    """Logs of Gamma draws. A shape near zero gives draws that underflow, but not their logs."""
    if shape.min() >= SMALL_SHAPE:
        return np.log(random.standard_gamma(shape))
    return np.log(random.standard_gamma(shape + 1)) - random.standard_exponential(shape.shape) / shape


def safe_log(probabilities: np.ndarray) -> np.ndarray:
    """The logarithm, with no warning for a zero."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


class Preparations:
    """Work that every run of draws for the same rows would repeat. It is kept for as long as there is room."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._n_bytes = 0

    def get(self, key: Hashable, prepare: Callable[[], Prepared]) -> Prepared:
        if key in self._kept:
            return self._kept[key]
        prepared = prepare()
        if self._n_bytes + prepared.nbytes <= _MOST_PREPARED_BYTES:
            self._kept[key] = prepared
            self._n_bytes += prepared.nbytes
        return prepared


class SharedDraw:
    """`size` draws for any network that counted `train`. The same `seed` gives the same draws.

    Summing the rows' weights takes as long as reading them from memory, so a small `weight_type` is faster. The sums
    are in double precision either way.
    """

    def __init__(
        self,
        train: Batch,
        size: int,
        seed: tuple[int, ...],
        preparations: Preparations | None = None,
        weight_type: Any = np.float64,
    ) -> None:
        self.size, self._seed = size, seed
        self.preparations = preparations or Preparations()
        self._read_train: Callable[[], Batch] = lambda: train
        self.row_weights = draw_gamma(self.random("rows"), train.weights[:, None], (len(train), size), weight_type)
        self._row_noise: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    @property
    def train(self) -> Batch:
        return self._read_train()

    def recoded(self, recode: Callable[[Encoded], Encoded]) -> "SharedDraw":
        """The same draws, for a network with codes of its own. The training rows are recoded only if it reads them."""
        other = copy.copy(self)
        other._read_train = cache(lambda: replace(self.train, encoded=recode(self.train.encoded)))
        return other

    def with_codes(self, encoded: Encoded) -> "SharedDraw":
        """The same draws, for a network that reads the training rows as `encoded`."""
        return self.recoded(lambda _: encoded)

    def grouped(self, groups: RowGroups) -> "SharedDraw":
        """The same draws for discrete tables, with each group of the training rows as one row."""
        other = copy.copy(self)
        other._read_train = lambda: groups.merged
        every_row = np.arange(len(groups.of_row), dtype=np.uint32)
        other.row_weights = self.totals(every_row, groups.of_row, len(groups.merged))
        return other

    def random(self, *about: Any) -> np.random.Generator:
        """A generator that starts alike whenever it is about the same thing."""
        return np.random.default_rng([*self._seed, zlib.crc32(repr(about).encode())])

    def totals(self, rows: np.ndarray, cells: np.ndarray, n_cells: int) -> np.ndarray:
        """The drawn weight of the training `rows` in their `cells`: (n_cells, size)."""
        totals = np.zeros((n_cells, self.size))
        _add_rows(self.row_weights, rows.astype(np.uint32, copy=False), cells.astype(np.uint32, copy=False), totals)
        return totals

    def row_noise(self, feature: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's normal and Gamma term, (n_rows, size) each, whose sums draw any regression of `feature`."""
        if feature not in self._row_noise:
            random, weights, shape = self.random("noise", feature), self.train.weights[:, None], self.row_weights.shape
            normal = random.normal(0, np.sqrt(weights), shape)
            self._row_noise[feature] = normal, random.standard_gamma(weights / 2, shape)
        return self._row_noise[feature]


@kernel
def _add_rows(weights: np.ndarray, rows: np.ndarray, cells: np.ndarray, totals: np.ndarray) -> None:
    """totals[cells[i]] += weights[rows[i]] for each i. In both, the last axis is the draws, and is contiguous."""
    for entry in range(len(rows)):
        row, cell = rows[entry], cells[entry]
        for draw in range(weights.shape[1]):
            totals[cell, draw] += weights[row, draw]

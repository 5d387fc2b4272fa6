"""All the mixtures of a blend in one kernel, for a few rows. Many rows are quicker by each one's matrix products.

A component's log density, with its weight, is -z A z / 2, where z is the row's numbers and then a 1. Integrating the
missing numbers out is Gaussian elimination of them from a small matrix, in which z has zero for each::

    [ A[missing, missing]   A[missing] z ]
    [ z A[:, missing]       z A z        ]

What is left in its corner takes the place of z A z, and each pivot p adds -log(p / 2 pi) / 2.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bnens._basics.kernel import inner_kernel, kernel
from bnens._core.data.encoding import Encoded
from bnens._core.learners.mixtures.components import NEGLIGIBLE, Components
from bnens._core.learners.mixtures.numbers import Numbers

_FEW_ROWS = 8
_TWO_PI = 2 * math.pi


class MixtureStack:
    """Scores rows under some mixtures, each of which reads equally many `numbers`. It is a `Stack`."""

    def __init__(self, numbers: Sequence[Numbers], mixtures: Sequence[Components]) -> None:
        self._members = list(zip(numbers, mixtures, strict=True))
        self._starts = np.array([own.class_starts for own in mixtures])
        positions = tuple(position for own in numbers for position in own.positions)
        self._numbers = Numbers(positions, tuple(values for own in numbers for values in own.values))

    def __call__(self, encoded: Encoded) -> Iterator[np.ndarray]:
        if len(encoded) > _FEW_ROWS:
            for numbers, mixture in self._members:
                yield mixture.log_joint(numbers.read(encoded))[None]
            return
        n_mixtures, size = len(self._members), len(self._numbers.positions) // len(self._members)
        values = self._numbers.read(encoded).reshape(len(encoded), n_mixtures, size)
        logs = np.empty((n_mixtures, len(encoded), self._starts.shape[1] - 1))
        _fill_logs(values, self._forms, self._starts, np.empty(size + 1), np.empty(size, np.int64), logs)
        yield logs

    @cached_property
    def _forms(self) -> np.ndarray:
        """(n_mixtures, n_entries, most components): the lower triangle of each A, row by row.

        The components are the last axis, so that every step of the kernel is one vectorized loop over them.
        """
        rows, columns = np.tril_indices(len(self._members[0][0].positions) + 1)
        forms = np.zeros((len(self._members), len(rows), self._starts.max()))
        for (_, mixture), own in zip(self._members, forms, strict=True):
            own[:, : len(mixture.labels)] = mixture.quadratic_forms()[:, rows, columns].T
        return forms


@inner_kernel
def _entry(i: int, j: int) -> int:
    """Where an entry of a symmetric matrix is in its lower triangle."""
    return i * (i + 1) // 2 + j if i >= j else j * (j + 1) // 2 + i


@kernel
def _fill_logs(
    values: np.ndarray, forms: np.ndarray, starts: np.ndarray, z: np.ndarray, missing: np.ndarray, out: np.ndarray
) -> None:
    """out[mixture, row, class] = log p(values[row, mixture], class), by the steps at the top.

    A class's components are starts[mixture, class]:starts[mixture, class + 1]. `z` and `missing` are scratch.
    """
    size = values.shape[2]
    for mixture in range(len(forms)):
        form, n_components = forms[mixture], starts[mixture, -1]
        for row in range(len(values)):
            n_missing, z[size] = 0, 1.0
            for j in range(size):
                z[j] = values[row, mixture, j]
                if math.isnan(z[j]):
                    z[j], missing[n_missing] = 0.0, j
                    n_missing += 1
            # The small matrix's lower triangle, and after it a line for the product of the pivots.
            corner = _entry(n_missing, n_missing)
            small = np.empty((corner + 2, n_components))
            for entry in range(corner + 2):
                for k in range(n_components):
                    small[entry, k] = entry > corner
            for i in range(size + 1):
                for j in range(i + 1):
                    _add(small, corner, form, _entry(i, j), z[i] * z[j] * (1 if i == j else 2))
            for a in range(n_missing):
                for b in range(a + 1):
                    _add(small, _entry(a, b), form, _entry(missing[a], missing[b]), 1.0)
                for j in range(size + 1):
                    _add(small, _entry(n_missing, a), form, _entry(missing[a], j), z[j])
            for a in range(n_missing):
                pivot = _entry(a, a)
                for k in range(n_components):
                    small[corner + 1, k] *= small[pivot, k] / _TWO_PI
                    small[pivot, k] = 1 / small[pivot, k]
                for i in range(a + 1, n_missing + 1):
                    for j in range(a + 1, i + 1):
                        entry, left, upper = _entry(i, j), _entry(i, a), _entry(j, a)
                        for k in range(n_components):
                            small[entry, k] -= small[left, k] * small[upper, k] * small[pivot, k]
            for label in range(out.shape[2]):
                largest, total = -np.inf, 0.0
                for k in range(starts[mixture, label], starts[mixture, label + 1]):
                    small[corner, k] = -(small[corner, k] + (math.log(small[corner + 1, k]) if n_missing else 0.0)) / 2
                    largest = max(largest, small[corner, k])
                for k in range(starts[mixture, label], starts[mixture, label + 1]):
                    if small[corner, k] > largest - NEGLIGIBLE:
                        total += math.exp(small[corner, k] - largest)
                out[mixture, row, label] = largest + math.log(total)


@inner_kernel
def _add(small: np.ndarray, entry: int, form: np.ndarray, source: int, factor: float) -> None:
    """small[entry] += factor * form[source]."""
    if factor != 0:
        for k in range(small.shape[1]):
            small[entry, k] += factor * form[source, k]

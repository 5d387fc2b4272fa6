"""All the mixtures of a blend in one kernel, for a few rows. Many rows are quicker by each one's matrix products.

With R for a component's root, its log density is that of its peak less r r / 2, where r = R x - R mean. A missing
number is zero in x. To integrate those out, take the columns M of R that are theirs, and eliminate them from::

    [ M M   M r ]
    [ r M   r r ]

What is left in the corner takes the place of r r, and each pivot p adds -log(p / 2 pi) / 2.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import inline_kernel, kernel
from bnens._core.data.encoding import Encoded
from bnens._core.learners.mixtures.components import NEGLIGIBLE, Components
from bnens._core.learners.mixtures.numbers import Numbers

_FEW_ROWS = 4
_TWO_PI = 2 * math.pi


class _Packed(NamedTuple):
    """Each mixture's components are along the last axis, so that every step is one vectorized loop over them.

    Attributes
    ----------
    starts : (n_mixtures, n_classes + 1), each class's first component
    roots : (n_mixtures, n_entries, most components), the lower triangle of R by rows. Reading them takes most of the
        time, so they are in single precision, which holds all the digits that they have
    centers : (n_mixtures, d, most components), R mean
    log_peaks : (n_mixtures, most components)
    """

    starts: np.ndarray
    roots: np.ndarray
    centers: np.ndarray
    log_peaks: np.ndarray


def _pack(mixtures: Sequence[Components]) -> _Packed | None:
    """None unless they have equally many numbers, and each component has a root of its own, in single precision."""
    size = mixtures[0].means.shape[1]
    for own in mixtures:
        if own.roots.shape != (len(own.labels), size, size) or (own.roots.astype(np.float32) != own.roots).any():
            return None
    starts, (rows, columns) = np.array([own.class_starts for own in mixtures]), np.tril_indices(size)
    roots = np.zeros((len(mixtures), len(rows), starts.max()), np.float32)
    centers, log_peaks = np.zeros((len(mixtures), size, starts.max())), np.zeros((len(mixtures), starts.max()))
    for position, own in enumerate(mixtures):
        components = slice(len(own.labels))
        roots[position, :, components] = own.roots[:, rows, columns].T
        centers[position, :, components] = np.einsum("kij,kj->ik", own.roots, own.means)
        log_peaks[position, components] = own.log_peaks
    return _Packed(starts, roots, centers, log_peaks)


class MixtureStack:
    """Scores rows under some mixtures, each of which reads its own `numbers`. It is a `Stack`."""

    def __init__(self, numbers: Sequence[Numbers], mixtures: Sequence[Components]) -> None:
        self._members, self._packed = list(zip(numbers, mixtures, strict=True)), _pack(mixtures)
        positions = tuple(position for own in numbers for position in own.positions)
        self._numbers = Numbers(positions, tuple(values for own in numbers for values in own.values))

    def __call__(self, encoded: Encoded) -> Iterator[np.ndarray]:
        if len(encoded) > _FEW_ROWS or self._packed is None:
            for numbers, mixture in self._members:
                yield mixture.log_joint(numbers.read(encoded))[None]
            return
        n_mixtures, size, _ = self._packed.centers.shape
        values = self._numbers.read(encoded).reshape(len(encoded), n_mixtures, size)
        logs = np.empty((n_mixtures, len(encoded), self._packed.starts.shape[1] - 1))
        _fill_logs(values, self._packed, np.empty(size), np.empty(size, np.int64), logs)
        yield logs


@inline_kernel
def _entry(i: int, j: int) -> int:
    """Where the entry of row i and column j <= i is in a lower triangle."""
    return np.uint64(i * (i + 1) // 2 + j)  # type: ignore[return-value]


@kernel
def _fill_logs(values: np.ndarray, packed: _Packed, x: np.ndarray, missing: np.ndarray, out: np.ndarray) -> None:
    """out[mixture, row, class] = log p(values[row, mixture], class), by the steps at the top.

    `x` and `missing` (d,) are scratch.
    """
    starts, all_roots, centers, log_peaks = packed
    size = len(x)
    for mixture in range(len(starts)):
        roots, n_components = all_roots[mixture], starts[mixture, -1]
        for row in range(len(values)):
            n_missing = 0
            for j in range(size):
                x[j] = values[row, mixture, j]
                if math.isnan(x[j]):
                    x[j], missing[n_missing] = 0.0, j
                    n_missing += 1
            # The lower triangle of the matrix at the top, and then a line for one entry of r at a time.
            corner, line = _entry(n_missing, n_missing), _entry(n_missing + 1, 0)
            work = np.empty(((n_missing + 1) * (n_missing + 2) // 2 + 1, n_components))
            for entry in range(len(work)):
                for k in range(n_components):
                    work[entry, k] = 0.0
            for i in range(size):
                for k in range(n_components):
                    work[line, k] = -centers[mixture, i, k]
                for j in range(0, i + 1, 3):  # three terms at a time, of which the last two may be past the diagonal
                    first, second, third = _entry(i, j), _entry(i, min(j + 1, i)), _entry(i, min(j + 2, i))
                    u, v, w = x[j], x[j + 1] if j + 1 <= i else 0.0, x[j + 2] if j + 2 <= i else 0.0
                    for k in range(n_components):
                        work[line, k] += u * roots[first, k] + v * roots[second, k] + w * roots[third, k]
                for k in range(n_components):
                    work[corner, k] += work[line, k] * work[line, k]
                for a in range(n_missing):
                    if missing[a] > i:
                        break
                    own, target = _entry(i, missing[a]), _entry(n_missing, a)
                    for k in range(n_components):
                        work[target, k] += roots[own, k] * work[line, k]
                    for b in range(a + 1):
                        other, target = _entry(i, missing[b]), _entry(a, b)
                        for k in range(n_components):
                            work[target, k] += np.float64(roots[own, k]) * roots[other, k]
            # The spare line now takes the product of the pivots, each over 2 pi.
            for k in range(n_components):
                work[line, k] = 1.0
            for a in range(n_missing):
                pivot = _entry(a, a)
                for k in range(n_components):
                    work[line, k] *= work[pivot, k] / _TWO_PI
                    work[pivot, k] = 1 / work[pivot, k]
                for i in range(a + 1, n_missing + 1):
                    for j in range(a + 1, i + 1):
                        target, left, upper = _entry(i, j), _entry(i, a), _entry(j, a)
                        for k in range(n_components):
                            work[target, k] -= work[left, k] * work[upper, k] * work[pivot, k]
            for label in range(out.shape[2]):
                largest, total = -np.inf, 0.0
                for k in range(starts[mixture, label], starts[mixture, label + 1]):
                    log_pivots = math.log(work[line, k]) if n_missing else 0.0
                    work[corner, k] = log_peaks[mixture, k] - (work[corner, k] + log_pivots) / 2
                    largest = max(largest, work[corner, k])
                for k in range(starts[mixture, label], starts[mixture, label + 1]):
                    if work[corner, k] > largest - NEGLIGIBLE:
                        total += math.exp(work[corner, k] - largest)
                out[mixture, row, label] = largest + math.log(total)

"""A mixture of multivariate normals within each class, and its density with any values integrated out.

With P for a component's precision matrix, its log density is a quadratic in x, with the gradient -g = -P (x - mean).
Integrating value j out adds g_j^2 / (2 P_jj) - log(P_jj / 2 pi) / 2 to it, whatever number stood in for that value.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnens._basics.kernel import inline_kernel, inner_kernel, kernel
from bnens._core.data.threads import split_rows
from bnens._core.nodes.node import require

# Rows times components in one working array, which then fits the processor's cache.
_WORKING_CELLS = 200_000
# A term that is this many nats below the largest changes no digit of a sum.
NEGLIGIBLE = 37.0
# Rows that lack the same numbers share a Cholesky factor, so many at a time.
_VECTOR_ROWS = 256
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True, eq=False)
class Components:
    """K normal distributions of d numbers. In component k, roots[k] @ (x - means[k]) is standard normal.

    Attributes
    ----------
    labels : (K,), each one's class, in increasing order. Every class has one at least
    weights : (K,), P(class, component)
    means : (K, d)
    roots : (K, d, d), or (1, d, d) if all share one. They are lower triangular, so row j is the regression of number j
        on the earlier ones, as in a complete network
    """

    labels: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    roots: np.ndarray

    @classmethod
    def of(
        cls, labels: np.ndarray, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, prior: np.ndarray
    ) -> "Components":
        """The `weights` share out each class's probability in `prior` (n_classes,)."""
        weights = weights * (prior / np.bincount(labels, weights))[labels]
        roots = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
        # Seven digits say more than the rows know, and halve the saved file.
        return cls(labels, weights, *(array.astype(np.float32).astype(np.float64) for array in (means, roots)))

    def check(self, n_classes: int, n_numbers: int) -> None:
        """`require` that the arrays of a file fit together."""
        size = self.labels.size
        shapes = self.labels.shape, self.weights.shape, self.means.shape, self.roots.shape[1:]
        fits = shapes == ((size,), (size,), (size, n_numbers), (n_numbers, n_numbers)) and len(self.roots) in (1, size)
        is_in_order = fits and self.labels.dtype.kind == "i" and (np.diff(self.labels) >= 0).all()
        require(is_in_order and np.unique(self.labels).tolist() == list(range(n_classes)), "a mixture is malformed")
        is_triangular = not np.triu(self.roots, 1).any() and (self.roots.diagonal(axis1=1, axis2=2) > 0).all()
        require(is_triangular and (self.weights > 0).all(), "a mixture is no distribution")

    def log_joint(self, values: np.ndarray) -> np.ndarray:
        """log p(values, class) for rows (n_rows, d) in which NaN is missing: (n_rows, n_classes)."""
        return self._log_joints(values, 0)[0]

    def log_joint_without_each(self, values: np.ndarray) -> np.ndarray:
        """(d + 1, n_rows, n_classes): with each number hidden, and last with none."""
        return self._log_joints(values, values.shape[1])

    def log_joints_along(self, values: np.ndarray, added: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """(n_sets, n_rows, n_classes): with only the numbers of each set observed. The first set is empty.

        Set i has `sizes[i]` numbers: number `added[i]`, and those of the latest set before it that is smaller by one.
        """
        size, n_classes = values.shape[1], self.labels[-1] + 1
        result = np.empty((len(sizes), len(values), n_classes))
        patterns, pattern_of = np.unique(np.isnan(values), axis=0, return_inverse=True)
        parts = self.labels, np.log(self.weights), self.means, self._covariances
        for pattern, is_missing in enumerate(patterns):
            alike = np.flatnonzero(pattern_of == pattern)
            for run in split_rows(slice(0, len(alike)), _VECTOR_ROWS):
                block = np.ascontiguousarray(values[alike[run]].T)
                largest = np.full((n_classes, len(sizes), block.shape[1]), -np.inf)
                sums, paths = np.zeros(largest.shape), np.empty((2, size + 1, block.shape[1]))
                space = np.empty((len(sizes), size + 1)), np.empty((2, size + 1), np.int64), paths
                _sum_along(block, is_missing, added, sizes, parts, space, largest, sums)
                result[:, alike[run]] = (largest + np.log(sums)).transpose(1, 2, 0)
        return result

    def _log_joints(self, values: np.ndarray, n_hidden: int) -> np.ndarray:
        is_missing = np.ascontiguousarray(np.isnan(values))
        values = np.ascontiguousarray(np.where(is_missing, 0.0, values))
        starts, (first, second) = self.class_starts, self._pairs
        result = np.empty((len(values), n_hidden + 1, len(starts) - 1))
        most_rows = max(1, _WORKING_CELLS // max(len(self.labels), len(first)))
        for rows in split_rows(slice(0, len(values)), most_rows):
            block = values[rows]
            # A log density is linear in the numbers and their products, so matrix products give all the components'.
            logs = block @ self._pulls.T + self._constants
            logs += (block.take(first, axis=1) * block.take(second, axis=1)) @ self._of_products
            left = is_missing[rows]
            if len(self.roots) == 1 and not n_hidden and left.any():
                _integrate_shared(logs, block, left, self._precisions[0], self._pulls)
                left = np.zeros_like(left)
            _sum_components(logs, block, left, self._precisions, self._pulls, self._log_widths, starts, result[rows])
        return result.swapaxes(0, 1)

    @cached_property
    def log_peaks(self) -> np.ndarray:
        """The log of each component's weight, and of its density at its mean: (K,)."""
        return np.log(self.weights) + (np.log(self.roots.diagonal(axis1=1, axis2=2)) - _LOG_ROOT_TWO_PI).sum(axis=1)

    @cached_property
    def class_starts(self) -> np.ndarray:
        """(n_classes + 1,): each class's first component."""
        return np.searchsorted(self.labels, np.arange(self.labels[-1] + 2))

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return np.triu_indices(self.means.shape[1])

    @cached_property
    def _precisions(self) -> np.ndarray:
        return self.roots.swapaxes(1, 2) @ self.roots

    @cached_property
    def _covariances(self) -> np.ndarray:
        inverse = np.linalg.inv(self.roots)
        return inverse @ inverse.swapaxes(1, 2)

    @cached_property
    def _pulls(self) -> np.ndarray:
        """P @ mean: (K, d)."""
        return np.ascontiguousarray((self._precisions @ self.means[:, :, None])[:, :, 0])

    @cached_property
    def _log_widths(self) -> np.ndarray:
        """-log(P_jj / 2 pi) / 2: (K or 1, d)."""
        return _LOG_ROOT_TWO_PI - np.log(self._precisions.diagonal(axis1=1, axis2=2)) / 2

    @cached_property
    def _constants(self) -> np.ndarray:
        """The log of each component's weight, and of its density at zero: (K,)."""
        return self.log_peaks - (self._pulls * self.means).sum(axis=1) / 2

    @cached_property
    def _of_products(self) -> np.ndarray:
        """The coefficient of x_i x_j, for i <= j, in each log density: (n_pairs, K or 1)."""
        first, second = self._pairs
        return np.ascontiguousarray((self._precisions[:, first, second] * np.where(first == second, -0.5, -1.0)).T)


@kernel
def _sum_components(
    logs: np.ndarray,
    values: np.ndarray,
    is_missing: np.ndarray,
    precisions: np.ndarray,
    pulls: np.ndarray,
    log_widths: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[row, j, class] = log of the sum of the class's components, without the missing values and value j.

    The last j hides nothing more, and may be the only one. `logs` (n_rows, K) are of `values` with zero for a missing
    one. A class's components are starts[class]:starts[class + 1].
    """
    size, n_hidden = values.shape[1], out.shape[1] - 1
    terms, missing = np.empty((n_hidden + 1, logs.shape[1])), np.empty(size, np.int64)
    swept, diagonal, widths = np.empty((size, size)), np.empty(size), np.empty(size)
    product, gradient = np.empty(size), np.empty(size)
    for row in range(len(logs)):
        n_missing, log_volume = 0, 0.0
        for j in range(size):
            missing[n_missing] = j
            n_missing += is_missing[row, j]
        for k in range(logs.shape[1]):
            total = logs[row, k]
            if n_missing or n_hidden:
                if k < len(precisions):  # a shared precision needs this only once for the row
                    _multiply(precisions[k], values[row], product)
                    log_volume = _sweep(precisions[k], missing, n_missing, swept, diagonal)
                    for j in range(n_hidden):
                        is_plain = n_missing == 0 or is_missing[row, j]
                        widths[j] = log_widths[k, j] if is_plain else _LOG_ROOT_TWO_PI - np.log(diagonal[j]) / 2
                for j in range(size):
                    gradient[j] = product[j] - pulls[k, j]
                total += log_volume
                for a in range(n_missing):
                    step = gradient[missing[a]] / swept[a, missing[a]]
                    total += gradient[missing[a]] * step / 2
                    for j in range(size):
                        gradient[j] -= swept[a, j] * step
                for j in range(n_hidden):
                    gain = 0.0 if is_missing[row, j] else gradient[j] ** 2 / (2 * diagonal[j]) + widths[j]
                    terms[j, k] = total + gain
            terms[n_hidden, k] = total
        for j in range(n_hidden + 1):
            for label in range(len(starts) - 1):
                largest, total = -np.inf, 0.0
                for k in range(starts[label], starts[label + 1]):
                    largest = max(largest, terms[j, k])
                for k in range(starts[label], starts[label + 1]):
                    if terms[j, k] > largest - NEGLIGIBLE:
                        total += np.exp(terms[j, k] - largest)
                out[row, j, label] = largest + np.log(total)


@kernel
def _integrate_shared(
    logs: np.ndarray, values: np.ndarray, is_missing: np.ndarray, precision: np.ndarray, pulls: np.ndarray
) -> None:
    """Integrate the missing values out of `logs`, as `_sum_components` does, for components that share a precision.

    They then share every step too, so each is one vectorized loop over them.
    """
    n_components, size = pulls.shape
    missing, swept, diagonal, product = np.empty(size, np.int64), np.empty((size, size)), np.empty(size), np.empty(size)
    gradients = np.empty((size, n_components))
    for row in range(len(logs)):
        n_missing = 0
        for j in range(size):
            missing[n_missing] = j
            n_missing += is_missing[row, j]
        if n_missing == 0:
            continue
        _multiply(precision, values[row], product)
        log_volume = _sweep(precision, missing, n_missing, swept, diagonal)
        for k in range(n_components):
            logs[row, k] += log_volume
            for a in range(n_missing):
                gradients[a, k] = product[missing[a]] - pulls[k, missing[a]]
        for a in range(n_missing):
            inverse = 1 / swept[a, missing[a]]
            for k in range(n_components):
                logs[row, k] += gradients[a, k] ** 2 * (inverse / 2)
            for b in range(a + 1, n_missing):
                factor = swept[a, missing[b]] * inverse
                for k in range(n_components):
                    gradients[b, k] -= factor * gradients[a, k]


@inner_kernel
def _multiply(symmetric: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    """out = symmetric @ vector, as a sum of its rows, which the compiler vectorizes."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(out)):
        for j in range(len(out)):
            out[j] += vector[i] * symmetric[i, j]


@inner_kernel
def _sweep(
    precision: np.ndarray, missing: np.ndarray, n_missing: int, swept: np.ndarray, diagonal: np.ndarray
) -> float:
    """Gaussian elimination of the first `n_missing` of `missing`. Returns the sum of -log(pivot / 2 pi) / 2.

    swept[a] becomes row missing[a] of the precision once the earlier ones are integrated out, and `diagonal` that of
    the precision once all are.
    """
    size, log_volume = len(diagonal), 0.0
    for j in range(size):
        diagonal[j] = precision[j, j]
    for a in range(n_missing):
        for j in range(size):
            swept[a, j] = precision[missing[a], j]
        for earlier in range(a):
            factor = swept[a, missing[earlier]] / swept[earlier, missing[earlier]]
            for j in range(size):
                swept[a, j] -= factor * swept[earlier, j]
        pivot = swept[a, missing[a]]
        log_volume += _LOG_ROOT_TWO_PI - np.log(pivot) / 2
        for j in range(size):
            diagonal[j] -= swept[a, j] ** 2 / pivot
    return log_volume


@kernel
def _sum_along(
    values: np.ndarray,
    is_missing: np.ndarray,
    added: np.ndarray,
    sizes: np.ndarray,
    parts: tuple,
    space: tuple,
    largest: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Sum each class's components, as exp(largest) * sums, for each set and each row of `values` (d, n_rows).

    Adding a number to a set adds one line to the Cholesky factor of its covariance, and one standardized residual to
    its log density. The *path* is the observed numbers of the current set, in the order in which they were added.
    """
    labels, log_weights, means, covariances = parts
    lines, (path, lengths), (residuals, logs) = space[0], (space[1][0], space[1][1]), (space[2][0], space[2][1])
    n_rows, lengths[0] = values.shape[1], 0
    for k in range(len(labels)):
        for row in range(n_rows):
            logs[0, row] = log_weights[k]
        for i in range(len(sizes)):
            length, j = 0 if i == 0 else lengths[sizes[i] - 1], added[i]
            if i > 0 and not is_missing[j]:
                line, own, path[length] = lines[i], residuals[length], i
                if k < len(covariances):  # a shared covariance needs this only once
                    _extend_factor(covariances[k], added, path, length, lines)
                mean, scale, height = means[k, j], line[length], line[-1]
                for row in range(n_rows):
                    own[row] = values[j, row] - mean
                for a in range(length):
                    slope, earlier = line[a], residuals[a]
                    for row in range(n_rows):
                        own[row] -= slope * earlier[row]
                before, after = logs[length], logs[length + 1]
                for row in range(n_rows):
                    own[row] *= scale
                    after[row] = before[row] + height - own[row] * own[row] / 2
                length += 1
            lengths[sizes[i]] = length
            _add_exponentials(logs[length], largest[labels[k], i], sums[labels[k], i])


@inline_kernel
def _extend_factor(covariance: np.ndarray, added: np.ndarray, path: np.ndarray, length: int, lines: np.ndarray) -> None:
    """Fill the line of the set path[length], with its diagonal entry inverted, and last the log of the peak density."""
    i = path[length]
    variance = covariance[added[i], added[i]]
    for a in range(length):
        entry = covariance[added[i], added[path[a]]]
        for b in range(a):
            entry -= lines[i, b] * lines[path[a], b]
        lines[i, a] = entry * lines[path[a], a]
        variance -= lines[i, a] ** 2
    lines[i, length] = 1 / math.sqrt(variance)
    lines[i, -1] = math.log(lines[i, length]) - _LOG_ROOT_TWO_PI


@inline_kernel
def _add_exponentials(logs: np.ndarray, largest: np.ndarray, sums: np.ndarray) -> None:
    """exp(largest) * sums += exp(logs). The C library's exp cannot be vectorized, and took most of the time."""
    for row in range(len(logs)):
        gap = logs[row] - largest[row]
        # exp(-|gap|) is the 64th power of a Pade approximant, to within 1e-14.
        x = min(abs(gap), NEGLIGIBLE) / 64
        square = x * x
        even, odd = 1680 + square * (180 + square), x * (840 + 20 * square)
        ratio = (even - odd) / (even + odd)
        for _ in range(6):
            ratio *= ratio
        sums[row] = sums[row] * ratio + 1 if gap > 0 else sums[row] + ratio
        largest[row] = logs[row] if gap > 0 else largest[row]

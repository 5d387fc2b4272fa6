"""Growing one network by its exact leave-one-out Brier score.

Arrays over rows have the row as their last, contiguous axis, so that the loops over rows vectorize.
"""

import numpy as np

from bnens._basics.kernel import kernel

# What a feature must gain to be in a network, in units of one row's Brier score.
_ENTRY_PRICE = 0.3


@kernel
def held_out_factors(
    codes: np.ndarray,
    sizes: np.ndarray,
    family: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    removed: np.ndarray,
    strength: float,
    scratch: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Fill factors[d], (n_classes, n_rows), with P(x | class, first d parents) as counted without each row.

    Leaving a row out takes `removed` of its weight. `family` lists the child and then its parents. `scratch` is zero
    before and after, and has room for the dense table with one more state of the child, where each context keeps
    its total.
    """
    n_classes, n_rows = factors.shape[1:]
    child, size = codes[family[0]], sizes[family[0]]
    totals, cells = np.zeros(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    overall, base, stride = np.zeros(size), np.empty(n_rows), (size + 1) * n_classes
    for row in range(n_rows):
        overall[child[row]] += weights[row]
    weight = overall.sum()
    for row in range(n_rows):
        base[row] = (overall[child[row]] - removed[row] + 1) / (weight - removed[row] + size)
    for depth in range(len(family)):
        if depth:
            parent = codes[family[depth]]
            for row in range(n_rows):
                totals[row] += parent[row] * stride
            stride *= sizes[family[depth]]
        for row in range(n_rows):
            cells[row] = totals[row] + (child[row] + 1) * n_classes
        for row in range(n_rows):
            scratch[cells[row] + labels[row]] += weights[row]
            scratch[totals[row] + labels[row]] += weights[row]
        for k in range(n_classes):
            lower, factor, counts = factors[depth - 1, k] if depth else base, factors[depth, k], scratch[k:]
            for row in range(n_rows):
                own = removed[row] * (labels[row] == k)
                factor[row] = (counts[cells[row]] - own + strength * lower[row]) / (
                    counts[totals[row]] - own + strength
                )
        for row in range(n_rows):
            scratch[cells[row] + labels[row]] = scratch[totals[row] + labels[row]] = 0.0
    for row in range(n_rows):
        if overall[child[row]] == removed[row]:  # without this row, training never met the value
            factors[: len(family), :, row] = 1.0


@kernel
def _brier(
    posterior: np.ndarray, factor: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> float:
    """The weighted Brier score, less a constant, of `posterior` times `factor`. `sums` is (3, n_rows) of scratch."""
    total, squares, right = sums[0], sums[1], sums[2]
    sums[:] = 0.0
    for k in range(len(posterior)):
        first, second = posterior[k], factor[k]
        for row in range(len(labels)):
            joint = first[row] * second[row]
            total[row] += joint
            squares[row] += joint * joint
            right[row] += joint * (labels[row] == k)
    for row in range(len(labels)):
        total[row] = weights[row] * (squares[row] - 2 * right[row] * total[row]) / (total[row] * total[row])
    return total.sum()


@kernel
def _update(posterior: np.ndarray, factor: np.ndarray, divide: bool, total: np.ndarray) -> None:
    """Multiply or divide by a factor, and normalize. The floor leaves a way back for a class that seems impossible."""
    total[:] = 0.0
    for k in range(len(posterior)):
        own, other = posterior[k], factor[k]
        for row in range(len(total)):
            own[row] = own[row] / other[row] if divide else own[row] * other[row]
            total[row] += own[row]
    for k in range(len(posterior)):
        own = posterior[k]
        for row in range(len(total)):
            own[row] = own[row] / total[row] + 1e-200


@kernel
def grow(
    codes: np.ndarray,
    sizes: np.ndarray,
    families: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    removed: np.ndarray,
    posterior: np.ndarray,
    strength: float,
    scratch: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offer each of `families` in turn: a child, then its parents, then -1s. `posterior` starts as the class prior.

    An offer may replace the child's factor by one with any number of the first parents, or remove it. Returns for
    each feature the offer that it kept and how many of its parents (-1 if it has no factor), and its share of the gain.
    """
    n_features, shares = len(codes), weights / removed.mean()
    kept, depths, credit = np.full(n_features, -1), np.full(n_features, -1), np.zeros(n_features)
    held, factors = np.empty((n_features, *posterior.shape)), np.ones((families.shape[1] + 1, *posterior.shape))
    sums = np.empty((3, len(labels)))
    loss = _brier(posterior, factors[-1], labels, shares, sums)
    for offer in range(len(families)):
        child, length = families[offer, 0], (families[offer] >= 0).sum()
        held_out_factors(codes, sizes, families[offer, :length], labels, weights, removed, strength, scratch, factors)
        present = depths[child] >= 0
        if present:
            _update(posterior, held[child], True, sums[0])
        best, best_gain, best_loss = -2, 1e-7, loss
        for depth in range(-1 if present else 0, length):  # factors[-1] is all ones
            tried = _brier(posterior, factors[depth], labels, shares, sums)
            gain = loss - tried - _ENTRY_PRICE * (int(depth >= 0) - int(present))
            if gain > best_gain:
                best, best_gain, best_loss = depth, gain + 1e-7, tried
        if best >= -1:
            for position in range(best + 1):
                credit[families[offer, position]] += (loss - best_loss) / (best + 1)
            kept[child], depths[child], loss = offer, best, best_loss
            for k in range(len(posterior)):
                for row in range(len(labels)):
                    held[child, k, row] = factors[best, k, row]
        if depths[child] >= 0:
            _update(posterior, held[child], False, sums[0])
    return kept, depths, credit

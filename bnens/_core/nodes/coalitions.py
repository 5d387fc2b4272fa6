"""The arithmetic of Shapley values, which knows no kind of node.

A *coalition* is a set of features that are observed while the rest are not. A feature's Shapley value is what it adds
to those before it, averaged over all orders of the features. That is a weighted sum over coalitions.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, slot_of
from bnens._core.data.threads import split_rows

# The numbers in one working array, which then fits the processor's cache.
_WORKING_CELLS = 200_000
# Features whose effects agree to this many parts are taken to be twins.
_TWIN_TOLERANCE = 1e-9
# The points and weights of Gauss's rule for an integral from 0 to 1.
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(5)
PATH_POINTS, PATH_WEIGHTS = (_POINTS + 1) / 2, _WEIGHTS / 2
_LEAST_STEP = 1e-2


class Coalitions(NamedTuple):
    """Some coalitions, from the empty one to the full one, and the sum over them that gives Shapley values.

    Attributes
    ----------
    masks : (n_coalitions, n_features), whether each feature is observed
    added : (n_coalitions,). Each coalition is the latest one before it that is smaller by one, plus this feature
    weights : (n_features, n_coalitions)
    """

    masks: np.ndarray
    added: np.ndarray
    weights: sparse.csr_array

    def values(self, worths: np.ndarray) -> np.ndarray:
        """The Shapley values (n_features, ...) of a game in which the coalitions have `worths` (n_coalitions, ...)."""
        gains = (worths - worths[0]).reshape(len(worths), -1)
        return (self.weights @ gains).reshape(self.masks.shape[1], *worths.shape[1:])


@cache
def every_coalition(n_features: int) -> Coalitions:
    """Coalition i has the features whose bits are set in i. The values are exact."""
    masks = (np.arange(2**n_features)[:, None] >> np.arange(n_features) & 1).astype(bool)
    # The share of the orders in which one given set of this size comes right before a feature.
    shares = np.array([*(1 / (n_features * math.comb(n_features - 1, size)) for size in range(n_features)), 0.0])
    sizes = masks.sum(axis=1)
    weights = np.where(masks.T, shares[sizes - 1], -shares[sizes])
    lowest_bits = np.array([(i & -i).bit_length() - 1 for i in range(len(masks))])
    return Coalitions(masks, lowest_bits, sparse.csr_array(weights))


def about(n_coalitions: int, n_features: int, seed: int = 0) -> Coalitions:
    """Every coalition if there are no more than so many. Otherwise the starts of some orders, and of their reverses.

    An order with its reverse is exact wherever features interact only in pairs. The orders are a Latin hypercube, so
    that each feature comes early, midway and late equally often.
    """
    if n_features <= math.log2(max(n_coalitions, 2 * n_features, 1)):
        return every_coalition(n_features)
    n_pairs, random = max(1, round(n_coalitions / (2 * n_features))), np.random.default_rng(seed)
    strata = random.permuted(np.tile(np.arange(n_pairs), (n_features, 1)), axis=1).T
    times = (strata + random.random(strata.shape)) * random.choice([-1, 1], strata.shape)
    orders = np.argsort(np.vstack([times, -times]), axis=1)
    ranks = np.argsort(orders, axis=1)
    masks = (ranks[:, None] <= np.arange(n_features)[:, None]).reshape(-1, n_features)
    after = 1 + np.arange(orders.size)
    before = np.where((after - 1) % n_features, after - 1, 0)
    entries = np.repeat([1, -1], orders.size) / len(orders), (np.tile(orders.ravel(), 2), np.append(after, before))
    return Coalitions(np.vstack([np.zeros(n_features, bool), masks]), np.append(-1, orders), sparse.csr_array(entries))


def copies(schema: Schema, encoded: Encoded, features: Sequence[str], masks: np.ndarray) -> Encoded:
    """All the rows once for each mask in turn, with the `features` that it leaves out unobserved."""
    n_rows = len(encoded)
    codes, values, bags = np.tile(encoded.codes, len(masks)), np.tile(encoded.values, len(masks)), []
    blocks = {"codes": codes, "values": values}
    is_kept = np.ones((len(encoded.bags), len(masks)), bool)
    for name, mask in zip(features, masks.T, strict=True):
        column, slot = schema[name], slot_of(schema, name)
        if column.block == "bags":
            is_kept[slot] = mask
        else:
            blocks[column.block][slot].reshape(len(masks), n_rows)[~mask] = column.unobserved_value
    for bag, mask in zip(encoded.bags, is_kept, strict=True):
        with_empty_row = sparse.csr_array((bag.data, bag.indices, [*bag.indptr, bag.nnz]), (n_rows + 1, bag.shape[1]))
        bags.append(with_empty_row[np.where(mask[:, None], np.arange(n_rows), n_rows).ravel()])
    return Encoded(codes, values, tuple(bags))


def with_twins_alike(values: np.ndarray, alone: np.ndarray, last: np.ndarray) -> np.ndarray:
    """`values` from a sample of orders, averaged among twins. All three arrays are (n_features, n_rows, width).

    In a row, twins are features that add the same when they come `alone`, and the same when they come `last`.
    """
    # One number stands for both effects on all the classes. No two kinds of feature meet in it but by chance.
    mixers = np.random.default_rng(0).random((2, values.shape[2]))
    keys = (alone * mixers[0] + last * mixers[1]).sum(axis=2).T
    order = np.argsort(keys, axis=1)
    ranked = np.take_along_axis(keys, order, axis=1)
    is_first = np.diff(ranked, axis=1, prepend=-np.inf) > _TWIN_TOLERANCE * np.abs(ranked)
    is_first |= np.abs(ranked) < _TWIN_TOLERANCE
    starts, rows = np.flatnonzero(is_first), np.arange(len(keys)).repeat(len(values))
    sizes = np.diff(starts, append=keys.size)
    means = np.add.reduceat(values[order.ravel(), rows], starts) / sizes[:, None]
    shared = np.empty_like(values)
    shared[order.ravel(), rows] = means.repeat(sizes, axis=0)
    return shared


def adding_up(values: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """`values` (n_features, ...) that sum to `totals`. What they lack goes to them in proportion to their sizes."""
    sizes = np.abs(values)
    whole = sizes.sum(axis=0)
    sizes *= np.divide(totals - values.sum(axis=0), whole, out=np.zeros(whole.shape), where=whole > 0)
    return np.add(values, sizes, out=sizes)


def carried(function: Callable[[np.ndarray], np.ndarray], start: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Roughly the Shapley values of a `function` of log scores, from the `values` (n_features, n_rows, n_classes).

    By Owen's formula a Shapley value is the mean, over q from 0 to 1, of what a feature adds when each other one is
    there with probability q. The logs then lie about `start` + q * the sum of the values, with a variance of
    q (1 - q) * the sum of their squares. So each value is multiplied by the function's mean slope across that spread.
    The function must ignore a term that all classes share. If it is linear, the result is exact.
    """
    n_features, n_rows, n_classes = values.shape
    size = max(1, _WORKING_CELLS // (len(PATH_POINTS) * min(n_features, n_classes) * n_classes))
    parts = [_carried(function, start[rows], values[:, rows]) for rows in split_rows(slice(0, n_rows), size)]
    return np.concatenate(parts, axis=1)


def _carried(function: Callable[[np.ndarray], np.ndarray], start: np.ndarray, values: np.ndarray) -> np.ndarray:
    n_classes, whole = start.shape[1], values.sum(axis=0)
    q, weights = PATH_POINTS[:, None, None], PATH_WEIGHTS[:, None, None]
    if len(values) < n_classes > 2:  # a step for each feature is less work than a slope for each class
        others = start + q[..., None] * (whole - values)
        return np.tensordot(PATH_WEIGHTS, function(others + values) - function(others), axes=1)
    if n_classes == 2:  # only the difference matters, so one slope serves
        moves, axes = values[..., 1:] - values[..., :1], np.array([[0.0, 1.0]])
    else:
        moves, axes = values, np.eye(n_classes)
    # Half the width of a uniform distribution with that variance: (n_points, n_rows, n_axes).
    steps = np.sqrt(3 * q * (1 - q) * (moves**2).sum(axis=0)) + _LEAST_STEP
    centers, offsets = (start + q * whole)[:, :, None], steps[..., None] * axes
    rises = function(centers + offsets) - function(centers - offsets)
    slopes = np.einsum("qna,qnaw->naw", weights / (2 * steps), rises)
    if n_classes == 2:
        return moves * slopes[:, 0]
    return (moves.swapaxes(0, 1) @ slopes).swapaxes(0, 1)

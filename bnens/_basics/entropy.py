"""Plug-in information measures of tables of counts, in nats. Each axis is one variable."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

# Rounding alone leaves a sum of entropies this far from zero.
TOLERANCE = 1e-12


def table_entropy(counts: np.ndarray) -> float:
    """The joint entropy of all axes; zero for an empty table."""
    occupied = counts[counts > 0]
    proportions = occupied / occupied.sum() if occupied.size else occupied
    return float(-(proportions * np.log(proportions)).sum()) + 0.0  # never a negative zero


def interaction(entropy_of: Callable[[Sequence[int]], float], size: int, given: Sequence[int] = ()) -> float:
    """McGill's interaction information of variables 0..size-1, as an alternating sum of joint entropies.

    I(V | given) = -sum over the subsets S of V of (-1)^(|V| - |S|) H(S, given), where `entropy_of` gives H.
    Of two variables it is their mutual information, and of one its negated entropy.
    """
    total = 0.0
    for order in range(size + 1):
        sign = (-1) ** (size - order)
        for subset in combinations(range(size), order):
            total += sign * entropy_of((*subset, *given))
    return 0.0 - total  # never a negative zero


def table_interaction(counts: np.ndarray, *, given_first: bool = False) -> float:
    """The interaction information of all axes, or of the others given the first."""
    if given_first:
        counts = np.moveaxis(counts, 0, -1)
    axes = range(counts.ndim)

    def entropy_of(kept: Sequence[int]) -> float:
        return table_entropy(np.asarray(counts.sum(axis=tuple(axis for axis in axes if axis not in kept))))

    if given_first:
        return interaction(entropy_of, counts.ndim - 1, axes[-1:])
    return interaction(entropy_of, counts.ndim)

"""Whole numbers that are codes, such as those of stores: each has an effect, which says nothing of that of the next.

Neighboring values of a quantity have nearly the same classes. Neighboring codes differ as much as any two do. So the
test compares the effects' variance between neighbors with their variance over all the values, as a variogram does.
"""

import numpy as np
import pandas as pd

# With fewer rows to a code, too little could be learned of each.
_MOST_CODES, _ROWS_OF_A_CODE = 2000, 4
# More classes are merged into this many, which bounds the table of counts.
_TESTED_CLASSES = 64
# A quantity may have a step or a special value, which sets it apart from this many neighbors.
_JUMPS = 2
# The z score with which neighbors must differ beyond chance, and their least share of the variance.
_CLEAR_Z, _LEAST_SHARE = 3.0, 1 / 3


def possible_codes(numbers: np.ndarray) -> tuple[float, ...]:
    """The distinct ones among these whole numbers, if they repeat enough to be codes."""
    present = numbers[~np.isnan(numbers)]
    distinct = np.sort(pd.unique(present))
    return tuple(distinct.tolist()) if len(distinct) > 2 and _repeat_enough(distinct, len(present)) else ()


def _repeat_enough(distinct: np.ndarray, n_rows: float) -> bool:
    return bool(len(distinct) <= min(_MOST_CODES, n_rows / _ROWS_OF_A_CODE) and np.abs(distinct).max() < 2**52)


def are_codes(numbers: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the classes show that these whole numbers have no order. All three arrays are (n_rows,)."""
    is_known = (labels >= 0) & (weights > 0) & ~np.isnan(numbers)
    ranks, values = pd.factorize(numbers[is_known], sort=True)
    if len(values) <= _JUMPS + 1 or not _repeat_enough(values, weights[is_known].sum()):
        return False
    classes = labels[is_known] % _TESTED_CLASSES
    width = int(classes.max()) + 1
    counts = np.bincount(ranks * width + classes, weights[is_known], len(values) * width).reshape(-1, width)
    return _neighbors_differ(counts[:, counts.any(axis=0)])


def _neighbors_differ(counts: np.ndarray) -> bool:
    """For the `counts` (n_values, n_classes) of the values in their order."""
    sizes = counts.sum(axis=1, keepdims=True)
    shares, prior = counts / sizes, counts.sum(axis=0) / sizes.sum()
    both = sizes[1:] + sizes[:-1]
    pooled, precisions = (counts[1:] + counts[:-1]) / both, sizes[1:] * sizes[:-1] / both
    # For each pair and class: the squared difference beyond what chance gives, and the variance that chance gives.
    chance = pooled * (1 - pooled) * both / np.maximum(both - 1, both / 2)
    excess = precisions * np.diff(shares, axis=0) ** 2 - chance
    kept = np.argsort((excess / prior).sum(axis=1))[:-_JUMPS]
    excess, chance, pooled, precisions = excess[kept], chance[kept], pooled[kept], precisions[kept]

    # Pearson's terms, where the added row keeps a rare class's single row from passing for an effect.
    scales = precisions / (precisions * pooled + 1)
    # A chi-square term has the variance 2, and a half more from the pairs that overlap it.
    noise = np.sqrt(3 * np.square((scales * chance).sum(axis=1)).sum() / max(len(prior) - 1, 1))
    if (scales * excess).sum() <= _CLEAR_Z * noise:
        return False
    between_neighbors = (excess / prior).sum() / (2 * precisions.sum())
    chi_square, freedom = (sizes * (shares - prior) ** 2 / prior).sum(), (len(sizes) - 1) * (len(prior) - 1)
    overall = (chi_square - freedom) / (sizes.sum() - np.square(sizes).sum() / sizes.sum())
    # Among few codes, the pairs that were left out hold much of the variance.
    return bool(between_neighbors > _LEAST_SHARE * overall * len(kept) / (len(kept) + 2 * _JUMPS))

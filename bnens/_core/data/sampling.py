"""Bounded samples of rows, from which cuts and structures are chosen."""

import numpy as np

_ROWS_OF_A_RARE_CLASS = 1000


def uniform_sample(n_rows: int, size: int, seed: int) -> np.ndarray | slice:
    """The positions of `size` random rows, in their order; all the rows if there are no more than that."""
    if n_rows <= size:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


def class_quota(size: int, n_classes: int) -> int:
    """The rows that each class keeps in a sample of `size`. All the quotas together are a quarter of it at most."""
    return max(1, min(_ROWS_OF_A_RARE_CLASS, size // (4 * n_classes)))


def sample_keeping_rare_classes(labels: np.ndarray, size: int, seed: int) -> np.ndarray | slice:
    """A uniform sample, and more rows of each class that falls short of its quota in it."""
    uniform = uniform_sample(len(labels), size, seed)
    if isinstance(uniform, slice):
        return uniform
    n_groups = int(labels.max()) + 2  # unlabeled rows are a group too
    lacking = class_quota(size, max(n_groups - 1, 1)) - np.bincount(labels[uniform] + 1, minlength=n_groups)
    if (lacking[int(labels.min()) + 1 :] <= 0).all():
        return uniform
    groups = labels + 1
    available = lacking[groups] > 0
    available[uniform] = False
    others = np.random.default_rng(seed).permutation(np.flatnonzero(available))
    added = others[rank_in_group(groups[others]) < lacking[groups[others]]]
    return np.union1d(uniform, added)


def rows_by_group(groups: np.ndarray, n_groups: int = 0) -> list[np.ndarray]:
    """The positions of the entries of each group from 0, in order. There are at least `n_groups` groups."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups, minlength=n_groups).cumsum()[:-1])


def rank_in_group(groups: np.ndarray) -> np.ndarray:
    """For each entry, the number of earlier entries of the same group."""
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    ranks = np.empty(len(groups), dtype=np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return ranks

"""Assigning rows to folds, for evaluation and for every model that holds rows out.

A held-out row must be as new to the model as a future row will be. So the rows of a group, and the copies of a row,
share a fold. A frequency counts separate observations, so it is split: held out whole, its row would look like a
combination that training never saw.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bnens._core.data.dataset import UNLABELED, Dataset

Random = np.random.Generator | np.random.RandomState

NO_FOLD = -1
# NumPy's hypergeometric draws take fewer than a billion items.
_MOST_OBSERVATIONS = 500_000_000
# Groups are ordered by their size times up to this factor, so that each call gives another partition.
_SIZE_JITTER = 1.5


class Folds(NamedTuple):
    """Pieces of rows, each in one fold. Every array has the shape (n_pieces,).

    Attributes
    ----------
    rows : the row of each piece, in increasing order. It is 0, 1, 2, ... unless frequencies were split
    folds : its fold, from 0; `NO_FOLD` for an unlabeled row
    weights : its weight. The pieces of a row add up to the row's weight
    """

    rows: np.ndarray
    folds: np.ndarray
    weights: np.ndarray


def assign_folds(
    labels: np.ndarray,
    n_folds: int,
    random: Random,
    *,
    groups: np.ndarray | None = None,
    frequencies: np.ndarray | None = None,
) -> Folds:
    """Random folds with about the same size and the same proportions of the classes.

    Parameters
    ----------
    labels : (n_rows,), each row's class from 0, or `UNLABELED`
    groups : (n_rows,), any integers. A group is never split, so with fewer groups than folds some folds are empty
    frequencies : (n_rows,), how many observations each row stands for. None gives each piece the weight 1
    """
    if isinstance(random, np.random.RandomState):
        random = np.random.default_rng(random.randint(2**32, dtype=np.int64))
    weights = np.ones(len(labels)) if frequencies is None else np.asarray(frequencies, dtype=np.float64)
    known = np.flatnonzero(labels != UNLABELED)
    folds = np.full(len(labels), NO_FOLD)
    if groups is not None and len(known):
        folds[known] = _folds_of_groups(labels[known], groups[known], weights[known], n_folds, random)
    elif (weights[known] >= 2).any():
        return _split_frequencies(labels, weights, n_folds, random)
    else:
        shuffled = random.permutation(known)
        folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(known)) % n_folds
    return Folds(np.arange(len(labels)), folds, weights)


def table_folds(data: Dataset, n_folds: int, random: Random, weight_kind: str = "auto") -> Folds:
    """Folds that keep the user's groups and the copies of a row together. The pieces have the user's own weights."""
    groups = data.fold_groups(weight_kind)
    if data.has_frequencies(weight_kind):
        return assign_folds(data.labels, n_folds, random, groups=groups, frequencies=data.weights)
    return assign_folds(data.labels, n_folds, random, groups=groups)._replace(weights=data.weights)


def _folds_of_groups(
    labels: np.ndarray, groups: np.ndarray, weights: np.ndarray, n_folds: int, random: np.random.Generator
) -> np.ndarray:
    """The groups go round the folds in order of their rarest class and then their size, which spreads both."""
    groups = pd.factorize(groups)[0]
    sizes = np.bincount(groups, weights)
    rarity = np.argsort(np.argsort(np.bincount(labels, weights), kind="stable"))
    rarest = np.full(len(sizes), len(rarity))
    np.minimum.at(rarest, groups, rarity[labels])
    order = np.lexsort((-sizes * random.uniform(1, _SIZE_JITTER, len(sizes)), rarest))
    folds = np.empty(len(sizes), dtype=np.int64)
    folds[order] = random.permutation(n_folds)[np.arange(len(sizes)) % n_folds]
    return folds[groups]


def _split_frequencies(labels: np.ndarray, weights: np.ndarray, n_folds: int, random: np.random.Generator) -> Folds:
    """Each fold draws its part of each class's observations, without replacement."""
    scale = max(1.0, weights.sum() / _MOST_OBSERVATIONS)
    observations = np.maximum(weights / scale, 1).astype(np.int64)
    drawn = np.zeros((len(labels), n_folds), dtype=np.int32)
    n_assigned = 0
    for label, rows in pd.Series(labels).groupby(labels).indices.items():
        if label == UNLABELED:
            drawn[rows, 0] = observations[rows]
            continue
        left = observations[rows]
        n_rounds, n_extra = divmod(int(left.sum()), n_folds)
        # The extra observations go on round the folds from where those of the last class stopped.
        sizes = n_rounds + ((np.arange(n_folds) - n_assigned) % n_folds < n_extra)
        n_assigned += n_extra
        for fold in np.flatnonzero(sizes):
            drawn[rows, fold] = random.multivariate_hypergeometric(left, sizes[fold])
            left = left - drawn[rows, fold]
    rows, folds = np.nonzero(drawn)
    pieces = drawn[rows, folds] * (weights / observations)[rows]
    return Folds(rows, np.where(labels[rows] == UNLABELED, NO_FOLD, folds), pieces)

"""Rows that repeat others far more often than their columns' values would have them do by chance."""

import numpy as np
import pandas as pd

from bnens._basics.labels import factorize

# Tables of a few coarse columns, such as a census, have a tenth of their rows alike with no copying.
_LEAST_SHARE = 0.15
# Columns that depend on each other make rows meet more often than shuffled ones do, so the margin is wide.
_TIMES_CHANCE = 20


def count_copies(X: pd.DataFrame, y: pd.Series, seed: int) -> int:
    """The number of rows that repeat an earlier one in every column, or 0 if they are few or could be chance."""
    codes = np.column_stack([*(factorize(column)[0] for _, column in X.items()), factorize(y)[0]])
    n_copies = _count_repeats(codes)
    if n_copies < _LEAST_SHARE * len(codes):
        return 0
    by_chance = _count_repeats(np.random.default_rng(seed).permuted(codes, axis=0))
    return n_copies if n_copies > _TIMES_CHANCE * (by_chance + 1) else 0


def _count_repeats(codes: np.ndarray) -> int:
    return int(pd.DataFrame(codes).duplicated().sum())

"""Dealing rows into the folds that chains hold out."""

from dataclasses import replace

import numpy as np

from bnens._core.data.encoding import Batch

# A row of at least this weight stands for several observations.
_SEVERAL = 2.0


def most_dealt_rows(batch: Batch, n_folds: int) -> int:
    return len(batch) + (n_folds - 1) * int((batch.weights >= _SEVERAL).sum())


def deal(
    batch: Batch, shares: np.ndarray, random: np.random.Generator, *, are_frequencies: bool
) -> tuple[Batch, np.ndarray]:
    """The rows, and the fold of each. `shares` are the folds' sizes as small whole numbers.

    Every class is spread evenly. A frequency is dealt as the observations that it counts would be, so its row may
    come back in several pieces: held out whole, it would look like a combination that training never saw.
    """
    cycle = np.repeat(np.arange(len(shares)), shares)
    folds = np.empty(len(batch), dtype=np.int64)
    folds[np.argsort(batch.labels + random.random(len(batch)))] = np.resize(cycle, len(batch))
    is_several = are_frequencies & (batch.weights >= _SEVERAL)
    if not is_several.any():
        return batch, folds
    single, several = np.flatnonzero(~is_several), np.flatnonzero(is_several)
    n_observations = np.minimum(batch.weights[several], 2**53).astype(np.int64)
    pieces = random.multinomial(n_observations, shares / shares.sum())
    sources, piece_folds = np.nonzero(pieces)
    piece_weights = pieces[sources, piece_folds] * (batch.weights[several] / n_observations)[sources]
    dealt = batch.take(np.concatenate([single, several[sources]]))
    weights = np.concatenate([batch.weights[single], piece_weights])
    return replace(dealt, weights=weights), np.concatenate([folds[single], piece_folds])

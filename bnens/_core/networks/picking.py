"""Random states from tables of probabilities."""

import numpy as np

from bnens._basics.kernel import kernel


def pick_states(table: np.ndarray, given: tuple[np.ndarray, ...], random: np.random.Generator) -> np.ndarray:
    """A random state from each of the `given` distributions, which run along the last axis of `table`."""
    rows = np.ravel_multi_index(given, table.shape[:-1])
    cumulative = np.cumsum(table, axis=-1).reshape(-1, table.shape[-1])
    return _search(cumulative, rows.ravel(), random.random(rows.size)).reshape(rows.shape)


@kernel
def _search(cumulative: np.ndarray, rows: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Each row of `cumulative` is contiguous. Its last entry is never read, so rounding cannot pass it."""
    states = np.zeros(len(rows), dtype=np.int32)
    for i in range(len(rows)):
        while states[i] < cumulative.shape[1] - 1 and cumulative[rows[i], states[i]] <= uniform[i]:
            states[i] += 1
    return states

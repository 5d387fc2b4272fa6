"""Applying a function of encoded rows to a whole table, a block at a time."""

from collections.abc import Callable

import numpy as np

from bnens._basics.progress import track
from bnens._core.data.encoding import Encoded, Encoder
from bnens._core.data.threads import map_threads, split_rows


def apply_blocks(
    function: Callable[[Encoded], np.ndarray], encoder: Encoder, shape: tuple[int, ...], n_jobs: int | None = None
) -> np.ndarray:
    """The function's results, `shape` for each row, as one array."""
    results = np.empty((encoder.n_rows, *shape))

    def fill(block: slice) -> None:
        results[block] = function(encoder.encode(block))

    blocks = split_rows(slice(0, encoder.n_rows), encoder.block_rows)
    with encoder:
        for _ in track(map_threads(fill, blocks, n_jobs), "Predicting", len(blocks)):
            pass
    return results

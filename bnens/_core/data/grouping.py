"""Groups of rows that agree in some columns of codes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnens._core.data.encoding import Batch

_LARGEST_KEY = 2**62


class RowGroups(NamedTuple):
    """Each row's group, and the `merged` rows: one for each group, with the sum of its weights."""

    of_row: np.ndarray
    merged: Batch


def group_rows(batch: Batch, columns: Iterable[np.ndarray]) -> RowGroups:
    """Rows are in one group if they have the same class, and the same code in each of `columns`."""
    keys = batch.labels.astype(np.int64)
    n_keys = int(keys.max()) + 1
    for codes in columns:
        n_codes = int(codes.max()) + 1
        if n_keys * n_codes > _LARGEST_KEY:
            keys, distinct = pd.factorize(keys)
            n_keys = len(distinct)
        keys *= n_codes
        keys += codes
        n_keys *= n_codes
    of_row, distinct = pd.factorize(keys)
    examples = np.empty(len(distinct), dtype=np.intp)
    examples[of_row] = np.arange(len(batch))
    merged = Batch(batch.encoded.take(examples), batch.labels[examples], np.bincount(of_row, batch.weights))
    return RowGroups(of_row.astype(np.uint32), merged)

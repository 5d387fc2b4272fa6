"""Rows that repeat in a few discrete columns are no copies."""

import numpy as np
import pandas as pd
import pytest

from bnens._core.data.copies import find_copies
from bnens._core.data.table import Table

KEY = np.arange(5000) % 1000
SCATTERED = np.random.default_rng(0).integers(300, size=(1000, 2))[KEY]
MEASURED = np.random.default_rng(0).normal(size=(1000, 3))[KEY]


@pytest.mark.parametrize(
    ("columns", "labels", "are_copies"),
    [
        ({"store": KEY}, KEY, False),
        ({"store": KEY}, KEY % 2, False),
        ({"store": KEY, "name": KEY.astype(str)}, KEY % 2, False),
        ({"store": KEY, "name": KEY.astype(str), "region": (KEY // 30).astype(str)}, KEY % 7, False),
        ({"hundreds": KEY // 100, "tens": KEY // 10 % 10, "units": KEY % 10}, KEY // 2, False),
        (SCATTERED, KEY, False),
        (SCATTERED, KEY % 2, True),
        (MEASURED[:, :1], KEY % 2, True),
        (MEASURED, KEY, True),
        (np.round(1e7 * MEASURED), KEY % 2, True),
    ],
)
def test_repeats_are_copies_only_if_the_columns_had_room_for_other_rows(columns, labels, are_copies):
    assert (find_copies(Table.of(pd.DataFrame(columns)), labels) is not None) == are_copies

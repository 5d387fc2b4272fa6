"""The vector intrinsics against NumPy's slices."""

import numba
import numpy as np

from bnens._core.networks.lanes import LANES, add_to, load, multiply


def test_lanes_equal_slices_at_unaligned_places():
    @numba.njit
    def add_product(values, out):
        add_to(out, 1, multiply(load(values, 1), load(values, 6)))

    values, out = np.random.default_rng(0).normal(size=(2, 12))
    expected = out.copy()
    expected[1 : 1 + LANES] += values[1 : 1 + LANES] * values[6 : 6 + LANES]
    add_product(values, out)
    np.testing.assert_array_equal(out, expected)

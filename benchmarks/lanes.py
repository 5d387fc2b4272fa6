"""What the vector intrinsics gain: AODE's prediction with them, and with two plain Numba loops in their place.

Usage: python benchmarks/lanes.py
"""

import time
from collections.abc import Callable
from unittest import mock

import numba
import numpy as np

import bnens
from bnens._core.networks import joint_sums
from bnens._core.networks.lanes import LANES

N_CELLS = 3_000_000


def plain_kernel(unrolled: bool) -> Callable[..., None]:
    """The kernel of `joint_sums`, with a loop over the classes or with a variable for each of the four."""
    chunk, move_to_parent = joint_sums._CHUNK, joint_sums._move_to_parent

    @numba.njit(error_model="numpy")
    def sum_products(
        codes: np.ndarray,
        starts: np.ndarray,
        offsets: np.ndarray,
        joints: np.ndarray,
        conditionals: np.ndarray,
        sums: np.ndarray,
    ) -> None:
        n_features, n_rows = codes.shape
        cells = np.empty((chunk, n_features), dtype=np.uint32)
        child_cells = np.empty((chunk, n_features - 1), dtype=np.uint32)
        product = np.empty(LANES)
        one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
        for first in range(0, n_rows, chunk):
            size = min(chunk, n_rows - first)
            for feature in range(n_features):
                for row in range(size):
                    cells[row, feature] = (starts[feature] + codes[feature, first + row]) * LANES
            for parent in range(n_features):
                move_to_parent(parent, starts, cells[:size], child_cells)
                line_cells = (starts[-1] - (starts[parent + 1] - starts[parent])) * LANES
                for row in range(size):
                    line = np.uint64(offsets[parent] + codes[parent, first + row] * line_cells)
                    at = np.uint64(cells[row, parent])
                    if unrolled:
                        a, b, c, d = joints[at], joints[at + one], joints[at + two], joints[at + three]
                        for child in range(np.uint64(n_features - 1)):
                            at = line + child_cells[row, child]
                            a *= conditionals[at]
                            b *= conditionals[at + one]
                            c *= conditionals[at + two]
                            d *= conditionals[at + three]
                        product[0], product[1], product[2], product[3] = a, b, c, d
                    else:
                        for k in range(np.uint64(LANES)):
                            product[k] = joints[at + k]
                        for child in range(np.uint64(n_features - 1)):
                            at = line + child_cells[row, child]
                            for k in range(np.uint64(LANES)):
                                product[k] *= conditionals[at + k]
                    for k in range(LANES):
                        sums[np.uint64((first + row) * LANES + k)] += product[k]

    return sum_products


def main() -> None:
    kernels = [joint_sums._sum_products, plain_kernel(unrolled=False), plain_kernel(unrolled=True)]
    random = np.random.default_rng(0)
    print("| Features | Classes | Intrinsics | A loop over classes | Four variables |\n|---|---|---|---|---|")
    for n_features, n_classes in [(30, 4), (30, 20), (100, 4)]:
        X = random.integers(5, size=(N_CELLS // n_features, n_features))
        y = random.integers(n_classes, size=len(X))
        model = bnens.AODEClassifier(categorical_features="all").fit(X, y)
        expected = model.predict_proba(X)
        seconds = np.empty((5, len(kernels)))
        for repeat, which in np.ndindex(seconds.shape):
            with mock.patch.object(joint_sums, "_sum_products", kernels[which]):
                start = time.process_time()
                found = model.predict_proba(X)
                seconds[repeat, which] = time.process_time() - start
            np.testing.assert_array_equal(found, expected)
        ours, loop, unrolled = seconds.min(axis=0)
        print(f"| {n_features} | {n_classes} | {ours:.2f} s | {loop / ours:.1f}x | {unrolled / ours:.1f}x |")


if __name__ == "__main__":
    main()

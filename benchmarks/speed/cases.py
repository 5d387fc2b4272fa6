"""The made-up tables on which speed is measured. Each feature depends on the class and on the one before."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

CASES = ("main", "300 features", "100 classes", "5,000 levels", "strings", "numbers", "10% missing")


@dataclass(frozen=True)
class Case:
    """`X` is what a Python user would hold; `cells` is the same as numbers, for the other languages."""

    name: str
    X: Any
    y: np.ndarray
    cells: np.ndarray

    @property
    def kind(self) -> str:
        return self.name if self.name in ("strings", "numbers") else "codes"


def make_case(name: str, n_rows: int, seed: int = 0) -> Case:
    random = np.random.default_rng(seed)
    y = random.integers(100 if name == "100 classes" else 4, size=n_rows)
    columns = np.empty((300 if name == "300 features" else 30, n_rows), dtype=np.int16)
    for j, column in enumerate(columns):
        chance = random.random(n_rows, dtype=np.float32)
        copied = np.where(chance < 0.15, (y + j) % 5, columns[j - 1] if j else y % 5)
        column[:] = np.where(chance < 0.4, copied, random.integers(5, size=n_rows, dtype=np.int16))
    if name == "5,000 levels":
        columns[0] = random.integers(5000, size=n_rows)
    cells = np.ascontiguousarray(columns.T, dtype=np.float64 if name in ("numbers", "10% missing") else np.int64)
    if name == "numbers":
        cells += random.normal(size=cells.shape)
    if name == "10% missing":
        cells[random.random(cells.shape) < 0.1] = np.nan
    if name != "strings":
        return Case(name, cells, y, cells)
    words = pd.array([f"level{level}" for level in range(5)], dtype="string[pyarrow]")
    return Case(name, pd.DataFrame({f"x{j}": words.take(column) for j, column in enumerate(columns)}), y, cells)

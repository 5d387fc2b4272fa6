"""A sample of rows that is drawn part by part, and keeps rare classes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from bnens._basics.labels import Label, factorize, plain
from bnens._core.data.sampling import class_quota, rank_in_group
from bnens.io._reader import join_frames

_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_ROWS = 200_000, 20_000_000, 2_000


def sample_size(n_columns: int) -> int:
    return max(_LEAST_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // n_columns))


@dataclass(frozen=True)
class RowSample:
    """Each row draws a lot between 0 and 1, and those below one share of all rows form the `uniform` sample.

    While a class has less than its quota there, its rows with the next lowest `lots` wait in `reserve`.
    """

    target: str
    size: int
    uniform: tuple[pd.DataFrame, ...]
    in_uniform: Counter[Label]
    reserve: pd.DataFrame
    lots: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, target: str, size: int, share: float, seed: tuple[int, ...]) -> "RowSample":
        lots = np.random.default_rng(seed).random(len(frame))
        drawn = lots < share
        labels, classes = factorize(frame[target])
        counts = np.bincount(labels[drawn], minlength=len(classes))
        in_uniform = Counter(dict(zip(map(plain, classes), counts.tolist(), strict=True)))
        kept = _reserved(frame[target], np.where(drawn, np.inf, lots), in_uniform, size)
        return cls(target, size, (frame[drawn],), in_uniform, frame.iloc[kept], lots[kept])

    def __add__(self, other: "RowSample") -> "RowSample":
        in_uniform = self.in_uniform.copy()
        in_uniform.update(other.in_uniform)  # unlike +, this keeps the classes with no row yet
        reserve, lots = join_frames([self.reserve, other.reserve]), np.concatenate([self.lots, other.lots])
        kept = _reserved(reserve[self.target], lots, in_uniform, self.size)
        uniform = self.uniform + other.uniform
        return RowSample(self.target, self.size, uniform, in_uniform, reserve.iloc[kept], lots[kept])

    def to_frame(self) -> tuple[pd.DataFrame, int]:
        """The uniform rows and then the others, and the number of the first."""
        return join_frames([*self.uniform, self.reserve]), self.in_uniform.total()


def occurring_categories(values: pd.Categorical) -> np.ndarray:
    """The categories that some row has."""
    codes = pc.unique(values.codes).to_numpy()
    return values.categories.to_numpy()[codes[codes >= 0]]


def _reserved(column: pd.Series, lots: np.ndarray, in_uniform: Counter[Label], size: int) -> np.ndarray:
    """The rows of the lowest finite lots that fill each class's quota."""
    labels, classes = factorize(column)
    quota = class_quota(size, len(in_uniform))
    lacking = np.array([quota - in_uniform[plain(label)] for label in classes], dtype=np.int64)[labels]
    candidates = np.flatnonzero((lacking > 0) & np.isfinite(lots))
    candidates = candidates[np.argsort(lots[candidates])]
    return candidates[rank_in_group(labels[candidates]) < lacking[candidates]]

"""A sample of rows that is drawn part by part, and keeps rare classes."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bnens._basics.labels import Label, factorize, plain
from bnens._core.data.sampling import class_quota, rank_in_group
from bnens.io._reader import join_frames

_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_ROWS = 200_000, 20_000_000, 2_000
_FEW_CATEGORIES = 256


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
    def of(
        cls,
        frame: pd.DataFrame,
        target: str,
        size: int,
        share: float,
        seed: tuple[int, ...],
        words: Collection[str] = (),
    ) -> "RowSample":
        """`words` are as in `Roles`."""
        lots = np.random.default_rng(seed).random(len(frame))
        drawn = lots < share
        labels, classes = factorize(frame[target])
        counts = np.bincount(labels[drawn], minlength=len(classes))
        in_uniform = Counter(dict(zip(map(plain, classes), counts.tolist(), strict=True)))
        kept = _reserved(frame[target], np.where(drawn, np.inf, lots), in_uniform, size)
        uniform = _without_spare_categories(frame.iloc[np.flatnonzero(drawn)], words)
        reserve = frame.iloc[kept]
        if len(reserve):
            reserve = _without_spare_categories(reserve, words)
        return cls(target, size, (uniform,), in_uniform, reserve, lots[kept])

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


def _without_spare_categories(rows: pd.DataFrame, words: Collection[str]) -> pd.DataFrame:
    """Some rows of a part, whose `words` would otherwise each keep all the part's categories alive."""
    most = min(_FEW_CATEGORIES, len(rows))
    heavy = [name for name in words if len(rows[name].cat.categories) > most]
    return rows.astype(dict.fromkeys(heavy, object)) if heavy else rows


def _reserved(column: pd.Series, lots: np.ndarray, in_uniform: Counter[Label], size: int) -> np.ndarray:
    """The rows of the lowest finite lots that fill each class's quota."""
    labels, classes = factorize(column)
    quota = class_quota(size, len(in_uniform))
    lacking = np.array([quota - in_uniform[plain(label)] for label in classes], dtype=np.int64)[labels]
    candidates = np.flatnonzero((lacking > 0) & np.isfinite(lots))
    candidates = candidates[np.argsort(lots[candidates])]
    return candidates[rank_in_group(labels[candidates]) < lacking[candidates]]

"""What a study is given, and what it gives back."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold

from bnens._basics.progress import track
from bnens.studies._data import load_public

_QUICK_ROWS = 300


class Fold(NamedTuple):
    number: int
    seed: int
    X: pd.DataFrame
    y: np.ndarray
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Setting:
    folder: Path | None
    quick: bool
    seed: int
    n_jobs: int | None

    def load(self, name: str) -> tuple[pd.DataFrame, np.ndarray]:
        return load_public(name, self.folder)

    def folds(self, X: pd.DataFrame, y: np.ndarray) -> list[Fold]:
        """5x2 cross-validation; when quick, 1x2 with each half cut short."""
        splitter = RepeatedStratifiedKFold(n_splits=2, n_repeats=1 if self.quick else 5, random_state=self.seed)
        random, most = np.random.default_rng(self.seed), _QUICK_ROWS if self.quick else None
        return [
            Fold(number, int(random.integers(2**31)), X, y, *(random.permutation(half)[:most] for half in halves))
            for number, halves in enumerate(splitter.split(X, pd.factorize(y)[0]))
        ]

    def gather(self, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
        """The rows that `function` gives for each task's arguments, in order, from several processes."""
        jobs = [delayed(_quietly)(function, *task) for task in tasks]
        parts = track(Parallel(self.n_jobs, return_as="generator", batch_size=1)(jobs), "Running", len(jobs))
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "A worker stopped"
            )  # joblib renews one whose memory grew; no task is lost
            return pd.concat([pd.DataFrame(part) for part in parts], ignore_index=True)


def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # EM has a fixed budget here
        return function(*arguments)


@dataclass(frozen=True)
class Chart:
    """Of `y` against `x` in one of the tables, with a series and a panel for each value of those columns.

    `kind` is "lines", "bars" or "points". `spread` is the column of the half widths of its intervals.
    """

    title: str
    frame: pd.DataFrame
    x: str
    y: str
    series: str
    panel: str | None = None
    spread: str | None = None
    kind: str = "lines"
    columns: int = 3


@dataclass
class Results:
    """By file name. `tables` are for reading, each with its title; `details` are the figures' numbers."""

    method: str
    tables: dict[str, tuple[str, pd.DataFrame]] = field(default_factory=dict)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    charts: dict[str, Chart] = field(default_factory=dict)


def mean_and_margin(frame: pd.DataFrame, keys: list[str], value: str) -> pd.DataFrame:
    """The mean over folds, and 1.96 standard errors. Folds overlap, so the margin is only a guide."""
    groups = frame.groupby(keys, sort=False)[value]
    return pd.DataFrame({value: groups.mean(), "margin": 1.96 * groups.sem()}).reset_index()

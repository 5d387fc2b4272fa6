"""What a study is given, which is its settings, its folds and the public data sets, and what it gives back."""

import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold

from bnens._basics.hooks import track
from bnens.exceptions import DataError
from bnens.io import read_table

_QUICK_ROWS = 300


class Fold(NamedTuple):
    """A whole data set, with the positions of one fold's training and test rows, and a seed for its models."""

    number: int
    seed: int
    X: pd.DataFrame
    y: np.ndarray
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Settings:
    """The options of one run. `folder` holds the public data sets; None gets them from OpenML."""

    folder: Path | None
    quick: bool
    seed: int
    n_jobs: int | None

    def load(self, name: str) -> tuple[pd.DataFrame, np.ndarray]:
        return load_public(name, self.folder)

    def folds(self, X: pd.DataFrame, y: np.ndarray) -> list[Fold]:
        """5x2 cross-validation; when quick, 1x2 with each half cut short."""
        n_repeats = 1 if self.quick else 5
        most_rows = _QUICK_ROWS if self.quick else None
        splitter = RepeatedStratifiedKFold(n_splits=2, n_repeats=n_repeats, random_state=self.seed)
        labels, _ = pd.factorize(y)
        random = np.random.default_rng(self.seed)
        folds = []
        for number, (train, test) in enumerate(splitter.split(X, labels)):
            seed = int(random.integers(2**31))
            train = random.permutation(train)[:most_rows]
            test = random.permutation(test)[:most_rows]
            folds.append(Fold(number, seed, X, y, train, test))
        return folds

    def run_tasks(self, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> pd.DataFrame:
        """The rows that `function` gives for each task's arguments, in order, from several processes."""
        jobs = [delayed(_quietly)(function, *task) for task in tasks]
        parallel = Parallel(self.n_jobs, return_as="generator", batch_size=1)
        parts = track(parallel(jobs), "Running", len(jobs))
        with warnings.catch_warnings():
            # joblib renews a worker whose memory grew; no task is lost.
            warnings.filterwarnings("ignore", "A worker stopped")
            return pd.concat([pd.DataFrame(part) for part in parts], ignore_index=True)


def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # EM has a fixed budget here
        return function(*arguments)


class PublicSet(NamedTuple):
    openml_name: str
    n_rows: int
    n_features: int


SETS = {
    "vote": PublicSet("vote", 435, 16),
    "glass": PublicSet("glass", 214, 9),
    "hypothyroid": PublicSet("hypothyroid", 3772, 29),
    "magic": PublicSet("MagicTelescope", 19020, 10),
    "mushroom": PublicSet("mushroom", 8124, 22),
    "segment": PublicSet("segment", 2310, 19),
    "sick": PublicSet("sick", 3772, 29),
    "phoneme": PublicSet("phoneme", 5404, 5),
    "wine": PublicSet("wine", 178, 13),
    "heart.statlog": PublicSet("heart-statlog", 270, 13),
}


def load_public(name: str, folder: Path | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The table and the labels, as text, of one of `SETS`."""
    X, y = _from_openml(name) if folder is None else _from_folder(name, folder)
    shape = (SETS[name].n_rows, SETS[name].n_features)
    if X.shape != shape:
        raise DataError(f"The data set {name} should have {shape} rows and features, not {X.shape}. {_advice(name)}")
    return X, y.astype(str).to_numpy(dtype=object)


def _from_folder(name: str, folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    frame = read_table(_find_file(name, folder)).drop(columns="ID", errors="ignore")
    named_class = [column for column in frame if column.lower() == "class"]
    target = named_class[0] if named_class else frame.columns[-1]
    y = frame.pop(target)
    return frame, y


def _find_file(name: str, folder: Path) -> Path:
    wanted = {_bare_name(name), _bare_name(SETS[name].openml_name)}
    for extension in ("arff", "csv"):
        for path in sorted(folder.glob(f"*.{extension}")):
            if _bare_name(path.stem) in wanted:
                return path
    raise DataError(f"{folder} has no {name}.arff or {name}.csv. {_advice(name)}")


def _bare_name(name: str) -> str:
    """A name in lower case, without punctuation or the prefix of OpenML's downloads, as in dataset_56_vote."""
    return re.sub(r"^dataset_\d+_|\W", "", name).lower()


def _from_openml(name: str) -> tuple[pd.DataFrame, pd.Series]:
    try:
        X, y = datasets.fetch_openml(SETS[name].openml_name, version=1, return_X_y=True, as_frame=True, n_retries=1)
    except (OSError, ValueError) as error:
        raise DataError(f"OpenML did not give the data set {name}: {error}. {_advice(name)}") from None
    return X.drop(columns="ID", errors="ignore"), y


def _advice(name: str) -> str:
    return (
        f"Download version 1 of {SETS[name].openml_name!r} from openml.org, save it as {name}.arff, and give its "
        "folder as the argument `data`."
    )


@dataclass(frozen=True)
class Chart:
    """A figure of the column `y` against the column `x` of a frame.

    It has a series for each value of the column `series`, and a panel for each value of `panel`, `columns` to a row.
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
    """What a study found, by file name. `tables` have titles and are shown; `details` hold the figures' numbers."""

    method: str
    tables: dict[str, tuple[str, pd.DataFrame]] = field(default_factory=dict)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    charts: dict[str, Chart] = field(default_factory=dict)


def mean_and_margin(frame: pd.DataFrame, keys: list[str], value: str) -> pd.DataFrame:
    """The mean over folds, and 1.96 standard errors. Folds overlap, so the margin is only a guide."""
    groups = frame.groupby(keys, sort=False)[value]
    return pd.DataFrame({value: groups.mean(), "margin": 1.96 * groups.sem()}).reset_index()

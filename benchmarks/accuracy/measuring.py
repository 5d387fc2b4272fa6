"""Fitting, timing and scoring one model on one table, and keeping the figures as they arrive."""

import sys
import time
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from contenders import categorical_columns, contender
from sklearn.metrics import roc_auc_score
from sklearn.utils import resample
from threadpoolctl import threadpool_limits

from bnens.exceptions import DataError, StructureError

# The positions of the training rows and of the test rows.
Split = tuple[np.ndarray, np.ndarray]
Figures = dict[str, float]

COLUMNS = ["table", "model", "error", "brier", "log_loss", "auc_loss", "fit_seconds", "seconds", "peak_gigabytes"]
LEAST_PROBABILITY = 1e-4
WARM_UP_ROWS = 300


def split_off_class(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """The features, and the last column as whole numbers from zero."""
    labels, _ = pd.factorize(table.iloc[:, -1], sort=True)
    return table.iloc[:, :-1], pd.Series(labels)


def stratified_sample(rows: np.ndarray, y: pd.Series, size: int) -> np.ndarray:
    """At most `size` of these positions, with the classes in their shares."""
    if len(rows) <= size:
        return rows
    return resample(rows, replace=False, n_samples=size, stratify=y.iloc[rows], random_state=0)


def score(probabilities: np.ndarray, labels: np.ndarray) -> Figures:
    """`labels` are columns of `probabilities`. With more than two classes, AUC is the mean of each against the rest."""
    is_label = labels[:, None] == np.arange(probabilities.shape[1])
    areas = [roc_auc_score(is_label[:, label], probabilities[:, label]) for label in np.unique(labels)]
    return {
        "error": float(np.mean(probabilities.argmax(axis=1) != labels)),
        "brier": float(np.square(probabilities - is_label).sum(axis=1).mean()),
        "log_loss": float(-np.log(np.maximum(probabilities[is_label], LEAST_PROBABILITY)).mean()),
        "auc_loss": float(1 - np.mean(areas)),
    }


def measure(name: str, X: pd.DataFrame, y: pd.Series, splits: list[Split]) -> Figures:
    """The mean of each figure over the splits, on one thread. Times are CPU seconds.

    Raises DataError or StructureError if the model cannot take the table.
    """
    chosen = contender(name)
    for column in categorical_columns(X):
        if X[column].nunique() > chosen.most_levels:
            raise DataError(f"{column} has more than {chosen.most_levels} levels.")
    X = chosen.prepare(X)
    # Made first, since the limit on threads reaches only the libraries that are loaded.
    models = [chosen.make(X) for _ in splits]
    folds = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if chosen.compiles:
            few = stratified_sample(splits[0][0], y, WARM_UP_ROWS)
            chosen.make(X).fit(X.iloc[few], y.iloc[few]).predict_proba(X.iloc[few])
        for model, (train, test) in zip(models, splits, strict=True):
            X_train, X_test = X.iloc[train], X.iloc[test]
            started = time.process_time()
            model.fit(X_train, y.iloc[train])
            fitted = time.process_time()
            predicted = model.predict_proba(X_test)
            times = {"fit_seconds": fitted - started, "seconds": time.process_time() - started}
            probabilities = np.zeros((len(test), y.nunique()))  # a class that the training rows lack gets zero
            probabilities[:, np.asarray(model.classes_, dtype=int)] = predicted
            folds.append(score(probabilities, y.iloc[test].to_numpy()) | times)
    return pd.DataFrame(folds).mean().to_dict()


class Results:
    """The figures so far. Each is shown on standard error, and written to the CSV file if there is one."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._records: list[dict[str, str | float]] = []
        self._write()  # a bad path fails before any work is done

    def add(self, table: str, model: str, figures: Figures) -> None:
        self._records.append({"table": table, "model": model, **figures})
        self._write()
        shown = f"error {figures['error']:.4f}, log loss {figures['log_loss']:.4f}, {figures['seconds']:.2f} s"
        print(f"{table}, {model}: {shown}", file=sys.stderr)

    def measure_all(self, table: str, names: Iterable[str], X: pd.DataFrame, y: pd.Series, splits: list[Split]) -> None:
        """Add every model that can take the table."""
        for name in names:
            try:
                figures = measure(name, X, y, splits)
            except (DataError, StructureError) as error:
                print(f"{table}, {name}: left out. {error}", file=sys.stderr)
            else:
                self.add(table, name, figures)

    def of_model(self, model: str) -> pd.DataFrame:
        """A row for each table that the model took, and a column for each figure."""
        frame = self._frame()
        return frame[frame["model"] == model].drop(columns="model").set_index("table")

    def of_figure(self, figure: str) -> pd.DataFrame:
        """A row for each table and a column for each model, in the order of the run."""
        frame = self._frame()
        wide = frame.pivot(index="table", columns="model", values=figure)
        return wide.loc[frame["table"].unique(), frame["model"].unique()]

    def _frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._records, columns=COLUMNS)

    def _write(self) -> None:
        if self._path is not None:
            self._frame().to_csv(self._path, index=False)

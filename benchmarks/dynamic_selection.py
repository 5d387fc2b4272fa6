"""The error of the combiner "local" beside DESlib's KNORA-U, on the same members, over the classic suite.

Usage: python benchmarks/dynamic_selection.py FOLDER [--pools POOL ...] [--tables TABLE ...] [--rows N] [--seed N]

A table is cut in thirds. The members learn from one, both rules from another, and the last is scored. Each third takes
each part once. It needs: pip install ".[benchmarks]"
"""

import argparse
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from deslib.des import KNORAU
from sklearn.base import BaseEstimator
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import validate_data

import bnens
from bnens.combiners import fit_combiner
from bnens.members import member_probabilities

sys.path.insert(0, str(Path(__file__).parent / "accuracy"))

from classic import TABLES, read
from measuring import split_off_class, stratified_sample
from printing import print_table

POOLS = {
    "irsade": lambda seed: bnens.SubspaceADEClassifier(random_state=seed),
    "subspace_nb": lambda seed: bnens.SubspaceEnsembleClassifier(n_estimators=20, random_state=seed),
    "bagged_trees": lambda seed: bnens.BootstrapEnsembleClassifier(DecisionTreeClassifier(), 20, random_state=seed),
}


class KnoraU(KNORAU):
    """DESlib calls a method that scikit-learn has since made a function."""

    def _validate_data(self, *arrays: Any, **options: Any) -> Any:
        return validate_data(self, *arrays, **options)


class Member(BaseEstimator):
    """Gives DESlib a member's `answers`. It finds each row's by its numbers, in `row_of`."""

    def __init__(self, answers: np.ndarray, row_of: dict[bytes, int], classes_: np.ndarray) -> None:
        self.answers, self.row_of, self.classes_ = answers, row_of, classes_

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Member":
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.answers[[self.row_of[row.tobytes()] for row in X]]


def as_numbers(X: pd.DataFrame) -> np.ndarray:
    """The space of KNORA-U's neighbors: standard scores, and indicators of levels and of missing values."""
    numbers = X.select_dtypes("number").astype(float)
    scores = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    levels = [pd.get_dummies(X[name], dummy_na=True) for name in X if name not in numbers]
    return np.ascontiguousarray(np.hstack([scores, numbers.isna(), *levels]), dtype=float)


def trials(X: pd.DataFrame, y: pd.Series, pool: str, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
    """The members' outputs, the rows that the rules learn from, the scored rows, and KNORA-U's answers for those."""
    thirds = [rows for _, rows in StratifiedKFold(3, shuffle=True, random_state=seed).split(y, y)]
    numbers, classes = as_numbers(X), np.arange(y.nunique())
    row_of = {row.tobytes(): position for position, row in enumerate(numbers)}
    for turn in range(3):
        train, held, test = thirds[turn:] + thirds[:turn]
        model = POOLS[pool](seed + turn).fit(X.iloc[train], y.iloc[train])
        outputs = member_probabilities(model, X) @ np.eye(len(classes))[model.classes_]
        members = [Member(answers, row_of, classes) for answers in outputs.argmax(axis=2).T]
        yield outputs, held, test, KnoraU(members, n_jobs=1).fit(numbers[held], y.iloc[held]).predict(numbers[test])


def table_of(folder: Path, name: str, most_rows: int) -> tuple[pd.DataFrame, pd.Series]:
    """Without the classes that are too rare to be in every third."""
    table = read(folder, name)
    table = table.iloc[stratified_sample(np.arange(len(table)), table.iloc[:, -1], most_rows)]
    labels = table.iloc[:, -1].astype(str)
    return split_off_class(table[labels.map(labels.value_counts()) >= 3].reset_index(drop=True))


def errors(X: pd.DataFrame, y: pd.Series, pool: str, seed: int) -> pd.Series:
    labels, rows = y.to_numpy(), []
    for outputs, held, test, of_peer in trials(X, y, pool, seed):
        answers = {"KNORA-U": of_peer}
        for rule in ("local", "mean"):
            answers[rule] = fit_combiner(rule, outputs[held], labels[held])(outputs[test]).argmax(axis=1)
        rows.append({name: np.mean(own != labels[test]) for name, own in answers.items()})
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pools", nargs="+", choices=POOLS, default=list(POOLS))
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = {name: table_of(arguments.folder, name, arguments.rows) for name in arguments.tables}
    for pool in arguments.pools:
        found = pd.DataFrame({name: errors(*table, pool, arguments.seed) for name, table in tables.items()}).T
        found.loc["Mean"] = found.mean()
        print_table([pool, *found], [[name, *row] for name, row in found.map("{:.2%}".format).iterrows()])

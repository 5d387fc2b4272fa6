"""The arguments of an evaluation: its rows, how to score them, what the models say of both, and their descriptions."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import Classifier, ColumnLike, TableLike, check_choice, check_number, listing
from bnens._basics.docstrings import sharing
from bnens._basics.labels import Label, as_column, factorize, plain
from bnens._core.data.columns import holds_numbers
from bnens._core.data.dataset import Dataset, check_weights, without_minus_one
from bnens._core.data.identifiers import without_identifiers
from bnens._core.rule_arguments import class_position
from bnens._estimators.access import takes_unlabeled
from bnens._estimators.any_classifier import last_step
from bnens._estimators.base import named_columns, text_choice
from bnens._estimators.inner_models import weight_kind_of
from bnens._estimators.training import read_labeled
from bnens.evaluation._metrics import METRICS
from bnens.exceptions import DataError, ParameterError


def read_dataset(
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike = None,
    *,
    groups: ColumnLike = None,
    times: ColumnLike = None,
    unlabeled: bool = False,
) -> Dataset:
    """Rows to be split, with their source. With `unlabeled` they may lack a label."""
    return read_labeled(X, y, sample_weight, groups=groups, unlabeled=unlabeled).with_source(X, sample_weight, times)


def read_test_rows(
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike = None,
    *,
    classes: tuple[Label, ...],
    groups: ColumnLike = None,
    unlabeled: bool = False,
) -> Dataset:
    """Rows on which to score a model of these `classes`. With `unlabeled`, those that lack a label are left out."""
    if unlabeled and np.ndim(y) == 1:
        y = without_minus_one(y, classes)
        has_label = np.asarray(pd.notna(as_column(y, "y")))
        if not has_label.any():
            raise DataError("No test row has a label, so none can be scored. Give labeled rows.")
        sample_weight = check_weights(sample_weight, len(has_label)) * has_label
    _check_labels(y, sample_weight, classes)
    data = read_labeled(X, y, sample_weight, classes=classes, groups=groups, unlabeled=unlabeled)
    return data.with_source(X, sample_weight)


def check_test(test: Any) -> tuple[TableLike, ColumnLike, ColumnLike]:
    """The argument `test` as X, y and the weights or None."""
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise ParameterError("`test` must be a tuple (X, y) or (X, y, sample_weight).")
    return test[0], test[1], test[2] if len(test) == 3 else None


def _check_labels(y: ColumnLike, sample_weight: ColumnLike, classes: tuple[Label, ...]) -> None:
    if y is None or len(getattr(y, "shape", ())) > 1:
        return  # `read_labeled` deals with these
    column = as_column(y, "y")
    _, found = factorize(column[check_weights(sample_weight, len(column)) > 0])
    unknown = [plain(label) for label in found if plain(label) not in classes]
    if unknown:
        raise DataError(
            f"The test rows have the labels {listing(unknown)}, but the training rows had only {listing(classes)}. "
            "Spell the labels as in training, or leave those rows out."
        )


def judge_identifiers(data: Dataset, models: Collection[Classifier]) -> tuple[Dataset, dict[str, str]]:
    """The rows without their identifiers and counters, and the reason for each. A model may ask to keep one.

    They are judged on the whole table: in a fold a counter has gaps, and a key has fewer rows. Strings stay in X,
    as a pipeline may make features of them, and none of their values is on both sides of a split.
    """
    table = data.table
    asked = {name for model in models if hasattr(model, "get_params") for name in named_columns(model, table)}
    emptied, reasons = without_identifiers(data, asked, weight_kind(models), text_choice(list(models), table))
    numeric = [name for name in reasons if holds_numbers(table.columns[table.names.index(name)])]
    judged = replace(emptied.table, declared=frozenset(table.names).difference(reasons))
    return replace(emptied, table=judged, source=with_constant(data, numeric).source), reasons


def with_constant(data: Dataset, names: Collection[str]) -> Dataset:
    """With one value in these columns of X. A model may ask for them by name, or take no missing values."""
    if not names:
        return data
    X = data.X.copy()
    for position in map(data.table.names.index, names):
        first = int(np.argmax(pd.notna(data.table.columns[position][:])))
        if isinstance(X, pd.DataFrame):
            X.isetitem(position, X.iloc[:, position].array.take(np.full(len(X), first)))
        else:
            X[:, position] = X[first, position]
    return replace(data, source=data.given._replace(X=X))


# The models, and how to score them


@dataclass(frozen=True)
class Settings:
    """The user's choices of how to score."""

    metric: str
    confidence: float
    clip: float

    @classmethod
    def of(cls, models: Iterable[Classifier], metric: str, confidence: float = 0.95, clip: float = 1e-15) -> "Settings":
        check_choice("metric", metric, METRICS)
        costs = (getattr(last_step(model), name, None) for model in models for name in ("costs", "abstain"))
        if metric == "cost" and all(own is None for own in costs):
            raise ParameterError("`metric='cost'` needs a model that decides by `costs`. Give some, or another metric.")
        return cls(metric, check_number("confidence", confidence, 0, 1), check_number("clip", clip, 0, 1))


def any_takes_unlabeled(models: Iterable[Classifier]) -> bool:
    return any(takes_unlabeled(last_step(model)) for model in models)


def named_positive(positive: Any, of_models: Iterable[int | None], classes: Sequence[Label]) -> int | None:
    """The position of the class that the argument names, or else of that which the models' rules name."""
    if positive is not None:
        return class_position("positive", positive, classes)
    named = sorted({position for position in of_models if position is not None})
    if len(named) > 1:
        raise ParameterError(
            f"The models differ in their positive class: {listing(classes[position] for position in named)}. "
            "Name the one to score with `positive`."
        )
    return named[0] if named else None


def weight_kind(models: Iterable[Classifier]) -> str:
    """What the models were told that the weights mean."""
    kinds = [weight_kind_of(model) for model in models if hasattr(model, "get_params")]
    return next((kind for kind in kinds if kind != "auto"), "auto")


# The descriptions of the parameters that several functions share

_ENTRIES = """
models : list or dict of classifiers or cards
    Any classifiers with `predict_proba`, scikit-learn's included, or cards by name or path, such as "tan". The keys of
    a dict name the models; in a list they are named by card or class. Copies are fitted, so none is changed.
metric : str, default="log_loss"
    The metric by which the best model is chosen: "error", "balanced_accuracy", "log_loss", "brier",
    "calibration_error", "roc_auc", "average_precision", or "cost" for models that have costs. All are computed.
clip : float, default=1e-15
    The least probability that log loss uses. Log loss is in nats, and the Brier score sums over classes.
model : str, default=None
    The name of one model of an Evaluation. By default it is the best.
rope : float, default=0.01
    The region of practical equivalence: a difference in score up to this size does not matter.
"""

# The tables and the plots of a ranking take the same arguments.
RANKING_ENTRIES = """
source : Evaluation, fitted classifier, or array-like of shape (n_rows,)
    What ranks the rows, in one of three forms: `(evaluation)`, `(model, X, y)` or `(labels, probabilities)`. An
    Evaluation gives the held-out predictions of its first repeat.
X : table, or array-like of shape (n_rows, n_classes) or (n_rows,), default=None
    After a model, rows that it did not learn from. After labels, their probabilities: of every class, or of the
    positive class alone.
y : array-like of shape (n_rows,), default=None
    After a model and a table, the true labels.
positive : label, default=None
    The class to rank the rows by. By default it is the source's positive class, or the rarer of two. Name it for a
    single column of probabilities, unless it is both the rarer class and the last.
classes : array-like of shape (n_classes,), default=None
    The labels of the columns of given probabilities. By default they are those that occur, sorted.
sample_weight : array-like of shape (n_rows,), default=None
    How much each row counts. An Evaluation has its own.
"""

shared = sharing(_ENTRIES + RANKING_ENTRIES)

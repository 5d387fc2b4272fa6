"""Repeated cross-validation on one data set, beside the majority-class baseline."""

import time
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import RepeatedStratifiedKFold

from bnens._basics.arguments import check_integer, check_number
from bnens._basics.labels import label_array, most_probable
from bnens._basics.progress import track
from bnens._basics.types import Classifier, ColumnLike, Seed, TableLike
from bnens._core.data.table import as_frame
from bnens._core.data.targets import LabeledTable
from bnens._estimators.foreign import aligned_probabilities
from bnens._estimators.randomness import random_generator, seeded
from bnens._estimators.training import read_labeled
from bnens.cards._naming import named_models
from bnens.exceptions import DataError, UnseenCategoryWarning

BASELINE = "majority"
METRICS = ("error", "balanced_accuracy", "log_loss", "brier")
_LARGEST_VALUES = {"error": 1.0, "balanced_accuracy": 1.0, "log_loss": np.inf, "brier": 2.0}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of cross-validation.

    Attributes
    ----------
    summary : a row for each model: each metric's mean and its interval (`error`, `error_low`, `error_high`, ...)
    comparisons : a row for each pair of models and metric: the `difference` of `model` minus `other`, its
        interval (`low`, `high`), and the two-sided `p_value` of the paired test, not adjusted for many pairs
    folds : a row for each model and fold: the metrics, and the `seconds` of CPU time to fit and predict
    probabilities : for each model, the held-out probabilities (n_repeats, n_rows, n_classes)
    classes : the labels, in the order of the probabilities
    """

    summary: pd.DataFrame
    comparisons: pd.DataFrame
    folds: pd.DataFrame
    probabilities: Mapping[str, np.ndarray]
    classes: np.ndarray

    def __repr__(self) -> str:
        return str(self.summary[list(METRICS)].round(4))


def cross_validate(
    model: Classifier, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None, **options: Any
) -> Evaluation:
    """Evaluate one estimator or card. The options are those of `compare_models`.

    Parameters
    ----------
    model : a classifier with `predict_proba`, or a card
    X : a table, (n_rows, n_features)
    y : the labels, (n_rows,)
    sample_weight : (n_rows,), default=None
    **options : the keywords of `compare_models`

    Returns
    -------
    Evaluation
        Of the model and the baseline.
    """
    return compare_models([model], X, y, sample_weight, **options)


def compare_models(
    models: Mapping[str, Any] | Iterable[Any],
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike = None,
    *,
    n_repeats: int = 5,
    n_folds: int = 2,
    confidence: float = 0.95,
    clip: float = 1e-15,
    random_state: Seed = 0,
) -> Evaluation:
    """Evaluate models on the same stratified folds, by default 5x2.

    Parameters
    ----------
    models : a list of classifiers with `predict_proba` or of cards, or a mapping from names to those
    X : a table, (n_rows, n_features)
    y : the labels, (n_rows,)
    sample_weight : (n_rows,), default=None
        Weighs both fitting and scoring. Rows of weight zero are left out.
    n_repeats : int, default=5
    n_folds : int, default=2
    confidence : float, default=0.95
        The level of the intervals.
    clip : float, default=1e-15
        The least probability that log loss uses. Log loss is in nats, and the Brier score sums over classes.
    random_state : int, RandomState or None, default=0
        Seeds the folds, and any model that has no seed of its own.

    Returns
    -------
    Evaluation
        Of the models and the baseline.
    """
    labeled = read_labeled(X, y, sample_weight)
    X = _indexable(X)
    is_weighted = sample_weight is not None
    if is_weighted:
        nonzero = np.flatnonzero(np.broadcast_to(sample_weight, X.shape[0]))
        X = _take_rows(X, nonzero)
    confidence = check_number("confidence", confidence, 0, 1)
    clip = check_number("clip", clip, 0, 1)
    random = random_generator(random_state)
    n_folds = check_integer("n_folds", n_folds, 2)
    n_repeats = check_integer("n_repeats", n_repeats, 1)
    splits = _stratified_splits(labeled, n_folds, n_repeats, random)
    seeds = random.randint(2**31, size=len(splits)).tolist()
    named = named_models(models, reserved=[BASELINE])
    named[BASELINE] = DummyClassifier()

    probabilities = {name: np.zeros((n_repeats, len(labeled.labels), len(labeled.classes))) for name in named}
    records = []
    runs = list(product(range(len(splits)), named))
    for split, name in track(runs, "Cross-validating", len(runs)):
        train, test = splits[split]
        repeat, fold = divmod(split, n_folds)
        started = time.process_time()
        model = seeded(clone(named[name]), seeds[split])
        held_out = _fit_predict(model, X, labeled, train, test, is_weighted=is_weighted)
        seconds = time.process_time() - started
        probabilities[name][repeat, test] = held_out
        scores = score_probabilities(held_out, labeled.labels[test], labeled.weights[test], clip)
        records.append({"model": name, "repeat": repeat, "fold": fold, **scores, "seconds": seconds})

    folds = pd.DataFrame(records)
    by_model = {name: folds[folds["model"] == name] for name in named}
    summary = _summarize(by_model, n_folds, confidence)
    comparisons = _compare_pairs(by_model, n_folds, confidence)
    return Evaluation(summary, comparisons, folds, probabilities, label_array(labeled.classes))


def _stratified_splits(
    labeled: LabeledTable, n_folds: int, n_repeats: int, random: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The positions of the training rows and of the test rows, for each fold of each repeat."""
    second_largest, largest = np.sort(np.bincount(labeled.labels))[-2:]
    if largest < n_folds or second_largest < 2:
        raise DataError(
            f"The two largest classes have {largest} and {second_largest} rows, too few for {n_folds} folds. "
            "Give more rows, or check that the target is a column of classes."
        )
    splitter = RepeatedStratifiedKFold(n_splits=n_folds, n_repeats=n_repeats, random_state=random)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a class with fewer rows than folds is simply scored
        return list(splitter.split(labeled.labels, labeled.labels))


def _indexable(X: TableLike) -> Any:
    """The table in a form from which `_take_rows` can pick."""
    if sparse.issparse(X):
        return X.tocsr()
    X = as_frame(X)
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, list | tuple):
        return np.array(X, dtype=object)
    return np.asanyarray(X)


def _take_rows(X: TableLike, rows: np.ndarray) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def _fit_predict(
    model: Classifier, X: TableLike, labeled: LabeledTable, train: np.ndarray, test: np.ndarray, *, is_weighted: bool
) -> np.ndarray:
    """The test rows' probabilities, with zero for a class that the training rows lack."""
    y = label_array(labeled.classes)[labeled.labels[train]]
    fit_options = {"sample_weight": labeled.weights[train]} if is_weighted else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnseenCategoryWarning)  # any rare level is new to some fold
        model.fit(_take_rows(X, train), y, **fit_options)
        return aligned_probabilities(model, _take_rows(X, test), labeled.classes)


def score_probabilities(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, clip: float = 1e-15
) -> dict[str, float]:
    """Each of `METRICS`, for probabilities (n_rows, n_classes) whose columns `labels` index. It is not public."""
    is_right = most_probable(probabilities) == labels
    of_true_class = probabilities[np.arange(len(labels)), labels]
    class_totals = np.bincount(labels, weights)
    occurs = class_totals > 0
    recalls = np.bincount(labels, weights * is_right)[occurs] / class_totals[occurs]
    log_losses = -np.log(np.maximum(of_true_class, clip))
    squared_errors = (probabilities**2).sum(axis=1) - 2 * of_true_class + 1
    return {
        "error": float(np.average(~is_right, weights=weights)),
        "balanced_accuracy": float(recalls.mean()),
        "log_loss": float(np.average(log_losses, weights=weights)),
        "brier": float(np.average(squared_errors, weights=weights)),
    }


class _Estimate(NamedTuple):
    """A mean over folds, its interval, and the two-sided p-value of its being zero."""

    mean: float
    low: float
    high: float
    p_value: float


def _corrected_t(values: np.ndarray, n_folds: int, confidence: float) -> _Estimate:
    """Nadeau and Bengio's corrected resampled t, for one value from each fold."""
    mean = float(values.mean())
    degrees_of_freedom = len(values) - 1
    test_to_train_ratio = 1 / (n_folds - 1)
    standard_error = float(np.sqrt(values.var(ddof=1) * (1 / len(values) + test_to_train_ratio)))
    margin = standard_error * float(stats.t.ppf((1 + confidence) / 2, degrees_of_freedom))
    if abs(mean) < 1e-12:
        p_value = 1.0
    elif standard_error == 0:
        p_value = 0.0
    else:
        p_value = 2 * float(stats.t.sf(abs(mean) / standard_error, degrees_of_freedom))
    return _Estimate(mean, mean - margin, mean + margin, p_value)


def _summarize(by_model: Mapping[str, pd.DataFrame], n_folds: int, confidence: float) -> pd.DataFrame:
    rows = {}
    for name, folds in by_model.items():
        row = {}
        for metric in METRICS:
            estimate = _corrected_t(folds[metric].to_numpy(), n_folds, confidence)
            row[metric] = estimate.mean
            row[f"{metric}_low"] = max(estimate.low, 0.0)
            row[f"{metric}_high"] = min(estimate.high, _LARGEST_VALUES[metric])
        rows[name] = row
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def _compare_pairs(by_model: Mapping[str, pd.DataFrame], n_folds: int, confidence: float) -> pd.DataFrame:
    rows = []
    for model, other in combinations(by_model, 2):
        for metric in METRICS:
            differences = by_model[model][metric].to_numpy() - by_model[other][metric].to_numpy()
            rows.append((model, other, metric, *_corrected_t(differences, n_folds, confidence)))
    return pd.DataFrame(rows, columns=["model", "other", "metric", "difference", "low", "high", "p_value"])

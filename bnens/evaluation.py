"""Repeated cross-validation of any classifiers, beside the majority-class baseline.

Everything that a model learns, its cuts included, is learned inside each fold. Intervals and tests use Nadeau
and Bengio's corrected resampled t, which allows for the rows that the folds share.
"""

import time
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import RepeatedStratifiedKFold

from bnens._arguments import check_integer, check_number
from bnens._core.targets import LabeledTable
from bnens._estimators.base import random_generator, read_labeled, seeded
from bnens._labels import label_array, most_probable
from bnens._progress import track
from bnens.cards._naming import named_models
from bnens.exceptions import DataError, UnseenCategoryWarning
from bnens.members import _aligned_probabilities

__all__ = ["BASELINE", "METRICS", "Evaluation", "compare_models", "cross_validate"]

BASELINE = "majority"
METRICS = ("error", "balanced_accuracy", "log_loss", "brier")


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


def cross_validate(model: Any, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Evaluation:
    """Evaluate one estimator or card. The options are those of `compare_models`."""
    return compare_models([model], X, y, sample_weight, **options)


def compare_models(
    models: Mapping[str, Any] | Iterable[Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    n_repeats: int = 5,
    n_folds: int = 2,
    confidence: float = 0.95,
    clip: float = 1e-15,
    random_state: Any = 0,
) -> Evaluation:
    """Evaluate models on the same stratified folds, by default 5x2.

    Parameters
    ----------
    models : a list of classifiers with `predict_proba` or of cards, or a mapping from names to those
    sample_weight : weighs both fitting and scoring; rows of weight zero are left out
    clip : the least probability that log loss uses; it is in nats, and the Brier score sums over classes
    random_state : seeds the folds, and any model that has no seed of its own
    """
    labeled = read_labeled(X, y, sample_weight)
    X = X.to_pandas() if hasattr(X, "to_pandas") else np.array(X, dtype=object) if isinstance(X, list) else X
    if sample_weight is not None:
        X = _rows(X, np.flatnonzero(np.broadcast_to(sample_weight, len(X))))
    confidence, clip = check_number("confidence", confidence, 0, 1), check_number("clip", clip, 0, 1)
    random = random_generator(random_state)
    splits = _splits(labeled, check_integer("n_folds", n_folds, 2), check_integer("n_repeats", n_repeats, 1), random)
    seeds = random.randint(2**31, size=len(splits)).tolist()
    named = named_models(models, reserved=[BASELINE]) | {BASELINE: DummyClassifier()}
    probabilities = {name: np.zeros((n_repeats, len(labeled.labels), len(labeled.classes))) for name in named}
    records = []
    runs = product(enumerate(splits), named.items())
    for (number, (train, test)), (name, model) in track(runs, "Cross-validating", len(splits) * len(named)):
        repeat, fold = divmod(number, n_folds)
        started = time.process_time()
        held_out = _fit_predict(seeded(clone(model), seeds[number]), X, labeled, train, test, sample_weight is not None)
        seconds = time.process_time() - started
        probabilities[name][repeat, test] = held_out
        scores = score_probabilities(held_out, labeled.labels[test], labeled.weights[test], clip)
        records.append({"model": name, "repeat": repeat, "fold": fold, **scores, "seconds": seconds})
    folds = pd.DataFrame(records)
    by_model = {name: folds[folds["model"] == name] for name in named}
    summary, comparisons = _summarize(by_model, n_folds, confidence), _compare(by_model, n_folds, confidence)
    return Evaluation(summary, comparisons, folds, probabilities, label_array(labeled.classes))


def _splits(labeled: LabeledTable, n_folds: int, n_repeats: int, random: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    sizes = np.sort(np.bincount(labeled.labels))
    if sizes[-1] < n_folds or sizes[-2] < 2:
        raise DataError(
            f"The two largest classes have {sizes[-1]} and {sizes[-2]} rows, too few for {n_folds} folds. "
            "Give more rows, or check that the target is a column of classes."
        )
    splitter = RepeatedStratifiedKFold(n_splits=n_folds, n_repeats=n_repeats, random_state=random)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a class with fewer rows than folds is simply scored
        return list(splitter.split(labeled.labels, labeled.labels))


def _rows(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def _fit_predict(
    model: Any, X: Any, labeled: LabeledTable, train: np.ndarray, test: np.ndarray, weighted: bool
) -> np.ndarray:
    """The test rows' probabilities, with zero for a class that the training rows lack."""
    y = label_array(labeled.classes)[labeled.labels[train]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnseenCategoryWarning)  # any rare level is new to some fold
        model.fit(_rows(X, train), y, **({"sample_weight": labeled.weights[train]} if weighted else {}))
        return _aligned_probabilities(model, _rows(X, test), labeled.classes)


def score_probabilities(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, clip: float = 1e-15
) -> dict[str, float]:
    right = most_probable(probabilities) == labels
    given = probabilities[np.arange(len(labels)), labels]
    totals = np.bincount(labels, weights)
    return {
        "error": float(np.average(~right, weights=weights)),
        "balanced_accuracy": float(np.mean(np.bincount(labels, weights * right)[totals > 0] / totals[totals > 0])),
        "log_loss": float(np.average(-np.log(np.maximum(given, clip)), weights=weights)),
        "brier": float(np.average((probabilities**2).sum(axis=1) - 2 * given + 1, weights=weights)),
    }


def _corrected_t(values: np.ndarray, n_folds: int, confidence: float) -> tuple[float, float, float, float]:
    """The mean of the folds' values, its interval, and the p-value of its being zero."""
    mean, freedom = float(values.mean()), len(values) - 1
    error = float(np.sqrt(values.var(ddof=1) * (1 / len(values) + 1 / (n_folds - 1))))
    margin = error * float(stats.t.ppf((1 + confidence) / 2, freedom))
    p_value = 1.0 if abs(mean) < 1e-12 else 2 * float(stats.t.sf(abs(mean) / error, freedom)) if error else 0.0
    return mean, mean - margin, mean + margin, p_value


def _summarize(by_model: Mapping[str, pd.DataFrame], n_folds: int, confidence: float) -> pd.DataFrame:
    ceilings = dict(zip(METRICS, (1.0, 1.0, np.inf, 2.0), strict=True))
    rows: dict[str, dict[str, float]] = {name: {} for name in by_model}
    for (name, folds), metric in product(by_model.items(), METRICS):
        mean, low, high, _ = _corrected_t(folds[metric].to_numpy(), n_folds, confidence)
        rows[name] |= {metric: mean, f"{metric}_low": max(low, 0.0), f"{metric}_high": min(high, ceilings[metric])}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def _compare(by_model: Mapping[str, pd.DataFrame], n_folds: int, confidence: float) -> pd.DataFrame:
    rows = []
    for (model, other), metric in product(combinations(by_model, 2), METRICS):
        differences = by_model[model][metric].to_numpy() - by_model[other][metric].to_numpy()
        rows.append((model, other, metric, *_corrected_t(differences, n_folds, confidence)))
    return pd.DataFrame(rows, columns=["model", "other", "metric", "difference", "low", "high", "p_value"])

"""The held-out scores of a report's models, with their intervals and tests."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bnens._basics.labels import class_positions, most_probable
from bnens._basics.types import Classifier
from bnens.evaluation import BASELINE, compare_models, score_probabilities
from bnens.report._rows import LabeledRows


@dataclass(frozen=True)
class Scores:
    """Held-out results, the baseline's among them.

    Attributes
    ----------
    summary : by model, the metrics with `error_low` and `error_high`, the lowest error first
    probabilities : by model, (n_rows, n_classes)
    p_values : of equal error, by pair of names
    method : how they were computed, for the reader
    """

    summary: pd.DataFrame
    probabilities: Mapping[str, np.ndarray]
    p_values: Mapping[frozenset[str], float]
    method: str

    @property
    def ranking(self) -> list[str]:
        """The models' names, the best first, without the baseline."""
        return [name for name in self.summary.index if name != BASELINE]

    @property
    def majority_class(self) -> int:
        """The position of the class that the baseline answers."""
        return int(most_probable(self.probabilities[BASELINE].mean(axis=0)))


def cross_validated_scores(rows: LabeledRows, models: Mapping[str, Any], seed: int) -> Scores:
    """The 5x2 cross-validation of the settings of fitted models."""
    result = compare_models(models, rows.X, rows.y, rows.sample_weight, random_state=seed)
    tests = result.comparisons.query("metric == 'error'")
    p_values = {frozenset((test.model, test.other)): float(test.p_value) for test in tests.itertuples()}

    # A sample may lack a class that a saved model has.
    classes = next(iter(models.values())).classes_
    to_all_classes = np.eye(len(classes))[class_positions(result.classes, classes)]
    probabilities = {name: repeats[0] @ to_all_classes for name, repeats in result.probabilities.items()}

    summary = result.summary.sort_values(["error", "brier"], kind="stable")
    low, high = np.transpose([_wilson_interval(error, rows) for error in summary["error"]])
    summary["error_low"] = np.minimum(summary["error_low"], low)
    summary["error_high"] = np.maximum(summary["error_high"], high)
    method = (
        "The rows were split in half five times. Each model learned from one half and was scored on the other, both "
        "ways. A model fitted on all the rows usually does a little better. Intervals and tests allow for the overlap, "
        "and no interval is narrower than the number of rows permits."
    )
    return Scores(summary, probabilities, p_values, method)


def fitted_model_scores(rows: LabeledRows, name: str, model: Classifier, class_shares: np.ndarray) -> Scores:
    """The scores of a fitted model as it is, beside a baseline that always gives `class_shares`."""
    labels = class_positions(rows.y, model.classes_)
    probabilities = {name: model.predict_proba(rows.X), BASELINE: np.tile(class_shares, (len(rows), 1))}
    metrics, is_wrong = {}, {}
    for key, values in probabilities.items():
        scores = score_probabilities(values, labels, rows.weights)
        scores["error_low"], scores["error_high"] = _wilson_interval(scores["error"], rows)
        metrics[key] = scores
        is_wrong[key] = most_probable(values) != labels
    summary = pd.DataFrame.from_dict(metrics, orient="index").sort_values("error", kind="stable")
    p_values = {frozenset((name, BASELINE)): _mcnemar_test(is_wrong[name], is_wrong[BASELINE], rows)}
    method = "The saved model was scored on these rows as it is. Intervals are Wilson's, and the test is McNemar's."
    return Scores(summary, probabilities, p_values, method)


def _wilson_interval(error: float, rows: LabeledRows) -> tuple[float, float]:
    size = rows.effective_size
    low, high = stats.binomtest(round(error * size), size).proportion_ci(method="wilson")
    return min(low, error), max(high, error)


def _mcnemar_test(is_wrong: np.ndarray, other_is_wrong: np.ndarray, rows: LabeledRows) -> float:
    """The p-value of two classifiers' having the same error, from the rows on which just one is wrong."""
    positions = np.flatnonzero(is_wrong != other_is_wrong)
    if not len(positions):
        return 1.0
    discordant = rows.take(positions)
    size = discordant.effective_size
    n_wrong = round(size * discordant.mean(is_wrong[positions]))
    return float(stats.binomtest(n_wrong, size).pvalue)

"""The held-out scores of a report's models, with their intervals and tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bnens._basics.labels import Label, class_positions, most_probable
from bnens._core.data.dataset import Dataset
from bnens.evaluation import BASELINE, Evaluation
from bnens.evaluation._metrics import DESCRIPTIONS
from bnens.evaluation._result import splitting_of, tested_rows

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Scores:
    """An evaluation in terms of the models' classes, some of which a sample may lack.

    Attributes
    ----------
    rows : those that the first repeat tested. One whose frequency was split comes once for each fold
    probabilities : (n_rows, n_classes), the best model's for those rows
    labels, answers : (n_rows,), positions among the classes
    majority_class, baseline_answer : the positions of the commonest class, and of the baseline's under any costs
    """

    result: Evaluation
    rows: Dataset
    probabilities: np.ndarray
    labels: np.ndarray
    answers: np.ndarray
    majority_class: int
    baseline_answer: int

    @classmethod
    def of(cls, result: Evaluation, tested: Dataset, classes: Sequence[Label]) -> "Scores":
        """`tested` is the table from which the evaluation took its test rows."""
        positions = class_positions(result.classes, classes)
        held_out = result.held_out()
        probabilities = held_out.probabilities @ np.eye(len(classes))[positions]
        baseline = result.held_out(BASELINE)
        majority = most_probable(np.average(baseline.probabilities, axis=0, weights=baseline.weights))
        baseline_answer = int(positions[np.bincount(baseline.answers, baseline.weights).argmax()])
        labels, answers = positions[held_out.labels], positions[held_out.answers]
        rows = tested.take(held_out.rows, held_out.weights)
        return cls(result, rows, probabilities, labels, answers, int(positions[majority]), baseline_answer)

    @cached_property
    def for_new_keys(self) -> "Scores | None":
        """If rows share keys: the summary and the tests for keys that the models have not seen."""
        return None if self.result.new_keys is None else replace(self, result=self.result.new_keys)

    @property
    def ranking(self) -> list[str]:
        """The models' names, the best first, without the baseline."""
        return self.result.ranking

    @cached_property
    def summary(self) -> pd.DataFrame:
        """By model, the best first, the metrics with their intervals."""
        return self.result.summary.loc[[*self.ranking, BASELINE]]

    def beats_baseline(self, metric: str) -> bool:
        own, baseline = self.summary.loc[[self.ranking[0], BASELINE], metric]
        is_better = own > baseline if DESCRIPTIONS[metric].higher_is_better else own < baseline
        return bool(is_better) and self.p_value_of_best(metric) < SIGNIFICANCE_LEVEL

    def p_value(self, metric: str, first: str, second: str) -> float:
        """Of the paired test that two models are equal. It is 1 where nothing could be tested."""
        tests = self.result.comparisons
        is_pair = tests["model"].isin((first, second)) & tests["other"].isin((first, second))
        p_values = tests.loc[is_pair & (tests["metric"] == metric), "p_value"].dropna()
        return float(p_values.iloc[0]) if len(p_values) else 1.0

    def p_value_of_best(self, metric: str) -> float:
        """Against the baseline, times the number of models: the best of several is the likeliest to be lucky."""
        return min(1.0, len(self.ranking) * self.p_value(metric, self.ranking[0], BASELINE))

    @property
    def n_observations(self) -> int:
        """The number of independent rows whose mean would be as precise as that of `rows`."""
        return round(tested_rows(self.result).n_observations)

    @property
    def method(self) -> str:
        """How the scores were computed, for the reader."""
        n_splits = len(self.result.folds.drop_duplicates(["repeat", "fold"]))
        return splitting_of(self.result).explanation(len(self.rows), n_splits, tested_rows(self.result).has_copies)

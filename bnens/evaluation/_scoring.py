"""Collecting fitted models' predictions fold by fold, and turning them into an Evaluation."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from bnens._basics.arguments import check_choice, check_number, listing
from bnens._basics.labels import Label, class_positions, label_array
from bnens._basics.types import Classifier
from bnens._core.decisions.arguments import class_position
from bnens._estimators.access import decide, decision_rule
from bnens._estimators.training import weight_kind_of
from bnens.evaluation._intervals import BetweenFolds, BetweenRows, differences
from bnens.evaluation._metrics import ALL_METRICS, DESCRIPTIONS, METRICS, RANKING_METRICS, HeldOut, Score, score_rows
from bnens.evaluation._result import UNTESTED, Evaluation, TestedRows
from bnens.evaluation._rows import KeptRows
from bnens.evaluation._splits import Split
from bnens.exceptions import DataError, FittingWarning, ParameterError

# By model and metric, the score in each fold.
Scores = Mapping[str, Mapping[str, Sequence[Score]]]


@dataclass(frozen=True)
class Settings:
    """The user's choices of how to score."""

    metric: str
    confidence: float
    clip: float

    @classmethod
    def of(cls, models: Iterable[Classifier], metric: str, confidence: float, clip: float) -> "Settings":
        check_choice("metric", metric, ALL_METRICS)
        if metric == "cost" and not has_costs(models):
            raise ParameterError("`metric='cost'` needs a model that decides by `costs`. Give some, or another metric.")
        return cls(metric, check_number("confidence", confidence, 0, 1), check_number("clip", clip, 0, 1))


def last_step(model: Any) -> Any:
    """The classifier that gives the answers of a pipeline or a fitted search; any other is its own."""
    if isinstance(model, Pipeline):
        return last_step(model[-1])
    if hasattr(model, "best_estimator_"):
        return last_step(model.best_estimator_)
    return model


def has_costs(models: Iterable[Classifier]) -> bool:
    return any(getattr(last_step(model), "costs", None) is not None for model in models)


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


class Predictions:
    """Each model's probabilities and answers for the test rows of each split."""

    def __init__(self, names: Sequence[str], rows: KeptRows, splits: Sequence[Split]) -> None:
        self._rows = rows
        self._splits = splits
        self._classes = label_array(rows.labeled.classes)
        self._positions = np.flatnonzero(rows.is_kept)
        shape = (splits[-1].repeat + 1, len(rows))
        self._probabilities = {name: np.full((*shape, len(self._classes)), np.nan) for name in names}
        self._answers = {name: np.full(shape, UNTESTED, dtype=np.int32) for name in names}
        self._costs: dict[str, np.ndarray] = {}
        self._folds = np.full(shape, UNTESTED, dtype=np.int32)
        for split in splits:
            self._folds[split.repeat, split.test] = split.fold

    def add(self, name: str, split: Split, model: Classifier) -> None:
        """Predict with a fitted model. A class that its training rows lacked has the probability zero."""
        own = np.asarray(model.predict_proba(self._rows.table(split.test)))
        positions = class_positions(model.classes_, self._classes)
        probabilities = np.zeros((len(own), len(self._classes)))
        probabilities[:, positions] = own
        deciding = last_step(model)
        self._probabilities[name][split.repeat, split.test] = probabilities
        self._answers[name][split.repeat, split.test] = positions[decide(deciding, own)]
        rule = decision_rule(deciding)
        if rule is not None and rule.costs is not None:
            known = self._costs.setdefault(name, np.full((len(self._classes), len(self._classes)), np.nan))
            known[np.ix_(positions, positions)] = rule.costs

    def evaluate(
        self,
        settings: Settings,
        positive: int | None,
        spread: BetweenFolds | BetweenRows,
        seconds: Mapping[tuple[str, int], float],
        splitting: str,
    ) -> Evaluation:
        """`seconds` is by model and number of the split."""
        shared = self._shared_costs()
        if settings.metric == "cost" and shared is None:
            raise ParameterError("The models differ in their costs, so `metric='cost'` cannot choose among them.")
        scores: dict[str, dict[str, list[Score]]] = {name: {} for name in self._answers}
        records = []
        for (number, split), name in product(enumerate(self._splits), self._answers):
            scored = score_rows(self._held_out(name, split), positive, self._costs.get(name, shared), settings.clip)
            for metric, score in scored.items():
                scores[name].setdefault(metric, []).append(spread.keep(score))
            record: dict[str, Any] = {"model": name, "repeat": split.repeat, "fold": split.fold}
            record |= {metric: scored[metric].value for metric in METRICS}
            record["seconds"] = seconds[name, number]
            record |= {metric: score.value for metric, score in scored.items()}
            records.append({**record, "train_rows": len(split.train), "test_rows": len(split.test)})
        folds = pd.DataFrame(records)
        _check_defined(folds, settings.metric)

        labeled = self._rows.labeled
        later_metrics = RANKING_METRICS if shared is None else (*RANKING_METRICS, "cost")
        return Evaluation(
            summary=_summarize(scores, spread),
            comparisons=_compare_pairs(scores, spread, later_metrics),
            folds=folds,
            probabilities=self._probabilities,
            classes=self._classes,
            metric=settings.metric,
            positive=None if positive is None else labeled.classes[positive],
            costs=None if shared is None else self._cost_table(shared),
            splitting=splitting,
            _tested=TestedRows(labeled.labels, labeled.weights, self._positions, self._folds, self._answers),
        )

    def _held_out(self, name: str, split: Split) -> HeldOut:
        labeled, test = self._rows.labeled, split.test
        return HeldOut(
            labels=labeled.labels[test],
            probabilities=self._probabilities[name][split.repeat, test],
            answers=self._answers[name][split.repeat, test],
            weights=labeled.weights[test],
            rows=self._positions[test],
            folds=self._folds[split.repeat, test],
            classes=self._classes,
        )

    def _shared_costs(self) -> np.ndarray | None:
        """The costs of the models that have any, if they agree."""
        tables = list(self._costs.values())
        if tables and all(np.array_equal(table, tables[0], equal_nan=True) for table in tables):
            return tables[0]
        return None

    def _cost_table(self, costs: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(costs, pd.Index(self._classes, name="true"), pd.Index(self._classes, name="predicted"))


def _check_defined(folds: pd.DataFrame, metric: str) -> None:
    """The metric that chooses the best model needs a value in some fold, and should have one in all."""
    by_split = folds.drop_duplicates(["repeat", "fold"])
    n_undefined = int(by_split[metric].isna().sum())
    words = DESCRIPTIONS[metric].words
    if n_undefined == len(by_split):
        raise DataError(
            f"The {words} is not defined, as the test rows always lack a class. "
            "Test on more rows at a time, or choose another `metric`."
        )
    if n_undefined:
        warnings.warn(
            f"The {words} is not defined in {n_undefined} of {len(by_split)} folds, which lack a class. "
            "Its mean is that of the others.",
            FittingWarning,
            stacklevel=4,
        )


def _summarize(scores: Scores, spread: BetweenFolds | BetweenRows) -> pd.DataFrame:
    rows = {}
    for name, by_metric in scores.items():
        row = {}
        for metric, by_fold in by_metric.items():
            estimate = spread.of_metric(metric, by_fold)
            row[metric] = estimate.mean
            row[f"{metric}_low"] = np.maximum(estimate.low, DESCRIPTIONS[metric].least)
            row[f"{metric}_high"] = np.minimum(estimate.high, DESCRIPTIONS[metric].most)
        rows[name] = row
    return pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="model"))


def _compare_pairs(scores: Scores, spread: BetweenFolds | BetweenRows, later_metrics: Sequence[str]) -> pd.DataFrame:
    rows = []
    for metrics in (METRICS, later_metrics):
        for (model, other), metric in product(combinations(scores, 2), metrics):
            estimate = spread.of_mean(differences(scores[model][metric], scores[other][metric]))
            rows.append((model, other, metric, *estimate))
    return pd.DataFrame(rows, columns=["model", "other", "metric", "difference", "low", "high", "p_value"])

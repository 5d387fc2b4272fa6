"""Collecting fitted models' predictions fold by fold, and turning them into an Evaluation."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, groupby, product
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import Classifier
from bnens._basics.labels import class_positions, label_array
from bnens._core.data.dataset import Dataset, take_rows
from bnens._core.data.splitting import Split
from bnens._estimators.access import decision_rule
from bnens._estimators.any_classifier import predict_log_odds
from bnens._estimators.base import TableClassifier, decide
from bnens._estimators.decision import DecisionClassifier
from bnens._estimators.overrides import own_proba
from bnens.evaluation._arguments import Settings, last_step
from bnens.evaluation._intervals import BetweenFolds, BetweenRows, Observations, differences
from bnens.evaluation._metrics import DESCRIPTIONS, METRICS, HeldOut, Score, score_rows
from bnens.evaluation._result import BASELINE, Evaluation, TestedRows
from bnens.exceptions import DataError, FittingWarning, ParameterError

# By model and metric, the score in each fold.
Scores = Mapping[str, Mapping[str, Sequence[Score]]]


class Predictions:
    """Each model's probabilities and answers for the test rows of each split."""

    def __init__(self, names: Sequence[str], data: Dataset, splits: Sequence[Split]) -> None:
        self._data = data
        self._splits = splits
        self._classes = label_array(data.classes)
        # By model, an entry for each split.
        self._held_out: dict[str, list[HeldOut]] = {name: [] for name in names}
        self._seconds: dict[str, list[float]] = {name: [] for name in names}
        self._costs: dict[str, np.ndarray] = {}

    def add(self, name: str, split: Split, model: Classifier, started: float) -> None:
        """Predict the next split with a fitted model, work on which began at the process time `started`.

        A class that its training rows lacked has the probability 0.
        """
        X = take_rows(self._data.X, split.test)
        own = own_proba(model, X)
        positions = class_positions(model.classes_, self._classes)
        probabilities = np.zeros((len(own), len(self._classes)))
        log_odds = np.full_like(probabilities, -np.inf)
        probabilities[:, positions], log_odds[:, positions] = own, predict_log_odds(model, X, own)
        held_out = HeldOut(
            labels=self._data.labels[split.test],
            probabilities=probabilities,
            answers=positions[_answers(model, X, own)],
            weights=self._data.weights[split.test] if split.parts is None else split.parts[1],
            rows=self._data.given.positions[split.test],
            folds=np.full(len(own), split.fold, dtype=np.int32),
            classes=self._classes,
            log_odds=log_odds,
        )
        self._held_out[name].append(held_out)
        rule = decision_rule(last_step(model))
        if rule is not None and rule.costs is not None:
            known = self._costs.setdefault(name, np.full((len(self._classes), len(self._classes)), np.nan))
            known[np.ix_(positions, positions)] = rule.costs
        self._seconds[name].append(time.process_time() - started)

    def evaluate(
        self, settings: Settings, positive: int | None, observations: Observations, splitting: str
    ) -> Evaluation:
        """`observations` describes all the rows, and `splitting` is the kind of the splits."""
        shared = self._shared_costs()
        if settings.metric == "cost" and shared is None:
            raise ParameterError("The models differ in their costs, so `metric='cost'` cannot choose among them.")
        if shared is not None:
            self._held_out[BASELINE] = _with_cheapest_answer(self._held_out[BASELINE], shared)
        first_repeat = self._between_rows(observations, settings.confidence)
        spread: BetweenFolds | BetweenRows = first_repeat
        if len(self._splits) > 1 and splitting != "times":
            n_trained, n_tested = np.sum([split.sizes for split in self._splits], axis=0)
            tested = observations.take(np.unique(np.concatenate([split.test for split in self._splits])))
            spread = BetweenFolds(n_tested / n_trained, tested, first_repeat, settings.confidence)

        scores: dict[str, dict[str, list[Score]]] = {name: {} for name in self._held_out}
        records = []
        for (number, split), name in product(enumerate(self._splits), self._held_out):
            scored = score_rows(self._held_out[name][number], positive, self._costs.get(name, shared), settings.clip)
            for metric, score in scored.items():
                scores[name].setdefault(metric, []).append(spread.keep(score, split.repeat))
            record: dict[str, Any] = {"model": name, "repeat": split.repeat, "fold": split.fold}
            record |= {metric: score.value for metric, score in scored.items()}
            record["seconds"] = self._seconds[name][number]
            record["train_rows"], record["test_rows"] = split.sizes
            records.append(record)
        folds = pd.DataFrame(records)
        _check_defined(folds, settings.metric)

        by_repeat = {name: self._by_repeat(parts) for name, parts in self._held_out.items()}
        has_copies = observations.groups is not None and self._data.groups is None
        compared = [metric for metric in METRICS if metric != "cost" or shared is not None]
        return Evaluation(
            summary=_summarize(scores, spread),
            comparisons=_compare_pairs(scores, spread, compared),
            folds=folds,
            probabilities={name: np.stack(list(map(self._by_row, parts))) for name, parts in by_repeat.items()},
            classes=self._classes,
            metric=settings.metric,
            positive=None if positive is None else self._data.classes[positive],
            costs=None if shared is None else self._cost_table(shared),
            splitting=splitting,
            _tested=TestedRows(by_repeat, first_repeat.observations.size, has_copies),
        )

    def _between_rows(self, observations: Observations, confidence: float) -> BetweenRows:
        """For the test rows of the first repeat, fold after fold."""
        splits = [split for split in self._splits if split.repeat == 0]
        rows = np.concatenate([split.test for split in splits])
        weights = np.concatenate([part.weights for part in self._held_out[BASELINE][: len(splits)]])
        tests = np.split(np.arange(len(rows)), np.cumsum([len(split.test) for split in splits])[:-1])
        return BetweenRows(tests, replace(observations.take(rows), weights=weights), confidence)

    def _by_repeat(self, parts: Sequence[HeldOut]) -> list[HeldOut]:
        """The splits of each repeat together, in the order of the rows."""
        repeats = []
        for _, pairs in groupby(zip(self._splits, parts, strict=True), key=lambda pair: pair[0].repeat):
            own = [vars(part) for _, part in pairs]
            joined = {name: np.concatenate([part[name] for part in own]) for name in own[0] if name != "classes"}
            order = np.argsort(joined["rows"], kind="stable")
            repeats.append(HeldOut(classes=self._classes, **{name: values[order] for name, values in joined.items()}))
        return repeats

    def _by_row(self, held_out: HeldOut) -> np.ndarray:
        """(n_rows, n_classes): NaN for a row that was not tested, and the mean for one that several folds tested."""
        rows, starts = np.unique(held_out.rows, return_index=True)
        totals = np.add.reduceat(held_out.weights, starts)
        fractions = held_out.weights / np.repeat(totals, np.diff(starts, append=len(held_out.rows)))
        by_row = np.full((len(self._data), len(self._classes)), np.nan)
        means = np.add.reduceat(held_out.probabilities * fractions[:, None], starts)
        by_row[np.searchsorted(self._data.given.positions, rows)] = means
        return by_row

    def _shared_costs(self) -> np.ndarray | None:
        """The costs of the models that have any, if they agree."""
        tables = list(self._costs.values())
        if tables and all(np.array_equal(table, tables[0], equal_nan=True) for table in tables):
            return tables[0]
        return None

    def _cost_table(self, costs: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(costs, pd.Index(self._classes, name="true"), pd.Index(self._classes, name="predicted"))


def _answers(model: Classifier, X: Any, probabilities: np.ndarray) -> np.ndarray:
    """Those of the model's own `predict`, as positions in its classes. Ours follow from the probabilities."""
    deciding = last_step(model)
    predict = getattr(type(deciding), "predict", None)
    if predict in (TableClassifier.predict, DecisionClassifier.predict) or not hasattr(model, "predict"):
        return decide(deciding, probabilities)
    return class_positions(model.predict(X), model.classes_)


def _with_cheapest_answer(baseline: Sequence[HeldOut], costs: np.ndarray) -> list[HeldOut]:
    """Under costs, the answer to beat is the constant one that is cheapest on the test rows.

    One that was chosen by the training rows would be too easy to beat where the classes have drifted.
    """
    totals = np.sum([np.bincount(part.labels, part.weights, len(costs)) for part in baseline], axis=0)
    is_known = ~np.isnan(costs).all(axis=0)  # no fold's training rows had the other classes
    answer = np.where(is_known, totals @ np.nan_to_num(costs), np.inf).argmin()
    return [replace(part, answers=np.full_like(part.answers, answer)) for part in baseline]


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
            stacklevel=6,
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


def _compare_pairs(scores: Scores, spread: BetweenFolds | BetweenRows, metrics: Sequence[str]) -> pd.DataFrame:
    rows = []
    for (model, other), metric in product(combinations(scores, 2), metrics):
        estimate = spread.of_mean(differences(scores[model][metric], scores[other][metric]))
        rows.append((model, other, metric, *estimate))
    return pd.DataFrame(rows, columns=["model", "other", "metric", "difference", "low", "high", "p_value"])

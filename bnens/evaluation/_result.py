"""The result of evaluating models on one data set, and `Predictions`, which collects it fold by fold."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby, product
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from bnens._basics.arguments import Classifier, check_choice, check_integer
from bnens._basics.labels import Label, class_positions, label_array
from bnens._core.data.dataset import Dataset, take_rows
from bnens._core.data.keys import keys_phrase
from bnens._core.data.splitting import Split, Splitting
from bnens._estimators.access import decision_rule
from bnens._estimators.any_classifier import last_step, predict_log_odds, unwrap
from bnens._estimators.base import TableClassifier, answer_or_abstain
from bnens._estimators.decision import DecisionClassifier, gives_sets, prediction_sets
from bnens._estimators.overrides import own_proba
from bnens.evaluation._arguments import Settings
from bnens.evaluation._metrics import (
    DEFAULT_METRIC,
    DESCRIPTIONS,
    METRICS,
    BetweenFolds,
    BetweenRows,
    HeldOut,
    Observations,
    Score,
    differences,
    score_rows,
)
from bnens.exceptions import DataError, FittingWarning, ParameterError

BASELINE = "majority"


class TestedRows(NamedTuple):
    """What goes with the scores.

    Attributes
    ----------
    held_out : by model, the predictions of each repeat
    n_observations : the independent observations that the first repeat's rows are worth
    has_copies : whether copies of rows were kept together
    """

    held_out: Mapping[str, Sequence[HeldOut]]
    n_observations: float
    has_copies: bool


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The scores of models on rows that they did not learn from.

    `compare_models`, `cross_validate` and `score_fitted` make it. Each parameter is an attribute of the same name. The
    baseline is among the models, as "majority". It gives every row the base rates, and answers the majority class, or
    under costs the cheapest class. If the models abstain, and that is cheaper still, it always abstains.

    Parameters
    ----------
    summary : DataFrame
        A row for each model: each metric's mean and its interval (`error`, `error_low`, `error_high` and so on). One
        that abstains also has `abstained` and `answered_error`, and one with sets has `coverage` and `set_size`.
    comparisons : DataFrame
        A row for each pair of models and metric: the `difference` of `model` minus `other`, its interval (`low`,
        `high`), and the two-sided `p_value` of the paired test, not adjusted for many pairs.
    folds : DataFrame
        A row for each model and fold: the metrics, the `seconds` of CPU time to fit and predict, and the numbers of
        `train_rows` and `test_rows`. ROC AUC and average precision are NaN in a fold that has nothing to rank.
    probabilities : dict of ndarray of shape (n_repeats, n_rows, n_classes)
        For each model, the held-out probabilities of the rows of weight above zero. They are NaN for a row that a
        repeat did not test, and the mean over its folds for one whose frequency was split.
    classes : ndarray of shape (n_classes,)
        The labels, in the order of the probabilities.
    metric : str, default="log_loss"
        The metric by which `best` is chosen.
    positive : label, default=None
        The class that ROC AUC and average precision are about; None if they are means over classes.
    costs : DataFrame, default=None
        The costs by which every model's `cost` was counted, true by predicted class; None if the models have none, or
        differ in them.
    splitting : {"stratified", "groups", "times", "cv", "test", "fitted"}, default="stratified"
        How the rows were split. "fitted" means not at all.
    key : str, default=None
        A column that seems to name the person, store or the like that several rows share. The scores are then those
        for new rows of known keys. It is None with `new_keys` if such rows are only seen to be nearly equal.
    new_keys : Evaluation, default=None
        If rows seem to share keys, the same models' scores for keys that they have not seen.
    training_share : float, default=0.0
        The estimated share of the scored rows that a model was fitted on. Above zero, the scores flatter it.
    _tested : object, default=None
        Private. Read the tested rows with `held_out`.

    See Also
    --------
    gains_table : What the most probable rows hold.
    threshold_table : What each threshold would do.
    bnens.plots.plot_comparison : Draws the scores and their intervals.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> result = bnens.evaluation.compare_models(["nb", "gaussian_nb"], X, y, cv=3)
    >>> result.summary["error"].round(2).to_dict()
    {'nb': 0.05, 'gaussian_nb': 0.05, 'majority': 0.68}
    >>> result.ranking
    ['gaussian_nb', 'nb']
    >>> result.held_out("nb").probabilities.shape
    (150, 3)
    """

    summary: pd.DataFrame
    comparisons: pd.DataFrame
    folds: pd.DataFrame
    probabilities: Mapping[str, np.ndarray]
    classes: np.ndarray
    metric: str = DEFAULT_METRIC
    positive: Label | None = None
    costs: pd.DataFrame | None = None
    splitting: str = "stratified"
    key: str | None = None
    new_keys: "Evaluation | None" = None
    training_share: float = 0.0
    _tested: TestedRows | None = None

    def __repr__(self) -> str:
        table = self.summary[[metric for metric in DESCRIPTIONS if metric in self.summary]].round(4).to_string()
        if self.training_share:
            return f"{training_rows_sentence(self.training_share)}\n{table}"
        if self.new_keys is None:
            return table
        keys = keys_phrase(self.key)
        return f"For known {keys}:\n{table}\nFor new {keys}:\n{self.new_keys!r}"

    @property
    def ranking(self) -> list[str]:
        """The models' names without the baseline, the best by `metric` first. Log loss settles ties."""
        names = ranked_names(self.summary, self.metric)
        return [name for name in names if name != BASELINE]

    @property
    def best(self) -> str:
        """The name of the best model by `metric`. It is never the baseline, though that may score better."""
        return self.ranking[0]

    def held_out(self, model: str | None = None, repeat: int = 0) -> HeldOut:
        """Give one model's predictions for the rows that one repeat tested.

        Parameters
        ----------
        model : str, default=None
            The model's name, as in the index of `summary`. By default it is the best.
        repeat : int, default=0
            The repeat of the cross-validation, counted from 0.

        Returns
        -------
        HeldOut
            With `labels`, `probabilities`, `answers`, `weights`, `rows`, `folds`, `classes`, `log_odds` and `sets`.
        """
        name = self.best if model is None else check_choice("model", model, list(self.probabilities))
        tested = self._tested
        if tested is None:
            raise ParameterError("This Evaluation does not keep its rows. Make it again with compare_models.")
        repeats = tested.held_out[name]
        if check_integer("repeat", repeat, 0) >= len(repeats):
            raise ParameterError(f"`repeat` must be from 0 to {len(repeats) - 1}, not {repeat}.")
        return repeats[repeat]


def tested_rows(result: Evaluation) -> TestedRows:
    assert result._tested is not None
    return result._tested


def can_rank(result: Evaluation) -> bool:
    """Whether the tested rows have both the positive class and another."""
    if result.positive is None:
        return False
    is_positive = result.classes[result.held_out().labels] == result.positive
    return bool(is_positive.any() and not is_positive.all())


def splitting_of(result: Evaluation) -> Splitting:
    """The folds and repeats that were made. With few groups the repeats may be fewer than were asked for."""
    return Splitting(result.splitting, result.folds["fold"].nunique(), result.folds["repeat"].nunique())


def training_rows_sentence(share: float) -> str:
    which = "These are" if share == 1 else f"About {share:.0%} of these are"
    return f"{which} the model's training rows, on which any model looks better than it is."


def ranked_names(summary: pd.DataFrame, metric: str) -> list[str]:
    """The rows of a summary from best to worst."""
    sign = -1 if DESCRIPTIONS[metric].higher_is_better else 1
    losses = (sign * summary[metric].to_numpy()).round(12)
    return summary.index[np.lexsort((summary["log_loss"].to_numpy(), losses))].tolist()


# Collecting the result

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
        self._abstain: dict[str, float] = {}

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
        sets = None
        if gives_sets(last_step(model)):
            sets = np.zeros(probabilities.shape, dtype=bool)
            sets[:, positions] = prediction_sets(*unwrap(model, X), own)
        held_out = HeldOut(
            labels=self._data.labels[split.test],
            probabilities=probabilities,
            answers=np.append(positions, len(self._classes))[_answers(model, X, own)],
            weights=self._data.weights[split.test] if split.parts is None else split.parts[1],
            rows=self._data.given.positions[split.test],
            folds=np.full(len(own), split.fold, dtype=np.int32),
            classes=self._classes,
            log_odds=log_odds,
            sets=sets,
        )
        self._held_out[name].append(held_out)
        rule = decision_rule(last_step(model))
        if rule is not None and rule.costs is not None:
            known = self._costs.setdefault(name, np.full((len(self._classes), len(self._classes)), np.nan))
            known[np.ix_(positions, positions)] = rule.costs
        if rule is not None and rule.abstain is not None:
            self._abstain[name] = rule.abstain
        self._seconds[name].append(time.process_time() - started)

    def evaluate(
        self, settings: Settings, positive: int | None, observations: Observations, splitting: str
    ) -> Evaluation:
        """`observations` describes all the rows, and `splitting` is the kind of the splits."""
        shared = self._shared_costs()
        if settings.metric == "cost" and shared is None:
            raise ParameterError("The models differ in their costs, so `metric='cost'` cannot choose among them.")
        costs = {name: self._costs.get(name, shared) for name in self._held_out}
        for name, cost in self._abstain.items():
            costs[name] = np.column_stack([self._costs[name], np.full(len(self._classes), cost)])
        if shared is not None:
            # The baseline may abstain too, or a model that never answers could beat it.
            costs[BASELINE] = of_baseline = next((costs[name] for name in self._abstain), shared)
            self._held_out[BASELINE] = _with_cheapest_answer(self._held_out[BASELINE], cast(np.ndarray, of_baseline))
        first_repeat = self._between_rows(observations, settings.confidence)
        spread: BetweenFolds | BetweenRows = first_repeat
        if len(self._splits) > 1 and splitting != "times":
            n_trained, n_tested = np.sum([split.sizes for split in self._splits], axis=0)
            tested = observations.take(np.unique(np.concatenate([split.test for split in self._splits])))
            spread = BetweenFolds(n_tested / n_trained, tested, first_repeat, settings.confidence)

        scores: dict[str, dict[str, list[Score]]] = {name: {} for name in self._held_out}
        records = []
        for (number, split), name in product(enumerate(self._splits), self._held_out):
            held_out = self._held_out[name][number]
            in_fold = replace(observations.take(split.test), weights=held_out.weights)
            scored = score_rows(held_out, in_fold, positive, costs[name], settings.clip)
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
        labels = pd.Index(self._classes)
        return Evaluation(
            summary=_summarize(scores, spread),
            comparisons=_compare_pairs(scores, spread, compared),
            folds=folds,
            probabilities={name: np.stack(list(map(self._by_row, parts))) for name, parts in by_repeat.items()},
            classes=self._classes,
            metric=settings.metric,
            positive=None if positive is None else self._data.classes[positive],
            costs=None if shared is None else pd.DataFrame(shared, labels.rename("true"), labels.rename("predicted")),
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
            names = [name for name, values in own[0].items() if name != "classes" and values is not None]
            joined = {name: np.concatenate([part[name] for part in own]) for name in names}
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
        """The costs of the models that have any, if they agree, and those that abstain agree on its cost."""
        tables = list(self._costs.values())
        if len(set(self._abstain.values())) > 1:
            return None
        if tables and all(np.array_equal(table, tables[0], equal_nan=True) for table in tables):
            return tables[0]
        return None


def _answers(model: Classifier, X: Any, probabilities: np.ndarray) -> np.ndarray:
    """Those of the model's own `predict`, as positions in its classes, or past them for no answer."""
    deciding = last_step(model)
    predict = getattr(type(deciding), "predict", None)
    if predict in (TableClassifier.predict, DecisionClassifier.predict) or not hasattr(model, "predict"):
        return answer_or_abstain(deciding, probabilities)  # ours follow from the probabilities
    labels = np.asarray(model.predict(X))
    if getattr(deciding, "abstain", None) is None:
        return class_positions(labels, model.classes_)
    answers, is_answered = np.full(len(labels), len(model.classes_)), pd.notna(labels)
    answers[is_answered] = class_positions(labels[is_answered], model.classes_)
    return answers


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
    rows: dict[str, dict[str, float]] = {name: {} for name in scores}
    for name, row in rows.items():
        for metric, by_fold in scores[name].items():
            row[metric], low, high, _ = spread.of_metric(metric, by_fold)
            row[f"{metric}_low"] = np.maximum(low, DESCRIPTIONS[metric].least)
            row[f"{metric}_high"] = np.minimum(high, DESCRIPTIONS[metric].most)
    return pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="model"))


def _compare_pairs(scores: Scores, spread: BetweenFolds | BetweenRows, metrics: Sequence[str]) -> pd.DataFrame:
    rows = []
    for (model, other), metric in product(combinations(scores, 2), metrics):
        estimate = spread.of_mean(differences(metric, scores[model][metric], scores[other][metric]))
        rows.append((model, other, metric, *estimate))
    return pd.DataFrame(rows, columns=["model", "other", "metric", "difference", "low", "high", "p_value"])

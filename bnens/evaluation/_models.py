"""Fitting and scoring models on the folds of one data set, beside the majority-class baseline."""

import numbers
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from bnens._basics.arguments import check_integer
from bnens._basics.labels import rarer_class
from bnens._basics.progress import track
from bnens._basics.types import Classifier, ColumnLike, Seed, TableLike
from bnens._core.decisions.rule import make_rule, warn_of_doubts
from bnens._estimators.decision import RULE_ARGUMENTS, DecisionClassifier
from bnens._estimators.randomness import random_generator, seeded
from bnens.cards._naming import named_models
from bnens.evaluation._docstrings import shared
from bnens.evaluation._intervals import BetweenFolds, BetweenRows
from bnens.evaluation._result import BASELINE, Evaluation
from bnens.evaluation._rows import KeptRows
from bnens.evaluation._scoring import Predictions, Settings, last_step, named_positive, weight_kind
from bnens.evaluation._splits import (
    Split,
    given_splits,
    group_codes,
    group_splits,
    stratified_splits,
    time_codes,
    time_splits,
)
from bnens.exceptions import DataError, ParameterError, UnseenCategoryWarning, WeightWarning

N_REPEATS = 5
N_FOLDS = 2
# With a larger mean frequency, holding a row out takes most of what is known of its values with it.
_HARMLESS_FREQUENCY = 3.0


def cross_validate(
    model: Classifier, X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None, **options: Any
) -> Evaluation:
    """Evaluate one classifier or card on rows that it did not learn from: by default, by stratified 5x2 folds.

    Parameters
    ----------
    model : classifier or card
        Any classifier with `predict_proba`, or a card by name or path, such as "tan". Copies of it are fitted.
    X : table of shape (n_rows, n_features)
        The features.
    y : array-like of shape (n_rows,)
        The labels.
    sample_weight : array-like of shape (n_rows,), default=None
        Weighs both fitting and scoring. Rows of weight zero are left out.
    **options : dict
        The keywords of `compare_models`, such as `cv`, `groups`, `times`, `test` and `positive`.

    Returns
    -------
    Evaluation
        Of the model and the majority-class baseline.

    See Also
    --------
    compare_models : Several models on the same folds.
    score_fitted : For a model that is fitted already.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> result = bnens.evaluation.cross_validate("nb", X, y, cv=3)
    >>> result.summary[["error", "log_loss"]].round(2)
              error  log_loss
    model
    nb         0.05      0.18
    majority   0.68      1.10
    """
    return compare_models([model], X, y, sample_weight, **options)


@shared
def compare_models(
    models: Mapping[str, Any] | Iterable[Any],
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike = None,
    *,
    n_repeats: int = N_REPEATS,
    n_folds: int = N_FOLDS,
    confidence: float = 0.95,
    clip: float = 1e-15,
    random_state: Seed = 0,
    cv: Any = None,
    groups: ColumnLike = None,
    times: ColumnLike = None,
    test: tuple[Any, ...] | None = None,
    metric: str = "error",
    positive: Any = None,
) -> Evaluation:
    """Evaluate models on the same folds: by default stratified 5x2, or else by group, by time or on a test table.

    Everything that a model learns, its cuts included, is learned inside each fold. Intervals and paired tests use the
    corrected resampled t, which allows for the training rows that folds share. With one split, or with `times`, they
    come from the spread between rows.

    Parameters
    ----------
    $models
    X : table of shape (n_rows, n_features)
        The features.
    y : array-like of shape (n_rows,)
        The labels.
    sample_weight : array-like of shape (n_rows,), default=None
        Weighs both fitting and scoring. Rows of weight zero are left out.
    n_repeats : int, default=5
        How often the rows are dealt into folds. With `cv`, `times` or `test` nothing is repeated.
    n_folds : int, default=2
        The number of folds in each repeat.
    confidence : float, default=0.95
        The level of the intervals.
    $clip
    random_state : int, RandomState or None, default=0
        Seeds the folds, and any model that has no seed of its own.
    cv : int, scikit-learn splitter, or iterable of (train, test) positions, default=None
        A number of folds, or the splits themselves, in place of `n_repeats` and `n_folds`.
    groups : array-like of shape (n_rows,), default=None
        Each row's patient, site or the like. No group is ever on both sides of a split.
    times : array-like of shape (n_rows,), default=None
        Numbers or dates. The rows are cut into `n_folds` + 1 periods, and each but the first is tested by a model of
        those before it. Rows of equal time stay together.
    test : tuple (X, y) or (X, y, sample_weight), default=None
        The models learn from all of X, and are scored on this table.
    $metric
    positive : label, default=None
        The class that ROC AUC and average precision are about. By default it is the one that the models name, or
        else the rarer of two. With more classes and none named, they are means of each class against the rest.

    Returns
    -------
    Evaluation
        Of the models and the majority-class baseline.

    Raises
    ------
    ParameterError
        If two arguments each say how to split the rows. Only `groups` with `cv`, and `times` with a number as `cv`, go
        together.

    See Also
    --------
    score_fitted : For models that are fitted already.
    compare_datasets : Over several data sets.
    bnens.plots.plot_comparison : Draws the result.

    References
    ----------
    Nadeau and Bengio (2003). Inference for the generalization error. Machine Learning 52.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("breast_cancer")
    >>> y = X.pop("class")
    >>> result = bnens.evaluation.compare_models(["nb", "tan"], X, y, cv=2, metric="log_loss")
    >>> result.summary[["error", "log_loss", "roc_auc"]].round(2)
              error  log_loss  roc_auc
    model
    nb         0.06      0.56     0.99
    tan        0.06      0.19     0.99
    majority   0.37      0.66     0.50
    >>> result.best, result.positive
    ('tan', 'malignant')
    """
    rows = KeptRows.of(X, y, sample_weight)
    named = named_models(models, reserved=[BASELINE])
    settings = Settings.of(named.values(), metric, confidence, clip)
    splitting = _splitting(cv, groups, times, test, n_folds, n_repeats)
    classes = rows.labeled.classes
    kind = weight_kind(named.values())
    of_models = {}
    for name, model in named.items():
        named[name], of_models[name] = _settle_positive(model, rows)
    position = named_positive(positive, of_models.values(), classes)
    if position is None and len(classes) == 2:
        position = rarer_class(rows.seen_shares(kind))
    tested = rows if test is None else _test_rows(test, rows)
    are_frequencies = tested.are_frequencies(kind)
    if splitting == "stratified" and are_frequencies:
        _warn_of_frequencies(rows)

    random = random_generator(random_state)
    if _is_count(cv):
        cv, n_folds, n_repeats = None, check_integer("cv", cv, 2 if times is None else 1), 1
    n_folds = check_integer("n_folds", n_folds, 2 if times is None and test is None else 1)
    n_repeats = check_integer("n_repeats", n_repeats, 1)
    codes = None if groups is None else group_codes(groups, rows.is_kept, sort=cv is not None)
    if test is not None:
        splits = [Split(np.arange(len(rows)), np.arange(len(tested)), 0, 0)]
    elif times is not None:
        splits = time_splits(time_codes(times, rows.is_kept), n_folds)
    elif cv is not None:
        splits = given_splits(cv, rows.X, rows.y, codes, rows.is_kept)
    elif codes is not None:
        splits = group_splits(rows.labeled.labels, codes, n_folds, n_repeats, random)
    else:
        splits = stratified_splits(rows.labeled.labels, n_folds, n_repeats, random)
    _check_training_rows(splits, rows)
    seeds = random.randint(2**31, size=len(splits)).tolist()

    named[BASELINE] = DummyClassifier()
    predictions = Predictions(list(named), tested, splits)
    seconds = {}
    runs = list(product(range(len(splits)), named))
    for number, name in track(runs, "Cross-validating", len(runs)):
        started = time.process_time()
        with warnings.catch_warnings():
            if test is None:  # any rare level is new to some fold
                warnings.simplefilter("ignore", UnseenCategoryWarning)
            model = _fit(seeded(clone(named[name]), seeds[number]), rows, splits[number].train)
            predictions.add(name, splits[number], model)
        seconds[name, number] = time.process_time() - started

    spread: BetweenFolds | BetweenRows
    if len(splits) == 1 or times is not None:
        tests = [split.test for split in splits]
        labeled = tested.labeled
        spread = BetweenRows(tests, labeled.labels, labeled.weights, codes, are_frequencies, settings.confidence)
    else:
        ratio = sum(len(split.test) for split in splits) / sum(len(split.train) for split in splits)
        spread = BetweenFolds(ratio, settings.confidence)
    return predictions.evaluate(settings, position, spread, seconds, splitting)


def _is_count(cv: Any) -> bool:
    return isinstance(cv, numbers.Integral)


def _splitting(cv: Any, groups: Any, times: Any, test: Any, n_folds: int, n_repeats: int) -> str:
    """The name of the way of splitting that the arguments ask for. Those that contradict each other are refused."""
    ways = {"test": test, "times": times, "groups": groups, "cv": cv}
    given = [name for name, value in ways.items() if value is not None]
    if not given:
        return "stratified"
    is_allowed = given == ["groups", "cv"] or (given == ["times", "cv"] and _is_count(cv))
    if len(given) > 1 and not is_allowed:
        raise ParameterError(f"`{given[0]}` and `{given[1]}` each say how to split the rows. Give one of them.")
    if given != ["groups"] and n_repeats not in (1, N_REPEATS):
        raise ParameterError(f"With `{given[-1]}` nothing is repeated. Leave `n_repeats` out.")
    if given[-1] in ("cv", "test") and n_folds != N_FOLDS:
        raise ParameterError(f"`{given[-1]}` settles the folds. Leave `n_folds` out.")
    if given == ["cv"] and _is_count(cv):
        return "stratified"
    return given[0]


def _test_rows(test: Any, training: KeptRows) -> KeptRows:
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise ParameterError("`test` must be a tuple (X, y) or (X, y, sample_weight).")
    return KeptRows.of(*test, classes=training.labeled.classes)


def _warn_of_frequencies(rows: KeptRows) -> None:
    weights = rows.labeled.weights
    if weights.mean() > _HARMLESS_FREQUENCY:
        warnings.warn(
            f"The weights were read as frequencies, and each of the {len(rows):,} rows is held out with all its "
            "repeats. So the scores are those for combinations of values that a model has not seen, and may be much "
            f"worse than for new observations. To split the {weights.sum():,.0f} observations, repeat each row as "
            "often as it weighs, and give no weights.",
            WeightWarning,
            stacklevel=3,
        )


def _check_training_rows(splits: Sequence[Split], rows: KeptRows) -> None:
    for split in splits:
        labels = rows.labeled.labels[split.train]
        if labels.min() == labels.max():
            raise DataError(
                f"The {len(labels):,} training rows of a fold are all of the class "
                f"{rows.labeled.classes[labels[0]]!r}, so nothing can be learned from them. Check that the rows are "
                "not ordered or grouped by their class, or split them another way."
            )


def _settle_positive(model: Classifier, rows: KeptRows) -> tuple[Classifier, int | None]:
    """A model with a rule gets the positive class that the whole table would give it, as a fold's may be the other."""
    deciding = last_step(model)
    if not isinstance(deciding, DecisionClassifier):
        return model, None
    arguments = {name: getattr(deciding, name) for name in RULE_ARGUMENTS}
    seen = rows.seen_shares(weight_kind([model]))
    rule = make_rule(rows.labeled.classes, seen, **arguments)
    warn_of_doubts(rule, seen, **arguments)
    if rule.positive is None:
        return model, None
    model = clone(model)
    last_step(model).set_params(positive=rule.classes[rule.positive])
    return model, rule.positive


def _fit(model: Classifier, rows: KeptRows, train: np.ndarray) -> Classifier:
    options = {"sample_weight": rows.labeled.weights[train]} if rows.is_weighted else {}
    try:
        model.fit(rows.table(train), rows.y[train], **options)
    except ParameterError as error:
        classes = rows.labeled.classes
        lacking = np.setdiff1d(np.arange(len(classes)), rows.labeled.labels[train])
        if not lacking.size or not isinstance(last_step(model), DecisionClassifier):
            raise
        raise DataError(
            f"The training rows of a fold lack the class {classes[lacking[0]]!r}, which the model's rule needs. "
            "Merge or drop that class, or split the rows another way."
        ) from error
    return model

"""Comparing models on one data set: reading the arguments, and choosing the splits."""

import numbers
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from bnens._basics.arguments import Classifier, ColumnLike, Seed, TableLike, check_integer
from bnens._basics.labels import rarer_class
from bnens._core.data.identifiers import warn_of_identifiers
from bnens._core.data.keys import find_key, keys_phrase
from bnens._core.decisions import make_rule, warn_of_doubts
from bnens._estimators.decision import RULE_ARGUMENTS, DecisionClassifier
from bnens._estimators.positive import toward_positive
from bnens._estimators.randomness import random_generator
from bnens.cards._naming import named_models
from bnens.evaluation._comparison import Comparison
from bnens.evaluation._docstrings import shared
from bnens.evaluation._metrics import DEFAULT_METRIC
from bnens.evaluation._result import BASELINE, Evaluation
from bnens.evaluation._rows import KeptRows
from bnens.evaluation._scoring import Settings, any_takes_unlabeled, last_step, named_positive, weight_kind
from bnens.evaluation._splits import (
    copies_together,
    given_splits,
    group_codes,
    labeled_tests,
    leaked_share,
    random_splits,
    time_codes,
    time_splits,
)
from bnens.exceptions import (
    FittingWarning,
    GroupWarning,
    ParameterError,
)

N_REPEATS = 5
N_FOLDS = 2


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
        Of the model and the baseline.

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
    nb         0.05      0.21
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
    metric: str = DEFAULT_METRIC,
    positive: Any = None,
) -> Evaluation:
    """Evaluate models on the same folds: by default stratified 5x2, or else by group, by time or on a test table.

    Everything that a model learns, its cuts included, is learned inside each fold. Intervals and paired tests use the
    corrected resampled t, which allows for the training rows that folds share. With one split, or with `times`, they
    come from the spread between rows.

    The copies of a row stay together, and random folds split frequencies. Identifiers and counters are set aside. If
    several rows seem to share a key, such as a patient's number, the result's `new_keys` has the scores for new keys.

    Parameters
    ----------
    $models
    X : table of shape (n_rows, n_features)
        The features.
    y : array-like of shape (n_rows,)
        The labels. If a model is semi-supervised, None, NaN or -1 marks a row that only such models learn from, and
        that is never scored.
    sample_weight : array-like of shape (n_rows,), default=None
        Weighs both fitting and scoring. Rows of weight zero are left out. In a pipeline the last step gets them.
    n_repeats : int, default=5
        How often the rows are assigned to folds. With `cv`, `times` or `test` nothing is repeated.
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
        Each row's patient, site or the like. No group is ever on both sides of a split, and a model whose `fit` takes
        `groups` gets them.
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
        Of the models and the baseline.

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
    >>> result = bnens.evaluation.compare_models(["nb", "tan"], X, y, cv=2)
    >>> result.summary[["error", "log_loss", "roc_auc"]].round(2)
              error  log_loss  roc_auc
    model
    nb         0.05      0.58     0.99
    tan        0.05      0.21     0.99
    majority   0.37      0.66     0.50
    >>> result.best, result.positive
    ('tan', 'malignant')
    """
    named = named_models(models, reserved=[BASELINE])
    rows = KeptRows.of(X, y, sample_weight, groups=groups, unlabeled=any_takes_unlabeled(named.values()))
    settings = Settings.of(named.values(), metric, confidence, clip)
    splitting = _splitting(cv, groups, times, test, n_folds, n_repeats)
    classes = rows.labeled.classes
    kind = weight_kind(named.values())
    of_models = {}
    for name, model in named.items():
        # Constraints are about the last class unless one is named, though `_settle_positive` names the rarer.
        directed = toward_positive(model, classes[-1] if positive is None else positive)
        named[name], of_models[name] = _settle_positive(directed, rows)
    position = named_positive(positive, of_models.values(), classes)
    if position is None and len(classes) == 2:
        position = rarer_class(rows.seen_shares(kind))
    random = random_generator(random_state)
    if _is_count(cv):
        cv, n_folds, n_repeats = None, check_integer("cv", cv, 2 if times is None else 1), 1
    n_folds = check_integer("n_folds", n_folds, 2 if times is None and test is None else 1)
    n_repeats = check_integer("n_repeats", n_repeats, 1)
    comparison = Comparison(named, settings, position, random)

    if test is not None:
        return comparison.on_test_table(rows, _test_rows(test, rows, any_takes_unlabeled(named.values())))
    whole = rows
    rows, identifiers = rows.without_identifiers(named.values(), kind)
    warn_of_identifiers(identifiers)
    observations = rows.observations(kind)
    if cv is not None:  # a splitter sees the table as it was given
        codes = None if groups is None else group_codes(groups, rows.is_kept, sort=True)
        strata = rows.y if rows.is_labeled.all() else rows.labeled.labels
        splits = copies_together(given_splits(cv, whole.X, strata, codes, rows.is_kept), observations.groups)
    elif times is not None:
        splits = time_splits(time_codes(times, rows.is_kept), n_folds, observations.groups)
    else:
        splits = random_splits(observations, n_folds, n_repeats, random)
    result = comparison.on_splits(rows, observations, labeled_tests(splits, observations), splitting)

    key = find_key(whole.labeled, kind) if splitting == "stratified" else None
    if key is None or len(np.unique(key.groups)) < n_folds or not leaked_share(splits[:n_folds], key.groups):
        return result
    rows = rows.with_constant([key.name] if key.name is not None and key.is_label else []).grouped(key.groups)
    observations = rows.observations(kind)
    splits = labeled_tests(random_splits(observations, n_folds, n_repeats, random), observations)
    if any(len(rows.classes_among(split.train)) < 2 for split in splits):
        return result  # a class has one key, so no model for new keys can be tested
    keys = keys_phrase(key.name)
    warnings.warn(
        f"Rows that belong together are on both sides of the folds, so these scores are for known {keys}. Those for "
        "new ones are in the result's `new_keys`. To get only those, give `groups`.",
        GroupWarning,
        stacklevel=2,
    )
    with warnings.catch_warnings(action="ignore", category=FittingWarning):  # without the key, no feature may be left
        new_keys = comparison.on_splits(rows, observations, splits, "groups")
    return replace(result, key=key.name, new_keys=new_keys)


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


def _test_rows(test: Any, training: KeptRows, unlabeled: bool) -> KeptRows:
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise ParameterError("`test` must be a tuple (X, y) or (X, y, sample_weight).")
    return KeptRows.of(*test, classes=training.labeled.classes, unlabeled=unlabeled)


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

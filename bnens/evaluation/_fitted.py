"""Scoring models that are fitted already on new rows."""

import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from bnens._basics.arguments import Classifier, ColumnLike, TableLike, listing
from bnens._basics.labels import Label, label_array, plain, rarer_class
from bnens._estimators.access import class_proportions, decision_rule, positive_class
from bnens._estimators.base import TableClassifier
from bnens.cards._naming import named_models
from bnens.evaluation._docstrings import shared
from bnens.evaluation._metrics import DEFAULT_METRIC
from bnens.evaluation._result import BASELINE, Evaluation
from bnens.evaluation._rows import KeptRows
from bnens.evaluation._scoring import Predictions, Settings, any_takes_unlabeled, last_step, named_positive, weight_kind
from bnens.evaluation._splits import Split
from bnens.evaluation._training_rows import warn_of_training_rows
from bnens.exceptions import ParameterError


@shared
def score_fitted(
    models: Classifier | Mapping[str, Classifier] | Iterable[Classifier],
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike = None,
    *,
    groups: ColumnLike = None,
    metric: str = DEFAULT_METRIC,
    positive: Any = None,
    confidence: float = 0.95,
    clip: float = 1e-15,
) -> Evaluation:
    """Evaluate fitted models, as they are, on rows that they did not learn from.

    The baseline gives the first model's base rates, or those of these rows if that model keeps none.

    Parameters
    ----------
    models : fitted classifier, or list or dict of those
        Each needs `predict_proba`, and all the same classes. The keys of a dict name them.
    X : table of shape (n_rows, n_features)
        The test rows.
    y : array-like of shape (n_rows,)
        Their labels. If a model is semi-supervised, unlabeled rows are left out.
    sample_weight : array-like of shape (n_rows,), default=None
        How much each row counts. Rows of weight zero are left out.
    groups : array-like of shape (n_rows,), default=None
        Each row's patient, site or the like. Intervals and tests then count a group as one observation.
    $metric
    positive : label, default=None
        As for `compare_models`. Of two classes, the default is the one that was rarer in training.
    confidence : float, default=0.95
        The level of the intervals.
    $clip

    Returns
    -------
    Evaluation
        Of the models and the baseline, with one fold. Its intervals and tests come from the spread between rows.

    Warns
    -----
    FittingWarning
        If one of bnens's models was fitted on these rows, or on many of them. The result has their `training_share`.

    See Also
    --------
    compare_models : Fits the models too, by cross-validation or for a test table.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988). Comparing the areas under two or more correlated receiver operating
    characteristic curves: a nonparametric approach. Biometrics 44.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("breast_cancer")
    >>> y = X.pop("class")
    >>> model = bnens.TANClassifier().fit(X[::2], y[::2])
    >>> result = bnens.evaluation.score_fitted(model, X[1::2], y[1::2])
    >>> result.summary[["error", "error_low", "error_high", "roc_auc"]].round(2)
                   error  error_low  error_high  roc_auc
    model
    TANClassifier   0.07       0.04        0.10     0.98
    majority        0.39       0.33        0.45     0.50
    """
    is_one = hasattr(models, "fit") or isinstance(models, str | os.PathLike)
    given: Any = [models] if is_one else models
    named = named_models(given, reserved=[BASELINE])
    classes = _shared_classes(named)
    settings = Settings.of(named.values(), metric, confidence, clip)
    rows = KeptRows.of(
        X, y, sample_weight, classes=classes, groups=groups, unlabeled=any_takes_unlabeled(named.values())
    )
    observations = rows.observations(weight_kind(named.values()))
    if rows.labeled.groups is not None:  # nothing is split here, so equal rows need not join two groups into one
        observations = replace(observations, groups=rows.labeled.groups)
    share = warn_of_training_rows(named, rows)

    first = last_step(next(iter(named.values())))
    is_ours = isinstance(first, TableClassifier)
    position = named_positive(positive, (_rule_positive(model, classes) for model in named.values()), classes)
    if position is None and is_ours:
        position = positive_class(first)
    if position is None and len(classes) == 2:
        position = rarer_class(rows.class_totals)
    shares = class_proportions(first) if is_ours else None
    named[BASELINE] = _baseline(classes, rows.class_totals if shares is None else shares)

    split = Split(np.arange(0), np.arange(len(rows)), 0, 0)
    predictions = Predictions(list(named), rows, [split])
    seconds = {}
    for name, model in named.items():
        started = time.process_time()
        predictions.add(name, split, model)
        seconds[name, 0] = time.process_time() - started
    return replace(predictions.evaluate(settings, position, observations, seconds, "fitted"), training_share=share)


def _shared_classes(named: Mapping[str, Classifier]) -> tuple[Label, ...]:
    classes: tuple[Label, ...] = ()
    for name, model in named.items():
        if not hasattr(model, "classes_"):
            raise ParameterError(f"{name} is not fitted. Fit it first, or give it to compare_models with `test`.")
        own = tuple(plain(label) for label in model.classes_)
        classes = classes or own
        if set(own) != set(classes):
            raise ParameterError(
                f"{name} has the classes {listing(own)}, but the first model has {listing(classes)}. Score them apart."
            )
    return classes


def _rule_positive(model: Classifier, classes: tuple[Label, ...]) -> int | None:
    rule = decision_rule(last_step(model))
    if rule is None or rule.positive is None:
        return None
    return classes.index(rule.classes[rule.positive])


def _baseline(classes: tuple[Label, ...], totals: np.ndarray) -> Classifier:
    return DummyClassifier().fit(np.zeros((len(classes), 1)), label_array(classes), sample_weight=totals)

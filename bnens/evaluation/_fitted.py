"""Scoring models that are fitted already, and noticing if the rows are those that they learned from."""

import os
import time
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.dummy import DummyClassifier

from bnens._basics.arguments import Classifier, ColumnLike, TableLike, listing
from bnens._basics.labels import Label, label_array, plain, rarer_class
from bnens._core.counts.counts import weighting_of
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch
from bnens._core.data.splitting import Split
from bnens._core.data.weights import evidence
from bnens._estimators.access import (
    class_proportions,
    decision_rule,
    fitted_model,
    positive_class,
    row_sketch,
    without_rule,
)
from bnens._estimators.any_classifier import last_step, unwrap
from bnens._estimators.base import TableClassifier
from bnens._estimators.inner_models import weight_kind_of
from bnens._estimators.row_sketch import RowSketch, count_class_rows, hash_rows
from bnens._estimators.training import read_labeled
from bnens.cards._naming import named_models
from bnens.evaluation._arguments import (
    Settings,
    any_takes_unlabeled,
    named_positive,
    read_test_rows,
    shared,
    weight_kind,
)
from bnens.evaluation._metrics import DEFAULT_METRIC, Observations
from bnens.evaluation._result import BASELINE, Evaluation, Predictions, training_rows_sentence
from bnens.exceptions import FittingWarning, ParameterError, UnseenCategoryWarning

# How often chance may pass for an overlap. Fewer buckets than these cannot tell one.
_FALSE_ALARMS = 1e-5
_FEWEST_BUCKETS = 16
# If a row has more equals than this by chance, an equal row in training is no sign that it is the same observation.
_MOST_CHANCE_EQUALS = 0.3
# With more than this, the proportions of the rows give the better estimate.
_RARE_CHANCE_EQUALS = 0.05
_LEAST_SHARE, _NEARLY_ALL = 0.05, 0.9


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
    data = read_test_rows(
        X, y, sample_weight, classes=classes, groups=groups, unlabeled=any_takes_unlabeled(named.values())
    )
    observations = Observations.of(data, weight_kind(named.values()))
    if data.groups is not None:  # nothing is split here, so equal rows need not join two groups into one
        observations = replace(observations, groups=data.groups)
    share = warn_of_training_rows(named, data)

    totals = np.bincount(data.labels, data.weights, len(classes))
    first = last_step(next(iter(named.values())))
    is_ours = isinstance(first, TableClassifier)
    position = named_positive(positive, (_rule_positive(model, classes) for model in named.values()), classes)
    if position is None and is_ours:
        position = positive_class(first)
    if position is None and len(classes) == 2:
        position = rarer_class(totals)
    priors = class_proportions(first) if is_ours else None
    named[BASELINE] = _baseline(classes, totals if priors is None else priors)

    split = Split(np.arange(0), np.arange(len(data)), 0, 0)
    predictions = Predictions(list(named), data, [split])
    for name, model in named.items():
        predictions.add(name, split, model, time.process_time())
    return replace(predictions.evaluate(settings, position, observations, "fitted"), training_share=share)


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
    """A classifier that gives every row the proportions of these class `totals`."""
    return DummyClassifier().fit(np.zeros((len(classes), 1)), label_array(classes), sample_weight=totals)


# Recognizing training rows


class _Overlap(NamedTuple):
    """The number of sketched training rows that are among some rows, and how far chance can move it."""

    n_rows: float
    margin: float


def warn_of_training_rows(models: Mapping[str, Classifier], data: Dataset) -> float:
    """The largest `training_share` of the models, with a warning unless it is zero."""
    shares = {name: training_share(model, data) for name, model in models.items()}
    name = max(shares, key=shares.__getitem__)
    if shares[name]:
        advice = "Score it on other rows, or cross-validate it on these."
        warnings.warn(f"{name}: {training_rows_sentence(shares[name])} {advice}", FittingWarning, stacklevel=3)
    return shares[name]


def training_share(model: Classifier, data: Dataset) -> float:
    """The proportion of these rows that the model learned from; zero if none are found.

    A model keeps a `RowSketch` of `n_sketched` training rows, which `is_complete` if those are all of them. Each row
    that is no copy of an earlier one (the `originals`, `n_in_buckets` in number) adds +1 or -1, by its hash, to one of
    a few buckets. These rows are sketched alike, and the two sketches are compared in up to three steps.
    """
    if not isinstance(last_step(model), TableClassifier):
        return 0.0
    model, X = unwrap(model, data.X)
    data = read_labeled(X, data.labels_for_fit(), data.weights, classes=model.schema_.classes)
    sketch = row_sketch(model)
    if sketch is None:
        return float(bool(reproduce_counts(model, data)))
    hashed = hash_rows(model.schema_, data, np.arange(len(data)))
    given = RowSketch.of_hashes(hashed, count_class_rows(data), len(sketch.buckets))
    # 1. Equal checksums: they are the very same rows.
    if sketch.is_complete and _are_same_rows(sketch, given):
        return 1.0

    # 2. The dot product of the buckets estimates how many rows the tables have in common.
    are_frequencies = data.has_frequencies(weight_kind_of(model))
    chance = _chance_of_equals(
        hashed.hashes[hashed.originals], hashed.weights[hashed.originals] if are_frequencies else None
    )
    overlap = _overlap(sketch, given, chance)
    # 3. Where rows are often equal by chance, their proportions tell more. Not so in a table of counts, which lists
    # each combination once, whichever sample it is of.
    lists_rows = not are_frequencies and (given.is_weighted or not sketch.is_weighted)
    if lists_rows and (overlap is None or chance * sketch.n_in_buckets > _RARE_CHANCE_EQUALS):
        overlap = _overlap_of_common_rows(sketch, given, chance) or overlap

    has_same_classes = not sketch.is_complete and np.array_equal(sketch.class_rows, given.class_rows)
    if overlap is None:
        return float(has_same_classes and reproduce_counts(model, data) is not False)
    if has_same_classes and overlap.n_rows > max(sketch.n_in_buckets - overlap.margin, sketch.n_in_buckets / 2):
        return 1.0
    n_training = sketch.class_rows.sum()
    share = overlap.n_rows / sketch.n_sketched * n_training / given.n_in_buckets
    # Any split of a table with copies leaves some on both sides: about this share, judging by those on this side.
    by_splitting = 2 * (given.n_sketched / given.n_in_buckets - 1) * n_training / given.n_sketched
    if overlap.n_rows <= overlap.margin or share < np.clip(2 * by_splitting, _LEAST_SHARE, _NEARLY_ALL):
        return 0.0
    return 1.0 if share > 1 - _LEAST_SHARE else round(float(share), 2)


def _are_same_rows(sketch: RowSketch, given: RowSketch) -> bool:
    """Two tables of frequencies can have the same rows and other counts. Weights that are left out change nothing."""
    if sketch.weighted_checksum == given.weighted_checksum and given.weighted_checksum:
        return True
    return sketch.checksum == given.checksum and not (sketch.is_weighted and given.is_weighted)


def _chance_of_equals(hashes: np.ndarray, frequencies: np.ndarray | None) -> float:
    """The probability that two rows are equal."""
    counts = np.bincount(np.unique(hashes, return_inverse=True)[1], frequencies).astype(np.float64)
    total = float(counts.sum())
    return max(0.0, float(counts @ (counts - 1))) / max(total * (total - 1), 1)


def _overlap(sketch: RowSketch, given: RowSketch, chance_of_equals: float) -> _Overlap | None:
    """From the dot product of the sketches. None if rows are too often equal by chance to tell, or too few."""
    if len(sketch.buckets) < _FEWEST_BUCKETS:
        return None
    chance = chance_of_equals * sketch.n_in_buckets  # how many equals a new row has in the sketch
    # The squared buckets add up to the pairs of equal training rows, each row with itself included.
    pairs = float(sketch.buckets @ sketch.buckets)
    noise_of_pairs = 3 * np.sqrt(2 / len(sketch.buckets))
    if max(chance, pairs / max(sketch.n_in_buckets, 1) - 1 - noise_of_pairs) > _MOST_CHANCE_EQUALS:
        return None
    # Shared rows make the two sketches correlate. The other rows are the noise around that line.
    n_matches, freedom = float(sketch.buckets @ given.buckets), len(sketch.buckets) - 1
    variance = max(0.0, pairs * float(given.buckets @ given.buckets) - n_matches**2) / freedom
    by_chance = chance * given.n_in_buckets
    margin = float(stats.t.isf(_FALSE_ALARMS, freedom) * np.sqrt(variance + by_chance))
    scale = sketch.n_in_buckets / max(pairs, 1)  # the line's slope is the share of the sketch that is there
    return _Overlap(scale * (n_matches - by_chance), scale * margin)


def _overlap_of_common_rows(sketch: RowSketch, given: RowSketch, chance_of_equals: float) -> _Overlap | None:
    """Where rows are often equal by chance, shared ones show as proportions that agree better than two samples' do.

    For samples of a and b rows with m in common, the squared distance between the proportions of the distinct rows is
    about (a + b - 2 m) / (a b), times a chi-square over its degrees of freedom.
    None unless it is smaller than chance allows for m = 0.
    """
    a, b = sketch.n_in_buckets, given.n_in_buckets
    # A stratified split makes the classes' proportions agree, so they are no evidence.
    fixed = min(1.0, len(sketch.class_rows) * chance_of_equals)
    freedom = (1 - fixed) / (chance_of_equals + 1 / len(sketch.buckets))
    if freedom < _FEWEST_BUCKETS / 2:
        return None
    distance = float(np.square(sketch.buckets / a - given.buckets / b).sum()) * a * b / (1 - fixed)
    least = (a + b) * float(stats.chi2.ppf(_FALSE_ALARMS, freedom)) / freedom
    return _Overlap((a + b - distance) / 2, (a + b - least) / 2) if distance < least else None


def can_recognize_rows(model: Classifier) -> bool:
    """False for an imported network, and for a model that was saved with no sketch and keeps no plain counts."""
    return row_sketch(model) is not None or _has_plain_counts(without_rule(model))


def _has_plain_counts(model: Classifier) -> bool:
    if not isinstance(model, TableClassifier):
        return False
    fitted = fitted_model(model)
    try:
        fitted.check_posterior()
    except ParameterError:
        return False
    return bool(fitted.networks)


def reproduce_counts(model: Classifier, data: Dataset) -> bool | None:
    """Whether the rows give the model's counts. None if its tables are not the plain counts of any rows."""
    model = without_rule(model)
    if not _has_plain_counts(model):
        return None
    fitted = fitted_model(model)
    weights = evidence(weighting_of(fitted.counts), data.labels, data.weights)
    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):  # predicting will say so
        return fitted.counted(Batch(fitted.encode(data.table), data.labels, weights))

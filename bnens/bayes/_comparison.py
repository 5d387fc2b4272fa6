"""Ranking models by the held-out log probability of the class."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from bnens._basics.labels import class_positions, label_array
from bnens._basics.progress import track
from bnens._basics.types import Classifier, ColumnLike, TableLike
from bnens._core.counts.counts import has_moments, weighting_of
from bnens._core.data.targets import LabeledTable
from bnens._core.model.combining import is_trained
from bnens._core.model.joints import HeldOutJoints
from bnens._core.parameters.draws import safe_log
from bnens._estimators.access import (
    ensemble_of,
    labels_chose_structure,
    schema_options,
    selects_structure,
    without_rule,
)
from bnens._estimators.base import TableClassifier
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.randomness import seeded
from bnens._estimators.training import read_labeled
from bnens.bayes._training import training_batch
from bnens.cards._naming import named_models
from bnens.exceptions import FittingWarning, UnseenCategoryWarning, WeightWarning

_N_FOLDS = 10
# A Gaussian prior is scaled by all the rows. Among so few, one row can move it, so the model is refitted without each.
_FEW_ROWS = 100
_SEED = 0
_COLUMNS = ["rank", "elpd_loo", "se", "elpd_diff", "dse", "learned_structure", "method"]


def compare(
    models: Mapping[str, Any] | Iterable[Any], X: TableLike, y: ColumnLike, sample_weight: ColumnLike = None
) -> pd.DataFrame:
    """Rank models by the sum over rows of the held-out log p(y | x).

    Where the labels only filled a model's tables, each row's counts are subtracted, which is exact leave-one-out. Where
    they also chose its cuts, structure or features, the model is refitted in ten folds, with a warning that says so.

    Parameters
    ----------
    models : list or dict of network models, Networks or cards
        Fitted ones must have been fitted on these rows; the others are fitted here. A bare Network cannot be refitted,
        so it is scored given its cuts and structure. The keys of a dict name the models.
    X : table of shape (n_rows, n_features)
        The training rows.
    y : array-like of shape (n_rows,)
        Their labels.
    sample_weight : array-like of shape (n_rows,), default=None
        The weights with which the models were, or are to be, fitted. They weigh the sum too.

    Returns
    -------
    DataFrame
        A row for each model, the best first.

        - `rank`: from 0
        - `elpd_loo`, `se`: the sum in nats, of which higher is better, and its standard error
        - `elpd_diff`, `dse`: how far the sum is below the best, which is never negative, and its standard error.
          A model that is within about two `dse` of the best is not clearly behind
        - `learned_structure`: whether the rows chose the structure; None for a bare Network, which does not record it
        - `method`: "leave-one-out" or "10-fold"

    See Also
    --------
    bnens.plots.plot_comparison : Draws the table.
    bnens.evaluation.compare_models : Cross-validates any classifiers, by error, AUC and other metrics.
    log_evidence : Scores how well a network describes the features too.

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out cross-validation and WAIC.
    Statistics and Computing 27.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> models = {
    ...     "bins": bnens.NaiveBayesClassifier(numeric="quantile"),
    ...     "gaussian": bnens.NaiveBayesClassifier(numeric="gaussian"),
    ... }
    >>> bnens.bayes.compare(models, X, y)[["elpd_loo", "elpd_diff", "dse", "method"]].round(1)
              elpd_loo  elpd_diff  dse         method
    model
    gaussian     -20.3        0.0  0.0  leave-one-out
    bins         -35.8       15.6  5.7  leave-one-out
    """
    pointwise, details = {}, {}
    for name, model in named_models(models).items():
        is_estimator = isinstance(model, TableClassifier)
        if is_estimator and not hasattr(model, "classes_"):
            model = clone(model).fit(X, y, sample_weight)
        ensemble = ensemble_of(model)
        ensemble.check_posterior()
        model = without_rule(model)  # costs and thresholds change no probability
        batch = training_batch(ensemble, X, y, sample_weight)
        choices = _supervised_choices(model) if is_estimator else []
        has_gaussians = any(has_moments(network.schema, network.structure.features) for network in ensemble.networks)
        if choices:
            warnings.warn(
                f"{name}: {' and '.join(choices)} learned from these same rows would flatter the model, so it is "
                f"refitted in {_N_FOLDS} folds.",
                stacklevel=2,
            )
            pointwise[name] = _refit_in_folds(model, X, y, sample_weight, _N_FOLDS)
            method = f"{_N_FOLDS}-fold"
        elif is_estimator and has_gaussians and max(len(batch), batch.weights.sum()) <= _FEW_ROWS:
            pointwise[name] = _refit_in_folds(model, X, y, sample_weight, max(len(batch), round(batch.weights.sum())))
            method = "leave-one-out"
        else:
            probabilities = ensemble.pool(HeldOutJoints.leaving_one_out(batch))
            pointwise[name] = safe_log(probabilities[np.arange(len(batch)), batch.labels])
            method = "leave-one-out"
        if not is_estimator:
            warnings.warn(
                f"{name}: a bare Network cannot be refitted, so any cuts or structure learned from these same rows "
                "flatter it. Pass the classifier that it came from.",
                stacklevel=2,
            )
        learned_structure = selects_structure(model) if is_estimator else None
        details[name] = (learned_structure, method)
    return _ranking(pointwise, details, batch.weights)


def _supervised_choices(model: Classifier) -> list[str]:
    """What the labels chose in a fitted model, beside its tables, in words for the user."""
    choices = []
    if labels_chose_structure(model):
        choices.append("a structure")
    if _has_supervised_cuts(model):
        choices.append("cuts")
    if is_trained(getattr(model, "combiner", None)):
        choices.append("a combiner")
    return choices


def _has_supervised_cuts(model: Classifier) -> bool:
    if hasattr(model, "estimators_"):
        return any(map(_has_supervised_cuts, model.estimators_))
    if hasattr(model, "ensemble_"):
        return _has_supervised_cuts(model.ensemble_)
    return bool(schema_options(cast(NetworkModel, model)).cuts_by_labels(model.schema_.columns, model.schema_.naming))


def _refit_in_folds(
    model: Classifier, X: TableLike, y: ColumnLike, sample_weight: ColumnLike, n_folds: int
) -> np.ndarray:
    """Each row's log p(y | x), (n_rows,), from copies of the model that were fitted without its fold."""
    labeled = read_labeled(X, y, sample_weight, classes=model.schema_.classes)
    fold_weights = _deal_into_folds(labeled.labels, labeled.weights, _count_observations(model, labeled), n_folds)
    total = np.zeros(len(labeled.labels))
    for fold in track(range(n_folds), "Refitting", n_folds):
        test = np.flatnonzero(fold_weights[fold])
        if not len(test):
            continue
        train_weights = np.delete(fold_weights, fold, axis=0).sum(axis=0)
        probabilities = _fit_and_predict(model, labeled, train_weights, test, is_weighted=sample_weight is not None)
        of_true_class = probabilities[np.arange(len(test)), labeled.labels[test]]
        total[test] += fold_weights[fold, test] * safe_log(of_true_class)
    return total / labeled.weights


def _deal_into_folds(labels: np.ndarray, weights: np.ndarray, observations: np.ndarray, n_folds: int) -> np.ndarray:
    """Each row's weight in each stratified fold, (n_folds, n_rows).

    A row that stands for several observations is spread over the folds, as its repeated rows would be.
    """
    shuffled = np.random.default_rng(_SEED).permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    first_observation = np.empty_like(observations)
    first_observation[order] = np.cumsum(observations[order]) - observations[order]
    # Observation i goes to fold i modulo the number of folds.
    full_rounds, remainder = np.divmod(observations, n_folds)
    turn = (np.arange(n_folds)[:, None] - first_observation) % n_folds
    dealt = full_rounds + (turn < remainder)
    return dealt * (weights / observations)


def _count_observations(model: Classifier, labeled: LabeledTable) -> np.ndarray:
    """The observations in each row, (n_rows,). Importances, and a factor that a whole class shares, add none."""
    weighting, weights = weighting_of(ensemble_of(model).counts), labeled.weights
    are_whole_frequencies = weighting is not None and weighting.are_frequencies and weighting.summary.whole
    if not are_whole_frequencies or weights.sum() >= 2**53:
        return np.ones(len(weights), dtype=np.int64)
    observations = weights.astype(np.int64)
    for label in np.unique(labeled.labels):
        in_class = labeled.labels == label
        observations[in_class] //= np.gcd.reduce(observations[in_class])
    return observations


def _fit_and_predict(
    model: Classifier, labeled: LabeledTable, train_weights: np.ndarray, test: np.ndarray, *, is_weighted: bool
) -> np.ndarray:
    """The test rows' probabilities. A class that the training rows lack gets its share by Laplace's rule."""
    train = np.flatnonzero(train_weights)
    class_counts = np.bincount(labeled.labels[train], minlength=len(labeled.classes))
    shares = (class_counts + 1) / (class_counts + 1).sum()
    probabilities = np.tile(shares, (len(test), 1))
    if np.count_nonzero(class_counts) < 2:
        return probabilities
    y = label_array(labeled.classes)[labeled.labels[train]]
    weights = train_weights[train] if is_weighted else None
    refitted = seeded(clone(model), _SEED)
    with warnings.catch_warnings():
        # A rare level is new to some fold, and the fit on all the rows has said the rest.
        for category in (UnseenCategoryWarning, FittingWarning, WeightWarning):
            warnings.simplefilter("ignore", category)
        refitted.fit(labeled.table.take(train), y, weights)
        predicted = refitted.predict_proba(labeled.table.take(test))
    seen = class_positions(refitted.classes_, labeled.classes)
    probabilities[:, seen] = predicted * shares[seen].sum()
    return probabilities


def _ranking(pointwise: Mapping[str, np.ndarray], details: Mapping[str, Any], weights: np.ndarray) -> pd.DataFrame:
    names = sorted(pointwise, key=lambda name: -(weights @ pointwise[name]))
    best = pointwise[names[0]]
    rows = []
    with np.errstate(invalid="ignore"):  # maximum likelihood can call a held-out row impossible
        for rank, name in enumerate(names):
            score = _sum_and_error(pointwise[name], weights)
            difference = _sum_and_error(best - pointwise[name], weights)
            rows.append((rank, *score, *difference, *details[name]))
    return pd.DataFrame(rows, index=pd.Index(names, name="model"), columns=_COLUMNS)


def _sum_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted sum and its standard error."""
    total = float(weights @ values)
    deviations = values - total / weights.sum()
    return total, float(np.sqrt(weights @ deviations**2))

"""Comparing models by the held-out log probability of the class."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from bnens._basics.arguments import Classifier, ColumnLike, TableLike
from bnens._basics.hooks import track
from bnens._basics.labels import class_positions
from bnens._core.counts.counts import expected_of, origin_of
from bnens._core.data.columns import set_aside_values
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch
from bnens._core.data.keys import find_key, keys_phrase
from bnens._core.data.schema import Schema, align_features, latent_names
from bnens._core.data.splitting import Splitting
from bnens._core.families.draws import safe_log
from bnens._core.families.registry import family_of
from bnens._core.nodes.combining import EVIDENCE, is_trained
from bnens._core.nodes.latent import with_latent_codes
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.scoring import HeldOutScoring
from bnens._core.nodes.stored_draws import Grouped
from bnens._estimators.access import (
    fitted_network_model,
    labels_chose_structure,
    networks_of,
    schema_options,
    selects_structure,
    without_rule,
)
from bnens._estimators.any_classifier import fit_classifier
from bnens._estimators.base import TableClassifier
from bnens._estimators.inner_models import reading_frequencies, weight_kind_of
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.training import call_fit, read_labeled, seeded
from bnens.bayes._augmentation import augmentable_network, augmented_draws
from bnens.bayes._importance import Part, highest_good_k, leave_out
from bnens.bayes._observations import training_batch
from bnens.bayes._stored import Stored
from bnens.cards._naming import named_models
from bnens.exceptions import (
    FittingWarning,
    GroupWarning,
    ParameterError,
    SamplingWarning,
    UnseenCategoryWarning,
    WeightWarning,
)

_N_FOLDS = 10
# A Gaussian prior is scaled by all the rows. Among so few, one row can move it, so the model is refitted without each.
_FEW_ROWS = 100
_SEED = 0
_N_DRAWS = 2000
_SAMPLING = "importance sampling"
_COLUMNS = ["rank", "elpd_loo", "se", "elpd_diff", "dse", "learned_structure", "method"]


def compare(
    models: Mapping[str, Any] | Iterable[Any],
    X: TableLike,
    y: ColumnLike,
    sample_weight: ColumnLike = None,
    *,
    groups: ColumnLike = None,
) -> pd.DataFrame:
    """Rank models by the sum over rows of the held-out log p(y | x).

    Where the labels only filled a model's tables, each row's counts are subtracted, which is exact leave-one-out. Where
    they also chose its cuts, structure or features, the model is refitted in ten folds, with a warning that says so.
    So it is if rows are copies or have groups, which are held out together, and if EM fitted the model.

    A model from `from_posterior` is scored by Pareto-smoothed importance sampling of its draws. Those cannot be drawn
    again, so if its ``estimator_`` has learned cuts or arcs, or rows are held out together, it loses in each row what
    ten folds take from that estimator.

    Parameters
    ----------
    models : list or dict of network models, Networks or cards
        Fitted ones must have been fitted on these rows; the others are fitted here. A bare Network cannot be refitted,
        so it is scored given its cuts and structure. Models from `from_posterior` may be among them. The keys of a dict
        name the models.
    X : table of shape (n_rows, n_features)
        The training rows.
    y : array-like of shape (n_rows,)
        Their labels.
    sample_weight : array-like of shape (n_rows,), default=None
        The weights with which the models were, or are to be, fitted. They weigh the sum too.
    groups : array-like of shape (n_rows,), default=None
        Each row's patient, site or the like, to score the models for new ones.

    Returns
    -------
    DataFrame
        A row for each model, the best first.

        - `rank`: from 0
        - `elpd_loo`, `se`: the sum of log p(y | x) in nats, of which higher is better, and its standard error
        - `elpd_diff`, `dse`: how far the sum is below the best, which is never negative, and its standard error.
          A model that is within about two `dse` of the best is not clearly behind
        - `learned_structure`: whether the rows chose the structure; None for a bare Network, which does not record it
        - `method`: "leave-one-out", "10-fold", "importance sampling" or "importance sampling, 10-fold"
        - `pareto_k`, `n_high_k`: only if some model has draws: the highest Pareto k of its rows, and the number of rows
          in which that is too high to trust, which is above 0.7, or less with under 2,200 draws
        - `elpd_new_keys`: only if several rows seem to share a key, such as a patient's number: the sum for new keys

    Warns
    -----
    SamplingWarning
        If a Pareto k is too high. The score is then still given, and is likely to be too good.

    See Also
    --------
    log_likelihood : Gives ArviZ the same score of a posterior, with the Pareto k of each row.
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
    _refuse_bare_draws(models)
    # By the model's name: each row's held-out log p(y | x), and the same with the rows of its key held out too.
    pointwise, for_new_keys = {}, {}
    details: dict[str, tuple[bool | None, str]] = {}
    diagnostics: dict[str, tuple[float, int]] = {}
    key = None
    for name, model in named_models(models).items():
        if (stored := Stored.of(model)) is not None:
            model = stored.source
        is_estimator = isinstance(model, TableClassifier)
        if is_estimator and not hasattr(model, "classes_"):
            with warnings.catch_warnings(action="ignore", category=GroupWarning):
                model = clone(model)
                fit_classifier(model, X, y, None if sample_weight is None else np.asarray(sample_weight), groups)
        fitted = fitted_network_model(model)
        if stored is None and not (is_estimator and latent_names(fitted.networks[0].schema)):
            fitted.check_posterior()
        model = without_rule(model)  # costs and thresholds change no probability
        given = read_labeled(X, y, sample_weight, classes=fitted.schema.classes, groups=groups)
        rows = None if stored is None else stored.read(X, y, sample_weight)
        batch = training_batch(fitted, X, y, sample_weight) if rows is None else rows.batch
        kind = weight_kind_of(model) if is_estimator else "auto"
        data = _as_judged(given, fitted.schema).screened(kind)
        together = data.fold_groups(kind)
        if stored is not None and rows is not None:
            if groups is not None and isinstance(stored.node, Grouped):
                raise ParameterError(
                    f"{name} has tables for each of its groups, from which a whole group cannot be taken out. Leave "
                    "`groups` out, to score it for new rows of the known groups."
                )
            left_out = stored.leave_out(rows)
            diagnostics[name] = _diagnose(name, left_out.pareto_k, stored.n_draws)
            optimism, method = _optimism(name, model, batch, data, together)
            pointwise[name] = left_out.scores - optimism
        elif is_estimator:
            n_folds, method = _refitting(name, model, batch, together)
            pointwise[name] = _refit_in_folds(model, data, n_folds) if n_folds else _subtracted(fitted, batch)
        else:
            warnings.warn(
                f"{name}: a bare Network cannot be refitted, so any cuts or structure learned from these same rows "
                "flatter it, and so do copies and groups of rows. Pass the classifier that it came from.",
                stacklevel=2,
            )
            pointwise[name], method = _subtracted(fitted, batch), "leave-one-out"
        if groups is None and not details:  # the rows are the same for every model, so look once
            key = find_key(given, kind)
        if key is not None and is_estimator and stored is None:
            for_new_keys[name] = _refit_in_folds(model, replace(data, groups=key.groups), _N_FOLDS)
        details[name] = (selects_structure(model) if is_estimator else None, method)
    table = _ranking(pointwise, details, batch.weights, together)
    if diagnostics:
        table = table.join(pd.DataFrame.from_dict(diagnostics, orient="index", columns=["pareto_k", "n_high_k"]))
    if key is None:
        return table
    warnings.warn(
        f"Some rows belong together, so `elpd_loo` is for known {keys_phrase(key.name)}, and `elpd_new_keys` for new "
        "ones. To rank the models for new ones, give `groups`.",
        GroupWarning,
        stacklevel=2,
    )
    return table.assign(
        elpd_new_keys=pd.Series({name: batch.weights @ own for name, own in for_new_keys.items()}, dtype=float)
    )


def _refuse_bare_draws(models: Mapping[str, Any] | Iterable[Any]) -> None:
    """ArviZ's own `compare` takes draws, so its users will try that. Every container of draws is a mapping."""
    given = list(models.values()) if isinstance(models, Mapping) else models
    if isinstance(given, Sequence) and any(isinstance(model, Mapping) for model in given):
        raise ParameterError(
            "compare takes models, and draws alone do not say whose they are. Give from_posterior(model, draws)."
        )


def _as_judged(data: Dataset, schema: Schema) -> Dataset:
    """The model's columns of the table, with those that it set aside as identifiers made blank.

    Every column is marked as settled, so that a fit on some of the rows takes no other column for an identifier.
    """
    table = align_features(schema, data.table)
    pairs = zip(schema.columns, table.columns, strict=True)
    columns = tuple(set_aside_values(table.n_rows) if column.is_set_aside else values for column, values in pairs)
    return replace(data, table=replace(table, columns=columns, matrix=None, declared=frozenset(table.names)))


def _subtracted(fitted: FittedModel, batch: Batch) -> np.ndarray:
    """Each row's log p(y | x), (n_rows,), with its counts taken out of the tables."""
    probabilities = fitted.scores(HeldOutScoring.leaving_one_out(batch)).probabilities
    return safe_log(probabilities[np.arange(len(batch)), batch.labels])


def _diagnose(name: str, pareto_k: np.ndarray, n_draws: int) -> tuple[float, int]:
    """The highest Pareto k, and the number of rows in which it is too high."""
    limit = highest_good_k(n_draws)
    if n_high := int((pareto_k > limit).sum()):
        warnings.warn(
            f"{name}: the Pareto k of {n_high:,} of the {len(pareto_k):,} rows is above {limit:.2f}. Those rows move "
            "the posterior too much for its draws to score them, so `elpd_loo` may be too good. Take more draws, or "
            "score the model on rows that it has not seen.",
            SamplingWarning,
            stacklevel=3,
        )
    return float(pareto_k.max()), n_high


def _optimism(
    name: str, source: Classifier, batch: Batch, data: Dataset, together: np.ndarray | None
) -> tuple[np.ndarray | float, str]:
    """By how much leaving one row out flatters the model that a posterior belongs to, and the name of the method.

    Without this, the very draws of a model that must be refitted would seem to improve on it.
    """
    choices, fitted = _supervised_choices(source), fitted_network_model(source)
    if not choices and together is None:
        return 0.0, _SAMPLING
    cause = f"{' and '.join(choices)} learned from these same rows" if choices else "copies and groups of rows"
    if origin_of(fitted.counts) == "expected":
        warnings.warn(f"{name}: it cannot be refitted without its unlabeled rows, so {cause} flatter it.", stacklevel=3)
        return 0.0, _SAMPLING
    if choices:
        warnings.warn(
            f"{name}: {cause} would flatter the draws, so they lose what their model loses when it is refitted in "
            f"{_N_FOLDS} folds.",
            stacklevel=3,
        )
    if (network := augmentable_network(fitted)) is None:
        flattered = _subtracted(fitted, batch)
    else:  # a row cannot be subtracted from EM's counts
        train = replace(batch, encoded=with_latent_codes(network.schema, batch.encoded))
        drawn = augmented_draws(network, train, _N_DRAWS, 1, np.random.default_rng(_SEED))
        flattered = leave_out(NetworkLeaf(network), [Part(np.arange(len(train)), {network: drawn})], train).scores
    return flattered - _refit_in_folds(source, data, _N_FOLDS), f"{_SAMPLING}, {_N_FOLDS}-fold"


def _refitting(name: str, model: Classifier, batch: Batch, together: np.ndarray | None) -> tuple[int, str]:
    """The number of folds in which the model must be fitted again, or zero, and the name of the method."""
    choices = _supervised_choices(model)
    if choices:
        warnings.warn(
            f"{name}: {' and '.join(choices)} learned from these same rows would flatter the model, so it is "
            f"refitted in {_N_FOLDS} folds.",
            stacklevel=3,
        )
    # A row that is left out alone leaves its copies and its group behind, and what EM expected of it.
    if choices or together is not None or any(expected_of(network.counts) for network in networks_of(model)):
        return _N_FOLDS, f"{_N_FOLDS}-fold"
    families = {
        family_of(network.schema, name) for network in networks_of(model) for name in network.structure.features
    }
    is_scaled = any(family.scales_prior_by_rows for family in families)
    n_observations = max(len(batch), round(batch.weights.sum()))
    return n_observations if is_scaled and n_observations <= _FEW_ROWS else 0, "leave-one-out"


def _supervised_choices(model: Classifier) -> list[str]:
    """What the labels chose in a fitted model, beside its tables, in words for the user."""
    choices = []
    if labels_chose_structure(model):
        choices.append("a structure")
    if _has_supervised_cuts(model):
        choices.append("cuts")
    if is_trained(rule := getattr(model, "combiner", None)) or rule == EVIDENCE:
        choices.append("a combiner")
    return choices


def _has_supervised_cuts(model: Classifier) -> bool:
    if hasattr(model, "estimators_"):
        return any(map(_has_supervised_cuts, model.estimators_))
    if hasattr(model, "ensemble_"):
        return _has_supervised_cuts(model.ensemble_)
    return bool(schema_options(cast(NetworkModel, model)).cuts_by_labels(model.schema_.columns, model.schema_.naming))


def _refit_in_folds(model: Classifier, data: Dataset, n_folds: int) -> np.ndarray:
    """Each row's log p(y | x), (n_rows,), from copies of the model that were fitted without its fold."""
    splitting = Splitting(n_folds=n_folds, n_repeats=1, seed=_SEED, allows_empty_folds=True)
    splits = splitting.splits(data, weight_kind_of(model), np.random.default_rng(splitting.seed))
    if splits[0].parts is not None:
        model = reading_frequencies(model)
    total = np.zeros(len(data))
    for split in track([split for split in splits if len(split.test)], "Refitting", n_folds):
        train_weights, test_weights = split.weights(data.weights)
        test = data.take(split.test)
        probabilities = _fit_and_predict(model, data.take(split.train, train_weights), test)
        total[split.test] += test_weights * safe_log(probabilities[np.arange(len(test)), test.labels])
    return total / data.weights


def _fit_and_predict(model: Classifier, train: Dataset, test: Dataset) -> np.ndarray:
    """The test rows' probabilities. A class that the training rows lack gets its prior by Laplace's rule."""
    class_counts = np.bincount(train.labels, minlength=len(train.classes))
    priors = (class_counts + 1) / (class_counts + 1).sum()
    probabilities = np.tile(priors, (len(test), 1))
    if np.count_nonzero(class_counts) < 2:
        return probabilities
    refitted = seeded(clone(model), _SEED)
    with warnings.catch_warnings():
        # A rare level is new to some fold, and the fit on all the rows has said the rest.
        for category in (UnseenCategoryWarning, FittingWarning, WeightWarning):
            warnings.simplefilter("ignore", category)
        call_fit(refitted, train.table, train)
        predicted = refitted.predict_proba(test.table)
    seen = class_positions(refitted.classes_, train.classes)
    probabilities[:, seen] = predicted * priors[seen].sum()
    return probabilities


def _ranking(
    pointwise: Mapping[str, np.ndarray], details: Mapping[str, Any], weights: np.ndarray, groups: np.ndarray | None
) -> pd.DataFrame:
    """The table of `compare`, from each model's log p(y | x) for each row."""
    names = sorted(pointwise, key=lambda name: -(weights @ pointwise[name]))
    best = pointwise[names[0]]
    rows = []
    with np.errstate(invalid="ignore"):  # maximum likelihood can call a held-out row impossible
        for rank, name in enumerate(names):
            score = _sum_and_error(pointwise[name], weights, groups)
            difference = _sum_and_error(best - pointwise[name], weights, groups)
            rows.append((rank, *score, *difference, *details[name]))
    return pd.DataFrame(rows, index=pd.Index(names, name="model"), columns=_COLUMNS)


def _sum_and_error(values: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> tuple[float, float]:
    """The weighted sum and its standard error, in which a group is one observation."""
    total = float(weights @ values)
    deviations = values - total / weights.sum()
    if groups is None:
        return total, float(np.sqrt(weights @ deviations**2))
    return total, float(np.linalg.norm(np.bincount(pd.factorize(groups)[0], weights * deviations)))

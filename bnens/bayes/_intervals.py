"""Intervals for the true class probabilities, and the one choice of where a model's come from.

====================================================  ====================================================
The model                                             Its intervals
====================================================  ====================================================
holds draws, or the structure is to be taken as true  the posterior of its parameters
is a boosted forest                                   its own errors, which it measured as it was fitted
is given rows, and they confirm its structure         the posterior of its parameters
is given rows                                         those of a boosted forest on them, and its own answer
is one network, and is given no rows                  the posterior, and the error within its bins
====================================================  ====================================================
"""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from bnens._basics.arguments import Seed, TableLike, check_number
from bnens._basics.limits import MAX_INTERVAL_DRAWS
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import feature_cells
from bnens._core.families.categorical.priors import is_learned_from_rows
from bnens._core.learners.boosting.errors import Errors, reach
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_model, fitted_network_model, without_rule
from bnens._estimators.any_classifier import log_odds_of_logs
from bnens._estimators.forest import own_errors
from bnens.bayes._drawing import DEFAULT_DRAWS, Drawing
from bnens.bayes._draws import generator
from bnens.bayes._reference import Reference, Train, holding, is_confirmed, is_ours, read_train
from bnens.exceptions import IntervalWarning, ParameterError

# A value is anywhere in its bin, so its variance is a twelfth of the squared step between bins. Outer bins have more.
_WITHIN_A_BIN = 1 / 8
_LARGEST_LOG_ODDS = 30.0


class Interval(NamedTuple):
    """The ends of intervals, as the named tuple that `predict_interval` gives.

    Parameters
    ----------
    lower : ndarray of shape (n_rows, n_classes)
        The lower end for each row and class, in the order of ``model.classes_``.
    upper : ndarray of shape (n_rows, n_classes)
        The upper end.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> lower, upper = bnens.bayes.predict_interval(model, X, train=(X, y), random_state=0)
    >>> lower.shape, upper.shape
    ((8, 2), (8, 2))
    """

    lower: np.ndarray
    upper: np.ndarray


def predict_interval(
    model: Model,
    X: TableLike,
    *,
    prob: float = 0.9,
    train: Train | None = None,
    fixed_structure: bool = False,
    draws: int = DEFAULT_DRAWS,
    random_state: Seed = None,
) -> Interval:
    """Give an interval for the true probability of each class.

    It allows for all that was learned from the rows: the cuts, the structure and the parameters, and as far as the rows
    can tell, the model's bias. It always holds the model's own prediction, so a model that is too simple for its table
    gets a wide one. It does not allow for new rows that are unlike the training rows.

    Parameters
    ----------
    model : fitted classifier, or Network
        One from `from_posterior` uses its own draws, and takes neither `train` nor `draws`.
    X : table of shape (n_rows, n_features)
        The rows to predict.
    prob : float, default=0.9
        The share of rows whose true probability the intervals should hold.
    train : tuple (X, y), (X, y, sample_weight) or (X, y, sample_weight, groups), default=None
        The training rows. The boosted forest does not need them. For another model each call fits a boosted forest to
        them, which shows what that model misses.
    fixed_structure : bool, default=False
        Take the cuts and the structure as true, and give equal-tailed credible intervals from the posterior of the
        parameters alone. Those are far narrower. A model of several networks needs `train` for them too.
    draws : int, default=1000
        The number of exact draws, where the intervals come from the posterior.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the draws, or the boosted forest. An int gives the same result on every call.

    Returns
    -------
    Interval
        The named tuple (`lower`, `upper`), each of shape (n_rows, n_classes).

    Warns
    -----
    IntervalWarning
        If one network is given no `train`. Its intervals then allow for its parameters and the width of its bins.

    See Also
    --------
    predict_draws : The posterior's draws, for the uncertainty of a sum or a difference over rows.
    bnens.DecisionClassifier : Gives sets that hold the true class in a chosen share of rows.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("breast_cancer")
    >>> y = X.pop("class")
    >>> model = bnens.BoostedForestClassifier(random_state=0).fit(X, y)
    >>> lower, upper = bnens.bayes.predict_interval(model, X)
    >>> bool(((lower <= model.predict_proba(X)) & (model.predict_proba(X) <= upper)).all())
    True

    Any other model needs its rows.

    >>> tan = bnens.TANClassifier().fit(X, y)
    >>> bnens.bayes.predict_interval(tan, X[:3], train=(X, y), random_state=0).lower.shape
    (3, 2)
    """
    prob = check_number("prob", prob, 0, 1)
    return uncertainty_of(model, train, fixed_structure, draws, random_state).interval(X, prob)


@dataclass(frozen=True)
class Uncertainty:
    """Where a model's intervals come from. With `adds_bins`, those from a drawing allow for the width of the bins."""

    model: Model
    source: Drawing | Reference
    adds_bins: bool = False

    def interval(self, X: TableLike, prob: float) -> Interval:
        if isinstance(self.source, Reference):
            return Interval(*self.source.ends(self.model, X, prob))
        fitted = self.source.fitted
        encoded = fitted.encode(X)
        ends = _credible_ends(self.source, encoded, prob)
        return Interval(*(_with_bins(fitted, encoded, ends, prob) if self.adds_bins else ends))


def uncertainty_of(
    model: Model, train: Train | None, fixed_structure: bool, draws: int, random_state: Seed, *, warns: bool = True
) -> Uncertainty:
    """The table at the top of this module. The arguments are those of `predict_interval`."""
    if fixed_structure or _holds_draws(model):
        return Uncertainty(model, Drawing.of(fitted_network_model(model), train, draws, random_state))
    if (errors := _own_errors(model)) is not None:
        return Uncertainty(model, Reference.around(model, errors))
    if train is not None:
        rows, seed = read_train(model, train), int(generator(random_state).integers(2**31))
        if is_confirmed(model, rows, seed):
            return Uncertainty(model, Drawing.of(fitted_model(model), train, draws, random_state))
        return Uncertainty(model, Reference.fit(model, rows, seed))
    if lacking := why_no_intervals(model):
        raise ParameterError(lacking)
    if warns:
        warnings.warn(WITHOUT_ROWS, IntervalWarning, stacklevel=3)
    return Uncertainty(model, Drawing.of(fitted_model(model), None, draws, random_state), adds_bins=True)


WITHOUT_ROWS = (
    "Without its training rows, the intervals cannot tell whether the model is too simple for them. Give them with "
    "`train`, or take the structure as true with `fixed_structure`."
)


def needs_rows(model: Model) -> bool:
    """Whether it takes `train` for its intervals to allow for its bias."""
    return not _holds_draws(model) and _own_errors(model) is None


def why_no_intervals(model: Model) -> str | None:
    """What keeps a model from having any intervals when it is not given its training rows, if anything does."""
    if not needs_rows(model):
        return None
    with suppress(ParameterError):
        fitted = fitted_network_model(model).as_trained
        if len(fitted.networks) == 1:
            fitted.check_posterior()
            return None
    return "For intervals, this model needs its training rows. Give them with `train`."


def _holds_draws(model: Model) -> bool:
    return is_ours(model) and fitted_model(model).stored_draws is not None


def _own_errors(model: Model) -> Errors | None:
    return own_errors(without_rule(model))


def _credible_ends(drawing: Drawing, encoded: Encoded, prob: float) -> np.ndarray:
    """(2, n_rows, n_classes), the quantiles of the draws."""
    fitted, n_classes = drawing.fitted, len(drawing.fitted.schema.classes)
    if drawing.cells_of_a_row > MAX_INTERVAL_DRAWS:
        raise ParameterError(
            f"draws={drawing.n_draws:,} for {n_classes} classes is past the limit of {MAX_INTERVAL_DRAWS:,} "
            "numbers for one row. Lower draws: a few thousand settle an interval."
        )
    ends = np.empty((2, len(encoded), n_classes))
    for block, probabilities in drawing.blocks(encoded):
        ends[:, block] = np.quantile(probabilities, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    has_tiny_counts = any(is_learned_from_rows(network.prior) for network in fitted.networks)
    if has_tiny_counts or fitted.stored_draws is not None:
        # Such draws can be skewed so far that the prediction, which rests on their means, falls outside.
        return holding(ends, fitted.proba(encoded))
    return ends


def _with_bins(fitted: FittedModel, encoded: Encoded, ends: np.ndarray, prob: float) -> np.ndarray:
    """The ends, moved apart by the error of taking a number for its whole bin, which the neighboring bins show."""

    def log_odds(rows: Encoded) -> np.ndarray:
        return log_odds_of_logs(fitted.log_proba(rows)).clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)

    own, schema = log_odds(encoded), fitted.schema
    variance = np.zeros_like(own)
    for name in (name for name in fitted.used_features if schema[name].cuts and not schema[name].is_nominal):
        codes, last = feature_cells(schema, encoded, name).astype(np.int64), len(schema[name].cuts)
        for step in (-1, 1):
            moved = replace(encoded, codes=encoded.codes.copy())
            # An outer bin has one neighbor, which stands for both.
            neighbors = np.where((codes + step < 0) | (codes + step > last), codes - step, codes + step)
            special = schema[name].special_states
            stays = (codes > last) | np.isin(codes, special) | np.isin(neighbors, special)
            feature_cells(schema, moved, name)[:] = np.where(stays, codes, neighbors)
            variance += _WITHIN_A_BIN * (log_odds(moved) - own) ** 2 / 2
    distances = np.hypot(logit(ends) - own, reach(prob) * np.sqrt(variance))
    return np.where(variance > 0, expit(own + distances * np.array([-1, 1])[:, None, None]), ends)

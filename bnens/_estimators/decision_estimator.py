"""The estimator inside a `DecisionClassifier`: building it, fitting it, and the class shares that it learned."""

import os
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator

from bnens._basics.types import Classifier
from bnens._core.counts.counts import Counts
from bnens._core.data.targets import UNLABELED, LabeledTable
from bnens._core.model.ensemble import Ensemble
from bnens._estimators import access
from bnens._estimators.base import TableClassifier, fit_table
from bnens._estimators.foreign import learn_input_format
from bnens._estimators.forest import BayesForestClassifier
from bnens._estimators.member_fitting import MemberSample, PublicFitter
from bnens._estimators.training import rule_weights
from bnens.cards import from_card
from bnens.exceptions import ParameterError


class Trained(NamedTuple):
    """A fitted estimator's members, with the classes' shares: `seen` in its rows, and `assumed` in its answers."""

    ensemble: Ensemble
    seen: np.ndarray | None
    assumed: np.ndarray | None

    @classmethod
    def of(cls, ensemble: Ensemble) -> "Trained":
        return cls(ensemble, ensemble.class_shares(with_class_weights=False), ensemble.assumed_shares())


def build_estimator(estimator: Any) -> Any:
    """An unfitted classifier of its own, from the argument `estimator`."""
    if estimator is None:
        return BayesForestClassifier()
    if isinstance(estimator, str | os.PathLike):
        estimator = from_card(estimator)
    if isinstance(estimator, FrozenEstimator):
        raise ParameterError("To put a rule on a model that is fitted already, use DecisionClassifier.from_fitted.")
    is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    if not (is_estimator and is_classifier(estimator) and hasattr(estimator, "predict_proba")):
        raise ParameterError(f"estimator must be a card, or a classifier that has predict_proba, not {estimator!r}.")
    access.check_as_member(estimator)
    return clone(estimator)


def fit_estimator(estimator: Classifier, labeled: LabeledTable) -> Trained:
    """Fit it in place. If it keeps no shares of the classes, they are those of the rows."""
    if isinstance(estimator, TableClassifier):
        fit_table(estimator, labeled)
        trained = Trained.of(access.members_of(estimator))
        if trained.seen is not None:
            return trained
        ensemble, weights = trained.ensemble, rule_weights(estimator, labeled)
    else:
        ensemble, weights = _fit_foreign(estimator, labeled), _foreign_weights(estimator, labeled)
    return Trained(ensemble, _shares(labeled, np.ones(len(weights))), _shares(labeled, weights))


def _fit_foreign(estimator: Classifier, labeled: LabeledTable) -> Ensemble:
    fitter = PublicFitter(learn_input_format(estimator, labeled), labeled)
    everything = MemberSample(np.arange(len(labeled.table.names)), np.ones(len(labeled.labels), dtype=np.int64))
    return Ensemble(Counts(fitter.schema), (fitter.fit(estimator, everything),))


def _foreign_weights(estimator: Classifier, labeled: LabeledTable) -> np.ndarray:
    """The rows' weights times those of scikit-learn's argument `class_weight`, wherever the estimator has it."""
    weights = labeled.weights
    for key, class_weight in estimator.get_params().items():
        if key.split("__")[-1] != "class_weight" or class_weight is None:
            continue
        if isinstance(class_weight, str):  # balanced
            factors = 1 / _shares(labeled, weights)
        else:
            factors = np.array([class_weight.get(label, 1.0) for label in labeled.classes])
        weights = weights * factors[labeled.labels]
    return weights


def _shares(labeled: LabeledTable, weights: np.ndarray) -> np.ndarray:
    known = labeled.labels != UNLABELED
    totals = np.bincount(labeled.labels[known], weights[known], len(labeled.classes))
    return totals / totals.sum()

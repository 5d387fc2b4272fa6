"""The estimator inside a `DecisionClassifier`: building it, fitting it, and the class shares that it learned."""

import os
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator

from bnens._basics.types import Classifier
from bnens._core.counts.counts import Counts
from bnens._core.data.targets import LabeledTable
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.state import require
from bnens._estimators import access
from bnens._estimators.base import ModelStore, TableClassifier, fit_table
from bnens._estimators.class_shares import learned_shares, weighted_shares
from bnens._estimators.foreign import learn_input_format
from bnens._estimators.forest import BayesForestClassifier
from bnens._estimators.member_fitting import MemberSample, PublicFitter
from bnens.cards import from_card
from bnens.exceptions import ParameterError


class Trained(NamedTuple):
    """A fitted estimator's members, with the classes' shares: `seen` in its rows, and `assumed` in its answers."""

    fitted: FittedModel
    seen: np.ndarray | None
    assumed: np.ndarray | None

    @classmethod
    def of(cls, fitted: FittedModel) -> "Trained":
        return cls(fitted, fitted.class_proportions(with_class_weights=False), fitted.assumed_priors())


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
        trained = Trained.of(access.fitted_model(estimator))
        if trained.seen is not None:
            return trained
        fitted = trained.fitted
    else:
        fitted = _fit_foreign(estimator, labeled)
    return Trained(fitted, weighted_shares(labeled, np.ones(len(labeled.labels))), learned_shares(estimator, labeled))


def _fit_foreign(estimator: Classifier, labeled: LabeledTable) -> FittedModel:
    fitter = PublicFitter(learn_input_format(estimator, labeled), labeled)
    everything = MemberSample(np.arange(len(labeled.table.names)), np.ones(len(labeled.labels), dtype=np.int64))
    return FittedModel(Counts(fitter.schema), (fitter.fit(estimator, everything),))


def read_shares(name: str | None, n_classes: int, store: ModelStore) -> np.ndarray | None:
    if name is None:
        return None
    (shares,) = store.get(name, [(n_classes,)])
    require((shares >= 0).all() and np.isclose(shares.sum(), 1), "its class shares are malformed")
    return shares

"""Weights of evidence: what hiding each feature does to the odds of a class."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bnens._basics.labels import find_class
from bnens._basics.types import TableLike
from bnens._core.data.cells import hide
from bnens._core.data.encoding import Encoded
from bnens._core.model.ensemble import Ensemble
from bnens._estimators.access import Model, apply_to_rows, decide, ensemble_of


def explain(model: Model, X: TableLike, *, label: Any = None) -> pd.DataFrame:
    """Each feature's weight of evidence for a class, in each row.

    It is the natural log of the odds of that class, minus the same with the feature hidden. So 0.7 means that the
    feature doubles the odds, and a negative weight speaks against the class. For two-class naive Bayes a row's
    weights sum to the posterior log odds minus the prior's. Features that stand in for each other each get little.

    Parameters
    ----------
    model : fitted network model, or Network
    X : table of shape (n_rows, n_features)
    label : class label, default=None
        The class that the evidence is for. By default it is each row's predicted class.

    Returns
    -------
    DataFrame of shape (n_rows, n_features)
        With the index of X, if it has one.
    """
    return evidence_frame(Weigher(model, named_class(model, label)), X)


def named_class(model: Model, label: Any) -> int | None:
    """The position of the class that `label` names, if it is given."""
    if label is None:
        return None
    return find_class("label", label, ensemble_of(model).schema.classes)


class Evidence(NamedTuple):
    """For each row, the position of the class explained, its log odds, and the `weights` (n_rows, n_features)."""

    classes: np.ndarray
    log_odds: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Weigher:
    """Called on a block of rows, it gives their evidence.

    Attributes
    ----------
    position : of the class to explain; None for each row's predicted one
    unknown : the features that are hidden in every row
    """

    model: Any
    position: int | None
    unknown: tuple[str, ...] = ()

    def __call__(self, encoded: Encoded) -> Evidence:
        ensemble = ensemble_of(self.model)
        schema = ensemble.schema
        if self.unknown:
            encoded = hide(schema, encoded, self.unknown)
        logs = ensemble.log_proba(encoded)
        classes = self._classes(logs)

        known = log_odds_of(logs, classes)
        weights = np.zeros((len(encoded), len(schema.columns)))
        used = used_features(ensemble).difference(self.unknown)
        for position, name in enumerate(schema.features):
            if name in used:
                hidden = log_odds_of(ensemble.log_proba(hide(schema, encoded, [name])), classes)
                np.subtract(known, hidden, out=weights[:, position], where=known != hidden)  # both may be infinite
        return Evidence(classes, known, weights)

    def _classes(self, logs: np.ndarray) -> np.ndarray:
        if self.position is None:
            return decide(self.model, np.exp(logs))
        return np.full(len(logs), self.position)


def evidence_frame(weigher: Weigher, X: TableLike) -> pd.DataFrame:
    features = ensemble_of(weigher.model).schema.features
    weights = apply_to_rows(weigher.model, lambda encoded: weigher(encoded).weights, X, (len(features),))
    return pd.DataFrame(weights, index=index_of(X), columns=features)


def index_of(X: TableLike) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


def used_features(ensemble: Ensemble) -> set[str]:
    return {name for network in ensemble.networks for name in network.structure.features}


def log_odds_of(logs: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From log probabilities (n_rows, n_classes), each row's log odds of its class in `classes` against the rest."""
    is_chosen = classes[:, None] == np.arange(logs.shape[1])
    if logs.shape[1] == 2:
        return logs[is_chosen] - logs[~is_chosen]
    return logs[is_chosen] - logsumexp(np.where(is_chosen, -np.inf, logs), axis=1)

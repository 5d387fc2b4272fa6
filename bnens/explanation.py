"""Why a network model gives a row its class."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bnens._basics.labels import most_probable
from bnens._basics.types import TableLike
from bnens._core.data.cells import hide
from bnens._core.data.encoding import Encoded
from bnens._core.model.ensemble import Ensemble
from bnens._estimators.access import Model, apply_to_rows, ensemble_of

__all__ = ["explain"]


def explain(model: Model, X: TableLike) -> pd.DataFrame:
    """Each feature's weight of evidence for each row's predicted class.

    It is the natural log of the odds of that class, minus the same with the feature hidden. So 0.7 means that the
    feature doubles the odds, and a negative weight speaks against the prediction. For two-class naive Bayes a row's
    weights sum to the posterior log odds minus the prior's. Features that stand in for each other each get little.

    Parameters
    ----------
    model : fitted network model, or Network
    X : table of shape (n_rows, n_features)

    Returns
    -------
    DataFrame of shape (n_rows, n_features)
        With the index of X, if it has one.
    """
    ensemble = ensemble_of(model)
    features = ensemble.schema.features
    weights = apply_to_rows(model, partial(_weights_of_evidence, ensemble), X, (len(features),))
    return pd.DataFrame(weights, index=X.index if isinstance(X, pd.DataFrame) else None, columns=features)


def _weights_of_evidence(ensemble: Ensemble, encoded: Encoded) -> np.ndarray:
    schema, logs = ensemble.schema, ensemble.log_proba(encoded)
    predicted = most_probable(np.exp(logs))[:, None] == np.arange(len(schema.classes))

    def log_odds(logs: np.ndarray) -> np.ndarray:
        return logs[predicted] - logsumexp(np.where(predicted, -np.inf, logs), axis=1)

    known, weights = log_odds(logs), np.zeros((len(encoded), len(schema.columns)))
    used = {name for network in ensemble.networks for name in network.structure.features}
    for position, name in enumerate(schema.features):
        if name in used:
            hidden = log_odds(ensemble.log_proba(hide(schema, encoded, [name])))
            np.subtract(known, hidden, out=weights[:, position], where=known != hidden)  # both may be infinite
    return weights

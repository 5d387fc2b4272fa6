"""Why a network model gives a row its class."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bnens._basics.labels import most_probable
from bnens._core.data.encoding import Encoded
from bnens._core.data.prediction import apply_blocks
from bnens._core.data.schema import make_encoder
from bnens._core.model.ensemble import Ensemble
from bnens._estimators.access import ensemble_of

__all__ = ["explain"]


def explain(model: Any, X: Any) -> pd.DataFrame:
    """Each feature's weight of evidence for each row's predicted class, as a frame of rows by features.

    It is the natural log of the odds of that class, minus the same with the feature hidden. So 0.7 means that the
    feature doubles the odds, and a negative weight speaks against the prediction. For two-class naive Bayes a row's
    weights sum to the posterior log odds minus the prior's. Features that stand in for each other each get little.
    """
    ensemble = ensemble_of(model)
    schema = ensemble.counts.schema
    shape, n_jobs = (len(schema.features),), getattr(model, "n_jobs", None)
    weights = apply_blocks(lambda encoded: _weigh(ensemble, encoded), make_encoder(schema, X), shape, n_jobs)
    return pd.DataFrame(weights, index=X.index if isinstance(X, pd.DataFrame) else None, columns=schema.features)


def _weigh(ensemble: Ensemble, encoded: Encoded) -> np.ndarray:
    schema, logs = ensemble.counts.schema, ensemble.log_proba(encoded)
    predicted = most_probable(np.exp(logs))[:, None] == np.arange(len(schema.classes))

    def log_odds(logs: np.ndarray) -> np.ndarray:
        return logs[predicted] - logsumexp(np.where(predicted, -np.inf, logs), axis=1)

    known, weights = log_odds(logs), np.zeros((len(encoded), len(schema.columns)))
    used = {name for network in ensemble.networks for name in network.structure.features}
    for position, column in enumerate(schema.columns):
        if column.name in used:
            cells = (encoded.values if column.kind == "gaussian" else encoded.codes)[schema._slots[column.name]]
            kept = cells.copy()
            cells[:] = np.nan if column.kind == "gaussian" else column.n_states
            hidden = log_odds(ensemble.log_proba(encoded))
            cells[:] = kept
            np.subtract(known, hidden, out=weights[:, position], where=known != hidden)  # both may be infinite
    return weights

"""Ranking structures by exact leave-one-out."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bnens._core.model.leave_one_out import held_out_weights, leave_one_out
from bnens._core.parameters.draws import safe_log
from bnens._estimators.access import ensemble_of, selects_structure
from bnens._estimators.base import TableClassifier
from bnens.bayes._training import check_conjugate, training_batch
from bnens.cards._naming import named_models


def compare(models: Mapping[str, Any] | Iterable[Any], X: Any, y: Any, sample_weight: Any = None) -> pd.DataFrame:
    """Rank models by the sum over rows of log p(y | x), each with that row's counts subtracted.

    It is exact given the cuts, the structure and the prior, and needs no sampling. It flatters a structure that was
    learned from the same rows: compare those with `evaluation.compare_models`.

    Parameters
    ----------
    models : a list or a mapping of network models, Networks or cards
        Fitted ones must have been fitted on these rows; the others are fitted here.

    Returns
    -------
    A row for each model, the best first: `rank` from 0, `elpd_loo` and its standard error `se`, `elpd_diff` (how far
    below the best, never negative) and its standard error `dse`, and `learned_structure`, which is None for a bare
    Network, as it does not record where its structure came from.
    """
    pointwise, learned = {}, {}
    for name, model in named_models(models).items():
        if isinstance(model, TableClassifier) and not hasattr(model, "classes_"):
            model = clone(model).fit(X, y, sample_weight)
        ensemble = ensemble_of(model)
        check_conjugate(ensemble.counts)
        batch = training_batch(ensemble.counts, X, y, sample_weight)
        probabilities = ensemble.pool(leave_one_out(batch), batch.encoded, held_out_weights(batch))
        pointwise[name] = safe_log(probabilities[np.arange(len(batch)), batch.labels])
        learned[name] = selects_structure(model) if isinstance(model, TableClassifier) else None
    if flattered := [name for name, flag in learned.items() if flag]:
        warnings.warn(
            f"{', '.join(flattered)}: a structure learned from these same rows looks better here than it is. "
            "Compare such models by cross-validation, with evaluation.compare_models.",
            stacklevel=2,
        )
    order = sorted(pointwise, key=lambda name: -(batch.weights @ pointwise[name]))
    with np.errstate(invalid="ignore"):  # maximum likelihood can call a held-out row impossible
        rows = [
            (
                rank,
                *_total(pointwise[name], batch.weights),
                *_total(pointwise[order[0]] - pointwise[name], batch.weights),
                learned[name],
            )
            for rank, name in enumerate(order)
        ]
    columns = ["rank", "elpd_loo", "se", "elpd_diff", "dse", "learned_structure"]
    return pd.DataFrame(rows, index=pd.Index(order, name="model"), columns=columns)


def _total(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted sum and its standard error."""
    total = float(weights @ values)
    return total, float(np.sqrt(weights @ (values - total / weights.sum()) ** 2))

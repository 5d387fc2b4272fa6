"""The likelihood of unlabeled rows as a PyTensor expression, with the class and hidden cells summed out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import family_cells, feature_cells
from bnens._core.families.posteriors import map_arrays
from bnens._core.networks.network import FittedNetwork
from bnens.bayes._forms import Form
from bnens.exceptions import DataError

_MAX_COMPLETIONS = 200_000


def unlabeled_log_likelihood(
    network: FittedNetwork, forms: Mapping[str, Form], conditionals: Mapping[str, Any], batch: Batch
) -> Any:
    """The weighted sum of log p(x). `conditionals` has each variable's table or regression as tensors."""
    import pytensor.tensor as pt

    encoded, source = _complete_parents(network, batch.encoded)
    scores = pt.zeros((len(encoded), 1)) + pt.log(conditionals[network.target])
    for name in network.structure.features:
        rows, cells = family_cells(network.schema, encoded, network.structure.family(name))
        if not rows.size:
            continue
        term = forms[name].log_factors(conditionals[name], cells)
        scores = scores + term if len(rows) == len(encoded) else pt.inc_subtensor(scores[rows], term)
    totals = pt.logsumexp(scores, axis=1)
    if len(encoded) > len(batch):
        # A row's completions are added relative to its fitted log p(x), so that none underflows.
        shift = logsumexp(_mean_log_joint(network, batch.encoded), axis=1)
        totals = shift + pt.log(pt.inc_subtensor(pt.zeros(len(batch))[source], pt.exp(totals - shift[source])))
    return (batch.weights * totals).sum()


def _mean_log_joint(network: FittedNetwork, encoded: Encoded) -> np.ndarray:
    """Under the posterior mean, which unlike the mode calls no row impossible."""
    means = {name: posterior.point("mean") for name, posterior in network.posteriors().items()}
    one_draw = {name: map_arrays(lambda part: part[None], mean) for name, mean in means.items()}
    return network.log_joint_under(one_draw, encoded)[:, 0]


def _complete_parents(network: FittedNetwork, encoded: Encoded) -> tuple[Encoded, np.ndarray]:
    """A copy of a row for each state of each hidden cell that has an observed descendant, and each copy's row."""
    schema, structure, source = network.schema, network.structure, np.arange(len(encoded))
    for name in reversed(structure.features):
        needed = np.zeros(len(encoded), dtype=bool)
        for child in (child for parent, child in structure.arcs if parent == name):
            needed[family_cells(schema, encoded, [child])[0]] = True
        needed[family_cells(schema, encoded, [name])[0]] = False
        if not needed.any():
            continue
        copies = np.where(needed, schema[name].n_states, 1)
        if not schema[name].is_discrete or copies.sum() > len(np.unique(source)) + _MAX_COMPLETIONS:
            raise DataError(
                f"{name!r} is a parent, and is missing in unlabeled rows in a way that NUTS cannot sum out. "
                'Leave those rows out, or bin the numbers and fit with missing="category".'
            )
        rows = np.repeat(np.arange(len(encoded)), copies)
        encoded, source = encoded.take(rows), source[rows]
        feature_cells(schema, encoded, name)[needed[rows]] = np.tile(np.arange(schema[name].n_states), needed.sum())
    return encoded, source

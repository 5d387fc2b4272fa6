"""Tables simulated from draws of a network's parameters."""

import numpy as np

from bnens._core.counts.counts import split_kinds
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import feature_cells
from bnens._core.families.posteriors import Draws, Parameters
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.picking import pick_states


def observed_cells(network: FittedNetwork, batch: Batch) -> dict[str, np.ndarray]:
    """The codes or values (n_rows,) of the target and each feature. A missing label is coded as a hidden cell is."""
    schema = network.schema
    cells = {network.target: np.where(batch.labels < 0, len(schema.classes), batch.labels)}
    for name in network.structure.features:
        cells[name] = feature_cells(schema, batch.encoded, name)
    return cells


def simulate(
    network: FittedNetwork, draws: Draws, like: Batch, random: np.random.Generator, *, keep_labels: bool = False
) -> dict[str, np.ndarray]:
    """For each draw, a table with the size and the missing cells of `like`: (n_draws, n_rows) for each variable."""
    schema, parameters = network.schema, Parameters.of_draws(network.target, draws)
    class_draws = np.asarray(draws[network.target])
    n_draws, n_classes = class_draws.shape
    each_draw = np.repeat(np.arange(n_draws), len(like)).reshape(n_draws, -1)
    labels = np.tile(like.labels, (n_draws, 1)) if keep_labels else pick_states(class_draws, (each_draw,), random)
    stacked = each_draw * n_classes + labels
    cells = {network.target: labels}
    for name in network.structure.features:
        discrete, gaussian = split_kinds(schema, network.structure.parents[name])
        context = (stacked, *(cells[parent] for parent in discrete))
        if name in parameters.tables:
            cells[name] = pick_states(parameters.tables[name], context, random)
        else:
            intercept, slopes, variance = parameters.regressions[name]
            mean = intercept[context] + sum(slopes[*context, i] * cells[parent] for i, parent in enumerate(gaussian))
            cells[name] = random.normal(mean, np.sqrt(variance)[context])
    for name, seen in observed_cells(network, like).items():
        hidden = seen == n_classes if name == network.target else schema[name].is_unobserved(seen)
        cells[name][:, hidden] = seen[hidden]
    return cells

"""Posterior draws of a forest's network, made only for the cells that the given rows read.

An interval concerns one row, so it needs only each factor's own Beta distribution, not whole tables. The prior of a
back-off table is estimated from the rows too, so these intervals are empirical Bayes.
"""

import numpy as np

from bnens._core.data.cells import family_cells, feature_cells
from bnens._core.data.encoding import Encoded
from bnens._core.model.counted import CountedNetwork
from bnens._core.parameters.dirichlet import table_posterior
from bnens._core.parameters.draws import SharedDraw, log_gamma, safe_log
from bnens._core.parameters.structure import Structure


def sparse_log_joint(
    network: CountedNetwork,
    rows: Encoded,
    size: int,
    random: np.random.Generator,
    shared: SharedDraw | None,
) -> np.ndarray:
    """(n_rows, size, n_classes). `rows` and the shared draw's training rows are in the network's own codes."""
    schema, structure, n_classes = network.schema, network.structure, len(network.schema.classes)
    classes = network.class_posterior()
    if shared is None:
        drawn = log_gamma(random, np.broadcast_to(classes.counts + classes.alpha, (size, n_classes)))
    else:
        drawn = np.log(classes.draw_shared(shared))
    scores = np.tile(drawn, (len(rows), 1, 1))
    for name in structure.features:
        if name in structure.classless:
            continue
        met = np.append(network.counts.table(name).sum(axis=0)[:-1] > 0, False)
        waiting = met[feature_cells(schema, rows, name)]
        # A row that lacks a parent reads the table of the parents before it.
        for depth in range(len(structure.parents[name]), -1, -1):
            family = (*structure.parents[name][:depth], name)
            known, codes = family_cells(schema, rows, family)
            known, codes = known[waiting[known]], codes[:, waiting[known]]
            if known.size:
                scores[known] += _log_factors(network, family, codes, size, random, shared)
                waiting[known] = False
    return scores


def _log_factors(
    network: CountedNetwork,
    family: tuple[str, ...],
    codes: np.ndarray,
    size: int,
    random: np.random.Generator,
    shared: SharedDraw | None,
) -> np.ndarray:
    schema = network.schema
    posterior = table_posterior(network.counts, network.prior, Structure({family[-1]: family[:-1]}), family[-1])
    n_classes, *shape = posterior.counts.shape
    cells, cell_of = np.unique(np.ravel_multi_index(tuple(codes), shape), return_inverse=True)

    def inside_and_outside(table: np.ndarray) -> np.ndarray:
        """For each cell, its own weight and that of the other states in its context: (2, n_cells, 1, n_classes)."""
        by_context = table.reshape(n_classes, -1, shape[-1])
        inside = by_context.reshape(n_classes, -1)[:, cells].T
        outside = np.maximum(by_context[:, cells // shape[-1]].sum(axis=2).T - inside, 1e-300)
        return np.array([inside, outside])[:, :, None]

    full = (2, len(cells), size, n_classes)
    if shared is None:
        logs = log_gamma(random, np.broadcast_to(inside_and_outside(posterior.counts + posterior.alpha), full))
    else:
        counted, train_codes = family_cells(schema, shared.train.encoded, family)
        train_cells = np.ravel_multi_index(tuple(train_codes), shape)
        inside = _drawn_weight(shared, counted, train_cells, cells, n_classes)
        context = _drawn_weight(shared, counted, train_cells // shape[-1], cells // shape[-1], n_classes)
        random = shared.random("prior", [(name, schema[name].cuts) for name in family])
        prior = log_gamma(random, np.broadcast_to(inside_and_outside(posterior.alpha), full))
        logs = np.logaddexp(safe_log(np.array([inside, np.maximum(context - inside, 0)])), prior)
    return (logs[0] - np.logaddexp(*logs))[cell_of]


def _drawn_weight(
    shared: SharedDraw, rows: np.ndarray, keys: np.ndarray, wanted: np.ndarray, n_classes: int
) -> np.ndarray:
    """The drawn weight of the training `rows` that have each wanted key: (len(wanted), size, n_classes)."""
    distinct, position_of = np.unique(wanted, return_inverse=True)
    used = np.isin(keys, distinct)
    cells = np.searchsorted(distinct, keys[used]) * n_classes + shared.train.labels[rows[used]]
    totals = shared.totals(rows[used], cells, len(distinct) * n_classes)
    return totals.reshape(len(distinct), n_classes, -1).transpose(0, 2, 1)[position_of]

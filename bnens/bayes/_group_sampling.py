"""Sampling the posterior of partly pooled tables."""

import math
from typing import Any

import numpy as np

from bnens._core.nodes.stored_draws import take_draws
from bnens.bayes._compat import inference_data
from bnens.bayes._draws import split_draws
from bnens.bayes._group_names import POOLING, draw_tables, pseudo_counts
from bnens.bayes._groups import POOLING_MEDIAN, POOLING_SPREAD, GroupedRows
from bnens.bayes._names import by_chain
from bnens.bayes._nuts import sample_model


def collapsed_model(rows: GroupedRows) -> Any:
    """The groups' tables are integrated out, and all the population's are one vector, so it compiles and mixes well.

    `weights` has a Gamma variable for each cell. Divided by their sum in each row of a table, they are Dirichlet.
    """
    import pymc as pm
    import pytensor.tensor as pt

    # Each table has a row for each class and state of the parents. Here those of all tables are laid end to end.
    tables = [counts.reshape(len(counts), -1, counts.shape[-1]) for counts in rows.counts.values()]
    variable_of_row = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
    row_lengths = np.array([table.shape[2] for table in tables])[variable_of_row]
    row_of_cell = np.repeat(np.arange(len(row_lengths)), row_lengths)
    cell_counts = np.hstack([table.reshape(len(table), -1) for table in tables])
    row_counts = np.hstack([table.sum(axis=2) for table in tables])

    def log_rising_factorials(prior: Any, counts: np.ndarray) -> Any:
        groups, positions = np.nonzero(counts)
        return (pt.gammaln(prior[positions] + counts[groups, positions]) - pt.gammaln(prior[positions])).sum()

    with pm.Model() as model:
        pooling = pm.LogNormal(POOLING, math.log(POOLING_MEDIAN), POOLING_SPREAD, shape=len(tables))
        weights = pm.Gamma("weights", np.concatenate([alpha.ravel() for alpha in rows.alpha.values()]), 1.0)
        row_sums = pt.inc_subtensor(pt.zeros(len(row_lengths))[row_of_cell], weights)
        row_priors = pooling[variable_of_row]
        cell_priors = weights * (row_priors / row_sums)[row_of_cell]
        likelihood = log_rising_factorials(cell_priors, cell_counts) - log_rising_factorials(row_priors, row_counts)
        pm.Potential("counts", likelihood)
    return model


def sample_groups(rows: GroupedRows, random: np.random.Generator, options: dict[str, Any]) -> Any:
    """NUTS draws the population and the pooling. Given those, each group's tables are drawn exactly."""
    names = rows.names
    sampled, statistics = sample_model(collapsed_model(rows), {}, random, options)
    chains = sampled.sizes["chain"]
    pooling = sampled[POOLING].to_numpy().reshape(-1, len(rows.counts))
    ends = np.cumsum([alpha.size for alpha in rows.alpha.values()])
    weights = np.split(sampled["weights"].to_numpy().reshape(len(pooling), -1), ends[:-1], axis=1)
    values, group_tables = {POOLING: pooling}, {}
    for position, (name, counts) in enumerate(rows.counts.items()):
        own_weights = weights[position].reshape(len(pooling), *counts.shape[1:])
        population = own_weights / own_weights.sum(axis=-1, keepdims=True)
        group_tables[name] = draw_tables(pseudo_counts(population, pooling[:, position])[:, None] + counts, random)
        values[names.tables[name]] = population
        values[names.group_tables[name]] = group_tables[name]
    arrays = {}
    for name, dims in names.dims.items():
        arrays[name] = (dims, values[name].reshape(len(pooling), *(len(names.coords[dim]) for dim in dims)))
    joint = {"joint": (("row",), _log_likelihood(rows, group_tables))}
    return inference_data(
        {
            "posterior": by_chain(arrays, chains, names.coords),
            "sample_stats": statistics,
            "log_likelihood": by_chain(joint, chains, {"row": np.arange(len(rows.batch))}),
        }
    )


def _log_likelihood(rows: GroupedRows, tables: dict[str, np.ndarray]) -> np.ndarray:
    """log p(x, y | group): (n_draws, n_rows)."""
    network = rows.network
    n_draws, n_groups, n_classes = tables[network.target].shape
    result = np.empty((n_draws, len(rows.batch)))
    for group in range(n_groups):
        positions = np.flatnonzero(rows.groups == group)
        own = rows.batch.take(positions)
        draws = {name: table[:, group] for name, table in tables.items()}
        for run in split_draws(n_draws, len(own) * n_classes):
            joint = network.log_joint_under(take_draws(draws, run), own.encoded)
            result[run, positions] = joint[np.arange(len(own)), :, own.labels].T
    return result

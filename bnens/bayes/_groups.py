"""Tables that are partly pooled across groups of rows, such as sites. For each variable x, the class included:

p_x       ~ Dirichlet(the model's prior)         the population's table
pooling_x ~ LogNormal(log 10, 1.5)               how many rows the population's table is worth in a group
group_p_x ~ Dirichlet(pooling_x * p_x)           each group's table, from which its rows come
"""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy.special import softmax

from bnens._basics.arguments import ColumnLike, TableLike, listing, suggestion
from bnens._basics.labels import factorize, plain, sorted_labels
from bnens._basics.limits import MAX_POSTERIOR_BYTES
from bnens._core.counts.counts import expected_of
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import MemoryRows
from bnens._core.data.table import Table
from bnens._core.families.categorical.posterior import DirichletPosterior
from bnens._core.families.categorical.pymc_form import add_counts
from bnens._core.families.draws import log_gamma
from bnens._core.families.registry import family_of, recount
from bnens._core.learners.expectation import EM, converged
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, only_network
from bnens.bayes._importance import Part
from bnens.bayes._names import Names, by_chain, coordinate, dimension, inference_data, safe_names
from bnens.bayes._observations import training_batch
from bnens.bayes._predictive import likelihood_terms
from bnens.bayes._pymc import log_rising_factorials, sample_model
from bnens.exceptions import DataError, ParameterError

POOLING = "pooling"
# The dimensions of `pooling`. The first has one label, the name of the column, which so outlasts any sampler and file.
GROUPED_BY, _POOLED_TABLE = "grouped_by", "pooled_table"
# Nine tenths of this prior lie between 1 row, where groups have little in common, and 120, where they are much alike.
_POOLING_MEDIAN = 10.0
_POOLING_SPREAD = 1.5
# A population's probability can round to zero, and a Gamma draw needs a positive shape.
_SMALLEST_SHAPE = 1e-300


class GroupNames:
    """A variable x has the population's table `p_x`, the groups' tables `group_p_x`, and an entry in `pooling`.

    Attributes
    ----------
    column : whose levels are the groups
    group_dim : the dimension that runs over them
    population : the names of the population's tables, which are the network's usual ones
    tables, group_tables : the name of each variable's table in the population, and in the groups
    coords, dims : the labels of each dimension, and the dimensions of each parameter
    """

    def __init__(self, network: FittedNetwork, column: Column) -> None:
        self.column, self.population = column, Names(FittedModel.single(network))
        of, forms = self.population.of, self.population.forms[0]
        _check_network(network, column.name, [name for name, form in forms.items() if form.table is None])
        self.tables = {name: next(iter(form.dimensions())) for name, form in forms.items()}
        self.group_tables = {name: f"group_{table}" for name, table in self.tables.items()}
        # It is named as the dimension of one more feature would be.
        self.group_dim = dimension(safe_names([*of, column.name])[column.name])
        self.coords = self.population.coords | {
            self.group_dim: coordinate(column.states),
            GROUPED_BY: [column.name],
            _POOLED_TABLE: list(of.values()),
        }
        self.dims = {POOLING: (GROUPED_BY, _POOLED_TABLE), **self.population.dims}
        for name, table in self.tables.items():
            self.dims[self.group_tables[name]] = (self.group_dim, *self.dims[table])


def _check_network(network: FittedNetwork, group: str, without_tables: list[str]) -> None:
    if group in (*network.schema.features, network.target):
        raise ParameterError(
            f"`groups` is {group!r}, which the model has as a variable already. Fit the model without that column, "
            "and keep it in the X that you give here."
        )
    if network.schema.naming == "positions":
        raise ParameterError("`groups` needs a model whose columns have names. Fit it on a DataFrame.")
    if without_tables:
        kind = family_of(network.schema, without_tables[0]).name
        raise ParameterError(
            f"`groups` pools discrete tables, and the model has the {kind} features {listing(without_tables)}. "
            'Fit it with numeric="auto", which bins them.'
        )


# Counting the groups


@dataclass(frozen=True)
class GroupedRows:
    """A network's training rows, counted group by group.

    Attributes
    ----------
    groups : (n_rows,), the position of each row's group
    alpha : the prior of each variable's table in the population
    counts : (n_groups, ...) for each variable
    """

    network: FittedNetwork
    names: GroupNames
    batch: Batch
    groups: np.ndarray
    alpha: dict[str, np.ndarray]
    counts: dict[str, np.ndarray]


def check_group_options(method: str = "nuts", **given: bool) -> None:
    """`given` says of each other argument that has no meaning with `groups` whether the user gave it."""
    if method != "nuts":
        raise ParameterError('`groups` needs `method="nuts"`, as the pooling has no posterior in closed form.')
    for argument, is_given in given.items():
        if is_given:
            raise ParameterError(f"`{argument}` does not go with `groups`. Leave one of them out.")


def count_groups(model: Model, X: TableLike, y: ColumnLike, groups: str, n_draws: int = 1) -> GroupedRows:
    """Count the training rows by the column `groups`. `n_draws` is how many draws must fit in memory."""
    network = only_network(model)
    network.check_posterior()
    if X is None or y is None:
        raise ParameterError("`groups` needs the training rows, to count each group. Give X with that column, and y.")
    column, codes = _read_groups(X, groups)
    names = GroupNames(network, column)
    tables = _tables(network)
    _check_size(sum(table.size for table in tables.values()), column, len(codes), n_draws)
    batch = training_batch(FittedModel.single(network), X, y)
    by_group = []
    for group in range(column.n_states):
        rows = batch.take(np.flatnonzero(codes == group))
        own = cast(CountedNetwork, network.recounted(recount(network.counts, rows)))
        if expected_of(network.counts) and own.uncompleted():  # as the model was fitted, lest the counts be biased
            own = converged(EM(own, MemoryRows.of(rows)).steps())
        by_group.append(_tables(own))
    alpha = {name: np.broadcast_to(table.alpha, table.counts.shape) for name, table in tables.items()}
    counts = {name: np.stack([own[name].counts for own in by_group]) for name in tables}
    return GroupedRows(network, names, batch, codes, alpha, counts)


def _tables(network: FittedNetwork) -> dict[str, DirichletPosterior]:
    return cast(dict[str, DirichletPosterior], network.posteriors())


def _read_groups(X: TableLike, name: str) -> tuple[Column, np.ndarray]:
    """The column whose levels are the groups, and the code of each row in it."""
    table = Table.of(X)
    if not isinstance(name, str):
        raise ParameterError(f"`groups` must be the name of a column of X, not a {type(name).__name__}.")
    if name not in table.names:
        raise ParameterError(f"`groups` is {name!r}, which is no column of X. {suggestion(name, table.names)}")
    positions, distinct = factorize(table.select([name]).columns[0])
    if (positions < 0).any():
        raise DataError(
            f"Column {name!r} is empty in {(positions < 0).sum():,} rows. Give every training row a group, such as "
            '"unknown".'
        )
    labels = [plain(value) for value in distinct]
    kinds = {type(label) for label in labels}
    if not (kinds <= {int, float} or kinds == {str}):  # netCDF could not give others back
        raise DataError(f"The groups in {name!r} must be all text or all numbers. Convert them with astype(str).")
    if len(labels) < 2:
        raise DataError(f"Column {name!r} has one group only, so there is nothing to pool. Leave `groups` out.")
    code_of = {level: code for code, level in enumerate(sorted_labels(labels))}
    codes = np.array([code_of[label] for label in labels])[positions]
    return Column(name, "categorical", tuple(code_of)), codes


def _check_size(n_parameters: int, column: Column, n_rows: int, n_draws: int) -> None:
    size = 8 * n_draws * (n_parameters * (column.n_states + 1) + n_rows)
    if size > MAX_POSTERIOR_BYTES:
        raise ParameterError(
            f"{n_draws:,} draws for {n_rows:,} rows in the {column.n_states:,} groups of {column.name!r}, each with "
            f"{n_parameters:,} parameters, would take {size / 1e9:,.1f} GB, past the limit of "
            f"{MAX_POSTERIOR_BYTES / 1e9:g} GB. Lower draws or chains, or give fewer groups or a smaller network."
        )


# The model, whole and collapsed


def grouped_model(rows: GroupedRows) -> Any:
    """The whole model, with every group's tables as variables that a user can build on."""
    import pymc as pm
    import pytensor.tensor as pt

    names = rows.names
    with pm.Model(coords=names.coords) as model:
        pooling = pm.LogNormal(POOLING, math.log(_POOLING_MEDIAN), _POOLING_SPREAD, dims=names.dims[POOLING])
        for position, name in enumerate(rows.counts):
            table, group_table = names.tables[name], names.group_tables[name]
            dims = names.dims[group_table]
            shape = tuple(len(names.coords[dim]) for dim in dims)
            if shape[-1] == 1:  # nothing to learn, and nothing that a sampler could move
                pm.Deterministic(table, pt.ones(shape[1:]), dims=dims[1:])
                pm.Deterministic(group_table, pt.ones(shape), dims=dims)
                continue
            population = pm.Dirichlet(table, rows.alpha[name].reshape(shape[1:]), dims=dims[1:])
            own = pm.Dirichlet(group_table, pooling[0, position] * population, dims=dims)
            add_counts(f"counts_{names.population.of[name]}", rows.counts[name].reshape(shape), own, dims)
    return model


def collapsed_model(rows: GroupedRows) -> Any:
    """The groups' tables are integrated out, and all the population's are one vector, so it compiles and mixes well.

    `weights` has a Gamma variable for each entry. Divided by their sum in each row of a table, they are Dirichlet.
    """
    import pymc as pm
    import pytensor.tensor as pt

    # Each table has a row for each class and state of the parents. Here those of all tables are laid end to end.
    tables = [counts.reshape(len(counts), -1, counts.shape[-1]) for counts in rows.counts.values()]
    variable_of_row = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
    row_lengths = np.array([table.shape[2] for table in tables])[variable_of_row]
    row_of_entry = np.repeat(np.arange(len(row_lengths)), row_lengths)
    entry_counts = np.hstack([table.reshape(len(table), -1) for table in tables])
    row_counts = np.hstack([table.sum(axis=2) for table in tables])

    def over_groups(prior: Any, counts: np.ndarray) -> Any:
        groups, positions = np.nonzero(counts)  # a count of zero adds nothing
        return log_rising_factorials(prior[positions], counts[groups, positions])

    with pm.Model() as model:
        pooling = pm.LogNormal(POOLING, math.log(_POOLING_MEDIAN), _POOLING_SPREAD, shape=len(tables))
        weights = pm.Gamma("weights", np.concatenate([alpha.ravel() for alpha in rows.alpha.values()]), 1.0)
        row_sums = pt.inc_subtensor(pt.zeros(len(row_lengths))[row_of_entry], weights)
        row_priors = pooling[variable_of_row]
        entry_priors = weights * (row_priors / row_sums)[row_of_entry]
        pm.Potential("counts", over_groups(entry_priors, entry_counts) - over_groups(row_priors, row_counts))
    return model


# Sampling


def sample_groups(rows: GroupedRows, score: str, random: np.random.Generator, options: dict[str, Any]) -> Any:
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
        group_tables[name] = draw_group_tables(population, pooling[:, position], counts, random)
        values[names.tables[name]] = population
        values[names.group_tables[name]] = group_tables[name]
    arrays = {name: (dims, values[name]) for name, dims in names.dims.items()}
    terms = likelihood_terms(rows.network, Part.of_groups(rows.network, group_tables, rows.groups), rows.batch, score)
    return inference_data(
        {
            "posterior": by_chain(arrays, chains, names.coords),
            "sample_stats": statistics,
            "log_likelihood": by_chain(terms, chains, {"row": np.arange(len(rows.batch))}),
        }
    )


def draw_group_tables(
    population: np.ndarray, pooling: np.ndarray, counts: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Tables (n_draws, n_groups, ...) from Dirichlet(pooling * population + counts), along the last axis.

    `population` is (n_draws, ...), `pooling` is (n_draws,), and `counts` is (n_groups, ...).
    """
    shape = np.einsum("d...,d->d...", population, pooling)[:, None] + counts
    return softmax(log_gamma(random, np.maximum(shape, _SMALLEST_SHAPE)), axis=-1)

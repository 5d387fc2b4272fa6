"""Tables that are partly pooled across groups of rows, such as sites. For each variable x, the class included:

p_x       ~ Dirichlet(the model's prior)         the population's table
pooling_x ~ LogNormal(log 10, 1.5)               how many rows the population's table is worth in a group
group_p_x ~ Dirichlet(pooling_x * p_x)           each group's table, from which its rows come
"""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from bnens._basics.arguments import ColumnLike, TableLike, suggestion
from bnens._basics.labels import factorize, plain, sorted_labels
from bnens._basics.limits import MAX_POSTERIOR_BYTES
from bnens._core.counts.counting import recount
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.table import Table
from bnens._core.families.dirichlet import DirichletPosterior
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, only_network
from bnens.bayes._group_names import POOLING, GroupNames
from bnens.bayes._training import training_batch
from bnens.exceptions import DataError, ParameterError

# Nine tenths of this prior lie between 1 row, where groups have little in common, and 120, where they are much alike.
POOLING_MEDIAN = 10.0
POOLING_SPREAD = 1.5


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
        own_counts = recount(network.counts, batch.take(np.flatnonzero(codes == group)))
        by_group.append(_tables(network.recounted(own_counts)))
    alpha = {name: np.broadcast_to(table.alpha, table.counts.shape) for name, table in tables.items()}
    counts = {name: np.stack([own[name].counts for own in by_group]) for name in tables}
    return GroupedRows(network, names, batch, codes, alpha, counts)


def _tables(network: FittedNetwork) -> dict[str, DirichletPosterior]:
    return cast(dict[str, DirichletPosterior], network.posteriors())


def _read_groups(X: TableLike, name: str) -> tuple[Column, np.ndarray]:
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


def grouped_model(rows: GroupedRows) -> Any:
    """The whole model, with every group's tables as variables that a user can build on."""
    import pymc as pm
    import pytensor.tensor as pt

    names = rows.names
    with pm.Model(coords=names.coords) as model:
        pooling = pm.LogNormal(POOLING, math.log(POOLING_MEDIAN), POOLING_SPREAD, dims=names.dims[POOLING])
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
            counts = rows.counts[name].reshape(shape).astype(np.int64)
            pm.Multinomial(f"counts_{names.population.of[name]}", counts.sum(axis=-1), own, observed=counts, dims=dims)
    return model

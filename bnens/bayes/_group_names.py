"""The variables of a network whose tables are partly pooled across groups, and their way back from a Dataset."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from bnens._basics.arguments import listing
from bnens._core.data.columns import Column
from bnens._core.families.dirichlet import DirichletPosterior
from bnens._core.families.draws import log_gamma
from bnens._core.networks.network import FittedNetwork
from bnens._estimators.sampled import GroupDraws
from bnens.bayes._matching import refuse_mismatch
from bnens.bayes._names import Names
from bnens.exceptions import ParameterError

POOLING = "pooling"
# The dimensions of `pooling`. The first has one label, the name of the column, which so outlasts any sampler and file.
GROUPED_BY, POOLED_TABLE = "grouped_by", "pooled_table"
_SMALLEST_SHAPE = 1e-300


def has_groups(dataset: Any) -> bool:
    return GROUPED_BY in dataset.dims


def draw_tables(shape: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One Dirichlet draw along the last axis."""
    return softmax(log_gamma(random, np.maximum(shape, _SMALLEST_SHAPE)), axis=-1)


class GroupNames:
    """A variable x has the population's table `p_x`, the groups' tables `group_p_x`, and an entry in `pooling`.

    Attributes
    ----------
    population : the names of the population's tables, which are the network's usual ones
    tables, group_tables : the name of each variable's table in the population, and in the groups
    coords, dims : as in `Names`
    """

    def __init__(self, network: FittedNetwork, column: Column) -> None:
        _check_network(network, column.name)
        self.column = column
        posteriors = network.posteriors()
        self.population = Names(posteriors)
        self.tables = {name: next(iter(form.dimensions())) for name, form in self.population.forms.items()}
        self.group_tables = {name: f"group_{table}" for name, table in self.tables.items()}

        # The groups' dimension is named as that of one more feature would be.
        schema = replace(network.schema, columns=(*network.schema.columns, column))
        ones = np.ones((1, column.n_states))
        extended = Names({**posteriors, column.name: DirichletPosterior(schema, (column.name,), ones, ones)})
        (group_dim,) = extended.forms[column.name].coordinates()
        variables = [extended.of[name] for name in posteriors]
        self.coords = {**extended.coords, GROUPED_BY: [column.name], POOLED_TABLE: variables}
        self.dims = {POOLING: (GROUPED_BY, POOLED_TABLE), **self.population.dims}
        for name, table in self.tables.items():
            self.dims[self.group_tables[name]] = (group_dim, *self.dims[table])

    @classmethod
    def in_dataset(cls, network: FittedNetwork, dataset: Any) -> "GroupNames":
        """With the column and the groups that the dataset has."""
        name = str(dataset[GROUPED_BY].to_numpy()[0])
        placeholder = cls(network, Column(name, "categorical", ("any",)))
        group_dim = placeholder.dims[placeholder.group_tables[network.target]][0]
        if group_dim not in dataset.coords:
            refuse_mismatch(f"it has no dimension {group_dim!r} with the groups as its labels")
        labels = np.unique(dataset[group_dim].to_numpy()).tolist()
        levels = [label.replace(r"\$", "$") if isinstance(label, str) else label for label in labels]
        return cls(network, Column(name, "categorical", tuple(levels)))

    def group_draws(self, values: Any) -> GroupDraws:
        """The tables of the known groups in a matched dataset, and those of a new group, which are drawn here."""
        population = self.population.from_dataset(values)
        pooling = values[POOLING].to_numpy().reshape(-1, len(self.tables))
        if not (pooling > 0).all():
            raise ParameterError("The posterior cannot be used: pooling is not always positive. Check its prior.")
        random = np.random.default_rng(0)  # one posterior always gives the same classifier
        tables = {}
        for position, name in enumerate(self.tables):
            center = np.asarray(population[name])
            known = values[self.group_tables[name]].to_numpy().reshape(len(center), -1, *center.shape[1:])
            new = draw_tables(pseudo_counts(center, pooling[:, position]), random)
            tables[name] = np.concatenate([known, new[:, None]], axis=1)
        return GroupDraws(self.column, tables)


def pseudo_counts(population: np.ndarray, pooling: np.ndarray) -> np.ndarray:
    """The prior of a group's table in each draw, from a `population` (n_draws, ...) and its `pooling` (n_draws,)."""
    return np.einsum("d...,d->d...", population, pooling)


def _check_network(network: FittedNetwork, group: str) -> None:
    if group in (*network.schema.features, network.target):
        raise ParameterError(
            f"`groups` is {group!r}, which the model has as a variable already. Fit the model without that column, "
            "and keep it in the X that you give here."
        )
    if network.schema.naming == "positions":
        raise ParameterError("`groups` needs a model whose columns have names. Fit it on a DataFrame.")
    gaussian = [name for name in network.structure.features if not network.schema[name].is_discrete]
    if gaussian:
        raise ParameterError(
            f"`groups` pools discrete tables, and the model has the Gaussian features {listing(gaussian)}. "
            'Fit it with numeric="auto", which bins them.'
        )

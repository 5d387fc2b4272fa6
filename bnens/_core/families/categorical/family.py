"""The categorical family, which is that of the class, and of features that have levels or bins."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bnens._basics.entropy import table_interaction
from bnens._basics.labels import Label
from bnens._core.counts.counts import Counts, Key, Scope, key_of, present, split_by_states, with_missing_slots
from bnens._core.data.schema import Schema
from bnens._core.families.categorical.measures import conditional_information, log_bayes_factor_of_parents, table_score
from bnens._core.families.categorical.posterior import table_posterior
from bnens._core.families.categorical.priors import BDeu
from bnens._core.families.categorical.pymc_form import TableForm
from bnens._core.families.categorical.search import TableModel, TableScorer
from bnens._core.families.categorical.states import pick_states
from bnens._core.families.categorical.triples import DiscreteTriple
from bnens._core.families.family import Family, Posterior
from bnens._core.families.search import Sample
from bnens._core.graphs.structure import Structure

if TYPE_CHECKING:
    from bnens._core.families.priors import Prior
    from bnens._core.networks.network import FittedNetwork


class Categorical(Family):
    """P(x | class, parents) is an entry of a table, whose statistics are a table of counts.

    Counting tables, looking them up and summing over their states are the work of `counts` and `networks`.
    """

    name = "discrete"
    conditional_type = np.ndarray
    takes_pseudo_counts = True

    def posterior(self, counts: Counts, prior: Prior, structure: Structure, feature: str) -> Posterior:
        return table_posterior(counts, prior, structure, feature)

    def n_rows(self, counts: Counts, features: Scope) -> float:
        return float(present(counts.table(*key_of(counts.schema, features))).sum())

    def relevance(self, counts: Counts, feature: str) -> float:
        return table_interaction(present(counts.table(feature)))

    def n_parameters(self, schema: Schema, scope: Scope, *, only_free: bool = False) -> int:
        *of_parents, n_states = (schema[name].n_states for name in scope)
        return math.prod(of_parents) * (n_states - 1 if only_free else n_states)

    def headers(self, schema: Schema, scope: Scope) -> pd.Index:
        return pd.Index(schema[scope[-1]].states, name=scope[-1])

    def fault(self, name: str, conditional: np.ndarray) -> str | None:
        if (conditional < 0).any() or not np.allclose(conditional.sum(axis=-1), 1, atol=1e-4):
            return f"the table of {name!r} does not hold probabilities that sum to 1 over its states"
        return None

    def draw_values(
        self,
        schema: Schema,
        scope: Scope,
        conditional: np.ndarray,
        labels: np.ndarray,
        values: Mapping[str, np.ndarray],
        random: np.random.Generator,
    ) -> np.ndarray:
        return pick_states(conditional, (labels, *(values[parent] for parent in scope[:-1])), random)

    # Arcs

    def can_have_parent(self, parent: Family) -> bool:
        return parent is self

    def information(self, counts: Counts, names: Key, class_axis: int | None) -> float:
        table = present(counts.table(*names))
        table = table.sum(axis=0) if class_axis is None else np.moveaxis(table, 0, class_axis)
        return conditional_information(table.reshape(-1, *table.shape[-2:]))

    def arc_information(self, counts: Counts, scope: Scope, parent: str) -> float:
        return conditional_information(present(counts.table(parent, scope[-1])))

    def interaction(self, counts: Counts, triple: Scope, given_class: bool) -> float:
        table = present(counts.table(*triple))
        return table_interaction(table, given_first=True) if given_class else table_interaction(table.sum(axis=0))

    def search_score(self, counts: Counts, prior: Prior, scope: Scope, criterion: str, has_class: bool) -> float:
        table = present(counts.table(*scope))
        by_context = (table if has_class else table.sum(axis=0)).reshape(-1, table.shape[-1])
        alone = by_context.sum(axis=0, keepdims=True)
        sample_size = (prior.tables if isinstance(prior.tables, BDeu) else BDeu()).equivalent_sample_size
        return table_score(by_context, criterion, sample_size) - table_score(alone, criterion, sample_size)

    def local_scorer(self, sample: Sample, variables: Sequence[int], criterion: str, n_jobs: int | None) -> TableScorer:
        return TableScorer(sample, criterion, n_jobs)

    def local_model(
        self, sample: Sample, child: int, parents: Sequence[int], random: np.random.Generator
    ) -> TableModel:
        return TableModel(sample, child, parents, random)

    def complete_rows(self, counts: Counts, key: Key) -> Counts:
        return Counts(counts.schema, {key: with_missing_slots(present(counts.table(*key)))})

    def log_bayes_factor(self, complete: Counts, prior: Prior, scope: Scope) -> float:
        return log_bayes_factor_of_parents(present(complete.table(*scope)))

    # Other libraries

    def pgmpy_form(self, network: FittedNetwork) -> Any:
        """One `DiscreteBayesianNetwork` of the class and the discrete features."""
        states = variable_states(network)
        return discrete_network(network, {name: name for name in states}, states)

    # Posteriors and checks

    pymc_form = TableForm

    def triple(self, counts: Counts, features: Scope) -> DiscreteTriple:
        return DiscreteTriple.of(counts, features)


def variable_states(network: FittedNetwork) -> dict[str, Sequence[Label]]:
    """The states of the target and of each discrete feature."""
    discrete, _ = split_by_states(network.schema, network.structure.features)
    return {network.target: network.schema.classes, **{name: network.schema[name].states for name in discrete}}


def discrete_network(network: FittedNetwork, names: Mapping[str, str], states: Mapping[str, Sequence[Label]]) -> Any:
    """The discrete part of a network, with its variables renamed by `names` and these `states`."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    result = DiscreteBayesianNetwork()
    for (*parents, child), table in network.parameters.plain_tables(network.structure, network.target).values():
        result.add_node(names[child])
        result.add_edges_from([(names[parent], names[child]) for parent in parents])
        cpd = TabularCPD(
            names[child],
            table.shape[-1],
            table.reshape(-1, table.shape[-1]).T,
            evidence=[names[parent] for parent in parents] or None,
            evidence_card=list(table.shape[:-1]) or None,
            state_names={names[name]: list(states[name]) for name in (child, *parents)},
        )
        result.add_cpds(cpd)
    return result

"""Latent variables: those of a network that no column holds.

Each is a categorical feature at the end of the schema that every row lacks, so EM fits it as any missing value.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from bnens._basics.arguments import check_integer
from bnens._basics.limits import MAX_LEVELS
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import Rows, Total
from bnens._core.data.schema import Schema, latent_names
from bnens._core.data.weights import Weighting
from bnens._core.families.parameters import Parameters
from bnens._core.graphs.structure import Structure
from bnens._core.learners.expectation import EM, converged
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.nodes.latent import with_latent_codes
from bnens.exceptions import ParameterError, StructureError

# EM takes so many steps from each start, and goes on from the best.
_N_STARTS, _TRIAL_STEPS = 5, 15
# A start is drawn from a posterior of so many rows in each context.
_ROWS_OF_A_START = 10.0


def with_latent(schema: Schema, latent: Any) -> Schema:
    """The schema with a column for each entry of the user's {name: number of states}."""
    if not isinstance(latent, Mapping) or not all(isinstance(name, str) for name in latent):
        raise ParameterError(f'latent must give names their numbers of states, as {{"severity": 3}}, not {latent!r}.')
    columns = list(schema.columns)
    for name, n_states in latent.items():
        if name == schema.target or any(name == column.name for column in columns):
            raise ParameterError(
                f"latent names {name!r}, which is a column of the table. Drop it, or use another name."
            )
        if check_integer(f"latent[{name!r}]", n_states, 2) > MAX_LEVELS:
            raise ParameterError(f"latent gives {name!r} {n_states:,} states, past the limit of {MAX_LEVELS:,}.")
        columns.append(Column(name, "categorical", tuple(range(n_states)), is_set_aside=True))
    return replace(schema, columns=tuple(columns))


def latent_class_structure(schema: Schema) -> Structure:
    """The class and every latent variable are the parents of each other feature."""
    latent = latent_names(schema)
    return Structure({column.name: () if column.is_latent else latent for column in schema.columns})


def fit_latent(network: CountedNetwork, rows: Rows, random: np.random.Generator) -> CountedNetwork:
    """EM from several random starts. From the plain counts it would never tell the states apart."""
    structure = network.structure
    parents = {*structure.class_parents, *(parent for parent, _ in structure.arcs)}
    for name in latent_names(network.schema):
        if name not in parents:
            raise StructureError(
                f"The latent variable {name!r} is no variable's parent, so the rows say nothing about it. "
                "Give it children in the structure."
            )
    em = EM(network, rows)
    alike = next(em.steps()).network.completed_posteriors()
    vague = {
        name: own.scaled(_ROWS_OF_A_START / np.maximum(own.weight, _ROWS_OF_A_START)) for name, own in alike.items()
    }
    trials = []
    for _ in range(_N_STARTS):
        drawn = {name: posterior.draw(1, random) for name, posterior in vague.items()}
        steps = em.steps(Parameters.of_draws(network.target, drawn))
        trials.append((next(islice(steps, _TRIAL_STEPS, None)).objective, steps))
    return converged(max(trials, key=lambda trial: trial[0])[1])


@dataclass(frozen=True)
class LatentRows:
    """Some `rows` that were encoded without the latent variables of `schema`, as rows that lack them."""

    rows: Rows
    schema: Schema

    @property
    def weighting(self) -> Weighting | None:
        return self.rows.weighting

    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        return self.rows.total(partial(_tally_widened, self.schema, tally))

    def sample(self, size: int, seed: int) -> Batch:
        return _widened(self.schema, self.rows.sample(size, seed))

    def selection_sample(self, size: int, seed: int) -> Batch:
        return _widened(self.schema, self.rows.selection_sample(size, seed))

    def gather(self) -> Batch:
        return _widened(self.schema, self.rows.gather())


def _tally_widened(schema: Schema, tally: Callable[[Iterable[Batch]], Total], batches: Iterable[Batch]) -> Total:
    return tally(_widened(schema, batch) for batch in batches)


def _widened(schema: Schema, batch: Batch) -> Batch:
    return replace(batch, encoded=with_latent_codes(schema, batch.encoded))

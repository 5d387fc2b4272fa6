"""The one pipeline: a learner asks for tables, the rows are counted, and its structures become networks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Protocol

from bnens._basics.limits import MAX_TABLES
from bnens._core.counts.counting import Tally, check_cells
from bnens._core.counts.counts import Counts, Key, covers, is_gaussian, key_of, merge, stored_keys
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.network import Network, check_arcs, check_mode
from bnens._core.parameters.priors import Prior
from bnens._core.parameters.structure import Structure
from bnens.exceptions import DataError, StructureError

Scope = Sequence[str]


class Fitting:
    """One fit in progress. Each call of `need` costs at most one pass over the rows."""

    def __init__(self, counts: Counts, rows: Rows, prior: Prior, estimate: str) -> None:
        self.schema = counts.schema
        self.counts = counts
        self.rows = rows
        self.prior = prior
        self.estimate = estimate

    def need(self, scopes: Iterable[Scope]) -> Counts:
        """Counts that give the table of each scope, and all that was needed before."""
        absent = [key for key in _keys(self.schema, scopes) if not covers(self.counts, key)]
        if absent:
            self.counts = merge(self.counts, self.rows.total(Tally(self.schema, absent)))
        return self.counts

    def network(self, structure: Structure) -> Network:
        """The structure with its tables, which must have been needed already."""
        network = Network(structure, self.counts, self.prior, self.estimate)
        check_mode(network)
        return network

    def single(self, structure: Structure) -> Ensemble:
        """A model of one network."""
        check_arcs(self.schema, structure)
        self.need(families(structure))
        return Ensemble.single(self.network(structure))


class Learner(Protocol):
    def learn(self, fitting: Fitting) -> Ensemble:
        """Ask for tables, and pick structures from them."""

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        """Scopes that cover whatever `learn` could ask for, so that rows need to be seen only once."""


def families(structure: Structure) -> list[Scope]:
    return [structure.family(name) for name in structure.features]


def all_subsets(features: Sequence[str], size: int) -> list[Scope]:
    """Every set of `size` features, or the one set of all if there are fewer."""
    size = min(size, len(features))
    if (count := math.comb(len(features), size)) > MAX_TABLES:
        raise StructureError(
            f"Counting every set of {size} among {len(features):,} features takes {count:,} tables, past the limit "
            f"of {MAX_TABLES:,}. Use fewer features, or a model that counts fewer tables, such as naive Bayes."
        )
    return list(combinations(features, size))


def _keys(schema: Schema, scopes: Iterable[Scope]) -> list[Key]:
    """What to store for these scopes and for the class.

    A discrete table gives its own margins. Moments do not, as a smaller set is complete on more rows, and the
    prior is scaled by each Gaussian feature's own.
    """
    keys = dict.fromkeys([(), *(key_of(schema, scope) for scope in scopes)])
    margins: set[Key] = set()
    for key in list(keys):
        if is_gaussian(schema, key):
            keys.update(dict.fromkeys(combinations(key, 1)))
        else:
            margins.update(part for size in range(min(len(key), 3)) for part in combinations(key, size))
    return [key for key in keys if key not in margins]


def start_chunks(learner: Learner, schema: Schema, rows: Rows) -> Counts:
    """Counts of a first chunk of rows, from which the learner needs nothing else."""
    keys = _keys(schema, learner.possible_scopes(schema))
    advice = "partial_fit counts every table that the model might choose, so name its features or use fit."
    check_cells(schema, [key for key in keys if not is_gaussian(schema, key)], advice)
    return _count(schema, keys, rows)


def add_chunk(counts: Counts, rows: Rows) -> Counts:
    if counts._origin == "given":
        raise DataError("This network's tables were given, not counted, so rows cannot be added to them. Use fit.")
    return counts + _count(counts.schema, stored_keys(counts), rows)


def _count(schema: Schema, keys: Sequence[Key], rows: Rows) -> Counts:
    return replace(rows.total(Tally(schema, keys)), _weighting=rows.weighting)


def can_relearn(learner: Learner, counts: Counts) -> bool:
    """Whether the counts hold every table that the learner could ask for."""
    try:
        return all(covers(counts, scope) for scope in learner.possible_scopes(counts.schema))
    except StructureError:  # too many to list, so they were never counted
        return False

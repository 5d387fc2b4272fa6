"""Running a search on the training rows, and counting the network that it finds."""

import math
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnens._core.counts.counts import Counts, Key, Scope, split_by_states
from bnens._core.counts.flat_tables import check_cells, table_cells
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, position_of
from bnens._core.families.categorical.priors import USUAL_PER_STATE, BackOff
from bnens._core.families.priors import Prior
from bnens._core.families.registry import Tally, family_of
from bnens._core.graphs.structure import Structure, scopes_of
from bnens._core.learners.constraints import Constraints
from bnens._core.learners.fitting import Fitting, all_subsets, keys_to_store
from bnens._core.learners.forest.growth import UnitBatch
from bnens._core.learners.search.climbing import (
    Changes,
    Families,
    ParentSet,
    Score,
    SearchSpace,
    Step,
    changed,
    climb,
    climb_by_superparents,
    rounded_gain,
)
from bnens._core.learners.search.held_out import HeldOutScore
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.nodes.model import FittedModel
from bnens.exceptions import StructureError

CRITERIA = ("loo", "bic", "bdeu")
MOVES = ("arcs", "superparent")

_SAMPLE_ROWS = 30_000
_SAMPLE_CELLS = 50_000_000
# Arcs are sought among this many features, the most relevant.
_MOST_LINKED_FEATURES = 50
# BIC and BDeu count every table that they might ask for on all the rows, if there are no more than this.
_MOST_TABLES, _MOST_CELLS = 20_000, 10_000_000


class RecordedStep(NamedTuple):
    """A step as the user sees it. `strength` is the feature's back-off strength after it, if the search chose that."""

    move: str
    feature: str
    parent: str | None
    strength: float | None
    gain: float


@dataclass(frozen=True)
class SearchLearner:
    """One network by hill climbing. `record` is given the steps of each search."""

    criterion: str
    moves: str
    max_parents: int
    selects_features: bool
    chooses_strengths: bool
    constraints: Constraints
    record: Callable[[list[RecordedStep]], None]

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        scopes = self._every_family(schema)
        if scopes is None:
            raise StructureError(
                f"partial_fit must count every set of {self.max_parents + 1} features for the search, which here takes "
                f"more than {_MOST_TABLES:,} tables or {_MOST_CELLS:,} cells. Lower `max_parents`, or use fit."
            )
        return scopes

    def learn(self, fitting: Fitting) -> FittedModel:
        schema, required = fitting.schema, self.constraints.required_parents()
        first = [(*required.get(name, ()), name) for name in split_by_states(schema, schema.features)[0]]
        check_cells(schema, first, "Drop identifier columns, merge rare levels, or require fewer arcs.")
        if self.criterion == "loo":
            sample = UnitBatch.of(search_sample(fitting), fitting.rows.weighting, np.random.default_rng(0))
            held_out = HeldOutScore(schema, sample, fitting.prior)
            with closing(held_out):
                return self._search(fitting, held_out)
        return self._search(fitting, JointScore(schema, self._counter(fitting), self.criterion, fitting.prior))

    def _search(self, fitting: Fitting, score: Score) -> FittedModel:
        space = self._space(fitting.schema, score)
        score.apply(space.first_families())
        if self.moves == "arcs":
            steps = list(climb(space, score))
        else:
            steps = list(climb(replace(space, candidates={}), score))
            steps.extend(climb_by_superparents(space, score))
        fitted = FittedModel.single(self._counted_network(fitting, score.families))
        self.record([_recorded(step, fitting.schema) for step in steps])
        return fitted

    def _space(self, schema: Schema, score: Score) -> SearchSpace:
        """`score` must still be of the empty network, so that a feature's gain is its relevance."""
        required = {
            position_of(schema, child): tuple(position_of(schema, parent) for parent in parents)
            for child, parents in self.constraints.required_parents().items()
        }
        # The leave-one-out score is of the class alone, which a table without the class cannot raise.
        drops_class_arcs = self.criterion != "loo" and self.moves == "arcs"
        space = SearchSpace(
            schema, {}, required, self.max_parents, self.selects_features, self.chooses_strengths, drops_class_arcs
        )
        linked = [feature for feature, column in enumerate(schema.columns) if column.n_states != 1]
        if len(linked) > _MOST_LINKED_FEATURES:
            linked.sort(
                key=lambda child: -max(rounded_gain(score, move.changes) for move in space.entries_alone(child))
            )
            linked = sorted(linked[:_MOST_LINKED_FEATURES])
        columns = [schema.columns[feature] for feature in linked]
        if not columns:
            return space
        allowed = self.constraints.allowed(schema, [column.name for column in columns])
        # An arc stays within one family, so that the search can always reverse it.
        kinds = [family_of(schema, column.name) for column in columns]
        candidates = {
            child: [parent for i, parent in enumerate(linked) if allowed[i, j] and kinds[i] is kinds[j]]
            for j, child in enumerate(linked)
        }
        return replace(space, candidates=candidates)

    def _every_family(self, schema: Schema) -> list[Scope] | None:
        """Scopes that give every table that a search might ask for; None if they are too many or too large."""
        discrete, others = split_by_states(schema, schema.features)
        largest = self.max_parents + 1
        # A table gives its margins, but a summary does not.
        groups = [(discrete, min(largest, len(discrete)))]
        groups += [(others, size) for size in range(1, min(largest, len(others)) + 1)]
        if sum(math.comb(len(names), size) for names, size in groups) > _MOST_TABLES:
            return None
        if sum(table_cells(schema, scope) for scope in all_subsets(discrete, largest)) > _MOST_CELLS:
            return None
        return [scope for names, size in groups for scope in all_subsets(names, size)]

    def _counter(self, fitting: Fitting) -> Callable[[Key], Counts]:
        """What gives a family's counts: those of all the rows if one pass can count every family, else of a sample."""
        scopes = self._every_family(fitting.schema)
        if scopes is not None:
            fitting.need(scopes)
            return lambda family: fitting.need([family])
        sample = search_sample(fitting)
        return lambda family: Tally(fitting.schema, keys_to_store(fitting.schema, [family]))([sample])

    def _counted_network(self, fitting: Fitting, found: Families) -> CountedNetwork:
        names = fitting.schema.features
        structure, prior = _structure(names, found), fitting.prior
        if self.chooses_strengths:
            strengths = {names[child]: family.strength for child, family in sorted(found.items()) if family.strength}
            prior = replace(prior, tables=BackOff(strengths, USUAL_PER_STATE))
        counts = fitting.need([*scopes_of(structure), *([name] for name in names)])
        return CountedNetwork(structure, counts, prior, fitting.estimate).checked()


def search_sample(fitting: Fitting) -> Batch:
    return fitting.rows.selection_sample(min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(fitting.schema.columns)), seed=0)


def _structure(names: tuple[str, ...], found: Families) -> Structure:
    """A feature that serves only as a parent is a root with no arc from the class."""
    if not found:  # a network needs a feature, and this one has no bearing on the class
        return Structure({names[0]: ()}, classless=names[:1])
    parents = {names[child]: [names[parent] for parent in found[child].parents] for child in sorted(found)}
    every_parent = {parent for listed in parents.values() for parent in listed}
    dropped = {names[child] for child, family in found.items() if not family.has_class}
    return Structure(parents, classless=dropped | (every_parent - parents.keys()))


def _recorded(step: Step, schema: Schema) -> RecordedStep:
    move = step.move
    family = move.changes[move.child]
    parent = None if move.parent is None else schema.features[move.parent]
    strength = None if family is None else family.strength
    return RecordedStep(move.name, schema.features[move.child], parent, strength, step.gain)


class JointScore:
    """BIC or BDeu: how well a network fits the features and the class together, from counts alone.

    It is a sum over the selected features of the score given their parents, less the score given nothing.
    Both terms are of the rows that have the feature and its parents, or a parent would gain by being often missing.

    Parameters
    ----------
    count : gives counts that hold the table of some features
    """

    def __init__(self, schema: Schema, count: Callable[[Key], Counts], criterion: str, prior: Prior) -> None:
        self.families: dict[int, ParentSet] = {}
        self._schema, self._count, self._criterion, self._prior = schema, count, criterion, prior
        self._scores: dict[tuple[int, frozenset[int], bool], float] = {}

    def gain(self, changes: Changes) -> float:
        before = sum(self._score(child, self.families.get(child)) for child in changes)
        return sum(self._score(child, family) for child, family in changes.items()) - before

    def apply(self, changes: Changes) -> None:
        self.families = changed(self.families, changes)

    def _score(self, child: int, family: ParentSet | None) -> float:
        if family is None:
            return 0.0
        key = (child, frozenset(family.parents), family.has_class)
        if key not in self._scores:
            names = tuple(self._schema.features[feature] for feature in (*family.parents, child))
            score = family_of(self._schema, names[-1]).search_score
            self._scores[key] = score(self._count(names), self._prior, names, self._criterion, family.has_class)
        return self._scores[key]

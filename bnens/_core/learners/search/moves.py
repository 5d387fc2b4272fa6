"""The networks among which a search chooses, and the moves that lead from one to the next.

Features are positions in the schema.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bnens._core.counts.flat_tables import table_cells
from bnens._core.data.schema import Schema

# No move makes a table with parents that has more cells than this.
MOST_TABLE_CELLS = 2**20
# The back-off strengths with which a feature may enter alone, in pseudo-rows for each of its states.
_ENTERING_STRENGTHS = (1.0, 4.0, 16.0)
_STRENGTH_FACTORS = (0.25, 0.5, 2.0, 4.0)
_LEAST_STRENGTH, _MOST_STRENGTH = 0.25, 1e8


class Family(NamedTuple):
    """A selected feature's parents beside the class, and its back-off strength if the search chooses that."""

    parents: tuple[int, ...] = ()
    strength: float | None = None


# The family of each selected feature.
Families = Mapping[int, Family]
# New families for some features. None leaves a feature out.
Changes = Mapping[int, Family | None]


class Move(NamedTuple):
    """`name`, `child` and `parent` describe the move to the user."""

    name: str
    child: int
    parent: int | None
    changes: Changes


class Score(Protocol):
    """The criterion's value for a current network, in nats. Higher is better, and the network starts empty."""

    families: dict[int, Family]

    def gain(self, changes: Changes) -> float:
        """By how much these changes would raise the score."""

    def apply(self, changes: Changes) -> None:
        """Change the current network."""


def changed(families: Families, changes: Changes) -> dict[int, Family]:
    return {child: family for child, family in {**families, **changes}.items() if family is not None}


def is_ancestor(families: Families, ancestor: int, feature: int) -> bool:
    """Whether arcs lead from `ancestor` to `feature`."""
    seen: set[int] = set()
    waiting = [feature]
    while waiting:
        child = waiting.pop()
        if child in families:
            unseen = set(families[child].parents) - seen
            seen |= unseen
            waiting.extend(unseen)
    return ancestor in seen


@dataclass(frozen=True)
class SearchSpace:
    """Which networks are allowed.

    Attributes
    ----------
    candidates : for each feature that may get parents, the features that may be those
    required : for each feature with required parents, those parents
    """

    schema: Schema
    candidates: Mapping[int, Sequence[int]]
    required: Mapping[int, tuple[int, ...]]
    max_parents: int
    selects_features: bool
    chooses_strengths: bool

    def entering_family(self, child: int) -> Family:
        """The family with which a feature starts: its required parents, and one pseudo-row for each state."""
        strength = float(self.schema.columns[child].n_states) if self.chooses_strengths else None
        return Family(self.required.get(child, ()), strength)

    def first_families(self) -> dict[int, Family]:
        features = self.required if self.selects_features else range(len(self.schema.columns))
        return {child: self.entering_family(child) for child in features}

    def moves(self, families: Families, child: int) -> Iterator[Move]:
        """Every allowed move of one feature's family."""
        if child not in families:
            yield from self.entries_alone(child)
            yield from self.added_arcs(families, child, self.entering_family(child), "add feature")
            return
        family = families[child]
        if self.selects_features and child not in self.required:
            yield Move("remove feature", child, None, {child: None})
        yield from self.added_arcs(families, child, family, "add arc")
        for parent in family.parents:
            if parent not in self.required.get(child, ()):
                yield from self._moves_of_an_arc(families, parent, child)
        if family.strength is not None:
            for strength in np.multiply(family.strength, _STRENGTH_FACTORS).tolist():
                if _LEAST_STRENGTH <= strength <= _MOST_STRENGTH:
                    yield Move("change strength", child, None, {child: Family(family.parents, strength)})

    def entries_alone(self, child: int) -> Iterator[Move]:
        """The moves that select a feature with no parent but the class."""
        strength = self.entering_family(child).strength
        strengths = [None] if strength is None else [strength * factor for factor in _ENTERING_STRENGTHS]
        for tried in strengths:
            yield Move("add feature", child, None, {child: Family((), tried)})

    def added_arcs(self, families: Families, child: int, family: Family, name: str) -> Iterator[Move]:
        for parent in self.candidates.get(child, ()):
            if self.may_add(families, parent, child, family):
                yield Move(name, child, parent, {child: with_parent(family, parent)})

    def may_add(self, families: Families, parent: int, child: int, family: Family) -> bool:
        """Whether `child` may have `parent` beside the parents in `family`."""
        if len(family.parents) >= self.max_parents or parent in family.parents:
            return False
        if parent not in self.candidates.get(child, ()) or is_ancestor(families, child, parent):
            return False
        names = [self.schema.features[feature] for feature in (*family.parents, parent, child)]
        return table_cells(self.schema, names) <= MOST_TABLE_CELLS

    def _moves_of_an_arc(self, families: Families, parent: int, child: int) -> Iterator[Move]:
        family = families[child]
        without = Family(tuple(other for other in family.parents if other != parent), family.strength)
        yield Move("remove arc", child, parent, {child: without})
        remaining = changed(families, {child: without})
        if parent in families and self.may_add(remaining, child, parent, families[parent]):
            yield Move("reverse arc", parent, child, {child: without, parent: with_parent(families[parent], child)})
        if parent == family.parents[-1]:
            for move in self.added_arcs(remaining, child, without, "replace last parent"):
                if move.parent != parent:
                    yield move


def with_parent(family: Family, parent: int) -> Family:
    """The new parent comes last, as back-off smoothing drops the last parent first."""
    return Family((*family.parents, parent), family.strength)

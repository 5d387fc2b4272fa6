"""Hill climbing: the networks that are allowed, the moves from one to the next, and two ways to search among them.

Features are positions in the schema. A network is the `ParentSet` of each feature that it has selected.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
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
# A move must gain more than this, in nats.
LEAST_GAIN = 0.25
# Gains are rounded, so that a tie does not depend on the order in which rows were summed.
_DECIMALS = 6
# The moves of one feature that wait for their turn.
_SHORTLIST = 3


class ParentSet(NamedTuple):
    """A selected feature's parents beside the class, its back-off strength if that is searched, and its class arc."""

    parents: tuple[int, ...] = ()
    strength: float | None = None
    has_class: bool = True


# The family of each selected feature.
Families = Mapping[int, ParentSet]
# New families for some features. None leaves a feature out.
Changes = Mapping[int, ParentSet | None]


class Move(NamedTuple):
    """`name`, `child` and `parent` describe the move to the user."""

    name: str
    child: int
    parent: int | None
    changes: Changes


class Score(Protocol):
    """The criterion's value for a current network, in nats. Higher is better, and the network starts empty."""

    families: dict[int, ParentSet]

    def gain(self, changes: Changes) -> float:
        """By how much these changes would raise the score."""

    def apply(self, changes: Changes) -> None:
        """Change the current network."""


def changed(families: Families, changes: Changes) -> dict[int, ParentSet]:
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
    drops_class_arcs: bool

    def entering_family(self, child: int) -> ParentSet:
        """The family with which a feature starts: its required parents, and one pseudo-row for each state."""
        strength = float(self.schema.columns[child].n_states) if self.chooses_strengths else None
        return ParentSet(self.required.get(child, ()), strength)

    def first_families(self) -> dict[int, ParentSet]:
        features = self.required if self.selects_features else range(len(self.schema.columns))
        return {child: self.entering_family(child) for child in features}

    def moves(self, families: Families, child: int) -> Iterator[Move]:
        """Every allowed move of one feature's family."""
        if not self.drops_class_arcs:
            yield from self._moves_beside_the_class(families, child)
            return
        if child in families:
            family = families[child]
            name = "remove class arc" if family.has_class else "add class arc"
            yield Move(name, child, None, {child: family._replace(has_class=not family.has_class)})
        # An arc between features may take the place of one from the class, or make one needed, at either of its ends.
        for move in self._moves_beside_the_class(families, child):
            choices = (
                [None] if own is None else [own, own._replace(has_class=not own.has_class)]
                for own in move.changes.values()
            )
            for chosen in product(*choices):
                yield move._replace(changes=dict(zip(move.changes, chosen, strict=True)))

    def _moves_beside_the_class(self, families: Families, child: int) -> Iterator[Move]:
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
                    yield Move("change strength", child, None, {child: ParentSet(family.parents, strength)})

    def entries_alone(self, child: int) -> Iterator[Move]:
        """The moves that select a feature with no parent but the class."""
        strength = self.entering_family(child).strength
        strengths = [None] if strength is None else [strength * factor for factor in _ENTERING_STRENGTHS]
        for tried in strengths:
            yield Move("add feature", child, None, {child: ParentSet((), tried)})

    def added_arcs(self, families: Families, child: int, family: ParentSet, name: str) -> Iterator[Move]:
        for parent in self.candidates.get(child, ()):
            if self.may_add(families, parent, child, family):
                yield Move(name, child, parent, {child: with_parent(family, parent)})

    def may_add(self, families: Families, parent: int, child: int, family: ParentSet) -> bool:
        """Whether `child` may have `parent` beside the parents in `family`."""
        if len(family.parents) >= self.max_parents or parent in family.parents:
            return False
        if parent not in self.candidates.get(child, ()) or is_ancestor(families, child, parent):
            return False
        names = [self.schema.features[feature] for feature in (*family.parents, parent, child)]
        return table_cells(self.schema, names) <= MOST_TABLE_CELLS

    def _moves_of_an_arc(self, families: Families, parent: int, child: int) -> Iterator[Move]:
        family = families[child]
        without = family._replace(parents=tuple(other for other in family.parents if other != parent))
        yield Move("remove arc", child, parent, {child: without})
        remaining = changed(families, {child: without})
        # A parent that is not selected is a root with no arc from the class.
        of_parent = families.get(parent, ParentSet(has_class=False) if self.drops_class_arcs else None)
        if of_parent is not None and self.may_add(remaining, child, parent, of_parent):
            yield Move("reverse arc", parent, child, {child: without, parent: with_parent(of_parent, child)})
        if parent == family.parents[-1]:
            for move in self.added_arcs(remaining, child, without, "replace last parent"):
                if move.parent != parent:
                    yield move


def with_parent(family: ParentSet, parent: int) -> ParentSet:
    """The new parent comes last, as back-off smoothing drops the last parent first."""
    return family._replace(parents=(*family.parents, parent))


# The two searches


class Step(NamedTuple):
    move: Move
    gain: float


def rounded_gain(score: Score, changes: Changes) -> float:
    return round(score.gain(changes), _DECIMALS)


def climb(space: SearchSpace, score: Score) -> Iterator[Step]:
    """Take good moves, the best first, until no move of any feature raises the score."""
    while steps := list(_climb_one_round(space, score)):
        yield from steps


def _climb_one_round(space: SearchSpace, score: Score) -> Iterator[Step]:
    """Score every move once, and work through each feature's best few.

    Scoring all moves after each step would take too long. So a move waits under the gain that it had when last scored,
    and is scored again when its turn comes. A feature that a step changed gets a new shortlist.
    """
    shortlists = {child: _shortlist(space, score, child) for child in range(len(space.schema.columns))}
    queue = [(-steps[0].gain, child) for child, steps in shortlists.items() if steps]
    heapq.heapify(queue)
    while queue:
        _, child = heapq.heappop(queue)
        shortlists[child] = _rescored(space, score, child, shortlists[child])
        if not shortlists[child]:
            continue
        best = shortlists[child][0]
        if not queue or best.gain >= -queue[0][0]:
            score.apply(best.move.changes)
            yield best
            shortlists[child] = _shortlist(space, score, child)
        if shortlists[child]:
            heapq.heappush(queue, (-shortlists[child][0].gain, child))


def _shortlist(space: SearchSpace, score: Score, child: int) -> list[Step]:
    return _best_steps(score, list(space.moves(score.families, child)))


def _rescored(space: SearchSpace, score: Score, child: int, shortlist: list[Step]) -> list[Step]:
    """Steps of other features may have changed the gains, or made a move close a cycle."""
    allowed = list(space.moves(score.families, child))
    return _best_steps(score, [step.move for step in shortlist if step.move in allowed])


def _best_steps(score: Score, moves: list[Move]) -> list[Step]:
    steps = [Step(move, rounded_gain(score, move.changes)) for move in moves]
    return heapq.nlargest(_SHORTLIST, (step for step in steps if step.gain > LEAST_GAIN), key=lambda step: step.gain)


def climb_by_superparents(space: SearchSpace, score: Score) -> Iterator[Step]:
    """Find the feature that does best as a parent of all the orphans, keep its one best arc, and repeat.

    An orphan is a selected feature with no parent but the class. The search stops when that arc does not help.
    """
    while True:
        offers = [_arcs_to_orphans(space, score, parent) for parent in space.candidates if parent in score.families]
        offers = [moves for moves in offers if moves]
        if not offers:
            return
        superparent_arcs = max(offers, key=lambda moves: rounded_gain(score, _all_changes(moves)))
        steps = _best_steps(score, superparent_arcs)
        if not steps:
            return
        score.apply(steps[0].move.changes)
        yield steps[0]


def _arcs_to_orphans(space: SearchSpace, score: Score, parent: int) -> list[Move]:
    return [
        Move("add arc", child, parent, {child: with_parent(family, parent)})
        for child, family in sorted(score.families.items())
        if not family.parents and space.may_add(score.families, parent, child, family)
    ]


def _all_changes(moves: list[Move]) -> Changes:
    return {child: family for move in moves for child, family in move.changes.items()}

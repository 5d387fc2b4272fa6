"""The two searches: by single moves, and by Keogh and Pazzani's superparents."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from bnens._core.learners.search.moves import Changes, Move, Score, SearchSpace, with_parent

# A move must gain more than this, in nats.
LEAST_GAIN = 0.25
# Gains are rounded, so that a tie does not depend on the order in which rows were summed.
_DECIMALS = 6
# The moves of one feature that wait for their turn.
_SHORTLIST = 3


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

"""Running several chains, each blind to its own rows, until their held-out loss stops falling."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import methodcaller

import numpy as np

from bnens._basics.progress import track
from bnens._core.data.threads import map_threads
from bnens._core.learners.boosting.chain import Chain, Problem, Stage
from bnens._core.learners.boosting.split_tables import Table

# The held-out loss is measured once in so many rounds.
_ROUNDS_IN_A_STAGE = 10
# Progress is measured over so many stages.
_PATIENCE = 4
# The best of many stages beats the start a little by chance. Tables are kept only if they gain this many nats.
_LEAST_GAIN = 2.0


@dataclass(frozen=True)
class Boosted:
    """The mean of the chains at their best stage.

    Attributes
    ----------
    level_steps : by position in the schema, each table of levels that was moved, (n_states, width)
    held, held_scores : the rows that some chain held out, and their scores in that chain
    n_rounds : in each chain
    is_cut_short : whether the loss was still falling at the last round allowed
    """

    tables: list[Table]
    level_steps: dict[int, np.ndarray]
    held: np.ndarray
    held_scores: np.ndarray
    n_rounds: int
    is_cut_short: bool


def run_chains(
    problem: Problem, held_masks: Sequence[np.ndarray], max_rounds: int, random: np.random.Generator, n_jobs: int | None
) -> Boosted:
    """One chain for each of `held_masks`. Each mask must leave some rows to learn from, unless there are no rounds."""
    chains = [Chain(problem, *own) for own in zip(held_masks, random.spawn(len(held_masks)), strict=True)]
    best, n_rounds, is_cut_short = _advance_together(chains, max_rounds, problem.effort.least_progress, n_jobs)
    tables = [table._replace(steps=table.steps / len(chains)) for stage in best for table in stage.tables]
    means = {position: np.mean([stage.level_steps[position] for stage in best], axis=0) for position in problem.leveled}
    level_steps = {position: steps for position, steps in means.items() if steps.any()}
    held = np.concatenate([np.flatnonzero(is_held) for is_held in held_masks])
    held_scores = np.concatenate([stage.held_scores for stage in best])
    return Boosted(tables, level_steps, held, held_scores, n_rounds, is_cut_short)


def _advance_together(
    chains: Sequence[Chain], max_rounds: int, least_progress: float, n_jobs: int | None
) -> tuple[list[Stage], int, bool]:
    """The chains' best stages, the number of rounds to them, and whether `max_rounds` stopped them."""
    best, best_rounds = [chain.stage() for chain in chains], 0
    least_losses = [sum(stage.held_loss for stage in best)]
    for done in track(range(0, max_rounds, _ROUNDS_IN_A_STAGE), "Boosting"):
        n_rounds = min(_ROUNDS_IN_A_STAGE, max_rounds - done)
        stages = list(map_threads(methodcaller("advance", n_rounds), chains, n_jobs))
        loss = sum(stage.held_loss for stage in stages)
        if loss < min(least_losses[-1], least_losses[0] - _LEAST_GAIN):
            best, best_rounds = stages, done + n_rounds
        least_losses.append(min(loss, least_losses[-1]))
        if len(least_losses) > _PATIENCE and least_losses[-1] >= (1 - least_progress) * least_losses[-1 - _PATIENCE]:
            return best, best_rounds, False
    return best, best_rounds, max_rounds > 0

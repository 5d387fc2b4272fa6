"""Running several chains, each blind to its own rows, until their held-out loss stops falling."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import methodcaller

import numpy as np

from bnens._basics.hooks import track
from bnens._core.data.threads import map_threads
from bnens._core.learners.boosting.chain import Chain, Problem
from bnens._core.learners.boosting.split_tables import Table

# The held-out loss is measured once in so many rounds.
_ROUNDS_IN_A_STAGE = 10
# Progress is measured over so many stages.
_PATIENCE = 4
# The best of many stages beats the start a little by chance. Tables are kept only if they gain this many nats.
_LEAST_GAIN = 2.0
# The mean of chains overfits later than any one of them, whose held-out loss is all that can be measured. So each
# chain past the first adds a third of these rounds to the best: twice as many up to the first figure, and the second.
_MOST_REPEATED_ROUNDS, _ADDED_ROUNDS = 100, 20
# Those rounds end early if the held-out loss rises by this share of itself, or of what was gained on the class prior.
_MOST_RISE, _MOST_GAIN_LOST = 0.05, 0.5


@dataclass(frozen=True)
class Boosted:
    """The mean of the chains.

    Attributes
    ----------
    level_steps : by position in the schema, each table of levels that was moved, (n_states, width)
    held, held_scores : the rows that some chain held out, and their scores at its best stage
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
    held = np.concatenate([np.flatnonzero(is_held) for is_held in held_masks])
    prior_loss = -float(problem.batch.weights[held] @ problem.log_prior[problem.batch.labels[held]])
    best = kept = [chain.stage() for chain in chains]
    least_losses = [sum(stage.held_loss for stage in best)]
    n_rounds, wanted_rounds = 0, _rounds_to_keep(0, len(chains))
    is_falling = max_rounds > 0
    for done in track(range(0, max_rounds, _ROUNDS_IN_A_STAGE), "Boosting"):
        if not is_falling and done >= wanted_rounds:
            break
        now = min(done + _ROUNDS_IN_A_STAGE, max_rounds)
        stages = list(map_threads(methodcaller("advance", now - done), chains, n_jobs))
        loss = sum(stage.held_loss for stage in stages)
        least = min(loss, least_losses[-1])
        if is_falling and loss < min(least_losses[-1], least_losses[0] - _LEAST_GAIN):
            best, wanted_rounds = stages, _rounds_to_keep(now, len(chains))
        elif loss - least > min(_MOST_RISE * least, _MOST_GAIN_LOST * (prior_loss - least - _LEAST_GAIN)):
            wanted_rounds = 0
        least_losses.append(least)
        if done < wanted_rounds:
            kept, n_rounds = stages, now
        if len(least_losses) > _PATIENCE:
            is_falling &= least_losses[-1] < (1 - problem.effort.least_progress) * least_losses[-1 - _PATIENCE]

    tables = [table._replace(steps=table.steps / len(chains)) for stage in kept for table in stage.tables]
    means = {position: np.mean([stage.level_steps[position] for stage in kept], axis=0) for position in problem.leveled}
    level_steps = {position: steps for position, steps in means.items() if steps.any()}
    held_scores = np.concatenate([stage.held_scores for stage in best])
    return Boosted(tables, level_steps, held, held_scores, n_rounds, is_falling)


def _rounds_to_keep(best_rounds: int, n_chains: int) -> int:
    return best_rounds + (min(2 * best_rounds, _MOST_REPEATED_ROUNDS) + _ADDED_ROUNDS) * (n_chains - 1) // 3

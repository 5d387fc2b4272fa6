"""Running several chains, each blind to its own rows, until their held-out loss stops falling."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import methodcaller

import numpy as np

from bnens._basics.progress import track
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema
from bnens._core.data.threads import map_threads
from bnens._core.learners.boosting.chain import Chain, Settings, Stage
from bnens._core.learners.boosting.split_tables import Table
from bnens._core.learners.boosting.splitting import Features

# A category with more states gets a table of its own, and is not split.
_MOST_SPLIT_LEVELS = 31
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
    tables : their features are positions in the schema
    level_steps : by position in the schema, the table (n_levels, width) of each large category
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
    schema: Schema,
    batch: Batch,
    scores: np.ndarray,
    held_masks: Sequence[np.ndarray],
    directions: np.ndarray,
    settings: Settings,
    max_rounds: int,
    random: np.random.Generator,
    n_jobs: int | None,
) -> Boosted:
    """One chain for each of `held_masks`, starting from `scores`. Each mask must leave some rows to learn from."""
    columns = schema.columns
    is_large = np.array([len(column.levels) + column.missing_level > _MOST_SPLIT_LEVELS for column in columns])
    n_states = np.array([column.n_states for column in columns])
    n_ordered = np.array([len(column.cuts) + 1 if column.kind == "binned" else 0 for column in columns])
    split, large = np.flatnonzero(~is_large & (n_states > 1)), np.flatnonzero(is_large)

    def make_chain(is_held: np.ndarray, own_random: np.random.Generator) -> Chain:
        order = np.argsort(is_held, kind="stable")
        codes = batch.encoded.codes.take(order, axis=1)
        features = Features(codes[split].astype(np.uint8), n_ordered[split], n_states[split], directions[split])
        labels, weights = batch.labels[order].astype(np.int32), batch.weights[order].astype(np.float32)
        start, n_training = scores[order].astype(np.float32), int((~is_held).sum())
        large_codes, n_levels = codes[large].astype(np.uint32), n_states[large].tolist()
        return Chain(features, large_codes, n_levels, labels, weights, start, n_training, settings, own_random)

    chains = list(map(make_chain, held_masks, random.spawn(len(held_masks))))
    best, n_rounds, is_cut_short = _advance_together(chains, max_rounds, settings.least_progress, n_jobs)
    tables = [
        Table(split[table.features], table.sides, table.steps / len(chains)) for stage in best for table in stage.tables
    ]
    means = [np.mean(steps, axis=0) for steps in zip(*(stage.level_steps for stage in best), strict=True)]
    level_steps = {int(position): steps for position, steps in zip(large, means, strict=True) if steps.any()}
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

"""Choosing the forest's networks on a bounded sample, and counting their tables on all the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bnens._basics.progress import track
from bnens._core.counts.counting import Tally
from bnens._core.counts.counts import Counts
from bnens._core.counts.sparse import SparseTable
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.data.threads import map_threads
from bnens._core.learners.forest.binning import coarse_codes, random_cuts
from bnens._core.learners.forest.growth import grow
from bnens._core.learners.forest.member import ForestMember, Recoder, SparseNetwork
from bnens._core.learners.forest.screening import MOST_FEATURES, Screening, one_observation, screen
from bnens._core.model.counted import families
from bnens._core.model.ensemble import Ensemble
from bnens._core.parameters.priors import BackOff, Prior
from bnens._core.parameters.structure import Structure

_SMOOTHING = BackOff(2.0)
_SAMPLE_ROWS = 30_000
# Held-out factors (features x classes x rows) that one thread keeps while it grows a member.
_WORKING_CELLS = 40_000_000
# A table's cells if it were dense, for each class and for all. It bounds the scratch that counting needs.
_CLASS_CELLS, _TABLE_CELLS = 2**17, 2**22
# The Gumbel noise on the log scores that order the features, and that pick their parents in each pass.
_ORDER_NOISE = 2.0
_PARENT_NOISE = (1.0, 4.0, 4.0, 8.0)


@dataclass(frozen=True)
class _Plan:
    """A member before its tables are counted. `credit` (n_features,) is the loss that each feature removed."""

    schema: Schema
    structure: Structure
    credit: np.ndarray


def learn_forest(
    schema: Schema, rows: Rows, n_members: int, max_parents: int, seed: int, n_jobs: int | None
) -> tuple[Ensemble, np.ndarray]:
    """The forest, and the importance of each feature."""
    width = min(len(schema.columns), MOST_FEATURES) * len(schema.classes)
    sample = rows.selection_sample(min(_SAMPLE_ROWS, max(200, _WORKING_CELLS // width)), seed)
    screening = screen(schema, sample, _most_cells(schema) - 1)
    plan = partial(_plan_member, schema, sample, screening, max_parents)
    randoms = np.random.default_rng(seed).spawn(n_members)
    plans = list(track(map_threads(plan, randoms, n_jobs), "Growing networks", n_members))
    overall, *counted = (
        replace(counts, _weighting=rows.weighting) for counts in rows.total(_ForestTally(schema, plans)).parts
    )
    networks = (
        SparseNetwork(plan.structure, counts, Prior(_SMOOTHING)) for plan, counts in zip(plans, counted, strict=True)
    )
    credit = np.sum([plan.credit for plan in plans], axis=0)
    return Ensemble(overall, tuple(ForestMember(network, schema) for network in networks)), credit / (credit.sum() or 1)


def _most_cells(schema: Schema) -> int:
    return min(_CLASS_CELLS, _TABLE_CELLS // len(schema.classes))


def _plan_member(
    schema: Schema, sample: Batch, screening: Screening, max_parents: int, random: np.random.Generator
) -> _Plan:
    chosen = screening.admitted(random.random())
    chosen = chosen[np.argsort(-np.log(screening.relevance[chosen]) - random.gumbel(0, _ORDER_NOISE, len(chosen)))]
    positions, credit = screening.features[chosen], np.zeros(len(schema.columns))
    if not len(chosen):
        return _Plan(schema, Structure({}), credit)
    offers = _offer_parents(screening.dependence[np.ix_(chosen, chosen)], max_parents, random)
    columns, codes = list(schema.columns), sample.encoded.codes[positions].astype(np.uint32)
    for i, position in enumerate(positions):
        if (fine := columns[position]).cuts:
            strata = codes[offers[i, 1]] if max_parents and offers[i, 1] >= 0 else None
            columns[position] = random_cuts(fine, codes[i], strata, sample, random)
            codes[i] = coarse_codes(fine, columns[position])[codes[i]]
    sizes = np.array([columns[position].n_states for position in positions])
    cells = np.cumprod(np.where(offers >= 0, sizes[offers] + 1.0, 1.0), axis=1)
    offers[cells > _most_cells(schema)] = -1
    scratch = np.zeros(int(cells[offers >= 0].max()) * len(schema.classes))
    removed = one_observation(sample.weights)
    prior = _held_out_prior(sample, removed, len(schema.classes))
    kept, depths, gains = grow(
        codes, sizes, offers, sample.labels, sample.weights, removed, prior, _SMOOTHING.strength, scratch
    )
    names = [schema.features[position] for position in positions]
    parents = {
        names[i]: [names[j] for j in offers[kept[i], 1 : depth + 1]] for i, depth in enumerate(depths) if depth >= 0
    }
    # A parent that has no factor of its own is a root without an arc from the class.
    structure = Structure(
        parents, classless={parent for listed in parents.values() for parent in listed} - parents.keys()
    )
    credit[positions] = gains * [name in structure.parents for name in names]
    return _Plan(replace(schema, columns=tuple(columns)), structure, credit)


def _offer_parents(dependence: np.ndarray, max_parents: int, random: np.random.Generator) -> np.ndarray:
    """For each pass and each feature in order, a row: the feature, earlier features to try as parents, then -1s."""
    size = len(dependence)
    scores = np.log(dependence, where=np.tril(dependence, -1) > 0, out=np.full((size, size), -np.inf))
    noisy = np.concatenate([scores + random.gumbel(0, noise, scores.shape) for noise in _PARENT_NOISE])
    best = np.argsort(-noisy, axis=1)[:, :max_parents]
    parents = np.where(np.isfinite(np.take_along_axis(noisy, best, axis=1)), best, -1)
    return np.column_stack([np.arange(len(noisy)) % size, parents])


def _held_out_prior(sample: Batch, removed: np.ndarray, n_classes: int) -> np.ndarray:
    own = sample.labels == np.arange(n_classes)[:, None]
    weights = np.bincount(sample.labels, sample.weights, n_classes)[:, None] - own * removed + 1
    return weights / weights.sum(axis=0)


@dataclass(frozen=True)
class _ManyCounts:
    parts: Sequence[Counts]

    def __add__(self, other: "_ManyCounts") -> "_ManyCounts":
        return _ManyCounts([first + second for first, second in zip(self.parts, other.parts, strict=True)])


class _ForestTally:
    """Counts each feature under the forest's schema, then one member's tables at a time, keeping them sparse."""

    def __init__(self, schema: Schema, plans: Sequence[_Plan]) -> None:
        self._overall = Tally(schema, ([name] for name in schema.features))
        self._members = [
            (Recoder(schema, plan.schema, plan.structure.features), Tally(plan.schema, [(), *families(plan.structure)]))
            for plan in plans
        ]

    def __call__(self, batches: Iterable[Batch]) -> _ManyCounts:
        held = list(batches)
        parts = [self._overall(held)]
        for recode, tally in self._members:
            dense = tally(replace(batch, encoded=recode(batch.encoded)) for batch in held)
            parts.append(Counts(dense.schema, {key: SparseTable.of(table) for key, table in dense._tables.items()}))
        return _ManyCounts(parts)

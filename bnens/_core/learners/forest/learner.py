"""Learning the Bayes forest: the mean of the class probabilities of many randomized networks.

1. The features are screened once, on a bounded sample of the rows.
2. Each network draws its features, their order, their candidate parents and its cuts. Its structure is then grown on
   the sample, by leave-one-out loss.
3. One pass over all the rows counts the tables of all the networks.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from bnens._basics.hooks import track
from bnens._core.counts.counts import Counts, SparseTable, stored_tables, with_weighting
from bnens._core.counts.flat_tables import check_single_features, table_cells
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Coarsener, Schema, coarse_codes, position_of
from bnens._core.data.threads import map_threads
from bnens._core.families.categorical.priors import DEFAULT_STRENGTH, USUAL_PER_STATE, BackOff
from bnens._core.families.priors import Prior
from bnens._core.families.registry import Tally
from bnens._core.graphs.structure import Structure, scopes_of
from bnens._core.learners.forest.binning import random_cuts
from bnens._core.learners.forest.growth import (
    NO_FACTOR,
    Sample,
    UnitBatch,
    grow,
    held_out_factors,
    held_out_prior,
    unit_order,
)
from bnens._core.learners.forest.leaf import SparseLeaf, SparseNetwork
from bnens._core.learners.forest.screening import is_unordered, screen
from bnens._core.learners.shapley import importances
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import Mean
from bnens._core.nodes.wrappers import Recoded

# The sample has this many rows, or so many for each class if that is more, up to so many values.
_SAMPLE_ROWS = 30_000
_SAMPLE_ROWS_PER_CLASS = 30
_SAMPLE_VALUES = 50_000_000
# These bound the rows that are scored: the classes times rows of one held-out factor, and of all the factors that one
# thread keeps while it grows a network.
_FACTOR_CELLS = 1_000_000
_WORKING_CELLS = 40_000_000
_LEAST_SCORED_ROWS = 50
# The cells of a table with parents if it were dense, for each class and for all.
_CLASS_CELLS = 2**17
_TABLE_CELLS = 2**22
# The cells of the dense tables that are counted together.
_COUNTED_CELLS = 2**24
# The Gumbel noise on the log scores that order the features, and that pick their parents in each pass.
_ORDER_NOISE = 2.0
_PARENT_NOISE = (1.0, 4.0, 4.0, 8.0)

# A category with no more levels than this keeps the default strength.
_FEW_LEVELS = 30
# The strongest prior that is tried, in pseudo-rows for each level.
_MOST_PER_LEVEL = 64
# The log likelihood that another strength must gain over the default: in all, and for each row.
_LEAST_GAIN = 2.0
_LEAST_GAIN_PER_ROW = 0.001
# The rows from which those that measure the importances are picked, so that a rare class has some.
_ROWS_FOR_IMPORTANCES = 10_000


@dataclass(frozen=True)
class GrownNetwork:
    """A network before its tables are counted. `schema` has its own cuts."""

    schema: Schema
    structure: Structure


def learn_forest(
    schema: Schema, rows: Rows, n_members: int, max_parents: int, seed: int, n_jobs: int | None
) -> tuple[FittedModel, np.ndarray]:
    """The forest, and each feature's importance: its share of the mean absolute Shapley value."""
    check_single_features(schema)
    sample = UnitBatch.of(rows.selection_sample(sample_size(schema), seed), rows.weighting, np.random.default_rng(seed))
    grower = Grower(schema, sample, max_parents)
    randoms = np.random.default_rng(seed).spawn(n_members)
    grown = list(track(map_threads(grower.grow, randoms, n_jobs), "Growing networks", n_members))
    single_features = Tally(schema, ([name] for name in schema.features))
    members, (overall,) = count_forest(schema, rows, grown, grower.strengths, single_features)
    fitted = FittedModel(Mean(members), overall)
    return fitted, importances(fitted, rows.sample(_ROWS_FOR_IMPORTANCES, seed))


def count_forest(
    schema: Schema, rows: Rows, grown: Sequence[GrownNetwork], strengths: np.ndarray, *others: Tally
) -> tuple[tuple[Recoded, ...], list[Counts]]:
    """The networks with their tables, and the counts of any `others`, from one pass over the rows."""
    tally = ManyTallies([*(_MemberTally(schema, network) for network in grown), *others])
    counted = [with_weighting(counts, rows.weighting) for counts in rows.total(tally).parts]
    prior = Prior(_back_off(schema, strengths, grown))
    members = tuple(
        Recoded(SparseLeaf(SparseNetwork(network.structure, counts, prior)), schema)
        for network, counts in zip(grown, counted, strict=False)
    )
    return members, counted[len(grown) :]


def sample_size(schema: Schema) -> int:
    wanted = _SAMPLE_ROWS_PER_CLASS * len(schema.classes)
    affordable = _SAMPLE_VALUES // len(schema.columns)
    return max(_SAMPLE_ROWS, min(wanted, affordable))


def _back_off(schema: Schema, strengths: np.ndarray, grown: Sequence[GrownNetwork]) -> BackOff:
    """The forest's smoothing, which names only the features that are used and have a strength of their own."""
    used = {name for network in grown for name in network.structure.features}
    by_name = zip(schema.features, strengths.tolist(), strict=True)
    own = {name: strength for name, strength in by_name if name in used and strength != DEFAULT_STRENGTH}
    return BackOff(own or DEFAULT_STRENGTH, USUAL_PER_STATE)


class Grower:
    """Grows networks on a sample. None of them uses the features at the positions `excluded`.

    `strengths` (n_features,) are the pseudo-rows with which each feature's table is smoothed.
    """

    def __init__(self, schema: Schema, sample: UnitBatch, max_parents: int, excluded: Sequence[int] = ()) -> None:
        self._schema, self._sample, self._max_parents, self._excluded = schema, sample, max_parents, excluded
        self.n_classes = len(schema.classes)
        self._most_cells = min(_CLASS_CELLS, _TABLE_CELLS // self.n_classes)
        self._screening = screen(schema, sample, self._most_cells, max_parents)
        # The tables count every row of a group, so the prior must be worth as many rows as two independent ones are.
        rows_per_observation = sample.weights.sum() / sample.units().independent(sample.weights).sum()
        self.strengths = np.full(len(schema.columns), DEFAULT_STRENGTH * max(1, round(rows_per_observation)))
        for position in self._screening.features:
            column = schema.columns[position]
            if is_unordered(column) and column.n_states > _FEW_LEVELS:
                codes = sample.encoded.codes[[position]].astype(np.uint32)
                rows, n_scored = self._rows_to_score(codes, np.array([column.n_states]), np.random.default_rng(0))
                self.strengths[position] = _choose_strength(rows, self.n_classes, n_scored)

    def on_rows(self, rows: np.ndarray) -> "Grower":
        """A grower with the same screening, which grows networks on only these rows of the sample."""
        other = copy.copy(self)
        other._sample = self._sample.take(rows)
        strata = {position: own[rows] for position, own in self._screening.strata.items()}
        other._screening = replace(self._screening, strata=strata)
        return other

    def grow(self, random: np.random.Generator) -> GrownNetwork:
        """Draw one member's features, candidate parents and cuts, and grow its structure."""
        schema, screening = self._schema, self._screening
        chosen = self._draw_features(random)
        if not len(chosen):
            return GrownNetwork(schema, Structure({}))
        positions = screening.features[chosen]
        proposals = _propose_parents(screening.dependence[np.ix_(chosen, chosen)], self._max_parents, random)
        columns, codes = self._draw_cuts(positions, proposals, random)
        sizes = np.array([columns[position].n_states for position in positions])
        # Strike out the parents that would take a table past the most cells for each class.
        cells = np.cumprod(np.where(proposals >= 0, sizes[proposals] + 1.0, 1.0), axis=1)
        proposals[:, 1:][cells[:, 1:] > self._most_cells] = -1

        rows, n_scored = self._rows_to_score(codes, sizes, random)
        # Gains are in units of one independent observation, and each scored row stands for its part of the sample.
        observations = rows.units.independent(rows.units.weights / rows.units.removed.mean())
        score_weights = observations[:n_scored] * (len(self._sample) / n_scored)
        kept, depths = grow(rows, proposals, self.strengths[positions], self.n_classes, score_weights)

        names = [schema.features[position] for position in positions]
        structure = _grown_structure(names, proposals[kept], depths)
        return GrownNetwork(replace(schema, columns=tuple(columns)), structure)

    def held_out_probabilities(self, network: GrownNetwork, batch: UnitBatch, n_scored: int) -> np.ndarray:
        """The posterior (n_scored, n_classes) of the first rows, each left out of tables that count all of `batch`."""
        structure, units = network.structure, batch.units()
        codes = Coarsener(self._schema, network.schema, structure.features)(batch.encoded).codes
        sizes = np.array([column.n_states for column in network.schema.columns])
        logs = np.log(held_out_prior(units, self.n_classes, n_scored))
        for name in structure.features:
            if name not in structure.classless:
                family = np.array([position_of(self._schema, other) for other in (name, *structure.parents[name])])
                sample = Sample(codes[family].astype(np.uint32), sizes[family], units)
                strength = self.strengths[family[0]]
                logs += np.log(held_out_factors(sample, np.arange(len(family)), strength, *logs.shape)[-1])
        return softmax(logs, axis=0).T

    def _draw_features(self, random: np.random.Generator) -> np.ndarray:
        """The indices in the screening of one network's features, in order of log relevance plus Gumbel noise."""
        admitted = self._screening.admitted(random.random())
        admitted = admitted[~np.isin(self._screening.features[admitted], self._excluded)]
        scores = np.log(self._screening.relevance[admitted]) + random.gumbel(0, _ORDER_NOISE, len(admitted))
        return admitted[np.argsort(-scores)]

    def _draw_cuts(
        self, positions: np.ndarray, proposals: np.ndarray, random: np.random.Generator
    ) -> tuple[list[Column], np.ndarray]:
        """The member's own columns, and the sample's codes under those at `positions`."""
        columns = list(self._schema.columns)
        codes = self._sample.encoded.codes[positions].astype(np.uint32)
        for feature, position in enumerate(positions):
            fine = columns[position]
            if not fine.cuts or is_unordered(fine):
                continue
            # Cuts are judged within the states of the features that it interacts with, or else of its first candidate.
            strata = self._screening.strata.get(position)
            has_candidate_parent = self._max_parents > 0 and proposals[feature, 1] >= 0
            if strata is None and has_candidate_parent:
                strata = codes[proposals[feature, 1]]
            columns[position] = random_cuts(fine, codes[feature], strata, self._sample, random)
            codes[feature] = coarse_codes(fine, columns[position])[codes[feature]]
        return columns, codes

    def _rows_to_score(self, codes: np.ndarray, sizes: np.ndarray, random: np.random.Generator) -> tuple[Sample, int]:
        """The sample under these codes, and how many of its first rows to score. It is shuffled unless all are."""
        sample = self._sample
        factor_cells = min(_FACTOR_CELLS, _WORKING_CELLS // len(codes))
        n_scored = min(len(sample), max(_LEAST_SCORED_ROWS, factor_cells // self.n_classes))
        if n_scored < len(sample):
            order = unit_order(sample, random)
            codes, sample = codes.take(order, axis=1), sample.take(order)
        return Sample(codes, sizes, sample.units()), n_scored


def _propose_parents(dependence: np.ndarray, max_parents: int, random: np.random.Generator) -> np.ndarray:
    """The proposals (n_passes * n_features, 1 + max_parents): a feature, its candidate parents, then -1s.

    Each pass proposes for each feature the earlier ones with the highest log `dependence` plus Gumbel noise.
    """
    n_features = len(dependence)
    may_be_parent = np.tril(dependence, -1) > 0
    scores = np.log(dependence, where=may_be_parent, out=np.full(dependence.shape, -np.inf))
    noisy = np.concatenate([scores + random.gumbel(0, noise, scores.shape) for noise in _PARENT_NOISE])
    best = np.argsort(-noisy, axis=1)[:, :max_parents]
    allowed = np.isfinite(np.take_along_axis(noisy, best, axis=1))
    children = np.arange(len(noisy)) % n_features
    return np.column_stack([children, np.where(allowed, best, -1)])


def _grown_structure(names: Sequence[str], kept_proposals: np.ndarray, depths: np.ndarray) -> Structure:
    """The structure in which each feature has the first `depths` parents of the proposal that it kept."""
    parents = {}
    for name, proposal, depth in zip(names, kept_proposals, depths, strict=True):
        if depth != NO_FACTOR:
            parents[name] = [names[parent] for parent in proposal[1 : depth + 1]]
    # A parent that has no factor of its own is a root without an arc from the class.
    every_parent = {parent for listed in parents.values() for parent in listed}
    return Structure(parents, classless=every_parent - parents.keys())


def _choose_strength(sample: Sample, n_classes: int, n_scored: int) -> float:
    """The back-off strength under which the sample's only feature best predicts the class of a row that is left out.

    The default spreads two pseudo-rows over all the levels. Among thousands of levels that is no smoothing at all, and
    a level seen a few times, in one class by chance, would decide the answer.
    """
    strengths = [DEFAULT_STRENGTH]
    while strengths[-1] < _MOST_PER_LEVEL * sample.sizes[0]:
        strengths.append(2 * strengths[-1])

    prior = held_out_prior(sample.units, n_classes, n_scored)
    labels, weights = sample.units.labels[:n_scored], sample.units.weights[:n_scored]
    log_likelihoods = []
    for strength in strengths:
        joint = prior * held_out_factors(sample, np.array([0]), strength, n_classes, n_scored)[0]
        right = joint[labels, np.arange(n_scored)] / joint.sum(axis=0)
        log_likelihoods.append(weights @ np.log(right))

    best = int(np.argmax(log_likelihoods))
    gain = log_likelihoods[best] - log_likelihoods[0]
    return DEFAULT_STRENGTH if gain < max(_LEAST_GAIN, _LEAST_GAIN_PER_ROW * weights.sum()) else strengths[best]


@dataclass(frozen=True)
class _ManyCounts:
    parts: Sequence[Counts]

    def __add__(self, other: "_ManyCounts") -> "_ManyCounts":
        return _ManyCounts([first + second for first, second in zip(self.parts, other.parts, strict=True)])


@dataclass(frozen=True)
class ManyTallies:
    """Gives each batch of rows to several tallies. Their counts add over threads, chunks and workers."""

    tallies: Sequence[Callable[[Sequence[Batch]], Counts]]

    def __call__(self, batches: Iterable[Batch]) -> _ManyCounts:
        held = list(batches)
        return _ManyCounts([tally(held) for tally in self.tallies])


class _MemberTally:
    """Counts a member's tables a few at a time, and keeps them sparse."""

    def __init__(self, forest_schema: Schema, network: GrownNetwork) -> None:
        self._schema = network.schema
        self._recode = Coarsener(forest_schema, network.schema, network.structure.features)
        scopes = [(), *scopes_of(network.structure)]
        self._tallies = [Tally(network.schema, group) for group in _group_scopes(network.schema, scopes)]

    def __call__(self, batches: Sequence[Batch]) -> Counts:
        tables = {}
        for tally in self._tallies:
            dense = tally(replace(batch, encoded=self._recode(batch.encoded)) for batch in batches)
            for key, table in stored_tables(dense).items():
                tables[key] = SparseTable.of(np.asarray(table))
        return Counts(self._schema, tables)


def _group_scopes(schema: Schema, scopes: Sequence[Sequence[str]]) -> Iterator[list[Sequence[str]]]:
    """Consecutive scopes whose dense tables may be in memory together."""
    group: list[Sequence[str]] = []
    group_cells = 0
    for scope in scopes:
        cells = table_cells(schema, scope)
        if group and group_cells + cells > _COUNTED_CELLS:
            yield group
            group, group_cells = [], 0
        group.append(scope)
        group_cells += cells
    yield group

"""Choosing the forest's networks on a bounded sample, and counting their tables on all the rows."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnens._basics.hooks import track
from bnens._core.counts.counting import Tally, check_single_features
from bnens._core.counts.counts import Counts, stored_tables, with_weighting
from bnens._core.counts.layout import table_cells
from bnens._core.counts.sparse import SparseTable
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Coarsener, Schema, coarse_codes
from bnens._core.data.threads import map_threads
from bnens._core.data.weights import Weighting
from bnens._core.families.priors import DEFAULT_STRENGTH, USUAL_PER_STATE, BackOff, Prior
from bnens._core.learners.forest.binning import random_cuts
from bnens._core.learners.forest.growth import NO_FACTOR, Sample, grow, held_out_prior
from bnens._core.learners.forest.member import SparseLeaf, SparseNetwork
from bnens._core.learners.forest.screening import screen
from bnens._core.learners.forest.smoothing import FEW_LEVELS, choose_strength
from bnens._core.learners.forest.units import Units, has_frequencies, unit_order
from bnens._core.networks.counted import families
from bnens._core.networks.structure import Structure
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import Mean
from bnens._core.nodes.wrappers import Recoded

# The sample has this many rows, or so many for each class if that is more and its cells allow it.
_SAMPLE_ROWS = 30_000
_SAMPLE_ROWS_PER_CLASS = 30
_SAMPLE_CELLS = 50_000_000
# These bound the rows that are scored: the cells (classes x rows) of one held-out factor, and of all that one thread
# keeps while it grows a member.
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


@dataclass(frozen=True)
class Plan:
    """A member before its tables are counted. `credit` (n_features,) is the loss that each feature removed."""

    schema: Schema
    structure: Structure
    credit: np.ndarray


def learn_forest(
    schema: Schema, rows: Rows, n_members: int, max_parents: int, seed: int, n_jobs: int | None
) -> tuple[FittedModel, np.ndarray]:
    """The forest, and the importance of each feature."""
    check_single_features(schema)
    sample = rows.selection_sample(sample_size(schema), seed)
    if sample.groups is not None:
        sample = sample.take(unit_order(sample, np.random.default_rng(seed)))
    planner = Planner(schema, sample, has_frequencies(rows.weighting), max_parents)
    randoms = np.random.default_rng(seed).spawn(n_members)
    plans = list(track(map_threads(planner.plan, randoms, n_jobs), "Growing networks", n_members))
    members, overall = count_forest(schema, rows, plans, planner.strengths, rows.weighting)
    importances = np.sum([plan.credit for plan in plans], axis=0)
    if importances.sum() != 0:
        importances /= importances.sum()
    return FittedModel(Mean(members), overall), importances


def count_forest(
    schema: Schema, rows: Rows, plans: Sequence[Plan], strengths: np.ndarray, weighting: Weighting | None
) -> tuple[tuple[Recoded, ...], Counts]:
    """The members of these plans, whose class priors follow `weighting`, and the counts of each single feature."""
    counted = rows.total(_ForestTally(schema, plans)).parts
    overall, *of_members = (with_weighting(counts, weighting) for counts in counted)
    prior = Prior(_back_off(schema, strengths, plans))
    members = tuple(
        Recoded(SparseLeaf(SparseNetwork(plan.structure, counts, prior)), schema)
        for plan, counts in zip(plans, of_members, strict=True)
    )
    return members, overall


def sample_size(schema: Schema) -> int:
    wanted = _SAMPLE_ROWS_PER_CLASS * len(schema.classes)
    affordable = _SAMPLE_CELLS // len(schema.columns)
    return max(_SAMPLE_ROWS, min(wanted, affordable))


def _back_off(schema: Schema, strengths: np.ndarray, plans: Sequence[Plan]) -> BackOff:
    """The forest's smoothing, which names only the features that are used and have a strength of their own."""
    used = {name for plan in plans for name in plan.structure.features}
    by_name = zip(schema.features, strengths.tolist(), strict=True)
    own = {name: strength for name, strength in by_name if name in used and strength != DEFAULT_STRENGTH}
    return BackOff(own or DEFAULT_STRENGTH, USUAL_PER_STATE)


class Planner:
    """What all members share, and the random choices of one. `strengths` (n_features,) smooth each feature's table.

    The rows of a group are neighbors in `sample`. No member uses the features at the positions `excluded`.
    """

    def __init__(
        self, schema: Schema, sample: Batch, are_frequencies: bool, max_parents: int, excluded: Sequence[int] = ()
    ) -> None:
        self.are_frequencies = are_frequencies
        self._excluded = excluded
        self._schema = schema
        self._sample = sample
        self._max_parents = max_parents
        self._n_classes = len(schema.classes)
        self._most_cells = min(_CLASS_CELLS, _TABLE_CELLS // self._n_classes)
        self._screening = screen(schema, sample, self._most_cells, max_parents, are_frequencies)
        # The tables count every row of a group, so the prior must be worth as many rows as two independent ones are.
        rows_per_observation = (
            sample.weights.sum() / Units.of(sample, are_frequencies).independent(sample.weights).sum()
        )
        self.strengths = np.full(len(schema.columns), DEFAULT_STRENGTH * max(1, round(rows_per_observation)))
        for position in self._screening.features:
            column = schema.columns[position]
            if position in self._screening.nominal and column.n_states > FEW_LEVELS:
                codes = sample.encoded.codes[[position]].astype(np.uint32)
                rows, n_scored = self._rows_to_score(codes, np.array([column.n_states]), np.random.default_rng(0))
                self.strengths[position] = choose_strength(rows, self._n_classes, n_scored)

    def on_rows(self, rows: np.ndarray) -> "Planner":
        """A planner that grows members on some rows of the sample."""
        other = copy.copy(self)
        other._sample = self._sample.take(rows)
        other._screening = replace(
            self._screening, strata={key: own[rows] for key, own in self._screening.strata.items()}
        )
        return other

    def plan(self, random: np.random.Generator) -> Plan:
        """Draw one member's features, candidate parents and cuts, and grow its structure."""
        schema, screening = self._schema, self._screening
        credit = np.zeros(len(schema.columns))
        chosen = self._draw_features(random)
        if not len(chosen):
            return Plan(schema, Structure({}), credit)
        positions = screening.features[chosen]
        offers = _offer_parents(screening.dependence[np.ix_(chosen, chosen)], self._max_parents, random)
        columns, codes = self._draw_cuts(positions, offers, random)
        sizes = np.array([columns[position].n_states for position in positions])
        largest_table = _withdraw_large_offers(offers, sizes, self._most_cells)

        rows, n_scored = self._rows_to_score(codes, sizes, random)
        prior = held_out_prior(rows.units, self._n_classes, n_scored)
        # Gains are in units of one independent observation, and each scored row stands for its part of the sample.
        observations = rows.units.independent(rows.units.weights / rows.units.removed.mean())
        shares = observations[:n_scored] * (len(self._sample) / n_scored)
        scratch = np.zeros(largest_table * self._n_classes)
        kept, depths, gains = grow(rows, offers, self.strengths[positions], prior, shares, scratch)

        names = [schema.features[position] for position in positions]
        structure = _grown_structure(names, offers[kept], depths)
        in_structure = np.array([name in structure.parents for name in names])
        credit[positions] = gains * in_structure
        return Plan(replace(schema, columns=tuple(columns)), structure, credit)

    def _draw_features(self, random: np.random.Generator) -> np.ndarray:
        """Some of the screened features, by relevance plus noise."""
        admitted = self._screening.admitted(random.random())
        admitted = admitted[~np.isin(self._screening.features[admitted], self._excluded)]
        scores = np.log(self._screening.relevance[admitted]) + random.gumbel(0, _ORDER_NOISE, len(admitted))
        return admitted[np.argsort(-scores)]

    def _draw_cuts(
        self, positions: np.ndarray, offers: np.ndarray, random: np.random.Generator
    ) -> tuple[list[Column], np.ndarray]:
        """The member's own columns, and the sample's codes under those at `positions`."""
        columns = list(self._schema.columns)
        codes = self._sample.encoded.codes[positions].astype(np.uint32)
        for feature, position in enumerate(positions):
            fine = columns[position]
            if not fine.cuts or position in self._screening.nominal:
                continue
            strata = self._screening.strata.get(position)
            has_candidate_parent = self._max_parents > 0 and offers[feature, 1] >= 0
            if strata is None and has_candidate_parent:
                strata = codes[offers[feature, 1]]
            columns[position] = random_cuts(fine, codes[feature], strata, self._sample, random)
            codes[feature] = coarse_codes(fine, columns[position])[codes[feature]]
        return columns, codes

    def _rows_to_score(self, codes: np.ndarray, sizes: np.ndarray, random: np.random.Generator) -> tuple[Sample, int]:
        """The sample under these codes, and how many of its first rows to score. It is shuffled unless all are."""
        sample = self._sample
        factor_cells = min(_FACTOR_CELLS, _WORKING_CELLS // len(codes))
        n_scored = min(len(sample), max(_LEAST_SCORED_ROWS, factor_cells // self._n_classes))
        if n_scored < len(sample):
            order = unit_order(sample, random)
            codes, sample = codes.take(order, axis=1), sample.take(order)
        return Sample(codes, sizes, Units.of(sample, self.are_frequencies)), n_scored


def _offer_parents(dependence: np.ndarray, max_parents: int, random: np.random.Generator) -> np.ndarray:
    """For each pass and each feature in order, a row: the feature, earlier features to try as parents, then -1s."""
    n_features = len(dependence)
    may_be_parent = np.tril(dependence, -1) > 0
    scores = np.log(dependence, where=may_be_parent, out=np.full(dependence.shape, -np.inf))
    noisy = np.concatenate([scores + random.gumbel(0, noise, scores.shape) for noise in _PARENT_NOISE])
    best = np.argsort(-noisy, axis=1)[:, :max_parents]
    allowed = np.isfinite(np.take_along_axis(noisy, best, axis=1))
    children = np.arange(len(noisy)) % n_features
    return np.column_stack([children, np.where(allowed, best, -1)])


def _withdraw_large_offers(offers: np.ndarray, sizes: np.ndarray, most_cells: int) -> int:
    """Strike out the parents that take a table past `most_cells` for each class. Returns the largest that is left."""
    padded_sizes = np.where(offers >= 0, sizes[offers] + 1.0, 1.0)
    cells = np.cumprod(padded_sizes, axis=1)
    too_large = cells > most_cells
    too_large[:, 0] = False  # the child itself
    offers[too_large] = -1
    return int(cells[offers >= 0].max())


def _grown_structure(names: Sequence[str], kept_offers: np.ndarray, depths: np.ndarray) -> Structure:
    parents = {}
    for name, offer, depth in zip(names, kept_offers, depths, strict=True):
        if depth != NO_FACTOR:
            parents[name] = [names[parent] for parent in offer[1 : depth + 1]]
    # A parent that has no factor of its own is a root without an arc from the class.
    every_parent = {parent for listed in parents.values() for parent in listed}
    return Structure(parents, classless=every_parent - parents.keys())


@dataclass(frozen=True)
class _ManyCounts:
    parts: Sequence[Counts]

    def __add__(self, other: "_ManyCounts") -> "_ManyCounts":
        return _ManyCounts([first + second for first, second in zip(self.parts, other.parts, strict=True)])


class _ForestTally:
    """Counts each feature under the forest's schema, and then each member's tables."""

    def __init__(self, schema: Schema, plans: Sequence[Plan]) -> None:
        self._overall = Tally(schema, ([name] for name in schema.features))
        self._members = [_MemberTally(schema, plan) for plan in plans]

    def __call__(self, batches: Iterable[Batch]) -> _ManyCounts:
        held = list(batches)
        return _ManyCounts([self._overall(held), *(tally(held) for tally in self._members)])


class _MemberTally:
    """Counts a member's tables a few at a time, and keeps them sparse."""

    def __init__(self, forest_schema: Schema, plan: Plan) -> None:
        self._schema = plan.schema
        self._recode = Coarsener(forest_schema, plan.schema, plan.structure.features)
        scopes = [(), *families(plan.structure)]
        self._tallies = [Tally(plan.schema, group) for group in _group_scopes(plan.schema, scopes)]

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

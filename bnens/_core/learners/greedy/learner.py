"""Learning the greedy ADE ensemble, by forward selection for the stacked rule.

Each round proposes some triples from the residuals, admits those that lower the stack's held-out log loss the most,
and weighs all the members again. The search reads a bounded sample, and a larger table is then counted in one pass.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnens._basics.hooks import track
from bnens._core.counts.counts import Counts, prior_factors, with_weighting
from bnens._core.counts.flat_tables import check_single_features
from bnens._core.data.encoding import Batch
from bnens._core.data.folds import assign_folds
from bnens._core.data.rows import MemoryRows, Rows
from bnens._core.data.schema import Coarsener, Schema
from bnens._core.data.weights import independent_weights
from bnens._core.families.categorical.priors import USUAL_PER_STATE, BackOff
from bnens._core.families.priors import Prior
from bnens._core.families.registry import Tally, recount
from bnens._core.learners.averaged import AveragedLearner, Selection
from bnens._core.learners.fitting import Fitting
from bnens._core.learners.forest.learner import ManyTallies
from bnens._core.learners.greedy.proposals import Proposal, Proposer, any_member, cells_of
from bnens._core.learners.greedy.stack import Stack
from bnens._core.nodes.combining import Combination, HeldOutOutputs, Rule
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.scoring import HeldOutScoring
from bnens._core.nodes.wrappers import Recoded
from bnens.combiners import Combiner, stacking_evidence

# The sample's rows, and the most that its rows times the classes and the members may be.
_LEAST_ROWS, _MOST_ROWS, _MOST_SCORES = 1000, 50_000, 20_000_000
# A round admits up to this many members, or more if it takes that to fill the ensemble in so many rounds.
_PER_ROUND, _FULL_ROUNDS = 4, 12
_PROPOSALS_PER_PLACE = 3
_ROUNDS_PER_SCREENING = 6
_MOST_ROUNDS, _MOST_IDLE_ROUNDS = 24, 3
# No further search starts after so many rounds in all.
_ENOUGH_ROUNDS = 14
# The first member, and a later one, need never gain more than this share of the loss, which may be a few nats in all.
_FIRST_SHARE, _LATER_SHARE = 0.1, 0.007
# A round is kept if the fold that checks it loses no more than so many nats, as more members make a smoother stack.
_LENIENCE = 2.0
_N_FOLDS = 5
# The strength of the back-off prior, for each state of a feature.
_ROWS_PER_STATE = 0.3


class _Search(NamedTuple):
    """The members that one forward selection kept, and the rounds that it took."""

    proposals: list[Proposal]
    members: list[FittedModel]
    n_rounds: int


@dataclass(frozen=True)
class GreedyLearner:
    """At most `n_members` ADEs. With no `prior`, each gets one that suits its bins."""

    n_members: int
    selection: Selection
    combiner: Rule
    prior: Prior | None
    estimate: str
    seed: int

    def learn(self, schema: Schema, rows: Rows) -> FittedModel:
        check_single_features(schema)
        overall = with_weighting(rows.total(Tally(schema, ([name] for name in schema.features))), rows.weighting)
        size = int(np.clip(_MOST_SCORES // (self.n_members * len(schema.classes)), _LEAST_ROWS, _MOST_ROWS))
        sample = _Sample(schema, rows.sample(size, self.seed), rows, overall, self.seed)
        searches = self._searches(sample)
        proposals = [proposal for search in searches for proposal in search.proposals]
        members = [member for search in searches for member in search.members]
        if len(sample.batch) == size and members:
            members = self._counted_on(rows, schema, proposals, members)
        if members:
            ends = np.cumsum([len(search.members) for search in searches])[:-1]
            weights = np.concatenate(
                [sample.stacked(own) for own in np.split(sample.evidence(proposals, members), ends)]
            )
            weights /= len(searches)
        else:  # an ensemble needs a member, and one of weight zero leaves the base rate
            proposals, weights = [any_member(schema)], np.zeros(1)
            members = self._counted_on(rows, schema, proposals, [self._on_sample(sample, proposals[0])])
        children = tuple(Recoded(member.members[0], schema) for member in members)
        tree = Combination(children, Combiner("stacked", {"prior": sample.prior, "weights": weights}))
        fitted = FittedModel(tree, overall, tuple(member.decisions[0] for member in members))
        if self.combiner == "stacked":
            return fitted
        outputs = np.stack([sample.held_out(*pair) for pair in zip(proposals, members, strict=True)], axis=1)
        return fitted.combined(self.combiner, HeldOutOutputs(outputs, sample.batch.labels, sample.weights))

    def _searches(self, sample: "_Sample") -> list[_Search]:
        """One search, and more with other folds to check them while there is room. Their stacks are averaged.

        On few rows a search ends early, and chance has much say in what it finds.
        """
        searches: list[_Search] = []
        random, room = np.random.default_rng(self.seed), self.n_members
        for fold in range(_N_FOLDS):
            searches.append(self._search(sample, sample.folds == (fold + 1) % _N_FOLDS, room, random))
            room -= len(searches[-1].members)
            if room < len(searches[-1].members) or sum(search.n_rounds for search in searches) >= _ENOUGH_ROUNDS:
                break
        return searches

    def _search(self, sample: "_Sample", is_check: np.ndarray, room: int, random: np.random.Generator) -> _Search:
        """At most `room` members, which may be none.

        Leaving a row out of the counts does not undo its say in the choice of features and cuts. So the rows of
        `is_check` have no say, and tell after which round to stop.
        """
        stack = Stack(sample.batch.labels, sample.weights * ~is_check, sample.prior)
        choosing = replace(sample.batch, weights=sample.batch.weights * ~is_check)
        proposer = Proposer(sample.schema, choosing, random)
        admitted: list[Proposal] = []
        members: list[FittedModel] = []
        least_loss, n_kept, n_idle = stack.loss_on(sample.weights * is_check), 0, 0
        for number in track(range(_MOST_ROUNDS), "Choosing triples", _MOST_ROUNDS):
            if n_idle == _MOST_IDLE_ROUNDS or len(members) == room or not len(proposer.usable):
                break
            chosen = self._round(
                sample, stack, proposer, room, screens=n_idle == 1 or number % _ROUNDS_PER_SCREENING == 0
            )
            n_idle += 1
            if chosen:
                built = [self._on_sample(sample, proposal) for proposal in chosen]
                stack.add(sample.evidence(chosen, built))
                admitted, members = admitted + chosen, members + built
                loss = stack.loss_on(sample.weights * is_check)
                if loss <= least_loss + (_LENIENCE if n_kept else 0.0):
                    n_kept = len(members)
                if loss < least_loss:
                    least_loss, n_idle = loss, 0
        return _Search(admitted[:n_kept], members[:n_kept], number)

    def _round(
        self, sample: "_Sample", stack: Stack, proposer: Proposer, room: int, *, screens: bool
    ) -> list[Proposal]:
        """The proposals that one round admits."""
        per_round = max(_PER_ROUND, math.ceil(self.n_members / _FULL_ROUNDS))
        proposer.look_at(stack.residuals())
        proposals = [proposer.grown() for _ in range(_PROPOSALS_PER_PLACE * per_round)]
        if screens:
            proposals += proposer.screened()
        # A triple's first two features compete with it, as the third may only thin its cells out.
        proposals += [proposal[:2] for proposal in proposals if len(proposal) == 3]
        candidates = np.array([sample.rough_evidence(proposal) for proposal in proposals])
        # The best of many proposals gains some nats by chance, and more among more features.
        chance = math.log(max(len(proposer.usable), 2))
        first_gain = min(sample.design_effect * (3 + 2 * chance), _FIRST_SHARE * stack.loss)
        if not len(stack.weights) and not stack.helpful(candidates, 1, first_gain):
            return []
        least_gain = min(sample.design_effect * chance, _LATER_SHARE * stack.loss)
        places = min(per_round, room - len(stack.weights))
        return [proposals[index] for index in stack.helpful(candidates, places, least_gain)]

    def _on_sample(self, sample: "_Sample", proposal: Proposal) -> FittedModel:
        own = _schema_of(sample.schema, proposal)
        rows = MemoryRows.of(_recoded(sample.schema, proposal, sample.batch), weighting=sample.weighting)
        return self._member(own, proposal, rows, self.selection)

    def _counted_on(
        self, rows: Rows, fine: Schema, proposals: Sequence[Proposal], members: Sequence[FittedModel]
    ) -> list[FittedModel]:
        """The same members from all the rows, which have the `fine` bins."""
        counted = rows.total(ManyTallies([_MemberTally(fine, proposal) for proposal in proposals])).parts
        recounted = []
        for proposal, member, counts in zip(proposals, members, counted, strict=True):
            # The user's function may ask for any table, so its choice on the sample stands.
            selection = member.decisions[0]["shape"] if callable(self.selection) else self.selection
            recounted.append(
                self._member(counts.schema, proposal, rows, selection, with_weighting(counts, rows.weighting))
            )
        return recounted

    def _member(
        self, own: Schema, proposal: Proposal, rows: Rows, selection: Selection, counts: Counts | None = None
    ) -> FittedModel:
        strengths = {feature.column.name: _ROWS_PER_STATE * feature.column.n_states for feature in proposal}
        prior = Prior(BackOff(strengths, USUAL_PER_STATE)) if self.prior is None else self.prior
        fitting = Fitting(own, rows, prior, self.estimate, counts, is_final=counts is not None)
        return AveragedLearner([_names(proposal)], selection).learn(fitting)


class _Sample:
    """The rows on which members are chosen and weighed. `weights` and `prior` include any class weights."""

    def __init__(self, schema: Schema, batch: Batch, rows: Rows, overall: Counts, seed: int) -> None:
        self.schema, self.batch, self.weighting = schema, batch, rows.weighting
        factors = prior_factors(overall)
        self.weights = batch.weights * factors[batch.labels]
        totals = overall.table() * factors
        self.prior = (totals + 1) / (totals + 1).sum()
        are_frequencies = rows.weighting is not None and rows.weighting.are_frequencies
        self._removed = np.minimum(batch.weights, 1.0) if are_frequencies else batch.weights
        self._own_weights = self._removed * factors[batch.labels]
        self._own_entries = batch.labels * len(batch) + np.arange(len(batch))
        self.folds = assign_folds(batch.labels, _N_FOLDS, np.random.default_rng(seed), groups=batch.groups).folds
        self._has_groups = batch.groups is not None
        # Rows of a group that share their class are worth fewer observations, and gain more by chance.
        self.design_effect = batch.weights.sum() / independent_weights(batch.labels, batch.weights, batch.groups).sum()
        self._evidence: dict[FittedModel, np.ndarray] = {}

    def evidence(self, proposals: Sequence[Proposal], members: Sequence[FittedModel]) -> np.ndarray:
        """(n_members, n_classes, n_rows), as the stack takes it."""
        for proposal, member in zip(proposals, members, strict=True):
            if member not in self._evidence:
                evidence = stacking_evidence(self.held_out(proposal, member), self.prior)
                self._evidence[member] = evidence.T.astype(np.float32, order="C")
        return np.array([self._evidence[member] for member in members])

    def stacked(self, evidence: np.ndarray) -> np.ndarray:
        """The weights (n_members,) that all the rows give to members with this `evidence`."""
        stack = Stack(self.batch.labels, self.weights, self.prior)
        if len(evidence):
            stack.add(evidence)
        return stack.weights

    def held_out(self, proposal: Proposal, member: FittedModel) -> np.ndarray:
        """A member's probabilities (n_rows, n_classes), each without the row's own counts, or those of its fold."""
        batch = _recoded(self.schema, proposal, self.batch)
        if self._has_groups:
            outputs = np.empty((len(batch), len(self.prior)))
            for fold in np.unique(self.folds):
                held, others = np.flatnonzero(self.folds == fold), np.flatnonzero(self.folds != fold)
                counts = with_weighting(recount(member.counts, batch.take(others)), self.weighting)
                outputs[held] = member.recounted(counts).proba(batch.encoded.take(held))
            return outputs
        # Rows of one cell, class and weight have the same answer, so one of them is scored.
        keys = cells_of(proposal, self.batch.encoded.codes)[0] * len(self.prior) + batch.labels
        kinds = pd.factorize(keys if np.ptp(self._removed) == 0 else np.arange(len(keys)))[0]
        examples = np.empty(kinds.max() + 1, dtype=np.intp)
        examples[kinds] = np.arange(len(kinds))
        scoring = HeldOutScoring(batch.encoded.take(examples), batch.labels[examples], self._removed[examples])
        return member.scores(scoring).probabilities.take(kinds, axis=0)

    def rough_evidence(self, proposal: Proposal) -> np.ndarray:
        """A quick stand-in for `evidence`, from the smoothed class proportions in each cell of the features' table."""
        cells, n_cells = cells_of(proposal, self.batch.encoded.codes)
        labels, n_classes = self.batch.labels, len(self.prior)
        n_folds = _N_FOLDS if self._has_groups else 1
        if self._has_groups:
            cells = cells * n_folds + self.folds
        keys = labels * (n_cells * n_folds) + cells
        table: np.ndarray = np.bincount(keys, self.weights, n_classes * n_cells * n_folds)
        table = table.reshape(n_classes, n_cells, n_folds)
        if self._has_groups:
            table = table.sum(axis=2, keepdims=True) - table
        smoothing = math.sqrt(n_classes) * self.prior
        table = table.reshape(n_classes, -1)
        evidence = np.log1p(table / smoothing[:, None]).astype(np.float32).take(cells, axis=1)
        if not self._has_groups:
            others = np.maximum(table.take(keys) - self._own_weights, 0)
            evidence.put(self._own_entries, np.log1p((others / smoothing[labels]).astype(np.float32)))
        return evidence


def _names(proposal: Proposal) -> tuple[str, ...]:
    return tuple(feature.column.name for feature in proposal)


def _schema_of(fine: Schema, proposal: Proposal) -> Schema:
    columns = list(fine.columns)
    for feature in proposal:
        columns[feature.position] = feature.column
    return replace(fine, columns=tuple(columns))


def _recoded(fine: Schema, proposal: Proposal, batch: Batch) -> Batch:
    return replace(batch, encoded=Coarsener(fine, _schema_of(fine, proposal), _names(proposal))(batch.encoded))


@dataclass(frozen=True)
class _MemberTally:
    """Counts a member's table in rows that have the `fine` bins."""

    fine: Schema
    proposal: Proposal

    def __call__(self, batches: Iterable[Batch]) -> Counts:
        tally = Tally(_schema_of(self.fine, self.proposal), [(), _names(self.proposal)])
        return tally(_recoded(self.fine, self.proposal, batch) for batch in batches)

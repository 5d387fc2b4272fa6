"""Scoring an ensemble on held-out rows at each amount of diversity that "auto" tries."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from bnens._basics.log_loss import LEAST_PROBABILITY, split_log_loss
from bnens._core.counts.counts import prior_factors
from bnens._core.data.folds import assign_folds
from bnens._core.data.schema import Schema, position_of
from bnens._core.learners.diverse.graphs import Parents
from bnens._core.learners.fitting import Fitting
from bnens._core.learners.forest.growth import UnitBatch, unit_order
from bnens._core.learners.search.climbing import ParentSet, rounded_gain
from bnens._core.learners.search.held_out import HeldOutScore
from bnens._core.learners.search.learner import search_sample
from bnens._core.nodes.combining import EVIDENCE, FunctionCombiner, Rule
from bnens.combiners import fit_combiner

_SAMPLE_ROWS, _SAMPLE_CELLS = 30_000, 50_000_000
# The rows that are scored, and the members' probabilities that are held for them at once.
_SCORED_ROWS, _MOST_OUTPUTS = 3000, 2_000_000
# The terms of the split are means, which need fewer rows than telling two ensembles apart does.
_SPLIT_ROWS = 1000
# The back-off strengths that a feature may have, in pseudo-rows for each of its states. A tie goes to the first.
_STRENGTHS = (1.0, 0.25, 8.0, 64.0, 1024.0)
_STRENGTH_ROWS = 10_000
# In nats. The same rows go on to score the path and to teach the rule. Gains that one or two confident mistakes can
# explain would fit the strengths to those rows, which would flatter the first graph and make the rule too sure.
_LEAST_GAIN = 6.0


class PathPoint(NamedTuple):
    """A row of ``path_``. The split is of the geometric mean on half the rows; `combined_loss` is the model's own."""

    structural_diversity: float
    bias: float
    variance: float
    diversity: float
    log_loss: float
    combined_loss: float


class PathScorer:
    """Scores ensembles on one sample of the training rows. Each row is left out of the counts with its whole group.

    Members share most of their tables, so each table's entries for the scored rows are computed once, and kept.
    """

    def __init__(self, fitting: Fitting, n_members: int, rule: Rule, seed: int) -> None:
        schema, self._random = fitting.schema, np.random.default_rng(seed)
        # Model averaging needs the members' joints, and only their class probabilities are held out.
        self._rule = "mean" if rule == EVIDENCE else rule
        batch = fitting.rows.sample(min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(schema.columns)), seed=0)
        sample = UnitBatch.of(batch, fitting.rows.weighting, self._random)
        sample = sample.take(unit_order(sample, self._random))
        n_scored = min(_SCORED_ROWS, max(100, _MOST_OUTPUTS // (n_members * len(schema.classes))))
        self._schema, self._class_weights = schema, prior_factors(fitting.counts)
        self._whole = HeldOutScore(schema, sample, fitting.prior, n_scored)
        self._halves = [
            HeldOutScore(schema, replace(sample, weights=weights), fitting.prior, min(n_scored, _SPLIT_ROWS))
            for weights in self._halved(sample)
        ]
        self._rule_halves = self._halved(self._whole.scored)

    def close(self) -> None:
        for score in (self._whole, *self._halves):
            score.close()

    def point(self, diversity: float, graphs: Sequence[Parents]) -> PathPoint:
        members = [_families(self._schema, graph) for graph in graphs]
        whole, *halves = (
            np.stack([score.probabilities(member, self._class_weights) for member in members], axis=1)
            for score in (self._whole, *self._halves)
        )
        rows = self._halves[0].scored
        weights = np.mean([half.scored.weights for half in self._halves], axis=0) * self._class_weights[rows.labels]
        return PathPoint(diversity, *split_log_loss(np.stack(halves), rows.labels, weights), self._combined_loss(whole))

    def _halved(self, rows: UnitBatch) -> np.ndarray:
        """(2, n_rows): each row's weight in each of two folds."""
        frequencies = rows.weights if rows.are_frequencies else None
        pieces = assign_folds(rows.labels, 2, self._random, groups=rows.groups, frequencies=frequencies)
        halves = np.zeros((2, len(rows)))
        halves[pieces.folds, pieces.rows] = pieces.weights if rows.are_frequencies else rows.weights
        return halves

    def _combined_loss(self, outputs: np.ndarray) -> float:
        """A trained rule learns on one half of the rows, and is scored on the other, both ways round."""
        rule, labels = self._rule, self._whole.scored.labels
        halves = self._rule_halves * self._class_weights[labels]
        total = 0.0
        for own, other in (halves, halves[::-1]):
            # One half is empty if all the rows are of one group.
            if not own.any():
                continue
            taught_weights = other if other.any() else own
            scored, taught = own > 0, taught_weights > 0
            if callable(rule):
                combined = FunctionCombiner(function=rule)(outputs[scored])
            else:
                combined = fit_combiner(rule, outputs[taught], labels[taught], taught_weights[taught])(outputs[scored])
            of_truth = combined[np.arange(len(combined)), labels[scored]]
            total -= own[scored] @ np.log(np.maximum(of_truth, LEAST_PROBABILITY))
        return total / halves.sum()


def chosen_strengths(fitting: Fitting, graph: Parents) -> dict[str, float]:
    """For each feature in turn, the back-off strength that gives this network the least leave-one-out log loss.

    Every member has every feature, so a high strength is what quiets one that only repeats the others.

    Each starts with the strength that is best for its table alone. Where the class is nearly certain, few rows have any
    loss in the whole network, so no one useless feature costs `_LEAST_GAIN` there, while together they cost far more.
    """
    schema = fitting.schema
    sample = UnitBatch.of(search_sample(fitting), fitting.rows.weighting, np.random.default_rng(0))
    choices = {
        child: [family._replace(strength=factor * max(schema.columns[child].n_states, 1)) for factor in _STRENGTHS]
        for child, family in _families(schema, graph).items()
    }
    with closing(HeldOutScore(schema, sample, fitting.prior, _STRENGTH_ROWS)) as score:

        def gains_of(child: int) -> list[float]:
            return [rounded_gain(score, {child: family}) for family in choices[child]]

        score.apply({child: own[np.argmax(gains_of(child))] for child, own in choices.items()})
        for child, own in [*choices.items()] * 2:
            gains = gains_of(child)
            if max(gains) > _LEAST_GAIN:
                score.apply({child: own[np.argmax(gains)]})
        return {schema.features[child]: cast(float, family.strength) for child, family in score.families.items()}


def _families(schema: Schema, graph: Parents) -> dict[int, ParentSet]:
    return {
        position_of(schema, child): ParentSet(tuple(position_of(schema, parent) for parent in parents))
        for child, parents in graph.items()
    }

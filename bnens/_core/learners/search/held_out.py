"""The leave-one-out log likelihood of the class, kept up to date as a search changes the network."""

import math
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import softmax

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Counts, present
from bnens._core.data.schema import Schema
from bnens._core.families.categorical.expert_tables import ExpertTable, feature_pseudo_counts
from bnens._core.families.categorical.posterior import class_posterior
from bnens._core.families.categorical.priors import (
    HALF_ROWS_PER_STATE,
    BackOff,
    TablePrior,
    back_off_strength,
    concentration,
    general_prior,
    own_tables,
)
from bnens._core.families.priors import Prior
from bnens._core.learners.forest.growth import Smoothing, UnitBatch, Units, smooth_held_out, unit_order
from bnens._core.learners.search.climbing import Changes, Families, ParentSet, changed

# What a feature or an arc must gain, in nats. The best of many useless ones gains a little by chance.
PRICE = 2.0
# The cells (classes x rows) of one factor, which bounds the rows that are scored, and of all the factors that are kept.
_FACTOR_CELLS = 500_000
_KEPT_CELLS = 20_000_000


class HeldOutScore:
    """The sum over a sample's rows of log P(class | features), each under the tables counted without its unit.

    Each selected feature and each arc costs `PRICE`. All features must be discrete. Where a row lacks a parent, the
    child's factor is that of the parents listed before it, which is far quicker than summing the parent out.

    A *unit* is what is left out together: a row, or its group. A *factor* is an array (n_classes, n_scored)
    of P(the row's value | class, the row's parents).
    """

    def __init__(self, schema: Schema, sample: UnitBatch, prior: Prior, most_scored: int = _FACTOR_CELLS) -> None:
        self.families: dict[int, ParentSet] = {}
        self._schema, self._prior = schema, prior
        n_classes = len(schema.classes)
        n_scored = min(len(sample), most_scored, _FACTOR_CELLS // n_classes)
        if n_scored < len(sample) and sample.groups is None:  # rows with groups are in a random order already
            sample = sample.take(unit_order(sample, np.random.default_rng(0)))
        self._codes, self._units = sample.encoded.codes, sample.units()
        self.scored = sample.take(slice(n_scored))
        self._ones = np.ones((n_classes, n_scored))
        self._no_context = np.zeros(len(sample), dtype=np.int32)
        self._log_joint = np.log(self._class_factor)
        self._posterior = softmax(self._log_joint, axis=0)
        self._factor = lru_cache(_KEPT_CELLS // self._ones.size)(self._compute_factor)

    def close(self) -> None:
        """Free the kept factors at once. Their cache refers back to this object, which would delay that."""
        self._factor.cache_clear()

    def gain(self, changes: Changes) -> float:
        if len(changes) == 1:
            ((child, family),) = changes.items()
            new, old = self._factor(child, family), self._factor(child, self.families.get(child))
            gains = np.log(_likelihood_ratios(self._posterior, new, old, self.scored.labels))
        else:
            gains = self._log_likelihoods(self._changed_log_joint(changes)) - self._log_likelihoods(self._log_joint)
        added = sum(_size(family) - _size(self.families.get(child)) for child, family in changes.items())
        return float(self._scored_weights @ gains) - PRICE * added

    def apply(self, changes: Changes) -> None:
        self._log_joint = self._changed_log_joint(changes)
        self._posterior = softmax(self._log_joint, axis=0)
        self.families = changed(self.families, changes)

    def probabilities(self, families: Families, class_weights: np.ndarray) -> np.ndarray:
        """(n_scored, n_classes): the held-out class probabilities of any network, whatever the current one is."""
        log_joint = np.log(self._class_factor * class_weights[:, None])
        for child, family in families.items():
            log_joint += np.log(self._factor(child, family))
        return softmax(log_joint, axis=0).T

    @cached_property
    def _scored_weights(self) -> np.ndarray:
        return self._units.independent(self._units.weights)[: len(self.scored)]

    def _changed_log_joint(self, changes: Changes) -> np.ndarray:
        log_joint = self._log_joint.copy()
        for child, family in changes.items():
            log_joint += np.log(self._factor(child, family) / self._factor(child, self.families.get(child)))
        return log_joint

    def _log_likelihoods(self, log_joint: np.ndarray) -> np.ndarray:
        shifted = log_joint - log_joint.max(axis=0)
        return shifted[self.scored.labels, np.arange(shifted.shape[1])] - np.log(np.exp(shifted).sum(axis=0))

    @cached_property
    def _class_factor(self) -> np.ndarray:
        """P(class) without each scored row's unit, but for a constant: (n_classes, n_scored)."""
        totals = np.bincount(self._units.labels, self._units.weights, len(self._ones))
        alpha = class_posterior(Counts(self._schema, {(): totals}), self._prior).alpha
        return self._units.class_totals(*self._ones.shape) + alpha[:, None]

    def _compute_factor(self, child: int, family: ParentSet | None) -> np.ndarray:
        """P(the row's value | class, its parents) without its unit. Ones if it is not selected."""
        if family is None:
            return self._ones
        columns = [self._schema.columns[feature] for feature in (*family.parents, child)]
        name, n_states = columns[-1].name, columns[-1].n_states
        coarser = self._factor(child, ParentSet(family.parents[:-1], family.strength)) if family.parents else self._ones
        counts = _empty_counts(math.prod(column.n_states for column in columns[:-1]), n_states, len(self._ones))
        tables = own_tables(self._prior).get(name, general_prior(self._prior))
        strength, per_state, center = 0.0, 0.0, np.full((1, self._ones.shape[1]), 1 / n_states)
        if isinstance(tables, ExpertTable):
            alpha = feature_pseudo_counts(tables, self._schema, tuple(own.name for own in columns), by_class=True)
            counts[:-1, 1:] = np.moveaxis(alpha.reshape(len(alpha), -1, n_states), 0, -1)
            counts[:, 0] = counts[:, 1:].sum(axis=1)
        elif isinstance(tables, BackOff):
            strength, per_state = family.strength or back_off_strength(tables, name), float(tables.per_state)
            center = coarser if family.parents else self._overall_shares(child, center)
        else:
            strength = self._pseudo_rows(tables, child, family)
        smoothing = Smoothing(strength, per_state, n_states, HALF_ROWS_PER_STATE * n_states)
        return self._smoothed(self._units, (*family.parents, child), counts, smoothing, center, coarser)

    def _overall_shares(self, child: int, uniform: np.ndarray) -> np.ndarray:
        """Where backing off ends: the Laplace-smoothed share of each row's value among the other units."""
        n_states = self._schema.columns[child].n_states
        one_class = self._units._replace(labels=np.zeros_like(self._units.labels))
        laplace = Smoothing(float(n_states), 0.0, n_states, 1.0)
        return self._smoothed(one_class, (child,), _empty_counts(1, n_states, 1), laplace, uniform, uniform)

    def _smoothed(
        self,
        units: Units,
        family: tuple[int, ...],
        counts: np.ndarray,
        smoothing: Smoothing,
        center: np.ndarray,
        coarser: np.ndarray,
    ) -> np.ndarray:
        """The factor of the last of `family`, drawn toward `center`. A row that lacks any of it keeps `coarser`."""
        *parents, child = family
        context = self._no_context
        for parent in parents:
            context = _extend_context(context, self._codes[parent], self._schema.columns[parent].n_states)
        contexts, cells = np.empty((2, len(context)), np.uint32)
        n_lacking = _locate(context, self._codes[child], counts.shape, contexts, cells)
        factor = np.empty_like(coarser)
        smooth_held_out(units, contexts, cells, smoothing, center, counts.ravel(), factor)
        return np.where(contexts[: factor.shape[1]] < counts[:-1].size, factor, coarser) if n_lacking else factor

    def _pseudo_rows(self, prior: TablePrior, child: int, family: ParentSet) -> float:
        """What a prior that treats all cells alike adds to one context."""
        columns = [self._schema.columns[feature] for feature in (*family.parents, child)]
        no_counts = np.broadcast_to(0.0, (len(self._ones), *(column.n_states + 1 for column in columns)))
        shape = present(no_counts).shape
        alpha = concentration(prior, no_counts, shape, columns[-1].name)
        return float(alpha.sum()) / math.prod(shape[:-1])


def _empty_counts(n_contexts: int, n_states: int, n_classes: int) -> np.ndarray:
    """Each context has its total before its states. One more context, last, takes the rows that lack a value."""
    return np.zeros((n_contexts + 1, 1 + n_states, n_classes))


def _size(family: ParentSet | None) -> int:
    """The arcs into a feature, the one from the class included."""
    return 0 if family is None else 1 + len(family.parents)


@kernel
def _extend_context(context: np.ndarray, codes: np.ndarray, n_states: int) -> np.ndarray:
    """Each row's joint state of some parents and one more, or -1 if it lacks any."""
    extended = np.empty_like(context)
    for row in range(len(context)):
        is_known = (context[row] >= 0) & (codes[row] < n_states)
        extended[row] = context[row] * n_states + codes[row] if is_known else -1
    return extended


@kernel
def _locate(
    context: np.ndarray, codes: np.ndarray, shape: tuple[int, int, int], contexts: np.ndarray, cells: np.ndarray
) -> int:
    """Where each row's context and cell start in `_empty_counts` of this `shape`. Returns how many rows lack one."""
    n_contexts, n_slots, n_classes = shape
    n_lacking = 0
    for row in range(len(context)):
        is_whole = (context[row] >= 0) & (codes[row] < n_slots - 1)
        contexts[row] = (context[row] if is_whole else n_contexts - 1) * n_slots * n_classes
        cells[row] = contexts[row] + (codes[row] * is_whole + 1) * n_classes
        n_lacking += not is_whole
    return n_lacking


@kernel
def _likelihood_ratios(posterior: np.ndarray, new: np.ndarray, old: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """By what each row's probability of its own class is multiplied when the factor `new` replaces `old`.

    With r = new / old, that is r[label] / (the sum over the classes of posterior * r).
    """
    ratios = np.zeros(len(labels))
    for label in range(len(posterior)):
        for row in range(len(labels)):
            ratios[row] += posterior[label, row] * new[label, row] / old[label, row]
    for row in range(len(labels)):
        ratios[row] = new[labels[row], row] / (old[labels[row], row] * ratios[row])
    return ratios

"""The leave-one-out log likelihood of the class, kept up to date as a search changes the network."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import softmax

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import present
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema
from bnens._core.learners.forest.screening import one_observation
from bnens._core.learners.search.moves import Changes, Family, changed
from bnens._core.parameters.priors import BackOff, Prior, back_off_strength, concentration

# What a feature or an arc must gain, in nats. The best of many useless ones gains a little by chance.
PRICE = 2.0
# The cells (classes x rows) of one factor, which bounds the rows that are scored, and of all the factors that are kept.
_FACTOR_CELLS = 500_000
_KEPT_CELLS = 20_000_000


class HeldOutScore:
    """The sum over a sample's rows of log P(class | features), each under the tables counted without that row.

    Each selected feature and each arc costs `PRICE`. All features must be discrete. Where a row lacks a parent, the
    child's factor is that of the parents listed before it, which is far quicker than summing the parent out.

    A factor is an array (n_classes, n_scored) of P(the row's value | class, the row's parents).

    Parameters
    ----------
    removes_whole_rows : whether a row's whole weight is left out. Otherwise a frequency loses one observation
    """

    def __init__(self, schema: Schema, sample: Batch, prior: Prior, *, removes_whole_rows: bool = False) -> None:
        self.families: dict[int, Family] = {}
        self._schema, self._prior = schema, prior
        n_classes = len(schema.classes)
        n_scored = min(len(sample), _FACTOR_CELLS // n_classes)
        if n_scored < len(sample):
            sample = sample.take(np.random.default_rng(0).permutation(len(sample)))
        self._codes, self._labels, self._weights = sample.encoded.codes, sample.labels, sample.weights
        self._scored_labels, self._scored_weights = sample.labels[:n_scored], sample.weights[:n_scored]
        self._removed = (sample.weights if removes_whole_rows else one_observation(sample.weights))[:n_scored]
        self._ones = np.ones((n_classes, n_scored))
        self._no_context = np.zeros(len(sample), dtype=np.int32)
        self._log_joint = np.log(self._class_factor())
        self._posterior = softmax(self._log_joint, axis=0)
        self._factor = lru_cache(_KEPT_CELLS // self._ones.size)(self._compute_factor)

    def close(self) -> None:
        """Free the kept factors at once. Their cache refers back to this object, which would delay that."""
        self._factor.cache_clear()

    def gain(self, changes: Changes) -> float:
        if len(changes) == 1:
            ((child, family),) = changes.items()
            new, old = self._factor(child, family), self._factor(child, self.families.get(child))
            gains = np.log(_likelihood_ratios(self._posterior, new, old, self._scored_labels))
        else:
            gains = self._log_likelihoods(self._changed_log_joint(changes)) - self._log_likelihoods(self._log_joint)
        added = sum(_size(family) - _size(self.families.get(child)) for child, family in changes.items())
        return float(self._scored_weights @ gains) - PRICE * added

    def apply(self, changes: Changes) -> None:
        self._log_joint = self._changed_log_joint(changes)
        self._posterior = softmax(self._log_joint, axis=0)
        self.families = changed(self.families, changes)

    def _changed_log_joint(self, changes: Changes) -> np.ndarray:
        log_joint = self._log_joint.copy()
        for child, family in changes.items():
            log_joint += np.log(self._factor(child, family) / self._factor(child, self.families.get(child)))
        return log_joint

    def _log_likelihoods(self, log_joint: np.ndarray) -> np.ndarray:
        shifted = log_joint - log_joint.max(axis=0)
        return shifted[self._scored_labels, np.arange(shifted.shape[1])] - np.log(np.exp(shifted).sum(axis=0))

    def _class_factor(self) -> np.ndarray:
        totals = np.bincount(self._labels, self._weights, len(self._ones))
        smoothed = totals + concentration(self._prior.classes or self._prior.tables, totals, totals.shape)
        is_own_class = self._scored_labels == np.arange(len(totals))[:, None]
        return smoothed[:, None] - is_own_class * self._removed

    def _compute_factor(self, child: int, family: Family | None) -> np.ndarray:
        if family is None:
            return self._ones
        column = self._schema.columns[child]
        context, n_contexts = self._contexts(family.parents)
        coarser = self._factor(child, Family(family.parents[:-1], family.strength)) if family.parents else self._ones
        tables = self._prior.tables
        if isinstance(tables, BackOff):
            strength = family.strength or back_off_strength(tables, column.name)
            center = coarser if family.parents else self._overall_shares(child)
        else:
            strength = self._pseudo_rows(child, family)
            center = self._ones / column.n_states
        counts = np.zeros((len(self._ones), n_contexts, column.n_states + 1))
        _count(context, self._codes[child], self._labels, self._weights, counts)
        return _held_out_factor(
            counts, context, self._codes[child], self._labels, self._removed, strength, center, coarser
        )

    def _contexts(self, parents: tuple[int, ...]) -> tuple[np.ndarray, int]:
        """Each row's joint state of the parents, or -1 if it lacks one; and the number of joint states."""
        context, n_contexts = self._no_context, 1
        for parent in parents:
            n_states = self._schema.columns[parent].n_states
            context = _extend_context(context, self._codes[parent], n_states)
            n_contexts *= n_states
        return context, n_contexts

    def _overall_shares(self, child: int) -> np.ndarray:
        """Where backing off ends: the Laplace-smoothed share of each row's value among the other rows."""
        n_states, codes = self._schema.columns[child].n_states, self._codes[child]
        counts = np.bincount(codes, self._weights, n_states + 1)
        own = counts[codes[: len(self._removed)]]
        others = np.maximum(counts[:n_states].sum() - self._removed, 0)
        return self._ones * ((own - self._removed + 1) / (others + n_states))

    def _pseudo_rows(self, child: int, family: Family) -> float:
        """What a prior that treats all cells alike adds to one context."""
        columns = [self._schema.columns[feature] for feature in (*family.parents, child)]
        no_counts = np.broadcast_to(0.0, (len(self._ones), *(column.n_states + 1 for column in columns)))
        shape = present(no_counts).shape
        alpha = concentration(self._prior.tables, no_counts, shape, columns[-1].name)
        return float(alpha.sum()) / math.prod(shape[:-1])


def _size(family: Family | None) -> int:
    """The arcs into a feature, the one from the class included."""
    return 0 if family is None else 1 + len(family.parents)


@kernel
def _extend_context(context: np.ndarray, codes: np.ndarray, n_states: int) -> np.ndarray:
    extended = np.empty_like(context)
    for row in range(len(context)):
        is_known = (context[row] >= 0) & (codes[row] < n_states)
        extended[row] = context[row] * n_states + codes[row] if is_known else -1
    return extended


@kernel
def _count(context: np.ndarray, codes: np.ndarray, labels: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    """Fill counts[class, context, state] from the rows that have the family. The last slot gets the context's total."""
    n_states = counts.shape[2] - 1
    for row in range(len(labels)):
        if context[row] >= 0 and codes[row] < n_states:
            counts[labels[row], context[row], codes[row]] += weights[row]
            counts[labels[row], context[row], n_states] += weights[row]


@kernel
def _held_out_factor(
    counts: np.ndarray,
    context: np.ndarray,
    codes: np.ndarray,
    labels: np.ndarray,
    removed: np.ndarray,
    strength: float,
    center: np.ndarray,
    coarser: np.ndarray,
) -> np.ndarray:
    """Each row's share of its context without its own weight, drawn toward `center` by `strength` pseudo-rows.

    `counts` is as `_count` fills it. A row that lacks part of the family keeps its factor in `coarser`.
    """
    n_states = counts.shape[2] - 1
    factor = np.empty_like(coarser)
    for label in range(factor.shape[0]):
        table = counts[label]
        for row in range(factor.shape[1]):
            if context[row] < 0 or codes[row] == n_states:
                factor[label, row] = coarser[label, row]
                continue
            taken = removed[row] * (labels[row] == label)
            count = table[context[row], codes[row]] - taken
            total = table[context[row], n_states] - taken
            factor[label, row] = (count + strength * center[label, row]) / (total + strength)
    return factor


@kernel
def _likelihood_ratios(posterior: np.ndarray, new: np.ndarray, old: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """By what each row's probability of its own class is multiplied when the factor `new` replaces `old`."""
    ratios = np.zeros(len(labels))
    for label in range(len(posterior)):
        for row in range(len(labels)):
            ratios[row] += posterior[label, row] * new[label, row] / old[label, row]
    for row in range(len(labels)):
        ratios[row] = new[labels[row], row] / (old[labels[row], row] * ratios[row])
    return ratios

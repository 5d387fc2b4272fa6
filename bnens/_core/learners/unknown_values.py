"""What a sum of potentials adds for an unknown value, so that its answers stay right on average.

Each table sums an unknown value out by itself, which gives about the mean log odds. Those are not the log odds of the
mean probability, so with nothing given a rare class would get far too little.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bnens._core.data.encoding import Batch
from bnens._core.data.sampling import sample_keeping_rare_classes
from bnens._core.data.schema import unknown_rows
from bnens._core.networks.scores import WithoutEach, normalize
from bnens._core.nodes.leaves import Potentials
from bnens._core.nodes.node import Node
from bnens._core.nodes.scoring import Scoring

# The rows that are examined: about so many, while rows times classes times features stay under the last figure.
_LEAST_ROWS, _USUAL_ROWS, _MOST_SCORES = 20, 1000, 2_000_000
_NEWTON_STEPS = 8


class Examined(NamedTuple):
    """A node's log potentials on some of its training rows, with each feature unknown in turn.

    Attributes
    ----------
    weights : (n_rows,), under which those rows have the classes' `totals` (n_classes,)
    with_nothing : (n_classes,), the log potentials of a row in which every feature is unknown
    """

    answers: WithoutEach
    weights: np.ndarray
    totals: np.ndarray
    with_nothing: np.ndarray

    @classmethod
    def of(cls, node: Node, sample: Batch) -> "Examined":
        n_classes = len(node.schema.classes)
        n_rows = np.clip(_MOST_SCORES // (n_classes * max(len(node.used_features), 1)), _LEAST_ROWS, _USUAL_ROWS)
        rows = sample.take(sample_keeping_rare_classes(sample.labels, int(n_rows), seed=0))
        # Half a row keeps a class that the sample lacks from dividing by zero.
        totals, taken = (np.bincount(own.labels, own.weights, n_classes) + 0.5 for own in (sample, rows))
        with_nothing = node.scores(Scoring(unknown_rows(node.schema, 1))).logs[0]
        return cls(node.without_each(rows.encoded), rows.weights * (totals / taken)[rows.labels], totals, with_nothing)


def with_unknown_values(whole: Potentials, examined: Examined) -> Potentials:
    """The examined node's leaf `whole`, changed so that a row with nothing given gets the base rate.

    Each feature with a table of its own gets the potentials that keep the mean probabilities when it alone is unknown.
    What these together still lack of the base rate is shared among them by the variance of their effects.
    """
    features, (known, hidden) = examined.answers.features, examined.answers.logs()
    weights, wanted = examined.weights, examined.weights @ softmax(known, axis=1)
    own_table = {table.features[0]: index for index, table in enumerate(whole.tables) if len(table.features) == 1}
    positions = [position for position, name in enumerate(features) if name in own_table]
    shifts = np.array([_best_constant(hidden[position], wanted, weights) for position in positions]).reshape(
        -1, len(wanted)
    )
    variances = (known - hidden[positions]).var(axis=2) @ weights
    lacking = np.log(examined.totals) - examined.with_nothing - shifts.sum(axis=0)
    shifts += np.outer(variances / max(variances.sum(), 1e-12), lacking)
    tables = list(whole.tables)
    for position, shift in zip(positions, shifts, strict=True):
        table = tables[own_table[features[position]]]
        unknown = table.with_unobserved_states()[:, -1] + shift
        tables[own_table[features[position]]] = replace(table, unknown=unknown - unknown.mean())
    return replace(whole, tables=tuple(tables))


def _best_constant(scores: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What to add to the `scores` (n_rows, n_classes) for their probabilities to have the `wanted` weighted sums."""
    constant = np.zeros(scores.shape[1])
    probabilities = normalize(scores, np.ones(len(constant)))
    squares = probabilities**2
    for _ in range(_NEWTON_STEPS):
        # With the constant, a row's probabilities are these times `factors`, over its entry of `totals`.
        factors = np.exp(constant)
        totals = probabilities @ factors
        sums = factors * ((weights / totals) @ probabilities)
        curvatures = np.maximum(sums - factors**2 * ((weights / totals**2) @ squares), 0)
        # Every class steps at once, so half a step each is a whole one in the log odds of two.
        constant += np.clip((wanted - sums) / (2 * curvatures + 1e-9), -1, 1)
    return constant

"""Choosing the back-off strength of a category with many levels.

The default strength spreads two pseudo-rows over all the levels. Among thousands of levels that is no smoothing at
all, and a level seen a few times, in one class by chance, would decide the answer.
"""

import numpy as np

from bnens._core.families.priors import DEFAULT_STRENGTH
from bnens._core.learners.forest.growth import Sample, held_out_factors, held_out_prior

# A category with no more levels than this keeps the default strength.
FEW_LEVELS = 30
# The strongest prior that is tried, in pseudo-rows for each level.
_MOST_PER_LEVEL = 64
# The log likelihood that another strength must gain over the default: in all, and for each row.
_LEAST_GAIN = 2.0
_LEAST_GAIN_PER_ROW = 0.001


def choose_strength(sample: Sample, n_classes: int, n_scored: int) -> float:
    """The strength under which the sample's only feature best predicts the class of a row that is left out."""
    n_levels = int(sample.sizes[0])
    strengths = [DEFAULT_STRENGTH]
    while strengths[-1] < _MOST_PER_LEVEL * n_levels:
        strengths.append(2 * strengths[-1])

    prior = held_out_prior(sample.units, n_classes, n_scored)
    scratch = np.zeros((n_levels + 1) * n_classes)
    factors = np.empty((1, n_classes, n_scored))
    labels, weights = sample.units.labels[:n_scored], sample.units.weights[:n_scored]
    log_likelihoods = []
    for strength in strengths:
        held_out_factors(sample, np.array([0]), strength, scratch, factors)
        joint = prior * factors[0]
        right = joint[labels, np.arange(n_scored)] / joint.sum(axis=0)
        log_likelihoods.append(weights @ np.log(right))

    best = int(np.argmax(log_likelihoods))
    gain = log_likelihoods[best] - log_likelihoods[0]
    if gain < max(_LEAST_GAIN, _LEAST_GAIN_PER_ROW * weights.sum()):
        return DEFAULT_STRENGTH
    return strengths[best]

"""Expectation maximization over unlabeled rows, for a network whose structure is fixed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from bnens._core.counts.counts import stored_keys, weighting_of, with_origin, with_weighting
from bnens._core.data.encoding import Batch
from bnens._core.families.registry import Tally, by_family
from bnens._core.networks.kinds import CountedNetwork


def em_steps(network: CountedNetwork, labeled: Batch, unlabeled: Batch) -> Iterator[tuple[CountedNetwork, float]]:
    """From a network fitted on `labeled`: each next network, and its log likelihood plus log prior."""
    # Unlabeled rows are shared out by the classes' own evidence. Class weights apply to the result only.
    weighting = weighting_of(network.counts)
    labeled_counts = with_weighting(network.counts, None)
    # EM climbs the posterior of one set of parameters, so a predictive model takes its steps at the mean.
    estimate = network.estimate
    network = replace(network, counts=labeled_counts, estimate="map" if estimate == "map" else "mean")
    for family, names in by_family(network.schema, network.structure.features).items():
        network = replace(network, prior=family.pinned_prior(labeled_counts, network.prior, names))
    tally = Tally(network.schema, stored_keys(labeled_counts))
    while True:
        probabilities = network.proba(unlabeled.encoded) if len(unlabeled) else np.empty((0, 0))
        # Each unlabeled row is counted once in every class, weighted by its probability of that class.
        expected = tally(
            Batch(unlabeled.encoded, np.full_like(unlabeled.labels, k), unlabeled.weights * of_class)
            for k, of_class in enumerate(probabilities.T)
        )
        counts = with_origin(labeled_counts + expected, "expected" if len(unlabeled) else "rows")
        network = replace(network, counts=counts)
        yield (
            replace(network, counts=with_weighting(counts, weighting), estimate=estimate),
            _objective(network, labeled, unlabeled),
        )


def _objective(network: CountedNetwork, labeled: Batch, unlabeled: Batch) -> float:
    joint = network.log_joint
    total = labeled.weights @ joint(labeled.encoded)[np.arange(len(labeled)), labeled.labels]
    if len(unlabeled):
        total += unlabeled.weights @ logsumexp(joint(unlabeled.encoded), axis=1)
    return float(total + sum(part.log_penalty(network.estimate) for part in network.posteriors().values()))

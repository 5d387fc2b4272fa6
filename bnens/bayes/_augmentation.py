"""The posterior of a network that was fitted by EM, by Tanner and Wong's data augmentation.

It is a Gibbs sampler. Each *sweep* draws the missing values given the parameters, and then the parameters given the
completed rows, which is conjugate again.
"""

import numpy as np

from bnens._basics.hooks import track
from bnens._core.counts.counts import expected_of, origin_of, weighting_of, with_weighting
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import MemoryRows
from bnens._core.families.parameters import Conditional, Draws, Parameters, arrays_of, map_arrays, take_draws
from bnens._core.learners.expectation import EM
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.nodes.model import FittedModel

# A sweep costs about (rows + _ROWS_OF_OVERHEAD) * variables. Small problems get two sweeps for each draw. Larger ones
# get as many as fit in `_WORK`, which is some seconds, and take several draws of the parameters from each.
_WORK, _ROWS_OF_OVERHEAD, _FEWEST_SWEEPS = 60_000_000, 4000, 200
# A chain starts at EM's estimate, so it needs only to spread out. It first takes this share more sweeps.
_WARM_UP = 0.2


def augmentable_network(fitted: FittedModel) -> CountedNetwork | None:
    """The model's one network, if EM fitted it to labeled rows."""
    network = fitted.networks[0]
    if len(fitted.networks) > 1 or not isinstance(network, CountedNetwork):
        return None
    return network if expected_of(network.counts) and origin_of(network.counts) == "rows" else None


def augmented_draws(
    network: CountedNetwork, train: Batch, draws: int, chains: int, random: np.random.Generator
) -> Draws:
    """`draws` draws from each chain, one chain after the other. `train` has the rows that the network counted."""
    em, target, weighting = EM(network, MemoryRows.of(train)), network.target, weighting_of(network.counts)
    affordable = _WORK // ((len(train) + _ROWS_OF_OVERHEAD) * (len(network.structure.features) + 1))
    n_sweeps = min(2 * draws, max(affordable, _FEWEST_SWEEPS) // chains + 1)
    n_warm_up = max(10, int(_WARM_UP * n_sweeps))
    ends = np.linspace(0, draws, n_sweeps + 1).round().astype(int)
    result: dict[str, Conditional] = {}
    sweeps = [(chain, sweep) for chain in range(chains) for sweep in range(-n_warm_up, n_sweeps)]
    for chain, sweep in track(sweeps, "Drawing", len(sweeps)):
        if sweep == -n_warm_up:
            parameters = network.recounted(with_weighting(network.counts, None)).parameters
        completed = em.drawn(parameters, random)
        start, stop = chain * draws + ends[sweep : sweep + 2] if sweep >= 0 else (0, 0)
        size = max(1, stop - start)
        drawn = {name: posterior.draw(size, random) for name, posterior in completed.completed_posteriors().items()}
        parameters = Parameters.of_draws(target, take_draws(drawn, slice(1)))
        if weighting is not None:  # class weights are for the result, and have no say in the missing values
            weighted = completed.recounted(with_weighting(completed.counts, weighting))
            drawn[target] = weighted.class_posterior().draw(size, random)
        for name in () if result else drawn:
            result[name] = map_arrays(lambda array: np.empty((chains * draws, *array.shape[1:])), drawn[name])
        for whole, array in zip(arrays_of(result), arrays_of(drawn), strict=True):
            whole[start:stop] = array[: stop - start]
    return result

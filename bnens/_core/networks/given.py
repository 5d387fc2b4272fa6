"""Networks whose tables are not counted: imported ones, and those fitted to the class."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.special import softmax

from bnens._basics.entropy import table_interaction
from bnens._core.counts.counts import Counts
from bnens._core.counts.information import conditional_information
from bnens._core.data.schema import Schema, feature_cells, unknown_rows
from bnens._core.families.posteriors import Parameters
from bnens._core.families.priors import Prior
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.structure import Structure
from bnens.exceptions import ParameterError


class GivenNetwork(FittedNetwork):
    """A discrete network with these very `parameters`. It saw no rows, so its counts are empty."""

    def __init__(self, schema: Schema, structure: Structure, parameters: Parameters) -> None:
        self.structure, self.counts, self._parameters = structure, Counts(schema), parameters
        self.prior, self.estimate = Prior(), "map"

    @property
    def parameters(self) -> Parameters:
        return self._parameters

    def relevance(self, feature: str) -> float:
        return max(0.0, table_interaction(self._marginal([feature])))

    def arc_information(self, parent: str, child: str) -> float:
        return conditional_information(self._marginal([parent, child]))

    def _marginal(self, features: Sequence[str]) -> np.ndarray:
        """P(class, features), with every other feature summed out: (n_classes, *states)."""
        shape = [self.schema[name].n_states for name in features]
        combinations = np.array(list(product(*map(range, shape))))
        rows = unknown_rows(self.schema, len(combinations))
        for name, states in zip(features, combinations.T, strict=True):
            feature_cells(self.schema, rows, name)[:] = states
        return np.exp(self.log_joint(rows)).T.reshape(-1, *shape)


def fully_connected(features: Sequence[str]) -> Structure:
    """Each feature has all the earlier ones as parents."""
    return Structure({name: features[:position] for position, name in enumerate(features)})


class ClassFittedNetwork(GivenNetwork):
    """The fully connected network over a few features whose class posterior is a given table of log potentials.

    Its joint is P(features) * softmax(potentials), so a hidden feature sums out as in any other network.

    Parameters
    ----------
    log_potentials : (n_classes, *states), with an axis for each of `features`
    cell_weights : (*states), positive and in proportion to P(features)
    """

    def __init__(
        self, schema: Schema, features: Sequence[str], log_potentials: np.ndarray, cell_weights: np.ndarray
    ) -> None:
        joint = softmax(log_potentials, axis=0) * cell_weights / cell_weights.sum()
        tables = {}
        for name in reversed(features):  # the chain rule, from the last feature back
            margin = joint.sum(axis=-1)
            uniform = np.full(joint.shape, 1 / joint.shape[-1])
            tables[name] = np.divide(joint, margin[..., None], out=uniform, where=margin[..., None] > 0)
            joint = margin
        parameters = Parameters(joint, {name: tables[name] for name in features}, {})
        super().__init__(schema, fully_connected(features), parameters)

    def check_posterior(self) -> None:
        raise ParameterError("This network's tables were fitted to the class, not counted, so it has no posterior.")

"""A class's Gaussian features as pgmpy networks, one for each combination of the states of their discrete parents."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from bnens._basics.arguments import listing
from bnens._basics.labels import Label
from bnens._core.counts.counts import key_of, split_kinds
from bnens._core.networks.network import FittedNetwork


class GaussianNetworks(Mapping[tuple[Label, ...], Any]):
    """Maps a tuple of states to a `LinearGaussianBayesianNetwork`, which is built when it is asked for.

    Attributes
    ----------
    parents : the discrete features whose states make a key, in the table's order
    """

    def __init__(self, network: FittedNetwork, class_position: int) -> None:
        self._network, self._class_position = network, class_position
        regressions = network.parameters.regressions
        parents = {parent for parent, child in network.structure.arcs if child in regressions}
        self.parents = key_of(network.schema, parents - regressions.keys())
        self._states = [network.schema[name].states for name in self.parents]

    def __getitem__(self, states: tuple[Label, ...]) -> Any:
        from pgmpy.factors.continuous import LinearGaussianCPD
        from pgmpy.models import LinearGaussianBayesianNetwork

        codes = self._codes(states)
        result = LinearGaussianBayesianNetwork()
        for name, (intercepts, slopes, variances) in self._network.parameters.regressions.items():
            discrete, gaussian = split_kinds(self._network.schema, self._network.structure.parents[name])
            context = (self._class_position, *(codes[parent] for parent in discrete))
            coefficients = [intercepts[context], *slopes[context]]
            result.add_node(name)
            result.add_edges_from([(parent, name) for parent in gaussian])
            result.add_cpds(LinearGaussianCPD(name, coefficients, math.sqrt(variances[context]), list(gaussian)))
        return result

    def _codes(self, states: tuple[Label, ...]) -> dict[str, int]:
        if not isinstance(states, tuple) or len(states) != len(self.parents):
            raise KeyError(f"A key is a tuple with a state of each of {listing(self.parents)}, not {states!r}.")
        codes = {}
        for name, known, state in zip(self.parents, self._states, states, strict=True):
            if state not in known:
                raise KeyError(f"{name!r} has no state {state!r}. It has {listing(known)}.")
            codes[name] = known.index(state)
        return codes

    def __iter__(self) -> Iterator[tuple[Label, ...]]:
        return product(*self._states)

    def __len__(self) -> int:
        return math.prod(map(len, self._states))

    def __repr__(self) -> str:
        return f"<Gaussian networks by the states of {listing(self.parents)}>"

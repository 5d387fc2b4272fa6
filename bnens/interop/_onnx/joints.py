"""The log joints of Bayesian networks, with missing values summed out.

Every row first gets the sum of its tables' entries and of its regressions' log densities. That is NaN if an observed
variable lacks a parent. Only those *cases*, each a network and a row, go on to `elimination.py`.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bnens._core.families.words.posterior import log_rates
from bnens.interop._onnx.elimination import Elimination, TreeSums
from bnens.interop._onnx.inputs import NOTHING, Block
from bnens.interop._onnx.lookups import pack_members, side_by_side, total
from bnens.interop._onnx.networks import Graph, Network, by_part
from bnens.interop._onnx.tensors import (
    WORKING_CELLS,
    Tensor,
    flagged,
    loop,
    maximum,
    patched,
    take,
    where,
)


def log_joints(block: Block, networks: Sequence[Network], *, sum_out: bool = True) -> Tensor:
    """(n_networks, n_rows, width). Without `sum_out`, the factors of a missing parent drop."""
    width = networks[0].width
    packed = pack_members([network.tables(np.nan if sum_out else 0.0) for network in networks], width)
    logs = total(block, packed, len(networks))
    if any(network.gaussians for network in networks):
        logs += _log_densities(block, networks)
    alike: dict[Graph | None, list[int]] = defaultdict(list)
    for position, network in enumerate(networks):
        if sum_out and any((*network.graph.parents, network.graph.class_parents)):
            alike[None if network.graph.is_tree else network.graph].append(position)

    def mend(_: Tensor, lines: Tensor) -> list[Tensor]:
        is_open = take(lines, 0, axis=1).is_nan().reshape(len(networks), -1)
        for graph, positions in alike.items():
            sums = (TreeSums if graph is None else Elimination)(block, networks, positions, packed)
            cases = flagged(is_open & np.isin(np.arange(len(networks)), positions)[:, None])
            at_once = Tensor("Div", float(WORKING_CELLS), sums.most_terms(cases)).as_index()
            lines = patched(lines, cases, maximum(at_once, 1), sums.logs)
        return [lines]

    if alike:
        is_needed = logs.reshape(-1).sum(0).is_nan().as_index()
        logs = loop(is_needed, [logs.reshape(-1, width)], mend)[0].reshape(len(networks), -1, width)
    if networks[0].words:
        rates = np.array([log_rates(own.parameters.densities[own.words[0]].rates).T for own in networks])
        logs += block.counts(rates.shape[1]) @ rates
    return logs


def _log_densities(block: Block, networks: Sequence[Network]) -> Tensor:
    """The sum over the observed Gaussian features, which is NaN if one of those lacks a parent."""
    width = networks[0].width
    size = max(len(network.numbers_of(name)) for network in networks for name in network.gaussians)
    tables, features = [], []
    for network in networks:
        names = [network.numbers_of(name) for name in network.gaussians]
        tables.append([network.regression(own[0], range(len(own)), size, np.nan) for own in names])
        features.append([[network.features[name] for name in own] for own in names])
    packed = pack_members(tables, (size + 2) * width)
    numbers = block.numbers(side_by_side(side_by_side(features, []), NOTHING, size))
    numbers = numbers.reshape(size, len(packed.tables), -1, 1)
    lines = take(by_part(packed, width), packed.positions(block), axis=1)
    residuals = (lines.slice(0, size) * numbers).sum(0) + take(lines, size)
    logs = where(take(numbers, 0).is_nan(), 0.0, take(lines, size + 1) - residuals * residuals * 0.5)
    return logs.reshape(len(packed.tables) // len(networks), len(networks), -1, width).sum(0)

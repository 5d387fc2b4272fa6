"""The leaves of the forest and of the boosted forest: back-off tries, Gaussian mixtures and split tables.

Each function follows the kernel of its leaf, whose module has the formula, and scores all the given leaves at once.
"""

import math
from collections.abc import Sequence

import numpy as np

from bnens._core.learners.boosting.leaf import SplitLeaf
from bnens._core.learners.boosting.split_tables import MOST_SPLITS, split_bits
from bnens._core.learners.forest.leaf import SparseNetwork
from bnens._core.learners.mixtures.leaf import MixtureLeaf
from bnens.interop._onnx.inputs import NOTHING, Block, Feature, Sources
from bnens.interop._onnx.lookups import Packed, Table, check_size, side_by_side
from bnens.interop._onnx.tensors import (
    LOG_ZERO,
    WORKING_CELLS,
    Tensor,
    as_tensor,
    concatenate,
    entries,
    flagged,
    log_sum,
    loop,
    maximum,
    missing_positions,
    patched,
    softmax,
    take,
    where,
)


def back_off_logs(block: Block, networks: Sequence[tuple[SparseNetwork, Sources]]) -> Tensor:
    """(n_networks, n_rows, n_classes). All the tries are walked together, one parent at a step.

    A row that leaves its trie goes on through a node of zeros, whose step changes nothing.
    """
    priors = np.log([network.class_probabilities for network, _ in networks])[:, None]
    found = [
        (owner, [Feature(sources[name], network.schema[name]) for name in family], trie, counts)
        for owner, (network, sources) in enumerate(networks)
        for family, trie, counts in network.back_off.tries()
    ]
    if not found:
        return block.codes([NOTHING]).as_double().unsqueeze(2) + priors
    found.sort(key=lambda own: -len(own[1]))  # so that those which go on to a depth are the first
    owners, families, tries, counts = zip(*found, strict=True)
    check_size(sum(own.size for own in counts))
    block.holds(len(tries) * priors.shape[-1])

    def per_trie(values: Sequence[float] | np.ndarray) -> np.ndarray:
        return np.array(values)[:, None]

    # Links and vectors count from their trie's start. The zeros before the first trie are the node that leads nowhere.
    gap = 2 * max(int(trie.sizes.max()) for trie in tries) + 3
    links = as_tensor(np.concatenate([np.zeros(gap, dtype=np.int64), *(trie.links for trie in tries)]))
    roots = per_trie(np.cumsum([gap, *(len(trie.links) for trie in tries)])[:-1])
    first_vectors = per_trie(np.cumsum([0, *map(len, counts)])[:-1])
    sizes, strengths = per_trie([trie.sizes[0] for trie in tries]), per_trie([trie.strength for trie in tries])
    # What the formula takes from each vector as N, which a runtime works out once.
    vectors, owner = as_tensor(np.concatenate(counts)), np.repeat(np.arange(len(tries)), list(map(len, counts)))
    added = vectors * np.concatenate([trie.floors for trie in tries])[:, None]
    divisors = vectors + added * take(sizes * 1.0, owner) + take(strengths, owner)

    states = block.codes([family[0] for family in families])
    base = entries(np.concatenate([np.append(trie.base, 0.0) for trie in tries]), states + _starts(sizes + 1))
    has_factor = base > 0.0
    nodes, factors = where(has_factor, roots, 0), where(has_factor, base, 1.0).unsqueeze(2)
    finished = []
    for depth in range(len(families[0])):
        n_deep = sum(len(family) > depth for family in families)
        if depth > 0:
            finished.append(factors.slice(n_deep))
            nodes, states, factors = (own.slice(0, n_deep) for own in (nodes, states, factors))
            parents = block.codes([family[depth] for family in families[:n_deep]])
            is_known = parents < per_trie([trie.sizes[depth] for trie in tries[:n_deep]])
            branches = entries(links, where(is_known, nodes + parents + (1 + sizes[:n_deep]), 0))
            nodes = where(branches > 0, branches + roots[:n_deep], 0)
        totals, cells = (entries(links, own) + first_vectors[:n_deep] for own in (nodes, nodes + states + 1))
        factors = (take(vectors, cells) + take(added, totals) + factors * strengths[:n_deep, None]) / take(
            divisors, totals
        )
    logs = concatenate([factors, *reversed(finished)]).log()
    is_owner = np.equal.outer(np.arange(len(networks)), owners)
    of_networks = side_by_side([np.flatnonzero(own).tolist() for own in is_owner], len(tries))
    with_zeros = Tensor("Pad", logs, [0, 0, 0, 1, 0, 0])
    return take(with_zeros, np.reshape(of_networks, (-1, len(networks)))).sum(0) + priors


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths, axis=0) - lengths


def mixture_logs(block: Block, leaves: Sequence[tuple[MixtureLeaf, Sources]]) -> Tensor:
    """(n_leaves, n_rows, n_classes), for leaves with as many numbers, which all or none share their precision."""
    n_leaves, n_classes = len(leaves), len(leaves[0][0].schema.classes)
    size, is_shared = leaves[0][0].components.means.shape[1], len(leaves[0][0].components.roots) == 1
    tables = []
    for leaf, sources in leaves:
        for position, values in zip(leaf.numbers.positions, leaf.numbers.values, strict=True):
            column = leaf.schema.columns[position]
            padded = np.pad(values, (0, column.n_states + 1 - len(values)), constant_values=np.nan)
            tables.append(Table((Feature(sources[column.name], column),), padded[:, None]))
    packed = Packed(tables)
    raw = entries(packed.lines[:, 0], packed.positions(block)).reshape(n_leaves, size, -1).transpose(0, 2, 1)
    numbers = where(raw.is_nan(), 0.0, raw)

    # Every class of every leaf gets the same number of places for components. An empty place has weight zero.
    components = [leaf.components for leaf, _ in leaves]
    most = max(int(np.bincount(own.labels).max()) for own in components)
    n_places = n_classes * most
    firsts = _starts(np.array([len(own.labels) for own in components]))
    places, log_weights = np.repeat(firsts[:, None], n_places, axis=1), np.full((n_leaves, n_places), LOG_ZERO)
    for leaf_places, leaf_weights, own in zip(places, log_weights, components, strict=True):
        taken = own.labels * most + np.arange(len(own.labels)) - np.searchsorted(own.labels, own.labels)
        leaf_places[taken] += np.arange(len(taken))
        log_heights = np.log(own.roots.diagonal(axis1=1, axis2=2) / math.sqrt(2 * math.pi)).sum(axis=1)
        leaf_weights[taken] = np.log(own.weights) + log_heights
    check_size(n_leaves * n_places * size * (1 if is_shared else size))
    block.holds(n_leaves * max(n_places, size * size))
    # The file holds the roots and the means, in single precision. A runtime works the rest out once.
    roots = np.concatenate([own.roots for own in components])
    of_places = take(roots, np.arange(n_leaves)[:, None] if is_shared else places)
    precisions = of_places.transpose(0, 1, 3, 2) @ of_places
    means = take(np.concatenate([own.means for own in components]), places).unsqueeze(3)
    pulls = precisions @ means
    constants = log_weights - (pulls * means).sum(3).sum(2) * 0.5
    # From here on the places are the last axis.
    precisions, pulls = precisions.transpose(0, 2, 3, 1), pulls.sum(3).transpose(0, 2, 1)

    products = (numbers.unsqueeze(3) * (numbers * -0.5).unsqueeze(2)).reshape(0, 0, -1)
    logs = numbers @ pulls + products @ precisions.reshape(0, size * size, -1) + constants.unsqueeze(1)

    def by_class(logs: Tensor) -> Tensor:
        return log_sum(logs.reshape(-1, n_classes, most), 2)

    def integrated(cases: Tensor) -> Tensor:
        """Gaussian elimination of each case's missing numbers, whose axes come first."""
        missing, is_real = missing_positions(take(raw.reshape(-1, size), cases).is_nan().transpose(1, 0), size)
        lines = missing + cases / block.n_rows * size
        is_real = is_real.unsqueeze(2)
        of_lines = take(precisions.reshape(n_leaves * size, size, -1), lines)
        pushes = (take(numbers.reshape(-1, size), cases).unsqueeze(1) @ of_lines).sum(2)
        gradients = (pushes - take(pulls.reshape(-1, n_places), lines)) * is_real
        among = take(precisions.reshape(n_leaves * size * size, -1), lines.unsqueeze(1) * size + missing)
        among = among * is_real * is_real.unsqueeze(1)

        def integrate(_: Tensor, among: Tensor, gradients: Tensor, logs: Tensor) -> list[Tensor]:
            line, gradient = take(among, 0), take(gradients, 0)
            pivot = take(line, 0)
            pivot = where(pivot > 0.0, pivot, 2 * math.pi)  # a case with fewer missing numbers stays as it is
            ratios = line.slice(1) / pivot
            return [
                among.slice(1).slice(1, axis=1) - ratios.unsqueeze(1) * line.slice(1),
                gradients.slice(1) - ratios * gradient,
                logs + (gradient * gradient / pivot - (pivot / (2 * math.pi)).log()) * 0.5,
            ]

        return by_class(
            loop(missing.length(), [among, gradients, take(logs.reshape(-1, n_places), cases)], integrate)[2]
        )

    at_once = max(1, 4 * WORKING_CELLS // (size * (n_places + size * (1 if is_shared else n_places))))
    whole = patched(by_class(logs), flagged(raw.sum(2).is_nan()), at_once, integrated)
    return whole.reshape(n_leaves, -1, n_classes)


def split_logs(block: Block, leaf: SplitLeaf, sources: Sources) -> Tensor:
    """(1, n_rows, n_classes), the sum of the boosted tables."""
    tables, n_classes = leaf.split_tables.tables, len(leaf.schema.classes)
    width, depth = tables[0].steps.shape[1], max(len(table.features) for table in tables)
    # Many tables have the same split, which is then looked up once.
    splits = [Table((), np.zeros(1, dtype=np.int64))]
    numbers: dict[tuple[int, bytes], int] = {}

    def number_of(position: int, sides: np.ndarray) -> int:
        if numbers.setdefault((position, sides.tobytes()), len(splits)) == len(splits):
            column = leaf.schema.columns[position]
            splits.append(Table((Feature(sources[column.name], column),), split_bits(sides, 0)[:, None]))
        return numbers[position, sides.tobytes()]

    of_tables = [list(map(number_of, table.features.tolist(), table.sides)) for table in tables]
    packed = Packed(splits)
    bits = entries(packed.lines[:, 0].astype(np.float64), packed.positions(block))
    block.holds(len(tables) * max(depth, width))
    indices = (2.0 ** np.arange(depth)[None]) @ take(bits, side_by_side(of_tables, 0)).reshape(depth, -1)
    indices = indices.as_index().reshape(len(tables), -1)

    n_cells = np.array([[len(table.steps)] for table in tables])
    steps, starts = as_tensor(np.concatenate([table.steps for table in tables])), _starts(n_cells)
    lines = Tensor("BitwiseAnd", indices, 2**MOST_SPLITS - 1) + starts
    scores = take(steps, lines) if width > 1 else entries(steps.reshape(-1), lines)

    # P(cell, class) for each table, whose cells repeat up to those of the deepest. The repeats are never summed.
    cells = np.arange(2**depth)
    logs = steps if width > 1 else steps * np.array([-0.5, 0.5])
    joint = softmax(logs) * leaf.split_tables.cell_priors[:, None]
    joint = take(joint, as_tensor(cells) % n_cells + starts).transpose(0, 2, 1)

    def summed_out(cases: Tensor) -> Tensor:
        index = take(indices.reshape(-1), cases).unsqueeze(1)
        fixed = (2**MOST_SPLITS - 1) - index / 2**MOST_SPLITS
        is_open = Tensor("BitwiseAnd", Tensor("BitwiseXor", index, cells), fixed).equals(0).as_double()
        mixture = (take(joint, cases / block.n_rows) * is_open.unsqueeze(1)).sum(2)
        logs = maximum(mixture / mixture.sum(1, keep=True), 1e-300).log()
        # A term that the classes share cancels.
        return logs if width > 1 else logs.slice(1, axis=1) - logs.slice(0, 1, axis=1)

    at_once = max(1, WORKING_CELLS // (len(cells) * n_classes))
    scores = patched(scores.reshape(-1, width), flagged(indices >= 2**MOST_SPLITS), at_once, summed_out)
    whole = scores.reshape(len(tables), -1, width).sum(0, keep=True)
    return whole if width > 1 else whole * np.array([-0.5, 0.5])

"""The distribution of a row's hidden cells, given its other cells."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.limits import MAX_HIDDEN_STATES
from bnens._core.counts.counts import split_kinds
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells
from bnens._core.data.threads import split_rows
from bnens._core.networks.network import FittedNetwork
from bnens.exceptions import DataError

# Numbers in one working array.
WORKING_CELLS = 4_000_000


def in_every_state(schema: Schema, rows: Encoded, names: Sequence[str]) -> Encoded:
    """Each row once for each joint state of some discrete features. The copies of a row are adjacent."""
    sizes = [schema[name].n_states for name in names]
    n_states = math.prod(sizes)
    copies = rows.take(np.repeat(np.arange(len(rows)), n_states))
    for name, states in zip(names, np.indices(sizes), strict=True):
        feature_cells(schema, copies, name)[:] = np.tile(states.ravel(), len(rows))
    return copies


def runs_of(schema: Schema, n_rows: int, names: Sequence[str], width: int = 1) -> list[slice]:
    """Runs of rows that are short enough for `in_every_state`, with `width` more numbers for each copy."""
    n_states = math.prod(schema[name].n_states for name in names)
    if n_states > MAX_HIDDEN_STATES:
        raise DataError(
            f"A row lacks {listing(names)}, which the network ties together: summing them out would take more than "
            f"{MAX_HIDDEN_STATES:,} terms. Use a model with fewer parents."
        )
    cells_of_a_row = n_states * (len(schema.columns) + len(schema.classes) + width)
    return list(split_rows(slice(0, n_rows), max(1, WORKING_CELLS // cells_of_a_row)))


def state_log_joints(
    schema: Schema, log_joint: Callable[[Encoded], np.ndarray], rows: Encoded, name: str
) -> np.ndarray:
    """The log joint of the rows with a discrete feature in each of its states: (n_rows, n_states, n_classes)."""
    return log_joint(in_every_state(schema, rows, [name])).reshape(len(rows), schema[name].n_states, -1)


def families_with(network: FittedNetwork, numbers: Sequence[str], among: Sequence[str]) -> list[str]:
    """The features of `among` whose family holds one of these Gaussian features."""
    return [name for name in among if not set(numbers).isdisjoint(network.structure.family(name))]


def conditional_normal(
    network: FittedNetwork, rows: Encoded, labels: np.ndarray, unknown: Sequence[str], children: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The normal distribution of some `unknown` numbers, from the regressions of `children`.

    Every other cell of those families is known. Each regression gives a standard normal residual that is linear in
    the unknown numbers, so their mean is the solution of a least squares problem.

    Returns
    -------
    mean : (n_rows, n_unknown)
    root : (n_rows, n_unknown, n_unknown), a triangle such that `root.T @ root` is the precision
    """
    schema = network.schema
    matrix = np.zeros((len(rows), len(children), len(unknown)))
    targets = np.zeros((len(rows), len(children)))
    for line, name in enumerate(children):
        discrete, gaussian = split_kinds(schema, network.structure.family(name))
        context = (labels, *(feature_cells(schema, rows, parent) for parent in discrete))
        intercept, slopes, variance = (part[context] for part in network.parameters.regressions[name])
        deviation = np.sqrt(variance)
        targets[:, line] = intercept / deviation
        for other, factor in zip(gaussian, [*-slopes.T, 1.0], strict=True):
            if other in unknown:
                matrix[:, line, unknown.index(other)] = factor / deviation
            else:
                targets[:, line] -= factor * feature_cells(schema, rows, other) / deviation
    basis, root = np.linalg.qr(matrix)
    projected = np.einsum("nij,ni->nj", basis, targets)
    return np.linalg.solve(root, projected[..., None])[..., 0], root

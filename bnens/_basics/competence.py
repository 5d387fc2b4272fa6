"""Dynamic selection, which is the combiner "local": each row's weights for the members of an ensemble.

The weights are the softmax over the members m of::

    sum over y of P_m(y | x) competence[m, y]  +  slopes . cues(m, x)

The cues say how far a member agrees with the members' mean, with itself (how sure it is), and with the classes of the
held-out rows nearby. Rows are near if the members' `outputs` (n_rows, n_members, n_classes) for them are. No row is
kept: the rows form *regions*, each with a center and class counts.
"""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

State = Mapping[str, np.ndarray]

# A region has at least so many rows, so that a saved model describes no single one.
_FEWEST_ROWS = 5
_MOST_REGIONS = 256
# A region weighs exp(-NEAR * its squared distance / that of the nearest region after the first NEAR).
NEAR = 3
_BLOCK_ROWS = 4096
ROUNDING = 1e-9
# The ridge penalties: on a member's own competence, for each unit of variance in the members' outputs; on that which
# all members share for a class, likewise; and on the slopes.
_PENALTIES = (2.0, 0.2, 0.01)
# The loss takes every member to spread this much probability over the classes, as all may miss a row.
_SMOOTHING = 2e-3
_MOST_STEPS = 100


def local_support(outputs: np.ndarray, state: State) -> np.ndarray:
    """The members' mean under each row's own weights: (n_rows, n_classes)."""
    cues = _cues(outputs, _counts_nearby(outputs, state))
    return np.einsum("nm,nmk->nk", _shares(outputs, cues, state), outputs)


def learn_competence(outputs: np.ndarray, truth: np.ndarray) -> State:
    """The state of the least penalized log loss. `truth` (n_rows, n_classes) has each row's weight in its own class."""
    outputs, truth = outputs[truth.any(axis=1)], truth[truth.any(axis=1)]
    n_rows, n_members, n_classes = outputs.shape
    weights, region_of_row = truth.sum(axis=1), _regions(outputs.reshape(n_rows, -1))
    rows_of = [np.flatnonzero(region_of_row == region) for region in range(region_of_row.max() + 1)]
    regions = {
        "centers": np.array([outputs[rows].mean(axis=0) for rows in rows_of]),
        "counts": np.array([truth[rows].sum(axis=0) for rows in rows_of]),
    }
    cues = _cues(outputs, _counts_nearby(outputs, regions, (region_of_row, truth)))
    of_truth = outputs[np.arange(n_rows), :, truth.argmax(axis=1)] + _SMOOTHING / n_classes
    # Members that barely leave the class prior need large competences to be told apart.
    deviations = ((outputs - np.average(outputs, axis=0, weights=weights)) ** 2).sum(axis=2).mean(axis=1)
    spread = max(np.average(deviations, weights=weights), 1e-6)
    sizes = n_members * n_classes, n_classes, cues.shape[2]
    penalties = np.repeat(np.multiply(_PENALTIES, (spread, spread, 1)), sizes)

    def gate_of(parameters: np.ndarray) -> dict[str, np.ndarray]:
        own, shared, slopes = np.split(parameters, np.cumsum(sizes[:2]))
        return {"competence": own.reshape(n_members, n_classes) + shared, "slopes": slopes}

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        shares = _shares(outputs, cues, gate_of(parameters))
        mixed = (shares * of_truth).sum(axis=1)
        # A member's share before the label is known, less its share after.
        residuals = weights[:, None] * shares * (1 - of_truth / mixed[:, None])
        own = np.einsum("nm,nmk->mk", residuals, outputs)
        gradient = np.concatenate([own.ravel(), own.sum(axis=0), np.tensordot(residuals, cues)])
        return (penalties * parameters) @ parameters / 2 - weights @ np.log(mixed), gradient + penalties * parameters

    options = {"ftol": 1e-14, "maxiter": _MOST_STEPS}
    gate = gate_of(minimize(loss_and_gradient, np.zeros(sum(sizes)), method="L-BFGS-B", jac=True, options=options).x)
    return regions | gate | {"weights": np.average(_shares(outputs, cues, gate), axis=0, weights=weights)}


def _shares(outputs: np.ndarray, cues: np.ndarray, state: State) -> np.ndarray:
    by_class = np.einsum("nmk,mk->nm", outputs, state["competence"][: outputs.shape[1]])
    return softmax(by_class + cues @ state["slopes"], axis=1)


def _cues(outputs: np.ndarray, nearby: np.ndarray) -> np.ndarray:
    """(n_rows, n_members, 3), from the class counts `nearby` (n_rows, n_classes)."""
    nearby = np.maximum(nearby, ROUNDING)
    targets = outputs.mean(axis=1, keepdims=True), outputs, (nearby / nearby.sum(axis=1, keepdims=True))[:, None]
    return np.stack([(outputs * target).sum(axis=2) for target in targets], axis=-1)


def _counts_nearby(outputs: np.ndarray, state: State, own: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray:
    """The regions' class counts, weighted by nearness. Given its `own` region and truth, a row is left out of them."""
    centers = state["centers"][:, : outputs.shape[1]].reshape(len(state["centers"]), -1)
    nearby, rank = np.empty((len(outputs), outputs.shape[2])), min(NEAR, len(centers) - 1)
    for start in range(0, len(outputs), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        points = outputs[rows].reshape(-1, centers.shape[1])
        distances = (points**2).sum(axis=1, keepdims=True) - 2 * points @ centers.T + (centers**2).sum(axis=1)
        reach = np.maximum(np.partition(distances, rank, axis=1)[:, rank, None], ROUNDING)
        nearness = np.exp(-NEAR * distances / reach)
        nearby[rows] = nearness @ state["counts"]
        if own is not None:
            nearby[rows] -= np.take_along_axis(nearness, own[0][rows, None], axis=1) * own[1][rows]
    return nearby


def _regions(points: np.ndarray) -> np.ndarray:
    """Each point's region, from cutting the points in two, again and again. The labels have no say."""
    fewest = max(_FEWEST_ROWS, -(-len(points) // _MOST_REGIONS))
    region_of, n_regions, parts = np.empty(len(points), dtype=np.intp), 0, [np.arange(len(points))]
    while parts:
        rows = parts.pop()
        if (is_first := _cut(points[rows], fewest)) is None:
            region_of[rows] = n_regions
            n_regions += 1
        else:
            parts += [rows[is_first], rows[~is_first]]
    return region_of


def _cut(points: np.ndarray, fewest: int) -> np.ndarray | None:
    """Flags one side of the cut across the main axis that leaves the least variance, and `fewest` points on each."""
    points = points - points.mean(axis=0)
    if len(points) < 2 * fewest or np.abs(points).max() < ROUNDING:
        return None
    axis = points[(points**2).sum(axis=1).argmax()]
    for _ in range(3):  # the power method, from the farthest point
        axis = points.T @ (points @ axis)
        axis /= np.linalg.norm(axis)
    positions = points @ axis
    ordered, sizes = np.sort(positions), np.arange(1, len(points))
    is_allowed = (np.minimum(sizes, sizes[::-1]) >= fewest) & (np.diff(ordered) > ROUNDING)
    gains = np.cumsum(ordered)[:-1] ** 2 / (sizes * sizes[::-1])
    return positions <= ordered[(gains * is_allowed).argmax()] if is_allowed.any() else None

"""Dividing one class's rows among the states of a latent variable, and learning which rows are near each other."""

import numpy as np
from scipy.optimize import minimize

from bnens._basics.kernel import kernel
from bnens._core.data.threads import split_rows
from bnens._core.learners.mixtures.numbers import sums_by

# No saved mean stands for fewer rows than the first, and no covariance for fewer than the second.
FEWEST_FOR_A_MEAN, FEWEST_FOR_A_COVARIANCE = 3, 5
_K_MEANS_STEPS = 3
_WORKING_CELLS = 200_000

# The metric is learned from so many rows, each compared with so many others, in so many steps.
_ASKED_ROWS, _COMPARED_ROWS, _METRIC_STEPS = 500, 1500, 8
_METRIC_PRECISION = 4.0
# Added to each row's probability of its own class, so that a few hopeless rows do not decide the metric.
_SLACK = 0.01


def nearest(values: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """For each row, the position of the nearest center."""
    halves, found = (centers**2).sum(axis=1) / 2, np.zeros(len(values), np.intp)
    for rows in split_rows(slice(0, len(values)), max(1, _WORKING_CELLS // len(centers))):
        found[rows] = (values[rows] @ centers.T - halves).argmax(axis=1)
    return found


def k_means(values: np.ndarray, n_centers: int, random: np.random.Generator) -> np.ndarray:
    """At least one center, and at most `n_centers`, as those that draw too few rows are dropped.

    A few steps are enough, since the members of an ensemble should differ.
    """
    if n_centers <= 1:
        return np.zeros((1, values.shape[1]))
    centers = values[random.choice(len(values), n_centers, replace=False)]
    for step in range(_K_MEANS_STEPS):
        clusters = nearest(values, centers)
        counts = np.bincount(clusters, minlength=len(centers))
        if step < _K_MEANS_STEPS - 1:  # the last step moves none, so that those which stay can only gain rows
            centers = sums_by(clusters, 1 / counts[clusters], values, len(centers))
        centers = centers[counts >= min(FEWEST_FOR_A_COVARIANCE, counts.max())]
    return centers


def small_groups(values: np.ndarray) -> np.ndarray:
    """For each of at least three rows, its group of three neighbors. The last group has three to five.

    This is microaggregation, as in disclosure control: the outermost row that is left takes its two nearest.
    """
    order = np.argsort(-((values - values.mean(axis=0)) ** 2).sum(axis=1), kind="stable")
    groups = np.empty(len(values), np.intp)
    _group_neighbors(np.array(values.T, np.float32, order="C"), order, FEWEST_FOR_A_MEAN, groups)
    return groups


@kernel
def _group_neighbors(left: np.ndarray, order: np.ndarray, size: int, groups: np.ndarray) -> None:
    """Go through the rows in `order`, and give each that is still free a group with its nearest free rows.

    `left` (d, n_rows) holds the free rows in its first `n_left` columns, and is overwritten.
    """
    n_left, n_groups = len(groups), len(groups) // size
    row_at, place_of, distances = np.arange(n_left), np.arange(n_left), np.empty(n_left, np.float32)
    group = 0
    for row in range(n_left):
        groups[row] = n_groups - 1
    for seed in order:
        if group == n_groups - 1:
            break
        if groups[seed] < n_groups - 1:
            continue
        for place in range(n_left):
            distances[place] = 0
        for j in range(len(left)):
            own = left[j, place_of[seed]]
            for place in range(n_left):
                distances[place] += (left[j, place] - own) * (left[j, place] - own)
        distances[place_of[seed]] = -1
        for _ in range(size):
            best = 0
            for place in range(n_left):
                if distances[place] < distances[best]:
                    best = place
            groups[row_at[best]] = group
            # The last free row takes the place of this one.
            n_left -= 1
            row_at[best], distances[best] = row_at[n_left], distances[n_left]
            place_of[row_at[best]] = best
            for j in range(len(left)):
                left[j, best] = left[j, n_left]
        group += 1


def learn_metric(values: np.ndarray, labels: np.ndarray, scales: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A matrix W (d, d) under which the neighbors of a row of `values @ W` tend to share its class.

    This is neighborhood components analysis. Row i picks row j in proportion to exp(-distance^2 / 2), and W raises the
    log probability of picking the same class. It starts from `scales` (d,), and has a Gaussian prior around that start.
    """
    rows = random.permutation(len(values))[:_COMPARED_ROWS]
    others, size = (values[rows] * scales).astype(np.float32), len(scales)
    asked = others[:_ASKED_ROWS]
    is_alike = labels[rows[:_ASKED_ROWS], None] == labels[rows]

    def closeness(matrix: np.ndarray) -> np.ndarray:
        """Minus half of each squared distance, but for a term that a row shares. No row picks itself."""
        mapped = others @ matrix.astype(np.float32)
        result = mapped[: len(asked)] @ mapped.T
        result -= (mapped**2).sum(axis=1) / 2
        np.fill_diagonal(result, -np.inf)
        return result

    # In the units of the start, a typical row's fourth neighbor lies at a distance of two.
    fourth = np.partition(-closeness(np.eye(size)), min(3, len(rows) - 2), axis=1)[:, min(3, len(rows) - 2)]
    unit = np.sqrt(max(np.median(2 * fourth + (asked**2).sum(axis=1)) / 4, 1e-3))
    others /= unit  # and with it `asked`, which is a view

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = flat.reshape(size, size)
        picks = closeness(matrix)
        picks -= picks.max(axis=1, keepdims=True)
        np.exp(np.maximum(picks, -40, out=picks), out=picks)
        right, totals = picks * is_alike, picks.sum(axis=1, keepdims=True)
        chance = right.sum(axis=1, keepdims=True) / totals
        # The derivative of the log chance by the closeness of each pair, which sums to zero over a row.
        right -= picks * chance
        right /= totals * (chance + _SLACK)
        across = asked.T @ (right @ others)
        scatter = (others.T * right.sum(axis=0)) @ others - across - across.T
        excess = matrix - np.eye(size)
        loss = _METRIC_PRECISION * (excess**2).sum() / 2 - np.log(chance + _SLACK).sum()
        return loss / len(asked), (scatter @ matrix + _METRIC_PRECISION * excess).ravel() / len(asked)

    options = {"maxfun": _METRIC_STEPS, "maxiter": _METRIC_STEPS}
    found = minimize(objective, np.eye(size).ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(size, size) * (scales / unit)[:, None]

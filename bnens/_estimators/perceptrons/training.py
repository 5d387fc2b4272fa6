"""Sigmoid networks with one hidden layer, trained together by negative correlation learning.

`hidden` is (n_members, n_hidden, n_inputs + 1) and `output` (n_members, n_classes, n_hidden + 1), each bias last.
"""

import numpy as np

from bnens._basics.kernel import kernel


@kernel
def _layer(weights: np.ndarray, member: int, inputs: np.ndarray, results: np.ndarray) -> None:
    """Write the outputs of one member's layer to results[member]."""
    for unit in range(weights.shape[1]):
        total = weights[member, unit, len(inputs)]
        for i in range(len(inputs)):
            total += weights[member, unit, i] * inputs[i]
        results[member, unit] = 1 / (1 + np.exp(-total))


@kernel
def forward(hidden: np.ndarray, output: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Every member's outputs (n_rows, n_members, n_classes), for a `matrix` with contiguous rows."""
    activity = np.empty(hidden.shape[:2])
    results = np.empty((len(matrix), *output.shape[:2]))
    for row in range(len(matrix)):
        for member in range(len(hidden)):
            _layer(hidden, member, matrix[row], activity)
            _layer(output, member, activity[member], results[row])
    return results


@kernel
def train_epoch(
    hidden: np.ndarray,
    output: np.ndarray,
    matrix: np.ndarray,
    labels: np.ndarray,
    rates: np.ndarray,
    order: np.ndarray,
    gamma: float,
    pairwise: bool,
) -> None:
    """One gradient step for each row of `order`, in place, at that row's rate.

    With e = f - target and a = f - (the members' mean f), the squared loss has the gradient e - gamma a. The
    pairwise loss, over differences between classes, has the same less its mean over classes, times 2 K / M.
    """
    n_members, n_classes, n_hidden = output.shape[0], output.shape[1], hidden.shape[1]
    activity, results = np.empty((n_members, n_hidden)), np.empty((n_members, n_classes))
    mean, slope, steps = np.empty(n_classes), np.empty(n_classes), np.empty(n_classes)
    for row in order:
        inputs = matrix[row]
        mean[:] = 0.0
        for member in range(n_members):
            _layer(hidden, member, inputs, activity)
            _layer(output, member, activity[member], results)
            for k in range(n_classes):
                mean[k] += results[member, k] / n_members
        for member in range(n_members):
            mean_slope = 0.0
            for k in range(n_classes):
                error = results[member, k] - (k == labels[row])
                ambiguity = results[member, k] - mean[k]
                slope[k] = error - gamma * ambiguity
                mean_slope += slope[k] / n_classes
            for k in range(n_classes):
                if pairwise:
                    slope[k] = (slope[k] - mean_slope) * 2 * n_classes / n_members
                steps[k] = rates[row] * slope[k] * results[member, k] * (1 - results[member, k])
            _backpropagate(hidden, output, member, inputs, activity, steps)


@kernel
def _backpropagate(
    hidden: np.ndarray, output: np.ndarray, member: int, inputs: np.ndarray, activity: np.ndarray, steps: np.ndarray
) -> None:
    """Update one member. `steps` (n_classes,) is the rate times the gradient at each output unit's weighted sum."""
    n_hidden = hidden.shape[1]
    for k in range(len(steps)):
        output[member, k, n_hidden] -= steps[k]
    for unit in range(n_hidden):
        hidden_step = 0.0
        for k in range(len(steps)):
            hidden_step += steps[k] * output[member, k, unit]
            output[member, k, unit] -= steps[k] * activity[member, unit]
        hidden_step *= activity[member, unit] * (1 - activity[member, unit])
        for i in range(len(inputs)):
            hidden[member, unit, i] -= hidden_step * inputs[i]
        hidden[member, unit, len(inputs)] -= hidden_step

"""The log loss of scores (n_rows, width), and its derivatives, for the boosted forest and the scorecard.

A row's class probabilities p are the softmax of its scores, and the *width* is the number of classes. For two classes
the width is one, and the score is the log odds of the second. For a row of weight w, and y_k = 1 for its class::

    loss = -w log p_label        residual_k = w (y_k - p_k)        curvature_k = w p_k (1 - p_k)

The residuals are minus the gradient, and the curvatures are the diagonal of the Hessian.
"""

import numpy as np

from bnens._basics.kernel import kernel


def score_width(n_classes: int) -> int:
    return 1 if n_classes == 2 else n_classes


def to_scores(logs: np.ndarray) -> np.ndarray:
    """Log potentials (..., n_classes) as scores (..., width)."""
    if logs.shape[-1] == 2:
        return logs[..., 1:] - logs[..., :1]
    return logs - logs.mean(axis=-1, keepdims=True)


def to_logs(scores: np.ndarray) -> np.ndarray:
    """The inverse of `to_scores`, but for a constant in each row."""
    if scores.shape[-1] == 1:
        return np.concatenate([-scores / 2, scores / 2], axis=-1)
    return scores


def probabilities(scores: np.ndarray) -> np.ndarray:
    """(n_rows, width), in the scores' own precision. NumPy's exponential is vectorized, and Numba's is not."""
    if scores.shape[1] == 1:
        return 1 / (1 + np.exp(np.clip(-scores, -60, 60)))
    shifted = np.empty_like(scores)
    _subtract_largest(scores, shifted)
    np.exp(shifted, out=shifted)
    _normalize(shifted)
    return shifted


def log_loss(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum over the rows."""
    if scores.shape[1] == 1:
        against = np.where(labels == 1, -scores[:, 0], scores[:, 0])
        losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
    else:
        losses = -np.log(np.maximum(probabilities(scores)[np.arange(len(labels)), labels], 1e-30))
    return float((weights * losses).sum())


def derivatives(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """(n_rows, 2 * width): the residuals, and then the curvatures."""
    result = np.empty((len(labels), 2 * scores.shape[1]), scores.dtype) if out is None else out
    _fill_derivatives(probabilities(scores), labels, weights, result)
    return result


def damped(newton_steps: np.ndarray) -> np.ndarray:
    """Steps that cannot overshoot: log(1 + s) in the place of s.

    The curvature of the log loss grows at most by the factor exp(step), and this minimizes the bound that follows. A
    class that is expected in 1% of a cell's rows and has 80% gets a step of 4.4, which is about right, and not of 80.
    """
    return np.copysign(np.log1p(np.abs(newton_steps)), newton_steps)


@kernel
def _subtract_largest(scores: np.ndarray, shifted: np.ndarray) -> None:
    """Shift each row so that its largest score is 0 and none is below -60, which keeps float32 exponentials normal."""
    for row in range(len(scores)):
        largest = scores[row, 0]
        for k in range(1, scores.shape[1]):
            largest = max(largest, scores[row, k])
        for k in range(scores.shape[1]):
            shifted[row, k] = max(scores[row, k] - largest, -60)


@kernel
def _normalize(values: np.ndarray) -> None:
    """Divide each row by its sum."""
    for row in range(len(values)):
        total = values[row, 0]
        for k in range(1, values.shape[1]):
            total += values[row, k]
        for k in range(values.shape[1]):
            values[row, k] /= total


@kernel
def _fill_derivatives(p: np.ndarray, labels: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    """Write each row's residuals and curvatures side by side, from its probabilities `p` (n_rows, width)."""
    width = p.shape[1]
    if width == 1:  # the label is y itself, and comparing it would be a branch that cannot be predicted
        for row in range(len(labels)):
            second, weight = p[row, 0], weights[row]
            result[row, 0] = weight * (np.uint8(labels[row]) - second)
            result[row, 1] = weight * second * (1 - second)
        return
    for row in range(len(labels)):
        own, residuals, curvatures, weight = p[row], result[row, :width], result[row, width:], weights[row]
        for k in range(width):
            residuals[k] = -weight * own[k]
            curvatures[k] = weight * own[k] * (1 - own[k])
        residuals[labels[row]] = weight * (1 - own[labels[row]])

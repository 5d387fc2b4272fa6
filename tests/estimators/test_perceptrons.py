"""The perceptrons' kernels against NumPy's matrix products."""

import numpy as np
import pytest
from scipy.special import expit

from bnens._estimators.perceptrons import forward, train_epoch


def plain_forward(hidden, output, inputs):
    activity = expit(hidden[..., :-1] @ inputs + hidden[..., -1])
    return activity, expit(np.einsum("mkh,mh->mk", output[..., :-1], activity) + output[..., -1])


def plain_step(hidden, output, inputs, label, rate, gamma, pairwise):
    activity, results = plain_forward(hidden, output, inputs)
    n_members, n_classes = results.shape
    gradient = results - np.eye(n_classes)[label] - gamma * (results - results.mean(axis=0))
    if pairwise:
        gradient = (gradient - gradient.mean(axis=1, keepdims=True)) * 2 * n_classes / n_members
    steps = rate * gradient * results * (1 - results)
    hidden_steps = np.einsum("mk,mkh->mh", steps, output[..., :-1]) * activity * (1 - activity)
    output -= steps[..., None] * np.c_[activity, np.ones(n_members)][:, None]
    hidden -= hidden_steps[..., None] * np.append(inputs, 1)


@pytest.mark.parametrize("pairwise", [False, True])
def test_an_epoch_equals_numpy(pairwise):
    random = np.random.default_rng(0)
    hidden, output, matrix = random.normal(size=(4, 2, 6)), random.normal(size=(4, 3, 3)), random.normal(size=(20, 5))
    labels, rates, order = random.integers(3, size=20).astype(np.int32), random.random(20), random.permutation(20)
    layers = hidden.copy(), output.copy()
    for row in order:
        plain_step(*layers, matrix[row], labels[row], rates[row], 0.7, pairwise)
    train_epoch(hidden, output, matrix, labels, rates, order, 0.7, pairwise)
    expected = [plain_forward(*layers, inputs)[1] for inputs in matrix]
    np.testing.assert_allclose(forward(hidden, output, matrix), expected, rtol=1e-10)

"""Belief propagation against a sum over every state of the hidden cells."""

import numpy as np
import pytest

from bnens._core.networks import tree_sums
from bnens._core.networks.tree_sums import TreeSums
from tests.core.random_networks import RandomNetwork


@pytest.mark.parametrize("seed", range(8))
def test_tree_sums_equal_enumeration_across_chunks(seed):
    network = RandomNetwork(seed, max_parents=1, always_most=seed % 2)
    codes = network.rows(600)
    scores = network.factors.total(codes)
    unsafe = TreeSums(network.schema, network.factors).add(codes, scores)
    assert unsafe.size == 0
    np.testing.assert_allclose(scores, network.log_marginals(codes), atol=1e-12)


def test_rows_that_could_underflow_are_returned_untouched(monkeypatch):
    monkeypatch.setattr(tree_sums, "SAFE_PRODUCT", 0.05)
    network = RandomNetwork(0, max_parents=1, always_most=True)
    codes = network.rows(100)
    summed = network.log_marginals(codes) - network.factors.total(codes)
    expected = np.flatnonzero(summed.min(axis=1) < np.log(0.05))
    assert 0 < len(expected) < 100
    scores = np.zeros((100, 3))
    unsafe = TreeSums(network.schema, network.factors).add(codes, scores)
    np.testing.assert_array_equal(unsafe, expected)
    assert not scores[unsafe].any()

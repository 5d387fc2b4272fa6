"""Bucket elimination against a sum over every state of the hidden cells."""

import numpy as np
import pytest

from bnens._core.networks.row_elimination import Marginalizer
from tests.core.random_networks import RandomNetwork


@pytest.mark.parametrize("max_parents", [1, 2, 4])
@pytest.mark.parametrize("seed", range(5))
def test_elimination_equals_enumeration(seed, max_parents):
    network = RandomNetwork(seed, max_parents)
    codes = network.rows(60)
    scores = network.factors.total(codes)
    Marginalizer(network.schema, network.schema.features, network.factors).add(codes, scores)
    np.testing.assert_allclose(scores, network.log_marginals(codes), atol=1e-12)


def test_messages_larger_than_their_first_workspace():
    network = RandomNetwork(0, max_parents=7, n_features=8, sizes=(4, 5), always_most=True)
    codes = np.array([[4]] * 7 + [[0]], dtype=np.uint8)
    scores = network.factors.total(codes)
    Marginalizer(network.schema, network.schema.features, network.factors).add(codes, scores)
    np.testing.assert_allclose(scores, network.log_marginals(codes), atol=1e-12)

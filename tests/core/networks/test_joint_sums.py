"""AODE's kernel against NumPy's products of the same tables."""

import numpy as np
import pytest

from bnens import AODEClassifier
from bnens._core.networks.joint_sums import JointSums
from bnens._core.networks.public import fitted_network

SIZES = np.array([3, 3, 2, 5, 5, 4])


def plain_sums(networks, codes, usable):
    sums = 0.0
    for parent, network in enumerate(networks):
        n_classes, states = len(network.schema.classes), np.minimum(codes[parent], SIZES[parent] - 1)
        product = network.table(network.target).to_numpy().T * usable[parent][codes[parent]]
        for child, name in enumerate(network.schema.features):
            table = network.table(name).to_numpy().reshape(n_classes, -1, SIZES[child])
            with_hidden = np.dstack([table, table.sum(axis=2)])
            product = product * with_hidden[:, 0 if child == parent else states, codes[child]]
        sums = sums + product.T
    return sums


@pytest.mark.parametrize("n_classes", [2, 4, 9])
def test_joint_sums_equal_numpy(n_classes):
    random = np.random.default_rng(0)
    X, y = random.integers(SIZES, size=(300, 6)), np.arange(300) % n_classes
    networks = AODEClassifier(categorical_features="all").fit(X, y).networks_
    codes = random.integers(SIZES[:, None] + 1, size=(6, 1500)).astype(np.uint8)
    usable = [np.append(random.random(size) < 0.6, False) for size in SIZES]
    parameters = [fitted_network(network).parameters for network in networks]
    found = JointSums(networks[0].schema, parameters, np.concatenate(usable))(codes)
    expected = plain_sums(networks, codes, usable)
    has_parent = expected.any(axis=1)
    assert not found[~has_parent].any()
    found, expected = found[has_parent], expected[has_parent]
    np.testing.assert_allclose(found / found[:, :1], expected / expected[:, :1], rtol=1e-12)

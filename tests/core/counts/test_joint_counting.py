"""Counting the small tables of a long batch together, against `np.add.at`."""

import numpy as np

from bnens import NaiveBayesClassifier
from bnens._core.counts.counting import Tally
from bnens._core.counts.joint_counting import JointTables
from bnens._core.data.encoding import Batch


def test_margins_of_joint_tables_equal_numpy():
    random = np.random.default_rng(0)
    X = random.integers([2, 5, 3, 400, 4, 2], size=(30_000, 6)).astype(float)
    X[random.random(X.shape) < 0.1] = np.nan
    y, weights = random.integers(3, size=len(X)).astype(np.int32), random.random(len(X))
    schema = NaiveBayesClassifier(categorical_features="all").fit(X, y).schema_
    encoded = schema.encode(X)
    keys = [(), ("x0",), ("x0", "x1"), ("x2",), ("x3",), ("x4",), ("x2", "x5")]
    assert set(keys) - JointTables(schema, dict.fromkeys(keys, 0)).keys == {("x3",)}

    counts = Tally(schema, keys)([Batch(encoded, y, weights)] * 2)

    for key in keys:
        expected = np.zeros_like(counts.table(*key))
        np.add.at(expected, (y, *(encoded.codes[schema.features.index(name)] for name in key)), 2 * weights)
        np.testing.assert_allclose(counts.table(*key), expected)

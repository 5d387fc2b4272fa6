"""Counting pairs by couples against `np.add.at`."""

from itertools import combinations

import numpy as np
import pytest

from bnens import NaiveBayesClassifier
from bnens._core.counts.flat_tables import PairCounter
from bnens._core.data.encoding import Batch


@pytest.mark.parametrize("is_weighted", [False, True])
def test_pair_counts_equal_numpy(is_weighted):
    random = np.random.default_rng(0)
    X = random.integers([2, 5, 30, 3, 4, 2, 3, 3], size=(500, 8)).astype(float)
    X[random.random(X.shape) < 0.1] = np.nan
    y, weights = random.integers(3, size=500).astype(np.int32), random.random(500) if is_weighted else np.ones(500)
    schema = NaiveBayesClassifier(categorical_features="all").fit(X, y).schema_
    encoded, room = schema.encode(X), 1000
    offsets = {pair: room * i for i, pair in enumerate(combinations(schema.features, 2))}

    counter, found = PairCounter(schema, offsets), np.zeros(room * len(offsets))
    counter.add(Batch(encoded, y, weights), found)

    assert len(counter.keys) == 15  # three couples: the large feature and the odd one out are in none
    expected = np.zeros_like(found)
    for pair in counter.keys:
        first, second = (encoded.codes[schema.features.index(name)] for name in pair)
        shape = (*(schema[name].n_states + 1 for name in pair), 3)
        np.add.at(expected, offsets[pair] + np.ravel_multi_index((first, second, y), shape), weights)
    np.testing.assert_allclose(found, expected)

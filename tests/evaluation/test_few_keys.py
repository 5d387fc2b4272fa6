"""A column that is named like a key is one even with few values."""

import numpy as np
import pytest

from bnens._core.data.keys import find_key
from bnens._estimators.training import read_labeled


@pytest.mark.parametrize(
    ("name", "n_keys", "is_key"),
    [("patient_id", 15, True), ("subject", 5, True), ("patient_id", 4, False), ("odor", 15, False)],
)
def test_few_keys_that_fix_the_class(name, n_keys, is_key):
    keys, random = np.arange(n_keys).repeat(40), np.random.default_rng(0)
    X = {name: keys.astype(str), "x": random.normal(size=len(keys))}
    assert (find_key(read_labeled(X, keys % 2)) is not None) == is_key
    assert find_key(read_labeled(X, random.permutation(keys % 2))) is None

"""The kernel that hides each feature of a forest's network, against scoring the rows again for each."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnens import ANBClassifier, BackOff, Structure
from bnens._core.learners.forest.leaf import SparseLeaf, SparseNetwork
from bnens._core.learners.forest.trie import probabilities_without_each
from bnens._core.nodes.node import Node


def fit_leaf(structure, X, y, prior):
    network = ANBClassifier(structure, prior=prior).fit(X, y).network_
    return SparseLeaf(SparseNetwork(network.structure, network.counts, network.prior))


def assert_equals_the_recursion(leaf, rows):
    fused, plain = leaf.without_each(rows), Node.without_each(leaf, rows)
    assert fused.features == plain.features
    np.testing.assert_allclose(fused.scores.probabilities, plain.scores.probabilities, rtol=1e-9)
    np.testing.assert_allclose(fused.scores.log_probabilities(), plain.scores.log_probabilities(), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 5, 40])  # the counts of 40 classes are sparse, and have no such kernel
def test_hiding_each_feature_equals_the_recursion(n_classes):
    random = np.random.default_rng(0)
    y = np.arange(400) % n_classes
    X = pd.DataFrame((random.integers(3, size=(400, 5)) + y[:, None] % 2), columns=list("abcde")).astype(str)
    structure = Structure({"b": ["a"], "c": [], "d": ["c", "a", "b"], "e": ["d", "b"]}, classless=["a"])
    leaf = fit_leaf(structure, X[:120], y[:120], BackOff(2, per_state=2.5))
    assert (leaf.network.scorer.dense_tables() is None) == (n_classes == 40)

    rows = leaf.schema.encode(X)  # the later rows have states of the parents that training never met together
    rows.codes[random.random(rows.codes.shape) < 0.2] = 4  # unobserved
    assert_equals_the_recursion(leaf, rows)


def test_rows_whose_products_underflow_are_scored_in_logs():
    y = np.arange(20) % 2
    X = pd.DataFrame(np.tile(y[:, None], 60)).add_prefix("copy").astype(str)
    leaf = fit_leaf({name: [] for name in X}, X, y, BackOff(1e-12))
    rows = leaf.schema.encode(X[:4])
    rows = replace(rows, codes=np.concatenate([rows.codes[:30], 1 - rows.codes[30:]]))  # a tie, broken by any feature
    tables, priors = leaf.network.scorer.dense_tables(), leaf.network.class_probabilities
    assert len(probabilities_without_each(rows.codes, tables, range(60), priors)[1]) == 4
    assert_equals_the_recursion(leaf, rows)

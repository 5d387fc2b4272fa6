"""The forest's sparse scoring against the dense tables that BackOff defines."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from bnens import ANBClassifier, BackOff
from bnens._core.learners.forest.trie import BackOffScorer


@pytest.mark.parametrize("n_classes", [3, 40])
@pytest.mark.parametrize("prior", [BackOff(), BackOff({"b": 30.0, "d": 0.5})])
def test_sparse_scores_equal_dense_tables(n_classes, prior):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(4, size=(400, 4)), columns=list("abcd")).astype(str)
    y = np.arange(400) % n_classes
    model = ANBClassifier({"a": [], "b": ["a"], "c": [], "d": ["c", "a", "b"]}, prior=prior).fit(X[:200], y[:200])
    network = model.network_
    scorer = BackOffScorer(network.structure, network.counts, prior, network.table(network.target).to_numpy()[0])
    scores = scorer.log_joint(network.schema.encode(X))
    np.testing.assert_allclose(softmax(scores, axis=1), model.predict_proba(X), rtol=1e-10)


def test_a_strength_is_for_its_own_feature():
    X, y = pd.DataFrame({"p": list("uuuvv"), "x": list("aabbb")}), [0, 0, 0, 0, 1]
    named, weak, strong = (
        ANBClassifier({"x": ["p"]}, prior=BackOff(strength)).fit(X, y).network_ for strength in ({"x": 9}, 2, 9)
    )
    pd.testing.assert_frame_equal(named.table("x"), strong.table("x"))
    pd.testing.assert_frame_equal(named.table("p"), weak.table("p"))

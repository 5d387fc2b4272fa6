"""`partial_fit` takes its cuts and levels from the first chunk, which must therefore be like the others."""

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens.exceptions import DataError

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"a": RANDOM.normal(size=2000), "b": RANDOM.normal(size=2000), "c": RANDOM.choice(list("uvw"), 2000)})
Y = (X["a"] + 0.2 * RANDOM.normal(size=2000) > 0).astype(int)


def fit_chunks(order, size=400, schema=None, **options):
    model = bnens.NaiveBayesClassifier(**options)
    for rows in np.split(order, range(400, 2000, size)):
        model.partial_fit(X.iloc[rows], Y.iloc[rows], classes=[0, 1], schema=schema)
        schema = None
    return model


@pytest.mark.parametrize("size", [1, 400])
@pytest.mark.parametrize("key", [X["a"], -X["b"], X["c"], Y], ids=["rising", "falling", "levels", "class"])
@pytest.mark.filterwarnings("ignore::bnens.exceptions.UnseenCategoryWarning")
def test_sorted_chunks_are_refused(key, size):
    with pytest.raises(DataError, match=r"Schema\.learn"):
        fit_chunks(np.argsort(key.to_numpy(), kind="stable"), size)


def test_what_the_refusal_advises_works():
    by_a, right = np.argsort(X["a"].to_numpy()), bnens.NaiveBayesClassifier().fit(X, Y).score(X, Y)
    assert fit_chunks(by_a, schema=bnens.Schema.learn(X[:300], Y[:300])).score(X, Y) > right - 0.02
    assert fit_chunks(by_a, numeric={"a": [0], "b": [0]}).score(X, Y) > right - 0.02
    assert fit_chunks(by_a, numeric="gaussian").score(X, Y) > right - 0.02
    assert fit_chunks(np.arange(2000), size=25).score(X, Y) > right - 0.02

"""Whole numbers that may be codes, and levels that have an order."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import bnens


@pytest.mark.parametrize(
    ("numbers", "n_values"),
    [(np.arange(400) % 100, 100), (np.arange(400) % 101, 0), (np.arange(400) % 2, 0), (np.arange(400) % 9 / 2, 0)],
)
@pytest.mark.filterwarnings("ignore::bnens.exceptions.FittingWarning")
def test_whole_numbers_that_repeat_get_a_bin_each(numbers, n_values):
    random = np.random.default_rng(0)
    X, y = {"a": numbers, "b": random.normal(size=400)}, random.integers(2, size=400)
    assert len(bnens.BayesForestClassifier(n_estimators=5).fit(X, y).schema_["a"].values) == n_values


def test_store_codes_are_as_good_as_their_text_and_a_new_one_says_nothing():
    random = np.random.default_rng(0)
    stores = random.integers(300, size=8000)
    X, y = pd.DataFrame({"store": 1000 + 3 * stores}), random.random(8000) < expit(random.normal(0, 1.5, 300)[stores])
    scores = []
    for table in (X.astype(str), X):
        model = bnens.BoostedForestClassifier(random_state=0).fit(table[:4000], y[:4000])
        scores.append(roc_auc_score(y[4000:], model.predict_proba(table[4000:])[:, 1]))
    assert scores[1] > max(0.76, scores[0] - 0.02)
    unseen = model.predict_proba({"store": 1001 + 3 * np.arange(300)})[:, 1]
    assert np.abs(unseen - y.mean()).mean() < 0.08


def test_an_order_is_kept_when_streamed_and_saved(tmp_path):
    sizes = pd.Categorical(["small", "large"] * 10, ["small", "large"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "flag": [True, False] * 10, "word": ["u", "v"] * 10, "y": [0, 1] * 10})
    streamed = bnens.scale.fit_dask(bnens.NaiveBayesClassifier(), dd.from_pandas(frame, 2), target="y")
    bnens.save(bnens.NaiveBayesClassifier().fit(frame.drop(columns="y"), frame["y"]), tmp_path / "model")
    for model in (streamed, bnens.load(tmp_path / "model")):
        assert [column.is_ordered for column in model.schema_.columns] == [True, True, False]
        assert model.schema_["size"].levels == ("small", "large")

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


def stores(effects, n_rows=8000):
    random = np.random.default_rng(0)
    store, size = random.integers(len(effects), size=n_rows), random.normal(size=n_rows)
    y = random.random(n_rows) < expit(effects[store] + 0.5 * size)
    return pd.DataFrame({"store": 1000 + 3 * store, "size": size}), y


CODE_EFFECTS = np.random.default_rng(1).normal(0, 1.5, 300)


@pytest.mark.parametrize("card", ["nb", "tan", "aode", "kdb", "hill_climbing"])
def test_every_model_reads_codes_as_well_as_their_text(card):
    X, y = stores(CODE_EFFECTS)
    scores = []
    for table in (X.astype({"store": str}), X):
        model = bnens.from_card(card).fit(table[:4000], y[:4000])
        scores.append(roc_auc_score(y[4000:], model.predict_proba(table[4000:])[:, 1]))
    assert scores[1] == pytest.approx(scores[0], abs=0.005)
    with pytest.warns(bnens.exceptions.UnseenCategoryWarning):
        unseen = model.predict_proba({"store": [1001, 9999], "size": [0.0, 0.0]})[:, 1]
    np.testing.assert_allclose(unseen, y.mean(), atol=0.15)


def test_codes_with_blanks_are_still_integers():
    X, y = stores(CODE_EFFECTS)
    column = bnens.Schema.learn(X.assign(store=X["store"].mask(X["size"] > 2)), y)["store"]
    assert [str(level) for level in column.levels[:2]] == ["1000", "1003"]


def test_streamed_codes_are_those_of_a_fit():
    X, y = stores(CODE_EFFECTS)
    streamed = bnens.scale.fit_dask(bnens.NaiveBayesClassifier(), dd.from_pandas(X.assign(y=y), 2), target="y")
    assert streamed.schema_["store"] == bnens.Schema.learn(X, y)["store"]
    assert len(streamed.schema_["store"].levels) == 300


@pytest.mark.parametrize(
    "effects",
    [np.zeros(40), np.linspace(-3, 3, 40), 3.0 * (np.arange(40) > 20), 4.0 * (np.arange(40) == 20) - 2],
    ids=["none", "line", "step", "special value"],
)
def test_quantities_are_no_codes(effects):
    assert not bnens.Schema.learn(*stores(effects))["store"].is_nominal
    assert bnens.Schema.learn(*stores(effects))["store"].kind == "binned"


@pytest.mark.parametrize(("n_strong", "kind"), [(0, "categorical"), (3, "binned")])
def test_weak_codes_become_a_category_only_if_the_other_columns_say_little(n_strong, kind):
    X, y = stores(CODE_EFFECTS[:100] / 4)
    noise = np.random.default_rng(2).normal(size=(n_strong, len(y)))
    column = bnens.Schema.learn(X.assign(**{f"s{i}": own + 2 * y for i, own in enumerate(noise)}), y)["store"]
    assert column.kind == kind


@pytest.mark.filterwarnings("ignore::bnens.exceptions.FittingWarning")
def test_a_rule_or_a_constraint_keeps_codes_in_their_order():
    X, y = stores(CODE_EFFECTS, 3000)
    assert bnens.Schema.learn(X, y, numeric={"store": "mdl"})["store"].kind == "binned"
    model = bnens.ScorecardClassifier(monotone={"store": 1}).fit(X, y)
    assert (np.diff(model.predict_proba({"store": np.arange(900, 2000), "size": np.zeros(1100)})[:, 1]) >= 0).all()

"""Tables in other containers, and inputs that would give a wrong answer without a word."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.preprocessing import KBinsDiscretizer

import bnens
from bnens import NaiveBayesClassifier, Network, Schema, bayes, scale
from bnens._estimators.training import seeded
from bnens.exceptions import DataError, FittingWarning, ParameterError, UnseenCategoryWarning
from tests.helpers import CARDS, discrete_table, mixed_table, numeric_table


def make(card, **overrides):
    return seeded(bnens.from_card(card, **overrides), 0)


@pytest.mark.parametrize("card", CARDS)
def test_a_sparse_matrix_gives_the_dense_result(card):
    X, y = numeric_table(0, missing=0)
    dense, weights = np.where(X > 1, X, 0), np.arange(len(y)) % 7 > 0
    found = make(card).fit(sparse.coo_matrix(dense), y, weights).predict_proba(sparse.csr_array(dense))
    np.testing.assert_allclose(found, make(card).fit(dense, y, weights).predict_proba(dense))


def test_a_sparse_matrix_is_never_dense_at_once(monkeypatch):
    monkeypatch.setattr("bnens._core.data.encoding._BLOCK_CELLS", 1_000_000)
    X = sparse.random_array((40_000, 500), density=0.001, rng=0).astype(bool).astype(float)
    y = np.arange(40_000) % 2
    model = NaiveBayesClassifier().fit(X.tocsr()[:50], y[:50])  # so that no kernel is compiled below
    tracemalloc.start()
    model.set_params(categorical_features="all").fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 40_000 * 500 / 5


def test_dicts_give_the_frame_s_result():
    X, y = mixed_table(0)
    X = X.astype({"kind": bool})
    expected = NaiveBayesClassifier().fit(X, y).predict_proba(X)
    records = [{name: cell for name, cell in row.items() if not pd.isna(cell)} for row in X.to_dict("records")]
    for table in (X.to_dict("list"), records):
        model = NaiveBayesClassifier().fit(table, y)
        np.testing.assert_allclose(model.predict_proba(X.to_dict("records")), expected)
    np.testing.assert_allclose(model.predict_proba(X.to_dict("records")[3]), expected[3:4])
    with pytest.raises(DataError, match="equally long"):
        model.fit({"a": [1, 2], "b": [1]}, [0, 1])


def test_clock_times_are_seconds_since_midnight():
    times = [datetime.time(hour, 30) for hour in range(24)]
    model = NaiveBayesClassifier().fit({"at": [*times, None]}, np.arange(25) >= 12)
    assert model.schema_["at"].cuts == (12 * 3600,)


@pytest.mark.parametrize("other", [{"Debt": 3, "home": "owns"}, {"home": "owns"}])
def test_a_row_that_lacks_a_column_is_refused_in_any_company(other):
    rows = [{"debt": 1, "home": "owns"}, {"debt": 9, "home": "rents"}]
    model = NaiveBayesClassifier().fit(rows * 5, [0, 1] * 5)
    for table in ([other], [rows[0], other], [other, rows[0]]):
        with pytest.raises(DataError, match="no column 'debt'"):
            model.predict_proba(table)
    assert model.predict([rows[0], {**other, "debt": None}]).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("levels", "values"),
    [
        ([0.1, 0.7], np.float32([0.1, 0.7])),
        (np.float32([0.1, 0.7]), [0.1, 0.7]),
        (["FALSE", "TRUE"], [False, True]),
        (["0.1", "0.5"], np.float32([0.1, 0.5])),
        (["1", "2.50"], [1, 2.5]),
    ],
)
@pytest.mark.parametrize("n_repeats", [1, 3000])
@pytest.mark.filterwarnings("error")
def test_a_level_is_matched_in_another_type(levels, values, n_repeats):
    model = NaiveBayesClassifier(categorical_features="all").fit({"a": np.tile(levels, 5)}, [0, 1] * 5)
    assert model.predict({"a": np.tile(values, n_repeats)}).tolist() == [0, 1] * n_repeats


@pytest.mark.parametrize(
    ("levels", "value"),
    [([0.1, 0.7], 0.7 + 1e-12), (["2.5", "3.0rc"], "2.50"), (["007", "x"], 7), (["1.0", "1.00"], 1)],
)
def test_a_value_that_only_resembles_a_level_is_unknown(levels, value):
    model = NaiveBayesClassifier(categorical_features="all").fit({"a": levels * 5}, [0, 1] * 5)
    with pytest.warns(UnseenCategoryWarning):
        assert model.predict_proba({"a": [value]}).tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("container", [lambda table: table, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)])
def test_arrow_decimals_and_large_codes(container):
    prices = pa.array([Decimal("1.10"), None, Decimal("7.30")] * 20)
    table = container(pa.table({"price": prices, "code": [2**60, 2**60 + 1, None] * 20}))
    model = NaiveBayesClassifier(categorical_features=["code"]).fit(table, [0, 1, 2] * 20)
    assert model.schema_["price"].cuts == pytest.approx([4.2])
    assert model.schema_["code"].levels == (2**60, 2**60 + 1)
    assert model.predict(table)[:3].tolist() == [0, 1, 2]


@pytest.mark.parametrize("right", [True, False])
@pytest.mark.parametrize("card", ["nb", "forest", "bagged_nb"])
def test_intervals_bin_raw_numbers(card, right, tmp_path):
    x = pd.Series(np.random.default_rng(0).integers(1, 40, 300) / 4).mask(np.arange(300) < 5)
    binned = pd.DataFrame({"x": pd.cut(x, [0, 2.5, 5, 10], right=right)})
    bnens.save(make(card).fit(binned, x > 4), tmp_path / "model")
    model = bnens.load(tmp_path / "model")
    for raw in (x, x.map(str, na_action="ignore")):
        np.testing.assert_array_equal(model.predict_proba(pd.DataFrame({"x": raw})), model.predict_proba(binned))
    with pytest.warns(UnseenCategoryWarning, match="11"):
        model.predict(pd.DataFrame({"x": [1, 11]}))


def test_intervals_of_dates():
    days = pd.Series(pd.date_range("2020-01-02", periods=60))
    binned = pd.DataFrame({"day": pd.cut(days, pd.date_range("2020-01-01", periods=4, freq="MS"))})
    model = NaiveBayesClassifier().fit(binned, days.index > 30)
    np.testing.assert_array_equal(model.predict_proba(pd.DataFrame({"day": days})), model.predict_proba(binned))


@pytest.mark.parametrize("card", ["nb", "bagged_nb", "negative_correlation"])
def test_an_array_after_a_frame_warns(card):
    X, y = numeric_table(0)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        make(card).fit(X, y).predict(X.to_numpy())


def test_a_network_checks_its_arguments():
    X, y = discrete_table(0)
    network = NaiveBayesClassifier().fit(X, y).network_
    with pytest.raises(ParameterError, match="Did you mean 'mean'"):
        Network(network.structure, network.counts, network.prior, "MEAN")
    same = Network(network.structure, network.counts, 1.0)
    np.testing.assert_array_equal(same.predict_proba(same.schema.encode(X)), network.predict_proba(X))
    reordered = X.astype(pd.CategoricalDtype(["v", "u"])).dropna()
    with pytest.raises(DataError, match="another schema"):
        network.predict_proba(Schema.learn(reordered, y[reordered.index]).encode(reordered))


def test_another_library_s_discretizer_is_refused():
    with pytest.raises(ParameterError, match="would not run this KBinsDiscretizer"):
        NaiveBayesClassifier(numeric=KBinsDiscretizer(3)).fit(*numeric_table(0))


@pytest.mark.parametrize("card", ["nb", "forest", "irsade", "bagged_nb", "pruned_ade"])
def test_a_model_that_uses_no_feature_says_so(card):
    with pytest.warns(FittingWarning, match="uses no feature"):
        make(card).fit(np.arange(600).reshape(200, 3) // 6, np.arange(200) % 2)


def rare_class(n_rows, seed):
    y = np.isin(np.arange(n_rows), np.random.default_rng(seed).choice(n_rows, 30, replace=False))
    X = np.random.default_rng(seed).normal(size=(n_rows, 5)) + np.outer(y, [8, 0, 0, 0, 0])
    return pd.DataFrame(X).add_prefix("x"), y


def test_the_forest_keeps_a_rare_class_in_a_million_rows():
    model, (X, y) = make("forest", n_estimators=8).fit(*rare_class(1_000_000, 0)), rare_class(1000, 1)
    assert model.predict(X[y]).mean() > 0.9


@pytest.mark.parametrize("card", ["forest", "nb"])
def test_a_streamed_fit_keeps_a_rare_class(card, tmp_path, small_chunks, monkeypatch):
    monkeypatch.setattr("bnens.io._sources.source._CHUNK_ROWS", 8192)
    X, y = rare_class(60_000, 0)
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    model, (X, y) = scale.fit_files(make(card), tmp_path / "rows.parquet", target="y"), rare_class(1000, 1)
    assert model.predict(X[y]).mean() > 0.9


def test_too_many_draws_are_refused_at_once():
    X, y = discrete_table(0)
    model = NaiveBayesClassifier().fit(X, y)
    with pytest.raises(ParameterError, match="Lower draws"):
        bayes.predict_interval(model, X, draws=10**9, fixed_structure=True)
    with pytest.raises(ParameterError, match="past the limit"):
        bayes.check(model, X, y, draws=10**9)

"""The exported SQL, run in SQLite and DuckDB, against the model's own answers."""

import sqlite3
import warnings
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import interop
from bnens.exceptions import DataError, ExportWarning, ParameterError, StructureError
from bnens.interop._sql_expressions import exact_number
from tests.helpers import discrete_table, mixed_table, numeric_table

pytestmark = pytest.mark.filterwarnings(
    "ignore::bnens.exceptions.UnseenCategoryWarning",
    "ignore::bnens.exceptions.FittingWarning",
    "ignore::bnens.exceptions.ExportWarning",
)


def in_sqlite(query, X, table="input"):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql(table, database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(query, X, table="input"):
    with duckdb.connect(":memory:", config={"threads": 2}) as database:
        database.register(table, X)
        return database.execute(query).df()


@pytest.fixture
def sql(tmp_path):
    def write(model, **options):
        interop.export(model, tmp_path / "score.sql", **options)
        return (tmp_path / "score.sql").read_bytes().decode()

    return write


def check(query, model, X, answered=None, classes=None):
    classes = model.classes_ if classes is None else classes
    answered = np.ones(len(X), dtype=bool) if answered is None else np.asarray(answered)
    expected = model.predict_proba(X[answered])
    first_best = (expected >= expected.max(axis=1, keepdims=True) - 1e-13).argmax(axis=1)
    for database in (in_sqlite, in_duckdb):
        result = database(query, X)
        assert list(result) == ["prediction", *(f"p_{label}" for label in classes)]
        assert result[~answered].isna().all(axis=None)
        np.testing.assert_allclose(result[answered].iloc[:, 1:].to_numpy(float), expected, rtol=0, atol=1e-9)
        assert list(result["prediction"][answered]) == list(classes[first_best])


@pytest.mark.parametrize("missing", ["marginalize", "category"])
def test_naive_bayes_answers_every_row(sql, missing):
    X, y = mixed_table(0)
    model = bnens.NaiveBayesClassifier(numeric="mdl", missing=missing).fit(X, y)
    with warnings.catch_warnings(action="error"):
        query = sql(model)
    check(query, model, X)


def test_a_hidden_parent_gives_null_and_a_warning(sql):
    X, y = discrete_table(1)
    model = bnens.TANClassifier().fit(X, y)
    with pytest.warns(ExportWarning, match='missing="category"'):
        query = sql(model)
    needs_a_sum = np.zeros(len(X), dtype=bool)
    for child, parents in model.networks_[0].structure.parents.items():
        needs_a_sum |= X[child].notna() & X[list(parents)].isna().any(axis=1)
    assert 0 < needs_a_sum.sum() < len(X)
    check(query, model, X, ~needs_a_sum)


def test_missing_as_a_category_answers_nulls_in_parents(sql):
    X, y = discrete_table(1)
    model = bnens.KDBClassifier(k=2, missing="category").fit(X, y)
    with pytest.warns(ExportWarning, match="row with an unseen level"):
        check(sql(model), model, X)


def test_a_forests_network_backs_off(sql):
    X, y = mixed_table(2)
    forest = bnens.BayesForestClassifier(n_estimators=2, random_state=0).fit(X, y)
    for network in forest.networks_:
        check(sql(network), network, X, classes=forest.classes_)
    with pytest.raises(StructureError, match=r"BayesForestClassifier.*ScorecardClassifier"):
        sql(forest)


def test_a_scorecard_with_a_pair_and_many_classes(sql):
    random = np.random.default_rng(0)
    a, b = random.integers(3, size=(2, 900))
    X = pd.DataFrame({"a": np.array(list("pqr"))[a], "b": np.array(list("xyz"))[b], "c": random.normal(size=900)})
    model = bnens.ScorecardClassifier(n_pairs=1).fit(X, (a + b) % 3 + 3 * np.digitize(X["c"], [-0.5, 0, 0.5]))
    assert model.pairs_
    X = X[:60].mask(random.random((60, 3)) < 0.2)
    X.loc[:5, "a"] = "unseen"
    check(sql(model), model, X)


def test_the_linear_card_answers_every_row(sql):
    X, y = mixed_table(0)
    model = bnens.BoostedForestClassifier(families="linear", max_rounds=0, random_state=0).fit(X, y)
    X = X[:60].mask(np.random.default_rng(0).random(X[:60].shape) < 0.2)
    check(sql(model), model, X)
    shifted = bnens.DecisionClassifier.from_fitted(model, class_prior=[0.1, 0.1, 0.8])
    check(sql(shifted), shifted, X)


def test_an_imported_network_with_intervals(sql):
    X, y = numeric_table(3, missing=0)
    X = pd.DataFrame(X).rename(columns=str)
    fitted = bnens.TANClassifier(numeric="quantile").fit(X, y)
    model = interop.from_pgmpy(interop.to_pgmpy(fitted), fitted.schema_.target)
    check(sql(model), model, X)


def test_doubles_are_written_exactly():
    random = np.random.default_rng(0)
    values = [*(random.normal(size=300) * 10.0 ** random.integers(-300, 300, 300)), 5e-324, 0.1, -2.5, 0.0, np.inf]
    query = "SELECT " + ", ".join(map(exact_number, values))
    for connect in (sqlite3.connect, duckdb.connect):
        with closing(connect(":memory:")) as database:
            assert list(database.execute(query).fetchone()) == values


def test_values_at_and_beside_cuts(sql):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(size=200), "day": pd.date_range("2020-01-01", periods=200, freq="25h")})
    model = bnens.NaiveBayesClassifier(numeric="quantile").fit(X, random.integers(2, size=200))
    cuts = np.array(model.schema_["x"].cuts)
    times = np.round(np.array(model.schema_["day"].cuts) * 1e6).astype("datetime64[us]")
    numbers = [*cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf), np.nan]
    days = [*times, *(times + 1), *(times - 1), np.datetime64("NaT")]
    check(sql(model), model, pd.DataFrame({"x": numbers, "day": days}))
    odd = pd.DataFrame(
        {"x": ["0.1", "word", "0.1", "0.1"], "day": ["2020-03-01"] * 2 + ["1/3/2020", "2020-03-01T10:00+02"]}
    )
    assert list(in_sqlite(sql(model), odd)["p_0"].notna()) == [True, False, False, False]


def test_levels_match_across_types(sql):
    X = pd.DataFrame({"n": [0, 1, 2, 2], "flag": [True, False, True, True], "id": 2**60 + np.array([0, 1, 1, 2])})
    model = bnens.NaiveBayesClassifier(categorical_features="all").fit(X, [True, False, False, True])
    for rows in (X, X.astype({"n": float, "flag": int}), X.assign(n=X["flag"]), X.assign(n=[0.5, 7, None, 1])):
        check(sql(model), model, rows)


def test_zero_probabilities_and_ties(sql):
    X = pd.DataFrame({"a": list("ppqqr"), "b": list("xxyyz")})
    model = bnens.NaiveBayesClassifier(estimate="map").fit(X, list("bbcca"))
    rows = pd.DataFrame({"a": ["p", "p", None], "b": ["x", "y", None]})
    assert model.predict_proba(rows[:1])[0, 0] == 0
    check(sql(model), model, rows, answered=[True, False, True])


def test_a_thousand_features_and_thousands_of_levels(sql):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.choice(list("abc"), (30, 1050))).add_prefix("f")
    model = bnens.NaiveBayesClassifier().fit(X, np.arange(30) % 2)
    check(sql(model), model, X[:3])
    X = pd.DataFrame({"code": [f"c{level}" for level in range(4200)]})
    model = bnens.NaiveBayesClassifier(categorical_features="all").fit(X, random.integers(2, size=4200))
    check(sql(model), model, X[::97])


def test_odd_text_stays_text(sql):
    words = ["it's", 'a "b"', "x; y", "-- z", "/* é", "two\r\nlines", "back\\", "?"]
    X = pd.DataFrame({word: np.roll(words, shift) for shift, word in enumerate(words)})
    model = bnens.NaiveBayesClassifier().fit(X, words)
    check(sql(model), model, X)
    for database in (in_sqlite, in_duckdb):
        for table in ("step_1", "my table; --"):
            result = database(sql(model, table=table, keep=["it's"]), X, table)
            assert list(result["it's"]) == list(result["prediction"]) == words
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(sql(model), X.drop(columns="?"))


def test_refusals_write_nothing(sql, tmp_path):
    X, y = numeric_table(0)
    with pytest.raises(StructureError, match=r"Gaussian.*auto"):
        sql(bnens.NaiveBayesClassifier(numeric="gaussian").fit(X, y))
    with pytest.raises(StructureError, match="AODEClassifier"):
        sql(bnens.AODEClassifier().fit(X, y))
    with pytest.raises(StructureError, match="apart"):
        sql(bnens.NaiveBayesClassifier().fit(pd.DataFrame({"a": list("xy"), "A": list("xy")}), [0, 1]))
    with pytest.raises(DataError, match="cannot hold"):
        sql(bnens.NaiveBayesClassifier().fit(pd.DataFrame({"a": ["x\0y", "z"]}), [0, 1]))
    wide = pd.DataFrame({"a": np.arange(400), "b": np.arange(400)})
    large = bnens.TANClassifier(categorical_features="all").fit(wide, np.arange(400) % 2)
    with pytest.raises(StructureError, match="past the limit"):
        sql(large)
    with pytest.raises(ParameterError, match="only SQL"):
        interop.export(large, tmp_path / "model.bif", table="rows")
    assert not list(tmp_path.iterdir())


def test_the_command_line(run, tmp_path):
    X, y = discrete_table(0, missing=0)
    model = bnens.TANClassifier().fit(X, y)
    bnens.save(model, tmp_path / "model.bnens")
    run("export", "model.bnens", "-o", "score.sql", "--table", "rows", "--keep", "key")
    result = in_sqlite((tmp_path / "score.sql").read_text(), X.assign(key=range(len(X))), "rows")
    assert list(result["key"]) == list(range(len(X)))
    assert list(result["prediction"]) == list(model.predict(X))

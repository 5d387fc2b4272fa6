"""Identifiers, free text and counters are no features, by one rule in Python and at the command line."""

import zipfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import bnens
from bnens._core.data.dataset import Dataset
from bnens._core.data.identifiers import find_identifiers
from bnens._estimators.training import seeded
from bnens.exceptions import DataError, IdentifierWarning
from tests.helpers import CARDS, mixed_table, shared

pytestmark = pytest.mark.filterwarnings(
    "error::bnens.exceptions.IdentifierWarning", "error::bnens.exceptions.UnseenCategoryWarning"
)


def with_emails(n_rows=120):
    X, y = mixed_table(0, n_rows)
    return X.assign(email=[f"person{n}@example.org" for n in range(n_rows)]), y


def saved_bytes(model, path):
    bnens.save(model, path)
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def reason(values, name="a"):
    X = {name: values, "other": np.arange(len(values)) % 3}
    return find_identifiers(Dataset.of(X, np.arange(len(values)) % 2)).get(name)


def words(n_levels, n_rows):
    return [f"w{n % n_levels}" for n in np.random.default_rng(0).permutation(n_rows)]


@pytest.mark.parametrize("card", CARDS)
def test_no_identifier_reaches_the_saved_file(card, tmp_path):
    X, y = with_emails()
    with pytest.warns(IdentifierWarning, match="'email' as an identifier") as caught:
        model = seeded(bnens.from_card(card), 0).fit(X, y)
    assert [warning.category for warning in caught].count(IdentifierWarning) == 1
    assert b"example.org" not in saved_bytes(model, tmp_path / "model")
    loaded = bnens.load(tmp_path / "model")
    for table in (X, X.assign(email="new@example.com"), X.drop(columns="email")):
        np.testing.assert_allclose(loaded.predict_proba(table), model.predict_proba(X))


@pytest.mark.parametrize(
    "change", [lambda X: X.astype({"email": "category"}), lambda X: X.to_numpy(), lambda X: pd.concat([X] * 3)]
)
def test_an_identifier_is_found_in_any_form(change, tmp_path):
    X, y = with_emails()
    X = change(X)
    with pytest.warns(IdentifierWarning):
        model = bnens.NaiveBayesClassifier().fit(X, np.resize(y, len(X)))
    assert b"example.org" not in saved_bytes(model, tmp_path / "model")
    assert model.score(X, np.resize(y, len(X))) > 0.8


def test_a_named_column_stays():
    X, y = with_emails()
    inner = bnens.NaiveBayesClassifier(categorical_features=["email"], numeric={"n": "quantile"})
    for model in (inner, bnens.from_card("bagged_nb", estimator=inner)):
        schema = model.fit(X.assign(n=np.arange(120)), y).schema_
        assert (len(schema["email"].levels), schema["n"].n_states) == (120, 5)


def test_a_user_s_pipeline_gets_its_text():
    X = pd.DataFrame({"note": [f"order {n} was {'late' if n % 2 else 'fine'} as we saw" for n in range(60)]})
    pipeline = make_pipeline(make_column_transformer((CountVectorizer(), "note")), MultinomialNB())
    model = bnens.from_card("bagged_nb", estimator=pipeline, n_estimators=3)
    assert model.fit(X, np.arange(60) % 2).score(X, np.arange(60) % 2) == 1


def test_the_rule_for_text():
    assert [reason(words(n, n)) for n in (11, 12)] == [None, "an identifier"]
    assert [reason(words(n, 100)) for n in (90, 91)] == [None, "an identifier"]
    assert [reason(words(n, 3000)) for n in (1450, 1550)] == [None, "an identifier"]
    assert reason([f"a note of {n} words" for n in range(50)]) == "free text"
    assert reason(words(300, 300) + ["none"] * 700) == "an identifier"
    assert not find_identifiers(Dataset.of({"a": words(50, 50)}, np.arange(50) % 2, np.arange(50) + 10))


def test_the_rule_for_numbers():
    random = np.random.default_rng(0)
    incomes = random.lognormal(11, 1, 200).round()
    assert reason(np.arange(200) + 5000) == reason(random.permutation(400)[:200] * 1.0) == "a counter"
    assert reason(incomes) is reason(np.arange(200) / 8) is reason(random.integers(400, size=200)) is None
    assert reason(incomes, "customer_id") == "an identifier"
    assert reason(np.arange(200) // 2, "store_id") is None
    assert not find_identifiers(Dataset.of({"dose": np.arange(50)}, np.arange(50) > 20))


@pytest.mark.parametrize("n_rows", [200, 3000])
@pytest.mark.parametrize("file", ["t.csv", "t.parquet"])
def test_a_counter_in_a_sorted_file_is_dropped(file, n_rows, run, small_chunks):
    frame = pd.DataFrame({"n": np.arange(n_rows) + 1, "a": words(3, n_rows), "y": np.arange(n_rows) < n_rows // 2})
    frame.to_csv(file, index=False) if file == "t.csv" else frame.to_parquet(file)
    assert "Dropped 'n' as a counter" in run("fit", file, "--model", "nb", "-o", "m").err
    assert bnens.load("m").schema_.features == ("a",)
    run("fit", file, "--model", "nb", "--numeric", "n", "-o", "m")
    assert bnens.load("m").score(frame, frame["y"]) > 0.99


@pytest.mark.parametrize("most_levels", [5000, 1_000_000])
def test_dask_sets_identifiers_aside_and_keeps_a_key_that_recurs(most_levels, tmp_path, monkeypatch):
    for module in ("scale._survey", "_core.data.columns"):
        monkeypatch.setattr(f"bnens.{module}.MAX_LEVELS", most_levels)
    monkeypatch.setattr("bnens.scale._survey._SAMPLE_ROWS", 2000)
    X, y = with_emails(12_000)
    frame = dd.from_pandas(X.assign(key=words(3000, 12_000), y=y), npartitions=3)
    with pytest.warns(IdentifierWarning, match="Set aside 'email' as an identifier. "):
        model = bnens.scale.fit_dask(bnens.NaiveBayesClassifier(), frame, target="y")
    assert b"example.org" not in saved_bytes(model, tmp_path / "model")
    assert len(model.schema_["key"].levels) == 3000


def test_dask_refuses_too_many_levels_in_a_column_that_is_named(monkeypatch):
    for module in ("scale._survey", "_core.data.columns"):
        monkeypatch.setattr(f"bnens.{module}.MAX_LEVELS", 100)
    X, y = with_emails(400)
    model = bnens.NaiveBayesClassifier(categorical_features=["email"])
    with pytest.raises(DataError, match="past the limit of 100"):
        bnens.scale.fit_dask(model, dd.from_pandas(X.assign(y=y), npartitions=5), target="y")


def reason_when_sorted(values, name="n"):
    X = {name: values, "other": np.arange(len(values)) % 3}
    return find_identifiers(Dataset.of(X, np.arange(len(values)) < len(values) // 2)).get(name)


@pytest.mark.parametrize(
    "values",
    [
        np.r_[np.arange(400), 7],
        np.r_[np.zeros(30), np.arange(370)],
        np.arange(400) * 100 + 1000,
        np.arange(20)[::-1] * 100,
        np.sort(np.random.default_rng(0).choice(10**6, 400, replace=False)),
        np.arange(400) + 1_600_000_000,
        np.arange(400) + 20_240_001,
    ],
)
def test_a_counter_may_have_ties_steps_and_gaps(values):
    assert reason_when_sorted(values) == "a counter"


def test_wide_steps_are_a_measurement_unless_the_classes_come_in_blocks():
    assert reason(np.arange(400) * 100) is None
    assert reason_when_sorted(np.random.default_rng(0).permutation(400) * 100) is None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", np.arange(1900, 2021)),
        ("AgeAtEntry", np.arange(18, 80)),
        ("temp_c", np.arange(-20.0, 60)),
        ("x", 1_600_000_000 + np.random.default_rng(0).integers(1, 30, 3000).cumsum()),
        ("x", 1_600_000_000_000 + 3_600_000 * np.arange(500)),
        ("x", pd.date_range("2020", periods=700).strftime("%Y%m%d").astype(int).to_numpy()),
        ("gini_index", np.random.default_rng(0).integers(100_000, size=500)),
    ],
)
def test_measurements_and_times_stay(name, values):
    assert reason(values, name) is reason_when_sorted(values, name) is None
    assert reason(values, f"{name}_id") == reason(values, "row_index") == "an identifier"


def test_placeholders_hide_no_identifiers():
    assert [reason(words(n, n) + ["none"] * 320) for n in (24, 25, 80)] == [None, "an identifier", "an identifier"]
    assert reason(words(80, 80) + ["none", "unknown"] * 160) == "an identifier"
    assert reason(words(40, 80) + ["none"] * 320) is None


@pytest.mark.parametrize("n_people", [6, 200])
def test_a_column_that_names_the_groups_is_set_aside(n_people, tmp_path):
    people, random = np.arange(n_people).repeat(6), np.random.default_rng(0)
    X = pd.DataFrame({"email": [f"p{n}@example.org" for n in people], "sex": np.array(["f", "m"])[people % 2]})
    X = X.assign(device=X["email"] + np.resize(["a", "b"], len(X)), x=random.normal(size=len(X)))
    X = X.assign(own=random.lognormal(11, 1, n_people).round()[people])
    with pytest.warns(IdentifierWarning, match="Set aside 'email', 'device' as an identifier. "):
        model = bnens.NaiveBayesClassifier().fit(X, X["x"] > 0, groups=X["email"])
    assert b"example.org" not in saved_bytes(model, tmp_path / "model")


def test_numbers_and_placeholders_that_name_the_groups():
    people = np.arange(200).repeat(4)
    X = {"n": people, "email": np.where(people % 5, "none", people.astype(str)), "x": np.sqrt(np.arange(800))}
    found = find_identifiers(Dataset.of(X, people % 2, groups=people))
    assert found == {"n": "a counter", "email": "an identifier"}
    assert not find_identifiers(Dataset.of(X, people % 2, groups=np.zeros(800)))


def test_no_public_table_loses_a_column():
    for path in shared("tables").glob("*.parquet"):
        X = pd.read_parquet(path)
        assert not find_identifiers(Dataset.of(X.iloc[:, :-1], np.arange(len(X)) % 2)), path.name


def test_large_whole_weights_do_not_make_addresses_levels():
    X, y = with_emails()
    assert find_identifiers(Dataset.of(X[["email"]], y, np.arange(120) + 500)) == {"email": "an identifier"}


@pytest.mark.parametrize("dtype", [object, "string"])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+01:00"])
def test_dates_as_text_are_times(form, dtype):
    days = pd.date_range("2020", periods=700)
    X, y = pd.DataFrame({"sent": pd.Series(days.strftime(form), dtype=dtype)}), days.year > 2020
    X.loc[[0, 3]] = None
    streamed = bnens.scale.fit_dask(bnens.NaiveBayesClassifier(), dd.from_pandas(X.assign(y=y), 3), target="y")
    for model in (bnens.NaiveBayesClassifier().fit(X, y), streamed):
        assert model.schema_["sent"].is_date
        assert model.predict(pd.DataFrame({"sent": ["2019-05-01", "2023-05-01"]})).tolist() == [False, True]
    assert reason([f"{1000 + n}-45-67" for n in range(50)]) == "an identifier"

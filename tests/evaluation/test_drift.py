"""Drift, against worked calculations, the formula on the raw rows, and simulated tables."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression

import bnens
from bnens.cards import from_card, list_cards
from bnens.evaluation import drift
from bnens.exceptions import DataError, FittingWarning, ParameterError

pytestmark = pytest.mark.filterwarnings("ignore:The model uses no feature")
TESTS = Path(__file__).parents[1]
SHIFTS = ["moderate", "large"]


def draw(seed, n_rows, shift=0.0):
    random = np.random.default_rng(seed)
    y = pd.Series(np.where(random.random(n_rows) < 0.3, "yes", "no"), name="sold")
    columns = {
        "noise": random.normal(shift, 1, n_rows),
        "signal": random.normal(y == "yes", 1),
        "calls": random.poisson(0.7, n_rows),
        "spent": np.where(random.random(n_rows) < 0.05, np.nan, random.lognormal(3, 2, n_rows)),
        "town": random.zipf(1.5, n_rows).clip(max=5000).astype(str),
        "color": random.choice(["red", "blue", None], n_rows),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 700, n_rows), "D"),
    }
    return pd.DataFrame(columns), y


def fit(X, model=None, **arguments):
    n_rows = len(pd.DataFrame(X))
    return (model or bnens.NaiveBayesClassifier()).fit(X, np.arange(n_rows) % 2, **arguments)


def by_formula(before, after):
    before, after = np.divide(before, np.sum(before)), np.divide(after, np.sum(after))
    return np.sum((after - before) * np.log(after / before))


def repeated(counts):
    return {"x": pd.Series([value for value, count in counts.items() for _ in range(count)])}


def test_a_worked_calculation():
    model = fit(repeated({"a": 500, "b": 400, None: 100}))
    row = drift(model, repeated({"a": 60, "b": 70, None: 50, "c": 20})).loc["x"]
    # The level "c" is half a row in training.
    terms = [-0.2 * np.log(0.3 / 0.5), -0.05 * np.log(0.35 / 0.4), 0.15 * np.log(2.5), 0.0995 * np.log(0.1 / 0.0005)]
    assert row["psi"] == pytest.approx(sum(terms))
    assert row["chance"] == pytest.approx((1 / 1000 + 1 / 200) * stats.chi2.isf(0.01, 3))
    assert row[["verdict", "value", "before", "after"]].tolist() == ["large", "missing", 0.1, pytest.approx(0.25)]
    # "a" lost more, but not half as much again. With fewer missing values it is the one that is named.
    assert drift(model, repeated({"a": 60, "b": 80, None: 40, "c": 20})).loc["x", "value"] == "“a”"


@pytest.mark.parametrize("numeric", ["mdl", "gaussian", {"noise": list(np.linspace(-3, 3, 200))}])
def test_numbers_are_read_in_deciles_however_the_model_cuts_them(numeric):
    (X, y), (new, _) = draw(0, 5000), draw(1, 5000, shift=0.4)
    edges = X["noise"].quantile(np.arange(1, 10) / 10)
    expected = by_formula(*(np.bincount(np.searchsorted(edges, rows["noise"])) for rows in (X, new)))
    result = drift(bnens.NaiveBayesClassifier(numeric=numeric).fit(X, y), new)
    assert result["psi"].iloc[0] == result.loc["noise", "psi"] == pytest.approx(expected, rel=0.03)
    assert result["verdict"].tolist() == ["moderate"] + ["stable"] * 6
    assert result.loc["noise", "value"].startswith("above ")


@pytest.mark.parametrize(
    ("n_rows", "share", "verdict"),
    [
        (2000, 0.65, "stable"),
        (2000, 0.66, "moderate"),
        (2000, 0.73, "moderate"),
        (2000, 0.75, "large"),
        (50, 0.66, "unclear"),
        (100, 0.66, "moderate"),
    ],
)
def test_verdicts_on_both_sides_of_each_limit(n_rows, share, verdict):
    n_first = round(share * n_rows)
    model = fit(repeated({"a": 1000, "b": 1000}))
    assert drift(model, repeated({"a": n_first, "b": n_rows - n_first})).loc["x", "verdict"] == verdict


@pytest.mark.parametrize(("n_train", "n_new"), [(30, 30), (200, 100), (3000, 12), (40, 3000), (3000, 3000)])
def test_like_rows_have_not_drifted(n_train, n_new):
    n_alarms = 0
    for seed in range(4):
        model = bnens.NaiveBayesClassifier().fit(*draw(seed, n_train))
        results = [drift(model, draw([seed, i], n_new)[0]) for i in range(1, 6)]
        n_alarms += sum(result["verdict"].isin(SHIFTS).any() for result in results)
    assert n_alarms <= 1


def test_thousands_of_levels():
    random = np.random.default_rng(0)
    train, new = ({"x": random.integers(0, 3000, 8000).astype(str)} for _ in range(2))
    model = fit(train)
    assert drift(model, new).loc["x", "psi"] < 0.02
    assert drift(model, train).loc["x", "psi"] < 1e-9
    for value, words in (("17", "“17”"), ("new", "a level not seen in training")):
        row = drift(model, {"x": np.where(np.arange(8000) < 2400, value, new["x"])}).loc["x"]
        assert (row["verdict"], row["value"]) == ("large", words)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("color", "green", "a level not seen in training"),
        ("color", None, "missing"),
        ("signal", np.nan, "missing"),
        ("calls", -9, "up to -1"),
        ("day", pd.Timestamp("2030-01-01"), "after 2021-"),
    ],
)
def test_it_says_what_moved(column, value, words):
    new = draw(1, 1000)[0]
    new.loc[:399, column] = value
    result = drift(bnens.NaiveBayesClassifier().fit(*draw(0, 1000)), new)
    assert result.index[result["verdict"].isin(SHIFTS)].tolist() == [column]
    assert result.loc[column, "value"].startswith(words)


def test_shared_values_have_their_own_bins_in_any_precision():
    train = pd.DataFrame(repeated({0.1: 970, 0.7: 30})).assign(constant=0)
    model = fit(train)
    assert drift(model, train.astype(np.float32))["psi"].max() < 1e-9
    result = drift(model, pd.DataFrame(repeated({0.1: 700, 0.7: 300})).assign(constant=np.arange(1000) % 2))
    assert result.loc["x", "psi"] == pytest.approx(by_formula([97, 3], [70, 30]))
    assert result.loc["constant", ["verdict", "value"]].tolist() == ["large", "above 0"]


def messages(seed, extra=""):
    random = np.random.default_rng(seed)
    texts = [" ".join(f"w{k}" for k in random.zipf(1.3, 10).clip(max=9999)) for _ in range(600)]
    return {"note": [f"{text} {extra}" if i % 4 == 0 else text for i, text in enumerate(texts)]}


def test_words():
    model = fit(messages(0), bnens.NaiveBayesClassifier(text_features=["note"]))
    assert drift(model, messages(1)).loc["note", "verdict"] == "stable"
    for word in ("w20", "recall"):
        assert drift(model, messages(1, word)).loc["note", ["verdict", "value"]].tolist() == ["large", f"with “{word}”"]
    assert drift(model, {"note": [None] * 50}).loc["note", ["verdict", "after"]].tolist()[0] == "large"


def test_a_matrix_of_counts():
    train, new = (sparse.csr_array(np.random.default_rng(seed).poisson(0.1, (800, 50))) for seed in (0, 1))
    model = from_card("multinomial_nb").fit(train, np.arange(800) % 2)
    assert drift(model, new).loc["counts", "verdict"] == "stable"
    assert drift(model, new.multiply(np.arange(50) != 7)).loc["counts", "value"] == "with “x7”"


def test_weights():
    (X, y), new = draw(0, 2000), draw(1, 2000, shift=0.5)[0]
    counts = np.random.default_rng(0).integers(0, 4, 2000)
    model = bnens.NaiveBayesClassifier(weight_kind="frequency")
    weighted = drift(model.fit(X, y, counts), new, counts)
    rows = np.repeat(np.arange(2000), counts)
    pd.testing.assert_frame_equal(weighted, drift(model.fit(X.iloc[rows], y.iloc[rows]), new.iloc[rows]))

    # Weights that make a rare class count for more describe no population. Those that undo a sample's bias do.
    X["signal"] += 3 * (y == "yes")
    assert drift(bnens.NaiveBayesClassifier().fit(X, y, np.where(y == "yes", 7 / 3, 1)), X)["psi"].max() < 1e-9
    kept = (y == "yes") | (np.arange(2000) % 2 == 0)
    model = bnens.NaiveBayesClassifier().fit(X[kept], y[kept], np.where(y[kept] == "yes", 1, 2))
    assert drift(model, X).loc["signal", "psi"] < 0.02


@pytest.mark.parametrize("order", ["signal", "noise"])
def test_chunks_in_any_order_and_files(order, tmp_path):
    (X, y), new = draw(0, 3000), draw(1, 3000, shift=0.5)[0]
    expected = drift(bnens.NaiveBayesClassifier().fit(X, y), new)["psi"]
    model, schema = bnens.DecisionClassifier("nb"), bnens.Schema.learn(X, y)
    for rows in np.array_split(X[order].argsort().to_numpy(), 10):
        model.partial_fit(X.iloc[rows], y.iloc[rows], schema=schema)
    X.sort_values(order).join(y).to_parquet(tmp_path / "rows.parquet")
    streamed = bnens.scale.fit_files(bnens.NaiveBayesClassifier(), tmp_path / "rows.parquet", target="sold")
    for fitted in (model, streamed):
        assert drift(fitted, new)["psi"][expected.index].tolist() == pytest.approx(expected.tolist(), abs=0.03)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("card", [card.name for card in list_cards()])
def test_every_card_from_its_file(card, tmp_path):
    (X, y), new = draw(0, 300), draw(1, 300, shift=1.2)[0]
    X = X.drop(columns="town")
    model = from_card(card).fit(X, y)
    bnens.save(model, tmp_path / "model")
    result = drift(bnens.load(tmp_path / "model"), new)
    pd.testing.assert_frame_equal(result, drift(model, new))
    expected = drift(bnens.NaiveBayesClassifier().fit(X, y), new)
    assert result["psi"][expected.index].tolist() == pytest.approx(expected["psi"].tolist())
    assert result.index[result["verdict"].isin(SHIFTS)].tolist() == ["noise"]


@pytest.mark.parametrize("card", ["scorecard", pytest.param("boosted_forest", marks=pytest.mark.slow)])
def test_the_score(card):
    (X, y), new = draw(0, 1000), draw(1, 1000)[0]
    model = from_card(card, random_state=0).fit(X[["signal", "noise", "spent"]], y)
    assert drift(model, new)["verdict"].iloc[0] == "stable"
    new["signal"] += 1
    for fitted in (model, bnens.DecisionClassifier.from_fitted(model, class_prior={"yes": 0.05, "no": 0.95})):
        row = drift(fitted, new).iloc[0]
        assert (row.name, row["verdict"]) == ("(score)", "large")
        limit = float(row["value"].removeprefix("probability of “yes” above ").removesuffix("%")) / 100
        assert np.mean(fitted.predict_proba(new)[:, 1] > limit) == pytest.approx(row["after"], abs=0.01)


@pytest.mark.slow
def test_a_model_that_remembers_its_rows_has_a_stable_score():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 8)))
    y = X[0] * X[1] + np.sin(3 * X[2]) > 0
    model = bnens.BoostedForestClassifier(random_state=0).fit(X[:1000], y[:1000])
    assert drift(model, X[1000:]).loc["(score)", "psi"] < 0.05


@pytest.mark.parametrize("n_rows", [4, 9, 12, 300])
def test_no_number_of_one_row_is_saved(n_rows, tmp_path):
    numbers = np.random.default_rng(n_rows).lognormal(10, 1, n_rows).round()
    bnens.save(fit({"pay": numbers}, bnens.NaiveBayesClassifier(numeric="gaussian")), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        arrays = [np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")]
    assert not np.isin(numbers, np.concatenate(arrays)).any()


@pytest.mark.parametrize("name", ["nb", "gaussian_nb", "forest", "irsade"])
def test_an_old_model_has_its_counts(name):
    model, table = bnens.load(TESTS / "format_1" / f"{name}.bnens"), TESTS / "format_1" / "table.csv"
    X = bnens.io.read_table(table, schema=model.schema_)
    numeric = [column.name for column in model.schema_.columns if column.cuts or column.kind == "gaussian"]
    with pytest.warns(FittingWarning, match="fit the model again"):
        assert drift(model, X)["psi"].max() < 1e-9
    X[numeric[0]] += 3 * X[numeric[0]].std()
    with pytest.warns(FittingWarning):
        result = drift(model, X)
    assert result.index[result["verdict"].isin(SHIFTS)].tolist() == numeric[:1]


def test_refusals():
    X, y = draw(0, 100)
    with pytest.raises(ParameterError, match="LogisticRegression keeps nothing"):
        drift(LogisticRegression().fit(X[["noise"]], y), X)
    with pytest.raises(DataError, match="no column 'noise'"):
        drift(bnens.NaiveBayesClassifier().fit(X, y), X.drop(columns="noise"))
    model = bnens.load(TESTS / "format_1" / "bagged_nb.bnens")
    with pytest.raises(ParameterError, match=r"keeps no counts.*fit it again"):
        drift(model, bnens.io.read_table(TESTS / "format_1" / "table.csv", schema=model.schema_))


@pytest.mark.parametrize(
    ("first_day", "missing", "verdict"),
    [
        (0, 0, "stable"),
        (200, 0, "large"),
        (-400, 0, "large"),
        (340, 0, "large"),
        (370, 0, "later"),
        (370, 0.3, "large"),
    ],
)
def test_dates_that_only_follow_those_of_training_are_no_shift(first_day, missing, verdict):
    random = np.random.default_rng(0)

    def dates(first, missing):
        days = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(first + random.uniform(0, 400, 1000), unit="D"))
        return pd.DataFrame({"opened": days.mask(random.random(1000) < missing)})

    model = bnens.NaiveBayesClassifier().fit(dates(0, 0), random.integers(2, size=1000))
    found = bnens.evaluation.drift(model, dates(first_day, missing)).loc["opened"]
    assert found["verdict"] == verdict
    assert verdict != "later" or found["value"].startswith("after 202")

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import bnens
from bnens import bayes
from bnens.exceptions import BnensError, UnseenCategoryWarning
from tests.helpers import CARDS, discrete_table, mixed_table, numeric_table, odd_table

X, Y = mixed_table(0)
IS_K1 = Y == "k1"
ENDS = ["lower", "upper", "change_lower", "change_upper"]


def given(X, row):
    return X.assign(**{row["feature"]: np.nan if row["given"] is None else row["given"]})


def assert_brute_force(model, X, table, weights=None):
    base = np.average(model.predict_proba(X), axis=0, weights=weights)
    for row in table.to_dict("records"):
        position = list(model.classes_).index(row["class"])
        expected = np.average(model.predict_proba(given(X, row))[:, position], weights=weights)
        assert (row["probability"], row["change"]) == pytest.approx((expected, expected - base[position]), abs=1e-9)


@pytest.mark.parametrize("card", [card for card in CARDS if card != "negative_correlation"])
def test_an_effect_is_the_mean_prediction_with_that_value(card):
    model = bnens.from_card(card).fit(X, Y)
    table = bnens.effects(model, X, ["n0", "word"], label="k2", max_values=3, prob=None)
    assert_brute_force(model, X, table)
    assert table.groupby("feature")["rows"].sum().tolist() == [len(X)] * 2
    assert table["value"].tolist().count("(missing)") == 2


def test_naive_bayes_has_the_closed_form():
    X, y = discrete_table(0, 300, n_classes=2, missing=0)
    table = bnens.effects(bnens.NaiveBayesClassifier(prior=1.0).fit(X, y), X, "b", label="k0")
    counts = pd.crosstab(X["b"], y)
    likelihoods = (counts + 1) / (counts + 1).sum()
    weights = np.log(likelihoods["k0"] / likelihoods["k1"])
    np.testing.assert_allclose(table["log_odds_change"], weights - weights[X["b"]].mean())
    np.testing.assert_array_equal(table["rows"], counts.sum(axis=1))


def test_a_scorecards_effects_are_its_points():
    X, y = numeric_table(0, 600, n_classes=2, missing=0)
    model = bnens.ScorecardClassifier().fit(X, y)
    points = model.points_.query("table == 'n0' and share > 0")["points"]
    np.testing.assert_allclose(bnens.effects(model, X, "n0", label="k1")["log_odds_change"], points, atol=1e-6)


def test_the_classes_and_the_order_of_features():
    two = bnens.effects(bnens.from_card("nb").fit(X, IS_K1), X)
    assert two["class"].all()
    assert set(two["feature"]) == set(X)
    assert two["strength"].is_monotonic_decreasing
    word = two[two["feature"] == "word"]
    assert word["strength"].iloc[0] == pytest.approx(np.average(word["change"].abs(), weights=word["rows"]))
    many = bnens.effects(bnens.from_card("nb").fit(X, Y), X, "word")
    np.testing.assert_allclose(many.groupby("value")["probability"].sum(), 1)


def test_own_probability_is_of_the_rows_that_have_the_value():
    model = bnens.from_card("tan").fit(X, IS_K1)
    expected = pd.Series(model.predict_proba(X)[:, 1]).groupby(X["word"].fillna("(missing)")).mean()
    table = bnens.effects(model, X, "word")
    np.testing.assert_allclose(table["own_probability"], expected[table["value"]])


@pytest.mark.parametrize("card", ["gaussian_nb", "forest"])
def test_a_weight_counts_as_repeated_rows(card):
    model = bnens.from_card(card).fit(X, IS_K1)
    weights = np.arange(len(X)) % 4
    weighted = bnens.effects(model, X, ["n1", "word"], sample_weight=weights, prob=None, max_values=300)
    repeated = bnens.effects(model, X.loc[X.index.repeat(weights)], ["n1", "word"], prob=None, max_values=300)
    pd.testing.assert_frame_equal(weighted, repeated)


def test_a_long_table_is_sampled_closely_and_alike_each_time():
    X, y = mixed_table(1, 30_000)
    model = bnens.from_card("tan").fit(X, y == "k1")
    sampled = bnens.effects(model, X, "word", prob=None)
    exact = bnens.effects(model, X, "word", prob=None, max_rows=len(X))
    np.testing.assert_allclose(sampled["probability"], exact["probability"], atol=0.01)
    np.testing.assert_array_equal(sampled["rows"], exact["rows"])
    pd.testing.assert_frame_equal(sampled, bnens.effects(model, X, "word", prob=None))


def test_joined_bins_keep_a_step_among_rare_values():
    age = np.arange(4000) % 100
    X, y = pd.DataFrame({"age": age}), (age >= 97) | (np.arange(4000) // 100 % 10 == 0)
    model = bnens.NaiveBayesClassifier(numeric={"age": list(np.arange(99) + 0.5)}).fit(X, y)
    table = bnens.effects(model, X, "age", max_values=4)
    assert (len(table), table["rows"].iloc[-1]) == (4, 120)
    assert bnens.effects(model, X[:1], "age")["change"].max() > 0.5
    assert_brute_force(model, X, table)


def test_of_thousands_of_levels_the_commonest_are_kept():
    codes = np.concatenate([np.arange(3000), np.arange(3000) % 20 + 500])
    X = pd.DataFrame({"shop": [f"s{code}" for code in codes]})
    with pytest.warns(UserWarning, match="commonest levels of 'shop'"):
        table = bnens.effects(bnens.from_card("nb").fit(X, codes % 2), X, "shop")
    assert table["value"].tolist() == [f"s{code}" for code in range(500, 520)]


def test_dates_arrays_and_unseen_levels():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200)})
    model = bnens.from_card("nb").fit(days, np.arange(200) >= 150)
    table = bnens.effects(model, days, "day")
    assert table["value"][0].startswith("up to 2024-05-29")
    assert_brute_force(model, days, table)
    numbers = X[["n0", "n1"]].to_numpy()
    assert set(bnens.effects(bnens.from_card("nb").fit(numbers, Y), numbers, 1)["feature"]) == {"x1"}
    with pytest.warns(UnseenCategoryWarning):
        table = bnens.effects(bnens.from_card("nb").fit(X, IS_K1), X.assign(word="new"), "word")
    assert not table["rows"].any()


def test_the_interval_of_one_feature_matches_draws_made_by_hand():
    X = pd.DataFrame({"a": np.repeat(["u", "v", "u", "v"], [30, 10, 5, 15])})
    y = np.repeat([0, 1], [40, 20])
    row = bnens.effects(bnens.NaiveBayesClassifier(prior=1.0).fit(X, y), X, "a").iloc[0]
    random = np.random.default_rng(0)
    share, u_if_0, u_if_1 = (random.beta(a, b, 100_000) for a, b in [(21, 41), (31, 11), (6, 16)])
    of_u, of_v = (expit(logit(share) + np.log(ratio)) for ratio in (u_if_1 / u_if_0, (1 - u_if_1) / (1 - u_if_0)))
    change = of_u - (35 * of_u + 25 * of_v) / 60
    expected = [*np.quantile(of_u, [0.05, 0.95]), *np.quantile(change, [0.05, 0.95])]
    np.testing.assert_allclose(row[ENDS].to_numpy(float), expected, atol=0.02)


def test_an_ensembles_intervals_need_its_rows_and_match_its_draws():
    X, y = discrete_table(0, 300, n_features=3)
    model = bnens.from_card("aode").fit(X, y)
    assert bnens.effects(model, X, "a")[ENDS].isna().all(axis=None)
    for row in bnens.effects(model, X, ["b", "a"], train=(X, y)).to_dict("records")[::5]:
        draws = bayes.predict_draws(model, given(X, row), train=(X, y), random_state=0).sel({"class": row["class"]})
        np.testing.assert_allclose([row["lower"], row["upper"]], draws.mean("row").quantile([0.05, 0.95]), atol=0.025)


def test_a_decision_classifier_gives_its_own_class_and_probabilities():
    inner = bnens.from_card("nb")
    model = bnens.DecisionClassifier(inner, positive=False, class_prior={True: 0.05, False: 0.95}).fit(X, IS_K1)
    table = bnens.effects(model, X, "word")
    assert not table["class"].any()
    assert_brute_force(model, X, table)
    assert (table["lower"] < table["probability"]).all()
    assert (table["upper"] - table["lower"] < 0.15).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature": "wrod"}, "word"),
        ({"feature": []}, "no feature"),
        ({"label": "k9"}, "not a class"),
        ({"prob": 90}, "prob"),
        ({"max_values": 1}, "max_values"),
        ({"sample_weight": [1, 2]}, "sample_weight"),
        ({"sample_weight": np.zeros(len(X))}, "zero"),
        ({"train": (X, Y)}, "no posterior"),
        ({"train": (X, Y), "prob": None}, "serves only"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(BnensError, match=message):
        bnens.effects(bnens.from_card("scorecard").fit(X, Y), X, **options)


def test_the_verb(run, tmp_path):
    X, y = odd_table()
    X.assign(y=y).to_csv("train.csv", index=False)
    X.assign(w=np.arange(len(X)) % 3).to_csv("new.csv", index=False)
    run("fit", "train.csv", "--model", "aode", "-o", "m")
    result = run("effects", "m", "new.csv", "--weight", "w", "--positive", "_c", "--json", "--plot", "e.svg")
    expected = bnens.effects(bnens.load("m"), X, label="_c", sample_weight=np.arange(len(X)) % 3)
    table = pd.DataFrame(json.loads(result.out)["effects"])
    np.testing.assert_allclose(table[["rows", "probability"]], expected[["rows", "probability"]])
    assert "--train" in result.err
    assert "from $5 to $9^" in (tmp_path / "e.svg").read_text()

    text = run("effects", "m", "new.csv", "--feature", X.columns[0], "--train", "train.csv", "--interval", 0.8).out
    assert all(part in text for part in ("<b>bold</b> & co", "<i>$u_$", "80% interval", "not a causal effect"))
    assert "--positive names 'x'" in run("effects", "m", "new.csv", "--positive", "x", status=2).err
    assert "--feature" in run("effects", "m", "new.csv", "--feature", "x", status=2).err
    assert "--train" in run("effects", "m", "new.csv", "--interval", 0.8, status=2).err

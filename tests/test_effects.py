import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import bnens
from bnens import bayes
from bnens.exceptions import BnensError, UnseenCategoryWarning
from tests.helpers import CARDS, discrete_table, mixed_table, numeric_table, odd_table

X, Y = mixed_table(0)
IS_K1 = Y == "k1"
ENDS = ["lower", "upper"]


def assert_brute_force(model, X, table, values):
    """`values` gives each row's value in the table's words."""
    (feature,) = set(table["feature"])
    known, nothing = model.predict_proba(X), model.predict_proba(X[:1].map(lambda _: None))[0]
    for row in table.to_dict("records"):
        has_it, position = values == row["value"], list(model.classes_).index(row["class"])
        weights, p = bnens.explain(model, X, label=row["class"]), known[:, position]
        changes = weights[feature] / weights.sum(axis=1) * (p - nothing[position])
        expected = [has_it.sum(), p[has_it].mean(), changes.fillna(0)[has_it].mean(), weights[feature][has_it].mean()]
        found = [row[name] for name in ("rows", "probability", "change", "evidence")]
        assert found == pytest.approx(expected, abs=1e-7)
        assert row["strength"] == pytest.approx(weights[feature].abs().mean())


@pytest.mark.parametrize("card", [card for card in CARDS if card != "negative_correlation"])
def test_an_effect_is_the_mean_weight_of_evidence(card):
    model = bnens.from_card(card).fit(X, Y)
    table = bnens.effects(model, X, ["n0", "word"], label="k2", max_values=3, prob=None)
    assert table.groupby("feature")["rows"].sum().tolist() == [len(X)] * 2
    assert table["value"].tolist().count("(missing)") == 2
    weights = bnens.explain(model, X, label="k2")
    word, number = table[table["feature"] == "word"], table[table["feature"] == "n0"]
    by_word = weights["word"].groupby(X["word"].fillna("(missing)")).mean()
    np.testing.assert_allclose(word["evidence"], by_word[word["value"]], atol=1e-9)
    assert np.average(number["evidence"], weights=number["rows"]) == pytest.approx(weights["n0"].mean())


@pytest.mark.parametrize("card", ["tan", "kdb", "gaussian_nb"])
def test_a_change_is_the_features_part_of_the_way_from_the_base_rate(card):
    model = bnens.from_card(card).fit(X, Y)
    assert_brute_force(model, X, bnens.effects(model, X, "word"), X["word"].fillna("(missing)").to_numpy())


def test_no_row_is_made_up():
    """Each shop has its own hours, and a row with the hours of another is nearly always positive."""
    random = np.random.default_rng(0)
    shop = random.integers(4, size=6000)
    hours = np.where(random.random(6000) < 0.02, random.integers(4, size=6000), shop)
    y = random.random(6000) < np.where(hours == shop, 0.1, 0.95)
    X = pd.DataFrame({"shop": shop, "hours": hours}).astype(str)
    table = bnens.effects(bnens.from_card("tan").fit(X, y), X, "shop")
    assert table["change"].abs().max() < 0.02


def test_naive_bayes_has_the_closed_form():
    X, y = discrete_table(0, 300, n_classes=2, missing=0)
    table = bnens.effects(bnens.NaiveBayesClassifier(prior=1.0).fit(X, y), X, "b", label="k0")
    counts = pd.crosstab(X["b"], y)
    likelihoods = (counts + 1) / (counts + 1).sum()
    np.testing.assert_allclose(table["odds_factor"], likelihoods["k0"] / likelihoods["k1"])
    np.testing.assert_array_equal(table["rows"], counts.sum(axis=1))


def test_a_scorecards_effects_are_its_points():
    X, y = numeric_table(0, 600, n_classes=2, missing=0)
    model = bnens.ScorecardClassifier().fit(X, y)
    points = model.points_.query("table == 'n0' and share > 0")["points"]
    evidence = bnens.effects(model, X, "n0", label="k1")["evidence"]
    np.testing.assert_allclose(np.diff(evidence), np.diff(points), atol=1e-6)


def test_the_classes_and_the_order_of_features():
    two = bnens.effects(bnens.from_card("nb").fit(X, IS_K1), X)
    assert two["class"].all()
    assert set(two["feature"]) == set(X)
    assert two["strength"].is_monotonic_decreasing
    many = bnens.effects(bnens.from_card("nb").fit(X, Y), X, "word")
    np.testing.assert_allclose(many.groupby("value")["probability"].sum(), 1)


@pytest.mark.parametrize("card", ["gaussian_nb", "forest"])
def test_a_weight_counts_as_repeated_rows(card):
    model = bnens.from_card(card).fit(X, IS_K1)
    weights = np.arange(len(X)) % 4
    weighted = bnens.effects(model, X, ["n1", "word"], sample_weight=weights, prob=None, max_values=300)
    repeated = bnens.effects(model, X.loc[X.index.repeat(weights)], ["n1", "word"], prob=None, max_values=300)
    pd.testing.assert_frame_equal(weighted, repeated)


def test_a_long_table_is_sampled_closely_and_alike_each_time():
    X, y = mixed_table(1, 30_000)
    model = bnens.from_card("tan", missing="available").fit(X, y == "k1")
    sampled = bnens.effects(model, X, "word", prob=None)
    exact = bnens.effects(model, X, "word", prob=None, max_rows=len(X))
    np.testing.assert_allclose(sampled["probability"], exact["probability"], atol=0.01)
    np.testing.assert_allclose(sampled["evidence"], exact["evidence"], atol=0.02)
    np.testing.assert_array_equal(sampled["rows"], exact["rows"])
    pd.testing.assert_frame_equal(sampled, bnens.effects(model, X, "word", prob=None))


def test_joined_bins_keep_a_step_among_rare_values():
    age = np.arange(4000) % 100
    X, y = pd.DataFrame({"age": age}), (age >= 97) | (np.arange(4000) // 100 % 10 == 0)
    model = bnens.NaiveBayesClassifier(numeric={"age": list(np.arange(99) + 0.5)}).fit(X, y)
    table = bnens.effects(model, X, "age", max_values=4)
    assert (len(table), table["rows"].iloc[-1]) == (4, 120)
    assert table["value"].iloc[-1] == "97 or more"
    assert bnens.effects(model, X[99:100], "age")["change"].item() > 0.5


def test_whole_numbers_with_a_bin_each_are_named_as_they_are():
    random = np.random.default_rng(0)
    stores = pd.DataFrame({"store": random.choice([10, 20, 35, 90], 800)})
    model = bnens.BayesForestClassifier(5, random_state=0).fit(
        stores, (stores["store"] == 20) ^ (random.random(800) < 0.1)
    )
    table = bnens.effects(model, stores, "store")
    assert table["value"].tolist() == ["10", "20", "35", "90"]
    assert_brute_force(model, stores, table, stores["store"].astype(str).to_numpy())


def test_of_thousands_of_levels_the_commonest_are_kept():
    codes = np.concatenate([np.arange(3000), np.arange(3000) % 20 + 500])
    X = pd.DataFrame({"shop": [f"s{code}" for code in codes]})
    with pytest.warns(UserWarning, match="commonest levels of 'shop'"):
        table = bnens.effects(bnens.from_card("nb", categorical_features=["shop"]).fit(X, codes % 2), X, "shop")
    assert table["value"].tolist() == [f"s{code}" for code in range(500, 520)]


def test_dates_arrays_and_unseen_levels():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200)})
    model = bnens.from_card("nb").fit(days, np.arange(200) >= 150)
    table = bnens.effects(model, days, "day")
    assert table["value"][0].startswith("up to 2024-05-29")
    assert_brute_force(model, days, table, table["value"].to_numpy().repeat([150, 50]))
    numbers = X[["n0", "n1"]].to_numpy()
    assert set(bnens.effects(bnens.from_card("nb").fit(numbers, Y), numbers, 1)["feature"]) == {"x1"}
    model = bnens.from_card("nb").fit(X, IS_K1)
    with pytest.warns(UnseenCategoryWarning):
        assert "word" not in set(bnens.effects(model, X.assign(word="new"))["feature"])
    with pytest.warns(UnseenCategoryWarning), pytest.raises(BnensError, match="No row has a level of 'word'"):
        bnens.effects(model, X.assign(word="new"), "word")


def test_the_interval_of_one_feature_matches_draws_made_by_hand():
    X = pd.DataFrame({"a": np.repeat(["u", "v", "u", "v"], [30, 10, 5, 15])})
    y = np.repeat([0, 1], [40, 20])
    row = bnens.effects(bnens.NaiveBayesClassifier(prior=1.0).fit(X, y), X, "a").iloc[0]
    random = np.random.default_rng(0)
    factors = random.beta(6, 16, 100_000) / random.beta(31, 11, 100_000)
    np.testing.assert_allclose(row[ENDS].to_numpy(float), np.quantile(factors, [0.05, 0.95]), rtol=0.08)


@pytest.mark.parametrize("model", [bnens.AODEClassifier(), bnens.EnsembleClassifier(["nb", "gaussian_nb", "tan"])])
def test_an_ensembles_intervals_need_its_rows_and_match_its_draws(model, monkeypatch):
    monkeypatch.setattr("bnens.explanation._effects._SHARED_DRAWS", 4000)  # an end from the usual 200 varies by 0.05
    X, y = discrete_table(0, 300, n_features=3, missing=0)
    model.fit(X, y)
    assert bnens.effects(model, X, "a")[ENDS].isna().all(axis=None)
    for row in bnens.effects(model, X, ["b", "a"], train=(X, y), fixed_structure=True).to_dict("records")[::5]:
        rows = X[X[row["feature"]].astype(str) == row["value"]]
        # The feature comes first or last in a third of the orders each, and after each other one alone in a sixth.
        first, second = X.columns.drop(row["feature"])
        shares = {(): 1 / 3, (first,): 1 / 6, (second,): 1 / 6, (first, second): 1 / 3}
        hidden = [(*others, *own) for others in shares for own in ((), (row["feature"],))]
        copies = pd.concat([rows.assign(**dict.fromkeys(names)) for names in hidden])
        draws = bayes.predict_draws(model, copies, train=(X, y), draws=4000, random_state=0)
        means = logit(draws.sel({"class": row["class"]}).to_numpy()[0]).reshape(4000, 4, 2, -1).mean(axis=3)
        expected = np.quantile((means[..., 0] - means[..., 1]) @ list(shares.values()), [0.05, 0.95])
        np.testing.assert_allclose(np.log([row["lower"], row["upper"]]), expected, atol=0.07)


def test_a_decision_classifier_gives_its_own_class_and_probabilities():
    inner = bnens.from_card("nb")
    model = bnens.DecisionClassifier(inner, positive=False, class_prior={True: 0.05, False: 0.95}).fit(X, IS_K1)
    table = bnens.effects(model, X, "word")
    assert not table["class"].any()
    assert_brute_force(model, X, table, X["word"].fillna("(missing)").to_numpy())
    levels = table[table["value"] != "(missing)"]
    assert (levels["lower"] < levels["odds_factor"]).all()
    assert (levels["odds_factor"] < levels["upper"]).all()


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
        ({"train": (X, Y), "fixed_structure": True}, "no posterior"),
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


def test_values_that_cannot_all_be_kept_are_found_again(monkeypatch):
    model = bnens.from_card("tan").fit(X, Y)
    kept = bnens.effects(model, X, max_values=3, max_rows=20, prob=None)
    monkeypatch.setattr("bnens.explanation._value_means._MOST_KEPT", 500)
    monkeypatch.setattr("bnens._core.learners.shapley._MOST_VALUES", 900)
    pd.testing.assert_frame_equal(kept, bnens.effects(model, X, max_values=3, max_rows=20, prob=None), atol=1e-9)


def test_a_rare_class_does_not_take_over_a_picture():
    random = np.random.default_rng(0)
    grade = random.integers(2, size=3000)
    y = np.where(random.random(3000) < 0.3 + 0.3 * grade, "escalated", "closed")
    y[np.flatnonzero(grade)[:6]] = "fraud"
    rows = pd.DataFrame({"grade": np.array(["low", "high"])[grade]})
    model = bnens.from_card("nb").fit(rows, y)
    assert bnens.effects(model, rows).groupby("class")["strength"].first().idxmax() == "fraud"
    assert "fraud" not in bnens.plots.plot_effect(model, rows, "grade").get_xlabel()

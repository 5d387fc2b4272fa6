"""The card as lenders print it: whole points, special codes, and bins that are large enough."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss

import bnens
from bnens import DecisionClassifier, ScorecardClassifier
from bnens.exceptions import ParameterError
from bnens.scale import fit_files

pytestmark = pytest.mark.filterwarnings("ignore::bnens.exceptions.UnseenCategoryWarning")

SCALE = (600, 50, 20)
SPECIAL = {"months": [-9, 999], "balance": [0]}
LENDER = {"scale": SCALE, "positive": "bad", "special_values": SPECIAL, "monotone": {"months": -1, "balance": 1}}


def applicants(n_rows=6000, seed=0):
    """A table, its labels and the true probabilities of "bad". Each special code goes against its column's order."""
    random = np.random.default_rng(seed)
    months = np.where(random.random(n_rows) < 0.2, random.choice([-9, 999], n_rows), random.integers(60, size=n_rows))
    balance = np.where(random.random(n_rows) < 0.1, 0, random.normal(size=n_rows))
    age, income, shop = random.integers(18, 80, n_rows), random.normal(size=n_rows), random.integers(40, size=n_rows)
    opened = pd.Timestamp("2022-01-01") + pd.to_timedelta(random.integers(700, size=n_rows), "D")
    income[random.random(n_rows) < 0.1] = np.nan
    log_odds = (
        np.select([months == -9, months == 999], [-2.0, 1.0], -months / 30)
        + np.where(balance == 0, 1.5, 0.6 * balance)
        + np.where(np.isnan(income), 0.5, income * (age - 40) / 20)
        + (shop % 3 - 1) * 0.7
        + (opened.day_of_week > 4)
        - 1.7
    )
    shops = [f"s{own}" for own in shop]
    X = pd.DataFrame({"months": months, "balance": balance, "age": age, "income": income, "shop": shops})
    truth = expit(log_odds)
    return X.assign(opened=opened), pd.Series(np.where(random.random(n_rows) < truth, "bad", "good"), name="y"), truth


@pytest.fixture(scope="module")
def model():
    return ScorecardClassifier(n_pairs=1, **LENDER).fit(*applicants()[:2])


def awkward_rows():
    X = applicants(300, 1)[0].astype({"months": float, "age": float})
    X.loc[:7, "months"] = [-10, -8, -9.000001, 998, 1000, 999.000001, np.nan, 0]
    X.loc[:2, "balance"] = [1e-9, -1e-9, -0.0]
    X.loc[5:9, "age"], X.loc[8:12, "shop"], X.loc[11:14, "opened"] = np.nan, "new", pd.NaT
    return X


def lines_by_hand(texts, values):
    """Each value's line, found from the printed words alone."""
    read = pd.Timestamp if values.dtype.kind == "M" else float

    def holds(text, value):
        if pd.isna(value) or isinstance(value, str):
            return ("(missing)" if pd.isna(value) else value) in text.split(", ")
        if text in ("any value", "any other value"):
            return True
        if found := re.fullmatch(r"up to (.+)", text):
            return value <= read(found[1])
        if found := re.fullmatch(r"(?:over|after) (.+?)(?: to (.+))?", text):
            return value > read(found[1]) and (found[2] is None or value <= read(found[2]))
        if found := re.fullmatch(r"(-?\d+)(?: to (-?\d+)|( or more))?", text):
            return int(found[1]) <= value <= (np.inf if found[3] else int(found[2] or found[1]))
        return False

    def line(value):
        special = [text for text in texts if text.endswith("(special)") and float(text.split()[0]) == value]
        (text,) = special or [text for text in texts if holds(text, value)] or [t for t in texts if "(unknown)" in t]
        return text

    return values.map(line)


def tables_by_hand(card, X):
    """For each table of the card: its lines, indexed by their words, and each row's line."""
    X = X.assign(**{"opened (weekday)": X["opened"].dt.day_name()}) if "opened" in X else X
    for table, lines in card[1:].groupby("table"):
        names, keys = table.split(" & "), ["bin", "second_bin"]
        found = [lines_by_hand(lines[key].unique(), X[name]) for name, key in zip(names, keys, strict=False)]
        yield lines.set_index(keys[: len(names)]), list(zip(*found, strict=True)) if found[1:] else found[0].tolist()


def scores_by_hand(card, X):
    return card["points"][0] + sum(lines["points"].loc[own].to_numpy() for lines, own in tables_by_hand(card, X))


def exact_scores(probabilities, scale=SCALE):
    return scale[0] + scale[2] * np.log2((1 - probabilities) / probabilities / scale[1])


def test_the_score_is_the_sum_of_the_printed_lines_and_gives_the_probability(model, tmp_path):
    assert model.pairs_ == [("age", "income")]
    assert "opened (weekday)" in set(model.card_["table"])
    assert len(model.feature_importances_) == model.n_features_in_
    bnens.save(model, tmp_path / "m.bnens")
    X = awkward_rows()
    for same in (model, bnens.load(tmp_path / "m.bnens")):
        pd.testing.assert_frame_equal(same.card_, model.card_)
        scores = same.predict_score(X)
        assert scores.dtype == same.card_["points"].dtype == same.points_["points"].dtype == np.int64
        np.testing.assert_array_equal(scores, scores_by_hand(same.card_, X))
        np.testing.assert_array_equal(scores, same.intercept_ + same.predict_points(X).sum(axis=1))
        np.testing.assert_allclose(scores, exact_scores(same.predict_proba(X)[:, 0]), rtol=0, atol=1e-8)


def test_shares_and_rates_are_those_of_the_training_rows(model):
    X, y, _ = applicants()
    assert model.card_["rate"][0] == pytest.approx((y == "bad").mean())
    for lines, own in tables_by_hand(model.card_, X):
        counted = (y == "bad").groupby(lines.index.get_indexer(own)).agg(["size", "mean"]).reindex(range(len(lines)))
        np.testing.assert_allclose(lines["share"], counted["size"].fillna(0) / len(X), atol=1e-9)
        np.testing.assert_allclose(lines["rate"], counted["mean"], atol=1e-9)


def test_shares_and_rates_count_weights_and_copies():
    X, y, _ = applicants(1000)
    X, times = X.drop(columns="opened"), np.where(y == "bad", 4, 1 + (X["age"] > 50))
    rows = X.index.repeat(times)
    for arguments in ((X, y, times / 7), (X.loc[rows], y[rows])):
        card = ScorecardClassifier(scale=SCALE, positive="bad").fit(*arguments).card_.set_index(["table", "bin"])
        missing, lacks = card.loc[("income", "(missing)")], X["income"].isna()
        assert missing["share"] == pytest.approx(np.average(lacks, weights=times))
        assert missing["rate"] == pytest.approx(np.average(y == "bad", weights=times * lacks))


def test_it_comes_near_the_truth_and_special_codes_are_why(model):
    X, y, _ = applicants()
    new, labels, truth = applicants(seed=2)
    best, own = (log_loss(labels == "bad", p) for p in (truth, model.predict_proba(new)[:, 0]))
    without = clone(model).set_params(special_values=None).fit(X, y).predict_proba(new)[:, 0]
    assert own < 1.05 * best < 1.05 * own < log_loss(labels == "bad", without)


def test_the_order_holds_in_whole_points_and_special_codes_are_outside_it(model):
    def points(name, values):
        return model.predict_points(applicants(len(values))[0].assign(**{name: values}))[name].to_numpy()

    months = points("months", np.setdiff1d(np.arange(-20, 1100, 0.5), SPECIAL["months"]))
    assert (np.diff(months) >= 0).all()
    assert points("months", [-9])[0] > months[0] + 30
    assert points("months", [999])[0] < months[0] < months[-1]
    assert points("months", [np.nextafter(-9, -10), np.nextafter(999, 1000)]).tolist() == [months[0], months[-1]]
    balance = points("balance", np.linspace(-4, 4, 400))
    assert (np.diff(balance) <= 0).all()
    assert points("balance", [0])[0] < points("balance", [-1e-300, 1e-300]).min() - 20
    ranges = model.card_[model.card_["table"].isin(["months", "balance"]) & ~model.card_["bin"].str.contains(r"\(")]
    assert not ranges.duplicated(["table", "points"]).any()


def test_own_cuts_stay_beside_special_codes_and_a_code_without_rows_is_neutral():
    X, y, _ = applicants(2000)
    arguments = {"special_values": {"months": [-9, 5, 10, 777, 999]}, "numeric": {"months": [10, 11, 30]}}
    card = ScorecardClassifier(scale=SCALE, **arguments).fit(X[["months"]], y).card_.set_index("bin")
    assert card.index[1:5].tolist() == ["up to 10", "11", "12 to 30", "31 or more"]
    assert card.loc["777 (special)", "points"] == card.loc["(unknown)", "points"]
    assert card.loc["up to 10", "share"] == pytest.approx(X["months"].isin([0, 1, 2, 3, 4, 6, 7, 8, 9]).mean())


def test_effects_show_each_special_code_apart_from_the_ranges(model):
    X = applicants()[0]
    lines = model.card_.query("table == 'balance' and share > 0")
    effect = bnens.effects(model, X, ["balance"])
    assert effect["value"].tolist() == lines["bin"].tolist()
    np.testing.assert_allclose(effect["rows"], lines["share"] * len(X))


def test_a_fractional_code_is_found_in_single_precision():
    X, y, _ = applicants(2000)
    X = X[["months"]].replace(999, 99.9)
    model = ScorecardClassifier(scale=SCALE, special_values={"months": 99.9}).fit(X.astype("float32"), y)
    assert model.card_.set_index("bin").loc["99.9 (special)", "share"] == pytest.approx((X["months"] == 99.9).mean())
    np.testing.assert_array_equal(model.predict_score(X), model.predict_score(X.astype("float32")))


@pytest.mark.parametrize(("given", "least"), [("auto", 0.05), (0.15, 0.15)])
def test_no_range_or_pool_of_levels_is_tiny(given, least):
    X, y, _ = applicants()
    card = ScorecardClassifier(min_bin_share=given, special_values=SPECIAL).fit(X.drop(columns="opened"), y).card_
    assert card[~card["bin"].str.contains(r"\(")]["share"].min() >= least
    assert card.query("table == 'shop' and share > 0")["bin"].size >= 3


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(("effect", "given", "is_kept"), [(3, "auto", True), (0.1, "auto", False), (3, 0.05, False)])
def test_a_small_bin_stays_only_if_it_matters_and_no_least_share_was_set(effect, given, is_kept, as_text):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"bankrupt": (random.random(3000) < 0.02).astype(int), "debt": random.normal(size=3000)})
    y = random.random(3000) < expit(effect * X["bankrupt"] + X["debt"] - 2)
    X = X.astype({"bankrupt": str}) if as_text else X
    model = ScorecardClassifier(scale=SCALE, min_bin_share=given).fit(X, y)
    assert (np.ptp(model.predict_points(X)["bankrupt"]) > 20) == is_kept


@pytest.mark.parametrize("labels", [("bad", "good"), (1, 0)])
def test_the_scale_is_about_the_rarer_class_unless_another_is_named(labels):
    X, y, _ = applicants(800)
    X, y, scale = X[["months", "balance"]], np.where(y == "bad", *labels), (100, 0.5, 7.5)
    plain = ScorecardClassifier(scale=scale)
    later = clone(DecisionClassifier.from_fitted(clone(plain).fit(X, y), threshold=0.2))
    named = (clone(plain).set_params(positive=labels[1]), DecisionClassifier(plain, positive=labels[1]))
    for models, label in (((plain, later), labels[0]), (named, labels[1])):
        for model in models:
            probabilities = model.fit(X, y).predict_proba(X)[:, list(model.classes_).index(label)]
            np.testing.assert_allclose(model.predict_score(X), exact_scores(probabilities, scale), rtol=0, atol=1e-8)


def test_other_class_priors_move_only_the_base(model, tmp_path):
    bnens.save(DecisionClassifier.from_fitted(model, class_prior={"bad": 0.02, "good": 0.98}), tmp_path / "m.bnens")
    shifted, X = bnens.load(tmp_path / "m.bnens"), awkward_rows()
    pd.testing.assert_frame_equal(shifted.card_[1:], model.card_[1:])
    np.testing.assert_array_equal(shifted.predict_score(X), scores_by_hand(shifted.card_, X))
    np.testing.assert_allclose(shifted.predict_score(X), exact_scores(shifted.predict_proba(X)[:, 0]), rtol=0, atol=0.5)
    assert not hasattr(DecisionClassifier("scorecard"), "predict_score")


def test_from_a_file_and_at_the_command_line_it_is_the_same_card(run):
    X, y, _ = applicants(2000)
    X.assign(y=y).to_csv("loans.csv", index=False)
    expected = ScorecardClassifier(**LENDER).fit(X, y)
    pd.testing.assert_frame_equal(fit_files(clone(expected), "loans.csv", target="y").card_, expected.card_)
    settings = ("scale=[600,50,20]", "special_values={months=[-9,999],balance=[0]}", "monotone={months=-1,balance=1}")
    flags = [part for setting in settings for part in ("--set", setting)]
    run("fit", "loans.csv", "--model", "scorecard", *flags, "--positive", "bad", "-o", "m")
    text = run("inspect", "m").out
    _, _, _, share, rate, points = expected.card_.set_index("bin", drop=False).loc["-9 (special)"]
    assert re.search(rf"-9 \(special\) +{share:.1%} +{rate:.1%} +\+{points}\b", text)
    card = json.loads(run("inspect", "m", "--json").out)["scorecard"]["card"]
    assert [line["points"] for line in card] == expected.card_["points"].tolist()
    for unknown in ([], ["--unknown", "months"]):
        run("predict", "m", "loans.csv", *unknown, "-o", "scored.csv")
        scored = pd.read_csv("scored.csv")
        np.testing.assert_array_equal(
            scored["score"], expected.predict_score(X.assign(months=np.nan) if unknown else X)
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(({"scale": own}, "three numbers") for own in (600, "600", (600, 50), (600, 0, 20), (np.nan, 50, 20))),
        ({"scale": (600, 50, -20)}, "above zero"),
        ({"scale": SCALE, "monotone": {"age": 1}}, "Name the class"),
        ({"special_values": [-9]}, "must map columns"),
        ({"special_values": {"months": [np.nan]}}, "finite numbers"),
        ({"special_values": {"months": "-9"}}, "finite numbers"),
        ({"special_values": {"shop": [1]}}, "holds categories"),
        ({"special_values": {"opened": [0]}}, "holds dates"),
        ({"min_bin_share": 5}, "min_bin_share"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ParameterError, match=message):
        ScorecardClassifier(**arguments).fit(*applicants(300)[:2])


def test_a_scale_needs_two_classes():
    X, y, _ = applicants(300)
    with pytest.raises(ParameterError, match="`scale` needs two classes"):
        ScorecardClassifier(scale=SCALE).fit(X, y.mask(X["age"] > 60, "unsure"))


def test_a_column_that_is_set_aside_has_no_lines():
    X, y, _ = applicants(500)
    with pytest.warns(bnens.exceptions.IdentifierWarning):
        model = ScorecardClassifier(scale=SCALE).fit(X.assign(ticket=[f"T{row}" for row in range(len(X))]), y)
    assert set(model.card_["table"]) >= set(X)
    assert "ticket" not in set(model.card_["table"])
    assert not model.predict_points(X.assign(ticket="T1"))["ticket"].any()

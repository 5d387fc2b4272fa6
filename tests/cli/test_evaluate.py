import json

import numpy as np
import pandas as pd
import pytest

from bnens.evaluation import compare_models
from tests.helpers import shared

NB = ("--model", "nb", "--target", "y")
MONTHS = pd.date_range("2022-09-13", periods=12, freq="91D")


def visits(seed=0, n_rows=240):
    random = np.random.default_rng(seed)
    is_rare = random.random(n_rows) < 0.25
    size = (random.normal(size=n_rows) + 1.5 * is_rare).round(2)
    color = np.where(random.random(n_rows) < 0.3 + 0.4 * is_rare, "red", "blue")
    key = random.integers(0, 12, n_rows)
    return pd.DataFrame({"size": size, "color": color, "y": np.where(is_rare, "yes", "no"), "key": key})


def scores(run, *arguments):
    record = json.loads(run("evaluate", *arguments, "--json").out)
    return pd.DataFrame(record["summary"]).drop(columns="model").to_numpy(dtype=float)


@pytest.mark.parametrize(
    "spell",
    [lambda key: key, lambda key: f"{key:03}"]
    + [lambda key, form=form: MONTHS[key].strftime(form) for form in ("%d/%m/%Y", "%b %d, %Y", "%Y-%m", "%B %Y")]
    + [lambda key: f"Q{MONTHS[key].quarter} {MONTHS[key].year}"],
)
def test_times_are_ordered_however_they_are_written(run, spell):
    frame = visits()
    frame.assign(key=frame["key"].map(spell)).to_csv("t.csv", index=False)
    expected = compare_models(["nb"], frame[["size", "color"]], frame["y"], times=frame["key"])
    np.testing.assert_allclose(scores(run, "t.csv", *NB, "--time", "key"), expected.summary)


def test_a_group_is_no_feature_and_has_one_spelling(run):
    frame = visits()
    names = "site " + frame["key"].astype(str)
    frame.assign(key=names.mask(frame.index % 7 == 0, names.str.upper())).to_csv("t.csv", index=False)
    expected = compare_models(["nb"], frame[["size", "color"]], frame["y"], groups=frame["key"])
    np.testing.assert_allclose(scores(run, "t.csv", *NB, "--group", "key"), expected.summary)
    assert (
        "'key' gives each row's group, and is not used as a feature"
        in run("evaluate", "t.csv", *NB, "--group", "key").err
    )


def test_a_test_file_scores_as_the_saved_model_does(run):
    visits().to_csv("t.csv", index=False)
    later = visits(1).drop(columns="key")
    later.to_csv("clean.csv", index=False)
    later.assign(color=later["color"].str.upper(), y=later["y"].str.title()).iloc[:, ::-1].to_csv(
        "u.csv", index=False, sep=";", decimal=","
    )
    options = (*NB, "--ignore", "key", "--costs", "gain=100,cost=10")
    run("fit", "t.csv", *options, "-o", "m.bnens")
    tested, saved = scores(run, "t.csv", *options, "--test", "u.csv"), scores(run, "m.bnens", "clean.csv")
    np.testing.assert_allclose(tested[0], saved[0])
    assert "The costs imply a threshold of 0.1" in run("evaluate", "m.bnens", "u.csv").out
    assert "from 0.3" in run("evaluate", "m.bnens", "t.csv", "--threshold", 0.3, "--group", "key").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("gap.csv", *NB, "--time", "key"), "is empty, first in line 7"),
        (("gap.csv", *NB, "--group", "key"), "is empty, first in line 7"),
        (("t.csv", *NB, "--time", "color"), "place in time is not known"),
        (("t.csv", *NB, "--group", "y"), "which is the target or the weights"),
        (("t.csv", *NB, "--group", "kez"), "--group names 'kez'"),
        (("t.csv", *NB, "--ordered", "--repeats", 5), "Leave out --repeats"),
        (("t.csv", *NB, "--test", "t.csv"), "names the training rows"),
        (("t.csv", *NB, "--test", "./t.csv"), "names the training rows"),
        (("t*.csv", *NB, "--test", "t.csv"), "names the training rows"),
        (("t.csv", *NB, "--metric", "cost"), "--metric cost needs a model that decides by --costs"),
        (("m.bnens",), "Give the rows"),
        (("m.bnens", "t.csv", "--model", "tan"), "Leave out --model"),
        (("m.bnens", "t.csv", "--ordered", "--folds", 0), "Leave out --ordered and --folds"),
        (("m.bnens", "gap.csv", "--group", "key"), "empty in 1 row"),
    ],
)
def test_what_cannot_apply_is_refused(run, arguments, message):
    frame = visits()
    frame.to_csv("t.csv", index=False)
    frame.assign(key=frame["key"].mask(frame.index == 5)).to_csv("gap.csv", index=False)
    run("fit", "t.csv", *NB, "--ignore", "key", "-o", "m.bnens")
    assert message in run("evaluate", *arguments, status=2).err


def test_a_campaign_in_order_of_time(run):
    options = ("--ignore", "duration", "--ordered", "--model", "tan", "--costs", "gain=100,cost=10")
    output = run("evaluate", shared("tables/bank.parquet"), *options).out
    assert max(map(len, output.splitlines())) <= 100
    for words in ("'yes' as the positive class", "Lift of tan", "a threshold of 0.1", "from 0.5", "no one"):
        assert words in output
    # Of the 30,141 rows of the last two thirds, 4,669 subscribed.
    assert f"{4669 * 100 - 30141 * 10:,}" in output


@pytest.mark.parametrize("mark", [None, -1])
def test_unlabeled_rows_train_a_semi_supervised_model(run, mark):
    frame = visits().drop(columns="key")
    frame["y"] = (frame["y"] == "yes").astype("Int64").where(frame.index % 4 == 0, mark)
    frame.to_csv("t.csv", index=False)
    expected = compare_models(["semi_supervised_nb"], frame[["size", "color"]], frame["y"]).summary
    np.testing.assert_allclose(scores(run, "t.csv", "--model", "semi_supervised_nb"), expected)
    run("fit", "t.csv", "--model", "semi_supervised_nb", "-o", "m.bnens")
    np.testing.assert_allclose(scores(run, "m.bnens", "t.csv"), expected)


@pytest.mark.parametrize(
    ("card", "effect", "is_feature"), [("scorecard", 0.5, True), ("scorecard", 0.0, False), ("nb", 0.5, False)]
)
def test_the_dates_of_a_split_by_time_stay_for_their_weekend(run, card, effect, is_feature):
    random, frame = np.random.default_rng(0), visits(n_rows=900).drop(columns="key")
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=900), "D")
    frame["y"] = np.where(random.random(900) < 0.2 + effect * (frame["day"].dt.day_of_week >= 5), "yes", "no")
    frame.to_csv("t.csv", index=False)
    result = run("evaluate", "t.csv", "--model", card, "--target", "y", "--time", "day", "--json")
    assert ("It is a feature too, since its weekday" in result.err) == is_feature
    assert (json.loads(result.out)["summary"][0]["roc_auc"] > 0.65) == is_feature

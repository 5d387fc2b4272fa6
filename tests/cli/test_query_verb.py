"""bnens query."""

import json

import pandas as pd
import pytest

import bnens
from bnens.queries import most_probable, next_question, query, sensitivity
from tests.helpers import mixed_table


@pytest.fixture
def fit(tmp_path):
    def fit(card, **settings):
        X, y = mixed_table(0)
        X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta((30 * X.pop("n2")).round(), unit="D")
        model = bnens.from_card(card, **settings).fit(X.rename(columns={"n1": "a=b"}), y)
        bnens.save(model, tmp_path / "model.bnens")
        return model

    return fit


@pytest.mark.parametrize("card", ["tan", "gaussian_tan"])
def test_values_are_read_as_cells(run, fit, card):
    model = fit(card, missing="category")
    flags = [f"--given={pair}" for pair in ("a=b=1.5", "day=2024-03-01", "flag=TRUE", "word=")]
    given = {"a=b": 1.5, "day": pd.Timestamp("2024-03-01"), "flag": True, "word": None}
    result = json.loads(run("query", "model.bnens", *flags, "--next", "--json").out)
    assert {row["value"]: row["probability"] for row in result["distribution"]} == query(
        model, "label", given
    ).to_dict()
    assert {row["feature"]: row["bits"] for row in result["next"]} == next_question(model, given).to_dict()


def test_joint_queries_explanations_and_sensitivities_take_uncertain_evidence(run, fit):
    model = fit("tan")
    flags = ["--one-of=word=low", "--one-of=word=mid", "--likelihood=flag=TRUE:0.8", "--likelihood=flag=false:0.2"]
    evidence = {"given": {"word": ["low", "mid"]}, "likelihood": {"flag": {True: 0.8, False: 0.2}}}
    result = json.loads(run("query", "model.bnens", *flags, "--of=word", "--of=label", "--json").out)
    found = {tuple(row["value"]): row["probability"] for row in result["distribution"]}
    assert found == query(model, result["variable"], **evidence).to_dict()

    flags += ["--most-probable", "--sensitivity=3"]
    result = json.loads(run("query", "model.bnens", *flags, "--json").out)
    slopes = sensitivity(model, "label", **evidence)["label=k0"][:3]
    assert result["most_probable"] == most_probable(model, **evidence).to_dict()
    assert [row["label=k0"] for row in result["sensitivity"]] == slopes.tolist()
    assert f"{slopes.iloc[0]:.4f}" in run("query", "model.bnens", *flags).out
    assert "word" in run("query", "model.bnens", "--given=label=k0", "--most-probable").out
    rows = json.loads(run("simulate", "model.bnens", "-n", 50, *flags[:4], "--json").out)
    assert {row["word"] for row in rows} == {"low", "mid"}


def test_the_order_of_a_date_can_be_stated(run, fit):
    model = fit("gaussian_tan")
    result = json.loads(run("query", "model.bnens", "--given=day=01/03/2024", "--dates=day-first", "--json").out)
    expected = query(model, "label", {"day": pd.Timestamp("2024-03-01")})
    assert [row["probability"] for row in result["distribution"]] == expected.tolist()


def test_a_gaussian_feature_is_summarized(run, fit):
    model = fit("gaussian_tan")
    assert (
        f"{query(model, 'n0', {'label': 'k1'})['sd']:.6g}"
        in run("query", "model.bnens", "--of=n0", "--given=label=k1").out
    )
    assert json.loads(run("query", "model.bnens", "--of=day", "--json").out)["summary"]["50%"].startswith("2024-")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--given=word"], "COL=VALUE"),
        (["--likelihood=word=low"], "COL=VALUE:WEIGHT"),
        (["--likelihood=word=low:1"], "no weight for"),
        (["--likelihood=word=low:1", "--likelihood=word=low:2"], "twice"),
        (["--given=word=low", "--one-of=word=mid"], "both in --given"),
        (["--of=word", "--of=flag", "--sensitivity=3"], "Give --of once"),
        (["--given=wrd=low"], "Did you mean 'word'"),
        (["--given=word=lo"], "Did you mean 'low'"),
        (["--given=n0=many"], "'many'"),
        (["--given=n0=1", "--given=n0=2"], "twice"),
        (["--given=label=k0"], "Leave it out of --given"),
    ],
)
def test_bad_flags_are_refused(run, fit, flags, message):
    fit("tan")
    assert message in run("query", "model.bnens", *flags, status=2).err

"""bnens query."""

import json

import pandas as pd
import pytest

import bnens
from bnens.queries import next_question, query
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

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens.cli.predict import _Predictor
from tests.helpers import discrete_table

CARD = """format = 1
[model]
type = "DecisionClassifier"
estimator = "nb"
costs = { yes = { no = 4 } }
class_prior = { yes = 0.1 }
"""


@pytest.fixture
def rows(run):
    X, y = discrete_table(0, 1500, missing=0)
    frame = X.assign(row=[f"r{number}" for number in range(len(X))], y=np.where(y == "k0", "yes", "no"))
    frame.to_csv("rows.csv", index=False)
    return frame


def fit(run, *flags):
    return run("fit", "rows.csv", "--ignore", "row", "--model", "nb", "-o", "m.bnens", *flags).out


def predict(run, *flags):
    return pd.read_csv(io.StringIO(run("predict", "m.bnens", "rows.csv", *flags).out))


@pytest.mark.parametrize(
    "flags",
    [
        ["--costs", "gain=100,cost=10"],
        ["--costs", "yes:no=9", "--costs", "no:yes=1"],
        ["--costs", "costs.csv"],
        ["--threshold", "0.1", "--positive", "yes"],
    ],
)
def test_a_rule_is_the_same_at_fit_and_at_predict(flags, run, rows):
    Path("costs.csv").write_text(",yes,no\nno,1,0\nyes,0,9\n", encoding="utf-8-sig")
    assert "'yes' when the probability of that is at least 0.1." in fit(run, *flags)
    assert "at least 0.1." in run("inspect", "m.bnens").out
    assert json.loads(run("inspect", "m.bnens", "--json").out)["decision_rule"]["threshold"] == 0.1
    saved, unasked = predict(run), predict(run, "--unknown", "a")
    for result in (saved, unasked):
        assert ((result["prediction"] == "yes") == (result["p_yes"] >= 0.1)).all()
    fit(run)
    assert predict(run, *flags).equals(saved)


def test_flags_replace_only_their_part_of_a_saved_rule(run, rows):
    fit(
        run, "--threshold", "0.1", "--class-prior", "yes=0.02,no=0.98", "--set", "prior=5", "--weight-kind", "frequency"
    )
    estimator = bnens.load("m.bnens").estimator_
    assert (estimator.prior, estimator.weight_kind) == (5, "frequency")
    saved, costly = predict(run), predict(run, "--costs", "yes:no=19")
    assert costly["p_yes"].equals(saved["p_yes"])
    assert ((costly["prediction"] == "yes") == (saved["p_yes"] >= 0.05)).all()
    assert "give --threshold too" in run("predict", "m.bnens", "rows.csv", "--positive", "no", status=2).err


def test_a_card_holds_a_rule_and_takes_settings(run, rows):
    Path("own.toml").write_text(CARD, encoding="utf-8")
    run("fit", "rows.csv", "--ignore", "row", "--model", "own.toml", "--set", "prior=2", "-o", "m.bnens")
    model = bnens.load("m.bnens")
    assert (model.threshold_, model.class_prior_.tolist(), model.estimator_.prior) == (0.2, [0.9, 0.1], 2)
    assert bnens.from_card("own.toml").fit(rows[["a"]], rows["y"]).costs_.equals(model.costs_)


def test_a_scorecards_intercept_follows_the_class_prior(run, rows):
    intercepts = []
    for flags in ([], ["--class-prior", "0.02"]):
        run("fit", "rows.csv", "--ignore", "row", "--model", "scorecard", "-o", "m.bnens", *flags)
        intercepts.append(json.loads(run("inspect", "m.bnens", "--json").out)["scorecard"]["intercept"][0]["points"])
    assert intercepts[1] - intercepts[0] == pytest.approx(np.log((0.02 / 0.98) / 0.5))


def test_ranking_sorts_the_same_rows_and_explains_only_those_kept(run, rows, small_chunks, monkeypatch):
    fit(run)
    monkeypatch.setattr("bnens.cli.predict._BLOCK_ROWS", 700)
    plain = predict(run, "--keep", "row", "--explain")
    expected = plain.sort_values("p_yes", ascending=False, kind="stable")
    ranked = predict(run, "--keep", "row", "--explain", "--rank")
    assert ranked.pop("rank").tolist() == list(range(1, 1501))
    assert ranked.pop("row").tolist() == (expected.index + 1).tolist()
    pd.testing.assert_frame_equal(ranked, expected.reset_index(drop=True).rename(columns={"row": "input_row"}))

    sizes, predict_block = [], _Predictor._predict

    def counting_rows(self, X):
        sizes.append(len(X))
        return predict_block(self, X)

    monkeypatch.setattr(_Predictor, "_predict", counting_rows)
    top = json.loads(run("predict", "m.bnens", "rows.csv", "--top", 40, "--explain", "--json").out)
    assert [record["row"] for record in top] == (expected.index[:40] + 1).tolist()
    assert sizes == [40]
    assert predict(run, "--top", 1, "--positive", "no")["p_no"][0] == plain["p_no"].max()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--costs", "yes:maybe=3"], "--costs has 'yes:maybe=3'"),
        (["--costs", "absent.csv"], "no file absent.csv"),
        (["--costs", "rows.csv"], "cannot be read"),
        (["--costs", "yes:no=3", "--threshold", "0.2"], "--costs and --threshold"),
        (["--class-prior", "yes=0.5,no=0.6"], "--class-prior sum to 1.1"),
        (["--top", "0"], "--top must be"),
    ],
)
def test_bad_flags_are_named(flags, message, run, rows):
    fit(run)
    assert message in run("predict", "m.bnens", "rows.csv", *flags, status=2).err

"""Giving no answer at a cost: in `predict`, in scores, in SQL, and at the command line."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import DecisionClassifier
from bnens.evaluation import BASELINE, score_fitted
from bnens.exceptions import FittingWarning, ParameterError
from tests.databases import in_duckdb, in_sqlite
from tests.estimators.test_sets import blobs

COSTS = np.array([[0, 1, 2], [5, -1, 1], [3, 3, 0]])


@pytest.mark.parametrize(("costs", "abstain"), [(None, 0.25), (COSTS, 0.6)])
def test_it_answers_where_that_is_cheaper_and_is_scored_so(costs, abstain, tmp_path):
    model = DecisionClassifier("nb", costs=costs, abstain=abstain).fit(*blobs(0, 800))
    X, y = blobs(1, 500)
    matrix = np.column_stack([1 - np.eye(3) if costs is None else costs, np.full(3, abstain)])
    chosen = (model.predict_proba(X) @ matrix).argmin(axis=1)
    expected, is_answered = np.array(["a", "b", "c", None])[chosen], chosen < 3
    assert 0.1 < is_answered.mean() < 0.9
    bnens.save(model, tmp_path / "m.bnens")
    assert model.predict(X).tolist() == bnens.load(tmp_path / "m.bnens").predict(X).tolist() == expected.tolist()
    assert model.score(X, y) == np.mean(expected == y)

    summary = score_fitted({"rule": model, "plain": model.estimator_}, X, y, metric="cost").summary
    labels = np.searchsorted(model.classes_, y)
    figures = [matrix[labels, chosen], expected != y, ~is_answered, (expected != y)[is_answered]]
    found = summary.loc["rule", ["cost", "error", "abstained", "answered_error"]]
    np.testing.assert_allclose(found, [values.mean() for values in figures])
    assert summary.loc["rule", "cost"] < summary.loc["plain", "cost"]
    assert summary.loc[BASELINE, "cost"] == pytest.approx(matrix[labels].mean(axis=0).min())

    bnens.interop.export(model, tmp_path / "m.sql")
    for database in (in_sqlite, in_duckdb):
        result = database((tmp_path / "m.sql").read_text(), X)
        assert result["prediction"].fillna("").tolist() == [answer or "" for answer in expected]
        assert result["p_a"].notna().all()
    assert pd.notna(bnens.members.member_predictions(model, X)).all()
    assert bnens.reasons(model, X)["reasons_for"][is_answered].tolist() == expected[is_answered].tolist()


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "None"), (-1, 2**60 + 1)])
def test_no_answer_is_never_a_label(labels, run):
    X = pd.DataFrame({"test": list("-" * 8 + "?" * 8 + "+" * 8)})
    y = [labels[0]] * 12 + [labels[1]] * 12
    model = DecisionClassifier(bnens.NaiveBayesClassifier(weight_kind="frequency"), abstain=0.1).fit(X, y)
    answers = model.predict(X[::8])  # the outer two are 90% sure, exactly as the cost asks
    assert [(type(answer), answer) for answer in answers] == [(type(own), own) for own in (labels[0], None, labels[1])]
    assert model.predict(X[:1]).dtype == object
    assert DecisionClassifier.from_fitted(model, abstain=0.099).predict(X[::8]).tolist() == [None] * 3
    bnens.save(model, "m.bnens")
    X[::8].to_csv("rows.csv", index=False)
    written = [line.split(",")[0] for line in run("predict", "m.bnens", "rows.csv").out.splitlines()[1:]]
    assert written == [str(labels[0]), "", str(labels[1])]
    assert [row["prediction"] for row in json.loads(run("predict", "m.bnens", "rows.csv", "--json").out)] == [*answers]


def test_a_cost_that_decides_nothing_is_told_of():
    X, y = blobs(0, 200)
    for arguments in ({"abstain": 0}, {"abstain": True}, {"abstain": 0.2, "threshold": 0.3, "positive": "a"}):
        with pytest.raises(ParameterError, match="`abstain"):
            DecisionClassifier("nb", **arguments).fit(X, y)
    # With a miss at 9 and a false alarm at 1, the best answer is dearest at a probability of 0.1, where it costs 0.9.
    for labels, costs, dearest in ((y, None, 2 / 3), (y == "a", {(False, True): 9}, 0.9)):
        with pytest.warns(FittingWarning, match="always answers"):
            DecisionClassifier("nb", costs=costs, abstain=dearest + 0.01).fit(X, labels)
        with warnings.catch_warnings(action="error"):
            DecisionClassifier("nb", costs=costs, abstain=dearest - 0.01).fit(X, labels)


def test_abstaining_and_sets_at_the_command_line(run):
    for seed, name in enumerate(("rows.csv", "new.csv")):
        X, y = blobs(seed, 600)
        X.assign(y=y).to_csv(name, index=False)
    run("fit", "rows.csv", "--model", "nb", "--abstain", 0.2, "--coverage", 0.9, "--by-class", "-o", "m.bnens")
    text = run("inspect", "m.bnens").out
    assert "at least 80% sure" in text
    assert "90% of the new rows of each class" in text
    rule = json.loads(run("inspect", "m.bnens", "--json").out)["decision_rule"]
    assert (rule["abstain"], rule["coverage"], rule["by_class"]) == (0.2, 0.9, True)

    answers = pd.read_csv(io.StringIO(run("predict", "m.bnens", "new.csv", "--coverage", 0.7, "--abstain", 0.3).out))
    model = DecisionClassifier.from_fitted(bnens.load("m.bnens"), coverage=0.7, by_class=True)
    np.testing.assert_array_equal(answers.filter(like="in_set_"), model.predict_set(X))
    np.testing.assert_array_equal(answers["prediction"].isna(), model.predict_proba(X).max(axis=1) < 0.7)
    hidden = run("predict", "m.bnens", "new.csv", "--unknown", "u")
    assert "in_set_a" not in hidden.out
    assert "sets are left out" in hidden.err

    text = run("evaluate", "m.bnens", "new.csv", "--metric", "cost").out
    assert all(part in text for part in ("always abstains", "error of the answers", "by the true class"))
    assert "needs 999 rows" in run("predict", "m.bnens", "new.csv", "--coverage", 0.999, status=2).err

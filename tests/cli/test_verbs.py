import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnens
from tests.helpers import CARDS, CHAPTER_6, mixed_table, shared


@pytest.fixture
def table(run):
    X, y = mixed_table(0)
    X.assign(label=y).to_csv("train.csv", index=False)
    return X, y


def test_fit_and_predict_equal_python(run, table):
    X, y = table
    fitted = run(
        "fit", "train.csv", "--model", "irsade", "--set", "n_estimators=7", "--ignore", "kind", "--seed", 4, "-o", "m"
    )
    assert "last column, 'label'" in fitted.err
    model = bnens.SubspaceADEClassifier(7, random_state=4).fit(X.drop(columns="kind"), y)
    predicted = pd.read_csv(io.StringIO(run("predict", "m", "train.csv").out))
    assert list(predicted) == ["prediction", "p_k0", "p_k1", "p_k2"]
    assert predicted["prediction"].tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(predicted.iloc[:, 1:], model.predict_proba(X))
    assert len(json.loads(run("predict", "m", "train.csv", "--json").out)) == len(X)
    assert "Sign decisions" in run("inspect", "m").out
    decisions = json.loads(run("inspect", "m", "--json").out)["decisions"]
    assert [decision["shape"] for decision in decisions] == model.decisions_["shape"].tolist()
    signs = pd.DataFrame(json.loads(run("inspect", "m", "--json").out)["decision_posterior"])
    expected = bnens.bayes.decision_posterior(model)
    np.testing.assert_allclose(signs["chance"].tolist(), expected["chance"].tolist())
    assert f"outside the interval: {expected['clear'].sum()} of 7" in run("inspect", "m").out


def test_inspect_and_export(run, table):
    run("fit", "train.csv", "--model", "fork_anb", "--set", "features=[word,n0,flag]", "-o", "m")
    assert "word -> n0" in run("inspect", "m").out
    assert "P(flag | label, word)" in run("inspect", "m", "--table", "flag").out
    run("export", "m", "-o", "m.bif")
    assert "probability ( flag | label, word )" in Path("m.bif").read_text()


def test_the_boosted_forest_is_the_default_and_explains(run, table):
    assert "Fitted boosted_forest" in run("fit", "train.csv", "-o", "m").out
    assert "Importance" in run("inspect", "m").out
    predicted = pd.read_csv(io.StringIO(run("predict", "m", "train.csv", "--explain").out))
    np.testing.assert_allclose(predicted["evidence_n0"], bnens.explain(bnens.load("m"), table[0])["n0"])


def test_one_network_of_a_forest_is_exported(run, table):
    run("fit", "train.csv", "--model", "forest", "-o", "m")
    assert "Wrote m.xml" in run("export", "m", "--network", 3, "-o", "m.xml").out


def test_diversity_of_a_model_and_of_its_predictions(run, table):
    X, y = table
    run("fit", "train.csv", "--model", "subspace_nb", "-o", "m")
    assert "q_statistic" in run("diversity", "m", "train.csv").out
    pd.DataFrame(bnens.members.member_predictions(bnens.load("m"), X)).assign(truth=y).to_csv("votes.csv", index=False)
    of_model = json.loads(run("diversity", "m", "train.csv", "--json").out)
    structure = of_model.pop("structure")
    assert of_model.pop("decomposition")["repeats"] == 10  # which needs a model to fit again
    assert json.loads(run("diversity", "votes.csv", "--json").out) == of_model
    assert json.loads(run("diversity", "m", "--json").out) == {"members": of_model["members"], "structure": structure}
    assert structure[0]["largest"] == bnens.diversity.structural_matrix(bnens.load("m")).max()
    assert "skeleton" in run("diversity", "m").out


def test_diversity_of_a_boosted_forest_says_what_its_last_member_is(run):
    run("fit", "sample:iris", "-o", "m")
    measured = run("diversity", "m", "sample:iris")
    assert "The last member is the boosted tables" in measured.err
    assert "q_statistic" in measured.out


def test_diversity_of_members_that_are_no_networks_needs_rows(run):
    run("fit", "sample:iris", "--model", "negative_correlation", "-o", "m")
    assert "labeled rows too" in run("diversity", "m", status=2).err
    assert "structure" not in json.loads(run("diversity", "m", "sample:iris", "--json").out)


@pytest.mark.parametrize("card", CARDS)
def test_every_card_fits_predicts_and_shows(run, card):
    run("fit", "sample:iris", "--model", card, "-o", "m")
    assert run("predict", "m", "sample:iris").out.splitlines()[1].startswith("setosa,")
    assert "petal width (cm)" in run("inspect", "m").out


def test_models(run):
    assert [card["name"] for card in json.loads(run("models", "--json").out)] == CARDS
    assert "criterion" in run("models", "tan").out


def test_evaluate_is_repeatable(run):
    command = ("evaluate", "sample:iris", "--model", "irsade", "--model", "nb", "--set", "n_estimators=3")
    output = run(*command).out
    assert "majority" in output
    assert output == run(*command).out


def test_users_text_stays_text(run):
    pd.DataFrame({"[bold]x[/]": ["u", "v"], "y": ["=1+1", "-1"]}).to_csv("t.csv", index=False)
    assert "[bold]x[/]" in run("fit", "t.csv", "--model", "nb", "-o", "m").out
    assert [line.split(",")[0] for line in run("predict", "m", "t.csv").out.splitlines()[1:]] == ["'=1+1", "-1"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit train.csv --target lable -o m", "Did you mean 'label'"),
        ("fit train.csv --target n0 -o m", "'n0'"),
        ("fit absent.csv -o m", "absent.csv"),
        ("fit train.csv -o train.csv", "also an input"),
        ("fit train.csv --model tan --set prio=2 -o m", "Did you mean 'prior'"),
        ("evaluate train.csv --model tan --set prior=-1", "above 0"),
        ("evaluate sample:irs", "Did you mean 'iris'"),
        ("predict train.csv train.csv", "not a bnens model"),
    ],
)
def test_bad_input_exits_with_2(run, table, command, message):
    result = run(*command.split(), status=2)
    assert message in result.err
    assert not result.out


@pytest.mark.parametrize("file", CHAPTER_6)
def test_the_thesis_files_run_as_they_are(run, file):
    models = ("--model", "irsade", "--model", "rsade", "--model", "aode")
    summary = json.loads(run("evaluate", shared(f"data/{file}"), *models, "--repeats", 1, "--json").out)["summary"]
    *ours, baseline = (row["brier"] for row in summary)
    assert max(ours) < baseline


def test_the_refusal_to_export_gaussian_features_names_flags_that_work(run):
    run("fit", "sample:iris", "--model", "gaussian_nb", "-o", "m")
    refusal = run("export", "m", "-o", "m.bif", status=2).err
    assert refusal.endswith("Fit again with --set numeric=auto, or export the graph alone with -o OUT.graphml.\n")
    run("export", "m", "-o", "OUT.graphml")
    run("fit", "sample:iris", "--model", "gaussian_nb", "--set", "numeric=auto", "-o", "m")
    run("export", "m", "-o", "m.bif")

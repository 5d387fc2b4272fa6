"""`bnens evaluate` and `bnens report` on tables that would flatter a model."""

import json
import re

import pytest

from tests.evaluation.tables import copied_noise, cross_tabulation, logistic, noise, people, sorted_with_counter
from tests.report.pages import words


def write_table(X, y, name="table.csv", **columns):
    X.assign(**columns, y=y).to_csv(name, index=False)
    return name


def report(run, *arguments):
    run("report", *arguments)
    return " ".join(words("report.html").split())


def scores(run, *arguments):
    return json.loads(run("evaluate", *arguments, "--json").out)


def test_the_defaults_are_the_best_model_and_log_loss(run):
    result = scores(run, write_table(*logistic(100)), "--repeats", 1)
    assert (result["best"], result["metric"]) == ("boosted_forest", "log_loss")


@pytest.mark.parametrize("make", [copied_noise, sorted_with_counter])
def test_noise_gets_no_praise(run, make):
    table = write_table(*make())
    model = ["--model", "nb", "--set", "numeric=quantile"]
    assert scores(run, table, *model)["summary"][0]["roc_auc"] == pytest.approx(0.5, abs=0.08)
    assert "These rows do not show that the model nb tells the classes apart" in report(run, table, *model)


def test_a_key_gets_both_figures(run):
    table = write_table(*people())
    result = scores(run, table, "--model", "nb")
    assert result["key"] == "person"
    assert result["summary"][0]["roc_auc"] > 0.9
    assert result["new_keys"]["summary"][0]["roc_auc"] == pytest.approx(0.5, abs=0.08)
    assert re.search(r"nb +known .*\nnb +new .*--group person", run("evaluate", table, "--model", "nb").out, re.DOTALL)
    page = report(run, table, "--model", "nb")
    assert "For new values of “person”, nb is not clearly better than chance" in page
    assert "For known ones, nb is very good" in page
    assert "give “person” as --group" in page


def test_a_table_of_counts_is_judged_by_its_observations(run):
    X, y, counts = cross_tabulation()
    page = report(run, write_table(X, y, count=counts), "--weight", "count", "--model", "tan")
    assert re.search(r"tan is (fair|good) at picking out “yes”, and its probabilities can be trusted", page)
    assert "under four rows" not in page


def test_noise_does_not_beat_the_cheapest_constant_answer(run):
    X, y = noise(1000, share=0.2)
    arguments = write_table(X, y), "--model", "nb", "--costs", "yes:no=10"
    (test,) = (test for test in scores(run, *arguments)["comparisons"] if test["metric"] == "cost")
    assert test["p_value"] > 0.05
    page = report(run, *arguments)
    assert f"against {(y == 'no').mean():.3g} for always answering “yes”. That is no better." in page
    assert "Cost per row" in page


@pytest.mark.parametrize("card", ["boosted_forest", "scorecard", "nb"])
def test_a_saved_model_is_not_judged_on_its_training_rows(run, card):
    X, y = logistic(120)
    run("fit", write_table(X, y), "--model", card, "-o", "model.bnens")
    X.assign(y=y).sample(frac=1, random_state=0).to_parquet("shuffled.parquet")
    output = run("evaluate", "model.bnens", "shuffled.parquet").out
    assert output.startswith("These are the model's training rows")
    assert "5x2 cross-validation" in output
    assert "training rows" not in run("evaluate", "model.bnens", write_table(*logistic(120, 1), "new.csv")).out


def test_the_report_says_first_that_these_are_the_training_rows(run):
    table = write_table(*logistic(120))
    run("fit", table, "--model", "scorecard", "-o", "model.bnens")
    page = report(run, "model.bnens", table)
    assert page.index("These are the model's training rows") < page.index("Probabilities.")
    assert "each part was predicted by a model of the rest" in page


def test_a_copy_of_the_training_file_is_no_test(run):
    X, y = logistic(120)
    arguments = write_table(X, y), "--model", "nb", "--test", write_table(X[::-1], y[::-1], "copy.csv")
    for verb in ("evaluate", "report"):
        assert "training rows, on which any model looks good" in run(verb, *arguments, status=2).err

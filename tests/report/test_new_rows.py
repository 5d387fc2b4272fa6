"""Reports on a saved model's rows that lack labels, and what the page says of periods and dropped columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens.cli import main
from bnens.exceptions import DataError
from bnens.report import write_report
from tests.report.pages import words


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loans(seed, shift=0.0, n_rows=600):
    random = np.random.default_rng(seed)
    debt = random.normal(shift, 1, n_rows)
    X = pd.DataFrame({"debt": debt, "home": random.choice(["owns", "rents"], n_rows)})
    return X, pd.Series(np.where(debt + random.logistic(size=n_rows) > 1.5, "bad", "good"), name="loan")


@pytest.mark.parametrize("column", [{}, {"loan": None}])
def test_rows_with_no_labels(column):
    model, X = bnens.DecisionClassifier("scorecard", threshold=0.3).fit(*loans(0)), loans(1, shift=1)[0]
    bnens.save(model, "m.bnens")
    X.assign(**column).to_csv("new.csv", index=False)
    assert not main(["report", "m.bnens", "new.csv"])
    write_report(X, None, "python.html", models=model)
    for text in map(words, ("report.html", "python.html")):
        assert "The score and 1 column have drifted" in text
        assert f"debt{bnens.evaluation.drift(model, X).loc['debt', 'psi']:.3f}" in text
        assert f"It expects {model.predict_proba(X)[:, 0].mean():.1%} of these rows to be “bad”" in text
        assert f"“bad”{np.mean(model.predict(X) == 'bad'):.1%}" in text
        assert "this page cannot say how often the model is right" in text
        assert "Main reasons: debt" in text
        assert "truly" not in text and "Log loss" not in text


def test_like_rows_of_three_classes():
    X = bnens.datasets.load_sample("wine")
    y = X.pop("class")
    write_report(X, None, "r.html", models=bnens.TANClassifier().fit(X, y))
    assert "These rows are like those that TANClassifier learned from" in words("r.html")
    assert "The closest call" in words("r.html")
    with pytest.raises(DataError, match="y is None"):
        write_report(X, None, "r.html", models=["nb"])


@pytest.mark.parametrize("n_labeled", [1, 200])
def test_some_rows_have_labels(n_labeled):
    model = bnens.NaiveBayesClassifier().fit(*loans(0))
    (X, y), X_later = loans(1, n_rows=n_labeled), loans(2, shift=2, n_rows=400)[0]
    bnens.save(model, "m.bnens")
    pd.concat([X_later, X.join(y)]).to_csv("new.csv", index=False)
    assert not main(["report", "m.bnens", "new.csv"])
    text = words("report.html")
    assert f"Only {n_labeled} of the {400 + n_labeled} rows have a label" in text
    assert f"It is wrong on {1 - model.score(X, y):.1%}" in text
    assert "1 column has drifted" in text


def test_an_old_model_says_what_it_cannot_see():
    folder = Path(__file__).parents[1] / "format_1"
    for name, sentence in (("nb", "compared only in its own bins"), ("bagged_nb", "To measure drift, fit it again")):
        model = bnens.load(folder / f"{name}.bnens")
        write_report(bnens.io.read_table(folder / "table.csv", schema=model.schema_), None, "r.html", models=model)
        assert sentence in words("r.html")


def test_periods_have_their_dates_and_dropped_columns_a_warning():
    X, y = loans(0)
    days = pd.Series(pd.date_range("2020-01-01", periods=600)).sample(frac=1, random_state=0, ignore_index=True)
    X["email"] = [f"{i}@example.org" for i in range(600)]
    X.assign(day=days, loan=y).to_csv("all.csv", index=False)
    assert not main(["report", "all.csv", "--model", "nb", "--time", "day"])
    write_report(X, y, "python.html", models=["nb"], times=days)
    for text in map(words, ("report.html", "python.html")):
        assert "2020-07-19 to 2021-02-03" in text and "2021-02-04 to 2021-08-22" in text
        opening = text.partition("What to do")[0]
        assert "1 column was dropped. The models were fitted without “email” (an identifier)" in opening
    assert not main(["report", "all.csv", "--model", "nb", "--ordered"])
    assert "rows 401 to 600" in words("report.html")

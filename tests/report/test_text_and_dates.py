"""Reports on a table that has free text and dates beside its other columns."""

import re

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens.exceptions import IdentifierWarning
from bnens.report import write_report
from tests.messages import WORDS, sentences
from tests.report.pages import pictures_text, words


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def complaints(seed, start="2024-01-01", n_rows=700):
    """Weekends and "lawyer" raise the odds, and "thanks" lowers them. One message has a name, and sorts first."""
    random = np.random.default_rng(seed)
    opened = pd.Timestamp(start) + pd.to_timedelta(random.uniform(0, 280, n_rows), unit="D")
    is_angry, is_kind = random.random((2, n_rows)) < 0.3
    texts = pd.Series(sentences(n_rows, seed=seed))
    texts += np.where(is_angry, " lawyer", "") + np.where(is_kind, " thanks", "")
    texts[0] = "Ask Quartermaine " + texts[0]
    log_odds = -1.5 + 2 * (opened.day_of_week >= 5) + 3 * is_angry - 3 * is_kind
    y = pd.Series(np.where(log_odds + random.logistic(size=n_rows) > 0, "yes", "no"), name="escalated")
    return pd.DataFrame({"message": texts, "opened": opened, "plan": random.choice(["free", "paid"], n_rows)}), y


def test_a_saved_model_on_later_rows():
    model = bnens.BoostedForestClassifier(random_state=0).fit(*complaints(0))
    X, y = complaints(1, start="2025-01-01")
    write_report(X, y, "r.html", models=model)
    text = words("r.html")
    assert "opened (weekday)" in text
    assert "most: for it, “lawyer”; against it, “thanks”." in text
    assert not re.search("columns? ha(s|ve) drifted", text) and "only “later”" in text
    shown = (text + pictures_text("r.html")).lower()
    assert "quartermaine" not in shown and not any(message.lower() in shown for message in X["message"])


@pytest.mark.parametrize("leak", ["message", "plan", None])
def test_leaks_are_found_in_text_and_in_the_columns_after_it(leak):
    X, y = complaints(0, n_rows=300)
    if leak:
        X[leak] = y if leak == "plan" else X["message"] + " closed as " + y.map({"yes": WORDS[0] * 2, "no": "done"})
    write_report(X, y, "r.html", models=["nb"], cv=2)
    assert (f"“{leak}” gives the label away" in words("r.html")) == ("the label away" in words("r.html")) == bool(leak)


def test_the_page_says_which_models_do_not_read_the_text():
    with pytest.warns(IdentifierWarning) as caught:
        write_report(*complaints(0, n_rows=300), "r.html", models=["nb", "scorecard"], cv=2)
    assert len(caught) == 1
    assert "quartermaine" not in (words("r.html") + pictures_text("r.html")).lower()
    assert "The text in “message” is not read by scorecard" in words("r.html")
    assert "The text in “message” is left out" in words("r.html")
    assert "Structure of nb" in words("r.html")

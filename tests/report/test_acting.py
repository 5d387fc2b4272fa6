"""What a report says to do, its warnings, and its ways of holding rows out."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import bnens
from bnens._core.data.splitting import Splitting
from bnens.evaluation._arguments import read_dataset
from bnens.exceptions import ParameterError
from bnens.report import _analysis, write_report
from bnens.report._analysis import bounded, one_split
from tests.evaluation.tables import sorted_with_counter
from tests.helpers import mixed_table
from tests.report.pages import pictures_text, words

PAYOFF = {"gain": 100, "cost": 10}


def calls(seed, n_rows=1200, rate=0.1):
    """A rare class, for which a good model hardly ever passes one half."""
    random = np.random.default_rng(seed)
    is_sold = random.random(n_rows) < rate
    is_warm = random.random(n_rows) < np.where(is_sold, 0.85, 0.2)
    X = pd.DataFrame({"lead": np.where(is_warm, "warm", "cold"), "region": random.choice(list("nsew"), n_rows)})
    return X, pd.Series(np.where(is_sold, "yes", "no"), name="sold")


@pytest.fixture
def report(tmp_path):
    def write(X, y, models=("nb",), **options):
        write_report(X, y, tmp_path / "r.html", models=models, **options)
        return words(tmp_path / "r.html")

    return write


def test_a_rare_class_is_judged_by_its_ranking(report):
    text = report(*calls(0))
    assert "The model nb is good at picking out “yes”, and its probabilities can be trusted" in text
    assert "no better" not in text
    assert "only predicts the majority class" in text
    assert "costs='gain=100,cost=10'" in text
    assert "“yes” is favored most where lead is warm" in text
    assert not re.search("drifted|does not use|identifier", text)


def test_earnings_are_those_of_the_decisions(report):
    (X, y), (X_new, y_new) = calls(0), calls(1)
    text = report(X, y, costs=PAYOFF, test=(X_new, y_new))
    is_called = bnens.NaiveBayesClassifier().fit(X, y).predict_proba(X_new)[:, 1] >= 0.1
    gains = np.where(y_new == "yes", 90, -10)
    assert f"at least 10%. Of the 1,200 rows that were tested, that takes {is_called.sum()} " in text
    assert f"it earns {gains[is_called].sum():,} on these rows" in text
    assert f"Acting on everyone would bring {gains.sum():,}." in text
    assert "drifted" not in text


def test_a_saved_rule_is_reported_and_new_rows_have_drifted(run):
    X, y = calls(0)
    bnens.save(bnens.DecisionClassifier("nb", costs=PAYOFF).fit(X, y), "m")
    X_new, y_new = calls(1, rate=0.5)
    X_new.assign(region="n", sold=y_new).to_csv("new.csv", index=False)
    run("report", "m", "new.csv")
    text = words("report.html")
    assert "Act on a row if its probability of “yes” is at least 10%" in text
    assert f"“yes” is {np.mean(y_new == 'yes'):.1%} of these rows, where the model assumes" in text
    assert "These rows differ from the training rows in “region” and “lead”" in text
    assert "They run too low" in text
    assert "acting on everyone would have paid more" in text
    assert "--class-prior" in text
    run("report", "m", "--threshold", "0.3")
    assert "is at least 30%" in words("report.html")


def test_other_class_shares_rescale_what_to_do(report):
    text = report(*calls(0, rate=0.5), class_prior={"yes": 0.05}, costs=PAYOFF)
    assert "its probabilities can be trusted" in text
    assert "over all rows it is 5.0%" in text
    # Only a warm lead passes 10%: 0.05 x 0.85 + 0.95 x 0.2 of the rows.
    assert float(re.search(r"that takes \S+ \(([\d.]+)%", text)[1]) == pytest.approx(23.25, abs=3)


def test_other_class_shares_keep_the_intervals(report):
    text = report(*calls(0, n_rows=200, rate=0.5), class_prior={"yes": 0.05})
    assert not re.search("no intervals|A part is left out", text)
    assert "Probability (90% interval)" in text
    assert "None finds a misfit" in text


def test_many_classes_get_confusions_and_costs(report):
    text = report(*mixed_table(0), costs={("k0", "k1"): 5})
    assert all(part in text for part in ("least expected cost", "How sure", "The commonest mix-ups"))
    assert "probability of “k1” is at least 20%" in report(*mixed_table(0), positive="k1", threshold=0.2)


def test_a_code_in_order_of_class_is_questioned_and_numbers_are_plain(report, tmp_path):
    X, y = calls(0, n_rows=300, rate=0.5)
    random = np.random.default_rng(0)
    codes = np.sort(random.integers(518_476, 5_305_630, 284))
    X["patient"] = np.sort(np.concatenate([codes, codes[::18]]))[y.rank(method="first").astype(int) - 1]
    text = report(X, y, models=["tan"])
    assert "“patient” gives the label away" in text
    assert f"{codes[0]:,} to {codes[-1]:,}" in text
    assert not re.search(r"\de\+\d", text + pictures_text(tmp_path / "r.html"))


def test_a_counter_is_set_aside_before_the_rows_are_sampled(report, monkeypatch):
    monkeypatch.setattr(_analysis, "MOST_ROWS", 60)
    text = report(*sorted_with_counter())
    assert "fitted without “n” (a counter)" in text
    assert "These rows do not show that the model nb tells the classes apart" in text


def test_by_time_the_latest_rows_are_tested(run):
    (X_old, y_old), (X_new, y_new) = calls(0, 600), calls(1, 300, rate=0.4)
    frame = pd.concat([X_old.assign(sold=y_old), X_new.assign(sold=y_new)])
    frame.assign(day=np.arange(900))[::-1].to_csv("t.csv", index=False)
    run("report", "t.csv", "--target", "sold", "--time", "day", "--model", "nb")
    text = words("report.html")
    assert f"“yes” is {np.mean(y_new == 'yes'):.1%} of the latest rows" in text
    explained = [int(row) for row in re.findall(r": row (\d+)", text)]
    assert explained
    assert max(explained) <= 300
    run("report", "t.csv", "--target", "sold", "--time", "day", "--model", "nb", "--folds", 4)
    assert "cut into 5 periods" in words("report.html")
    assert "--folds" in run("report", "t.csv", "--test", "t.csv", "--folds", 4, status=2).err


def test_a_test_file_is_read_as_the_training_file(run):
    for name, (X, y) in {"train.csv": calls(0, 300), "test.csv": calls(1, 200)}.items():
        X.assign(sold=y).to_csv(name, index=False)
    run("report", "train.csv", "--test", "test.csv", "--model", "nb", "--metric", "roc_auc", "--positive", "no")
    text = words("report.html")
    assert all(part in text for part in ("picking out “no”", "scored on 200 test rows", "compared by ROC AUC"))
    assert "--costs gain=100,cost=10" in text


def test_by_group_a_memorized_column_is_no_leak(report):
    patients = np.arange(400) // 10
    X, y = pd.DataFrame({"patient": patients.astype(str)}), np.where(patients % 2, "ill", "well")
    assert "gives the label away" in report(X, y)
    text = report(X, y, groups=patients)
    assert "gives the label away" not in text
    assert "do not show that" in text


def test_a_splitter_is_followed_past_rows_of_no_weight(report):
    X, y = calls(0, 400)
    text = report(X, y, cv=TimeSeriesSplit(3), sample_weight=np.arange(400) >= 40)
    assert "the 3 splits that you gave" in text
    assert min(int(row) for row in re.findall(r": row (\d+)", text)) > 310


def test_a_sample_keeps_to_the_way_of_splitting(monkeypatch):
    monkeypatch.setattr(_analysis, "MOST_ROWS", 200)
    rows = read_dataset(*calls(0, 600), times=-np.arange(600))
    latest, remarks = bounded(rows, Splitting.of(rows, 0))
    assert latest.X.index.tolist() == list(range(200))
    assert remarks == ["This report uses the latest 200 of the 600 rows."]

    rows = read_dataset(*calls(0, 600), groups=np.arange(600) % 60)
    by_group = Splitting.of(rows, 0)
    sample, _ = bounded(rows, by_group)
    assert (sample.X.index % 60).value_counts().tolist() == [10] * 20
    train, test = one_split(sample, by_group, "auto")
    assert not set(train.X.index % 60) & set(test.X.index % 60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "auc"}, "metric"),
        ({"metric": "cost"}, "costs"),
        ({"positive": "maybe"}, "not a class"),
        ({"times": np.arange(100), "groups": np.arange(100)}, "each say how to split"),
        ({"test": calls(1)[0]}, "must be a tuple"),
        ({"models": bnens.NaiveBayesClassifier().fit(*calls(1)), "cv": 3}, "no split by time or by folds"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message, report):
    with pytest.raises(ParameterError, match=message):
        report(*calls(0, 100), **options)


def test_copied_rows_are_kept_together_and_chance_repeats_are_not(report):
    X, y = calls(0, 300)
    assert "copies" not in report(X, y)
    X[["spent", "earned", "owed"]] = np.random.default_rng(0).gamma(2, size=(len(X), 3))
    rows = np.r_[:300, :60]
    assert "with the copies of a row in one part" in report(X.iloc[rows], y.iloc[rows])


def test_the_advice_to_accept_sure_answers_is_an_option_that_does_it(report):
    X, y = mixed_table(0)
    least, cost = re.search(r"at least (\d+)% sure, give:\s*abstain=([\d.]+)", report(X, y)).groups()
    text = report(X, y, abstain=float(cost), coverage=0.9, cv=2)
    assert f"It answers only if it is at least {least}% sure of a class. That settles" in text
    assert "Its prediction sets hold the true class for 90% of new rows. On rows" in text
    assert "How sure" not in text.split("Effects")[0]


def test_a_rule_that_abstains_is_not_described_by_a_threshold(report, tmp_path):
    text = report(*calls(0), costs={("yes", "no"): 9}, abstain=0.4, cv=2)
    assert "or none if that cost is above 0.4" in text
    assert "Act on a row if" not in text
    assert "(no answer)" in pictures_text(tmp_path / "r.html")

"""A saved model remembers the columns that gave its groups and its weights."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bnens


def visits(seed=0):
    random, people = np.random.default_rng(seed), np.arange(60).repeat(8)
    X = random.normal(size=(60, 4))[people] + 0.1 * random.normal(size=(480, 4))
    frame = pd.DataFrame(X, columns=list("abcd")).assign(p=people, w=random.random(480) + 0.5)
    return frame.assign(y=random.integers(2, size=60)[people])


def scores(run, *flags):
    return re.sub(r'"\w*seconds": [^,}]+', "", run("evaluate", "m", "t.csv", "--json", *flags).out)


@pytest.mark.parametrize("way", ["file", "streamed", "python", "rule"])
def test_training_rows_are_split_and_weighed_as_in_the_fit(way, run, monkeypatch):
    frame = visits()
    frame.to_csv("t.csv", index=False)
    if way == "streamed":
        monkeypatch.setattr("bnens.scale._files.sample_size", lambda n_columns: 100)
    if way == "python":
        model = bnens.TANClassifier().fit(frame[list("abcd")], frame["y"], frame["w"], groups=frame["p"])
        bnens.save(model, "m")
    else:
        rule = ["--threshold", "0.3"] if way == "rule" else []
        run("fit", "t.csv", "--group", "p", "--weight", "w", "--model", "tan", "-o", "m", *rule)
    assert scores(run) == scores(run, "--group", "p", "--weight", "w")
    notices = run("evaluate", "m", "t.csv").err
    assert "each value of 'p'" in notices
    assert "by 'w'" in notices


def test_the_report_and_files_without_the_columns(run):
    visits().to_csv("t.csv", index=False)
    run("fit", "t.csv", "--group", "p", "--weight", "w", "--model", "nb", "-o", "m")
    assert "each value of 'p'" in run("report", "m", "t.csv").err
    assert Path("report.html").exists()
    visits().drop(columns="p").to_csv("t.csv", index=False)
    assert "add that column" in run("evaluate", "m", "t.csv", status=2).err
    visits(1).drop(columns=["p", "w"]).to_csv("new.csv", index=False)
    assert "as when the model was fitted" not in run("evaluate", "m", "new.csv").err

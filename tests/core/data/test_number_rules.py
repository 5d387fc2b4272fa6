import datetime

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import Discretizer, NaiveBayesClassifier, Schema, scale
from bnens.cli import main
from bnens.exceptions import BnensError
from tests.helpers import mixed_table

NEW_YEAR = pd.Timestamp("2024-01-01")


def dated_table():
    X, y = mixed_table(0)
    return X.assign(day=NEW_YEAR + pd.to_timedelta(np.arange(len(X)) - 60, "D")), y


def test_each_column_follows_its_own_rule():
    X, y = dated_table()
    schema = Schema.learn(X, y, numeric={"n0": [1, 2.5], 1: "gaussian", "day": Discretizer("quantile", n_bins=3)})
    assert schema["n0"].cuts == (1, 2.5)
    assert schema["n1"].kind == "gaussian"
    assert schema["n2"] == Schema.learn(X, y)["n2"]
    assert schema["day"].n_states == 3


@pytest.mark.parametrize("cut", ["2024-01-01", NEW_YEAR, datetime.date(2024, 1, 1), np.datetime64("2024-01-01", "ns")])
def test_dates_cut_and_are_saved(cut, tmp_path):
    X, y = dated_table()
    model = NaiveBayesClassifier(numeric={"day": [cut]}).fit(X, y)
    assert model.counts_.table("day").sum(axis=0).tolist() == [61, 59, 0]
    bnens.save(model, tmp_path / "model.bnens")
    assert bnens.load(tmp_path / "model.bnens").fit(X, y).schema_ == model.schema_


def test_a_column_may_be_called_type(tmp_path):
    X, y = mixed_table(0)
    model = NaiveBayesClassifier(numeric={"type": "gaussian"}).fit(X.rename(columns={"n0": "type"}), y)
    bnens.save(model, tmp_path / "model.bnens")
    assert bnens.load(tmp_path / "model.bnens").numeric == {"type": "gaussian"}


@pytest.mark.parametrize(
    ("numeric", "message"),
    [
        ({"n0": [2, 1]}, "'n0' must increase"),
        ({"n0": [1, np.inf]}, "'n0' hold inf"),
        ({"n0": ["25"]}, "'n0' hold '25'"),
        ({"n0": []}, "'n0'.*one cut or more"),
        ({"n0": 5}, "'n0'.*one cut or more"),
        ({"n0": "normal"}, "'n0'.*'normal'"),
        ({"n0": [NEW_YEAR]}, "'n0' are dates"),
        ({"day": [2024]}, "'day' are numbers"),
        ({"day": [1, NEW_YEAR]}, "'day' mix"),
        ({"n9": [1]}, "'n9', which is not a feature"),
        ({"word": "gaussian"}, "'word', which is a categorical"),
        ({"n0": [1], 0: [2]}, "'n0' twice"),
    ],
)
def test_bad_rules_are_refused_by_name(numeric, message):
    with pytest.raises(BnensError, match=message):
        NaiveBayesClassifier(numeric=numeric).fit(*dated_table())


def test_the_command_line_and_streaming_take_rules(tmp_path):
    X, y = dated_table()
    data, saved = str(tmp_path / "table.csv"), str(tmp_path / "model.bnens")
    X[["word", "n0", "n1", "day"]].assign(label=y).to_csv(data, index=False)
    rules = 'numeric={n0=[1,2], n1="gaussian", day=[2024-01-01]}'
    assert not main(["fit", data, "--target", "label", "--model", "tan", "--set", rules, "-o", saved])
    schema = bnens.load(saved).schema_
    assert (schema["n0"].cuts, schema["n1"].kind, schema["day"].cuts) == ((1, 2), "gaussian", (NEW_YEAR.timestamp(),))
    model = bnens.TANClassifier(numeric={1: [1, 2], 2: "gaussian", 3: [NEW_YEAR]})
    assert scale.fit_files(model, data, target="label").schema_ == schema
    with pytest.raises(BnensError, match="'word', which is a categorical"):
        scale.fit_files(bnens.TANClassifier(numeric={"word": [1]}), data, target="label")

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bnens
from bnens.evaluation import cross_validate
from bnens.exceptions import DataError, ReadingWarning
from bnens.io import read_table
from bnens.scale import fit_dask, fit_files
from tests.helpers import sorted_table

pytestmark = pytest.mark.usefixtures("small_chunks")
ARFF = (
    "@relation r\n@attribute n numeric\n@attribute y {cup,mug}\n@data\n1,cup,{9}\n2,mug\n{0 3, 1 mug}, {2}\n1,cup {3}\n"
)


def weighted_table(n_rows):
    """The weights come last. A long run of them is zero, as is that of the only row with the level "rare"."""
    frame = sorted_table(n_rows)
    weights = np.random.default_rng(0).integers(1, 5, n_rows)
    weights[: n_rows // 5] = weights[-1] = 0
    return frame.assign(w=weights)


def assert_fitted_with_weights(model, frame):
    X = frame.drop(columns=["y", "w"])
    whole = bnens.TANClassifier().fit(X, frame["y"], sample_weight=frame["w"])
    assert model.schema_ == whole.schema_
    np.testing.assert_allclose(model.predict_proba(X[:-1]), whole.predict_proba(X[:-1]))


@pytest.mark.parametrize("n_rows", [200, 3000])
@pytest.mark.parametrize("file", ["t.csv", "t.parquet"])
def test_a_column_of_weights_is_the_sample_weight(file, n_rows, run):
    frame = weighted_table(n_rows)
    frame.to_csv(file, index=False) if file == "t.csv" else frame.to_parquet(file)
    run("fit", file, "--weight", "w", "--model", "tan", "-o", "m")
    assert_fitted_with_weights(bnens.load("m"), frame)


def test_dask_takes_weights():
    frame = weighted_table(3000)
    model = fit_dask(bnens.TANClassifier(), dd.from_pandas(frame, npartitions=7), target="y", weight="w")
    assert_fitted_with_weights(model, frame)
    frame.loc[2000, "w"] = -1
    with pytest.raises(DataError, match="'-1' at index 2000"):
        fit_dask(bnens.TANClassifier(), dd.from_pandas(frame, npartitions=7), target="y", weight="w")


def test_evaluate_weighs_fitting_and_scoring(run):
    frame = weighted_table(200)
    frame.to_csv("t.csv", index=False)
    summary = json.loads(run("evaluate", "t.csv", "--weight", "w", "--model", "nb", "--json").out)["summary"]
    expected = cross_validate("nb", frame.drop(columns=["y", "w"]), frame["y"], frame["w"])
    assert summary[0]["log_loss"] == pytest.approx(expected.summary["log_loss"].iloc[0])


@pytest.mark.parametrize("cell", ["", "-2", "heavy", "inf", "NA"])
def test_a_bad_weight_is_refused_with_its_line(cell, tmp_path):
    (tmp_path / "t.csv").write_text(f"a,y,w\nu,p,1\nv,q,{cell}\nu,q,2\n")
    with pytest.raises(DataError, match=rf"row weights, but holds: '{cell}' in line 3\. Give every row a number"):
        fit_files(bnens.from_card("nb"), tmp_path / "t.csv", target="y", weight="w")


def test_a_stored_weight_is_checked_too(tmp_path):
    pd.DataFrame({"a": ["u", "v"], "y": [0, 1], "w": [1.234, None]}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(DataError, match="'' in row 2"):
        fit_files(bnens.from_card("nb"), tmp_path / "t.parquet", target="y", weight="w")


def test_the_weights_of_arff_rows_are_the_default(run, tmp_path):
    (tmp_path / "t.arff").write_text(ARFF)
    with pytest.warns(ReadingWarning, match="sample_weight"):
        assert read_table("t.arff")["row_weight"].tolist() == [9, 1, 2, 3]
    for flags, counts in (([], [12, 3]), (["--ignore", "row_weight"], [2, 2])):
        run("fit", "t.arff", "--model", "nb", "-o", "m", *flags)
        model = bnens.load("m")
        assert (model.schema_.features, model.counts_.table().tolist()) == (("n",), counts)


def test_the_intervals_of_a_weighted_ensemble_take_its_weights(run):
    frame = weighted_table(200)[:-1]
    frame.to_csv("t.csv", index=False)
    run("fit", "t.csv", "--weight", "w", "--model", "aode", "-o", "m")
    flags = ["--interval", "0.9", "--train", "t.csv", "--weight", "w", "--json"]
    rows = pd.DataFrame(json.loads(run("predict", "m", "t.csv", *flags).out))
    expected = bnens.bayes.predict_interval(
        bnens.load("m"), frame, train=(frame, frame["y"], frame["w"]), random_state=0, fixed_structure=True
    )
    np.testing.assert_allclose(rows.filter(like="lower_"), expected.lower)

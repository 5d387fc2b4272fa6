import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bnens
from bnens.scale import predict_dask


@pytest.mark.filterwarnings("ignore::bnens.exceptions.ReadingWarning")
@pytest.mark.parametrize("as_strings", [True, False])
def test_a_frame_from_a_csv_file_is_predicted_as_the_file_is(as_strings, run):
    """Only the last rows show that the day comes first, which it did not in training."""
    import dask

    random = np.random.default_rng(0)
    y = np.arange(400) % 2
    days = pd.to_datetime(pd.DataFrame({"year": 2020, "month": 1 + 6 * y, "day": 1 + np.arange(400) // 25}))
    frame = pd.DataFrame(
        {
            "flag": np.where(random.random(400) < 0.1, None, y == (random.random(400) < 0.9)),
            "zip": np.where(y == (random.random(400) < 0.8), "01234", "98765"),
            "price": [f"${1000 + 500 * label + random.integers(800):,}" for label in y],
            "size": np.where(random.random(400) < 0.2, -999, random.normal(y).round(2)),
            "y": y,
        }
    )
    frame.assign(day=days.dt.strftime("%m/%d/%Y")).to_csv("train.csv", index=False)
    frame.assign(day=days.dt.strftime("%d/%m/%Y")).to_csv("new.csv", index=False)
    run("fit", "train.csv", "--target", "y", "--missing=-999", "--model", "nb", "-o", "m")
    expected = pd.read_csv(io.StringIO(run("predict", "m", "new.csv").out))
    with dask.config.set({"dataframe.convert-string": as_strings}):
        result = predict_dask(bnens.load("m"), dd.read_csv("new.csv", blocksize=4000)).compute(scheduler="sync")
    pd.testing.assert_frame_equal(result.reset_index(drop=True), expected)

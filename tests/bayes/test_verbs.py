import io
import json

import arviz as az
import pandas as pd

from tests.helpers import discrete_table


def test_posterior_and_intervals(run):
    X, y = discrete_table(0, n_rows=600)
    X.assign(label=y).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--model", "nb", "-o", "nb")
    assert "add an arc" in run("posterior", "nb", "t.csv", "--draws", 50, "-o", "nb.nc").out
    assert az.from_netcdf("nb.nc")["log_likelihood"]["joint"].shape == (4, 50, 600)
    run("fit", "t.csv", "--model", "aode", "-o", "aode")
    assert json.loads(run("posterior", "aode", "t.csv", "--network", 1, "--json").out)["parameters"][0]["at"] == "k0"
    assert "--train" in run("predict", "aode", "t.csv", "--interval", 0.9, status=2).err
    result = pd.read_csv(io.StringIO(run("predict", "aode", "t.csv", "--interval", 0.9, "--train", "t.csv").out))
    assert result["p_k0"].between(result["lower_k0"], result["upper_k0"]).all()

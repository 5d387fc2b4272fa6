"""Posteriors and intervals at the command line."""

import io
import json

import arviz as az
import numpy as np
import pandas as pd

from tests.helpers import discrete_table


def test_posterior_and_intervals(run):
    X, y = discrete_table(0, n_rows=600)
    X.assign(label=y).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--model", "nb", "-o", "nb")
    assert "add an arc" in run("posterior", "nb", "t.csv", "--draws", 50, "-o", "nb.nc").out
    assert az.from_netcdf("nb.nc")["log_likelihood"]["class_given_features"].shape == (4, 50, 600)
    run("posterior", "nb", "t.csv", "--draws", 5, "--log-likelihood", "joint", "-o", "joint.nc")
    assert list(az.from_netcdf("joint.nc")["log_likelihood"].data_vars) == ["joint"]
    run("fit", "t.csv", "--model", "aode", "-o", "aode")
    assert json.loads(run("posterior", "aode", "t.csv", "--network", 1, "--json").out)["parameters"][0]["at"] == "k0"
    assert "--train" in run("predict", "aode", "t.csv", "--interval", 0.9, status=2).err
    result = pd.read_csv(io.StringIO(run("predict", "aode", "t.csv", "--interval", 0.9, "--train", "t.csv").out))
    assert result["p_k0"].between(result["lower_k0"], result["upper_k0"]).all()


def test_the_command_takes_a_weighted_ensemble(run):
    X, y = discrete_table(0, n_rows=200, n_features=3)
    X.assign(w=np.arange(200) % 3 + 1, label=y).to_csv("t.csv", index=False)
    run("fit", "t.csv", "--model", "aode", "--weight", "w", "-o", "aode")
    X.assign(label=y).to_csv("unweighted.csv", index=False)
    assert "do not give the counts" in run("posterior", "aode", "unweighted.csv", status=2).err
    command = ("posterior", "aode", "t.csv", "--draws", 20)  # the model remembers its column of weights
    assert "network_0_p_label" in run(*command, "-o", "aode.nc").out
    assert az.from_netcdf("aode.nc")["posterior_predictive"]["label"].shape == (4, 20, 200)
    assert {check["network"] for check in json.loads(run(*command, "--json").out)["checks"]} == {0, 1, 2}
    assert "--predictive conditional" in run(*command, "--predictive", "joint", "-o", "aode.nc", status=2).err

import runpy

import numpy as np

import bnens
from tests.helpers import ROOT


def test_the_example_predicts_with_its_extended_model(tmp_path, monkeypatch):
    """It is here because these tests also run under the other generation of PyMC and ArviZ."""
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(ROOT / "examples/bayesian_workflow.py"))
    assert {path.name for path in tmp_path.glob("*.png")} == {"prior_risk.png", "shares.png", "risk.png"}
    # The registry's total happens to be conjugate, so the extended model's class table is known.
    n_malignant = (names["y"] == "malignant").sum() + names["n_malignant"]
    share = bnens.load("tumors.bnens").networks_[0].table("diagnosis")["malignant"]
    np.testing.assert_allclose(share, (n_malignant + 1) / (269 + 2), atol=0.01)

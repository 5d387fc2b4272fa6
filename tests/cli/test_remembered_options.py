import pandas as pd
import pytest

from tests.helpers import discrete_table


@pytest.mark.filterwarnings("default::bnens.exceptions.UnseenCategoryWarning")
def test_a_model_remembers_that_case_matters(run):
    pd.DataFrame({"unit": ["mW", "kW"] * 20, "y": ["low", "high"] * 20}).to_csv("train.csv", index=False)
    pd.DataFrame({"unit": ["MW", "mW"], "n": [1, 2]}).to_csv("new.csv", index=False)
    run("fit", "train.csv", "--model", "nb", "--case", "keep", "-o", "model")
    out, err = run("predict", "model", "new.csv")
    assert "'MW'" in err
    assert "unknown" in err
    assert out.splitlines()[1].endswith("0.5,0.5")


def test_a_report_takes_weights_and_their_kind(run):
    X, y = discrete_table(0, n_rows=90, n_features=2, missing=0)
    X.assign(w=500 + 7 * (X.index % 50), y=y).to_csv("rows.csv", index=False)
    arguments = ("report", "rows.csv", "--model", "nb", "--weight", "w", "-o", "report.html")
    assert "--weight-kind importance" in run(*arguments).err
    assert "--weight-kind" not in run(*arguments, "--weight-kind", "importance").err

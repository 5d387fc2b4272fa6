import io

import numpy as np
import pandas as pd
import pytest

import bnens


@pytest.mark.parametrize("unknown", [[], ["--unknown", "c0"]])
@pytest.mark.parametrize("positive", ["yes", "no"])
def test_rows_whose_probabilities_round_to_one_or_zero_are_ranked_by_their_odds(positive, unknown, run):
    """Each column speaks for its class by odds of 1,000, so the order is that of the number of ones."""
    names = [f"c{j}" for j in range(200)]
    y = np.repeat(["no", "yes"], 500)
    X = pd.DataFrame({name: np.where(y == "yes", "one", "zero") for name in names})
    bnens.save(bnens.NaiveBayesClassifier().fit(X, y), "m")
    n_ones = np.array([150, 190, 120, 200, 170])
    pd.DataFrame(np.where(np.arange(200) < n_ones[:, None], "one", "zero"), columns=names).to_csv("t.csv", index=False)
    result = pd.read_csv(io.StringIO(run("predict", "m", "t.csv", "--top", 3, "--positive", positive, *unknown).out))
    assert (result["p_yes"] == 1).all()
    assert result["row"].tolist() == ([4, 2, 5] if positive == "yes" else [3, 1, 5])

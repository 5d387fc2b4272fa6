import sys

import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnens
from bnens import bayes
from bnens.exceptions import ParameterError
from tests.helpers import CARDS, discrete_table, mixed_table, public_data, table_for

matplotlib.use("agg")


def test_draws_follow_the_dirichlet():
    X = pd.DataFrame({"x": pd.Categorical(["a", None, None, None, None, "b"], categories=list("abc"))})
    draws = bayes.sample_posterior(bnens.NaiveBayesClassifier().fit(X, [0] * 5 + [1]), random_state=0)["posterior"][
        "p_x"
    ]
    assert draws.dims == ("chain", "draw", "class", "x")
    assert stats.kstest(draws.sel({"class": 0, "x": "a"}).values.ravel(), stats.beta(2, 2).cdf).pvalue > 0.01


def test_a_tiny_concentration_gives_proper_draws():
    posterior = bayes.sample_posterior(bnens.KDBClassifier(4, prior=1e-5).fit(*discrete_table(0)), draws=50)[
        "posterior"
    ]
    for variable in posterior.data_vars:
        np.testing.assert_allclose(posterior[variable].values.sum(axis=-1), 1)


def test_exact_draws_never_compile(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymc", None)
    data = bayes.sample_posterior(bnens.TANClassifier().fit(*public_data("vote.arff")))
    assert data["posterior"]["p_Class"].shape == (4, 1000, 2)


def test_the_log_likelihood_is_the_joint_of_each_row():
    X, y = discrete_table(1, n_rows=20, n_features=2, missing=0)
    data = bayes.sample_posterior(bnens.ANBClassifier({"b": ["a"]}).fit(X, y), X, y, draws=5, chains=2)
    assert list(data["log_likelihood"].data_vars) == ["joint"]
    posterior = data["posterior"]
    for row, (a, b) in X.iterrows():
        joint = posterior["p_label"] * posterior["p_a"] * posterior["p_b"]
        np.testing.assert_allclose(
            data["log_likelihood"]["joint"].sel(row=row), np.log(joint.sel(label_=y[row], a=a, b=b))
        )


def test_predictive_draws_resemble_the_rows_and_keep_their_gaps():
    X, y = mixed_table(2, n_rows=300)
    data = bayes.sample_posterior(bnens.from_card("gaussian_nb").fit(X, y), X, y, draws=100, random_state=0)
    simulated = data["posterior_predictive"]
    assert (np.isnan(simulated["n0"]) == X["n0"].isna().to_numpy()).all()
    assert (simulated["n0"].mean(), simulated["n0"].std()) == pytest.approx((X["n0"].mean(), X["n0"].std()), rel=0.05)
    assert simulated["flag"].mean() == pytest.approx(X["flag"].mean(), abs=0.02)


def test_arviz_takes_the_result_as_it_is(tmp_path):
    X, y = mixed_table(3)
    X = X.drop(columns=["n2", "kind"]).rename(columns={"n0": "km/h", "n1": "draw", "word": "US$"})
    y = y.map({"k0": "$^$", "k1": "$5_", "k2": "é"})
    fork, naive = (
        bayes.sample_posterior(
            bnens.ANBClassifier(arcs, features="all", numeric="gaussian").fit(X, y), X, y, draws=150, random_state=0
        )
        for arcs in ({"draw": ["km/h"], "flag": ["US$"]}, {})
    )
    assert az.summary(fork)["r_hat"].astype(float).max() < 1.05
    assert az.loo(fork, pointwise=True).pareto_k.shape == (len(X),)
    assert list(az.compare({"naive": naive, "fork": fork}).index) == ["fork", "naive"]
    az.plot_trace(fork, var_names=["p_label"])
    az.plot_forest(fork, var_names=["p_flag", "slope_draw'"])
    if az.__version__.startswith("0."):
        az.plot_ppc(fork, var_names=["flag", "km_h"], num_pp_samples=5)
    else:
        az.plot_ppc_pava(fork, var_names=["label"], data_type="categorical")
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")
    fork.to_netcdf(str(tmp_path / "fork.nc"))
    np.testing.assert_array_equal(
        az.from_netcdf(tmp_path / "fork.nc")["posterior"]["p_flag"], fork["posterior"]["p_flag"]
    )


@pytest.mark.parametrize(
    "card", [card for card in CARDS if card not in ("negative_correlation", "scorecard", "boosted_forest")]
)
def test_any_network_of_the_catalogue_has_a_posterior(card):
    model = bnens.from_card(card)
    X, y = table_for(model, 0)
    network = model.fit(X, y).networks_[-1]
    data = bayes.sample_posterior(network, X, y, draws=200, random_state=0)
    np.testing.assert_allclose(
        data["posterior"]["p_label"].mean(("chain", "draw")), network.table("label").iloc[0], atol=0.01
    )
    assert set(data["posterior"].data_vars) <= set(bayes.to_pymc(network).named_vars)


def test_impossible_requests():
    X, y = discrete_table(0)
    model = bnens.NaiveBayesClassifier().fit(X, y)
    with pytest.raises(ParameterError, match="Lower draws"):
        bayes.sample_posterior(model, draws=10**8)
    with pytest.raises(ParameterError, match='method="nuts"'):
        bayes.sample_posterior(model, X, y.where(y.index < 40))
    with pytest.raises(ParameterError, match="no closed form"):
        bayes.sample_posterior(bnens.SemiSupervisedClassifier().fit(X, y.where(y.index < 40)))

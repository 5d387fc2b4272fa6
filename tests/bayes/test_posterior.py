"""`sample_posterior`, of one network and of an ensemble."""

import sys

import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

import bnens
from bnens import bayes
from bnens._estimators.access import fitted_network_model
from bnens._estimators.training import seeded
from bnens.bayes._names import Names, dataset
from bnens.exceptions import DataError, ParameterError
from tests.helpers import CARDS, discrete_table, mixed_table, public_data, table_for

matplotlib.use("agg")
FORKS = bnens.ADEClassifier(["a", "b", "c"], selection="fork")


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


def test_arviz_takes_the_result_as_it_is(tmp_path):
    X, y = mixed_table(3)
    X = X.drop(columns=["n2", "kind"]).rename(columns={"n0": "km/h", "n1": "draw", "word": "US$"})
    y = y.map({"k0": "$^$", "k1": "$5_", "k2": "é"})
    fork, naive = (
        bayes.sample_posterior(
            bnens.ANBClassifier(arcs, features="all", numeric="gaussian").fit(X, y),
            X,
            y,
            draws=150,
            log_likelihood="joint",
            random_state=0,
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


# The last network of each of these is fitted to the class, and not counted.
UNCOUNTED = ("negative_correlation", "scorecard", "boosted_forest", "gaussian_mixture", "linear")


@pytest.mark.parametrize("card", [card for card in CARDS if card not in UNCOUNTED])
def test_any_network_of_the_catalogue_has_a_posterior(card):
    model = seeded(bnens.from_card(card), 0)
    X, y = table_for(model, 0)
    network = model.fit(X, y).networks_[-1]
    data = bayes.sample_posterior(network, X, y, draws=200, random_state=0)
    table = network.table("label").to_numpy()
    drawn = data["posterior"]["p_label"].to_numpy().reshape(800, *table.shape)
    # Parents of the class leave each row of its table few training rows, so the mean of 800 draws is less sure there.
    noise = 4 * drawn.std(axis=0) / np.sqrt(800) if network.structure.class_parents else 0
    assert (np.abs(drawn.mean(axis=0) - table) <= 0.01 + noise).all()
    if card == "latent_class":
        with pytest.raises(bnens.exceptions.ParameterError, match="latent variable"):
            bayes.to_pymc(network)
    else:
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


def own_ensemble():
    members = [bnens.TANClassifier(numeric="gaussian"), bnens.AODEClassifier()]
    return bnens.EnsembleClassifier([*members, bnens.NaiveBayesClassifier(numeric="quantile")])


@pytest.mark.parametrize(
    "model",
    [
        bnens.ADEClassifier(),
        bnens.AODEClassifier(),
        bnens.SubspaceADEClassifier(3, random_state=0),
        bnens.BayesianTANClassifier(3, random_state=0),
        bnens.BayesForestClassifier(3, max_parents=2, random_state=0),
        bnens.PrunedEnsembleClassifier(bnens.SubspaceADEClassifier(4, random_state=0), 2, random_state=0),
        own_ensemble(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_each_network_has_its_own_posterior(model, tmp_path):
    X, y = mixed_table(0)
    if isinstance(model, bnens.ADEClassifier):
        X = X.iloc[:, :3]
    weights = np.arange(len(y)) % 3
    model = clone(model).fit(X, y, weights)
    data = bayes.sample_posterior(model, X, y, sample_weight=weights, draws=300, chains=2, random_state=0)
    ensemble = fitted_network_model(model)
    for network, draws in zip(ensemble.networks, Names(ensemble).from_dataset(data["posterior"]), strict=True):
        for name, posterior in network.completed_posteriors().items():
            drawn, mean = draws[name], posterior.point("mean")
            if isinstance(mean, tuple):
                drawn, mean = drawn.intercept, mean.intercept
            assert (np.abs(drawn.mean(axis=0) - mean) <= 5 * drawn.std(axis=0) / np.sqrt(600) + 0.01).all()
    assert data["observed_data"]["row"].values.tolist() == np.flatnonzero(weights).tolist()
    data.to_netcdf(str(tmp_path / "draws.nc"))


def test_intervals_of_an_ade_cover_tables_drawn_from_the_prior():
    random, covered = np.random.default_rng(0), []
    for repeat in range(300):  # the coverage then has a standard error of 0.005
        position = repeat % 3
        hub, *leaves = np.roll(["a", "b", "c"], -position).tolist()
        truth = {"class": random.dirichlet([1, 1]), hub: random.dirichlet([1, 1], 2)}
        truth |= {leaf: random.dirichlet([1, 1], (2, 2)) for leaf in leaves}
        y = random.binomial(1, truth["class"][1], 60)
        if len(set(y)) < 2:
            continue
        cells = {hub: random.binomial(1, truth[hub][y, 1])}
        cells |= {leaf: random.binomial(1, truth[leaf][y, cells[hub], 1]) for leaf in leaves}
        X = pd.DataFrame({name: pd.Categorical(cells[name], categories=[0, 1]) for name in "abc"})
        model = clone(FORKS).fit(X, y)
        data = bayes.sample_posterior(model, X, y, predictive=None, draws=400, chains=1, random_state=random)
        number = next(i for i, network in enumerate(model.networks_) if not network.structure.parents[hub])
        for name, table in truth.items():
            lower, upper = np.quantile(data["posterior"][f"network_{number}_p_{name}"][0], [0.05, 0.95], axis=0)
            covered += ((lower <= table) & (table <= upper))[..., 1].ravel().tolist()
    assert 0.87 <= np.mean(covered) <= 0.93


def test_networks_draw_one_joint_of_two_features():
    X, y = discrete_table(0, n_rows=300, n_features=2, missing=0)
    model = bnens.AODEClassifier().fit(X, y)
    posterior = dataset(bayes.sample_posterior(model, X, y, predictive=None, random_state=0), "posterior")
    first, second = (posterior[f"network_{i}_p_a"] * posterior[f"network_{i}_p_b"] for i in range(2))
    cell = dict.fromkeys(first.dims[2:], 0)
    assert stats.pearsonr(first[cell].values.ravel(), second[cell].values.ravel()).statistic > 0.9


def test_arviz_selects_a_member():
    X, y = discrete_table(0)
    model = bnens.SubspaceADEClassifier(11, random_state=0).fit(X, y)
    data = bayes.sample_posterior(model, X, y, predictive=None, draws=20)
    summary = az.summary(data, var_names=["member_1_"], filter_vars="like", kind="stats")
    assert len({name.split("[")[0] for name in summary.index}) == 3 * 4


def test_columns_may_be_named_as_parameters_are():
    X, y = discrete_table(0, n_features=3)
    X.columns = ["a", "network_0_p_a", "draw"]
    posterior = bayes.sample_posterior(bnens.AODEClassifier().fit(X, y), X, y, draws=2)["posterior"]
    assert len(posterior.data_vars) == 3 * 4


def test_what_an_ensemble_cannot_do_is_refused():
    X, y = discrete_table(0)
    model = bnens.AODEClassifier().fit(X, y)
    for options, message in [
        ({"predictive": "joint"}, "no joint distribution"),
        ({"log_likelihood": "joint"}, "no joint `log_likelihood`"),
        ({"hierarchical": True, "method": "nuts"}, "is for one network"),
        ({"draws": 10**7}, "Lower `draws`"),
        ({"tune": 10}, "tune"),
    ]:
        with pytest.raises(ParameterError, match=message):
            bayes.sample_posterior(model, X, y, **options)
    with pytest.raises(ParameterError, match="need those rows"):
        bayes.sample_posterior(model)
    with pytest.raises(DataError, match="do not give the counts"):
        bayes.sample_posterior(model, X[:50], y[:50])
    with pytest.raises(DataError, match="no label"):
        bayes.to_pymc(model, X, y.where(y.index > 3))
    with pytest.raises(ParameterError, match="its own rows"):
        bayes.sample_posterior(bnens.BootstrapEnsembleClassifier(n_estimators=2).fit(X, y), X, y)


def test_too_many_networks_are_refused():
    random = np.random.default_rng(0)
    X, y = pd.DataFrame(random.random((40, 150)) < 0.5), random.integers(2, size=40)
    model = bnens.AODEClassifier().fit(X, y)
    for tool in (bayes.sample_posterior, bayes.to_pymc, bayes.check):
        with pytest.raises(ParameterError, match="past the limit"):
            tool(model, X, y)


def test_too_many_regressions_are_refused_before_pymc_is_imported(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymc", None)
    random = np.random.default_rng(0)
    X, y = random.normal(size=(40, 20)), random.integers(2, size=40)
    model = bnens.SubspaceADEClassifier(30, numeric="gaussian", random_state=0).fit(X, y)
    with pytest.raises(ParameterError, match="regressions of Gaussian features, past the limit of 100 "):
        bayes.to_pymc(model)


def test_pymc_stacks_tables_and_shares_common_ones():
    X, y = mixed_table(0)
    model = own_ensemble().fit(X, y)
    program = bayes.to_pymc(model)
    exact = bayes.sample_posterior(model, X, y, predictive=None, draws=2)["posterior"]
    assert all(program.named_vars_to_dims[name] == exact[name].dims[2:] for name in exact.data_vars)
    X, y = discrete_table(0, n_features=3, missing=0)
    twice = bnens.EnsembleClassifier([bnens.NaiveBayesClassifier(), bnens.NaiveBayesClassifier()]).fit(X, y)
    program = bayes.to_pymc(twice)
    n_counted = sum(program.rvs_to_values[counts].data.sum() for counts in program.observed_RVs)
    assert n_counted == 4 * len(X)
    assert len(program.free_RVs) == len({y.nunique(), *X.nunique()})

import json

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

import bnens
from bnens import bayes
from bnens._estimators.access import fitted_network_model
from bnens.bayes._names import Names, dataset
from bnens.exceptions import DataError, ParameterError, SamplingWarning
from tests.helpers import discrete_table, mixed_table

FORKS = bnens.ADEClassifier(["a", "b", "c"], selection="fork")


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
        for name, posterior in network.posteriors().items():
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


def test_simulated_classes_follow_the_predictions():
    X, y = discrete_table(0, n_rows=200)
    model = bnens.SubspaceADEClassifier(3, random_state=0).fit(X, y)
    data = bayes.sample_posterior(model, X, y, draws=500, random_state=0)
    (simulated,) = data["posterior_predictive"].data_vars.values()
    np.testing.assert_allclose((simulated == 0).mean(["chain", "draw"]), model.predict_proba(X)[:, 0], atol=0.07)
    (before,) = data["prior_predictive"].data_vars.values()
    np.testing.assert_allclose((before == 0).mean(["chain", "draw"]), 1 / 3, atol=0.1)


def test_what_an_ensemble_cannot_do_is_refused():
    X, y = discrete_table(0)
    model = bnens.AODEClassifier().fit(X, y)
    for options, message in [
        ({"predictive": "joint"}, "no joint distribution"),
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


def test_nuts_agrees_with_exact_draws():
    X, y = discrete_table(0, n_features=2)
    model = bnens.AODEClassifier().fit(X, y)
    exact = bayes.sample_posterior(model, X, y, predictive=None, random_state=0)["posterior"]
    with pytest.warns(SamplingWarning, match="independently"):
        nuts = bayes.sample_posterior(model, method="nuts", draws=400, tune=200, chains=1, random_state=0)["posterior"]
    assert set(nuts.data_vars) == set(exact.data_vars)
    for name in exact.data_vars:
        np.testing.assert_allclose(nuts[name].mean(["chain", "draw"]), exact[name].mean(["chain", "draw"]), atol=0.05)


def test_check_finds_the_network_that_lacks_an_arc():
    random = np.random.default_rng(0)
    X, y = pd.DataFrame(random.random((400, 3)) < 0.5, columns=list("abc")), random.integers(2, size=400)
    X["b"] = X["a"] ^ (random.random(400) < 0.1)
    model = clone(FORKS).fit(X, y)
    flagged = bayes.check(model, X, y, draws=200, random_state=0).query("flagged")
    assert flagged["features"].tolist() == [("a", "b")]
    assert set(model.networks_[flagged["network"].item()].structure.arcs) == {("c", "a"), ("c", "b")}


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

"""The PyMC model against the closed form. Each model costs a compilation, so there are few."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.special import gammaln, logsumexp

import bnens
from bnens import ANBClassifier, bayes
from bnens._estimators.access import only_network
from bnens.bayes._pymc import warn_of_trouble
from bnens.exceptions import SamplingWarning
from tests.helpers import discrete_table, numeric_table

NUTS = {"method": "nuts", "draws": 500, "chains": 2, "tune": 400, "random_state": 0}


def fitted(shape, gaussian, **options):
    X, y = (numeric_table if gaussian else discrete_table)(0, n_rows=90, n_features=3, n_classes=2)
    model = ANBClassifier(shape, features=[0, 1, 2], numeric="gaussian", prior=2, missing="available", **options)
    return model.fit(X, y, np.full(90, 0.7) if shape == "collider" else None)


@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("shape", ["fork", "collider"])
def test_nuts_and_find_map_agree_with_the_closed_form(shape, gaussian):
    model = fitted(shape, gaussian)
    nuts = bayes.sample_posterior(model, **NUTS)
    exact = bayes.sample_posterior(model, draws=5000, random_state=0)["posterior"]
    assert set(nuts["posterior"].data_vars) == set(exact.data_vars)
    for variable in exact.data_vars:
        sampled, known = nuts["posterior"][variable], exact[variable]
        assert sampled.dims == known.dims
        error = known.std(("chain", "draw")) / np.sqrt(az.ess(sampled.to_dataset(), method="mean")[variable])
        assert (abs(sampled.mean(("chain", "draw")) - known.mean(("chain", "draw"))) < 5 * error).all()
        np.testing.assert_allclose(sampled.std(("chain", "draw")), known.std(("chain", "draw")), rtol=0.25)

    network = fitted(shape, gaussian, estimate="map").network_
    mode = pm.find_MAP(model=bayes.to_pymc(network), progressbar=False, tol=1e-14)
    np.testing.assert_allclose(mode["p_label"], network.table("label").iloc[0], atol=1e-5)
    for name in network.structure.features:
        parts = [f"{kind}_{name}" for kind in ("intercept", "slope", "variance", "p") if f"{kind}_{name}" in mode]
        found = np.column_stack([mode[part] for part in parts]) if gaussian else mode[parts[0]]
        np.testing.assert_allclose(found.ravel(), network.table(name).to_numpy().ravel(), atol=1e-4)


def test_the_unlabeled_term_sums_out_the_class_and_hidden_parents():
    X, y = discrete_table(1, n_features=3, missing=0.3)
    network = ANBClassifier("chain", features=["a", "b", "c"]).fit(X[:30], y[:30]).network_
    model = bayes.to_pymc(network, X, y.where(y.index < 30))
    assert model.coords["label_"] == ("k0", "k1", "k2")
    point = {
        model[f"p_{name}"]: network.table(name).to_numpy().reshape(model[f"p_{name}"].shape.eval())
        for name in ("label", *X)
    }
    expected = logsumexp(only_network(network).log_joint(network.schema.encode(X[30:])), axis=1).sum()
    assert model["unlabeled"].eval(point, mode="FAST_COMPILE") == pytest.approx(expected)


def test_unlabeled_rows_narrow_the_posterior():
    y = np.arange(400) % 2
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=400) + 4 * y})
    labels = np.where(np.arange(400) < 10, y, np.nan)
    data = bayes.sample_posterior(bnens.SemiSupervisedClassifier().fit(X, labels), X, labels, **NUTS)
    means = data["posterior"]["intercept_x"]
    np.testing.assert_allclose(means.mean(("chain", "draw")), X["x"].groupby(y).mean(), atol=0.1)
    assert means.std(("chain", "draw")).max() < 0.12  # the ten labeled rows alone leave about 0.4
    assert data["log_likelihood"]["class_given_features"].shape == (2, 500, 10)


def test_a_learned_concentration_equals_quadrature():
    X, y = discrete_table(2, n_rows=200)
    model = bnens.TANClassifier(missing="available").fit(X, y)
    grid = np.linspace(-4, 4, 400)
    density, alpha = -((grid / 1.5) ** 2) / 2, np.exp(grid)[:, None, None]
    for name in X:
        family = list(model.network_.structure.family(name))
        counts = X.assign(y=y).groupby(["y", *family]).size().unstack(fill_value=0).to_numpy()
        total = alpha[:, 0] * counts.shape[1]
        density += (gammaln(alpha + counts) - gammaln(alpha)).sum(axis=(1, 2))
        density -= (gammaln(total + counts.sum(axis=1)) - gammaln(total)).sum(axis=1)
    posterior = bayes.sample_posterior(model, X, y, hierarchical=True, **NUTS)["posterior"]
    assert np.log(posterior["concentration"]).mean() == pytest.approx(
        np.exp(density - logsumexp(density)) @ grid, abs=0.04
    )
    assert "p_a" in posterior
    assert "concentration" in bayes.to_pymc(model, hierarchical=True).named_vars


def test_trouble_gives_advice():
    apart = xr.Dataset({"p": (("chain", "draw"), np.random.default_rng(0).normal([[0], [5]], size=(2, 100)))})
    with pytest.warns(SamplingWarning) as caught:
        warn_of_trouble(apart, {"diverging": np.array([True, False])})
    assert ["target_accept" in str(caught[0].message), "R-hat" in str(caught[1].message)] == [True, True]


def test_nuts_agrees_with_exact_draws():
    X, y = discrete_table(0, n_features=2)
    model = bnens.AODEClassifier().fit(X, y)
    exact = bayes.sample_posterior(model, X, y, predictive=None, random_state=0)["posterior"]
    with pytest.warns(SamplingWarning, match="independently"):
        nuts = bayes.sample_posterior(model, method="nuts", draws=400, tune=200, chains=1, random_state=0)["posterior"]
    assert set(nuts.data_vars) == set(exact.data_vars)
    for name in exact.data_vars:
        np.testing.assert_allclose(nuts[name].mean(["chain", "draw"]), exact[name].mean(["chain", "draw"]), atol=0.05)

"""Classifiers that predict with the draws of a posterior."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray

import bnens
from bnens import bayes
from bnens._estimators.access import fitted_network_model
from bnens.bayes._names import Names, dataset
from bnens.exceptions import ParameterError
from tests.helpers import discrete_table, mixed_table, numeric_table, odd_table

X, y = discrete_table(0)
MODEL = bnens.TANClassifier().fit(X, y)


def exact_draws(model, *rows, draws=200):
    return dataset(bayes.sample_posterior(model, *rows, draws=draws, chains=2, random_state=0), "posterior")


def test_two_draws_by_hand():
    model = bnens.NaiveBayesClassifier().fit({"x": ["a", "b"]}, pd.Series(["no", "yes"], name="y"))
    variables = {
        "p_y": (("chain", "draw", "y"), [[[0.5, 0.5], [0.2, 0.8]]]),
        "p_x": (("chain", "draw", "y", "x"), [[[[0.9, 0.1], [0.1, 0.9]], [[0.1, 0.9], [0.1, 0.9]]]]),
    }
    posterior = xarray.Dataset(variables, coords={"y": ["no", "yes"], "x": ["a", "b"]})
    row = {"x": ["a"]}  # its joints are (0.45, 0.05) and (0.02, 0.08)
    np.testing.assert_allclose(bayes.predict_draws(model, row, posterior=posterior)[0, :, 0, 0], [0.9, 0.2])
    np.testing.assert_allclose(bayes.from_posterior(model, posterior).predict_proba(row), [[0.47 / 0.6, 0.13 / 0.6]])


@pytest.mark.parametrize(
    "model",
    [
        bnens.TANClassifier(missing="available"),
        bnens.AODEClassifier(),
        bnens.AODEClassifier(n_parents=2),
        bnens.BayesianTANClassifier(3, random_state=0),
        bnens.SubspaceADEClassifier(3, combiner="stacked", random_state=0),
        bnens.EnsembleClassifier(["nb", "tan"], weights=[1, 2], missing="available"),
    ],
    ids=repr,
)
def test_independent_draws_give_the_models_own_predictions_and_save(model, tmp_path):
    """The mean of a product of independent tables is the product of their means."""
    ensemble, random = fitted_network_model(model.fit(X, y)), np.random.default_rng(0)
    independent = [network.draw(2000, random) for network in ensemble.networks]
    classifier = bayes.from_posterior(model, Names(ensemble).to_dataset(independent, 2))
    rows = pd.concat([X[:15], pd.DataFrame(None, index=[0], columns=X.columns)])
    probabilities = classifier.predict_proba(rows)
    np.testing.assert_allclose(probabilities, model.predict_proba(rows), atol=0.025)
    bnens.save(classifier, tmp_path / "model")
    for copy in (bnens.load(tmp_path / "model"), pickle.loads(pickle.dumps(classifier))):
        np.testing.assert_allclose(copy.predict_proba(rows), probabilities)
        lower, upper = bayes.predict_interval(copy, rows)
        assert (lower < upper).all()
        assert (upper[-1] - lower[-1] > 0.05).all()  # the row without cells, which AODE gives to its fallback


def test_a_gaussian_feature_predicts_with_heavier_tails(tmp_path):
    numbers, labels = numeric_table(0, n_rows=18, missing=0)
    model = bnens.from_card("gaussian_tan").fit(numbers, labels)
    posterior = exact_draws(model)
    bnens.save(bayes.from_posterior(model, posterior), tmp_path / "model")
    far = numbers * 30
    logs = bnens.load(tmp_path / "model").predict_log_proba(far)
    assert model.predict_log_proba(far).min() < logs.min()
    naive = bnens.from_card("gaussian_nb").fit(numbers, labels)
    with pytest.raises(ParameterError, match="it has slope_"):
        bayes.from_posterior(naive, posterior)


def test_every_form_of_a_posterior_is_matched_by_label(tmp_path):
    odd, labels = odd_table()
    model = bnens.TANClassifier().fit(odd, labels)
    container = bayes.sample_posterior(model, draws=20, chains=2, random_state=0)
    plain = dataset(container, "posterior")
    shuffled = plain.isel({dim: slice(None, None, -1) for dim in plain.dims}).transpose().assign(other=1.0)
    container.to_netcdf(tmp_path / "container.nc")
    shuffled.to_netcdf(tmp_path / "plain.nc")
    tree = xarray.DataTree.from_dict({"posterior": plain})
    expected = bayes.from_posterior(model, container).predict_proba(odd)
    for form in (plain, shuffled, tree, tree["posterior"], tmp_path / "container.nc", str(tmp_path / "plain.nc")):
        np.testing.assert_allclose(bayes.from_posterior(model, form).predict_proba(odd), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda draws: draws.drop_vars("p_b"), "lacks 'p_b'"),
        (lambda draws: draws.assign_coords(label_=["k0", "k1", "other"]), "'other'"),
        (lambda draws: draws.drop_vars("a"), "'a' has no labels"),
        (lambda draws: draws.stack(sample=["chain", "draw"]), "unstack"),
        (lambda draws: draws.assign(p_c=draws["p_c"] * 2), "'c' does not hold probabilities"),
        (lambda draws: draws.assign(p_c=draws["p_c"] * np.nan), "not all finite"),
        (lambda draws: exact_draws(bnens.NaiveBayesClassifier().fit(X, y)), "has the dimensions"),
        (lambda draws: {"prior": draws}, "only 'prior'"),
        (lambda draws: 3, "not a int"),
        (lambda draws: "absent.nc", "no file"),
        (lambda draws: __file__, "not a netCDF file"),
    ],
)
def test_a_wrong_posterior_is_refused(change, message):
    with pytest.raises(ParameterError, match=message):
        bayes.from_posterior(MODEL, change(exact_draws(MODEL)))


def test_what_stored_draws_cannot_do_is_refused():
    classifier = bayes.from_posterior(MODEL, exact_draws(MODEL))
    for call, message in [
        (lambda: classifier.fit(X, y), "cannot be fitted"),
        (lambda: bayes.sample_posterior(classifier), "stored draws"),
        (lambda: bayes.from_posterior(classifier, exact_draws(MODEL)), "stored draws"),
        (lambda: bayes.predict_interval(classifier, X, train=(X, y)), "leave `train` out"),
        (lambda: bayes.predict_draws(classifier, X, draws=7), "leave `draws` out"),
    ]:
        with pytest.raises(ParameterError, match=message):
            call()


def test_one_network_of_an_ensemble(tmp_path):
    network = bnens.AODEClassifier().fit(X, y).networks_[2]
    bnens.save(bayes.from_posterior(network, exact_draws(network, draws=1000)), tmp_path / "model")
    np.testing.assert_allclose(bnens.load(tmp_path / "model").predict_proba(X), network.predict_proba(X), atol=0.03)


@pytest.mark.parametrize("card", ["tan", "gaussian_tan", "collider_ade"])
def test_the_command_line(card, run):
    table, labels = mixed_table(0)
    model = bnens.from_card(card).fit(table, labels)
    posterior = exact_draws(model, table, labels, draws=20)
    classifier = bayes.from_posterior(model, posterior)
    bnens.save(classifier, "model")
    table.assign(label=labels).to_csv("t.csv", index=False)
    result = pd.read_csv(io.StringIO(run("predict", "model", "t.csv", "--interval", 0.8, "--explain").out))
    np.testing.assert_allclose(result["p_k0"], classifier.predict_proba(table)[:, 0], atol=1e-5)
    np.testing.assert_allclose(
        result["upper_k0"], bayes.predict_interval(classifier, table, prob=0.8)[1][:, 0], atol=1e-5
    )
    assert "PosteriorClassifier" in run("inspect", "model").out
    run("inspect", "model", "--plot", "model.png")
    run("export", "model", "-o", "model.dot")
    if card == "tan":
        shown = json.loads(run("inspect", "model", "--table", "label", "--json").out)["values"]
        np.testing.assert_allclose(shown[0], posterior["p_label"].mean(["chain", "draw"]))
        run("export", "model", "-o", "model.xml")
        assert "stored draws" in run("posterior", "model", "t.csv").out

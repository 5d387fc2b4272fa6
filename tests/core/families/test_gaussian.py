import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from scipy import stats
from sklearn.naive_bayes import GaussianNB

import bnens
from bnens import ADEClassifier, ANBClassifier, KnownVariance, NaiveBayesClassifier, NormalGamma, interop
from bnens.exceptions import ParameterError, StructureError
from tests.helpers import mixed_table, numeric_table


@pytest.mark.parametrize("structure", [{}, {"n1": ["n0"], "n2": ["n0"]}, {"n0": ["n1", "n2"], "flag": ["word"]}])
def test_equals_pgmpy(structure):
    X, y = mixed_table(0, missing=0.3)
    model = ANBClassifier(structure, features="all", numeric="gaussian").fit(X, y)
    discrete, by_class = interop.to_pgmpy_gaussian(model)
    expected = []
    for row in interop.to_evidence(model, X[:15]):
        numbers, densities = {name: row.pop(name) for name in ("n0", "n1", "n2") if name in row}, []
        for network in by_class.values():
            kept = [list(nx.topological_sort(network)).index(name) for name in numbers]
            mean, covariance = network.to_joint_gaussian()
            densities.append(
                stats.multivariate_normal(mean[kept], covariance[np.ix_(kept, kept)]).pdf(list(numbers.values()))
                if kept
                else 1
            )
        virtual = TabularCPD("label", 3, np.c_[densities] / sum(densities), state_names={"label": list(by_class)})
        expected.append(
            VariableElimination(discrete.copy()).query(["label"], row, [virtual], show_progress=False).values
        )
    np.testing.assert_allclose(model.predict_proba(X[:15]), expected, atol=1e-6)  # pgmpy rounds to 8 decimals


def test_many_rows_give_least_squares():
    X, y = numeric_table(1, n_rows=30_000, missing=0)
    ours = NaiveBayesClassifier(numeric="gaussian").fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), GaussianNB().fit(X, y).predict_proba(X), atol=2e-3)
    fitted = ANBClassifier({"n1": ["n0"]}, numeric="gaussian").fit(X, y).network_.table("n1").loc["k1"]
    line = stats.linregress(X.loc[y == "k1", "n0"], X.loc[y == "k1", "n1"])
    assert fitted[:2].tolist() == pytest.approx([line.intercept, line.slope], abs=1e-3)


def test_the_closed_forms():
    X, y = [[1.0], [3.0], [10.0]], [0, 0, 1]
    prior = NormalGamma(strength=1, shape=2, rate=1, center=0, scale=1)
    rate = 1 + (2 + 2 * 4 / 3) / 2
    for estimate, variance in (("mean", rate / 2), ("map", rate / 4.5)):
        model = NaiveBayesClassifier(numeric="gaussian", prior=prior, estimate=estimate).fit(X, y)
        assert model.network_.table("x0").loc[0].tolist() == pytest.approx([4 / 3, variance])
    network = bnens.from_card("unit_gaussian_nb").fit(X, y).network_
    assert network.table("x0").loc[0].tolist() == pytest.approx([(4 + 14 / 3) / 3, 1])
    assert network.table("class").loc[0, 0] == pytest.approx(11 / 21)


def test_one_row_at_a_time():
    model = NaiveBayesClassifier(numeric="gaussian").partial_fit([[0.0]], [0], classes=[0, 1]).partial_fit([[4.0]], [1])
    batch = NaiveBayesClassifier(numeric="gaussian").fit([[0.0], [4.0]], [0, 1])
    assert 0.5 < model.predict_proba([[0.2]])[0, 0] <= 1
    np.testing.assert_allclose(model.predict_log_proba([[0.2]]), batch.predict_log_proba([[0.2]]))


def test_large_offsets_lose_nothing():
    X, y = numeric_table(2)
    model = bnens.from_card("gaussian_irsade", n_estimators=4, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.fit(X + 1e9, y).predict_proba(X + 1e9), expected, atol=1e-5)


def test_interaction_information_of_a_gaussian_triple():
    X, y = numeric_table(3, n_features=3, missing=0)
    precision = np.linalg.inv(X.corr())
    r, q = X.corr().iloc[0, 1], -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    decision = ADEClassifier(numeric="gaussian").fit(X, y).decisions_.iloc[0]
    assert decision["interaction_information"] == pytest.approx((np.log2(1 - r**2) - np.log2(1 - q**2)) / 2)
    a, b, noise = np.random.default_rng(0).normal(size=(3, 120))
    for third, shape in ((a + b + noise, "collider"), (a, "fork")):
        table = pd.DataFrame({"a": a, "b": b if shape == "collider" else a + noise, "c": third + b / 5})
        assert ADEClassifier(numeric="gaussian").fit(table, y).decisions_["shape"][0] == shape


@pytest.mark.parametrize("prior", [NormalGamma(center=0, scale=2), KnownVariance(4, center=0)])
def test_evidence_is_the_marginal_density(prior):
    X, y = numeric_table(4, n_rows=12, n_features=1, n_classes=2, missing=0)
    expected = np.log(1 / 13 / 924)
    for _, values in X["n0"].groupby(y):
        covariance = 4 * (np.eye(6) + 1 / prior.strength)
        if isinstance(prior, KnownVariance):
            expected += stats.multivariate_normal(cov=covariance).logpdf(values)
        else:
            expected += stats.multivariate_t(shape=covariance * prior.rate / prior.shape, df=2 * prior.shape).logpdf(
                values
            )
    model = bnens.NaiveBayesClassifier(numeric="gaussian", prior=prior).fit(X, y)
    assert bnens.bayes.log_evidence(model) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (ANBClassifier({"word": ["n0"]}), StructureError, "'n0' -> 'word'"),
        (bnens.SubspaceADEClassifier(selection="accuracy"), ParameterError, "Gaussian features lack"),
        (bnens.AODEClassifier(), ParameterError, "no Gaussian form"),
    ],
)
def test_what_has_no_gaussian_form(model, error, message):
    with pytest.raises(error, match=message):
        model.set_params(numeric="gaussian").fit(*mixed_table(0))

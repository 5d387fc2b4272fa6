"""Gaussian features with discrete parents."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import bnens
from bnens import ADEClassifier, ANBClassifier, NormalGamma, Statistics, Structure, bayes, interop
from bnens._core.data.encoding import Batch
from bnens._core.families.draws import SharedDraw
from bnens._core.networks.public import fitted_network
from bnens.exceptions import StructureError
from tests.helpers import mixed_table

ARCS = {"n0": ["word"], "n1": ["flag", "n0", "word"], "word": ["flag"]}
FIXED = NormalGamma(center=0, scale=2)


def fitted(X, y, **options):
    return ANBClassifier(ARCS, numeric="gaussian", **options).fit(X, y)


def training_batch(model, X, y):
    return Batch(model.schema_.encode(X), np.searchsorted(model.classes_, y).astype(np.int32), np.ones(len(y)))


def switched_table(n_rows=20_000):
    """`x` is shifted by `d`, and the slope of `z` on `x` changes sign with it."""
    random = np.random.default_rng(0)
    d, e, y = random.integers(2, size=(3, n_rows))
    x = 2 * d + random.normal(size=n_rows)
    z = (2 * d - 1) * (x - 2 * d) + random.normal(size=n_rows)
    return pd.DataFrame({"d": d == 1, "e": e == 1, "x": x, "z": z, "xor": 2 * (d ^ e) + random.normal(size=n_rows)}), y


def test_each_context_has_its_own_least_squares():
    X, y = switched_table()
    table = ANBClassifier({"z": ["e", "x", "d"]}, numeric="gaussian").fit(X, y).network_.table("z")
    for context, rows in X.groupby([y, "e", "d"]):
        line = stats.linregress(rows["x"], rows["z"])
        assert table.loc[context][:2].tolist() == pytest.approx([line.intercept, line.slope], abs=1e-3)


def test_information_equals_the_closed_forms():
    statistics = Statistics(*switched_table(), numeric="gaussian")
    target = statistics.target
    assert statistics.information("d", "x", [target]) == pytest.approx(0.5, abs=0.02)
    assert statistics.information("x", "d") == pytest.approx(0.5, abs=0.02)
    assert statistics.information("x", "z", ["d"]) == pytest.approx(0.5, abs=0.02)
    assert statistics.information("d", "z", ["x"]) == pytest.approx(0.5, abs=0.02)
    assert statistics.information("e", "xor", ["d"]) == pytest.approx(0.5, abs=0.02)
    assert statistics.information("e", "xor") == pytest.approx(0, abs=0.002)
    assert statistics.information(target, "x", ["d"]) == pytest.approx(0, abs=0.002)
    with pytest.raises(StructureError, match="'x'"):
        statistics.information("d", "e", ["x"])


def test_an_identifier_has_no_information():
    X, y = switched_table(200)
    statistics = Statistics(X.assign(name=[f"r{i}" for i in range(200)]), y, numeric="gaussian")
    assert statistics.information("name", "x", [statistics.target]) == 0


@pytest.mark.parametrize("selection", ["interaction", "conditional", "evidence"])
@pytest.mark.parametrize(("triple", "n_colliders"), [(["x", "d", "z"], 2), (["d", "xor", "e"], 1)])
def test_mixed_triples_choose_colliders(selection, triple, n_colliders):
    model = ADEClassifier(triple, selection=selection, numeric="gaussian").fit(*switched_table())
    assert model.decisions_["interaction_information"][0] == pytest.approx(0.5, abs=0.02)
    assert model.decisions_["shape"][0] == "collider"
    assert len(model.networks_) == n_colliders


def test_a_fork_at_a_gaussian_feature_becomes_a_chain():
    model = ADEClassifier(["d", "x", "z"], selection="fork", numeric="gaussian").fit(*switched_table(100))
    expected = {Structure.fork("d", "x", "z"), Structure.chain("x", "d", "z"), Structure.chain("z", "d", "x")}
    assert {network.structure for network in model.networks_} == expected


def test_evidence_is_the_marginal_density():
    X, y = mixed_table(0, n_rows=40)
    expected = 0.0
    for _, rows in X.dropna(subset=["n0", "n1"]).groupby([y, "word"]):
        design = np.column_stack([np.ones(len(rows)), rows["n0"] / 2])
        shape = 4 * (np.eye(len(rows)) + design @ design.T / FIXED.strength) * FIXED.rate / FIXED.shape
        expected += stats.multivariate_t(shape=shape, df=2 * FIXED.shape).logpdf(rows["n1"])
    statistics = Statistics(X, y, numeric="gaussian", prior=FIXED)
    assert statistics.log_evidence("n1", ["n0", "word"]) == pytest.approx(expected)


def test_leaving_a_row_out_is_a_ratio_of_evidences():
    X, y = mixed_table(1, n_rows=60, missing=0)

    def evidence(X, y):
        posteriors = fitted_network(fitted(X, y, prior=FIXED).network_).posteriors()
        return sum(posterior.log_evidence() for posterior in posteriors.values())

    model = fitted(X, y, prior=FIXED, estimate="predictive")  # a point estimate has no such identity
    found = fitted_network(model.network_).held_out_log_joint(training_batch(model, X, y))
    for row in range(3):
        expected = softmax([evidence(X, y.where(y.index != row, label)) for label in model.classes_])
        np.testing.assert_allclose(softmax(found[row]), expected, rtol=1e-6)


def test_shared_draws_have_the_posterior_of_independent_ones():
    X, y = mixed_table(2)
    model = fitted(X, y)
    posterior = fitted_network(model.network_).available.posterior("n1")
    shared = posterior.draw_shared(SharedDraw(training_batch(model, X, y), 4000, (0,)))
    for own, other in zip(shared, posterior.draw(4000, np.random.default_rng(0)), strict=True):
        assert stats.ks_2samp(own, other).statistic.max() < 0.06


def test_a_constant_says_nothing_of_a_hidden_parent():
    X, y = mixed_table(0)
    X = X[["word"]].assign(constant=3.0)
    model = ANBClassifier({"constant": ["word"]}, numeric="gaussian").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), bnens.NaiveBayesClassifier().fit(X, y).predict_proba(X))


def test_pgmpy_has_a_network_for_each_state():
    X, y = mixed_table(3, missing=0)
    model = fitted(X, y)
    discrete, by_class = interop.to_pgmpy_gaussian(model)
    assert (by_class["k0"].parents, len(by_class["k0"])) == (("word", "flag"), 6)
    for row, found in zip(interop.to_evidence(model, X[:4]), model.predict_proba(X[:4]), strict=True):
        joints = []
        for label, networks in by_class.items():
            states = {name: row[name] for name in networks.parents}
            network = networks[tuple(states.values())]
            values = [row[name] for name in nx.topological_sort(network)]
            density = stats.multivariate_normal(*network.to_joint_gaussian()).pdf(values)
            joints.append(density * discrete.get_state_probability({"label": label, **states}))
        np.testing.assert_allclose(found, np.divide(joints, sum(joints)), atol=1e-6)


def test_the_pymc_form_sums_out_hidden_discrete_parents():
    X, y = mixed_table(4, missing=0)
    network = fitted(X[:90], y[:90]).network_
    X.loc[100:, "word"] = None
    model = bayes.to_pymc(network, X, y.where(y.index < 90))
    assert model.named_vars_to_dims["slope_n1"] == ("label_", "flag", "word", "parent_n1")
    exact = bayes.sample_posterior(network, draws=10, random_state=0)["posterior"]
    assert exact["slope_n1"].dims[2:] == model.named_vars_to_dims["slope_n1"]
    point = {}
    for name, posterior in fitted_network(network).posteriors().items():
        if name in ("n0", "n1"):
            point[model[f"coefficients_{name}"]] = posterior.coefficients
            point[model[f"noise_{name}"]] = posterior.variance("mean")
        else:
            point[model[f"p_{name}"]] = posterior.point("mean")
    expected = logsumexp(fitted_network(network).log_joint(network.schema.encode(X[90:])), axis=1).sum()
    assert model["unlabeled"].eval(point, mode="FAST_COMPILE") == pytest.approx(expected)


def test_a_check_asks_for_the_missing_arc():
    X, y = switched_table(400)
    X = X[["d", "x"]]
    report = bayes.check(bnens.from_card("gaussian_nb").fit(X, y), X, y, draws=100, random_state=0)
    assert report["advice"][0] == "add an arc from the discrete one to the Gaussian one"
    model = ANBClassifier({"x": ["d"]}, numeric="gaussian").fit(X, y)
    assert not bayes.check(model, X, y, draws=100, random_state=0)["flagged"].any()


def test_em_never_lowers_its_objective():
    X, y = mixed_table(5, missing=0)
    estimator = ANBClassifier(ARCS, numeric="gaussian", prior=FIXED)
    model = bnens.SemiSupervisedClassifier(estimator).fit(X, y.where(y.index < 60))
    assert model.n_iter_ > 1
    assert (np.diff(model.objective_) > -1e-8).all()


@pytest.mark.parametrize("model", [bnens.TANClassifier(), bnens.KDBClassifier(), bnens.SubspaceADEClassifier(5)])
def test_chunks_equal_one_fit(model):
    X, y = mixed_table(6)
    model.set_params(missing="available")  # EM completes each chunk only once
    model.set_params(numeric="gaussian", **({"random_state": 0} if hasattr(model, "random_state") else {}))
    schema = bnens.Schema.learn(X, y, numeric="gaussian")
    for start in range(0, len(X), 20):
        model.partial_fit(X[start : start + 20], y[start : start + 20], schema=schema)
    np.testing.assert_allclose(model.predict_proba(X), model.fit(X, y).predict_proba(X), atol=1e-9)

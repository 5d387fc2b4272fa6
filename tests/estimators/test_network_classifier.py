"""`NetworkClassifier` under every tool, where the class has parents. The truth is enumeration, or a closed form."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, logsumexp
from sklearn.base import clone

import bnens
from bnens import bayes, interop
from bnens.exceptions import ParameterError, StructureError
from tests.core.networks.test_class_parents import ALPHA, GRAPHS, enumerated, fit, normalized, whole_joint
from tests.helpers import discrete_table

GRAPH = GRAPHS[0]


@pytest.fixture(scope="module")
def table():
    return discrete_table(0, missing=0)


@pytest.fixture(scope="module")
def model(table):
    return fit(GRAPH, *table)


@pytest.fixture(scope="module")
def joint(table):
    return whole_joint(GRAPH, *table)


@pytest.fixture(scope="module")
def rows(table):
    return table[0][:30].mask(np.random.default_rng(0).random((30, 5)) < 0.3)


def test_limits_of_a_search_are_refused_with_a_given_structure(table):
    with pytest.raises(ParameterError, match="'forbidden' would do nothing"):
        bnens.NetworkClassifier(GRAPH, forbidden=[("a", "b")]).fit(*table)
    with pytest.raises(ParameterError, match="is no structure"):
        bnens.NetworkClassifier("fork").fit(*table)


@pytest.mark.parametrize("suffix", [".bif", ".xml"])
def test_files_go_both_ways(model, joint, rows, suffix, tmp_path):
    interop.export(model, tmp_path / f"model{suffix}")
    again = interop.read(tmp_path / f"model{suffix}", "label")
    assert isinstance(again, bnens.NetworkClassifier)
    assert again.network_.structure == model.network_.structure
    np.testing.assert_allclose(again.predict_proba(rows), normalized(enumerated(joint, rows)))


@pytest.mark.filterwarnings("ignore::bnens.exceptions.ExportWarning")
def test_sql_has_the_table_of_the_class(model, joint, table, tmp_path):
    interop.export(model, tmp_path / "score.sql")
    connection = sqlite3.connect(":memory:")
    table[0].to_sql("input", connection)
    found = pd.read_sql((tmp_path / "score.sql").read_text(), connection).filter(like="p_")
    connection.close()
    np.testing.assert_allclose(found, normalized(enumerated(joint, table[0])))


def test_an_experts_table_of_the_class(model, table):
    X, y = table
    expert = model.network_.table("label") * 7
    counts = pd.crosstab([X["c"], X["b"]], y, dropna=False).to_numpy()
    for given in (expert, expert.swaplevel().iloc[::-1], expert.to_numpy()):
        found = bnens.NetworkClassifier(GRAPH, prior=bnens.Prior(classes=given)).fit(X, y).network_.table("label")
        np.testing.assert_allclose(found, normalized(counts + expert.to_numpy()))
    with pytest.raises(ParameterError, match="states of 'c', 'b'"):
        bnens.NetworkClassifier(GRAPH, prior=bnens.Prior(classes=expert.to_numpy()[1:])).fit(X, y)


@pytest.mark.parametrize("convert", [lambda model: model, interop.to_pgmpy])
def test_a_network_as_the_prior(model, joint, table, rows, convert, tmp_path):
    X, y = table
    prior = bnens.Prior.from_network(convert(model), 1e12, target="label")
    bnens.save(bnens.NetworkClassifier(GRAPH, prior=prior).fit(X, y), tmp_path / "model")
    found = bnens.load(tmp_path / "model").predict_proba(rows)
    np.testing.assert_allclose(found, normalized(enumerated(joint, rows)), atol=1e-7)
    # A model with the arc the other way gets the same joint of those two.
    of_parent = bnens.NaiveBayesClassifier(prior=prior).fit(X, y).network_.table("c")
    np.testing.assert_allclose(of_parent, normalized(joint.groupby(["label", "c"])["p"].sum().unstack().to_numpy()))


def test_the_posterior_and_the_way_back(model, joint, table, rows):
    X, y = table
    result = bayes.sample_posterior(model, X, y, draws=200, chains=2, log_likelihood="joint", random_state=0)
    drawn = result["posterior"]["p_label"]
    assert drawn.dims == ("chain", "draw", "c", "b", "label_")
    np.testing.assert_allclose(
        drawn.mean(["chain", "draw"]).to_numpy().reshape(-1, 3), model.network_.table("label"), atol=0.03
    )
    simulated = pd.DataFrame(
        {name: result["posterior_predictive"][name].to_numpy().ravel() for name in ("b", "label", "d")}
    )
    expected = joint.groupby(["b", "label", "d"])["p"].sum()
    np.testing.assert_allclose(simulated.value_counts(normalize=True).sort_index(), expected, atol=0.005)
    likelihood = np.exp(result["log_likelihood"]["joint"]).mean(["chain", "draw"])
    truth = enumerated(joint, X)[np.arange(len(X)), pd.factorize(y, sort=True)[0]]
    np.testing.assert_allclose(likelihood, truth, rtol=0.3)
    np.testing.assert_allclose(
        bayes.from_posterior(model, result).predict_proba(rows), model.predict_proba(rows), atol=0.03
    )


def test_the_evidence_is_that_of_each_table(model, table):
    data, expected = table[0].assign(label=table[1]).astype("category"), 0.0
    for name, parents in GRAPH.items():
        n_states = data[name].nunique()
        counts = data.groupby([*parents, name], observed=False).size().to_numpy().reshape(-1, n_states)
        expected += (gammaln(counts + ALPHA) - gammaln(ALPHA)).sum()
        expected -= (gammaln(counts.sum(axis=1) + n_states * ALPHA) - gammaln(n_states * ALPHA)).sum()
    assert bayes.log_evidence(model) == pytest.approx(expected)


@pytest.mark.slow
def test_pymc_sums_out_the_class_and_its_parents(model, joint, rows):
    import pytensor

    built = bayes.to_pymc(model, rows, [None] * len(rows))
    tables = {built[f"p_{name}"]: model.network_.table(name).to_numpy() for name in GRAPH}
    shapes = {own: [len(built.coords[dim]) for dim in built.named_vars_to_dims[own.name]] for own in tables}
    values = [own.ravel()[: np.prod(shapes[variable])].reshape(shapes[variable]) for variable, own in tables.items()]
    found = pytensor.function(list(tables), built["unlabeled"], mode="FAST_COMPILE")(*values)
    assert found == pytest.approx(logsumexp(np.log(enumerated(joint, rows)), axis=1).sum())


@pytest.mark.parametrize("graph", GRAPHS)
def test_other_class_priors_change_the_causes_of_the_class_too(graph, table, rows):
    priors, joint = {"k0": 0.8, "k1": 0.15, "k2": 0.05}, whole_joint(graph, *table)
    joint["p"] *= joint["label"].map(priors) / joint.groupby("label")["p"].transform("sum")
    shifted = bnens.DecisionClassifier.from_fitted(fit(graph, *table), class_prior=priors)
    (network,) = shifted.networks_
    for own in (shifted, network, interop.from_pgmpy(interop.to_pgmpy(shifted), "label")):
        np.testing.assert_allclose(own.predict_proba(rows), normalized(enumerated(joint, rows)))
    expected = joint.groupby(["a", "c"])["p"].sum()
    np.testing.assert_allclose(bnens.queries.query(shifted, ["a", "c"]), expected)
    pd.testing.assert_frame_equal(bnens.explain(network, rows), bnens.explain(shifted, rows))
    assert set(interop.to_networkx(shifted).edges) >= {(own, child) for child in graph for own in graph[child]}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bnens.exceptions.SamplingWarning")
def test_tables_are_pooled_across_groups(table):
    X, y = table[0][["a", "b"]], table[1]
    model, X = fit({"a": [], "label": ["a"], "b": ["label"]}, X, y), X.assign(site=["p", "q"] * 40)
    result = bayes.sample_posterior(
        model, X, y, groups="site", method="nuts", draws=100, tune=100, chains=1, random_state=0
    )
    grouped = bayes.from_posterior(model, result)
    (network,) = grouped.networks_
    assert network.structure.class_parents == ("site", "a")
    np.testing.assert_allclose(network.predict_proba(X), grouped.predict_proba(X), atol=0.05)


def test_the_graph_is_learned_with_the_arcs_into_the_class():
    random = np.random.default_rng(0)
    a, b, noise, flip = random.random((4, 1000)) < [[0.3], [0.3], [0.5], [0.1]]
    y = pd.Series(a | b | (random.random(1000) < 0.1), name="y")
    X = pd.DataFrame({"a": a, "b": b, "noise": noise, "c": y ^ flip})
    found = bnens.NetworkClassifier(random_state=0).fit(X, y).network_.structure
    assert found == bnens.Structure.from_string("[a][b][noise][y|a:b][c|y]", "y")


def test_numbers_that_say_nothing_of_the_class_keep_their_arcs():
    u, noise, a = np.random.default_rng(0).normal(size=(3, 1000))
    y = np.arange(1000) % 2
    model = bnens.NetworkClassifier(random_state=0).fit(pd.DataFrame({"u": u, "v": u**2 + noise, "a": a + y}), y)
    assert [set(arc) for arc in model.network_.structure.arcs] == [{"u", "v"}]
    assert model.schema_["u"].n_states == 4
    shares = pd.Series(np.searchsorted(model.schema_["a"].cuts, a + y)).value_counts(normalize=True)
    assert shares.between(0.05, 0.4).all()


@pytest.mark.parametrize(("n_values", "n_rows", "n_bins"), [(6, 180, 6), (6, 168, 4), (20, 2520, 20), (21, 2520, 4)])
def test_a_few_values_each_get_a_bin(n_values, n_rows, n_bins):
    X = pd.DataFrame({"x": np.arange(n_rows) // 2 % n_values})
    model = bnens.NetworkClassifier({"x": []}, weight_kind="frequency").fit(X, np.arange(n_rows) % 2)
    assert model.schema_["x"].n_states == n_bins


def test_labels_without_a_name_are_the_variable_that_is_left_over(model, table):
    X, y = table
    assert fit(GRAPH, X, y.to_numpy()).network_.structure == model.network_.structure
    with pytest.raises(StructureError, match="'label', which is not a feature"):
        fit(GRAPH, X.assign(other=X["a"]), y.to_numpy())


def test_refits_keep_the_name_of_the_class(table):
    X, y = table
    graph = "[a][label|a][b|label]"
    by_name, unnamed = (bnens.NetworkClassifier(own) for own in (graph, bnens.Structure.from_string(graph, "label")))
    evaluated = [bnens.evaluation.cross_validate(own, X, y, random_state=0).held_out() for own in (by_name, unnamed)]
    np.testing.assert_allclose(evaluated[0].probabilities, evaluated[1].probabilities)
    searched = bnens.NetworkClassifier(required=[("a", "label")], random_state=0)
    with pytest.warns(UserWarning, match="refitted"):
        assert bayes.compare([searched, unnamed], X, y)["learned_structure"].sum() == 1


def test_tables_are_shown_by_their_own_parents(model, run, tmp_path):
    bnens.save(model, tmp_path / "model.bnens")
    assert "Arcs into the class" in run("inspect", "model.bnens").out
    for name, title in {"label": "P(label | c, b)", "a": "P(a)", "b": "P(b | a)", "d": "P(d | label, b)"}.items():
        assert run("inspect", "model.bnens", "--table", name).out.startswith(title)
    assert bnens.plots.plot_table(model, "label").get_ylabel() == "c, b"
    assert bnens.plots.plot_table(model, "a").get_ylabel() == ""


def test_files_and_unlabeled_rows_fit_the_same_tables(model, table, rows, tmp_path):
    X, y = table
    X.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    streamed = bnens.scale.fit_files(clone(model), tmp_path / "rows.csv", target="label")
    np.testing.assert_allclose(streamed.predict_proba(rows), model.predict_proba(rows))
    # The class is missing and has no child, so an unlabeled row counts only for the class's parent.
    learner = bnens.SemiSupervisedClassifier(bnens.NetworkClassifier("[a][label|a]"), tol=1e-12, max_iter=500)
    found = learner.fit(X, y.where(y.index < 50)).network_
    np.testing.assert_allclose(found.table("a"), normalized(X["a"].value_counts().sort_index().to_numpy()[None] + 1))
    np.testing.assert_allclose(
        found.table("label"), normalized(pd.crosstab(X["a"][:50], y[:50]).to_numpy() + 1), atol=1e-4
    )


def test_the_class_may_be_named_by_a_number_like_the_columns():
    frame = pd.DataFrame([[0, 0, 0]] * 3 + [[0, 1, 1], [1, 1, 1], [1, 0, 1]])
    X, y = frame[[0, 1]], frame[2]
    model = bnens.NetworkClassifier([(0, 2), (2, 1)]).fit(X, y)
    assert model.network_.structure.class_parents == ("0",)
    assert bnens.graphs.markov_blanket(model, 0) == {"2"}
    assert bnens.graphs.d_separated(model, 0, 1, given=[2])
    assert bnens.graphs.compare(model, [(0, 2), (2, 1), (0, 1)])["missing"] == 1
    assert bnens.graphs.compare([(0, 2), (2, 1), (0, 1)], model)["extra"] == 1
    assert "1" in bnens.NetworkClassifier(required=[(1, 2)]).fit(X, y).network_.structure.class_parents


def test_labels_with_no_name_are_told_how_to_be_the_class_of_a_graph():
    X = pd.DataFrame({"smoke": [0, 1, 0, 1], "xray": [0, 1, 1, 0]})
    with pytest.raises(StructureError, match=r"If it is the class, give y that name, .*name='lung'"):
        bnens.NetworkClassifier("[smoke][lung|smoke]").fit(X, [0, 1, 0, 1])

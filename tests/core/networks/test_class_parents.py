"""A class that has parents, against enumerating a joint whose tables are counted with pandas."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import bnens
from bnens._core.data.encoding import Batch
from bnens._core.families.draws import SharedDraw
from bnens._core.networks.kinds import GivenNetwork
from bnens._core.networks.public import fitted_network
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import install
from bnens.exceptions import StructureError
from tests.helpers import discrete_table

# Every variable's parents. The first has a grandparent of the class, and a parent that is also its child's.
GRAPHS = [
    {"a": [], "b": ["a"], "c": [], "label": ["c", "b"], "d": ["label", "b"], "e": ["d"]},
    {"a": [], "label": ["a"], "b": ["label"], "c": ["label", "b"], "d": ["a"], "e": ["label"]},
    {"a": [], "b": [], "c": [], "d": [], "e": [], "label": ["e", "a", "c"]},
]
ALPHA = 0.5


def structure_of(graph):
    parents = {name: [other for other in own if other != "label"] for name, own in graph.items() if name != "label"}
    classless = [name for name in parents if "label" not in graph[name]]
    return bnens.Structure(parents, classless=classless, class_parents=graph["label"])


def fit(graph, X, y, **options):
    return bnens.NetworkClassifier(graph, prior=ALPHA, missing="available", **options).fit(X, y)


def whole_joint(graph, X, y):
    """A row for every joint state, with its probability "p". Each table counts the rows that have its variables."""
    data = X.assign(label=y)
    states = {name: sorted(data[name].dropna().unique()) for name in graph}
    joint = pd.DataFrame(itertools.product(*states.values()), columns=list(states)).assign(p=1.0)
    for name, parents in graph.items():
        rows = data[[*parents, name]].dropna().to_numpy()
        is_same = joint[[*parents, name]].to_numpy()[:, None] == rows
        own, total = is_same.all(axis=2).sum(axis=1), is_same[..., :-1].all(axis=2).sum(axis=1)
        joint["p"] *= (own + ALPHA) / (total + ALPHA * len(states[name]))
    return joint


def enumerated(joint, rows):
    """P(each row's observed values, class): (n_rows, n_classes)."""
    agrees = (rows.isna().to_numpy()[:, None] | (rows.to_numpy()[:, None] == joint[rows.columns].to_numpy())).all(
        axis=2
    )
    return agrees @ pd.get_dummies(joint["label"]).mul(joint["p"], axis=0).to_numpy()


def normalized(table):
    return table / table.sum(axis=-1, keepdims=True)


@pytest.fixture(params=GRAPHS)
def case(request):
    X, y = discrete_table(0)
    rows = X[:30].mask(np.random.default_rng(0).random((30, 5)) < 0.3)
    return fit(request.param, X, y), whole_joint(request.param, X, y), rows


def batch_of(network, X, y):
    return Batch(network.schema.encode(X), pd.factorize(y, sort=True)[0].astype(np.int32), np.ones(len(y)))


def test_the_joint_is_counted_scored_and_summed_out(case):
    model, joint, rows = case
    network = fitted_network(model.network_)
    np.testing.assert_allclose(np.exp(network.log_joint(network.schema.encode(rows))), enumerated(joint, rows))
    np.testing.assert_allclose(network.class_probabilities, joint.groupby("label")["p"].sum())


def test_each_feature_is_hidden(case):
    model, joint, rows = case
    network = fitted_network(model.network_)
    expected = [enumerated(joint, rows.assign(**{name: None})) for name in network.structure.features]
    found = network.log_joint_without_each(network.schema.encode(rows))
    np.testing.assert_allclose(np.exp(found[:-1]), expected)


def test_the_tables_of_answers_and_of_lookups(case):
    model, joint, rows = case
    network = fitted_network(model.network_)
    codes, expected = network.schema.encode(rows).codes, enumerated(joint, rows)
    np.testing.assert_allclose(network.posterior_table(tuple(rows))[:, *codes].T, normalized(expected))

    lookups, code_of = network.log_tables(), dict(zip(rows, codes, strict=True))
    entries = [lookups.table(i)[:, *map(code_of.get, scope)].T for i, scope in enumerate(lookups.scopes)]
    found = np.exp(lookups.intercept + sum(entries))
    is_answered = ~np.isnan(found).any(axis=1)
    assert is_answered[rows.notna().all(axis=1)].all()
    np.testing.assert_allclose(found[is_answered], expected[is_answered])


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_held_out_row_is_scored_as_by_a_fit_without_it(graph):
    X, y = discrete_table(1, missing=0)
    network = fitted_network(fit(graph, X, y).network_)
    found = softmax(network.held_out_log_joint(batch_of(network, X, y)), axis=1)
    expected = [enumerated(whole_joint(graph, X.drop(row), y.drop(row)), X.loc[[row]])[0] for row in range(6)]
    np.testing.assert_allclose(found[:6], normalized(np.array(expected)))


def test_independent_draws_average_to_the_joint(case):
    model, joint, rows = case
    network, size = fitted_network(model.network_), 4000
    joints = np.exp(network.drawn_log_joint(network.schema.encode(rows), size, np.random.default_rng(0), None))
    errors = joints.mean(axis=1) - enumerated(joint, rows)
    assert (np.abs(errors) <= 5 * joints.std(axis=1) / size**0.5 + 1e-12).all()


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("graph", GRAPHS)
def test_the_drawn_table_of_the_class_is_dirichlet(graph, is_shared):
    """Shared draws tie a network's tables to each other, so only each table by itself has a closed form."""
    (X, y), size = discrete_table(0), 4000
    network = fitted_network(fit(graph, X, y).network_)
    shared = SharedDraw(batch_of(network, X, y), size, (0,)) if is_shared else None
    drawn = network.draw(size, np.random.default_rng(0), shared)["label"].reshape(size, -1, 3)
    counts = X.assign(label=y).astype("category").groupby([*graph["label"], "label"], observed=False).size()
    shape = counts.to_numpy().reshape(-1, 3) + ALPHA
    mean, variance = stats.beta.stats(shape, shape.sum(axis=1, keepdims=True) - shape)
    assert (np.abs(drawn.mean(axis=0) - mean) < 5 * np.sqrt(variance / size)).all()
    np.testing.assert_allclose(drawn.std(axis=0), np.sqrt(variance), rtol=0.15)


@pytest.mark.parametrize("given", [{}, {"label": "k1"}, {"d": "u"}])
def test_simulated_rows_follow_the_joint(case, given):
    model, joint, _ = case
    for name, value in given.items():
        joint = joint[joint[name] == value]
    expected = joint.groupby(["a", "b", "c", "label"])["p"].sum() / joint["p"].sum()
    rows = bnens.queries.simulate(model, 20_000, given=given, random_state=0)
    found = rows.value_counts(expected.index.names).reindex(expected.index, fill_value=0)
    assert stats.chisquare(found, 20_000 * expected).pvalue > 0.001


@pytest.mark.parametrize("is_given", [False, True])
def test_saving_keeps_the_parents(case, is_given, tmp_path):
    model, joint, rows = case
    if is_given:
        network = fitted_network(model.network_)
        install(model, FittedModel.single(GivenNetwork(network.schema, network.structure, network.parameters)))
    bnens.save(model, tmp_path / "model.bnens")
    loaded = bnens.load(tmp_path / "model.bnens")
    assert loaded.network_.structure == model.network_.structure
    np.testing.assert_allclose(loaded.predict_proba(rows), normalized(enumerated(joint, rows)))


def test_the_table_and_the_exports_have_the_arcs_into_the_class():
    graph, (X, y) = GRAPHS[0], discrete_table(0)
    model = fit(graph, X, y)
    expected = whole_joint(graph, X, y).groupby(["c", "b", "label"])["p"].sum().unstack()
    pd.testing.assert_frame_equal(model.network_.table("label"), expected.div(expected.sum(axis=1), axis=0))
    arcs = {(parent, child) for child, parents in graph.items() for parent in parents}
    exported = bnens.interop.to_pgmpy(model)
    assert exported.check_model()
    assert set(exported.edges) == set(bnens.interop.to_networkx(model).edges) == arcs


def test_a_missing_parent_of_the_class_and_of_a_gaussian_feature():
    X, y = discrete_table(2, n_features=1, missing=0)
    X["x"] = np.random.default_rng(0).normal(size=len(X)) + (X["a"] == "u") + (y == "k0")
    network = fit({"a": [], "label": ["a"], "x": ["label", "a"]}, X, y, numeric="gaussian").network_
    of_a, of_class, of_x = (network.table(name) for name in ("a", "label", "x"))
    densities = stats.norm.pdf(0.3, of_x["intercept"], of_x["variance"] ** 0.5).reshape(of_class.T.shape)
    expected = (of_a.to_numpy() * of_class.to_numpy().T * densities).sum(axis=1)
    found = fitted_network(network).log_joint(network.schema.encode({"a": [None], "x": [0.3]}))
    np.testing.assert_allclose(np.exp(found[0]), expected)


def test_what_cannot_be_a_parent_of_the_class_is_refused():
    with pytest.raises(StructureError, match="the class repeat a feature"):
        bnens.Structure({}, class_parents=["a", "a"])
    with pytest.raises(StructureError, match="must be a list of features"):
        bnens.Structure({}, class_parents="age")
    with pytest.raises(StructureError, match="'x' -> 'label' makes a Gaussian feature the parent"):
        fit(
            {"x": [], "label": ["x"]},
            {"x": [0.1, 0.7, 1.3, 2.9]},
            pd.Series(list("uuvv"), name="label"),
            numeric="gaussian",
        )


@pytest.mark.parametrize("graph", GRAPHS)
def test_every_form_of_a_graph_gives_the_class_its_parents(graph):
    structure = structure_of(graph)
    arcs = [(parent, child) for child, parents in graph.items() for parent in parents]
    assert structure.class_parents == tuple(graph["label"])
    assert bnens.Structure.from_graph(arcs, "label").class_parents == structure.class_parents
    assert bnens.Structure.from_string(structure.to_string("label"), "label") == structure
    assert fit(graph, *discrete_table(0)).network_.structure == structure


def test_the_ancestors_of_the_class_are_classless():
    assert bnens.Structure({"b": ["a"], "c": ["a"]}, class_parents=["b", "z"]).classless == {"a", "b", "z"}

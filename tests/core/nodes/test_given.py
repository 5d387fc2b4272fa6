"""Networks whose tables are not counted."""

import numpy as np
import pytest
from scipy.special import softmax

import bnens
from bnens import bayes, interop
from bnens._core.networks.kinds import ClassFittedNetwork
from bnens._core.networks.public import public_network
from bnens.datasets import load_sample
from bnens.exceptions import DataError, ParameterError, StructureError
from tests.helpers import discrete_table, mixed_table, public_data


@pytest.mark.parametrize("with_columns", [True, False])
def test_an_imported_network_reads_raw_rows(with_columns, tmp_path):
    """Without the columns that `to_pgmpy` attaches, the states' labels say where the cuts are."""
    X = load_sample("iris")
    y = X.pop("class")
    X.iloc[::9, 0] = np.nan
    model = bnens.TANClassifier(missing="category").fit(X, y)
    exported = interop.to_pgmpy(model)
    if not with_columns:
        exported.graph.clear()
    bnens.save(interop.from_pgmpy(exported, "class"), tmp_path / "model")
    np.testing.assert_allclose(bnens.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_the_arcs_of_an_imported_network_have_the_information_of_its_joint():
    model = bnens.TANClassifier(prior=1e-6).fit(*public_data("car.arff"))
    counted = interop.to_networkx(model)
    given = interop.to_networkx(interop.from_pgmpy(interop.to_pgmpy(model), "class"))
    assert given.edges["class", "safety"]["information"] == pytest.approx(0.26, abs=0.005)
    for arc in counted.edges:
        assert given.edges[arc]["information"] == pytest.approx(counted.edges[arc]["information"], abs=1e-6)


def test_given_tables_are_no_counts():
    X, y = mixed_table(0)
    model = interop.from_pgmpy(interop.to_pgmpy(bnens.TANClassifier().fit(X, y)), "label")
    with pytest.raises(StructureError, match="No table counts"):
        model.counts_.table("word")
    with pytest.raises(DataError, match="were given"):
        model.partial_fit(X, y)
    with pytest.raises(ParameterError, match="no posterior"):
        bayes.predict_interval(model, X, fixed_structure=True)
    assert model.fit(X, y).counts_.table().sum() == len(y)


def test_a_table_of_potentials_is_a_network():
    X, y = discrete_table(0, missing=0)
    schema, random = bnens.Schema.learn(X, y), np.random.default_rng(0)
    shape = (schema["c"].n_states, schema["a"].n_states)
    potentials, weights = random.normal(size=(3, *shape)), random.uniform(1, 5, shape)
    network = public_network(ClassFittedNetwork(schema, ["c", "a"], potentials, weights))
    codes, expected = schema.encode(X).codes, softmax(potentials, axis=0)
    np.testing.assert_allclose(network.predict_proba(X), expected[:, codes[2], codes[0]].T)
    without_c = (expected * weights).sum(axis=1) / weights.sum(axis=0)
    np.testing.assert_allclose(network.predict_proba(X.assign(c=None)), without_c[:, codes[0]].T)
    imported = interop.from_pgmpy(interop.to_pgmpy(network), "label")
    np.testing.assert_allclose(imported.predict_proba(X), network.predict_proba(X))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"structure": {"a": []}}, ParameterError, "must be a bnens.Structure"),
        ({"counts": None}, ParameterError, "counts_"),
        ({"structure": bnens.Structure({"z": []})}, StructureError, "'z'"),
        ({"structure": bnens.Structure({"a": ["b"]})}, StructureError, "no table for 'a'"),
        ({"prior": "flat"}, ParameterError, "prior must be"),
    ],
)
def test_a_network_checks_its_arguments(change, error, message):
    network = bnens.NaiveBayesClassifier().fit(*discrete_table(0)).network_
    with pytest.raises(error, match=message):
        bnens.Network(**{"structure": network.structure, "counts": network.counts, "prior": 1.0, **change})

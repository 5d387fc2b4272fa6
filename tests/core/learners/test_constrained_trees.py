"""TAN and kDB under required and forbidden arcs, against trying every branching."""

from itertools import permutations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import KDBClassifier, TANClassifier
from bnens._core.families.registry import can_be_parent
from bnens._core.learners.trees import NO_PARENT, best_branching
from bnens.exceptions import StructureError
from tests.helpers import discrete_table, mixed_table, numeric_table


def every_branching(features):
    for parents in product([None, *features], repeat=len(features)):
        arcs = {(parent, child) for parent, child in zip(parents, features, strict=True) if parent is not None}
        if nx.is_directed_acyclic_graph(nx.DiGraph(list(arcs))):
            yield arcs


def half_numeric_table(seed, **options):
    X, y = numeric_table(seed, **options)
    for name in ("n0", "n2"):
        X[name] = X[name].groupby(y).transform(lambda values: pd.qcut(values, 3, labels=False)).astype(str)
    return X, y


def arcs_of(model):
    return set(model.network_.structure.arcs)


def log_likelihood_and_size(X, y, child, parent=None):
    """Of one feature given the class and a parent, from the rows themselves."""
    discrete_parent = parent is not None and X[parent].dtype != float
    groups = X.groupby([y, X[parent]] if discrete_parent else y, observed=True)
    n_contexts = y.nunique() * (X[parent].nunique() if discrete_parent else 1)
    if X[child].dtype != float:
        shares = groups[child].value_counts(normalize=True)
        return (groups[child].value_counts() * np.log(shares)).sum(), n_contexts * (X[child].nunique() - 1)
    if discrete_parent:
        # Each state's variance is drawn toward its class's by one row.
        in_class = X[child].groupby(y).transform("var")
        sizes = groups[child].transform("size")
        ratios = (groups[child].transform("var") * (sizes - 1) / in_class + 1) / sizes
        return log_likelihood_and_size(X, y, child)[0] - np.log(ratios).sum() / 2, 2 * n_contexts
    total, degree = 0.0, int(parent is not None)
    for _, rows in groups:
        inputs = rows[parent] if degree else rows.index
        residuals = rows[child] - np.polyval(np.polyfit(inputs, rows[child], degree), inputs)
        total -= len(rows) * np.log(np.mean(residuals**2)) / 2
    return total, n_contexts * (2 + degree)


def arc_gains(X, y, criterion):
    price = {"loglik": 0, "aic": 1, "bic": np.log(len(X)) / 2}[criterion]
    schema = bnens.NaiveBayesClassifier(numeric="gaussian").fit(X, y).schema_
    gains = {}
    for parent, child in permutations(X, 2):
        if can_be_parent(schema[parent], schema[child]):
            joined, alone = log_likelihood_and_size(X, y, child, parent), log_likelihood_and_size(X, y, child)
            gains[parent, child] = joined[0] - alone[0] - price * (joined[1] - alone[1])
    return gains


@pytest.mark.parametrize("criterion", ["loglik", "bic", "aic"])
@pytest.mark.parametrize("table", [discrete_table, numeric_table, half_numeric_table])
def test_tan_is_the_best_branching_that_meets_the_constraints(table, criterion):
    X, y = table(1, n_rows=300, n_features=4, missing=0)
    gains = arc_gains(X, y, criterion)
    branchings = [arcs for arcs in every_branching(list(X)) if arcs <= gains.keys()]
    random = np.random.default_rng(0)
    for _ in range(15):
        witness = branchings[random.integers(len(branchings))]
        required = [arc for arc in sorted(witness) if random.random() < 0.4]
        forbidden = [arc for arc in gains if arc not in witness and random.random() < 0.4]
        root = random.choice([None, *(name for name in X if name not in dict(map(reversed, witness)))])
        feasible = [
            arcs
            for arcs in branchings
            if arcs >= set(required) and arcs.isdisjoint(forbidden) and all(child != root for _, child in arcs)
        ]
        model = TANClassifier(root=root, criterion=criterion, required=required, forbidden=forbidden)
        found = arcs_of(model.set_params(numeric="gaussian").fit(X, y))
        assert found in feasible
        assert sum(map(gains.get, found)) == pytest.approx(max(sum(map(gains.get, arcs)) for arcs in feasible))


def test_the_best_branching_equals_networkx():
    random = np.random.default_rng(0)
    for _ in range(30):
        gains = random.integers(-3, 9, size=(12, 12)).astype(float)
        gains[random.random((12, 12)) < 0.3] = -np.inf
        np.fill_diagonal(gains, -np.inf)
        arcs = [(parent, child) for child, parent in enumerate(best_branching(gains, np.zeros(12)))]
        arcs = [arc for arc in arcs if arc[0] != NO_PARENT]
        expected = nx.maximum_branching(nx.DiGraph(np.maximum(gains, 0))).size("weight")
        assert nx.is_branching(nx.DiGraph(arcs))
        assert sum(gains[arc] for arc in arcs) == expected


@pytest.mark.parametrize("kind", [TANClassifier, KDBClassifier])
def test_constraints_that_already_hold_change_nothing(kind):
    X, y = discrete_table(2, 200)
    free = kind().fit(X, y).network_.structure
    absent = [arc for arc in permutations(X, 2) if arc not in free.arcs]
    assert kind(required=free.arcs[:2], forbidden=absent[::2]).fit(X, y).network_.structure == free


def test_kdb_makes_room_for_required_arcs():
    X, y = discrete_table(3, 200)
    for first, second, third, fourth in list(permutations(X, 4))[::7]:
        required = [(first, second), (second, third), (fourth, third)]
        model = KDBClassifier(required=required, forbidden=[(first, fourth), (fourth, first)]).fit(X, y)
        assert arcs_of(model) >= set(required)
        assert arcs_of(model).isdisjoint([(first, fourth), (fourth, first)])
        assert max(map(len, model.network_.structure.parents.values())) == 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TANClassifier(required=[("a", "c"), ("b", "c")]), "'a' -> 'c', 'b' -> 'c'"),
        (TANClassifier(required=[("a", "b"), ("b", "a")]), "cycle: . -> . -> ."),
        (TANClassifier(required=[("a", "b")], root="b"), "root 'b'.*'a' -> 'b'"),
        (TANClassifier(required=[("a", "b")], forbidden=[(0, 1)]), "Both.*'a' -> 'b'"),
        (KDBClassifier(0, required=[("a", "b")]), "'a' -> 'b'"),
        (KDBClassifier(forbidden=("a", "b")), "pairs"),
    ],
)
def test_constraints_that_cannot_be_met_are_refused(model, message):
    with pytest.raises(StructureError, match=message):
        model.fit(*discrete_table(0))


@pytest.mark.parametrize("kind", [TANClassifier, KDBClassifier])
def test_a_mixed_table_fits_in_chunks_and_saves(kind, tmp_path):
    X, y = mixed_table(0, 200)
    arguments = {"numeric": "gaussian", "required": [("n2", "n0")], "forbidden": [("word", "flag")]}
    arguments["missing"] = "available"  # EM completes each chunk only once
    whole = kind(**arguments).fit(X, y)
    assert ("n2", "n0") in arcs_of(whole)
    chunked = kind(**arguments).partial_fit(X[:90], y[:90], schema=whole.schema_).partial_fit(X[90:], y[90:])
    bnens.save(chunked, tmp_path / "m")
    np.testing.assert_allclose(bnens.load(tmp_path / "m").predict_proba(X), whole.predict_proba(X))

"""A2DE and weighted AODE against their formulas, counted by hand."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination

import bnens
from bnens import AODEClassifier, bayes, information, interop
from bnens.exceptions import ParameterError, StructureError
from tests.helpers import discrete_table


def by_formula(X, y, row, n_parents, weighted, min_support):
    """The sum over usable parents of P(y, parents) * prod P(x | y, parents), with Laplace smoothing."""
    known, classes, sizes = [name for name in X if not pd.isna(row[name])], sorted(set(y)), X.nunique()
    total = np.zeros(len(classes))
    for parents in map(list, combinations(known, n_parents)):
        complete, same = X[parents].notna().all(axis=1), (X[parents] == row[parents]).all(axis=1)
        if parents and same.sum() < min_support:
            continue
        weight = information.mutual_information(X[parents], y) * complete.mean() if weighted and parents else 1
        for k, label in enumerate(classes):
            given = same & (y == label)
            joint = (given.sum() + 1) / (complete.sum() + len(classes) * sizes[parents].prod())
            for name in set(known) - set(parents):
                joint *= ((given & (X[name] == row[name])).sum() + 1) / ((given & X[name].notna()).sum() + sizes[name])
            total[k] += weight * joint
    return total / total.sum() if total.any() else by_formula(X, y, row, n_parents - 1, weighted, min_support)


@pytest.mark.parametrize(
    ("n_parents", "weighting", "min_support"), [(2, "equal", 1), (2, "information", 9), (1, "information", 1)]
)
def test_equals_the_formula(n_parents, weighting, min_support):
    X, y = discrete_table(0, n_rows=40, n_features=4, missing=0.25)
    model = AODEClassifier(n_parents=n_parents, weighting=weighting, min_support=min_support).fit(X, y)
    rows = X[:12].mask(np.tri(12, 4, k=-8, dtype=bool))
    expected = [by_formula(X, y, row, n_parents, weighting == "information", min_support) for _, row in rows.iterrows()]
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-9)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(rows)), expected, atol=1e-9)


def test_a2de_is_the_sum_of_its_networks_joints_in_pgmpy():
    X, y = discrete_table(1, n_features=4, missing=0)
    model, row = bnens.from_card("a2de").fit(X, y), X.iloc[0].to_dict()
    joints = [VariableElimination(interop.to_pgmpy(network)).query(["label", *row]) for network in model.networks_]
    total = np.sum([joint.reduce(list(row.items()), inplace=False).values for joint in joints], axis=0)
    np.testing.assert_allclose(model.predict_proba(X[:1])[0], total / total.sum())


def test_a2de_leaves_a_row_out_exactly_and_has_intervals():
    X, y = discrete_table(2, n_rows=40, n_features=4)
    model, terms = bnens.from_card("a2de").fit(X, y), []
    for row in X.index:
        without = bnens.from_card("a2de").partial_fit(X.drop(row), y.drop(row), schema=model.schema_)
        terms.append(without.predict_log_proba(X[row : row + 1])[0, int(y[row][1])])
    assert bayes.compare([model], X, y)["elpd_loo"].iloc[0] == pytest.approx(sum(terms))
    lower, upper = bayes.predict_interval(model, X, train=(X, y), draws=300, random_state=0, fixed_structure=True)
    assert ((lower < model.predict_proba(X)) & (model.predict_proba(X) < upper)).mean() > 0.95


def test_limits():
    with pytest.raises(ParameterError, match="2 for A2DE"):
        AODEClassifier(n_parents=3).fit(*discrete_table(0))
    with pytest.raises(StructureError, match="past the limit of 100"):
        AODEClassifier(n_parents=2).fit(*discrete_table(0, n_features=101))

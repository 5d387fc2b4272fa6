import doctest
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pgmpy.structure_score import BDeu as PgmpyBDeu

import bnens
from bnens import Statistics, information
from bnens._core.data.rows import MemoryRows
from bnens.exceptions import StructureError
from tests.helpers import discrete_table, mixed_table, numeric_table


@pytest.mark.parametrize(
    ("a", "b", "given"),
    [("a", "b", []), ("a", "label", []), ("a", "b", ["label"]), ("label", "a", ["c"]), ("d", "b", ["label", "a"])],
)
def test_information_equals_that_of_the_columns(a, b, given):
    X, y = discrete_table(0)
    frame = X.assign(label=y)
    expected = information.interaction_information(frame[a], frame[b], given=frame[given] if given else None)
    assert Statistics(X, y).information(a, b, given) == pytest.approx(expected)


def test_gaussian_information_is_that_of_the_partial_correlation():
    X, y = numeric_table(0, n_features=3, missing=0)
    precision = np.linalg.inv(X.corr())
    partial = precision[0, 1] ** 2 / (precision[0, 0] * precision[1, 1])
    statistics = Statistics(X, y, numeric="gaussian")
    assert statistics.information("n0", "n1", ["n2"]) == pytest.approx(-np.log2(1 - partial) / 2)
    within = [-np.log2(1 - part["n0"].corr(part["n1"]) ** 2) / 2 for _, part in X.groupby(y)]
    assert statistics.information("n0", "n1", ["label"]) == pytest.approx(np.mean(within))


def test_a_table_equals_a_cross_tabulation():
    X, y = discrete_table(0)
    np.testing.assert_array_equal(Statistics(X, y).table("b"), pd.crosstab(y, X["b"].fillna("~")))


def test_log_evidence_is_pgmpy_s_bdeu_score():
    X, y = discrete_table(0, n_rows=200, missing=0)
    score, statistics = PgmpyBDeu(X.assign(label=y), equivalent_sample_size=3), Statistics(X, y, prior=bnens.BDeu(3))
    for parents in ([], ["b"], ["d", "b"]):
        assert statistics.log_evidence("a", parents) == pytest.approx(score.local_score("a", ("label", *parents)))


def test_every_pair_costs_one_pass(monkeypatch):
    passes, total = [], MemoryRows.total
    monkeypatch.setattr(MemoryRows, "total", lambda self, tally: passes.append(tally) or total(self, tally))
    statistics = Statistics(*discrete_table(0, n_features=8))
    for a, b in combinations(statistics.features, 2):
        statistics.information(a, b)
    assert len(passes) == 1


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda s: s.table("n0"), "Gaussian"),
        (lambda s: s.information("word", "word"), "twice"),
        (lambda s: s.count(["word"]), "list"),
    ],
)
def test_what_cannot_be_asked(ask, message):
    with pytest.raises(StructureError, match=message):
        ask(Statistics(*mixed_table(0), numeric="gaussian"))


def test_the_example_in_its_help():
    (test,) = [test for test in doctest.DocTestFinder().find(Statistics) if test.examples]
    assert doctest.DocTestRunner().run(test).failed == 0

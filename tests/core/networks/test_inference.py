"""Counting, scoring and summing-out against plain counting and enumeration of the whole joint."""

import itertools

import numpy as np
import pandas as pd
import pytest

import bnens
from bnens import ADEClassifier, ANBClassifier, AODEClassifier, BDeu, NaiveBayesClassifier, Structure
from bnens.exceptions import DataError, ParameterError, StructureError
from tests.helpers import discrete_table


def enumerate_posterior(X, y, structure, rows, alpha=1.0):
    levels = {name: sorted(X[name].dropna().unique()) for name in structure.features}
    classes, cells = sorted(y.unique()), {name: X[name].to_numpy(dtype=object) for name in X}
    known, labels = X.notna(), y.to_numpy(dtype=object)
    joint = {}
    for label, *states in itertools.product(classes, *levels.values()):
        state = dict(zip(levels, states, strict=True))
        p = ((labels == label).sum() + alpha) / (len(y) + alpha * len(classes))
        for name in levels:
            given = known[name].to_numpy() & ((labels == label) | (name in structure.classless))
            for parent in structure.parents[name]:
                given = given & (cells[parent] == state[parent])
            p *= ((given & (cells[name] == state[name])).sum() + alpha) / (given.sum() + alpha * len(levels[name]))
        joint[label, *states] = p
    scores = np.zeros((len(rows), len(classes)))
    for i, row in enumerate(rows[list(levels)].to_numpy()):
        for (label, *states), p in joint.items():
            if all(pd.isna(cell) or cell == state for cell, state in zip(row, states, strict=True)):
                scores[i, classes.index(label)] += p
    return scores / scores.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(12))
def test_any_structure_equals_enumeration(seed):
    random = np.random.default_rng(seed)
    X, y = discrete_table(seed)
    order = random.permutation(X.columns).tolist()
    parents = {name: [p for p in order[:i] if random.random() < 0.5] for i, name in enumerate(order)}
    structure = Structure(parents, classless=order[: seed % 2])
    rows = X[:25].mask(random.random((25, 5)) < 0.4)
    model = ANBClassifier(structure, prior=0.5, missing="available").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(rows), enumerate_posterior(X, y, structure, rows, 0.5), atol=1e-12)


@pytest.mark.parametrize("shape", ["fork", "collider"])
def test_an_ade_is_the_mean_of_three_posteriors(shape):
    X, y = discrete_table(1, missing=0.3)
    structures = [getattr(Structure, shape)(*names) for names in ("abc", "bac", "cab")]
    expected = np.mean([enumerate_posterior(X, y, structure, X) for structure in structures], axis=0)
    model = ADEClassifier(["a", "b", "c"], selection=shape).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-12)


def test_counts_equal_numpy_across_blocks_and_threads():
    random = np.random.default_rng(0)
    X, y, weights = random.integers(3, size=(300_000, 3)), random.integers(2, size=300_000), random.random(300_000)
    expected = np.zeros((2, 4, 4))
    np.add.at(expected, (y, X[:, 2], X[:, 0]), weights)
    one, two = (AODEClassifier(categorical_features="all", n_jobs=n).fit(X, y, weights).counts_ for n in (1, 2))
    np.testing.assert_allclose(one.table("x2", "x0"), expected)
    np.testing.assert_array_equal(one.table("x2", "x0"), two.table("x2", "x0"))
    np.testing.assert_allclose((one + two).table("x0"), 2 * expected.sum(axis=1))


def test_bdeu_gives_equivalent_structures_equal_answers():
    X, y = discrete_table(2, missing=0)
    fork, chain, collider = (
        ANBClassifier(shape, features=["a", "b", "c"], prior=BDeu(5)).fit(X, y).predict_proba(X)
        for shape in ("fork", "chain", "collider")
    )
    np.testing.assert_allclose(fork, chain)
    assert np.abs(fork - collider).max() > 0.01


@pytest.mark.parametrize("card", ["nb", "tan", "aode", "collider_ade"])
def test_the_mode_is_the_mean_under_one_pseudo_count_less(card):
    X, y = discrete_table(3, missing=0)
    mode = bnens.from_card(card, prior=2.5, estimate="map").fit(X, y)
    np.testing.assert_allclose(mode.predict_proba(X), bnens.from_card(card, prior=1.5).fit(X, y).predict_proba(X))
    with pytest.raises(ParameterError, match="at least 1"):
        bnens.from_card(card, prior=0.5, estimate="map").fit(X, y)


@pytest.mark.parametrize(("card", "width"), [("nb", 3000), ("tan", 250), ("aode", 120)])
def test_width_never_underflows(card, width):
    y = np.arange(40) % 2
    X = np.tile(y[:, None], width).astype(float)
    rows = np.array([np.arange(width) % 2, np.arange(width) % 3 == 0, np.zeros(width)], dtype=float)
    rows[:, :2] = np.nan
    model = bnens.from_card(card, prior=1e-6, categorical_features="all").fit(X, y)
    probabilities = model.predict_proba(rows)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[2, 0] > 0.99
    assert np.isfinite(model.predict_log_proba(rows)).all()


def test_a_hidden_hub_of_many_children_never_underflows():
    """The answer must differ from the class prior, which is what a row gets whose joint underflows."""
    n_children, alpha = 2400, 1e-3
    y = np.arange(40) % 2
    X = np.tile(y[:, None], 1 + n_children).astype(float)
    # Each class has both states of the hub, so that neither gives its children a uniform table.
    X[:, 0] = np.arange(40) % 4 < 2
    model = ANBClassifier(Structure.fork(*range(1 + n_children)), prior=alpha, categorical_features="all").fit(X, y)
    # All the children cancel but one, which has ten rows of its class and none of the other under either hub state.
    row = np.array([[np.nan, np.nan, 0] + [0, 1] * (n_children // 2 - 1)])
    expected = np.array([[10 + alpha, alpha]]) / (10 + 2 * alpha)
    np.testing.assert_allclose(model.predict_proba(row), expected, rtol=1e-6)


def test_aode_falls_back_to_naive_bayes():
    X, y = discrete_table(4)
    expected = NaiveBayesClassifier().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(AODEClassifier(min_support=1000).fit(X, y).predict_proba(X), expected)


def test_summing_out_has_a_budget():
    random = np.random.default_rng(0)
    X, y = random.integers(10, size=(200, 8 + 28)).astype(float), np.arange(200) % 2
    parents = {8 + i: list(pair) for i, pair in enumerate(itertools.combinations(range(8), 2))}
    model = ANBClassifier(parents, categorical_features="all").fit(X, y)
    X[:, :8] = np.nan
    with pytest.raises(DataError, match='missing="category"'):
        model.predict(X)


def test_a_huge_table_is_refused_by_its_columns():
    ids = [f"id{i}" for i in range(9000)]
    X = pd.DataFrame({"customer": ids, "small": ["u", "v"] * 4500, "order": ids})
    with pytest.raises(StructureError, match=r"'customer' \(9,000 levels\), 'order'"):
        AODEClassifier(categorical_features="all").fit(X, np.arange(9000) % 2)

"""Shapley values against their definition, with every coalition scored by plain prediction."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit, logsumexp

import bnens
from bnens._core.data.schema import hide
from bnens._core.learners import shapley
from bnens._core.learners.mixtures.components import Components
from bnens._core.nodes.coalitions import about, every_coalition
from bnens._core.nodes.scoring import Scoring
from bnens._estimators.access import fitted_model
from tests.helpers import CARDS, discrete_table, mixed_table, numeric_table

NETWORK_CARDS = [card for card in CARDS if card != "negative_correlation"]


def seeded(card, **options):
    model = bnens.from_card(card, **options)
    return model.set_params(**{key: 0 for key in model.get_params() if key == "random_state"})


def by_definition(worth, names):
    """(n_names, ...), from the `worth` of each set of hidden names."""
    worths = {frozenset(own): worth(own) for size in range(len(names) + 1) for own in combinations(names, size)}
    return np.array(
        [
            sum(
                (value - worths[hidden | {name}]) / (len(names) * math.comb(len(names) - 1, len(hidden)))
                for hidden, value in worths.items()
                if name not in hidden
            )
            for name in names
        ]
    )


def log_odds_without(model, X, position):
    fitted = fitted_model(model)
    encoded = fitted.encode(X)

    def worth(hidden):
        logs = fitted.log_proba(hide(fitted.schema, encoded, hidden))
        return logs[:, position] - logsumexp(np.delete(logs, position, axis=1), axis=1)

    return worth


def enumerated(model, X, position=1):
    return by_definition(log_odds_without(model, X, position), fitted_model(model).schema.features).T


def explained(model, X, position=1):
    return bnens.explain(model, X, label=model.classes_[position]).to_numpy()


@pytest.mark.parametrize("card", NETWORK_CARDS)
def test_shapley_values_of_tiny_models_equal_enumeration(card):
    X, y = mixed_table(0)
    X = X[["n0", "n1", "word", "flag"]]
    model = seeded(card).fit(X, y)
    np.testing.assert_allclose(explained(model, X[:12]), enumerated(model, X[:12]), atol=1e-8)


def test_the_values_of_counts_add_up_and_are_close_to_enumeration_against_zeros():
    X, y = numeric_table(1, 200, n_features=7)
    X = X.abs().round()
    model, rows = bnens.from_card("multinomial_nb").fit(X, y), X[:10]

    def worth(hidden):
        logs = model.predict_log_proba(rows.assign(**dict.fromkeys(hidden, 0.0)))
        return logs[:, 1] - logsumexp(np.delete(logs, 1, axis=1), axis=1)

    values, exact = explained(model, rows), by_definition(worth, list(X)).T
    np.testing.assert_allclose(values.sum(axis=1), exact.sum(axis=1), atol=1e-8)
    assert np.abs(values - exact).sum() < 0.2 * np.abs(exact).sum()


@pytest.mark.parametrize("card", [card for card in NETWORK_CARDS if card != "multinomial_nb"])
def test_shapley_values_of_every_card_add_up_and_are_close(card):
    X, y = numeric_table(1, 200, n_features=7)
    model, rows = seeded(card).fit(X, y), X[:10]
    values, worth = explained(model, rows), log_odds_without(model, rows, 1)
    np.testing.assert_allclose(values.sum(axis=1), worth(()) - worth(list(X)), atol=1e-8)
    np.testing.assert_allclose(explained(model, rows[3:4]), values[3:4], atol=1e-8)
    exact = enumerated(model, rows)
    assert np.abs(values - exact).sum() < 0.2 * np.abs(exact).sum()


@pytest.mark.parametrize(
    ("card", "options", "n_classes", "n_features"),
    [
        ("nb", {}, 2, 8),
        ("gaussian_nb", {}, 2, 8),
        ("scorecard", {"n_pairs": 3}, 2, 8),
        ("boosted_forest", {"n_estimators": 5}, 2, 6),
        ("nb", {}, 3, 6),
        ("tan", {}, 3, 9),
    ],
)
def test_where_the_values_are_exact(card, options, n_classes, n_features):
    X, y = numeric_table(2, 400, n_features, n_classes)
    model = seeded(card, **options).fit(X, y)
    np.testing.assert_allclose(explained(model, X[:8]), enumerated(model, X[:8]), atol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_kernels_of_tables_are_exact(n_classes):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(1200, 7))).add_prefix("x")
    y = ((X["x0"] * X["x1"] > 0) * 1 + (X["x2"] + X["x3"] * X["x4"] > 0) + (X["x5"] > X["x6"])) % n_classes
    y = y.where(X["x6"] < 0.5, 0)  # a main effect, from which the forest can start
    fitted = fitted_model(seeded("boosted_forest", n_estimators=5).fit(X, y))
    forest = fitted_model(seeded("forest", n_estimators=3).fit(X, y))
    kinds = set()
    for node, whole in [(own, tree) for tree in (fitted, forest) for own in tree.walk()]:
        rows = whole.encode(X[:20].mask(random.random((20, 7)) < 0.1))
        rows.codes[2, :5] = whole.schema.columns[2].n_states
        leaf, own = (node.child, node.recode(rows)) if type(node).__name__ == "Recoded" else (node, rows)
        if type(node).__name__ in ("Recoded", "SplitLeaf", "Potentials") and leaf.used_features:
            kinds.add(type(leaf).__name__)

            def worth(hidden, leaf=leaf, own=own):
                return leaf.scores(Scoring(hide(leaf.schema, own, hidden))).logs

            found, expected = shapley._of_tables(leaf, own), by_definition(worth, leaf.used_features)
            np.testing.assert_allclose(np.diff(found), np.diff(expected), atol=1e-9)
    assert kinds == {"SparseLeaf", "SplitLeaf", "Potentials"}


@pytest.mark.parametrize("n_covariances", [1, 5])
@pytest.mark.parametrize("coalitions", [every_coalition(5), about(20, 5)])
def test_a_mixture_scores_coalitions_as_it_does_missing_values(coalitions, n_covariances):
    random = np.random.default_rng(0)
    roots = random.normal(size=(n_covariances, 5, 5))
    covariances, labels = roots @ roots.swapaxes(1, 2) + np.eye(5), np.array([0, 0, 0, 1, 1])
    mixture = Components.of(labels, np.ones(5), 3 * random.normal(size=(5, 5)), covariances, np.array([0.3, 0.7]))
    values = np.where(random.random((30, 5)) < 0.2, np.nan, 3 * random.normal(size=(30, 5)))
    expected = [mixture.log_joint(np.where(mask, values, np.nan)) for mask in coalitions.masks]
    found = mixture.log_joints_along(values, coalitions.added, coalitions.masks.sum(axis=1))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_orders_with_their_reverses_are_exact_for_pairs():
    pairs = np.random.default_rng(0).normal(size=(40, 40))
    coalitions = about(1, 40)
    worths = np.einsum("ci,ij,cj->c", coalitions.masks, pairs, coalitions.masks)
    np.testing.assert_allclose(coalitions.values(worths), (pairs.sum(axis=0) + pairs.sum(axis=1)) / 2)


@pytest.mark.parametrize("card", ["nb", "aode", "weighted_aode"])
@pytest.mark.parametrize("n_features", [3, 14])
def test_twins_that_the_model_treats_alike_get_equal_credit(card, n_features):
    X, y = discrete_table(0, 300, n_features)
    X = X.assign(twin=X["a"])
    values = bnens.explain(seeded(card).fit(X, y), X[:30])
    np.testing.assert_allclose(values["twin"], values["a"], atol=1e-9)
    assert values["a"].abs().mean() > 0.05
    assert not values[X[:30].isna()].any(axis=None)
    assert not np.allclose(values["b"], values["c"])


def test_twins_in_the_default_model_share_the_credit_of_one():
    X, y = numeric_table(0, 800, 8, 2, missing=0)
    twins = X.assign(twin=X["n0"])
    alone = bnens.explain(seeded("boosted_forest").fit(X, y), X).abs().mean()
    model = seeded("boosted_forest").fit(twins, y)
    shared = bnens.explain(model, twins).abs().mean()
    assert shared["n0"] + shared["twin"] == pytest.approx(alone["n0"], rel=0.35)
    assert shared["n0"] == pytest.approx(shared["twin"], rel=0.5)
    np.testing.assert_allclose(model.feature_importances_, shared / shared.sum(), atol=0.01)


def test_shapley_values_of_a_forest_of_many_classes(monkeypatch):
    X, y = numeric_table(0, 400, 8, 4)
    dense = explained(seeded("forest", n_estimators=3).fit(X, y), X[:10])
    monkeypatch.setattr("bnens._core.learners.forest.trie._FEW_CLASSES", 3)
    np.testing.assert_allclose(explained(seeded("forest", n_estimators=3).fit(X, y), X[:10]), dense, atol=1e-8)


@pytest.mark.parametrize("n_classes", [7, 8])
def test_values_are_close_with_as_many_classes_as_features_and_with_more(n_classes):
    X, y = numeric_table(0, 800, 7, n_classes)
    model = seeded("nb").fit(X, y)
    exact = enumerated(model, X[:20])
    assert np.abs(explained(model, X[:20]) - exact).sum() < 0.1 * np.abs(exact).sum()


def test_a_class_prior_moves_the_start():
    X, y = numeric_table(0, 300, 8)
    prior = {"k0": 0.9, "k1": 0.02, "k2": 0.08}
    model = bnens.DecisionClassifier("nb", class_prior=prior).fit(X, y)
    start = logit(model.predict_proba(X[:1] * np.nan)[0, 1])
    assert start == pytest.approx(logit(0.02), abs=0.01)
    np.testing.assert_allclose(explained(model, X).sum(axis=1), logit(model.predict_proba(X)[:, 1]) - start, atol=1e-6)


def test_certainty_is_shared_out_as_odds_of_a_billion():
    X, y = numeric_table(0, 200, 4, 2, missing=0)
    model = seeded("bagged_nb", combiner="vote").fit(X, y)
    values, is_certain = bnens.explain(model, X, label="k1"), model.predict_proba(X)[:, 1] == 1
    assert np.isfinite(values).all(axis=None)
    start = np.clip(log_odds_without(model, X, 1)(list(X))[0], -np.log(1e9), np.log(1e9))
    assert is_certain.any()
    np.testing.assert_allclose(values.sum(axis=1)[is_certain], np.log(1e9) - start)


@pytest.mark.parametrize(("n_columns", "n_classes", "error"), [(6, 3, 1e-9), (8, 2, 1e-9), (8, 3, 0.1)])
def test_the_counts_of_a_matrix_have_shapley_values(n_columns, n_classes, error):
    random = np.random.default_rng(0)
    y = np.arange(300) % n_classes
    X = random.poisson(2 * random.random((n_classes, n_columns))[y])
    model = bnens.from_card("multinomial_nb").fit(sparse.csr_array(X), y)

    def worth(hidden):
        return logit(model.predict_proba(sparse.csr_array(X[:10] * ~np.isin(range(n_columns), hidden)))[:, 1])

    found, exact = (
        bnens.explain(model, sparse.csr_array(X[:10]), label=1).toarray(),
        by_definition(worth, range(n_columns)).T,
    )
    np.testing.assert_allclose(found.sum(axis=1), exact.sum(axis=1), atol=1e-9)
    assert np.abs(found - exact).sum() < error * np.abs(exact).sum()


@pytest.mark.parametrize("card", ["boosted_forest", "nb"])
def test_text_and_dates_among_many_columns(card):
    random = np.random.default_rng(0)
    X, y = numeric_table(0, 500, 6, 2)
    words = np.array([f"word{letter}{other}" for letter in "abcdefgh" for other in "xyz"])
    notes = [" ".join(words[random.integers(18, size=8) + 6 * (label == "k1")]) for label in y]
    X = X.assign(
        note=[None, *notes[1:]], day=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(400, size=500), "D")
    )
    model = seeded(card).fit(X, y)
    values, exact = bnens.explain(model, X[:8], label="k1"), enumerated(model, X[:8])
    np.testing.assert_allclose(values.sum(axis=1), exact.sum(axis=1), atol=1e-5)
    assert np.abs(values.to_numpy() - exact).sum() < 0.1 * np.abs(exact).sum()
    assert values["note"][0] == 0 < values["note"].abs().mean()

"""The boosted tables against enumeration, and against the networks that they stand for."""

from dataclasses import astuple, replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from pgmpy.inference import VariableElimination
from scipy.special import log_softmax, softmax

import bnens
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.schema import hide
from bnens._core.data.threads import Crew
from bnens._core.learners.boosting import loss
from bnens._core.learners.boosting.leaf import SplitLeaf
from bnens._core.learners.boosting.rounds import Settings
from bnens._core.learners.boosting.split_tables import UNKNOWN
from bnens._core.learners.boosting.splitting import (
    LEAST_ROWS,
    Candidates,
    Search,
    choose_splits,
    choose_splits_together,
)
from bnens._core.nodes.leaves import NetworkLeaf, Potentials
from bnens._core.nodes.node import Node
from bnens._core.nodes.pools import LogSum
from bnens._core.nodes.wrappers import Recoded
from tests.helpers import mixed_table


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_loss_and_its_derivatives_equal_finite_differences(n_classes):
    random = np.random.default_rng(0)
    scores = random.normal(size=(6, loss.score_width(n_classes)))
    labels, weights = random.integers(n_classes, size=6), random.random(6)
    at_the_scores = loss.log_loss(scores, labels, weights)
    assert at_the_scores == pytest.approx(-weights @ log_softmax(loss.to_logs(scores), axis=1)[range(6), labels])
    residuals, curvatures = np.hsplit(loss.derivatives(scores, labels, weights), 2)
    for cell in np.ndindex(scores.shape):
        step = np.zeros_like(scores)
        step[cell] = 1e-4
        above, below = (loss.log_loss(scores + sign * step, labels, weights) for sign in (1, -1))
        assert residuals[cell] == pytest.approx((below - above) / 2e-4, abs=1e-6)
        assert curvatures[cell] == pytest.approx((above + below - 2 * at_the_scores) / 1e-8, abs=1e-5)


@pytest.mark.parametrize(("expected", "observed"), list(product([1e-4, 0.01, 0.5, 0.99], [0.0, 0.001, 0.3, 0.8, 1.0])))
def test_a_damped_step_never_raises_the_loss_of_a_cell(expected, observed):
    def cell_loss(log_odds):
        return -np.array([1 - observed, observed]) @ log_softmax([0, log_odds])

    start, newton = np.log(expected / (1 - expected)), (observed - expected) / (expected * (1 - expected))
    assert cell_loss(start + loss.damped(newton)) < cell_loss(start)


def test_the_settings_change_by_little_from_one_size_to_the_next():
    sizes = np.geomspace(100, 1e7, 2000).astype(int)
    for width in (1, 30):
        settings = np.array([astuple(Settings.of(size, width, 20)) for size in sizes])
        counts, rates = settings[:, :3], settings[:, 3:]
        assert np.abs(np.diff(counts, axis=0)).max() <= 2
        assert np.abs(np.diff(np.log(rates), axis=0)).max() < 0.05
        assert counts.min(axis=0).tolist() == [5, 1, 4]


def candidates_of(codes, columns):
    schema = bnens.Schema(tuple(columns), classes=(0, 1), target="y")
    n_rows = codes.shape[1]
    batch = Batch(Encoded(codes, np.empty((0, n_rows))), np.zeros(n_rows, np.int32), np.ones(n_rows))
    return Candidates.of(schema, batch, np.zeros(len(columns), dtype=np.int64))


def test_a_level_is_split_from_the_least_rows_on():
    codes = np.repeat(np.arange(4, dtype=np.uint8), [50, 50, LEAST_ROWS, LEAST_ROWS - 1])[None]
    candidates = candidates_of(codes, [Column("a", "categorical", levels=tuple("wxyz"))])
    assert candidates.is_rare(0).tolist() == [False, False, False, True]


@pytest.mark.parametrize("n_levels", [6, 300])
def test_levels_that_matter_only_with_another_split_are_parted_by_that(n_levels):
    random = np.random.default_rng(0)
    n_rows = 40 * n_levels
    codes = np.array([random.integers(2, size=n_rows), random.integers(n_levels, size=n_rows)], np.uint16)
    signs = random.permutation(n_levels) % 2
    residuals = (2.0 * codes[0] - 1) * (1 + 0.3 * (2 * signs[codes[1]] - 1)) + random.normal(0, 0.2, n_rows)
    columns = [Column("a", "binned", cuts=(0.5,)), Column("b", "categorical", levels=tuple(range(n_levels)))]
    values = np.column_stack([residuals, np.full(n_rows, 0.25)]).astype(np.float32)
    search = Search(depth=2, feature_fraction=1.0, penalty=2.0, most_cuts=32, most_cells=2)
    chosen, sides = choose_splits(candidates_of(codes, columns), np.arange(n_rows, dtype=np.uint32), values, search, 0)
    assert chosen.tolist() == [0, 1]
    assert sides[1].tolist() in (signs.tolist(), (1 - signs).tolist())


def choose_in_two_threads(*arguments):
    with Crew(2) as crew:
        return choose_splits_together(*arguments, crew)


@pytest.mark.parametrize("choose", [choose_splits, choose_in_two_threads])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_each_split_is_the_best_of_all_cuts(seed, is_sparse, choose):
    random = np.random.default_rng(seed)
    codes = random.integers(7, size=(3, 200)).astype(np.uint8)
    if is_sparse:
        codes[random.random(codes.shape) < 0.9] = 2
    values = np.column_stack([random.normal(size=200), random.random(200)]).astype(np.float32)
    features = candidates_of(codes, [Column(name, "binned", cuts=tuple(range(6))) for name in "abc"])
    search = Search(depth=3, feature_fraction=1.0, penalty=2.0, most_cuts=32, most_cells=1000)
    chosen, sides = choose(features, np.arange(200, dtype=np.uint32), values, search, seed)

    def score(cells):
        return (np.bincount(cells, values[:, 0]) ** 2 / (np.bincount(cells, values[:, 1]) + 2)).sum()

    assert len(chosen) == 3
    cells = np.zeros(200, dtype=np.int64)
    for feature, side in zip(chosen, sides, strict=True):
        best = max(score(2 * cells + (codes[other] > cut)) for other, cut in product(range(3), range(6)))
        cells = 2 * cells + side[codes[feature]]
        assert score(cells) == pytest.approx(best, rel=1e-4)


@cache
def tables_alone(n_classes):
    X, y = mixed_table(0, 400)
    X["town"] = [f"{label} {row % 15}" if row % 3 else f"k0 {row % 15}" for row, label in enumerate(y)]
    X.loc[:2, "word"] = ["rare", "rare", "rarer"]
    y = y if n_classes == 3 else y == "k0"
    with pytest.warns(bnens.exceptions.FittingWarning, match="still falling"):
        return bnens.BoostedForestClassifier(0, max_rounds=4, random_state=0).fit(X, y), X


def leaf_of(model, kind):
    (leaf,) = (node for node in model._fitted.walk() if isinstance(node, kind))
    return leaf


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("hidden", [[], ["n0"], ["word", "n1", "town"]])
def test_the_model_is_the_product_of_its_networks_with_hidden_features_summed_out(n_classes, hidden):
    model, X = tables_alone(n_classes)
    boosted, main_effects = leaf_of(model, SplitLeaf), leaf_of(model, Potentials)
    assert len(boosted.split_tables.tables) == 4 * 4
    assert any(UNKNOWN in sides for table in boosted.split_tables.tables for sides in table.sides)
    # Without the shifts that keep the base rate, an unknown value is summed out of its own table too.
    summed = tuple(replace(table, unknown=None) for table in main_effects.tables)
    tree = LogSum((boosted, replace(main_effects, tables=summed)))

    def rows(schema):
        return hide(schema, schema.encode(X), hidden)

    logs = sum(np.log(network.predict_proba(rows(network.schema))) for network in model.networks_)
    np.testing.assert_allclose(tree.proba(rows(model.schema_)), softmax(logs, axis=1), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_fused_leaf_equals_the_log_sum_of_its_networks(n_classes):
    model, X = tables_alone(n_classes)
    leaf = leaf_of(model, SplitLeaf)
    tree = LogSum(tuple(Recoded(NetworkLeaf(network), leaf.schema) for network in leaf.networks))
    rows = with_unobserved_values(leaf.schema, X[:80])
    np.testing.assert_allclose(leaf.proba(rows), tree.proba(rows), atol=1e-9)

    fused, plain = leaf.without_each(rows), Node.without_each(tree, rows)
    assert fused.features == plain.features
    np.testing.assert_allclose(fused.scores.probabilities, plain.scores.probabilities, atol=1e-9)


def with_unobserved_values(schema, X):
    """The encoded rows, with a random quarter of their values unobserved."""
    rows = schema.encode(X)
    unobserved = np.array([[column.n_states] for column in schema.columns], rows.codes.dtype)
    return replace(
        rows, codes=np.where(np.random.default_rng(0).random(rows.codes.shape) < 0.25, unobserved, rows.codes)
    )


def test_pgmpy_gives_a_boosted_tables_probabilities():
    model, X = tables_alone(3)
    network = max(model.networks_, key=lambda network: len(network.structure.features))
    known = network.structure.features[1:]
    schema, exported = network.schema, bnens.interop.to_pgmpy(network)
    encoded = hide(schema, schema.encode(X[:5]), network.structure.features[:1])
    for row, expected in enumerate(network.predict_proba(encoded)):
        codes = dict(zip(schema.features, encoded.codes[:, row], strict=True))
        evidence = {name: exported.get_cpds(name).state_names[name][codes[name]] for name in known}
        answer = VariableElimination(exported).query(["label"], evidence, show_progress=False)
        np.testing.assert_allclose(answer.values, expected, atol=1e-9)

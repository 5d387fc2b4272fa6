"""The boosted tables against enumeration, and against the networks that they stand for."""

from itertools import product

import numpy as np
import pytest
from pgmpy.inference import VariableElimination
from scipy.special import log_softmax, softmax

import bnens
from bnens._core.data.cells import hide
from bnens._core.learners.boosting import loss
from bnens._core.learners.boosting.splitting import Features, Search, choose_splits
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


@pytest.mark.parametrize("seed", range(5))
def test_each_split_is_the_best_of_all_cuts(seed):
    random = np.random.default_rng(seed)
    codes = random.integers(7, size=(3, 200)).astype(np.uint8)
    values = np.column_stack([random.normal(size=200), random.random(200)]).astype(np.float32)
    features = Features(codes, np.full(3, 7), np.full(3, 7), np.zeros(3, dtype=np.int64))
    search = Search(depth=3, feature_share=1.0, penalty=2.0, most_cuts=32, most_cells=1000)
    chosen, sides = choose_splits(features, np.arange(200, dtype=np.uint32), values, search, seed)

    def score(cells):
        return (np.bincount(cells, values[:, 0]) ** 2 / (np.bincount(cells, values[:, 1]) + 2)).sum()

    assert len(chosen) == 3
    cells = np.zeros(200, dtype=np.int64)
    for feature, side in zip(chosen, sides, strict=True):
        best = max(score(2 * cells + (codes[other] > cut)) for other, cut in product(range(3), range(6)))
        cells = 2 * cells + side[codes[feature]]
        assert score(cells) == pytest.approx(best, rel=1e-4)


def tables_alone(n_classes):
    X, y = mixed_table(0, 400)
    X["town"] = [f"{label} {row % 15}" if row % 3 else f"k0 {row % 15}" for row, label in enumerate(y)]
    y = y if n_classes == 3 else y == "k0"
    with pytest.warns(bnens.exceptions.FittingWarning, match="still falling"):
        return bnens.BoostedForestClassifier(0, max_rounds=4, random_state=0).fit(X, y), X


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("hidden", [[], ["n0"], ["word", "n1", "town"]])
def test_the_model_is_the_product_of_its_networks_with_hidden_features_summed_out(n_classes, hidden):
    model, X = tables_alone(n_classes)
    assert len(model.networks_) == 4 * 4 + 2  # the chains' tables, the towns' table and the intercept

    def rows(schema):
        return hide(schema, schema.encode(X), hidden)

    logs = sum(np.log(network.predict_proba(rows(network.schema))) for network in model.networks_)
    np.testing.assert_allclose(model._ensemble.proba(rows(model.schema_)), softmax(logs, axis=1), atol=1e-9)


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

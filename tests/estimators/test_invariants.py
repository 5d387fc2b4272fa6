"""What holds for every card, on seeded random tables."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

import bnens
from bnens._estimators.training import seeded
from tests.helpers import CARDS, table_for


def make(card, **overrides):
    return seeded(bnens.from_card(card, **overrides), 0)


COUNTED = {card: make(card) for card in CARDS if hasattr(make(card), "partial_fit")}
COUNTED |= {
    "category": make("tan", missing="category", numeric="quantile"),
    "predictive": make("gaussian_tan", estimate="predictive"),
    "back-off": make("kdb", prior=bnens.BackOff()),
    "chain": make("fork_anb", structure="chain", prior=bnens.BDeu(3), numeric="uniform"),
    "evidence": make("irsade", selection="evidence", subspace_size=5, n_estimators=4),
}
EVERY = {card: make(card) for card in CARDS} | COUNTED
EVERY |= {
    "nested": make("bagged_nb", estimator=make("negative_correlation", max_iter=20), n_estimators=2, combiner="bks"),
    "pruned forest": make(
        "pruned_ade", ensemble=make("forest", n_estimators=5), n_keep=3, combiner="decision_templates"
    ),
}


@pytest.fixture(params=[0, 1])
def seed(request):
    return request.param


def each(models):
    return pytest.mark.parametrize("model", models.values(), ids=models)


def assert_same(first, second):
    np.testing.assert_allclose(first, second, rtol=0, atol=1e-9)


@each(EVERY)
def test_probabilities_are_proper_and_survive_storage(model, seed, tmp_path):
    X, y = table_for(model, seed)
    model = clone(model).fit(X, y)
    probabilities = model.predict_proba(X)
    assert_same(probabilities.sum(axis=1), 1)
    assert_same(np.exp(model.predict_log_proba(X)), probabilities)
    assert model.score(X, y) > 0.6
    assert_same(model.predict_proba(X.assign(label=y[::-1].to_numpy())), probabilities)
    bnens.save(model, tmp_path / "model")
    for copy in (bnens.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict_proba(X), probabilities, rtol=0, atol=1e-14)
        assert repr(copy) == repr(model)
        assert not hasattr(model, "decisions_") or copy.decisions_.equals(model.decisions_)


@each(EVERY)
def test_spelling_index_threads_and_units_do_not_matter(model, seed):
    X, y = table_for(model, seed)
    other = X.set_axis(np.arange(len(X))[::-1] // 2)
    if "word" in X:
        other["word"] = other["word"].map({"low": "a", "mid": "z", "high": "<é>"})
    if "KnownVariance" not in repr(model.get_params()):
        other["n0"], other["n1"] = other["n0"] * 1e6 + 5, other["n1"] / 1e4
    threads = {"n_jobs": 2} if "n_jobs" in model.get_params() else {}
    changed = clone(model).set_params(**threads).fit(other, y)
    # Stacking stops its search at a tolerance.
    tolerance = 1e-5 if getattr(model, "combiner", None) == "stacked" else 1e-9
    np.testing.assert_allclose(changed.predict_proba(other), clone(model).fit(X, y).predict_proba(X), atol=tolerance)


@each(COUNTED)
def test_weights_equal_repeated_rows_in_any_order(model, seed):
    X, y = table_for(model, seed)
    random = np.random.default_rng(seed)
    weights = random.integers(4, size=len(X))
    rows = random.permutation(np.repeat(np.arange(len(X)), weights))
    weighted, repeated = clone(model).fit(X, y, weights), clone(model).fit(X.iloc[rows], y.iloc[rows])
    assert_same(weighted.predict_proba(X), repeated.predict_proba(X))


@each(COUNTED | {"network": make("network", structure="[word][label|word][n0|label:word][n1|n0][flag|label]")})
def test_chunks_equal_one_fit(model, seed, tmp_path):
    X, y = table_for(model, seed)
    if model.missing == "marginalize":  # EM completes each chunk only once
        model = clone(model).set_params(missing="available")
    whole, chunked = clone(model).fit(X, y), clone(model)
    for rows in (slice(1), slice(1, 50), slice(50, None)):
        bnens.save(chunked.partial_fit(X[rows], y[rows], schema=whole.schema_), tmp_path / "model")
        chunked = bnens.load(tmp_path / "model")
    assert_same(chunked.predict_proba(X), whole.predict_proba(X))


def test_chunks_equal_one_fit_of_the_graph_that_the_first_gave(seed, tmp_path):
    model = make("network", missing="available")
    X, y = table_for(model, seed)
    schema = clone(model).fit(X, y).schema_
    structure = model.partial_fit(X[:80], y[:80], schema=schema).network_.structure
    assert structure.arcs or structure.class_parents
    for rows in (slice(80, 81), slice(81, None)):
        bnens.save(model, tmp_path / "model")
        with pytest.warns(UserWarning, match="graph stays"):
            model = bnens.load(tmp_path / "model").partial_fit(X[rows], y[rows])
    assert model.network_.structure == structure
    fixed = bnens.NetworkClassifier(structure, missing="available").partial_fit(X, y, schema=schema)
    assert_same(model.predict_proba(X), fixed.predict_proba(X))


def test_after_fit_a_chunk_keeps_a_structure_that_cannot_be_chosen_again():
    model = make("kdb", numeric="quantile", missing="available")
    X, y = table_for(model, 0)
    structure = model.fit(X[:60], y[:60]).network_.structure
    with pytest.warns(UserWarning, match="structure stays"):
        model.partial_fit(X[60:], y[60:])
    fixed = bnens.ANBClassifier(structure, missing="available").partial_fit(X, y, schema=model.schema_)
    assert_same(model.predict_proba(X), fixed.predict_proba(X))

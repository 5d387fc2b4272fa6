"""Tables at the edges of what the forest takes: many classes, many levels, many columns, and pure interactions."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination
from sklearn.metrics import log_loss

import bnens
from bnens import ANBClassifier, BackOff, BayesForestClassifier, NaiveBayesClassifier, bayes, interop
from bnens._core.learners.forest import learner, screening
from bnens.exceptions import FittingWarning, StructureError
from tests.helpers import shared


def forest(n_estimators=8):
    return BayesForestClassifier(n_estimators, random_state=0)


@pytest.mark.parametrize(("n_bits", "n_columns"), [(3, 3), (3, 40), (4, 12), (5, 5)])
def test_parity(n_bits, n_columns):
    X = np.random.default_rng(0).integers(2, size=(3000, n_columns))
    y = X[:, :n_bits].sum(axis=1) % 2
    assert forest().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) == 1


def test_parity_in_a_designed_experiment():
    X = np.tile(list(itertools.product([0, 1], repeat=3)), (1250, 1))
    y = X.sum(axis=1) % 2
    assert forest().fit(X, y).score(X, y) == 1


def test_parity_of_signs():
    X = np.random.default_rng(0).normal(size=(3000, 8))
    y = (X[:, :3] > 0).sum(axis=1) % 2
    assert forest().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.95


def test_a_category_of_thousands_of_levels_with_many_classes():
    z = np.arange(45_000) % 9000
    X, y = pd.DataFrame({"z": pd.Categorical(z)}), z % 500
    assert forest(2).fit(X, y).score(X[:2000], y[:2000]) > 0.95


def test_many_classes_and_columns_do_not_shrink_the_sample(monkeypatch):
    # A budget that holds 10 rows of all the columns, and 200 of those that tell.
    monkeypatch.setattr(learner, "_WORKING_CELLS", 100_000)
    random = np.random.default_rng(0)
    y, X = np.arange(3000) % 100, random.integers(4, size=(3000, 100))
    patterns = random.integers(4, size=(100, 5))
    X[:, :5] = np.where(random.random((3000, 5)) < 0.85, patterns[y], X[:, :5])
    X = pd.DataFrame(X).astype("category")
    telling = X.iloc[:, :5]
    best = NaiveBayesClassifier().fit(telling[:2000], y[:2000]).score(telling[2000:], y[2000:])
    assert forest().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > best - 0.03


def test_the_sample_grows_with_the_classes(monkeypatch):
    monkeypatch.setattr(learner, "_SAMPLE_ROWS", 20)
    y = np.arange(2000) % 200
    X = pd.DataFrame({"tens": y // 10, "units": y % 10}).astype("category")
    assert forest(2).fit(X, y).score(X, y) == 1


@pytest.mark.filterwarnings("ignore::bnens.exceptions.UnseenCategoryWarning")
def test_lectures_are_no_worse_than_naive_bayes():
    X = pd.read_parquet(shared("tables/lectures.parquet"))
    y = X.pop("good")
    ours, naive = (
        log_loss(y[1::2], model.fit(X[::2], y[::2]).predict_proba(X[1::2]))
        for model in (forest(), NaiveBayesClassifier())
    )
    assert ours <= naive


@pytest.fixture(scope="module")
def smoothed():
    """A forest with a category whose 150 levels each say a little."""
    random = np.random.default_rng(0)
    shop, size = random.integers(150, size=1200), random.integers(3, size=1200)
    log_odds = 0.8 * random.normal(size=150)[shop] + size - 1
    X = pd.DataFrame({"shop": shop, "size": size}).astype(str)
    y = pd.Series(random.logistic(size=1200) < log_odds, name="label").astype(str)
    return forest(4).fit(X, y), X, y


def test_only_a_large_category_has_a_strength_of_its_own(smoothed, tmp_path):
    model, X, _ = smoothed
    strength = model.networks_[0].prior.tables.strength
    assert strength.keys() == {"shop"}
    assert strength["shop"] > 100
    assert forest(1).fit(X[["size"]], X["size"]).networks_[0].prior.tables == BackOff(2.0, per_state=2.5)
    bnens.save(model, tmp_path / "model.bnens")
    np.testing.assert_array_equal(bnens.load(tmp_path / "model.bnens").predict_proba(X), model.predict_proba(X))


def test_a_smoothed_member_equals_pgmpy(smoothed):
    model, X, _ = smoothed
    network = model.networks_[0]
    assert "shop" in network.structure.features
    engine = VariableElimination(interop.to_pgmpy(network))
    expected = [engine.query(["label"], row, show_progress=False).values for row in interop.to_evidence(network, X[:5])]
    np.testing.assert_allclose(network.predict_proba(X[:5]), expected, rtol=0, atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*learned from these same rows")
def test_a_smoothed_member_leaves_rows_out_and_has_intervals(smoothed):
    model, X, y = smoothed
    network = model.networks_[0]
    dense = ANBClassifier(network.structure, prior=network.prior).fit(X, y)
    expected = bayes.predict_interval(dense, X[:5], draws=4000, random_state=0, fixed_structure=True)
    found = bayes.predict_interval(network, X[:5], draws=4000, random_state=1, fixed_structure=True)
    np.testing.assert_allclose(found, expected, atol=0.03)

    few = X["shop"].isin(X["shop"][:4])
    X, y = X[few].reset_index(drop=True), y[few].reset_index(drop=True)
    terms = [dense.fit(X.drop(i), y.drop(i)).predict_log_proba(X[i : i + 1])[0, int(y[i] == "True")] for i in X.index]
    np.testing.assert_allclose(bayes.compare([dense.fit(X, y)], X, y)["elpd_loo"], sum(terms))


def test_a_column_set_aside_for_its_size_is_named(monkeypatch):
    monkeypatch.setattr(screening, "MOST_COLUMN_CELLS", 100)
    z = np.arange(600) % 60
    X = pd.DataFrame({"large": z, "small": z % 2}).astype(str)
    with pytest.warns(FittingWarning, match="does not use 'large'.*at most 50 levels"):
        model = forest(2).fit(X, z % 2)
    assert model.feature_importances_.tolist() == [0, 1]


def test_columns_past_the_most_relevant_are_named():
    y = np.arange(100) % 2
    X = pd.DataFrame(np.tile(y[:, None], 400)).add_prefix("copy").assign(noise=np.arange(100) // 50)
    with pytest.warns(FittingWarning, match="does not use 1 column: 'noise'"):
        forest(1).fit(X, y)


def test_a_forest_past_the_cell_limit_is_refused_before_it_allocates():
    X, y = pd.DataFrame({"id": np.arange(60_000).astype(str)}), np.arange(60_000) % 2000
    tracemalloc.start()
    try:
        with pytest.raises(StructureError, match=r"'id' \(60,000 levels\)"):
            forest().set_params(categorical_features=["id"]).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6


def test_a_member_is_counted_a_few_tables_at_a_time(smoothed, monkeypatch):
    model, X, y = smoothed
    monkeypatch.setattr(learner, "_COUNTED_CELLS", 1)
    np.testing.assert_array_equal(forest(4).fit(X, y).predict_proba(X), model.predict_proba(X))

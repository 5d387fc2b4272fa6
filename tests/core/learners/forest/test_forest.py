import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination

import bnens
from bnens import ANBClassifier, BackOff, BayesForestClassifier, bayes, interop
from bnens._core.learners.forest import leaf, learner
from bnens.evaluation import cross_validate
from bnens.exceptions import StructureError, UnseenCategoryWarning
from tests.helpers import discrete_table, mixed_table, public_data

PRIOR = BackOff(2, per_state=2.5)


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed_table(0, n_rows=400)
    return BayesForestClassifier(8, random_state=0).fit(X, y), X, y


def test_back_off_by_hand():
    X = pd.DataFrame({"p": list("uuuvv"), "x": list("aabbb")})
    table = ANBClassifier({"x": ["p"]}, prior=BackOff(2)).fit(X, [0, 0, 0, 0, 1]).network_.table("x")
    given_class = (2 + 2 * 3 / 7) / (4 + 2)
    assert table.loc[(0, "u"), "a"] == pytest.approx((2 + 2 * given_class) / (3 + 2))
    assert table.loc[(1, "u"), "a"] == pytest.approx((0 + 2 * 3 / 7) / (1 + 2))


def test_a_member_equals_pgmpy(fitted):
    model, X, _ = fitted
    assert any(network.structure.arcs for network in model.networks_)
    for network in model.networks_:
        engine = VariableElimination(interop.to_pgmpy(network))
        expected = [
            engine.query(["label"], row, show_progress=False).values for row in interop.to_evidence(network, X[:12])
        ]
        np.testing.assert_allclose(network.predict_proba(X[:12]), expected, rtol=0, atol=1e-9)


def test_the_forest_is_the_mean_of_its_members(fitted):
    model, X, _ = fitted
    members = [network.predict_proba(X) for network in model.networks_]
    np.testing.assert_allclose(model.predict_proba(X), np.mean(members, axis=0))
    np.testing.assert_allclose(list(model.staged_predict_proba(X))[2], np.mean(members[:3], axis=0))


@pytest.mark.filterwarnings("ignore:.*learned from these same rows")
def test_compare_leaves_rows_out_of_back_off_tables():
    X, y = discrete_table(2, n_rows=60, missing=0)
    network = max(BayesForestClassifier(6, random_state=0).fit(X, y).networks_, key=lambda n: len(n.structure.arcs))
    dense = ANBClassifier(network.structure, prior=PRIOR)
    terms = [
        dense.fit(X.drop(row), y.drop(row)).predict_log_proba(X[row : row + 1])[0, int(y[row][1])] for row in X.index
    ]
    np.testing.assert_allclose(bayes.compare([network, dense.fit(X, y)], X, y)["elpd_loo"], sum(terms))


def test_an_unknown_parent_backs_off():
    X, y = discrete_table(3, n_rows=500, missing=0)
    for network in BayesForestClassifier(6, random_state=0).fit(X, y).networks_:
        parents = {child: list(listed) for child, listed in network.structure.parents.items() if child != "b"}
        shortened = {child: listed[: [*listed, "b"].index("b")] for child, listed in parents.items()}
        structure = bnens.Structure(shortened, classless=network.structure.classless - {"b"})
        with pytest.warns(UnseenCategoryWarning):
            hidden = network.predict_proba(X.assign(b="new"))
        np.testing.assert_allclose(hidden, ANBClassifier(structure, prior=PRIOR).fit(X, y).predict_proba(X))


def test_structures_come_from_a_sample_and_tables_from_all_rows(monkeypatch):
    monkeypatch.setattr(learner, "_SAMPLE_ROWS", 500)
    random = np.random.default_rng(0)
    y = np.sort(random.integers(2, size=140_000))
    X = pd.DataFrame(random.normal(size=(140_000, 2)) + y[:, None], columns=["a", "b"])
    for network in BayesForestClassifier(2, random_state=0).fit(X, y).networks_:
        expected = pd.crosstab(y, np.searchsorted(network.schema["a"].cuts, X["a"]))
        np.testing.assert_array_equal(network.counts.table("a")[:, :-1], expected)


def test_intervals(fitted):
    model, X, y = fitted
    rows = X[:30].assign(flag=X["flag"][:30].astype(object).mask(X.index[:30] < 10))
    lower, upper = bayes.predict_interval(model, rows, train=(X, y), draws=300, random_state=0, fixed_structure=True)
    point = model.predict_proba(rows)
    assert ((lower <= point) & (point <= upper)).all()
    assert 0.02 < (upper - lower).mean() < 0.3
    network = max(model.networks_, key=lambda network: len(network.structure.arcs))
    dense = ANBClassifier(network.structure, prior=PRIOR).partial_fit(X, y, schema=network.schema)
    expected = bayes.predict_interval(dense, X[:10], draws=6000, random_state=0, fixed_structure=True)
    for train in (None, (X, y)):
        found = bayes.predict_interval(network, X[:10], train=train, draws=6000, random_state=1, fixed_structure=True)
        np.testing.assert_allclose(found, expected, atol=0.04)


def test_an_export_too_large_says_what_to_lower(fitted, monkeypatch):
    monkeypatch.setattr(leaf, "MAX_DENSE_CELLS", 10)
    with pytest.raises(StructureError, match="Lower max_parents"):
        interop.to_pgmpy(fitted[0].networks_[0])


def test_features_that_matter_only_together_are_found():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1200, 12))).add_prefix("f")
    y = (X["f3"] > 0) ^ (X["f7"] > 0)
    model = BayesForestClassifier(random_state=0).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.9
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[[3, 7]].sum() > 0.8
    assert set(model.arc_frequencies_.iloc[0][["parent", "child"]]) == {"f3", "f7"}


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_stays_near_the_class_prior(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(1300, 100)), random.random(300) < 0.3
    probabilities = BayesForestClassifier(random_state=0).fit(X[:300], y).predict_proba(X[300:])
    assert np.abs(probabilities[:, 1] - y.mean()).mean() < 0.05


@pytest.mark.parametrize("name", ["vote", "segment", "splice"])
def test_junk_columns_cost_little(name):
    X, y = public_data(f"{name}.arff")
    X = X.drop(columns="Instance_name", errors="ignore")
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 100))).add_prefix("noise")
    noise.iloc[:, 50:] = noise.iloc[:, 50:].round().clip(-1, 1)
    tables = [X, X.assign(id=X.index.map("row{}".format)), X.join(noise), X.join(X.add_prefix("copy "))]
    repeats = 3 if name == "vote" else 1
    clean, *junk = (
        cross_validate("forest", table, y, n_repeats=repeats).summary["error"]["forest"] for table in tables
    )
    assert max(junk) <= clean + 0.015


def test_a_frequency_table():
    X = pd.DataFrame({"a": list("uuvv")})
    model = BayesForestClassifier(random_state=0).fit(X, [0, 1, 0, 1], [900, 100, 100, 900])
    np.testing.assert_allclose(model.predict_proba(X)[:, 0], [0.9, 0.9, 0.1, 0.1], atol=0.01)


@pytest.mark.parametrize(("n_rows", "n_rare"), [(20_000, 30), (2000, 4)])
def test_a_rare_class_that_one_cut_separates(n_rows, n_rare):
    y = np.arange(n_rows) < n_rare
    X = np.random.default_rng(0).normal(size=(n_rows, 3)) + np.outer(y, [20, 0, 0])
    np.testing.assert_array_equal(BayesForestClassifier(8, random_state=0).fit(X, y).predict(X), y)


def test_a_member_with_no_features_can_be_checked():
    X, y = pd.DataFrame({"constant": [1.0] * 4}), [0, 1, 0, 1]
    assert bayes.check(BayesForestClassifier(1).fit(X, y), X, y).empty

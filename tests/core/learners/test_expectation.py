"""EM against enumeration, closed forms and simulated truths."""

import warnings
from itertools import islice, product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import bnens
from bnens._core.counts.counts import expected_of
from bnens._core.data.rows import MemoryRows
from bnens._core.learners import expectation
from bnens._core.learners.expectation import EM
from bnens._core.networks import completion
from bnens._estimators.access import encode_rows, only_network
from bnens.exceptions import FittingWarning

GRAPHS = ["[y][a|y][b|a:y][c|b:y][d|b:y]", "[a][b|a][c|a][y|b:c][d|y:b:c]", "[y][a|y][b|a][c|a:b][d|a:b:c:y]"]
MIXED = "[a][y|a][b|a:y][u|a:y][v|u:b][w|u:v:a:y]"


def discrete_rows(n_rows=300, missing=0.3, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n_rows)
    columns, last = {}, y
    for name, n_states in zip("abcd", (2, 3, 2, 3), strict=True):
        last = np.where(random.random(n_rows) < 0.6, last % n_states, random.integers(n_states, size=n_rows))
        columns[name] = np.where(random.random(n_rows) < missing, np.nan, last)
    return pd.DataFrame(columns), pd.Series(y, name="y")


def mixed_rows(n_rows=400, seed=0):
    random = np.random.default_rng(seed)
    X, y = discrete_rows(n_rows, 0, seed)
    u = X["a"] + y + random.normal(size=n_rows)
    v = 50 + u * (X["b"] - 1) + random.normal(size=n_rows)
    X = X[["a", "b"]].assign(u=u, v=v, w=u - v + y * X["a"] + random.normal(size=n_rows))
    return X.mask(random.random(X.shape) < 0.3), y


def blank_by_child(n_rows, seed=0):
    """y -> a -> b, with `a` blank in 80% of the rows where b is 0. P(a = 1 | y = 0) is 0.2."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n_rows)
    a = random.random(n_rows) < np.where(y, 0.7, 0.2)
    b = random.random(n_rows) < np.where(a, 0.9, 0.1)
    X = pd.DataFrame({"a": np.where(~b & (random.random(n_rows) < 0.8), np.nan, a), "b": b * 1.0})
    return X, pd.Series(y, name="y")


def classifier(graph, **arguments):
    return bnens.NetworkClassifier(graph, categorical_features="all", **arguments)


def mixed_classifier(**arguments):
    return bnens.NetworkClassifier(MIXED, categorical_features=["a", "b"], numeric="gaussian", **arguments)


def em_of(model, X, y, weights=None):
    return EM(only_network(model), MemoryRows.of(encode_rows(model.schema_, X, y, weights)))


def enumerated_em(network, X, y, weights, n_steps):
    """Textbook EM on the whole joint table, with a pseudo-count of one. Gives the tables and the objective."""
    tables = network.parameters.plain_tables(network.structure, "y")
    names, rows = list(tables), X.assign(y=y)
    axes = {name: [names.index(own) for own in scope] for name, (scope, _) in tables.items()}
    shape = [tables[name][1].shape[-1] for name in names]
    states = np.array(list(product(*map(range, shape))))
    values = rows[names].to_numpy()[:, None]
    fits = (np.isnan(values) | (values == states)).all(axis=2)
    current = {name: np.full(table.shape, 1 / table.shape[-1]) for name, (_, table) in tables.items()}
    for _ in range(n_steps):
        joint = fits * np.prod([current[name][*states.T[axes[name]]] for name in names], axis=0)
        objective = weights @ np.log(joint.sum(axis=1)) + sum(np.log(table).sum() for table in current.values())
        counts = (weights @ (joint / joint.sum(axis=1, keepdims=True))).reshape(shape)
        for name in names:
            table = np.einsum(counts, range(len(names)), axes[name]) + 1
            current[name] = table / table.sum(axis=-1, keepdims=True)
    return current, objective


@pytest.mark.parametrize("graph", GRAPHS)
def test_em_equals_enumeration(graph):
    X, y = discrete_rows()
    weights = np.random.default_rng(0).integers(1, 4, len(X)).astype(float)
    model = classifier(graph, weight_kind="frequency").fit(X, y, weights)
    tables, objective = enumerated_em(only_network(model), X, y, weights, 400)
    last = next(islice(em_of(model, X, y, weights).steps(), 150, None))
    assert last.objective == pytest.approx(objective, abs=1e-7)
    for network, tolerance in (last.network, 1e-7), (only_network(model), 3e-3):
        for name, (_, table) in network.parameters.plain_tables(network.structure, "y").items():
            np.testing.assert_allclose(table, tables[name], atol=tolerance)


@pytest.mark.parametrize("prior", [1.0, bnens.BDeu(), bnens.BackOff(), bnens.KnownVariance(2)])
def test_the_objective_is_the_log_posterior_and_never_falls(prior):
    X, y = mixed_rows()
    model = mixed_classifier(prior=prior).fit(X, y)
    steps = list(islice(em_of(model, X, y).steps(), 20))
    gains = np.diff([step.objective for step in steps])
    assert gains[0] > 0.01
    assert gains.min() > -1e-8
    network = steps[-1].network
    log_likelihood = network.log_joint(model.schema_.encode(X))[np.arange(len(y)), y].sum()
    penalty = sum(own.log_penalty("mean") for own in network.completed_posteriors().values())
    assert steps[-1].objective == pytest.approx(log_likelihood + penalty)


@pytest.mark.filterwarnings("ignore:The model uses no feature")
def test_gaussian_em_equals_that_of_a_multivariate_normal():
    random = np.random.default_rng(0)
    covariance = np.array([[1, 0.8, 0.5], [0.8, 2, -0.3], [0.5, -0.3, 1]])
    values = multivariate_normal([5, 0, -5], covariance).rvs(600, random)
    values[(values[:, 2] > -5) & (random.random(600) < 0.7), 0] = np.nan
    values[random.random(600) < 0.3, 1] = np.nan
    mean, scatter = np.nanmean(values, axis=0), np.eye(3)
    for _ in range(100):
        filled, extra = values.copy(), np.zeros((3, 3))
        for lacks in np.unique(np.isnan(values), axis=0):
            rows = (np.isnan(values) == lacks).all(axis=1)
            slopes = np.linalg.solve(scatter[np.ix_(~lacks, ~lacks)], scatter[np.ix_(~lacks, lacks)])
            filled[np.ix_(rows, lacks)] = mean[lacks] + (values[np.ix_(rows, ~lacks)] - mean[~lacks]) @ slopes
            left = scatter[np.ix_(lacks, lacks)] - scatter[np.ix_(lacks, ~lacks)] @ slopes
            extra[np.ix_(lacks, lacks)] += rows.sum() * left
        mean, scatter = filled.mean(axis=0), np.cov(filled.T, bias=True) + extra / 600
    flat = bnens.NormalGamma(strength=1e-9, shape=1 + 1e-9, rate=1e-9)
    model = bnens.NetworkClassifier("[y][u][v|u][w|u:v]", numeric="gaussian", prior=flat)
    model.fit(pd.DataFrame(values, columns=list("uvw")), pd.Series(np.arange(600) % 2, name="y"))
    np.testing.assert_allclose(model.network_.table("u").iloc[0], [mean[0], scatter[0, 0]], atol=2e-3)
    slopes = np.linalg.solve(scatter[:2, :2], scatter[:2, 2])
    np.testing.assert_allclose(model.network_.table("w").iloc[0, 1:3], slopes, atol=2e-3)


@pytest.mark.parametrize("is_mixed", [False, True])
def test_drawn_completions_average_to_the_expected_ones(is_mixed):
    X, y = mixed_rows() if is_mixed else discrete_rows()
    model = (mixed_classifier() if is_mixed else classifier(GRAPHS[1])).fit(X, y)
    em, network, random = em_of(model, X, y), only_network(model), np.random.default_rng(0)
    drawn = [em.drawn(network.parameters, random).completed_posteriors() for _ in range(200)]
    for name, expected in network.completed_posteriors().items():
        field = "gram" if name in "uvw" else "counts"
        samples = np.array([getattr(own[name], field) for own in drawn])
        error = np.abs(samples.mean(axis=0) - getattr(expected, field))
        assert (error <= 4.5 * samples.std(axis=0) / 200**0.5 + 0.05).all()


def test_values_that_are_missing_by_their_child_leave_no_bias():
    X, y = blank_by_child(50_000)
    for missing, expected in ("marginalize", 0.2), ("available", 0.447):
        model = bnens.ANBClassifier({"b": ["a"]}, categorical_features="all", missing=missing).fit(X, y)
        assert model.network_.table("a").iloc[0, 1] == pytest.approx(expected, abs=0.015)


def test_there_is_no_em_where_counting_is_exact():
    X, y = discrete_rows()
    only_leaves = X.assign(a=X["a"].fillna(0), b=X["b"].fillna(0))
    assert not expected_of(classifier(GRAPHS[0]).fit(only_leaves, y).counts_)
    assert not expected_of(classifier(GRAPHS[0], missing="category").fit(X, y).counts_)
    assert not expected_of(bnens.NaiveBayesClassifier().fit(X, y).counts_)
    only_leaves.loc[only_leaves["c"].first_valid_index(), "b"] = np.nan
    assert expected_of(classifier(GRAPHS[0]).fit(only_leaves, y).counts_)


def test_rows_that_are_read_again_for_each_step_give_the_same_model(monkeypatch):
    X, y = mixed_rows()
    kept = mixed_classifier().fit(X, y)
    monkeypatch.setattr(expectation, "_MOST_KEPT_BYTES", 0)
    monkeypatch.setattr(completion, "_BLOCK_VALUES", 500)
    np.testing.assert_allclose(mixed_classifier().fit(X, y).predict_proba(X), kept.predict_proba(X), atol=1e-8)


def test_rows_past_the_limit_are_named(monkeypatch):
    X, y = discrete_rows()
    monkeypatch.setattr(completion, "MOST_ENTRIES", 11)  # a, b and c together take 12 entries at first
    with pytest.warns(FittingWarning, match="rows lack so many linked values"):
        classifier(GRAPHS[2]).fit(X, y)


def test_class_weights_change_only_the_class_table():
    X, y = discrete_rows()
    plain = classifier(GRAPHS[0], weight_kind="frequency").fit(X, y)
    weighted = classifier(GRAPHS[0], weight_kind="importance")
    weighted.fit(X, y, np.where(y, 0.3, 2.5))
    np.testing.assert_allclose(weighted.network_.table("b"), plain.network_.table("b"), atol=1e-6)
    assert weighted.network_.table("y").iloc[0, 0] > 0.8


def test_unlabeled_rows_with_missing_values_never_lower_the_objective():
    X, y = discrete_rows()
    model = bnens.SemiSupervisedClassifier(classifier(GRAPHS[1]), tol=1e-7).fit(X, y.where(y.index % 2 == 0))
    assert model.n_iter_ > 5
    assert np.diff(model.objective_).min() > -1e-9


def test_the_counts_carry_what_em_expected(tmp_path):
    X, y = mixed_rows()
    model = mixed_classifier().fit(X, y)
    assert model.counts_.table("a")[:, -1].sum() == X["a"].isna().sum()
    bnens.save(model, tmp_path / "model.bnens")
    for counts in model.counts_, bnens.load(tmp_path / "model.bnens").counts_:
        with warnings.catch_warnings(action="error"):
            again = bnens.Network(model.network_.structure, counts, 1.0)
        np.testing.assert_allclose(again.predict_proba(X), model.predict_proba(X))
    doubled = bnens.Network(model.network_.structure, model.counts_ + model.counts_, prior=2.0)
    np.testing.assert_allclose(doubled.table("b"), model.network_.table("b"))


def test_naive_bayes_on_the_same_counts_is_naive_bayes():
    X, y = discrete_rows()
    naive = bnens.Network(bnens.Structure.naive(X.columns), classifier(GRAPHS[0]).fit(X, y).counts_, 1.0)
    expected = bnens.NaiveBayesClassifier(categorical_features="all").fit(X, y).predict_proba(X)
    np.testing.assert_allclose(naive.predict_proba(X), expected)


def test_other_arcs_on_the_same_counts_warn():
    X, y = discrete_rows()
    counts = classifier(GRAPHS[0]).fit(X, y).counts_
    with pytest.warns(FittingWarning, match="'a' but lack one of its parents"):
        bnens.Network(bnens.Structure({"a": ["b"]}), counts, 1.0)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_chunks_are_completed_as_they_come(is_weighted):
    X, y = blank_by_child(30_000)
    weights = np.random.default_rng(0).uniform(5, 20, len(y)) if is_weighted else np.ones(len(y))
    model = bnens.ANBClassifier({"b": ["a"]}, categorical_features="all")
    for start in range(0, len(y), 5000):
        chunk = slice(start, start + 5000)
        model.partial_fit(X[chunk], y[chunk], sample_weight=weights[chunk])
    whole = bnens.ANBClassifier({"b": ["a"]}, categorical_features="all").fit(X, y, weights)
    np.testing.assert_allclose(model.network_.table("a"), whole.network_.table("a"), atol=0.005)


def test_chunks_that_were_not_completed_warn():
    X, y = discrete_rows()
    model = classifier(GRAPHS[0], missing="available").partial_fit(X, y)
    with pytest.warns(FittingWarning, match="earlier chunks were not completed"):
        model.set_params(missing="marginalize").partial_fit(X, y)

"""The boosted forest's Gaussian members, against SciPy's densities, closed forms and simulated truths."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp
from sklearn.metrics import log_loss

import bnens
from bnens._core.data.dataset import Dataset
from bnens._core.data.rows import MemoryRows
from bnens._core.learners.boosting import gaussians
from bnens._core.learners.mixtures import clusters, learner
from bnens._core.learners.mixtures.components import Components
from bnens._core.learners.mixtures.leaf import MixtureLeaf
from bnens._core.learners.mixtures.numbers import filled
from bnens._estimators.access import fitted_model
from bnens.exceptions import ParameterError

LABELS = np.array([0, 0, 1, 2, 2, 2])


def boosted(**keywords):
    return bnens.BoostedForestClassifier(**{"n_estimators": 5, "random_state": 0} | keywords)


def leaves_of(model):
    return [node for node in fitted_model(model).walk() if isinstance(node, MixtureLeaf)]


def rings(n_rows, seed, n_numbers=4):
    """The class follows the distance from the origin in a tilted plane. Also returns its true probability."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, n_numbers))).add_prefix("x")
    plane = np.linalg.qr(np.random.default_rng(0).normal(size=(n_numbers, 2)))[0]
    truth = expit(4 * np.cos(4 * np.linalg.norm(X @ plane, axis=1)))
    return X, pd.Series(random.random(n_rows) < truth, name="y"), truth


@pytest.fixture(scope="module")
def on_rings():
    X, y, _ = rings(1500, 0)
    return boosted(max_rounds=20).fit(X, y)


@pytest.mark.parametrize("n_covariances", [1, len(LABELS)])
def test_the_density_is_scipys_whatever_is_missing_or_hidden(n_covariances):
    random = np.random.default_rng(0)
    factors = random.normal(size=(n_covariances, 4, 6))
    prior, weights = np.array([0.2, 0.3, 0.5]), np.array([1.0, 3, 7, 1, 1, 2])
    own = Components.of(LABELS, weights, random.normal(size=(6, 4)), factors @ factors.swapaxes(1, 2), prior)
    np.testing.assert_allclose(own.weights, [0.05, 0.15, 0.3, 0.125, 0.125, 0.25])
    covariances = np.broadcast_to(np.linalg.inv(own.roots.swapaxes(1, 2) @ own.roots), (6, 4, 4))
    np.testing.assert_allclose(covariances[:n_covariances], factors @ factors.swapaxes(1, 2), atol=1e-4)

    def truth(row):
        known, logs = ~np.isnan(row), np.log(own.weights)
        if known.any():
            pairs = zip(own.means, covariances, strict=True)
            logs += [stats.multivariate_normal(m[known], c[known][:, known]).logpdf(row[known]) for m, c in pairs]
        return [logsumexp(logs[label == LABELS]) for label in range(3)]

    rows = 2 * random.normal(size=(16, 4)) * np.array(list(itertools.product([1, np.nan], repeat=4)))
    np.testing.assert_allclose(own.log_joint(rows), [truth(row) for row in rows], atol=1e-9)
    for j, found in enumerate(own.log_joint_without_each(rows)):
        hidden = np.where(np.arange(4) == j, np.nan, rows)
        np.testing.assert_allclose(found, [truth(row) for row in hidden], atol=1e-9)


def test_a_member_is_a_network_whose_elimination_gives_its_scores(on_rings):
    X = rings(30, 1)[0].mask(np.random.default_rng(0).random((30, 4)) < 0.2)
    leaves = leaves_of(on_rings)
    assert {len(leaf.components.roots) == 1 for leaf in leaves} == {True, False}
    for leaf in leaves:
        (network,) = leaf.networks
        fused = leaf.components.log_joint(leaf.numbers.read(on_rings.schema_.encode(X)))
        np.testing.assert_allclose(network.scorer.log_joint(network.schema.encode(X)), fused, atol=1e-7)
        np.testing.assert_allclose(network.log_joint(network.schema.encode(X)), fused, atol=1e-12)


def test_the_mixtures_learn_a_boundary_that_bins_miss(on_rings):
    X, y, truth = rings(5000, 1)
    on_bins = boosted(max_rounds=20, families=["discrete", "linear"]).fit(*rings(1500, 0)[:2])
    loss, without = (log_loss(y, model.predict_proba(X)) - log_loss(y, truth) for model in (on_rings, on_bins))
    assert loss < 0.6 * without
    assert on_rings.family_weights_.idxmax() == "mixture"
    assert not leaves_of(on_bins) and on_bins.family_weights_["mixture"] == 0
    assert on_rings.held_out_log_loss_ > log_loss(y, on_rings.predict_proba(X)) - 0.02


def test_one_normal_finds_the_true_probabilities_despite_missing_values():
    random = np.random.default_rng(0)
    y = random.integers(2, size=9000)
    normals = [
        stats.multivariate_normal(cov=0.15 * np.eye(3) + 0.85 * np.outer(own, own)) for own in ([1, 1, 1], [1, -1, 1])
    ]
    X = np.where(y[:, None], *(own.rvs(len(y), random) for own in normals[::-1]))
    truth = expit(normals[1].logpdf(X[4000:]) - normals[0].logpdf(X[4000:]))
    for share in (0, 0.2):
        with_gaps = np.where(random.random((4000, 3)) < share, np.nan, X[:4000])
        model = boosted(families="gaussian", max_rounds=0).fit(with_gaps, y[:4000])
        assert np.abs(model.predict_proba(X[4000:])[:, 1] - truth).mean() < 0.02


def test_a_kind_that_does_not_help_is_given_up_early_and_changes_nothing(monkeypatch):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(2000, 3))).add_prefix("x").assign(word=random.choice(list("abc"), 2000))
    y, folds_fitted, fit = random.random(2000) < np.where(X["word"] == "a", 0.8, 0.2), [], gaussians.Gaussians._fit
    monkeypatch.setattr(gaussians.Gaussians, "_fit", lambda *given: folds_fitted.append(given[1]) or fit(*given))
    model, without = boosted().fit(X, y), boosted(families=["discrete", "linear"]).fit(X, y)
    assert not leaves_of(model) and len(folds_fitted) < 5 * len(gaussians.KINDS) - 5
    np.testing.assert_array_equal(model.predict_proba(X), without.predict_proba(X))


@pytest.mark.parametrize("card", ["gaussian_mixture", "linear"])
@pytest.mark.filterwarnings("ignore:The model uses no feature")
def test_a_family_alone_reads_categories_and_stays_near_the_prior_on_noise(card):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(3300, 30))).add_prefix("x").assign(word=random.choice(list("abc"), 3300))
    for truth in (np.full(3300, 0.3), np.where(X["word"] == "a", 0.9, 0.1)):
        y = random.random(3300) < truth
        rows = X if np.ptp(truth) == 0 else X.iloc[:, -3:]
        model = bnens.from_card(card).set_params(random_state=0).fit(rows[:300], y[:300])
        assert log_loss(y[300:], model.predict_proba(rows[300:])) < log_loss(y[300:], truth[300:]) + 0.03


@pytest.mark.parametrize("n_rows", [3, 5, 6, 100])
def test_small_groups_are_of_three_to_five_neighbors(n_rows):
    places = np.minimum(np.arange(n_rows) // 3, n_rows // 3 - 1)
    order = np.random.default_rng(0).permutation(n_rows // 3 * 3)
    assert set(np.bincount(clusters.small_groups(np.zeros((n_rows, 2))))) <= {3, 4, 5}
    groups = clusters.small_groups(np.column_stack([100.0 * places[order], order % 3]))
    assert (pd.crosstab(groups, places[order]).max(axis=1) == 3).all()


@pytest.mark.parametrize(("n_rare", "has_mean", "has_covariance"), [(2, 0, 0), (3, 1, 0), (4, 1, 0), (5, 1, 1)])
def test_no_state_stands_for_too_few_rows(n_rare, has_mean, has_covariance):
    X, y, _ = rings(300, 0)
    X[:n_rare] += 5
    y = y.astype(int).mask(np.arange(300) < n_rare, 2)
    sample = sample_of(X, y)
    for fit, is_kept in (
        (learner.fine_mixture, has_mean),
        (learner.mixture, has_covariance),
        (learner.one_normal, has_covariance),
    ):
        own = fit(sample, 0.0, np.random.default_rng(0)).leaf.components
        assert own.means[own.labels == 2].any() == bool(is_kept)
        rows_of_state = own.weights / sample.prior[own.labels] * np.bincount(y)[own.labels]
        assert rows_of_state[own.labels < 2].min() > (2.999 if fit is learner.fine_mixture else 4.999)


def sample_of(X, y, n_rows=None):
    model = boosted()
    schema, _, rows = model._prepare(Dataset.of(X, y))
    batch = rows.gather()
    numbers = gaussians.Numbers.of(schema, batch, ())
    prior = np.bincount(batch.labels) / len(batch)
    sample = learner.Sample.of(schema, prior, numbers, batch.take(slice(n_rows)), np.random.default_rng(0))
    return sample if n_rows is None else (sample, batch)


def test_moments_are_summed_over_all_the_rows():
    X, y, _ = rings(2000, 0)
    sample, batch = sample_of(X, y, 200)
    member = learner.one_normal(sample, 0.0, np.random.default_rng(0))
    (leaf,) = learner.on_all_rows([member], sample, MemoryRows.of(batch))
    values = pd.DataFrame(sample.numbers.read(batch.encoded)).groupby(batch.labels)
    np.testing.assert_allclose(leaf.components.means, values.mean(), atol=1e-6)
    assert np.abs(member.leaf.components.means - values.mean().to_numpy()).max() > 0.03
    roots = leaf.components.roots
    np.testing.assert_allclose(np.linalg.inv(roots.swapaxes(1, 2) @ roots).reshape(-1, 4), values.cov(), atol=0.01)


def test_filled_values_keep_the_covariance():
    random = np.random.default_rng(0)
    covariance, labels = np.array([[1, 0.8], [0.8, 1]]), random.integers(2, size=20_000)
    values = random.multivariate_normal([0, 0], covariance, len(labels)) + labels[:, None]
    found = filled(np.where(random.random(values.shape) < 0.2, np.nan, values), labels, random)
    np.testing.assert_allclose(np.cov((found - labels[:, None]).T), covariance, atol=0.04)


def test_the_metric_finds_the_direction_that_matters():
    values = np.random.default_rng(0).normal(size=(800, 4))
    labels = np.sin(2 * (values[:, 0] - values[:, 1])) > 0
    metric = clusters.learn_metric(values, labels, np.ones(4), np.random.default_rng(0))
    assert abs(np.linalg.svd(metric)[0][:, 0] @ [1, -1, 0, 0]) > 0.98 * np.sqrt(2)


def test_a_monotone_feature_is_in_no_gaussian_member():
    X, y, _ = rings(600, 0, 3)
    model = boosted(max_rounds=10, monotone={"up": 1}).fit(
        X.assign(up=y + np.random.default_rng(0).normal(size=600)), y
    )
    assert leaves_of(model) and not any("up" in leaf.used_features for leaf in leaves_of(model))


@pytest.mark.parametrize("families", [[], "words", ["linear", "gausian"], None])
def test_families_that_are_not_known_are_refused(families):
    with pytest.raises(ParameterError, match="families"):
        boosted(families=families).fit(*rings(50, 0)[:2])

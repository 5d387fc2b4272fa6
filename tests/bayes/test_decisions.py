import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnens
from bnens import ADEClassifier, SubspaceADEClassifier, bayes, plots
from bnens._core.families.categorical.triples import interaction_of_tables
from bnens._core.families.gaussian.triples import interaction_of_groups
from bnens._core.families.registry import family_over, triple_interaction
from bnens._estimators.access import fitted_model
from bnens.exceptions import ParameterError
from tests.helpers import discrete_table, mixed_table


def independent_columns(n_rows, n_levels, n_gaussians=0):
    random = np.random.default_rng(0)
    levels = random.integers(n_levels, size=(n_rows, 12 - n_gaussians))
    numbers = random.normal(size=(n_rows, n_gaussians))
    X = pd.DataFrame(levels).astype(str).add_prefix("d").join(pd.DataFrame(numbers).add_prefix("x"))
    return X, random.integers(2, size=n_rows)


def only_row(X, y, **fit):
    return bayes.decision_posterior(ADEClassifier(numeric="gaussian").fit(X, y, **fit)).iloc[0]


@pytest.mark.parametrize(
    ("n_rows", "n_levels", "n_gaussians"),
    [(30, 2, 0), (30, 8, 0), (200, 4, 0), (20_000, 2, 0), (20_000, 4, 0), (40, 4, 6), (3000, 3, 6), (100, 2, 12)],
)
def test_few_signs_of_independent_columns_are_clear(n_rows, n_levels, n_gaussians):
    X, y = independent_columns(n_rows, n_levels, n_gaussians)
    model = SubspaceADEClassifier(numeric="gaussian", random_state=0).fit(X, y)
    assert bayes.decision_posterior(model, draws=200)["clear"].mean() < 0.1


def test_weights_and_missing_cells_make_no_signs_clear():
    X, y = independent_columns(600, 3)
    random = np.random.default_rng(1)
    X = X.mask(random.random(X.shape) < 0.2)
    model = SubspaceADEClassifier(random_state=0).fit(X, y, sample_weight=random.lognormal(size=600))
    assert bayes.decision_posterior(model, draws=200)["clear"].mean() < 0.1


def test_every_sign_of_xor_is_clear():
    random = np.random.default_rng(0)
    a, b, y = random.integers(2, size=(3, 100))
    X = pd.DataFrame({"a": a, "b": b, "c": a ^ b}).astype(str)
    signs = bayes.decision_posterior(SubspaceADEClassifier(5, random_state=0).fit(X, y))
    assert list(signs) == ["features", "interaction_information", "lower", "upper", "chance", "clear", "p_collider"]
    assert signs["clear"].all()
    assert (signs["lower"] > 0.7).all()
    assert (signs["p_collider"] > 0.999).all()


def test_copies_are_clear_only_if_all_three_are():
    X, y = independent_columns(300, 4)
    assert only_row(X[["d0"]].assign(b=X["d0"], c=X["d0"]), y)["clear"]
    pairs = [only_row(X[["d0", other]].assign(copy=X["d0"]), y) for other in X.columns[1:]]
    assert all(row["interaction_information"] < 0 for row in pairs)
    assert sum(row["clear"] for row in pairs) <= 1


def test_a_sign_is_not_clear_where_synergy_and_redundancy_cancel():
    X = pd.DataFrame(itertools.product("ab", repeat=3), columns=["a", "b", "c"])
    model = ADEClassifier(weight_kind="frequency").fit(
        X, np.arange(8) % 2, sample_weight=[100, 10, 10, 20, 10, 20, 20, 20]
    )
    row = bayes.decision_posterior(model).iloc[0]
    assert not row["chance"][0] <= row["interaction_information"] <= row["chance"][1]
    assert row["lower"] < 0 < row["upper"]
    assert not row["clear"]


@pytest.mark.parametrize("n_rows", [5000, 10**9])
def test_chance_is_chi_square_in_a_large_table(n_rows):
    X = pd.DataFrame(itertools.product("abc", repeat=3), columns=["a", "b", "c"])
    weights = np.full(27, n_rows // 27)
    model = ADEClassifier(weight_kind="frequency").fit(X, np.arange(27) % 2, sample_weight=weights)
    _, highest = bayes.decision_posterior(model, draws=3000)["chance"][0]
    assert highest == pytest.approx(stats.chi2.ppf(0.975, 8) / (2 * weights.sum() * math.log(2)), rel=0.08)


def dependent_triple(n_gaussians, random, n_rows=1500):
    a, b, noise = random.normal(size=(3, n_rows))
    X = pd.DataFrame({"a": a, "b": b, "c": a + b + noise})
    for name in X.columns[: 3 - n_gaussians]:
        X[name] = np.where(X[name] > 0, "high", "low")
    return X, random.integers(2, size=n_rows)


@pytest.mark.parametrize("n_gaussians", range(4))
def test_the_interval_is_as_wide_as_estimates_vary(n_gaussians):
    random = np.random.default_rng(0)
    models = [ADEClassifier(numeric="gaussian").fit(*dependent_triple(n_gaussians, random)) for _ in range(40)]
    estimates = [model.decisions_["interaction_information"][0] for model in models]
    rows = pd.concat([bayes.decision_posterior(model, draws=200) for model in models[:10]])
    assert (rows["upper"] - rows["lower"]).mean() == pytest.approx(2 * 1.96 * np.std(estimates), rel=0.35)
    assert ((rows["lower"] < np.mean(estimates)) & (np.mean(estimates) < rows["upper"])).sum() >= 8
    assert rows["clear"].all()


@pytest.mark.parametrize("n_gaussians", range(4))
def test_draws_are_measured_as_the_learner_measures(n_gaussians):
    random = np.random.default_rng(0)
    X, y = dependent_triple(n_gaussians, random, 30)
    counts = fitted_model(ADEClassifier(numeric="gaussian").fit(X.mask(random.random(X.shape) < 0.1), y)).counts
    triple = family_over(counts.schema, ("c", "a", "b")).triple(counts, ("c", "a", "b"))
    measured = interaction_of_groups(triple.groups) if n_gaussians else interaction_of_tables(triple.table[None])
    assert measured[0] == pytest.approx(triple_interaction(counts, ("c", "a", "b")))


def test_p_collider_equals_the_product_of_sequential_predictions():
    X, y = discrete_table(0, n_features=3)
    rows = X.assign(y=np.asarray(y)).dropna()

    def gain(child, *parents):
        strength, total = X[child].nunique(), 0.0
        for (label, *_), values in rows.groupby(["y", *parents], observed=True)[child]:
            margin = rows.loc[rows["y"] == label, child].value_counts(normalize=True)
            for seen, value in enumerate(values):
                predicted = ((values.iloc[:seen] == value).sum() + strength * margin[value]) / (seen + strength)
                total += np.log(predicted / margin[value])
        return total

    forks = [sum(gain(other, hub) for other in X.columns.drop(hub)) for hub in X]
    colliders = [gain(hub, *X.columns.drop(hub)) for hub in X]
    single_arcs = [gain(*pair) for pair in itertools.permutations(X, 2)]
    factors = [np.exp(gains).mean() for gains in (colliders, forks, single_arcs, [0])]
    assert only_row(X, y)["p_collider"] == pytest.approx(factors[0] / np.dot(factors, [1, 1, 2, 4]))


@pytest.mark.parametrize(("n_rows", "n_levels", "n_gaussians"), [(200, 5, 0), (200, 20, 0), (5000, 3, 0), (200, 5, 6)])
def test_no_collider_is_claimed_on_noise(n_rows, n_levels, n_gaussians):
    X, y = independent_columns(n_rows, n_levels, n_gaussians)
    model = SubspaceADEClassifier(numeric="gaussian", random_state=0).fit(X, y)
    p_collider = bayes.decision_posterior(model, draws=2)["p_collider"]
    assert p_collider.mean() < (0.25 if n_levels == 20 else 0.1)  # 800 contexts on 200 rows leave the prior's 1 in 5
    assert p_collider.max() < 0.9


@pytest.mark.parametrize(("shape", "expected"), [("collider", 1), ("fork", 0), ("one arc", 0)])
@pytest.mark.parametrize("is_discrete", [True, False])
def test_p_collider_finds_the_true_graph(shape, expected, is_discrete):
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, 1500))
    X = pd.DataFrame({"collider": [a, b, a + b + c], "fork": [a, a + b, a + c], "one arc": [a, a + b, c]}[shape]).T
    X = np.sign(X).astype(str) if is_discrete else X
    assert only_row(X, random.integers(2, size=1500))["p_collider"] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("selection", ["interaction", "conditional", "evidence", "fork", "collider", "accuracy"])
def test_a_loaded_model_repeats_the_figures_whatever_its_rule(selection, tmp_path):
    X, y = mixed_table(0)
    numeric = "quantile" if selection == "accuracy" else "gaussian"
    model = SubspaceADEClassifier(6, subspace_size=4, numeric=numeric, random_state=0)
    expected = bayes.decision_posterior(model.fit(X, y), draws=50)
    bnens.save(model.set_params(selection=selection).fit(X, y), tmp_path / "model")
    pd.testing.assert_frame_equal(bayes.decision_posterior(bnens.load(tmp_path / "model"), draws=50), expected)
    assert np.isfinite(expected[["lower", "upper", "p_collider"]]).all(axis=None)


def test_a_pruned_model_has_the_rows_of_the_members_that_it_kept(tmp_path):
    model = bnens.PrunedEnsembleClassifier(SubspaceADEClassifier(8), 3, random_state=0).fit(*discrete_table(0))
    bnens.save(model, tmp_path / "model")
    kept = bayes.decision_posterior(model.ensemble_).loc[model.kept_]
    assert bayes.decision_posterior(bnens.load(tmp_path / "model")).to_numpy().tolist() == kept.to_numpy().tolist()


@pytest.mark.parametrize("third", [{}, {"c": "same"}, {"c": 1.5}, {"c": np.nan}])
@pytest.mark.parametrize("n_gaussians", [0, 2, 3])
def test_no_sign_is_clear_without_a_third_feature_that_varies(third, n_gaussians):
    X, y = dependent_triple(n_gaussians, np.random.default_rng(0))
    row = only_row(X[["a", "b"]].assign(**third), y)
    assert not row["clear"]
    assert [row["lower"], row["upper"], *row["chance"]] == pytest.approx([0] * 4, abs=1e-9)


def test_what_it_cannot_take_is_refused_by_name():
    X, y = discrete_table(0)
    with pytest.raises(ParameterError, match="TANClassifier makes no sign decisions"):
        bayes.decision_posterior(bnens.TANClassifier().fit(X, y))
    with pytest.raises(ParameterError, match="fewer draws"):
        bayes.decision_posterior(ADEClassifier().fit(X, y), draws=10**9)


def test_the_plot_shows_the_same_figures():
    model = SubspaceADEClassifier(6, random_state=0).fit(*discrete_table(0))
    signs = bayes.decision_posterior(model).sort_values("interaction_information", ascending=False).iloc[[0, -1]]
    ax = plots.plot_decisions(model, max_members=2)
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], signs[["lower", "upper"]])
    np.testing.assert_allclose([bar.get_bbox().intervalx for bar in ax.patches], signs["chance"].tolist())

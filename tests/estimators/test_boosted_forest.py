"""What the boosted forest promises its users."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import bnens
from bnens import BoostedForestClassifier, bayes
from bnens._core.learners.boosting import learner, rounds
from bnens.exceptions import DataError, FittingWarning, ParameterError
from bnens.scale import _survey, fit_files
from tests.helpers import mixed_table, write_parts


def boosted(*arguments, **keywords):
    return BoostedForestClassifier(*arguments, random_state=0, **keywords)


def loss_of(model, X, y):
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


def wavy(n_rows, seed):
    """The true probability is neither monotone nor additive."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["up", "down", "other"])
    X["word"] = random.choice(list("abc"), n_rows)
    odds = X["up"] + np.sin(4 * X["up"]) - X["down"] + X["up"] * X["down"] + (X["word"] == "a") * X["other"] * X["up"]
    return X, pd.Series(random.random(n_rows) < expit(odds), name="y")


def test_it_beats_the_forest_and_its_held_out_figures_are_honest():
    (X, y), test = wavy(3000, 0), wavy(20_000, 1)
    model = boosted().fit(X, y)
    assert loss_of(model, *test) < loss_of(bnens.BayesForestClassifier(random_state=0).fit(X, y), *test)
    assert model.held_out_log_loss_ == pytest.approx(loss_of(model, *test), abs=0.025)
    assert model.held_out_log_loss_ > loss_of(model, X, y) + 0.02
    assert model.held_out_error_ == pytest.approx(1 - model.score(*test), abs=0.025)


@pytest.mark.parametrize("n_rows", [100, 2000])
@pytest.mark.filterwarnings("ignore:The model uses no feature")
def test_on_noise_it_stays_near_the_class_prior(n_rows):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n_rows + 3000, 10))).assign(town=random.integers(50, size=n_rows + 3000))
    X, y = X.rename(columns=str).astype({"town": "category"}), random.random(len(X)) < 0.3
    model = boosted().fit(X[:n_rows], y[:n_rows])
    of_the_prior = log_loss(y[n_rows:], np.full(3000, y[:n_rows].mean()))
    assert loss_of(model, X[n_rows:], y[n_rows:]) < 1.02 * of_the_prior


def test_a_category_of_thousands_of_levels_is_learned():
    random = np.random.default_rng(0)
    shops, effects = random.integers(2000, size=40_000), random.normal(0, 1.5, 2000)
    X, y = pd.DataFrame({"shop": shops.astype(str)}), random.random(len(shops)) < expit(effects[shops])
    best = log_loss(y[30_000:], expit(effects[shops[30_000:]]))
    for n_estimators in (0, 5):
        assert loss_of(boosted(n_estimators).fit(X[:30_000], y[:30_000]), X[30_000:], y[30_000:]) < best + 0.04


def test_importances_and_explanations_find_the_features_that_matter():
    X, y = wavy(1500, 0)
    X["noise"] = np.random.default_rng(5).normal(size=len(X))
    model = boosted(5).fit(X, y)
    importances = pd.Series(model.feature_importances_, X.columns)
    assert importances.sum() == pytest.approx(1)
    assert importances["noise"] < 0.25 * importances[["up", "down"]].min()
    weights = bnens.explain(model, X[:200]).abs().mean()
    assert weights["noise"] < 0.25 * weights[["up", "down"]].min()


@pytest.mark.filterwarnings("ignore::bnens.exceptions.UnseenCategoryWarning")
def test_monotone_holds_for_every_row():
    X, y = wavy(3000, 0)
    X.loc[::17, "up"] = np.nan
    rows = wavy(60, 1)[0]
    rows.loc[::4, "word"], rows.loc[::5, "other"] = "unseen", np.nan
    grid = np.linspace(-4, 4, 300)

    def slopes(model, name):
        varied = rows.loc[rows.index.repeat(len(grid))].assign(**{name: np.tile(grid, len(rows))})
        return np.diff(model.predict_proba(varied)[:, 1].reshape(len(rows), -1))

    model = boosted(5, monotone={"up": 1, "down": -1}).fit(X, y)
    assert slopes(model, "up").min() >= -1e-12
    assert slopes(model, "down").max() <= 1e-12
    assert slopes(model, "up").sum(axis=1).mean() > 0.3
    assert slopes(boosted(5).fit(X, y), "up").min() < -0.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"monotone": {"word": 1}}, "'word', which is a category"),
        ({"monotone": {"n0": 1}}, "needs two classes"),
        ({"monotone": {"n0": 2}}, "Use 1, -1"),
        ({"monotone": ["n0"]}, "must map columns"),
        ({"n_estimators": 3}, "at least 5"),
        ({"max_rounds": -1}, "max_rounds"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    with pytest.raises(ParameterError, match=message):
        boosted(**arguments).fit(*mixed_table(0))


def test_intervals_and_posteriors_are_refused_by_name():
    X, y = mixed_table(0)
    model = boosted(5).fit(X, y)
    for ask in (
        lambda: bayes.predict_interval(model, X, fixed_structure=True),
        lambda: bayes.sample_posterior(model, X, y),
    ):
        with pytest.raises(ParameterError, match="fitted to the class"):
            ask()


def test_class_weights_only_move_the_odds_and_are_saved(tmp_path):
    X, y = wavy(500, 0)
    plain, weighted = boosted(5).fit(X, y), boosted(5).fit(X, y, np.where(y, 8.0, 1.0))
    bnens.save(weighted, tmp_path / "model")
    for model in (weighted, bnens.load(tmp_path / "model")):
        shifts = np.diff(model.predict_log_proba(X)) - np.diff(plain.predict_log_proba(X))
        np.testing.assert_allclose(shifts, np.log(8), atol=1e-9)
        assert model.held_out_log_loss_ == weighted.held_out_log_loss_


def test_a_table_of_frequencies_gives_its_proportions():
    X = pd.DataFrame({"a": list("uuuuvvvv"), "b": list("uuvvuuvv")})
    y, counts = [0, 1] * 4, [900, 100, 300, 700, 200, 800, 600, 400]
    model = boosted(weight_kind="frequency").fit(X, y, counts)
    np.testing.assert_allclose(model.predict_proba(X[::2])[:, 1], [0.1, 0.7, 0.8, 0.4], atol=0.02)


def clusters():
    X, y = make_classification(30_000, 8, n_informative=6, n_classes=3, n_clusters_per_class=3, random_state=0)
    frame = pd.DataFrame(X).rename(columns=str).assign(y=y)
    return frame[:24_000], (frame[24_000:].drop(columns="y"), y[24_000:])


def test_rows_past_the_bound_on_scores_refine_the_tables(monkeypatch):
    frame, test = clusters()
    X, y = frame.drop(columns="y"), frame["y"]
    monkeypatch.setattr(learner, "MOST_SCORES", 3 * 1500)
    assert loss_of(boosted(5).fit(X, y), *test) < 0.95 * loss_of(boosted(5).fit(X[:1500], y[:1500]), *test)


def test_too_many_rows_for_its_classes_are_refused_by_a_stated_limit(monkeypatch):
    monkeypatch.setattr(learner, "MOST_SCORES", 3 * 119)
    X, y = mixed_table(0, 120)
    assert boosted(5).fit(X[:119], y[:119]).score(X, y) > 0.8
    with pytest.raises(DataError, match="With 3 classes the boosted forest takes at most 119 rows"):
        boosted(5).fit(X, y)


@pytest.mark.parametrize("n_estimators", [0, 5])
def test_from_files_the_rows_past_the_sample_lower_the_loss(n_estimators, monkeypatch, tmp_path):
    monkeypatch.setattr(_survey, "_SAMPLE_ROWS", 2000)
    frame, test = clusters()
    folder = write_parts(frame, tmp_path / "parts", "parquet")
    refined = fit_files(boosted(n_estimators), folder, target="y")
    monkeypatch.setattr(learner, "refine", lambda member, *_: member)
    assert loss_of(refined, *test) < 0.93 * loss_of(fit_files(boosted(n_estimators), folder, target="y"), *test)


def test_it_says_when_it_was_cut_short():
    with pytest.warns(FittingWarning, match="still falling after 3 rounds"):
        assert boosted(0, max_rounds=3).fit(*mixed_table(0)).n_rounds_ == 3


def test_the_command_line_reports_the_held_out_figures(run):
    fitted = run("fit", "sample:wine", "--target", "class", "--model", "boosted_forest", "-o", "model").out
    model = bnens.load("model")
    sentence = f"its error is {model.held_out_error_:.1%} and its log loss {model.held_out_log_loss_:.3f}"
    assert sentence in fitted
    assert sentence in run("inspect", "model").out


def test_its_members_are_its_counted_networks_its_gaussian_ones_and_its_tables():
    X, y = mixed_table(0, n_rows=400)
    model = bnens.BoostedForestClassifier(5, random_state=0).fit(X, y)
    outputs = bnens.members.member_probabilities(model, X)
    *blends, _ = model._fitted.child.children
    sizes = [len(blend.children) for blend in blends]
    assert sizes[0] == 5
    assert outputs.shape == (400, sum(sizes) + 1, 3)
    for position, network in enumerate(model.networks_[: sum(sizes)]):
        np.testing.assert_allclose(outputs[:, position], network.predict_proba(X), atol=1e-12)
    *of_blends, tables = np.split(outputs, np.cumsum(sizes), axis=1)
    product = tables[:, 0]
    for blend, members in zip(blends, of_blends, strict=True):
        (of_mean, of_logs), bounded = blend.weights, np.maximum(members, blend.floor)
        product = product * bounded.mean(axis=1) ** of_mean * np.exp(np.log(bounded).mean(axis=1)) ** of_logs
    np.testing.assert_allclose(model.predict_proba(X), product / product.sum(axis=1, keepdims=True), atol=1e-12)


def test_pruning_it_stacks_the_members_that_are_kept():
    X, y = mixed_table(0, n_rows=600)
    pruned = bnens.PrunedEnsembleClassifier(bnens.BoostedForestClassifier(5), 3, random_state=0).fit(X[:400], y[:400])
    assert (len(pruned.kept_), pruned.combiner_.name) == (3, "stacked")
    assert pruned.score(X[400:], y[400:]) > pruned.ensemble_.score(X[400:], y[400:]) - 0.05


@pytest.mark.parametrize("search_rows", [300, 1500])
def test_threads_that_share_the_rounds_of_one_fold_give_the_same_model(monkeypatch, search_rows):
    X, y = wavy(3000, 0)[:2]
    monkeypatch.setattr(rounds, "_FULL_ROWS", 700)
    monkeypatch.setattr(rounds, "_SEARCH_ROWS", search_rows)
    in_one_block = boosted(0).fit(X, y)
    monkeypatch.setattr(rounds, "_BLOCK_SCORES", 400)
    alone, together = (boosted(0, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert alone.n_rounds_ > 0
    np.testing.assert_array_equal(together.predict_proba(X), alone.predict_proba(X))
    assert loss_of(alone, X, y) == pytest.approx(loss_of(in_one_block, X, y), rel=0.01)

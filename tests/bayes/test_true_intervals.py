"""The default intervals, which allow for cuts, structure and bias, against known probabilities."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.tree import DecisionTreeClassifier

import bnens
from bnens import bayes
from bnens.exceptions import FittingWarning, IntervalWarning, ParameterError


def logistic(n_rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 6)), columns=list("abcdef"))
    p = expit(X @ [0.9, -0.9, 0.5, 0.5, 0.3, 0.0]).to_numpy()
    return X, (random.random(n_rows) < p).astype(int), p


def naive(n_rows, random, interaction=0.0):
    """Rows from naive Bayes with random tables, and the true probabilities. An interaction makes it too simple."""
    tables = random.dirichlet([3] * 3, (4, 2))
    states = np.indices((3,) * 4).reshape(4, -1)
    joint = np.prod([table[:, own] for table, own in zip(tables, states, strict=True)], axis=0)
    joint[1] *= np.exp(interaction * (states[0] == states[1]))
    y, cells = np.divmod(random.choice(joint.size, n_rows, p=joint.ravel() / joint.sum()), joint.shape[1])
    return pd.DataFrame(states.T[cells], columns=list("abcd")).astype(str), y, (joint[1] / joint.sum(axis=0))[cells]


def coverage(interval, p):
    return ((interval.lower[:, 1] <= p) & (p <= interval.upper[:, 1])).mean()


def width(interval):
    return (interval.upper - interval.lower).mean()


@pytest.fixture(scope="module")
def smooth():
    X, y, p = logistic(3600, 0)
    train = X[:3000], y[:3000]
    return train, X[3000:], p[3000:], bnens.BoostedForestClassifier(random_state=0).fit(*train)


def test_the_saved_boosted_forest_covers_at_each_level(tmp_path):
    covered = []
    for seed in range(6):  # the rows of one table err together
        X, y, p = naive(1300, np.random.default_rng(seed), interaction=1.0)
        bnens.save(bnens.BoostedForestClassifier(random_state=0).fit(X[:1000], y[:1000]), tmp_path / "model.bnens")
        saved = bnens.load(tmp_path / "model.bnens")
        covered.append([coverage(bayes.predict_interval(saved, X[1000:], prob=own), p[1000:]) for own in (0.5, 0.9)])
    half, most = np.mean(covered, axis=0)
    assert 0.4 < half < 0.7
    assert 0.84 < most < 0.98


def test_a_model_that_finds_no_weak_signal_still_covers_it():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 20)))
    p = expit(0.1 * X.sum(axis=1)).to_numpy()
    with pytest.warns(FittingWarning, match="uses no feature"):
        model = bnens.BoostedForestClassifier(random_state=0).fit(X, (random.random(300) < p).astype(int))
    assert coverage(bayes.predict_interval(model, X), p) > 0.84


@pytest.mark.parametrize("card", ["tan", "forest", "scorecard", "linear", "gaussian_mixture"])
def test_other_models_cover_with_their_rows(smooth, card):
    train, new, p, _ = smooth
    model = bnens.from_card(card).fit(*train)
    interval = bayes.predict_interval(model, new, train=train, random_state=0)
    assert coverage(interval, p) > 0.84
    assert (interval.lower <= model.predict_proba(new)).all()
    assert (interval.upper >= model.predict_proba(new)).all()


@pytest.mark.parametrize("model", [bnens.from_card("irsade"), DecisionTreeClassifier(max_depth=1)])
def test_a_model_that_is_too_simple_is_not_narrow(smooth, model):
    train, new, p, boosted = smooth
    interval = bayes.predict_interval(model.fit(*train), new, train=train, random_state=0)
    assert coverage(interval, p) > 0.84
    assert width(interval) > 1.25 * width(bayes.predict_interval(boosted, new))


def test_one_network_without_its_rows_allows_for_its_bins(smooth):
    train, new, p, _ = smooth
    model = bnens.TANClassifier().fit(*train)
    with pytest.warns(IntervalWarning, match="`train`"):
        assert coverage(bayes.predict_interval(model, new, draws=200, random_state=0), p) > 0.78
    assert coverage(bayes.predict_interval(model, new, fixed_structure=True, draws=200, random_state=0), p) < 0.5


@pytest.mark.parametrize(
    "options", [{"families": "linear", "max_rounds": 0}, {"n_estimators": 0}, {"monotone": {"a": 1}}]
)
def test_a_boosted_forest_that_was_held_back_needs_its_rows(options):
    X, y, _ = logistic(200, 1)
    with pytest.raises(ParameterError, match="needs its training rows"):
        bayes.predict_interval(bnens.BoostedForestClassifier(**options).fit(X, y), X)


@pytest.mark.parametrize(("interaction", "is_confirmed"), [(0.0, True), (1.5, False)])
def test_the_rows_confirm_or_refute_a_given_structure(interaction, is_confirmed):
    X, y, p = naive(2300, np.random.default_rng(0), interaction)
    train, model = (X[:2000], y[:2000]), bnens.NaiveBayesClassifier().fit(X[:2000], y[:2000])
    default = bayes.predict_interval(model, X[2000:], train=train, random_state=0)
    posterior = bayes.predict_interval(model, X[2000:], fixed_structure=True, random_state=0)
    assert (width(default) < 1.05 * width(posterior)) == is_confirmed
    assert is_confirmed or coverage(default, p[2000:]) > 0.78 > coverage(posterior, p[2000:])


def test_coverage_where_the_model_is_the_truth():
    random, covered = np.random.default_rng(1), []
    for _ in range(60):
        X, y, p = naive(800, random)
        model = bnens.NaiveBayesClassifier().fit(X[:600], y[:600])
        interval = bayes.predict_interval(model, X[600:], train=(X[:600], y[:600]), draws=400, random_state=0)
        covered.append(coverage(interval, p[600:]))
    assert 0.87 < np.mean(covered) < 0.93


def test_class_weights_and_priors_move_the_ends_with_the_truth(smooth):
    (X, y), new, p, _ = smooth
    weighted = bnens.BoostedForestClassifier(random_state=0).fit(X, y, np.where(y == 1, 5.5, 1.0))
    assert coverage(bayes.predict_interval(weighted, new), expit(logit(p) + np.log(5.5))) > 0.84
    for card in ("boosted_forest", "tan"):
        shifted = bnens.DecisionClassifier(card, class_prior={0: 0.9, 1: 0.1}).fit(X, y)
        interval = bayes.predict_interval(shifted, new, train=(X, y), random_state=0)
        assert coverage(interval, expit(logit(p) + logit(0.1) - logit(y.mean()))) > 0.84


def test_a_rare_level_is_less_sure_than_a_common_one():
    random = np.random.default_rng(0)
    level = random.choice(3, 2000, p=[0.5, 0.495, 0.005])
    y = (random.random(2000) < np.array([0.2, 0.7, 0.5])[level]).astype(int)
    model = bnens.BoostedForestClassifier(random_state=0).fit(pd.DataFrame({"a": level.astype(str)}), y)
    lower, upper = bayes.predict_interval(model, pd.DataFrame({"a": ["1", "2"]}))
    common, rare = (upper - lower)[:, 1]
    assert common < 0.15 < 0.4 < rare


def test_copies_and_groups_are_no_new_evidence():
    X, y, _ = logistic(300, 2)
    plain = width(bayes.predict_interval(bnens.BoostedForestClassifier(random_state=0).fit(X, y), X))
    rows = np.repeat(np.arange(300), 8)
    visits = X.iloc[rows] + np.random.default_rng(0).normal(0, 0.01, (2400, 6))
    for train in [(X.iloc[rows], y[rows]), (visits, y[rows], None, rows)]:
        model = bnens.TANClassifier().fit(*train[:2])
        assert width(bayes.predict_interval(model, X, train=train, random_state=0)) > 0.8 * plain


def test_the_effects_of_levels_cover_the_true_ones():
    random, covered = np.random.default_rng(0), []
    for _ in range(4):
        codes, logs = random.integers(8, size=(2, 1500)), random.normal(0, 0.6, (2, 8))
        grid = logs[0][:, None] + logs[1]
        y = (random.random(1500) < expit(grid[*codes])).astype(int)
        X = pd.DataFrame(codes.T, columns=["a", "b"]).astype(str)
        table = bnens.effects(bnens.BoostedForestClassifier(random_state=0).fit(X, y), X, "a", label=1)
        first = logit(expit(grid).mean(axis=1, keepdims=True)) - logit(expit(grid).mean())
        evidence = (first + grid - logit(expit(grid).mean(axis=0))) / 2
        truth = np.exp(pd.Series(evidence[*codes]).groupby(X["a"]).mean()[table["value"]].to_numpy())
        covered += ((table["lower"] <= truth) & (truth <= table["upper"])).tolist()
        assert (table["upper"] / table["lower"] < 3).all()
    assert np.mean(covered) > 0.8


def test_the_command_line_gives_the_same_intervals(run, smooth):
    (X, y), new, _, model = smooth
    bnens.save(model, "boosted.bnens")
    bnens.save(tan := bnens.TANClassifier().fit(X, y), "tan.bnens")
    new.to_csv("new.csv", index=False)
    X.assign(**{"class": y}).to_csv("train.csv", index=False)
    for name, own, flags in [("boosted", model, []), ("tan", tan, ["--train", "train.csv"])]:
        run("predict", f"{name}.bnens", "new.csv", "--interval", 0.9, "--seed", 0, *flags, "-o", "out.csv")
        expected = bayes.predict_interval(own, new, train=(X, y), random_state=0)
        np.testing.assert_allclose(pd.read_csv("out.csv")["lower_1"], expected.lower[:, 1], atol=1e-5)
    assert "--train" in run("predict", "tan.bnens", "new.csv", "--interval", 0.9).err
    assert not run("predict", "tan.bnens", "new.csv", "--interval", 0.9, "--fixed-structure").err

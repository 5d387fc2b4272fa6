"""Posterior predictive checks, on tables whose dependence is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnens
from bnens import ANBClassifier, NaiveBayesClassifier, bayes
from bnens.exceptions import FittingWarning
from bnens.information import conditional_mutual_information, interaction_information
from tests.evaluation.tables import copied_noise
from tests.helpers import discrete_table, numeric_table


def collider_table(kind, n=1500):
    random = np.random.default_rng(0)
    y = random.integers(2, size=n)
    if kind == "gaussian":
        b, c, d, noise = random.normal(size=(4, n))
        return pd.DataFrame({"a": b + np.where(y, 1.5, 0.3) * c + noise / 2, "b": b + y, "c": c, "d": d}), y
    b, c, d = random.random((3, n)) < 0.5
    chance = (
        np.where(b ^ c ^ (y == 1), 0.9, 0.1)
        if kind == "xor"
        else np.array([[0.05, 0.3, 0.95], [0.1, 0.9, 0.9]])[y, b + 1 * c]
    )
    return pd.DataFrame({"a": random.random(n) < chance, "b": b, "c": c, "d": d}), y


def three_structures():
    arcs = {"naive": {}, "fork": {"b": ["a"], "c": ["a"]}, "collider": {"a": ["b", "c"]}}
    return {name: ANBClassifier(own, features="all", numeric="gaussian") for name, own in arcs.items()}


@pytest.mark.parametrize("kind", ["discrete", "gaussian", "xor"])
def test_a_collider_is_found(kind):
    X, y = collider_table(kind)
    models = three_structures()
    naive, collider = (bayes.check(models[name].fit(X, y), X, y, random_state=0) for name in ("naive", "collider"))
    flagged = naive[naive["flagged"]]
    if kind == "xor":
        assert flagged["features"].tolist() == [("a", "b", "c")]
    else:
        assert set(flagged.query("check == 'pair'")["features"]) == {("a", "b"), ("a", "c")}
        assert flagged["advice"][0] == "add an arc between these"
    assert not collider["flagged"].any()
    ranking = bayes.compare(models, X, y)
    assert ranking.index[0] == "collider"
    assert (ranking["elpd_diff"][1:] > 2 * ranking["dse"][1:]).all()


def test_the_statistics_are_the_information_measures():
    X, y = discrete_table(0)
    for row in bayes.check(NaiveBayesClassifier().fit(X, y), X, y, draws=100).itertuples():
        columns = [X[name] for name in row.features]
        expected = (
            conditional_mutual_information(*columns, y)
            if row.check == "pair"
            else interaction_information(*columns, given=y)
        )
        assert row.observed == pytest.approx(expected)


def test_a_skewed_feature_is_flagged():
    X, y = numeric_table(0, n_rows=600, n_features=1)
    X["skewed"] = np.random.default_rng(0).exponential(size=600)
    report = bayes.check(bnens.from_card("gaussian_nb").fit(X, y), X, y, random_state=0)
    assert set(report.loc[report["flagged"], "features"]) == {("skewed",)}


def test_a_number_with_one_bin_is_named_as_unchecked():
    X, y = collider_table("gaussian", 300)
    model = NaiveBayesClassifier().fit(X, y)  # d is noise, so it is not cut
    with pytest.warns(FittingWarning, match="one bin for .*'d'"):
        bayes.check(model, X, y, draws=100, random_state=0)


def test_copies_of_independent_columns_show_no_missing_arc():
    X, y = copied_noise()
    model = bnens.NaiveBayesClassifier(numeric="quantile").fit(X, y)
    assert not bayes.check(model, X, y, random_state=0)["flagged"].any()


def test_frequencies_are_checked_as_repeated_rows():
    X, y = numeric_table(0, n_features=3)
    weights = np.arange(len(y)) % 4
    model = bnens.NaiveBayesClassifier(numeric="gaussian").fit(X, y, weights)
    repeated = X.index.repeat(weights)
    pd.testing.assert_frame_equal(
        bayes.check(model, X, y, sample_weight=weights, draws=100, random_state=0),
        bayes.check(model, X.loc[repeated], y.loc[repeated], draws=100, random_state=0),
    )


def test_importances_weigh_the_statistic_and_raise_no_alarm():
    random = np.random.default_rng(0)
    X, y = pd.DataFrame(random.integers(2, size=(300, 2)) > 0, columns=["a", "b"]), random.integers(2, size=300)
    weights = random.lognormal(5, 1, 300)
    model = bnens.NaiveBayesClassifier().fit(X, y, weights)
    (found,) = bayes.check(model, X, y, sample_weight=weights, random_state=0).itertuples()

    def entropy(*columns):
        return stats.entropy(pd.Series(weights).groupby([y, *columns]).sum(), base=2)

    assert found.observed == pytest.approx(entropy(X["a"]) + entropy(X["b"]) - entropy(X["a"], X["b"]) - entropy())
    assert not found.flagged


def test_check_finds_the_network_that_lacks_an_arc():
    random = np.random.default_rng(0)
    X, y = pd.DataFrame(random.random((400, 3)) < 0.5, columns=list("abc")), random.integers(2, size=400)
    X["b"] = X["a"] ^ (random.random(400) < 0.1)
    model = bnens.ADEClassifier(["a", "b", "c"], selection="fork").fit(X, y)
    flagged = bayes.check(model, X, y, draws=200, random_state=0).query("flagged")
    assert flagged["features"].tolist() == [("a", "b")]
    assert set(model.networks_[flagged["network"].item()].structure.arcs) == {("c", "a"), ("c", "b")}


def noisy_copies(n, *sources):
    """Variable i is a copy of the variable `sources[i]` in nine rows of ten, or a fair coin if that is None."""
    random, columns = np.random.default_rng(0), []
    for source in sources:
        columns.append(random.random(n) < 0.5 if source is None else columns[source] ^ (random.random(n) < 0.1))
    return columns


@pytest.mark.parametrize("numeric", [False, True])
def test_a_missing_arc_from_the_class_is_found(numeric):
    y, a, b = noisy_copies(1000, None, 0, 0)
    X, y = pd.DataFrame({"a": a, "b": b}), pd.Series(y, name="y")
    if numeric:
        X["b"] = b + np.random.default_rng(1).normal(size=len(b))
    reports = [
        bayes.check(ANBClassifier(graph, numeric="gaussian").fit(X, y), X, y, draws=100, random_state=0)
        for graph in ("[y][a|y][b]", "[y][a|y][b|a]", "[y][a|y][b|y]")
    ]
    for report in reports[:2]:
        top = report.iloc[0]
        assert (top["check"], top["features"], top["flagged"]) == ("class", ("y", "b"), True)
        assert top["advice"] == "add an arc from the class to this feature"
    assert not reports[2]["flagged"].any()
    if not numeric:
        assert reports[1]["observed"][0] == pytest.approx(conditional_mutual_information(b, y, a))


@pytest.mark.parametrize("class_weight", [1.0, 4.5])
def test_a_class_with_parents_is_checked(class_weight):
    a, b, y, c = noisy_copies(2000, None, 0, 0, 2)
    X = pd.DataFrame({"a": a, "b": b, "x": c + y + np.random.default_rng(1).normal(size=len(a)), "c": c})
    y, weights = pd.Series(y, name="y"), np.where(y, class_weight, 1.0)

    def check(graph):
        model = ANBClassifier(graph + "[c|y][x|c:y]", numeric="gaussian").fit(X, y, weights)
        return bayes.check(model, X, y, draws=100, sample_weight=weights, random_state=0)

    assert not check("[a][b|a][y|a]")["flagged"].any()
    top = check("[a][b|a][y|b]").iloc[0]
    assert (top["features"], top["advice"]) == (("y", "a"), "add an arc from this feature to the class")


def test_a_posterior_is_checked_with_its_own_draws():
    y, a, b = noisy_copies(400, None, None, 1)
    X = pd.DataFrame({"a": a, "b": b})
    model = ANBClassifier({"b": ["a"]}).fit(X, y)
    posterior = bayes.sample_posterior(model, draws=30, random_state=0)["posterior"]
    assert not bayes.check(model, X, y, posterior=posterior, random_state=0)["flagged"].item()
    posterior["p_b"].values[:] = 0.5
    assert bayes.check(bayes.from_posterior(model, posterior), X, y, random_state=0)["flagged"].item()


def test_a_latent_variable_is_checked_through_its_children(tmp_path):
    y, _, a, b, c, d = noisy_copies(600, None, None, 1, 1, 1, 4)
    X = pd.DataFrame({"a": a, "b": b, "c": c, "d": d})

    def fitted(names):
        return bnens.NetworkClassifier(latent={"kind": 2}, random_state=0).fit(X[list(names)], y)

    model = fitted("abc")
    assert not bayes.check(model, X, y, draws=100, random_state=0)["flagged"].any()
    report = bayes.check(fitted("abcd"), X, y, draws=100, random_state=0)
    assert report["flagged"][0]
    assert {name for features in report["features"] for name in features} == set("abcd")
    posterior = bayes.sample_posterior(model, X, y, draws=100, chains=1, random_state=0)
    assert set(posterior["observed_data"].data_vars) == {"class", "a", "b", "c"}
    bnens.save(bayes.from_posterior(model, posterior), tmp_path / "model")
    drawn = bnens.load(tmp_path / "model")
    np.testing.assert_allclose(drawn.predict_proba(X), model.predict_proba(X), atol=0.06)
    assert not bayes.check(drawn, X, y, draws=100, random_state=0)["flagged"].any()
    with pytest.warns(UserWarning, match="Pareto"):  # a hundred draws are few
        assert bayes.compare([drawn], X, y)["elpd_loo"].item() == pytest.approx(600 * np.log(0.5), abs=10)

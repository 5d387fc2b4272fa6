import io

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import log_loss

import bnens
from bnens import bayes
from bnens.bayes._groups import collapsed_model, count_groups
from bnens.bayes._names import dataset
from bnens.exceptions import BnensError, UnseenCategoryWarning

POOLING = 8


def sites(seed, n_sites=12, n_rows=330, n_features=5):
    """Each site has a naive Bayes model of its own, drawn around one population."""
    random = np.random.default_rng(seed)
    population = random.dirichlet([2, 2, 2], (n_features, 2))
    parts = []
    for site in range(n_sites):
        labels = (random.random(n_rows) < random.beta(POOLING / 2, POOLING / 2)).astype(int)
        part = {"site": f"site {site}", "outcome": np.array(["ill", "well"])[labels]}
        for feature, center in enumerate(population):
            table = np.array([random.dirichlet(POOLING * row) for row in center])
            part[f"f{feature}"] = np.array(list("uvw"))[random.multinomial(1, table[labels]).argmax(axis=1)]
        parts.append(pd.DataFrame(part))
    return pd.concat(parts)


TABLE = sites(0)
TRAIN, TEST = TABLE[TABLE.index < 30], TABLE[TABLE.index >= 30]
FEATURES = list(TABLE.columns[2:])
X, y = TRAIN.drop(columns="outcome"), TRAIN["outcome"]
MODEL = bnens.NaiveBayesClassifier().fit(X[FEATURES], y)


@pytest.fixture(scope="module")
def posterior():
    return bayes.sample_posterior(
        MODEL, X, y, groups="site", method="nuts", draws=250, tune=300, chains=2, random_state=0
    )


@pytest.mark.slow
def test_partial_pooling_beats_one_model_for_all_and_one_for_each(posterior):
    pooled = log_loss(TEST["outcome"], bayes.from_posterior(MODEL, posterior).predict_proba(TEST))
    for_all = log_loss(TEST["outcome"], MODEL.predict_proba(TEST))
    losses = []
    for site, rows in TRAIN.groupby("site"):
        own = bnens.NaiveBayesClassifier().partial_fit(rows[FEATURES], rows["outcome"], schema=MODEL.schema_)
        held = TEST[TEST["site"] == site]
        losses.append(log_loss(held["outcome"], own.predict_proba(held)))
    print(f"partly pooled {pooled:.3f}, one for all {for_all:.3f}, one for each {np.mean(losses):.3f}")
    assert pooled < min(for_all, np.mean(losses))
    assert POOLING / 2 < posterior["posterior"]["pooling"].median() < POOLING * 2
    assert len(az.summary(posterior, var_names=["pooling"])) == 6
    table = bayes.compare({"sites": bayes.from_posterior(MODEL, posterior), "one": MODEL}, X, y)
    assert table.index[0] == "sites"
    assert az.loo(posterior).se == pytest.approx(table["se"]["sites"], rel=0.02)


@pytest.mark.slow
def test_a_new_group_gets_the_population_and_wider_intervals(posterior):
    classifier, rows = bayes.from_posterior(MODEL, posterior), TEST[::40]
    tables = ["p_outcome", *(f"p_{name}" for name in FEATURES)]
    population = bayes.from_posterior(MODEL, dataset(posterior, "posterior")[tables])
    with pytest.warns(UnseenCategoryWarning, match="elsewhere"):
        np.testing.assert_allclose(
            classifier.predict_proba(rows.assign(site="elsewhere")), population.predict_proba(rows)
        )
    known, new = (np.diff(bayes.predict_interval(classifier, part), axis=0) for part in (rows, rows.assign(site=None)))
    assert known.mean() < new.mean()


@pytest.mark.slow
def test_a_grouped_model_works_with_the_other_tools(posterior, run):
    posterior.to_netcdf("sites.nc")
    bnens.save(bayes.from_posterior(MODEL, "sites.nc"), "model")
    rows = TEST[::40]
    rows.to_csv("t.csv", index=False)
    expected = bayes.from_posterior(MODEL, posterior).predict_proba(rows)
    result = pd.read_csv(io.StringIO(run("predict", "model", "t.csv", "--interval", 0.9, "--explain").out))
    np.testing.assert_allclose(result["p_ill"], expected[:, 0], atol=1e-5)
    assert result["evidence_site"].abs().mean() > 0.1
    np.testing.assert_allclose(bnens.load("model").networks_[0].predict_proba(rows), expected, atol=0.06)
    verdicts = bnens.evaluation.drift(bnens.load("model"), X)["verdict"]
    assert verdicts.to_dict() == dict.fromkeys(FEATURES, "stable") | {"site": "unknown"}
    assert "site -> f0" in run("inspect", "model").out
    run("export", "model", "-o", "model.xml")
    run("inspect", "model", "--plot", "model.png")


@pytest.mark.slow
def test_both_pymc_models_have_the_stated_density():
    rows = pd.DataFrame({"group": [1, 1, 1, 2, 2], "x": list("aabab"), "y": list("nynyy")})
    model = bnens.NaiveBayesClassifier().fit(rows[["x"]], rows["y"])
    class_counts, counts = np.array([[2, 1], [0, 2]]), np.array([[[1, 1], [1, 0]], [[0, 0], [1, 1]]])
    pooling, classes, table = np.array([3.0, 7.0]), np.array([0.3, 0.7]), np.array([[0.2, 0.8], [0.6, 0.4]])

    collapsed = collapsed_model(count_groups(model, rows, rows["y"], "group"))
    point = {collapsed["pooling"]: pooling, collapsed["weights"]: np.append(2 * classes, 5 * table)}
    expected = 0.0
    for seen, prior in [(class_counts, 3 * classes), (counts[:, 0], 7 * table[0]), (counts[:, 1], 7 * table[1])]:
        for row in seen[seen.sum(axis=1) > 0]:  # the chance of one order of the rows
            orders = stats.multinomial.pmf(row, row.sum(), [0.5, 0.5]) * 2 ** row.sum()
            expected += stats.dirichlet_multinomial.logpmf(row, prior, row.sum()) - np.log(orders)
    np.testing.assert_allclose(collapsed["counts"].eval(point, mode="FAST_COMPILE"), expected)

    whole = bayes.to_pymc(model, rows, rows["y"], groups="group")
    np.testing.assert_array_equal(whole.rvs_to_values[whole["counts_x"]].data, counts)
    assert whole.named_vars_to_dims["group_p_x"] == ("group_", "y", "x")
    prior = (
        whole["group_p_x"]
        .owner.inputs[-1]
        .eval({whole["pooling"]: [pooling], whole["p_x"]: table}, mode="FAST_COMPILE")
    )
    np.testing.assert_allclose(np.squeeze(prior), 7 * table)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "exact"}, "needs `method"),
        ({"hierarchical": True}, "`hierarchical` does not go"),
        ({"groups": "sight"}, "no column of X"),
        ({"groups": "f0"}, "without that column"),
        ({"groups": X["site"]}, "name of a column"),
        ({"X": None, "y": None}, "needs the training rows"),
        ({"X": X[1:], "y": y[1:]}, "do not give the counts"),
        ({"X": X.assign(site="one")}, "one group only"),
        ({"X": X.assign(site=X["site"].where(X.index > 0))}, "empty in 12 rows"),
        ({"X": X.assign(site=X.index > 9)}, "all text or all numbers"),
        ({"draws": 10**7}, "past the limit"),
        ({"model": bnens.AODEClassifier().fit(X[FEATURES], y)}, "Pass one of them"),
        ({"model": bnens.from_card("gaussian_nb").fit({"age": np.arange(360.0)}, y)}, "Gaussian features 'age'"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(BnensError, match=message):
        bayes.sample_posterior(**{"model": MODEL, "X": X, "y": y, "groups": "site", "method": "nuts", **changes})


def test_values_missing_at_random_do_not_bias_a_groups_counts():
    random, n = np.random.default_rng(0), 20_000
    site, y = random.integers(2, size=(2, n))
    a = random.random(n) < np.where(site, 0.6, 0.2)
    b = a ^ (random.random(n) < 0.1)
    X = pd.DataFrame({"a": a, "b": b}, dtype=object).mask(np.outer(~b & (random.random(n) < 0.8), [True, False]))
    model = bnens.ANBClassifier({"b": ["a"]}).fit(X, y)
    counts = count_groups(model, X.assign(site=site), y, "site").counts["a"].sum(axis=1)
    np.testing.assert_allclose(counts[:, 1] / counts.sum(axis=1), [0.2, 0.6], atol=0.02)

"""Checks and comparison."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

import bnens
from bnens import ANBClassifier, NaiveBayesClassifier, bayes
from bnens.exceptions import DataError, FittingWarning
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


@pytest.mark.filterwarnings("ignore:.*learned from these same rows")
@pytest.mark.parametrize(
    "model",
    [
        NaiveBayesClassifier(prior=bnens.BDeu(4)),
        ANBClassifier({"a": ["b", "c"], "d": ["a"]}, prior=1.5, estimate="map"),
        bnens.AODEClassifier(min_support=12),
        bnens.SubspaceADEClassifier(3, selection="collider", random_state=0),
    ],
)
def test_compare_equals_refitting_without_each_row(model):
    X, y = discrete_table(1, n_rows=40)
    model, weights = clone(model).set_params(weight_kind="frequency"), 1 + np.arange(40) % 2
    terms = []
    for row in range(40):
        refitted = clone(model).fit(X, y, weights - (np.arange(40) == row))
        terms += [refitted.predict_log_proba(X[row : row + 1])[0, int(y[row][1])]] * weights[row]
    result = bayes.compare([model], X, y, weights).iloc[0]
    assert (result["elpd_loo"], result["se"]) == pytest.approx((sum(terms), np.sqrt(len(terms) * np.var(terms))))


def test_gaussian_leave_one_out_is_a_ratio_of_marginal_densities():
    X, y = numeric_table(2, n_rows=16, n_features=1, n_classes=2, missing=0)
    prior, x, expected = bnens.NormalGamma(1, 2, 2, center=0, scale=1), X["n0"].to_numpy(), 0

    def marginal(values):
        return stats.multivariate_t(shape=np.eye(len(values)) + 1, df=4).pdf(values)

    for row in range(16):
        others = {label: x[(y == label) & (y.index != row)] for label in ("k0", "k1")}
        joint = {label: (len(own) + 1) * marginal([*own, x[row]]) / marginal(own) for label, own in others.items()}
        expected += np.log(joint[y[row]] / sum(joint.values()))
    assert bayes.compare([NaiveBayesClassifier(numeric="gaussian", prior=prior, estimate="predictive")], X, y)[
        "elpd_loo"
    ].iloc[0] == pytest.approx(expected)


def test_compare_says_what_it_cannot_judge():
    X, y = discrete_table(3)
    with pytest.warns(UserWarning, match="tan: a structure learned"):
        bayes.compare(["nb", "tan"], X, y)
    with pytest.raises(DataError, match="fitted on"):
        bayes.compare([NaiveBayesClassifier().fit(X[:40], y[:40])], X, y)


def test_a_number_with_one_bin_is_named_as_unchecked():
    X, y = collider_table("gaussian", 300)
    model = NaiveBayesClassifier().fit(X, y)  # d is noise, so it is not cut
    with pytest.warns(FittingWarning, match="one bin for .*'d'"):
        bayes.check(model, X, y, draws=100, random_state=0)


def test_copies_of_independent_columns_show_no_missing_arc():
    X, y = copied_noise()
    model = bnens.NaiveBayesClassifier(numeric="quantile").fit(X, y)
    assert not bayes.check(model, X, y, random_state=0)["flagged"].any()

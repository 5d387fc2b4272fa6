"""`compare` against refitting, and `log_evidence` against closed forms and pgmpy."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pgmpy.structure_score import BDeu
from scipy import stats
from sklearn.base import clone

import bnens
from bnens import ANBClassifier, NaiveBayesClassifier, bayes, interop, plots
from bnens.exceptions import BnensError, DataError, ParameterError
from tests.helpers import discrete_table, numeric_table

pytestmark = pytest.mark.filterwarnings("ignore:.*learned from these same rows")


@pytest.mark.parametrize(
    "model",
    [
        NaiveBayesClassifier(prior=bnens.BDeu(4)),
        ANBClassifier({"a": ["b", "c"], "d": ["a"]}, prior=1.5, estimate="map", missing="available"),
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


@pytest.mark.parametrize("weight", [None, 3])
def test_cuts_find_no_signal_in_noise(weight):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(100, 500)), np.arange(100) % 2
    with pytest.warns(UserWarning, match="nb: cuts learned .* refitted in 10 folds"):
        result = bayes.compare(["nb"], X, y, weight).iloc[0]
    assert result["elpd_loo"] <= 100 * np.log(0.5)  # such rows cannot repeat, so a weight of 3 adds no evidence
    assert result["method"] == "10-fold"


@pytest.mark.parametrize(
    "model", [bnens.ANBClassifier(), bnens.ADEClassifier(), bnens.BayesForestClassifier(4, random_state=0)]
)
def test_chosen_features_find_no_signal_in_noise(model):
    random = np.random.default_rng(0)
    X, y = random.choice(["u", "v"], size=(100, 200)), np.arange(100) % 2
    result = bayes.compare([model], X, y).iloc[0]
    assert result["elpd_loo"] - result["se"] <= 100 * np.log(0.5) + 1e-9


def test_only_what_the_labels_chose_is_refitted():
    quantile = {"numeric": "quantile"}
    exact = {
        "quantile": bnens.NaiveBayesClassifier(**quantile),
        "given triple": bnens.ADEClassifier([0, 1, 2], **quantile),
        "random triples": bnens.SubspaceADEClassifier(2, **quantile),
    }
    refitted = {
        "mdl": bnens.AODEClassifier(),
        "tree": bnens.TANClassifier(**quantile),
        "by accuracy": bnens.SubspaceADEClassifier(2, selection="accuracy", **quantile),
        "stacked": bnens.SubspaceADEClassifier(2, combiner="stacked", **quantile),
    }
    methods = bayes.compare(exact | refitted, *numeric_table(0))["method"]
    assert methods.to_dict() == dict.fromkeys(exact, "leave-one-out") | dict.fromkeys(refitted, "10-fold")


def test_ten_rows_in_ten_folds_equal_refitting_without_each():
    X, y = numeric_table(0, n_rows=10, n_classes=2, missing=0)
    model = bnens.TANClassifier().fit(X, y)
    expected = 0
    for row in range(10):
        refitted = clone(model).fit(X.drop(row), y.drop(row))
        expected += refitted.predict_log_proba(X[row : row + 1])[0, int(y[row][1])]
    assert bayes.compare([model], X, y)["elpd_loo"].iloc[0] == pytest.approx(expected)


def test_a_frequency_table_scores_about_as_its_rows_do():
    X, y = discrete_table(0, n_rows=2000, n_features=3, missing=0)
    table = X.assign(y=y).value_counts().reset_index()
    of_rows = bayes.compare(["tan"], X, y)["elpd_loo"].iloc[0]
    of_table = bayes.compare(["tan"], table[X.columns], table["y"], table["count"])["elpd_loo"].iloc[0]
    assert of_table == pytest.approx(of_rows, rel=0.02)


@pytest.mark.parametrize("n_classes", [1, 2])
def test_a_class_of_one_row_has_a_finite_score(n_classes):
    X, y = numeric_table(0, n_rows=30, n_classes=n_classes)
    y[0] = "rare"
    assert np.isfinite(bayes.compare(["nb"], X, y)["elpd_loo"]).all()


def test_a_bare_network_is_said_to_be_flattered():
    X, y = numeric_table(0)
    with pytest.warns(UserWarning, match="cannot be refitted"):
        bayes.compare([bnens.TANClassifier().fit(X, y).network_], X, y)


def test_a_comparison_is_plotted():
    X, y = discrete_table(0)
    result = bayes.compare({"$a$": bnens.NaiveBayesClassifier(), "aode": bnens.AODEClassifier()}, X, y)
    ax = plots.plot_comparison(result)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(result.index)
    np.testing.assert_allclose(ax.containers[0].lines[0].get_xdata().astype(float), result["elpd_loo"])
    result.loc[result.index[1], ["elpd_loo", "se", "dse"]] = [-np.inf, np.nan, np.nan]
    assert "impossible" in plots.plot_comparison(result).texts[0].get_text()
    with pytest.raises(ParameterError, match=r"bayes\.compare"):
        plots.plot_comparison(X)
    plt.close("all")


@pytest.mark.parametrize("structure", [{"b": ["a", "c"], "d": ["b"]}, "[label][a][b|a:label]"])
def test_it_equals_pgmpys_bdeu_score(structure):
    X, y = discrete_table(0, 300, missing=0)
    model = bnens.ANBClassifier(structure, prior=bnens.BDeu(7)).fit(X, y)
    expected = BDeu(X.assign(label=y), equivalent_sample_size=7).score(interop.to_pgmpy(model))
    assert bayes.log_evidence(model) == pytest.approx(expected, abs=1e-8)


def test_it_equals_the_product_of_predictions_row_by_row():
    X, y = discrete_table(0, missing=0)
    classes = pd.Series([3.0, 1.0, 2.0], ["k0", "k1", "k2"])
    table = pd.crosstab(y, X["a"]) * 0 + np.arange(1.0, 4)[:, None] ** np.arange(X["a"].nunique())
    model = bnens.NaiveBayesClassifier(prior=bnens.Prior({"a": table}, classes)).fit(X[["a"]], y)
    expected = 0
    for label, state in zip(y, X["a"], strict=True):
        expected += np.log(classes[label] / classes.sum() * table.loc[label, state] / table.loc[label].sum())
        classes[label] += 1
        table.loc[label, state] += 1
    assert bayes.log_evidence(model.network_) == pytest.approx(expected)


def test_a_gaussian_feature_gives_a_multivariate_t():
    X, y = numeric_table(0, 30, missing=0)
    prior = bnens.NormalGamma(strength=0.5, shape=3, rate=2, center=0, scale=1)
    model = bnens.ANBClassifier([("n0", "n1")], prior=prior, numeric="gaussian").fit(X, y)
    counts = y.value_counts().to_numpy()
    expected = stats.dirichlet_multinomial.logpmf(counts, np.ones(3), 30)
    expected -= stats.multinomial.logpmf(counts, 30, np.ones(3) / 3) + 30 * np.log(3)  # the rows have one order
    for _, rows in X.assign(one=1.0).groupby(y):
        for child, parents in (("n0", ["one"]), ("n1", ["one", "n0"])):
            design = rows[parents].to_numpy()
            shape = 2 / 3 * (np.eye(len(rows)) + design @ design.T / 0.5)
            expected += stats.multivariate_t.logpdf(rows[child], shape=shape, df=6)
    assert bayes.log_evidence(model) == pytest.approx(expected)


def test_what_has_no_evidence_is_refused():
    X, y = discrete_table(0)
    cases = {
        r"networks_\[0\]": bnens.AODEClassifier().fit(X, y),
        "BackOff": bnens.TANClassifier(prior=bnens.BackOff()).fit(X, y),
        "given, not learned": interop.from_pgmpy(interop.to_pgmpy(bnens.TANClassifier().fit(X, y)), "label"),
        "unlabeled": bnens.SemiSupervisedClassifier().fit(X, y.where(y.index % 4 > 0)),
    }
    for message, model in cases.items():
        with pytest.raises(BnensError, match=message):
            bayes.log_evidence(model)

"""Models in which the labels chose something are refitted in folds."""

import numpy as np
import pytest
from sklearn.base import clone

import bnens
from bnens import bayes
from tests.helpers import discrete_table, numeric_table

pytestmark = pytest.mark.filterwarnings("ignore:.*learned from these same rows")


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

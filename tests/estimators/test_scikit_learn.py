import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import bnens
from tests.helpers import mixed_table

ESTIMATORS = [
    bnens.NaiveBayesClassifier(),
    bnens.ANBClassifier(),
    bnens.TANClassifier(),
    bnens.KDBClassifier(),
    bnens.GaussianNetworkClassifier(),
    bnens.BayesianTANClassifier(3),
    bnens.DiverseNetworksClassifier(3),
    bnens.DiverseNetworksClassifier(3, diversity=0.0),
    bnens.AODEClassifier(),
    bnens.HillClimbingClassifier(),
    bnens.NetworkClassifier(),
    bnens.ADEClassifier(),
    bnens.SubspaceADEClassifier(5),
    bnens.NaiveBayesClassifier(numeric="gaussian"),
    bnens.SubspaceADEClassifier(3, numeric="gaussian"),
    bnens.SemiSupervisedClassifier(),
    bnens.BayesForestClassifier(4),
    bnens.BoostedForestClassifier(5, max_rounds=30),
    bnens.ScorecardClassifier(),
    bnens.SubspaceADEClassifier(3, combiner="stacked"),
    bnens.BootstrapEnsembleClassifier(n_estimators=3),
    bnens.BootstrapEnsembleClassifier(DecisionTreeClassifier(), 3, combiner="naive_bayes"),
    bnens.SubspaceEnsembleClassifier(n_estimators=3, max_features=0.8),
    bnens.PrunedEnsembleClassifier(bnens.SubspaceADEClassifier(4), 2),
    bnens.NegativeCorrelationClassifier(3, max_iter=30),
    bnens.DecisionClassifier("nb"),
    bnens.DecisionClassifier(bnens.BayesForestClassifier(4), random_state=0),
    bnens.Discretizer(),
    bnens.Discretizer("quantile"),
]


def expected_failures(estimator):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    if isinstance(estimator, bnens.DiverseNetworksClassifier) and estimator.diversity == "auto":
        return dict.fromkeys(checks, "the check shuffles the rows, and so the random halves that choose the amount")
    if isinstance(estimator, bnens.BootstrapEnsembleClassifier | bnens.NegativeCorrelationClassifier):
        return dict.fromkeys(checks, "it resamples rows, or takes them one at a time")
    return {}


@pytest.mark.filterwarnings("ignore:The structure stays")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or the check of array namespaces skips itself
    check(estimator)


def test_pipeline_and_grid_search():
    X, y = mixed_table(0, n_rows=300)
    pipeline = make_pipeline(bnens.Discretizer(), bnens.KDBClassifier())
    search = GridSearchCV(pipeline, {"kdbclassifier__k": [0, 2]}, cv=2, error_score="raise").fit(X, y)
    direct = bnens.KDBClassifier(search.best_params_["kdbclassifier__k"]).fit(X, y)
    np.testing.assert_allclose(search.predict_proba(X), direct.predict_proba(X))

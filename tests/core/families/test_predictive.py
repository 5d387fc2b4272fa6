"""The posterior predictive of Gaussian features, and leave-one-out under each estimate."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import log_loss

import bnens
from bnens import ANBClassifier, KnownVariance, NormalGamma, bayes, interop
from bnens.datasets import load_sample
from bnens.exceptions import StructureError
from tests.helpers import mixed_table

ARCS = {"n1": ["n0", "flag"], "n2": []}
PRIORS = [NormalGamma(0.5, 2, 1, center=1, scale=2), KnownVariance(2, center=1)]


@pytest.mark.parametrize("prior", PRIORS)
def test_a_prediction_is_a_ratio_of_marginal_likelihoods(prior):
    X, y = mixed_table(0, n_rows=21, missing=0)
    X.loc[20, "n2"] = np.nan
    model = ANBClassifier(ARCS, numeric="gaussian", prior=prior, estimate="predictive")
    with_row = [bayes.log_evidence(clone(model).fit(X, y.where(y.index < 20, label))) for label in sorted(set(y))]
    np.testing.assert_allclose(model.fit(X[:20], y[:20]).predict_proba(X[20:])[0], softmax(with_row))


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("estimate", ["mean", "map", "predictive"])
def test_compare_scores_what_the_model_predicts(estimate, prior, monkeypatch):
    monkeypatch.setattr("bnens.bayes._comparison._FEW_ROWS", 0)  # so that the counts are subtracted
    X, y = mixed_table(1, n_rows=24, missing=0)
    model = ANBClassifier(ARCS, numeric="gaussian", prior=bnens.Prior(2, gaussians=prior), estimate=estimate)
    terms = [model.fit(X.drop(i), y.drop(i)).predict_log_proba(X[i : i + 1])[0, int(y[i][1])] for i in X.index]
    assert bayes.compare([model.fit(X, y)], X, y)["elpd_loo"].iloc[0] == pytest.approx(sum(terms))


def test_few_rows_of_wine():
    X = load_sample("wine")
    y, few = X.pop("class"), X.index % 10 == 0
    mean, predictive = (
        log_loss(y[~few], bnens.from_card("gaussian_nb", estimate=estimate).fit(X[few], y[few]).predict_proba(X[~few]))
        for estimate in ("mean", "predictive")
    )
    assert predictive < mean / 2


def test_compare_equals_refitting_where_one_row_moves_the_prior():
    X = load_sample("wine")[3::10]
    y, model = X.pop("class"), bnens.from_card("gaussian_nb")
    terms = [model.fit(X.drop(i), y.drop(i)).predict_log_proba(X.loc[[i]])[0, int(y[i][-1])] for i in X.index]
    assert bayes.compare(["gaussian_nb"], X, y)["elpd_loo"].iloc[0] == pytest.approx(sum(terms))


def test_tables_are_their_own_predictive():
    X, y = mixed_table(0)
    mean, predictive = (bnens.TANClassifier(estimate=estimate).fit(X, y) for estimate in ("mean", "predictive"))
    np.testing.assert_array_equal(predictive.predict_proba(X), mean.predict_proba(X))


def test_em_and_pgmpy():
    X, y = mixed_table(0)
    models = [bnens.from_card("gaussian_nb", estimate=estimate) for estimate in ("mean", "predictive")]
    mean, predictive = (bnens.SemiSupervisedClassifier(model).fit(X, y.where(y.index < 30)) for model in models)
    np.testing.assert_allclose(predictive.objective_, mean.objective_)
    assert 1e-4 < np.abs(predictive.predict_proba(X) - mean.predict_proba(X)).max() < 0.2
    with pytest.raises(StructureError, match="Student's t"):
        interop.to_pgmpy_gaussian(predictive)

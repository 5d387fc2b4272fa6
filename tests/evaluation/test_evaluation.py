import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB

import bnens
from bnens.evaluation import compare_models, cross_validate
from tests.helpers import numeric_table


def test_scores_equal_scikit_learn_on_the_same_folds():
    X, y = numeric_table(0, missing=0)
    result = cross_validate("tan", X, y, random_state=3)
    for row in result.folds.query("model == 'tan'").itertuples():
        is_tested = result.held_out(repeat=row.repeat).folds == row.fold
        train, test = np.flatnonzero(~is_tested), np.flatnonzero(is_tested)
        assert y[test].value_counts().tolist() == [20, 20, 20]
        model = bnens.TANClassifier().fit(X.iloc[train], y[train])
        predicted, probabilities = model.predict(X.iloc[test]), model.predict_proba(X.iloc[test])
        assert row.error == pytest.approx(metrics.zero_one_loss(y[test], predicted))
        assert row.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(y[test], predicted))
        assert row.log_loss == pytest.approx(metrics.log_loss(y[test], probabilities))
        assert row.brier == pytest.approx(metrics.brier_score_loss(y[test], probabilities))


def test_the_paired_test():
    X, y = numeric_table(1, missing=0)
    result = compare_models({"ours": "nb", "again": "nb", "theirs": GaussianNB()}, X.to_numpy(), y)
    tests = result.comparisons.query("metric == 'error'").set_index(["model", "other"])
    assert tests.loc[("ours", "again"), "p_value"] == 1
    assert tests.loc[("ours", "majority"), "high"] < 0
    errors = result.folds.pivot(index=["repeat", "fold"], columns="model", values="error")
    corrected = stats.ttest_rel(errors["ours"], errors["theirs"]).statistic / np.sqrt(11)
    assert tests.loc[("ours", "theirs"), "p_value"] == pytest.approx(2 * stats.t.sf(abs(corrected), 9))
    assert result.summary.loc["majority", "error"] == pytest.approx(2 / 3)


def test_a_class_of_one_row_is_scored():
    X, y = numeric_table(2)
    result = cross_validate("nb", X, y.mask(y.index == 0, "rare"))
    assert (result.probabilities["nb"][:, 0, -1] == 0).all()
    assert np.isfinite(result.summary.to_numpy()).all()

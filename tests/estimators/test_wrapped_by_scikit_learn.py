"""Our models keep their columns' names and kinds inside scikit-learn's searches and calibration."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV

import bnens


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: GridSearchCV(model, {}, cv=2, error_score="raise"),
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: CalibratedClassifierCV(GridSearchCV(model, {}, cv=2, error_score="raise"), cv=2),
    ],
)
def test_monotone_by_name_under_a_decision_rule(wrap):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"job": random.choice(["a", "b", "c"], 300), "debt": random.normal(size=300)})
    y = np.where(random.logistic(size=300) < 2 * X["debt"], "bad", "good")
    model = bnens.DecisionClassifier(wrap(bnens.ScorecardClassifier(monotone={"debt": 1})), positive="bad").fit(X, y)
    low, high = model.predict_proba(pd.DataFrame({"job": "a", "debt": [-2.0, 2.0]}))[:, 0]
    assert low < 0.3 < 0.7 < high

# MOVED
# ruff: noqa
from bnens._estimators.inner_models import new_classifier
def build_estimator(estimator):
    from bnens import DecisionClassifier
    return DecisionClassifier(estimator)._parts()[0]

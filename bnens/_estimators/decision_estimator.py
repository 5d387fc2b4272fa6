# MOVED
# ruff: noqa
def build_estimator(estimator):  # type: ignore
    from bnens import DecisionClassifier
    return DecisionClassifier(estimator)._parts()[0]

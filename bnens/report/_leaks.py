"""Columns that give the label away."""

import numpy as np

from bnens._basics.labels import class_positions
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens.report._rows import LabeledRows

_LEAST_TEST_ROWS = 10


def leaking_features(train: LabeledRows, test: LabeledRows, weight_kind: str) -> dict[str, float]:
    """The columns that alone make under a twentieth of the baseline's mistakes on `test`, with their errors."""
    test = test.of_classes(train.y.unique())
    if len(test) < _LEAST_TEST_ROWS or min(train.y.nunique(), test.y.nunique()) < 2:
        return {}
    model = train.fit(NaiveBayesClassifier(missing="category", weight_kind=weight_kind), seed=0)
    schema = model.schema_
    train_labels = class_positions(train.y, model.classes_)
    test_labels = class_positions(test.y, model.classes_)
    # The commonest class of the test rows, so that a change of the classes' shares is not taken for a leak.
    baseline_error = test.mean(test_labels != np.bincount(test_labels, test.weights).argmax())
    columns = zip(schema.features, schema.encode(train.X).codes, schema.encode(test.X).codes, strict=True)
    leaks = {}
    for name, train_codes, test_codes in columns:
        rule = _one_feature_rule(model.counts_.table(name), train_codes, train_labels)
        error = test.mean(rule[test_codes] != test_labels)
        if error < baseline_error / 20:
            leaks[name] = error
    return leaks


def _one_feature_rule(counts: np.ndarray, codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The class for each state. A new state gets the class that has the most states that occur in one row only."""
    rows_in_state = np.bincount(codes, minlength=counts.shape[1])
    singletons = np.bincount(labels[rows_in_state[codes] == 1], minlength=len(counts))
    tie_breaker = counts.sum(axis=1) / counts.sum()
    class_of_new_state = (singletons + tie_breaker).argmax()
    return np.where(rows_in_state > 0, counts.argmax(axis=0), class_of_new_state)

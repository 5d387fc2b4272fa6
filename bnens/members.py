"""What each member of an ensemble says: ours, or scikit-learn's forests, bagging, boosting and voting."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from bnens._basics.labels import class_positions, most_probable
from bnens.exceptions import DataError, ParameterError

__all__ = ["member_predictions", "member_probabilities"]


def member_probabilities(model: Any, X: Any, *, members: Sequence[int] | None = None) -> np.ndarray:
    """Each member's class probabilities: (n_rows, n_members, n_classes), in the order of `model.classes_`.

    A member that only gives labels gives 0 and 1. `members` picks some by position. A pipeline or a grid search is
    opened. AODE and single networks are one member.
    """
    model, X = _unwrap(model, X)
    if hasattr(model, "_member_probabilities"):
        return model._member_probabilities(X, members)
    outputs = [
        _aligned_probabilities(member, own, _member_classes(model)) for member, own in _members(model, X, members)
    ]
    return np.stack(outputs, axis=1)


def member_predictions(model: Any, X: Any, *, members: Sequence[int] | None = None) -> np.ndarray:
    """Each member's class, in the user's labels: (n_rows, n_members)."""
    model, X = _unwrap(model, X)
    if hasattr(model, "_member_probabilities"):
        return model.classes_[most_probable(model._member_probabilities(X, members))]
    answers = (
        class_positions(member.predict(own), _member_classes(model)) for member, own in _members(model, X, members)
    )
    return model.classes_[np.column_stack(list(answers))]


def _aligned_probabilities(member: Any, X: Any, classes: Sequence[Any]) -> np.ndarray:
    """With a column for each of `classes`, though the member may not have seen them all."""
    if not hasattr(member, "predict_proba"):
        return np.eye(len(classes))[class_positions(member.predict(X), classes)]
    own = member.predict_proba(X)
    probabilities = np.zeros((len(own), len(classes)))
    probabilities[:, class_positions(member.classes_, classes)] = own
    return probabilities


def _unwrap(model: Any, X: Any) -> tuple[Any, Any]:
    if not hasattr(model, "fit"):
        raise ParameterError(f"Expected a fitted ensemble, not {type(model).__name__}.")
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        return _unwrap(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    return _unwrap(model.best_estimator_, X) if hasattr(model, "best_estimator_") else (model, X)


def _member_classes(model: Any) -> Sequence[Any]:
    """Members are fitted on class numbers, but for AdaBoost's."""
    from sklearn.ensemble import AdaBoostClassifier

    return list(model.classes_) if isinstance(model, AdaBoostClassifier) else range(len(model.classes_))


def _members(model: Any, X: Any, members: Sequence[int] | None) -> Iterator[tuple[Any, Any]]:
    """Each member of a scikit-learn ensemble, with the columns that it was fitted on."""
    from sklearn import ensemble

    forests = ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier
    if not isinstance(
        model, (*forests, ensemble.BaggingClassifier, ensemble.VotingClassifier, ensemble.AdaBoostClassifier)
    ):
        raise ParameterError(
            f"{type(model).__name__} has no members that bnens can read. Give one of bnens's ensembles, or "
            "scikit-learn's forests, bagging, AdaBoost or voting."
        )
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    if isinstance(X, pd.DataFrame) and hasattr(model, "feature_names_in_"):
        if absent := [name for name in model.feature_names_in_ if name not in X]:
            raise DataError(f"The table has no column {absent[0]!r}, which the model was fitted on. Add it.")
        X = X[model.feature_names_in_]
    if not isinstance(model, ensemble.VotingClassifier):
        X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
        if X.ndim != 2 or X.shape[1] != model.n_features_in_:
            raise DataError(f"X has shape {X.shape}, but the model was fitted on {model.n_features_in_} columns.")
    for i in range(len(model.estimators_)) if members is None else members:
        yield model.estimators_[i], X[:, model.estimators_features_[i]] if hasattr(model, "estimators_features_") else X

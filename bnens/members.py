"""What each member of an ensemble says: ours, or scikit-learn's forests, bagging, boosting and voting."""

from collections.abc import Sequence

import numpy as np

from bnens._basics.labels import class_positions
from bnens._basics.types import Classifier, TableLike
from bnens._estimators.access import decide
from bnens._estimators.base import TableClassifier
from bnens._estimators.foreign import scikit_member_classes, scikit_members, unwrap
from bnens._estimators.foreign_ensemble import member_outputs

__all__ = ["member_predictions", "member_probabilities"]


def member_probabilities(model: Classifier, X: TableLike, *, members: Sequence[int] | None = None) -> np.ndarray:
    """Each member's class probabilities.

    Parameters
    ----------
    model : fitted ensemble
        A pipeline or a grid search is opened. AODE and single networks are one member.
    X : table of shape (n_rows, n_features)
    members : list of int, default=None
        The positions of the members to ask; None asks all.

    Returns
    -------
    ndarray of shape (n_rows, n_members, n_classes)
        In the order of `model.classes_`. A member that only gives labels gives 0 and 1.
    """
    return member_outputs(model, X, members)


def member_predictions(model: Classifier, X: TableLike, *, members: Sequence[int] | None = None) -> np.ndarray:
    """Each member's predicted class.

    Parameters
    ----------
    model, X, members
        As for `member_probabilities`.

    Returns
    -------
    ndarray of shape (n_rows, n_members)
        In the user's own labels. Each member of a `DecisionClassifier` answers by its rule.
    """
    model, X = unwrap(model, X)
    if isinstance(model, TableClassifier):
        return model.classes_[decide(model, member_probabilities(model, X, members=members))]
    classes = scikit_member_classes(model)
    answers = [class_positions(member.predict(own), classes) for member, own in scikit_members(model, X, members)]
    return model.classes_[np.column_stack(answers)]

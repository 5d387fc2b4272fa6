"""What each member of an ensemble says: ours, or scikit-learn's forests, bagging, boosting and voting.

`member_predictions` gives the labels that the measures of `bnens.diversity` take, and `member_probabilities` the array
that the rules of `bnens.combiners` take.
"""

from collections.abc import Sequence

import numpy as np

from bnens._basics.arguments import Classifier, TableLike
from bnens._basics.labels import class_positions
from bnens._estimators.any_classifier import unwrap
from bnens._estimators.base import TableClassifier, decide
from bnens._estimators.foreign_ensemble import member_outputs, scikit_member_classes, scikit_members

__all__ = ["member_predictions", "member_probabilities"]


def member_probabilities(model: Classifier, X: TableLike, *, members: Sequence[int] | None = None) -> np.ndarray:
    """Ask each member of an ensemble for its class probabilities.

    Parameters
    ----------
    model : fitted ensemble
        One of bnens's or of scikit-learn's. A pipeline or a grid search is opened. AODE and single networks are one
        member.
    X : table of shape (n_rows, n_features)
        The rows, as the model's `predict` takes them.
    members : list of int, default=None
        The positions of the members to ask; None asks all.

    Returns
    -------
    ndarray of shape (n_rows, n_members, n_classes)
        In the order of ``model.classes_``. A member that only gives labels gives 0 and 1.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> structures = [bnens.Structure.naive([name]) for name in ("sepal width (cm)", "petal width (cm)")]
    >>> model = bnens.EnsembleClassifier(structures).fit(X, y)
    >>> bnens.members.member_probabilities(model, X[:1]).round(2).tolist()
    [[[0.8, 0.05, 0.15], [0.96, 0.02, 0.02]]]
    """
    return member_outputs(model, X, members)


def member_predictions(model: Classifier, X: TableLike, *, members: Sequence[int] | None = None) -> np.ndarray:
    """Ask each member of an ensemble for its predicted class.

    Parameters
    ----------
    model : fitted ensemble
        As for `member_probabilities`.
    X : table of shape (n_rows, n_features)
        The rows, as the model's `predict` takes them.
    members : list of int, default=None
        The positions of the members to ask; None asks all.

    Returns
    -------
    ndarray of shape (n_rows, n_members)
        In the user's own labels. Each member of a `DecisionClassifier` answers by its rule, but never abstains.

    Examples
    --------
    The training accuracy of four members that each see one feature:

    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> model = bnens.EnsembleClassifier([bnens.Structure.naive([name]) for name in X]).fit(X, y)
    >>> predictions = bnens.members.member_predictions(model, X)
    >>> [round(float((y == answers).mean()), 2) for answers in predictions.T]
    [0.73, 0.59, 0.95, 0.96]
    """
    model, X = unwrap(model, X)
    if isinstance(model, TableClassifier):
        return model.classes_[decide(model, member_probabilities(model, X, members=members))]
    classes = scikit_member_classes(model)
    answers = [class_positions(member.predict(own), classes) for member, own in scikit_members(model, X, members)]
    return model.classes_[np.column_stack(answers)]

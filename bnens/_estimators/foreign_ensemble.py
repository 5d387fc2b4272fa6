"""Opening scikit-learn's ensembles, so that their members are listed and pruned as ours are."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from bnens._basics.arguments import Classifier, TableLike
from bnens._basics.labels import Label, class_positions
from bnens._core.counts.counts import Counts
from bnens._core.data.dataset import Dataset
from bnens._core.data.table import as_frame
from bnens._core.nodes.combining import pool_of
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import apply_to_rows, fitted_model
from bnens._estimators.any_classifier import unwrap
from bnens._estimators.base import TableClassifier
from bnens._estimators.foreign import ForeignLeaf, aligned_probabilities, learn_input_format
from bnens._estimators.training import call_fit
from bnens.combiners import Combiner
from bnens.exceptions import DataError, ParameterError


def scikit_member_classes(ensemble: Classifier) -> Sequence[Label]:
    """Members are fitted on class numbers, but for AdaBoost's."""
    from sklearn.ensemble import AdaBoostClassifier

    return list(ensemble.classes_) if isinstance(ensemble, AdaBoostClassifier) else range(len(ensemble.classes_))


def scikit_members(model: Any, X: TableLike, members: Sequence[int] | None) -> Iterator[tuple[Classifier, TableLike]]:
    """Each member of a scikit-learn ensemble, with the columns that it was fitted on."""
    from sklearn import ensemble

    forests = ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier
    others = ensemble.BaggingClassifier, ensemble.VotingClassifier, ensemble.AdaBoostClassifier
    if not isinstance(model, (*forests, *others)):
        raise ParameterError(
            f"{type(model).__name__} has no members that bnens can read. Give one of bnens's ensembles, or "
            "scikit-learn's forests, bagging, AdaBoost or voting."
        )
    X = as_frame(X)
    if isinstance(X, pd.DataFrame) and hasattr(model, "feature_names_in_"):
        if absent := [name for name in model.feature_names_in_ if name not in X]:
            raise DataError(f"The table has no column {absent[0]!r}, which the model was fitted on. Add it.")
        X = X[model.feature_names_in_]
    if not isinstance(model, ensemble.VotingClassifier):
        X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
        if X.ndim != 2 or X.shape[1] != model.n_features_in_:
            raise DataError(f"X has shape {X.shape}, but the model was fitted on {model.n_features_in_} columns.")
    for i in range(len(model.estimators_)) if members is None else members:
        own = X[:, model.estimators_features_[i]] if hasattr(model, "estimators_features_") else X
        yield model.estimators_[i], own


def member_outputs(model: Classifier, X: TableLike, members: Sequence[int] | None) -> np.ndarray:
    """(n_rows, n_members, n_classes) of any ensemble that can be opened, in the order of its `classes_`."""
    model, X = unwrap(model, X)
    if isinstance(model, TableClassifier):
        ensemble = fitted_model(model)
        shape = (len(ensemble.members if members is None else members), len(model.classes_))
        return apply_to_rows(model, partial(ensemble.outputs, members=members), X, shape)
    classes = scikit_member_classes(model)
    outputs = [aligned_probabilities(member, own, classes) for member, own in scikit_members(model, X, members)]
    return np.stack(outputs, axis=1)


class ForeignEnsemble(TableClassifier):
    """One of scikit-learn's ensembles as one of ours. It fits `ensemble` in place, perhaps inside a pipeline."""

    def __init__(self, ensemble: Classifier) -> None:
        self.ensemble = ensemble

    def _fit(self, labeled: Dataset) -> Self:
        input_format = learn_input_format(self.ensemble, labeled)
        data, features = input_format.convert(labeled.table), np.arange(len(labeled.table.names))
        call_fit(self.ensemble, data, labeled)
        first_row = input_format.select(data, slice(1), features)
        n_members = member_outputs(self.ensemble, first_row, None).shape[1]
        predictors = [partial(_one_member, self.ensemble, i, labeled.classes) for i in range(n_members)]
        members = [ForeignLeaf(predict, input_format, features) for predict in predictors]
        combiner = own_rule(unwrap(self.ensemble, first_row)[0], n_members)
        return self._install(FittedModel(pool_of(members, combiner), Counts(input_format.schema)))


def own_rule(ensemble: Classifier, n_members: int) -> Combiner:
    """The fixed rule by which it picks a class. AdaBoost's is a weighted vote, and that of forests the mean."""
    if isinstance(ensemble, TableClassifier):
        return fitted_model(ensemble).combiner
    if hasattr(ensemble, "estimator_weights_"):
        return Combiner("vote", {"weights": ensemble.estimator_weights_[:n_members]})
    if not hasattr(ensemble, "voting"):
        return Combiner()
    rule = "vote" if ensemble.voting == "hard" else "mean"
    if ensemble.weights is None:
        return Combiner(rule)
    pairs = zip(ensemble.estimators, ensemble.weights, strict=True)
    return Combiner(rule, {"weights": np.array([weight for (_, member), weight in pairs if member != "drop"], float)})


def _one_member(ensemble: Classifier, position: int, classes: Sequence[Label], X: TableLike) -> np.ndarray:
    own = member_outputs(ensemble, X, [position])[:, 0]
    probabilities = np.zeros((len(own), len(classes)))
    probabilities[:, class_positions(ensemble.classes_, classes)] = own
    return probabilities

"""One of scikit-learn's ensembles behind our own interface, so that it is pruned as ours are."""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn, Self

import numpy as np

from bnens._basics.labels import Label, class_positions
from bnens._basics.types import Classifier, TableLike
from bnens._core.counts.counts import Counts
from bnens._core.data.targets import LabeledTable
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.state import State
from bnens._estimators.access import apply_to_rows, fitted_model
from bnens._estimators.base import ModelStore, TableClassifier
from bnens._estimators.foreign import (
    ForeignMember,
    aligned_probabilities,
    learn_input_format,
    scikit_member_classes,
    scikit_members,
    unwrap,
)
from bnens._estimators.training import call_fit
from bnens.combiners import Combiner
from bnens.exceptions import ModelFileError


class ForeignEnsemble(TableClassifier):
    """It fits `ensemble` in place, which may be inside a pipeline or a search."""

    def __init__(self, ensemble: Classifier) -> None:
        self.ensemble = ensemble

    def _fit(self, labeled: LabeledTable) -> Self:
        input_format = learn_input_format(self.ensemble, labeled)
        data, features = input_format.convert(labeled.table), np.arange(len(labeled.table.names))
        call_fit(self.ensemble, data, labeled)
        first_row = input_format.select(data, slice(1), features)
        n_members = member_outputs(self.ensemble, first_row, None).shape[1]
        predictors = [partial(_one_member, self.ensemble, i, labeled.classes) for i in range(n_members)]
        members = tuple(ForeignMember(predict, input_format, features) for predict in predictors)
        return self._install(
            FittedModel(
                Counts(input_format.schema), members, combiner=_own_rule(unwrap(self.ensemble, first_row)[0], n_members)
            )
        )

    def _state(self, store: ModelStore) -> NoReturn:
        raise ModelFileError(f"A {type(self.ensemble).__name__} cannot be saved. Store it with pickle instead.")

    def _restore(self, state: State, store: ModelStore) -> NoReturn:
        raise ModelFileError("A saved model holds no other library's classifier.")


def _own_rule(ensemble: Classifier, n_members: int) -> Combiner:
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


def _one_member(ensemble: Classifier, position: int, classes: Sequence[Label], X: TableLike) -> np.ndarray:
    own = member_outputs(ensemble, X, [position])[:, 0]
    probabilities = np.zeros((len(own), len(classes)))
    probabilities[:, class_positions(ensemble.classes_, classes)] = own
    return probabilities

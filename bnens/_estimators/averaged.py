"""Zanda's averaged dependence estimators, alone and as random-subspace ensembles."""

from abc import abstractmethod
from typing import Any, Self

import pandas as pd

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.types import Seed
from bnens._core.data.schema import Schema
from bnens._core.learners.averaged import SELECTIONS, AveragedLearner, Selection, draw_subspaces
from bnens._core.learners.fitting import ModelLearner
from bnens._core.model.combining import Rule, check_rule
from bnens._core.model.ensemble import Ensemble
from bnens._estimators.augmented import resolve_triple
from bnens._estimators.base import StagedClassifier
from bnens._estimators.network_model import CountModel
from bnens._estimators.randomness import random_generator


class AveragedModel(CountModel):
    selection: Selection

    def _install(self, ensemble: Ensemble) -> Self:
        self.decisions_ = pd.DataFrame(list(ensemble.decisions)).rename_axis("member")
        return super()._install(ensemble)

    def _selection(self) -> Selection:
        return self.selection if callable(self.selection) else check_choice("selection", self.selection, SELECTIONS)

    @abstractmethod
    def _ranks_features(self) -> bool:
        """Whether a member's three features are the most informative of more."""

    def _labels_chose_structure(self) -> bool:
        return self._ranks_features() or self.selection not in ("interaction", "fork", "collider")


class ADEClassifier(AveragedModel):
    """The mean of the class posteriors of the three forks, or the three colliders, over three features.

    Parameters
    ----------
    features : three names or indices, default=None
        None takes the three most informative.
    selection : str or function, default="interaction"
        When to take the colliders; a tie goes to the forks.

        - "interaction": the features' interaction information is positive
        - "conditional": their interaction information given the class is positive
        - "accuracy": the colliders are more accurate on the training rows
        - "evidence": the colliders have the larger marginal likelihood
        - "fork", "collider": never, always
        - a function of the `Statistics` and the three features' names: when it returns "collider", and not "fork"

    Attributes
    ----------
    decisions_ : DataFrame
        One row a member: `features`, `interaction_information` in bits, `shape`, and the rule's own figures.

    The other arguments and attributes are those of `NaiveBayesClassifier`.
    """

    def __init__(
        self,
        features: Any = None,
        *,
        selection: Selection = "interaction",
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "mdl",
        missing: str = "marginalize",
        n_jobs: int | None = None,
        weight_kind: str = "auto",
    ) -> None:
        super().__init__(
            prior=prior,
            estimate=estimate,
            categorical_features=categorical_features,
            numeric=numeric,
            missing=missing,
            n_jobs=n_jobs,
            weight_kind=weight_kind,
        )
        self.features = features
        self.selection = selection

    def _model_learner(self, schema: Schema) -> ModelLearner:
        candidates = schema.features if self.features is None else resolve_triple(schema, self.features)
        return AveragedLearner([candidates], self._selection(), keep_rest=False)

    def _ranks_features(self) -> bool:
        return self.features is None and len(self.schema_.features) > 3


class SubspaceADEClassifier(AveragedModel, StagedClassifier):
    """An ensemble of ADEs on random sets of features: irsADE, or rsADE with `selection="accuracy"`.

    Parameters
    ----------
    n_estimators : int, default=50
        The number of members. Their sets of features differ for as long as there are new ones.
    selection : str or function, default="interaction"
        How each member chooses between forks and colliders; see `ADEClassifier`.
    subspace_size : int, default=3
        Features in a member. Above three, the three most informative have the arcs and come first in
        `decisions_`, and the rest are plain children of the class.
    combiner : one of `combiners.COMBINERS`, or a function, default="mean"
        A trained rule learns from the members' leave-one-out outputs, and is kept in `combiner_`. It needs the rows, so
        the model then has no `partial_fit`. A function takes the members' probabilities (n_rows, n_members,
        n_classes) and returns (n_rows, n_classes); such a model pickles, but `save` refuses it.
    random_state : int, RandomState or None, default=None

    The other arguments and the attributes are those of `ADEClassifier`.
    """

    def __init__(
        self,
        n_estimators: int = 50,
        *,
        selection: Selection = "interaction",
        subspace_size: int = 3,
        combiner: Rule = "mean",
        random_state: Seed = None,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "mdl",
        missing: str = "marginalize",
        n_jobs: int | None = None,
        weight_kind: str = "auto",
    ) -> None:
        super().__init__(
            prior=prior,
            estimate=estimate,
            categorical_features=categorical_features,
            numeric=numeric,
            missing=missing,
            n_jobs=n_jobs,
            weight_kind=weight_kind,
        )
        self.n_estimators = n_estimators
        self.selection = selection
        self.subspace_size = subspace_size
        self.combiner = combiner
        self.random_state = random_state

    def _model_learner(self, schema: Schema) -> ModelLearner:
        size = check_integer("subspace_size", self.subspace_size, 3)
        count = check_integer("n_estimators", self.n_estimators, 1)
        subspaces = draw_subspaces(schema.features, size, count, random_generator(self.random_state))
        return AveragedLearner(subspaces, self._selection(), check_rule(self.combiner))

    def _ranks_features(self) -> bool:
        return self.subspace_size > 3

    def _resumed_learner(self) -> ModelLearner:
        subspaces = [decision["features"] for decision in self._ensemble.decisions]
        return AveragedLearner(subspaces, self._selection(), check_rule(self.combiner))

    def _install(self, ensemble: Ensemble) -> Self:
        self.combiner_ = ensemble.combiner
        return super()._install(ensemble)

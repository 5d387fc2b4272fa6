"""Keeping the members of an ensemble that together say most about the class."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.labels import most_probable
from bnens._basics.types import Classifier, Seed
from bnens._core.data.targets import LabeledTable
from bnens._core.model.combining import Rule, check_rule, make_combiner
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.selection import CRITERIA, most_informative_members
from bnens._core.model.state import State, require
from bnens._estimators.access import check_as_member, members_of, takes_unlabeled
from bnens._estimators.averaged import SubspaceADEClassifier
from bnens._estimators.base import ModelStore, StagedClassifier, TableClassifier, fit_holding_out
from bnens._estimators.foreign_ensemble import ForeignEnsemble
from bnens._estimators.randomness import random_generator, seeded
from bnens.combiners import Combiner
from bnens.exceptions import ParameterError


class PrunedEnsembleClassifier(StagedClassifier):
    """Fits an ensemble, and keeps the members that `diversity.select_members` picks from their held-out predictions.

    ADE ensembles are held out row by row, and bagging and subspace ones in five folds, so both use every row. A
    forest chooses its structures on three quarters of the rows, is pruned on the rest, and counts its tables on all.
    Any other ensemble is fitted on three quarters of the rows, and pruned on the rest.

    Parameters
    ----------
    ensemble : any ensemble that `bnens.members` can read, default=None
        None is irsADE.
    n_keep : int, default=10
    criterion : "jmi", "mrmr", "cife" or "relevancy", default="jmi"
    combiner : one of `combiners.COMBINERS`, or a function as in `SubspaceADEClassifier`, default="mean"
        It replaces the ensemble's own rule.
    random_state : int, RandomState or None, default=None
        It also seeds an ensemble that has no seed of its own.

    Attributes
    ----------
    ensemble_ : the fitted ensemble, whole
    kept_ : the positions of the members kept, in the order chosen
    combiner_ : Combiner
    classes_, schema_, and `networks_` if the members are networks
    """

    def __init__(
        self,
        ensemble: Classifier | None = None,
        n_keep: int = 10,
        *,
        criterion: str = "jmi",
        combiner: Rule = "mean",
        random_state: Seed = None,
    ) -> None:
        self.ensemble = ensemble
        self.n_keep = n_keep
        self.criterion = criterion
        self.combiner = combiner
        self.random_state = random_state

    def _base(self) -> Classifier:
        if self.ensemble is None:
            return SubspaceADEClassifier()
        is_estimator = hasattr(self.ensemble, "get_params") and is_classifier(self.ensemble)
        if not is_estimator or isinstance(self.ensemble, PrunedEnsembleClassifier):
            raise ParameterError(f"ensemble must be an unpruned ensemble of classifiers, not {self.ensemble!r}.")
        check_as_member(self.ensemble)
        return clone(self.ensemble)

    @property
    def _takes_unlabeled(self) -> bool:
        return takes_unlabeled(self._base())

    def _fit(self, labeled: LabeledTable) -> Self:
        n_keep = check_integer("n_keep", self.n_keep, 1)
        criterion, rule = check_choice("criterion", self.criterion, CRITERIA), check_rule(self.combiner)
        random = random_generator(self.random_state)
        base = seeded(self._base(), random.randint(2**31))
        whole = base if isinstance(base, TableClassifier) else ForeignEnsemble(base)
        outputs, labels, weights = fit_holding_out(whole, labeled, random)
        kept = most_informative_members(labels, most_probable(outputs).T, n_keep, criterion, weights)
        self.ensemble_: Any = base
        return self._keep(members_of(whole), kept, make_combiner(rule, outputs[:, kept], labels, weights))

    def _keep(self, whole: Ensemble, kept: np.ndarray, combiner: Combiner) -> Self:
        self.kept_, self.combiner_ = kept, combiner
        members = tuple(whole.members[i] for i in kept)
        decisions = tuple(whole.decisions[i] for i in kept) if whole.decisions else ()
        return self._install(Ensemble(whole.counts, members, decisions, combiner))

    def _state(self, store: ModelStore) -> State:
        return {
            "ensemble": store.write_model(self.ensemble_),
            "kept": self.kept_.tolist(),
            "combiner": store.write_combiner(self.combiner_),
        }

    def _restore(self, state: State, store: ModelStore) -> Self:
        self.ensemble_ = store.read_model(state["ensemble"])
        whole, kept = members_of(self.ensemble_), state["kept"]
        require(kept and all(type(i) is int and 0 <= i < len(whole.members) for i in kept), "it keeps an absent member")
        combiner = store.read_combiner(state["combiner"], len(kept), len(whole.schema.classes))
        return self._keep(whole, np.array(kept), combiner)

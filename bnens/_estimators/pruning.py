"""Keeping the members of an ensemble that together say most about the class."""

from itertools import repeat
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.labels import most_probable
from bnens._basics.types import Classifier, Seed
from bnens._core.data.targets import LabeledTable
from bnens._core.nodes.combining import FunctionCombiner, Rule, check_rule, is_trained, make_combiner
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.selection import CRITERIA, most_informative_members
from bnens._core.nodes.state import State, require
from bnens._estimators.access import check_as_member, fitted_model, takes_unlabeled
from bnens._estimators.averaged import SubspaceADEClassifier
from bnens._estimators.base import ModelStore, StagedClassifier, TableClassifier, fit_holding_out
from bnens._estimators.class_shares import learned_shares
from bnens._estimators.docstrings import shared
from bnens._estimators.foreign_ensemble import ForeignEnsemble
from bnens._estimators.overrides import overridden_methods, refuse_override
from bnens._estimators.own_ensemble import EnsembleClassifier
from bnens._estimators.randomness import random_generator, seeded
from bnens._estimators.resampling import ResamplingEnsemble
from bnens.combiners import Combiner
from bnens.exceptions import ParameterError

# These can leave a whole group out and still learn from every row.
_HOLDING_OUT_GROUPS = (EnsembleClassifier, ResamplingEnsemble, SubspaceADEClassifier)


@shared
class PrunedEnsembleClassifier(StagedClassifier):
    """An ensemble cut down to the members whose predictions together say most about the class.

    It fits `ensemble`, and then picks members one at a time from their held-out predictions, as
    `diversity.select_members` does. The next member m is the one with the most mutual information with the class y,
    less a penalty for repeating the members s that are already chosen::

        "jmi":        I(m; y) - mean over s of (I(m; s) - I(m; s | y))
        "cife":       I(m; y) - sum over s of (I(m; s) - I(m; s | y))
        "mrmr":       I(m; y) - mean over s of I(m; s)
        "relevancy":  I(m; y)

    Choose it for a smaller ensemble, which predicts faster and is easier to inspect.

    Parameters
    ----------
    ensemble : classifier, default=None
        The ensemble to fit and prune: any that `bnens.members` can read, scikit-learn's included. None is irsADE, the
        default `SubspaceADEClassifier`.
    n_keep : int, default=10
        The number of members to keep. An ensemble that has fewer keeps them all.
    criterion : {"jmi", "mrmr", "cife", "relevancy"}, default="jmi"
        The score above: joint mutual information, minimum redundancy maximum relevancy, conditional infomax feature
        extraction, or relevancy alone.
    combiner : str or callable, default=None
        The rule for the members that are kept, in any form that `EnsembleClassifier` takes. None is the ensemble's own
        rule: a trained one is trained again for those members, and a function gets them in their original order.
    $random_state
        It also seeds an ensemble that has no seed of its own.

    Attributes
    ----------
    ensemble_ : classifier
        The fitted ensemble, with all its members.
    kept_ : ndarray of shape (n_kept,)
        The positions in ``ensemble_`` of the members that are kept, in the order in which they were chosen.
    $combiner_
    $networks_
        They are those of the kept members, and are set only if the members are made of networks.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    bnens.diversity.select_members : Makes the same choice from predictions that you have.

    Notes
    -----
    How the rows are held out depends on the ensemble:

    - ADE ensembles, Bayesian TAN and an `EnsembleClassifier` of structures are held out row by row.
    - Bagging, subspaces and any other `EnsembleClassifier` are held out in five folds. Like those above, their
      members learn from every row.
    - A Bayes forest chooses its structures on three quarters of the rows, is pruned on the rest, and counts its tables
      on all.
    - Any other ensemble is fitted on three quarters of the rows, and pruned on the rest.

    With `groups` in `fit`, a group is held out whole. ADE ensembles and structures are then held out in five folds, and
    Bayesian TAN and the forest learn from three quarters of the groups.

    References
    ----------
    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.
    Section 7.2.2.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> whole = bnens.SubspaceADEClassifier(n_estimators=30)
    >>> model = bnens.PrunedEnsembleClassifier(whole, n_keep=5, random_state=0).fit(X[::2], y[::2])
    >>> model.kept_.tolist()
    [28, 5, 17, 22, 6]
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.94
    """

    def __init__(
        self,
        ensemble: Classifier | None = None,
        n_keep: int = 10,
        *,
        criterion: str = "jmi",
        combiner: Rule | None = None,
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
        if overridden_methods(self.ensemble):
            refuse_override(self.ensemble, "a part of its members")
        return clone(self.ensemble)

    @property
    def _takes_unlabeled(self) -> bool:
        return takes_unlabeled(self._base())

    def _holds_rows_out(self) -> bool:
        return True

    def _scores_every_row(self) -> bool:
        return True

    def _fit(self, labeled: LabeledTable) -> Self:
        n_keep = check_integer("n_keep", self.n_keep, 1)
        criterion = check_choice("criterion", self.criterion, CRITERIA)
        rule = None if self.combiner is None else check_rule(self.combiner)
        random = random_generator(self.random_state)
        base = seeded(self._base(), random.randint(2**31))
        whole = base if isinstance(base, TableClassifier) else ForeignEnsemble(base)
        if labeled.groups is None or isinstance(whole, _HOLDING_OUT_GROUPS):
            outputs, labels, weights = fit_holding_out(whole, labeled, random)
        else:
            outputs, labels, weights = TableClassifier._fit_holding_out(whole, labeled, random)
        kept = most_informative_members(labels, most_probable(outputs).T, n_keep, criterion, weights)
        self.ensemble_: Any = base
        members = fitted_model(whole)
        if rule is None and not is_trained(members.combiner.name):
            return self._keep(members, *_inherited(members.combiner, kept))
        rule = members.combiner.name if rule is None else rule
        if is_trained(rule):
            return self._keep(members, kept, make_combiner(rule, outputs[:, kept], labels, weights))
        few = FittedModel(members.counts, tuple(members.members[i] for i in kept))
        return self._keep(
            members, kept, few.with_fixed_rule(rule, shares=repeat(learned_shares(base, labeled))).combiner
        )

    def _keep(self, whole: FittedModel, kept: np.ndarray, combiner: Combiner) -> Self:
        self.kept_, self.combiner_ = kept, combiner
        members = tuple(whole.members[i] for i in kept)
        decisions = tuple(whole.decisions[i] for i in kept) if whole.decisions else ()
        return self._install(FittedModel(whole.counts, members, decisions, combiner))

    def _state(self, store: ModelStore) -> State:
        return {
            "ensemble": store.write_model(self.ensemble_),
            "kept": self.kept_.tolist(),
            "combiner": store.write_combiner(self.combiner_),
        }

    def _restore(self, state: State, store: ModelStore) -> Self:
        self.ensemble_ = store.read_model(state["ensemble"])
        whole, kept = fitted_model(self.ensemble_), state["kept"]
        require(kept and all(type(i) is int and 0 <= i < len(whole.members) for i in kept), "it keeps an absent member")
        combiner = store.read_combiner(state["combiner"], len(kept), len(whole.schema.classes))
        return self._keep(whole, np.array(kept), combiner)


def _inherited(combiner: Combiner, kept: np.ndarray) -> tuple[np.ndarray, Combiner]:
    """The order of the kept members, and a fixed rule for them alone. Its state has an entry for each member."""
    if isinstance(combiner, FunctionCombiner):
        return np.sort(kept), combiner
    state = {name: values[kept] for name, values in combiner.state.items()}
    if "weights" in state and not state["weights"].any():
        del state["weights"]
    return kept, Combiner(combiner.name, state)

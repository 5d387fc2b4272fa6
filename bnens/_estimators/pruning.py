"""Keeping the members of an ensemble that together say most about the class."""

from dataclasses import replace
from itertools import repeat
from typing import Any, Self

import numpy as np

from bnens._basics.arguments import Classifier, Seed, check_choice, check_integer
from bnens._basics.labels import most_probable
from bnens._core.data.dataset import Dataset
from bnens._core.learners.selection import CRITERIA, most_informative_members
from bnens._core.nodes.combining import FunctionCombiner, HeldOutOutputs, Rule, check_rule, is_trained, pool_of
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import LogSum, Mean, Mixture
from bnens._estimators.access import fitted_model
from bnens._estimators.averaged import SubspaceADEClassifier
from bnens._estimators.base import StagedClassifier, TableClassifier, fit_holding_out
from bnens._estimators.docstrings import shared
from bnens._estimators.foreign_ensemble import ForeignEnsemble
from bnens._estimators.inner_models import new_classifier
from bnens._estimators.member_fitting import MemberEnsemble
from bnens._estimators.overrides import overridden_methods, refuse_override
from bnens._estimators.training import learned_priors, random_generator, seeded
from bnens.combiners import Combiner
from bnens.exceptions import ParameterError

# These can leave a whole group out and still learn from every row.
_HOLDING_OUT_GROUPS = (MemberEnsemble, SubspaceADEClassifier)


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
    ensemble : classifier, str or path, default=None
        The ensemble to fit and prune, or its card's name or path: any that `bnens.members` can read, scikit-learn's
        included. None is irsADE, the default `SubspaceADEClassifier`.
    n_keep : int, default=10
        The number of members to keep. An ensemble that has fewer keeps them all.
    criterion : {"jmi", "mrmr", "cife", "relevancy"}, default="jmi"
        The score above: joint mutual information, minimum redundancy maximum relevancy, conditional infomax feature
        extraction, or relevancy alone.
    combiner : str or callable, default=None
        The rule for the members that are kept, in any form that `EnsembleClassifier` takes. None is the ensemble's own
        rule: a trained one is trained again for those members, and a function gets them in their original order.
        For the boosted forest it is "stacked".
    $random_state
        It also seeds an ensemble that has no seed of its own.

    Attributes
    ----------
    ensemble_ : classifier
        The fitted ensemble, with all its members.
    kept_ : ndarray of shape (n_kept,)
        The positions in ``ensemble_`` of the members that are kept, in the order in which they were chosen.
    $combiner_
    $member_weights_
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

    _saved = ("ensemble_", "kept_")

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

    def _parts(self) -> list[Classifier]:
        base = SubspaceADEClassifier() if self.ensemble is None else new_classifier(self.ensemble, "ensemble")
        if isinstance(base, PrunedEnsembleClassifier):
            raise ParameterError(f"ensemble must be an unpruned ensemble of classifiers, not {self.ensemble!r}.")
        if overridden_methods(base):
            refuse_override(base, "a part of its members")
        return [base]

    def _holds_rows_out(self) -> bool:
        return True

    def _scores_every_row(self) -> bool:
        return True

    def _fit(self, labeled: Dataset) -> Self:
        n_keep = check_integer("n_keep", self.n_keep, 1)
        criterion = check_choice("criterion", self.criterion, CRITERIA)
        rule = None if self.combiner is None else check_rule(self.combiner)
        random = random_generator(self.random_state)
        base = seeded(self._parts()[0], random.randint(2**31))
        whole = base if isinstance(base, TableClassifier) else ForeignEnsemble(base)
        if labeled.groups is None or isinstance(whole, _HOLDING_OUT_GROUPS):
            outputs, labels, weights = fit_holding_out(whole, labeled, random)
        else:
            outputs, labels, weights = TableClassifier._fit_holding_out(whole, labeled, random)
        fitted = fitted_model(whole)
        # Stacking is the rule that adds up the members' logs, as the boosted forest does.
        own = Combiner("stacked") if isinstance(fitted.child, LogSum) else fitted.combiner
        is_inherited = rule is None and not is_trained(own.name)
        # A member to which the user gave no weight has no say, and must not get one by being kept.
        has_say = own.state["weights"] > 0 if is_inherited and "weights" in own.state else np.ones(outputs.shape[1])
        candidates = np.flatnonzero(has_say)
        answers = most_probable(outputs).T[candidates]
        kept = candidates[most_informative_members(labels, answers, n_keep, criterion, weights)]
        if rule is None and isinstance(own, FunctionCombiner):
            kept = np.sort(kept)
        members = tuple(fitted.members[position] for position in kept)
        decisions = tuple(fitted.decisions[position] for position in kept) if fitted.decisions else ()
        few = FittedModel(Mean(members), fitted.counts, decisions)
        if is_inherited and type(fitted.child) is Mixture:  # Bayesian TAN
            few = replace(few, child=Mixture(members))
        elif is_inherited:  # the state of a fixed rule has an entry for each member
            state = {name: values[kept] for name, values in own.state.items()}
            few = replace(few, child=pool_of(members, replace(own, state=state)))
        else:
            held, priors = HeldOutOutputs(outputs[:, kept], labels, weights), repeat(learned_priors(base, labeled))
            few = few.combined(own.name if rule is None else rule, held, stand_ins=priors)
        self.ensemble_: Any = base
        self.kept_ = kept
        return self._install(few)

    def _install(self, fitted: FittedModel) -> Self:
        self.combiner_ = fitted.combiner
        return super()._install(fitted)

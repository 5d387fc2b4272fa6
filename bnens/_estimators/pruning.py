"""Keeping the members of an ensemble that together say most about the class."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier

from bnens._basics.arguments import check_choice, check_integer
from bnens._basics.labels import class_positions, most_probable
from bnens._core.data.rows import MemoryRows
from bnens._core.data.schema import align, make_encoder
from bnens._core.data.targets import UNLABELED, LabeledTable
from bnens._core.model.leave_one_out import held_out_outputs
from bnens._estimators.averaged import SubspaceADEClassifier
from bnens._estimators.base import (
    CountModel,
    NetworkModel,
    random_generator,
    read_training,
    rule_weights,
    seeded,
)
from bnens._estimators.committee import Committee
from bnens._estimators.feeds import Feed, Share, learn_feed
from bnens._estimators.perceptrons.classifier import NegativeCorrelationClassifier
from bnens._estimators.resampling import ResamplingEnsemble, stratified_folds
from bnens.combiners import COMBINERS, Combiner, fit_combiner
from bnens.diversity._information import CRITERIA, select_members
from bnens.exceptions import ParameterError, UnseenCategoryWarning
from bnens.members import member_probabilities


class PrunedEnsembleClassifier(Committee):
    """Fits an ensemble, and keeps the members that `diversity.select_members` picks from their held-out predictions.

    ADE ensembles are held out row by row, and bagging and subspace ones in five folds, so both use every row. Any other
    ensemble is fitted on three quarters of the rows, and pruned on the rest.

    Parameters
    ----------
    ensemble : any ensemble that `bnens.members` can read, default=None
        None is irsADE.
    n_keep : int, default=10
    criterion : "jmi", "mrmr", "cife" or "relevancy", default="jmi"
    combiner : one of `combiners.COMBINERS`, default="mean"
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
        ensemble: Any = None,
        n_keep: int = 10,
        *,
        criterion: str = "jmi",
        combiner: str = "mean",
        random_state: Any = None,
    ) -> None:
        self.ensemble = ensemble
        self.n_keep = n_keep
        self.criterion = criterion
        self.combiner = combiner
        self.random_state = random_state

    def _base(self) -> Any:
        if self.ensemble is None:
            return SubspaceADEClassifier()
        if (
            not hasattr(self.ensemble, "get_params")
            or not is_classifier(self.ensemble)
            or isinstance(self.ensemble, type(self))
        ):
            raise ParameterError(f"ensemble must be an unpruned ensemble of classifiers, not {self.ensemble!r}.")
        return clone(self.ensemble)

    @property
    def _takes_unlabeled(self) -> bool:
        return isinstance(self.ensemble, ResamplingEnsemble) and self.ensemble._takes_unlabeled

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table X (n_rows, n_features) and its labels y (n_rows,)."""
        n_keep, criterion = check_integer("n_keep", self.n_keep, 1), check_choice("criterion", self.criterion, CRITERIA)
        check_choice("combiner", self.combiner, COMBINERS)
        labeled = read_training(self, X, y, sample_weight)
        random = random_generator(self.random_state)
        ensemble = seeded(self._base(), random.randint(2**31))
        feed, outputs, labels, weights = _fit_holding_out(ensemble, labeled, random)
        kept = select_members(labels, most_probable(outputs), n_keep, criterion=criterion, sample_weight=weights)
        return self._assemble(feed, ensemble, kept, fit_combiner(self.combiner, outputs[:, kept], labels, weights))

    def _assemble(self, feed: Feed | None, ensemble: Any, kept: np.ndarray, combiner: Combiner) -> Self:
        """`feed` is None for one of our own ensembles, which reads tables itself."""
        self._feed, self.ensemble_, self.kept_, self.combiner_ = feed, ensemble, kept, combiner
        whole = getattr(ensemble, "_ensemble", None)
        pruned = whole and replace(
            whole, members=tuple(whole.members[i] for i in kept), decisions=(), combiner=combiner
        )
        self._describe(ensemble.schema_ if feed is None else feed.schema, pruned)
        return self

    @property
    def _n_members(self) -> int:
        return len(self.kept_)

    def _member_probabilities(self, X: Any, members: Sequence[int] | None) -> np.ndarray:
        chosen = (self.kept_ if members is None else self.kept_[list(members)]).tolist()
        table = align(X, self.schema_.features, self.schema_.naming, type(self).__name__)
        data = table if self._feed is None else self._feed.read(table)
        return _outputs(self.ensemble_, data, chosen, self.schema_.classes)


def _outputs(ensemble: Any, data: Any, members: Sequence[int] | None, classes: Sequence[Any]) -> np.ndarray:
    own = member_probabilities(ensemble, data, members=members)
    outputs = np.zeros((*own.shape[:2], len(classes)))
    outputs[:, :, class_positions(ensemble.classes_, classes)] = own
    return outputs


def _fit_holding_out(
    ensemble: Any, labeled: LabeledTable, random: np.random.RandomState
) -> tuple[Feed | None, np.ndarray, np.ndarray, np.ndarray]:
    """Fit the ensemble. Returns its feed, and its members' held-out outputs with their rows' labels and weights."""
    if isinstance(ensemble, CountModel):
        encoder = make_encoder(ensemble._fit(labeled).schema_, labeled.table)
        outputs, sample = held_out_outputs(
            ensemble._ensemble, MemoryRows.weighted(encoder, labeled, ensemble.counts_._weighting)
        )
        return None, outputs, sample.labels, sample.weights
    if isinstance(ensemble, ResamplingEnsemble):
        known = labeled.labels != UNLABELED
        return (
            None,
            np.asarray(ensemble._fit(labeled, hold_out=True)),
            labeled.labels[known],
            rule_weights(ensemble, labeled)[known],
        )
    # A class's first row goes to training, so that the ensemble meets every class.
    held = stratified_folds(labeled, 4, random) == 1
    held[np.unique(labeled.labels, return_index=True)[1]] = False
    if isinstance(ensemble, NetworkModel | NegativeCorrelationClassifier):
        ensemble._fit(labeled.take(np.flatnonzero(~held)))
        feed, data = None, labeled.table
    else:
        feed = learn_feed(ensemble, labeled)
        data = feed.read(labeled.table)
        feed.fit(ensemble, data, labeled, Share(np.arange(len(labeled.table.names)), (~held).astype(int), 0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnseenCategoryWarning)
        return (
            feed,
            _outputs(ensemble, data, None, labeled.classes)[held],
            labeled.labels[held],
            rule_weights(ensemble, labeled)[held],
        )

"""Bagging and random subspaces, over our models or any scikit-learn classifier."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier

from bnens._basics.arguments import check_choice, check_integer, check_number
from bnens._basics.progress import track
from bnens._core.counts.counts import Counts
from bnens._core.data.schema import align
from bnens._core.data.targets import UNLABELED, LabeledTable
from bnens._core.data.threads import map_threads
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.nested import NestedMember
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens._estimators.base import random_generator, read_training, rule_weights, seeded, warn_if_blind
from bnens._estimators.committee import Committee
from bnens._estimators.feeds import Feed, NetworkFeed, Share, learn_feed
from bnens.combiners import COMBINERS, TRAINED, Combiner, fit_combiner
from bnens.exceptions import DataError, ParameterError, UnseenCategoryWarning

_FOLDS = 5


class ResamplingEnsemble(Committee):
    estimator: Any
    n_estimators: int
    combiner: str
    n_jobs: int | None
    random_state: Any

    @abstractmethod
    def _draw(self, labeled: LabeledTable, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
        """One member's features, and how many times it sees each row."""

    def _base(self) -> Any:
        if self.estimator is None:
            return NaiveBayesClassifier()
        if not hasattr(self.estimator, "get_params") or not is_classifier(self.estimator):
            raise ParameterError(f"estimator must be a classifier, not {self.estimator!r}.")
        return self.estimator

    @property
    def _takes_unlabeled(self) -> bool:
        return getattr(self._base(), "_takes_unlabeled", False)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table X (n_rows, n_features) and its labels y (n_rows,)."""
        self._fit(read_training(self, X, y, sample_weight))
        if self._ensemble is not None:
            warn_if_blind(self._ensemble)
        return self

    def _fit(self, labeled: LabeledTable, *, hold_out: bool = False) -> np.ndarray | None:
        """Returns the members' held-out outputs on the labeled rows, if asked to or if the rule needs them."""
        trained = check_choice("combiner", self.combiner, COMBINERS) in TRAINED
        random = random_generator(self.random_state)
        size = check_integer("n_estimators", self.n_estimators, 1)
        shares = [Share(*self._draw(labeled, random), random.randint(2**31)) for _ in range(size)]
        feed = learn_feed(self._base(), labeled)
        data = feed.read(labeled.table)

        def fit_member(share: Share) -> Any:
            return feed.fit(seeded(clone(self._base()), share.seed, override=True), data, labeled, share)

        def held_out(share: Share) -> np.ndarray:
            """The same member, fitted again without each fold."""
            outputs = np.zeros((len(folds), len(labeled.classes)))
            for fold in np.unique(folds[folds >= 0]):
                repeats = share.repeats * (folds != fold)
                if not _has_two_classes(labeled, repeats):
                    repeats = (folds != fold).astype(int)
                member = fit_member(share._replace(repeats=repeats))
                outputs[folds == fold] = feed.proba(member, data, share.features)[folds == fold]
            return outputs[folds >= 0]

        members = list(track(map_threads(fit_member, shares, self.n_jobs), "Fitting members", size))
        outputs, known = None, labeled.labels != UNLABELED
        if trained or hold_out:
            folds = stratified_folds(labeled, _FOLDS, random)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UnseenCategoryWarning)  # any rare level is new to some fold
                outputs = np.stack(list(track(map_threads(held_out, shares, self.n_jobs), "Holding out", size)), axis=1)
        combiner = fit_combiner(self.combiner, outputs, labeled.labels[known], rule_weights(self, labeled)[known])
        self._assemble(feed, members, [share.features for share in shares], combiner)
        return outputs

    def _assemble(self, feed: Feed, members: list[Any], features: list[np.ndarray], combiner: Combiner) -> Self:
        self._feed, self.estimators_, self.estimators_features_, self.combiner_ = feed, members, features, combiner
        ensemble = None
        if isinstance(feed, NetworkFeed):
            nested = tuple(NestedMember(member._ensemble, feed.schema) for member in members)
            ensemble = Ensemble(Counts(feed.schema, _origin="members"), nested, combiner=combiner)
        self._describe(feed.schema, ensemble)
        return self

    @property
    def _n_members(self) -> int:
        return len(self.estimators_)

    def _member_probabilities(self, X: Any, members: Sequence[int] | None) -> np.ndarray:
        data = self._feed.read(align(X, self.schema_.features, self.schema_.naming, type(self).__name__))

        def proba(i: int) -> np.ndarray:
            return self._feed.proba(self.estimators_[i], data, self.estimators_features_[i])

        chosen = range(len(self.estimators_)) if members is None else members
        return np.stack(list(map_threads(proba, chosen, self.n_jobs)), axis=1)


def _has_two_classes(labeled: LabeledTable, repeats: np.ndarray) -> bool:
    return len(np.unique(labeled.labels[(repeats > 0) & (labeled.labels != UNLABELED)])) > 1


def stratified_folds(labeled: LabeledTable, n_folds: int, random: np.random.RandomState) -> np.ndarray:
    """Each row's fold, dealt class by class; -1 for an unlabeled row."""
    if np.sort(np.bincount(labeled.labels[labeled.labels != UNLABELED]))[-2] < 2:
        raise DataError("Held-out outputs need two classes of at least two rows each. Give more labeled rows.")
    order = random.permutation(np.flatnonzero(labeled.labels != UNLABELED))
    folds = np.full(len(labeled.labels), -1)
    folds[order[np.argsort(labeled.labels[order], kind="stable")]] = np.arange(len(order)) % n_folds
    return folds


class BootstrapEnsembleClassifier(ResamplingEnsemble):
    """Bagging: each member learns from rows drawn with replacement.

    Parameters
    ----------
    estimator : any classifier, default=None
        None is naive Bayes. Network models share one schema. A classifier that takes only numbers gets an indicator for
        each level, and the mean for a missing number if it takes no NaN. A pipeline gets the table as it is.
    n_estimators : int, default=10
    resample : "all" or "labeled", default="all"
        With a semi-supervised estimator, "all" is the thesis's BaggingLU, and "labeled" its BaggingL, where each member
        has every unlabeled row.
    combiner : one of `combiners.COMBINERS`, default="mean"
        A trained rule learns from five-fold held-out outputs, so fitting takes about five times as long.
    n_jobs : int, default=None
        Threads; -1 uses every core. The result does not depend on it.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    estimators_ : the fitted members
    estimators_features_ : the positions of each member's columns
    combiner_ : Combiner
    classes_, schema_, and `networks_` if the members are network models
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        resample: str = "all",
        combiner: str = "mean",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.resample = resample
        self.combiner = combiner
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _draw(self, labeled: LabeledTable, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
        known, repeats = labeled.labels != UNLABELED, np.ones(len(labeled.labels), dtype=np.int32)
        groups = [known, ~known] if check_choice("resample", self.resample, ("all", "labeled")) == "all" else [known]
        while True:
            for group in (group for group in groups if group.any()):
                repeats[group] = np.bincount(random.randint(group.sum(), size=group.sum()), minlength=group.sum())
            if _has_two_classes(labeled, repeats):
                return np.arange(len(labeled.table.names)), repeats


class SubspaceEnsembleClassifier(ResamplingEnsemble):
    """Random subspaces: each member learns from all the rows, and some of the columns.

    Parameters
    ----------
    max_features : float or int, default=0.5
        A share of the columns, rounded to the nearest number, or a number of them.

    The other arguments and the attributes are those of `BootstrapEnsembleClassifier`.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_features: float = 0.5,
        combiner: str = "mean",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.combiner = combiner
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _draw(self, labeled: LabeledTable, random: np.random.RandomState) -> tuple[np.ndarray, np.ndarray]:
        width, wanted = len(labeled.table.names), check_number("max_features", self.max_features, 0)
        if wanted > (width if isinstance(self.max_features, Integral) else 1):
            raise ParameterError(f"max_features={self.max_features} asks for more than the {width} feature(s) of X.")
        size = int(wanted) if isinstance(self.max_features, Integral) else max(1, int(wanted * width + 0.5))
        return np.sort(random.choice(width, size, replace=False)), np.broadcast_to(1, labeled.labels.shape)

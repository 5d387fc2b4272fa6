"""The Bayes forest, and the boosted forest that starts from one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_integer, listing
from bnens._core.data.dataset import Dataset
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import PartlyHeldRows, Rows
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.errors import Errors
from bnens._core.learners.boosting.learner import learn_boosted_forest
from bnens._core.learners.boosting.monotone import read_directions
from bnens._core.learners.boosting.start import FAMILIES, Request
from bnens._core.learners.boosting.weighing import N_FOLDS
from bnens._core.learners.forest.learner import learn_forest
from bnens._core.nodes.combining import HeldOutOutputs
from bnens._core.nodes.model import FittedModel
from bnens._estimators.base import StagedClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.training import held_quarter, random_generator
from bnens.exceptions import ParameterError

# The fine cuts among which each member picks its own, and the rows that are sorted to find them.
_FINE_BINS = 128
_CUT_ROWS = 100_000

_FAMILY_TEXTS = {
    "discrete": "networks over bins and levels",
    "gaussian": "one normal distribution in each class",
    "mixture": "Gaussian clusters in each class",
    "linear": "a logistic regression",
    "words": "a regression and naive Bayes on the words of the text",
}
FAMILIES_NOTE = (
    "A weight multiplies its family's log probabilities. Held-out rows chose them, and they need not sum to one."
)


def fine_bin_options(categorical_features: Any, weight_kind: str) -> SchemaOptions:
    """Numbers in fine bins, a bin for each whole number that may be a code, and a missing cell as a category."""
    return SchemaOptions(
        categorical_features, "fine", _FINE_BINS, True, cut_rows=_CUT_ROWS, weight_kind=weight_kind, keeps_codes=True
    )


@shared
class BayesForestClassifier(NetworkModel, StagedClassifier):
    """A Bayes forest: the mean of many Bayesian networks that differ in structure.

    Each member draws its own features, cuts, order and candidate parents, and keeps the factors that lower its
    leave-one-out Brier score. Its tables are sparse, with back-off smoothing. The members' probabilities of the class
    y are then averaged::

        P(y | x) = mean over the members m of P_m(y | x)

    Choose it for good accuracy with a posterior. It takes raw tables and needs no tuning. A missing cell is a
    category. A `FittingWarning` names any column that is set aside: for its number of levels, or because it is not
    among the 400 most relevant.

    Parameters
    ----------
    n_estimators : int, default=32
        The number of networks.
    max_parents : int, default=6
        The most features that a feature may have as parents. Lower it for networks that are easier to read.
    $categorical_features
    $n_jobs
    $random_state
    $weight_kind

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the mean absolute value of `bnens.explain`, on about 500 of the training rows. They sum
        to one, or are all zero if no feature helps.
    arc_frequencies_ : DataFrame
        A row for each arc between features, the commonest first: its `parent`, its `child`, and its `frequency`, which
        is the share of members that have it.
    $member_weights_
    $networks_
        Each is a member, and has a schema with its own cuts.
    counts_ : Counts
        The counts of the classes, and of single features in each class. Each network holds its own tables.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    BoostedForestClassifier : Is more accurate, but has no posterior.
    bnens.bayes.sample_posterior : Draws from the posterior.

    References
    ----------
    The forest is not one published algorithm. It builds on these:

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester. Section 7.2.

    Zhang, Petitjean and Buntine (2020). Bayesian network classifiers using ensembles and smoothing. Knowledge and
    Information Systems, 62.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.BayesForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.96
    >>> X.columns[model.feature_importances_.argmax()]
    'flavanoids'
    """

    _saved = ("feature_importances_",)

    def __init__(
        self,
        n_estimators: int = 32,
        *,
        max_parents: int = 6,
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        weight_kind: str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.max_parents = max_parents
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_kind = weight_kind

    def _schema_options(self) -> SchemaOptions:
        return fine_bin_options(self.categorical_features, self.weight_kind)

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        n_members = check_integer("n_estimators", self.n_estimators, 1)
        max_parents = check_integer("max_parents", self.max_parents, 0)
        seed = int(random_generator(self.random_state).randint(2**31))
        fitted, self.feature_importances_ = learn_forest(schema, rows, n_members, max_parents, seed, self.n_jobs)
        return fitted

    def _fit_holding_out(self, labeled: Dataset, random: np.random.RandomState) -> HeldOutOutputs:
        """Leave-one-out scores chose the structures, so they are honest only on rows that had no say in that."""
        schema, _, rows = self._prepare(labeled)
        return self._fit_leaving_one_out(schema, PartlyHeldRows(rows, held_quarter(labeled, random)))

    def _install(self, fitted: FittedModel) -> Self:
        arcs = Counter(arc for network in fitted.networks for arc in network.structure.arcs)
        rows = [(*arc, count / len(fitted.members)) for arc, count in arcs.most_common()]
        self.arc_frequencies_ = pd.DataFrame(rows, columns=["parent", "child", "frequency"])
        return super()._install(fitted)


@shared
class BoostedForestClassifier(NetworkModel):
    """A forest of Bayesian networks, and then small networks fitted one after another to what it gets wrong.

    This is gradient boosting on the log loss. It starts from a pool of networks of different families, which are
    weighted by their scores on held-out rows. Each round then adds a table over a few features, which holds a score for
    each class y::

        log P(y | x) = start(y, x) + sum over the tables t of t(y, x) + intercept(y) - log Z(x)

    Z(x) makes the probabilities sum to one. Tables are boosted on several folds side by side and averaged, and they
    stop when their loss on held-out rows stops falling. A large table needs fewer folds and networks, and gets fewer.

    It is the most accurate model in bnens. It takes raw tables and needs no tuning. A missing cell is a category. Its
    added tables are fitted to the class and not counted, so it has no posterior. It has intervals all the same.

    It weighs the words of free text beside the other columns. A date also gives its weekday, month and hour, where
    held-out days support them. Explanations name those as in "ordered_at (weekday)".

    Parameters
    ----------
    n_estimators : int, default=20
        The number of discrete networks from which boosting starts: at least 5, or 0 to start from the class prior, with
        no family. There are half as many mixtures, and at least 5. Past 50,000 rows, or 700,000 rows times classes,
        they get fewer in proportion, down to 5.
    families : str or list of str, default=("discrete", "gaussian", "mixture", "linear")
        What the start may hold. "discrete" is a Bayes forest over bins and levels. "gaussian" is a complete Gaussian
        network of the numbers in each class. "mixture" is such networks with a latent parent, on random subspaces.
        "linear" is a logistic regression. A family that does not help is left out. With only Gaussian families, the
        categories get the regression's tables.
    max_rounds : int, default=2000
        The most tables that one fold adds. A `FittingWarning` says if the loss was still falling there.
    $monotone
    positive : label, default=None
        The class whose probability `monotone` is about. None is the last of ``classes_``, unless a `DecisionClassifier`
        around the model names one.
    $categorical_features
    $text_features
    $n_jobs
    $random_state
    $weight_kind

    Attributes
    ----------
    held_out_log_loss_ : float
        The log loss on training rows, each scored by networks that did not learn from it. These rows chose the round at
        which to stop, so it is slightly optimistic about those networks.
    held_out_error_ : float
        The share of the same rows that those networks misclassify.
    family_weights_ : Series
        For each family, the weight of its log probabilities in the start. Zero means that it was left out. A table
        with text has one more, "words".
    n_rounds_ : int
        The number of tables that each fold added.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the mean absolute value of `bnens.explain`, on about 500 of the training rows. They sum
        to one, or are all zero if no feature helps. A date's includes its weekday, month and hour, which
        `bnens.effects` gives apart.
    $member_weights_
    $networks_
        The discrete ones come first, then the Gaussian ones, the added tables, one for each column, and last the
        intercept, as a network of the class alone.
    counts_ : Counts
        The counts of the classes, and of single features in each class. Each network holds its own tables.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    BayesForestClassifier : The forest alone, which has a posterior.
    bnens.bayes.predict_interval : Intervals for the probabilities.
    ScorecardClassifier : A model that a person can add up by hand.

    References
    ----------
    Friedman, Hastie and Tibshirani (2000). Additive logistic regression: a statistical view of boosting. Annals of
    Statistics, 28.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester. Chapter 2.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.BoostedForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.99
    """

    _saved = (
        "feature_importances_",
        "_family_weights",
        "n_rounds_",
        "held_out_log_loss_",
        "held_out_error_",
        "_errors",
        "_scores",
    )

    def __init__(
        self,
        n_estimators: int = 20,
        *,
        families: Any = FAMILIES,
        max_rounds: int = 2000,
        monotone: Any = None,
        positive: Any = None,
        categorical_features: Any = "auto",
        text_features: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        weight_kind: str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.families = families
        self.max_rounds = max_rounds
        self.monotone = monotone
        self.positive = positive
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_kind = weight_kind

    def _schema_options(self) -> SchemaOptions:
        directions = self.monotone if isinstance(self.monotone, Mapping) else {}
        monotone = tuple(column for column, direction in directions.items() if direction)
        options = fine_bin_options(self.categorical_features, self.weight_kind)
        return replace(
            options, text_features=self.text_features, pairs_and_stems=True, reads_calendar=True, monotone=monotone
        )

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        n_members = check_integer("n_estimators", self.n_estimators, 0)
        if 0 < n_members < N_FOLDS:
            raise ParameterError(
                f"n_estimators is {n_members}, too few for every row to be scored by a network that was blind to it. "
                f"Use at least {N_FOLDS}, or 0 for no forest."
            )
        max_rounds = check_integer("max_rounds", self.max_rounds, 0)
        seed = int(random_generator(self.random_state).randint(2**31))
        directions = read_directions(self.monotone, schema, self.positive)
        if directions.any() and max_rounds == 0:
            raise ParameterError(
                "Only the boosted tables read a `monotone` feature, and `max_rounds` is 0, so it would be left out. "
                "Allow some rounds, or use the card scorecard."
            )
        request = Request(_check_families(self.families), n_members, max_rounds, directions, seed, self.n_jobs)
        learned = learn_boosted_forest(schema, rows, request)
        self._family_weights, self._errors, self._scores = learned.family_weights, learned.errors, learned.scores
        self.feature_importances_, self.n_rounds_ = learned.importances, learned.n_rounds
        self.held_out_log_loss_, self.held_out_error_ = learned.held_out_log_loss, learned.held_out_error
        return learned.fitted

    def _install(self, fitted: FittedModel) -> Self:
        if hasattr(self, "_family_weights"):  # a model of format 2 was saved without them
            names = [*FAMILIES, "words"][: len(self._family_weights)]
            self.family_weights_ = pd.Series(self._family_weights, pd.Index(names, name="family"), name="weight")
        return super()._install(fitted)


def family_weights(estimator: Any) -> dict[str, float]:
    """A boosted forest's weight for each family. Empty for any other model, and for one that was saved without them."""
    return estimator.family_weights_.to_dict() if hasattr(estimator, "family_weights_") else {}


def own_errors(estimator: Any) -> Errors | None:
    """What gives a boosted forest its intervals without its training rows. None for any other model.

    One that was held back, by fewer families or rounds or by constraints, cannot tell what it misses.
    """
    if not isinstance(estimator, BoostedForestClassifier) or not hasattr(estimator, "_errors"):
        return None
    is_free = estimator.n_estimators and "discrete" in _check_families(estimator.families) and not estimator.monotone
    if not is_free or estimator.n_rounds_ >= estimator.max_rounds:
        return None
    return errors_of(estimator)


def errors_of(estimator: BoostedForestClassifier) -> Errors:
    return Errors(estimator._fitted, estimator._errors, estimator.feature_importances_)


def family_rows(estimator: Any) -> list[tuple[str, str, str]]:
    """Each family that a boosted forest was allowed, its weight and what it is, as text. The heaviest comes first."""
    weights = family_weights(estimator)
    allowed = _check_families(estimator.families) if weights and estimator.n_estimators else []
    # With only Gaussian families, the regression is there to read the categories.
    texts = _FAMILY_TEXTS if "linear" in allowed else _FAMILY_TEXTS | {"linear": "a table for each category"}
    return [
        (family, f"{weight:.2f}", texts[family] + ("" if weight else " (left out)"))
        for family, weight in sorted(weights.items(), key=lambda item: -item[1])
        if weight or family in (*allowed, "words")
    ]


def _check_families(families: Any) -> list[str]:
    names = [families] if isinstance(families, str) else families
    if not isinstance(names, list | tuple | set) or not names:
        raise ParameterError(f"families must name one or more of {listing(FAMILIES)}, not {families!r}.")
    return [check_choice("families", name, FAMILIES) for name in names]

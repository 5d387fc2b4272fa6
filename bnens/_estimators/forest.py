"""The Bayes forest."""

from collections import Counter
from typing import Any, Self

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_integer
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import PartlyHeldRows, Rows
from bnens._core.data.schema import Schema
from bnens._core.data.targets import LabeledTable
from bnens._core.learners.forest.learner import learn_forest
from bnens._core.nodes.model import FittedModel
from bnens._estimators.base import StagedClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.randomness import random_generator
from bnens._estimators.training import HeldOut, held_quarter

# The fine cuts among which each member picks its own, and the rows that are sorted to find them.
_FINE_BINS = 128
_CUT_ROWS = 100_000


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

    Choose it for good accuracy with credible intervals. It takes raw tables and needs no tuning. A missing cell is a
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
        Each feature's share of the gains for which factors were kept, as a child or as a parent. They sum to one, or
        are all zero if no feature helps.
    arc_frequencies_ : DataFrame
        A row for each arc between features, the commonest first: its `parent`, its `child`, and its `frequency`, which
        is the share of members that have it.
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
    BoostedForestClassifier : Is more accurate, but has no intervals.
    bnens.bayes.predict_interval : Credible intervals for the probabilities.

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

    _recorded = ("feature_importances_",)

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

    def _fit_holding_out(self, labeled: LabeledTable, random: np.random.RandomState) -> HeldOut:
        """Leave-one-out scores chose the structures, so they are honest only on rows that had no say in that."""
        schema, _, rows = self._prepare(labeled)
        return self._fit_leaving_one_out(schema, PartlyHeldRows(rows, held_quarter(labeled, random)))

    def _install(self, fitted: FittedModel) -> Self:
        arcs = Counter(arc for network in fitted.networks for arc in network.structure.arcs)
        rows = [(*arc, count / len(fitted.members)) for arc, count in arcs.most_common()]
        self.arc_frequencies_ = pd.DataFrame(rows, columns=["parent", "child", "frequency"])
        return super()._install(fitted)

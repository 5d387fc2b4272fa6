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
from bnens._core.model.ensemble import Ensemble
from bnens._estimators.base import StagedClassifier
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.randomness import random_generator
from bnens._estimators.training import HeldOut, held_quarter

# The fine cuts among which each member picks its own, and the rows that are sorted to find them.
_FINE_BINS = 128
_CUT_ROWS = 100_000


def fine_bin_options(categorical_features: Any, weight_kind: str) -> SchemaOptions:
    """Numbers in fine bins, and a missing cell as a category."""
    return SchemaOptions(categorical_features, "fine", _FINE_BINS, True, cut_rows=_CUT_ROWS, weight_kind=weight_kind)


class BayesForestClassifier(NetworkModel, StagedClassifier):
    """The mean of many Bayesian networks that differ in structure. It takes raw tables and needs no tuning.

    Each member draws its own features, cuts, order and candidate parents, and keeps the factors that lower its
    leave-one-out Brier score. Its tables are sparse, with back-off smoothing. A missing cell is a category.

    A `FittingWarning` names any column that is set aside: for its number of levels, or past the 400 most relevant.

    Parameters
    ----------
    n_estimators : int, default=32
    max_parents : int, default=6
        The most features that a feature may have as parents. Lower it for networks that are easier to read.
    categorical_features : "auto", "all" or a list of names or indices, default="auto"
    n_jobs : int, default=None
        Threads; -1 uses every core. The result does not depend on it.
    random_state : int, RandomState or None, default=None
    weight_kind : "auto", "frequency" or "importance", default="auto"
        What `sample_weight` means; see `NaiveBayesClassifier`.

    Attributes
    ----------
    feature_importances_ : (n_features,)
        Each feature's share of the gains for which factors were kept, as a child or as a parent. They sum to one,
        or are all zero if no feature helps.
    arc_frequencies_ : DataFrame
        `parent`, `child` and `frequency`: the share of members that have each arc between features.

    The other attributes are those of `NaiveBayesClassifier`. Each of `networks_` has a schema of its own.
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

    def _learn(self, schema: Schema, rows: Rows) -> Ensemble:
        n_members = check_integer("n_estimators", self.n_estimators, 1)
        max_parents = check_integer("max_parents", self.max_parents, 0)
        seed = int(random_generator(self.random_state).randint(2**31))
        ensemble, self.feature_importances_ = learn_forest(schema, rows, n_members, max_parents, seed, self.n_jobs)
        return ensemble

    def _fit_holding_out(self, labeled: LabeledTable, random: np.random.RandomState) -> HeldOut:
        """Leave-one-out scores chose the structures, so they are honest only on rows that had no say in that."""
        schema, _, rows = self._prepare(labeled)
        return self._fit_leaving_one_out(schema, PartlyHeldRows(rows, held_quarter(labeled, random)))

    def _install(self, ensemble: Ensemble) -> Self:
        arcs = Counter(arc for network in ensemble.networks for arc in network.structure.arcs)
        rows = [(*arc, count / len(ensemble.members)) for arc, count in arcs.most_common()]
        self.arc_frequencies_ = pd.DataFrame(rows, columns=["parent", "child", "frequency"])
        return super()._install(ensemble)

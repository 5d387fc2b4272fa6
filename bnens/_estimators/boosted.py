"""The boosted forest."""

from typing import Any

from bnens._basics.arguments import check_integer
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.directions import read_directions
from bnens._core.learners.boosting.learner import Request, learn_boosted_forest
from bnens._core.learners.forest.out_of_bag import N_FOLDS
from bnens._core.model.ensemble import Ensemble
from bnens._estimators.forest import fine_bin_options
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.randomness import random_generator
from bnens.exceptions import ParameterError


class BoostedForestClassifier(NetworkModel):
    """A forest of Bayesian networks, and then small networks fitted one after another to what it gets wrong.

    It is the most accurate model here. It takes raw tables, needs no tuning, and stops when its loss on held-out rows
    stops falling. A missing cell is a category. Its added tables are fitted to the class, so it has no posterior and
    no intervals: for those, use `BayesForestClassifier`.

    Parameters
    ----------
    n_estimators : int, default=20
        The networks of the forest from which boosting starts: at least 5, or 0 to start from the class prior.
        A table of more than 100,000 rows always starts from the prior.
    max_rounds : int, default=2000
        The most tables that one chain adds. A `FittingWarning` says if the loss was still falling there.
    monotone : dict, default=None
        Maps numeric columns to 1 or -1. The probability of the last of two classes then never falls, or never rises,
        when that column alone grows.
    categorical_features : "auto", "all" or a list of names or indices, default="auto"
    n_jobs : int, default=None
        Threads; -1 uses every core. The result does not depend on it.
    random_state : int, RandomState or None, default=None
    weight_kind : "auto", "frequency" or "importance", default="auto"
        What `sample_weight` means; see `NaiveBayesClassifier`.

    Attributes
    ----------
    held_out_log_loss_, held_out_error_ : float
        On training rows, each scored by networks that did not learn from it.
    n_rounds_ : int
        The tables that each chain added.
    feature_importances_ : (n_features,)
        How far hiding each feature moves the class probabilities. They sum to one, or are all zero if none does.
    networks_ : tuple of Network
        The forest's networks, then the added tables, and last the intercept, as a network of the class alone.

    The other attributes are those of `NaiveBayesClassifier`.
    """

    _recorded = ("feature_importances_", "n_rounds_", "held_out_log_loss_", "held_out_error_")

    def __init__(
        self,
        n_estimators: int = 20,
        *,
        max_rounds: int = 2000,
        monotone: Any = None,
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        weight_kind: str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.max_rounds = max_rounds
        self.monotone = monotone
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_kind = weight_kind

    def _schema_options(self) -> SchemaOptions:
        return fine_bin_options(self.categorical_features, self.weight_kind)

    def _learn(self, schema: Schema, rows: Rows) -> Ensemble:
        n_members = check_integer("n_estimators", self.n_estimators, 0)
        if 0 < n_members < N_FOLDS:
            raise ParameterError(
                f"n_estimators is {n_members}, too few for every row to be scored by a network that was blind to it. "
                f"Use at least {N_FOLDS}, or 0 for no forest."
            )
        max_rounds = check_integer("max_rounds", self.max_rounds, 0)
        seed = int(random_generator(self.random_state).randint(2**31))
        request = Request(n_members, max_rounds, read_directions(self.monotone, schema), seed, self.n_jobs)
        learned = learn_boosted_forest(schema, rows, request)
        self.feature_importances_, self.n_rounds_ = learned.importances, learned.n_rounds
        self.held_out_log_loss_, self.held_out_error_ = learned.held_out_log_loss, learned.held_out_error
        return learned.ensemble

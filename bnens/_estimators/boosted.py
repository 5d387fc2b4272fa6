"""The boosted forest."""

from typing import Any

from bnens._basics.arguments import check_integer
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.directions import read_directions
from bnens._core.learners.boosting.learner import Request, learn_boosted_forest
from bnens._core.learners.forest.out_of_bag import N_FOLDS
from bnens._core.nodes.model import FittedModel
from bnens._estimators.docstrings import shared
from bnens._estimators.forest import fine_bin_options
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.randomness import random_generator
from bnens.exceptions import ParameterError


@shared
class BoostedForestClassifier(NetworkModel):
    """A forest of Bayesian networks, and then small networks fitted one after another to what it gets wrong.

    This is gradient boosting on the log loss, starting from a Bayes forest and a logistic regression. Each round adds a
    table over a few features, which holds a score for each class y::

        log P(y | x) = start(y, x) + sum over the tables t of t(y, x) + intercept(y) - log Z(x)

    Z(x) makes the probabilities sum to one. Several chains of tables are boosted side by side and averaged, and they
    stop when their loss on held-out rows stops falling. A large table needs fewer chains and networks, and gets fewer.

    It is the most accurate model in bnens. It takes raw tables and needs no tuning. A missing cell is a category. Its
    added tables are fitted to the class and not counted, so it has no posterior and no intervals.

    Parameters
    ----------
    n_estimators : int, default=20
        The number of networks in the forest from which boosting starts: at least 5, or 0 to start from the class prior.
        Past 50,000 rows, or 700,000 rows times classes, they get fewer in proportion, down to 5.
    max_rounds : int, default=2000
        The most tables that one chain adds. A `FittingWarning` says if the loss was still falling there.
    $monotone
    positive : label, default=None
        The class whose probability `monotone` is about. None is the last of ``classes_``, unless a `DecisionClassifier`
        around the model names one.
    $categorical_features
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
    n_rounds_ : int
        The number of tables that each chain added.
    feature_importances_ : ndarray of shape (n_features,)
        How far hiding each feature moves the class probabilities. They sum to one, or are all zero if none does.
    $networks_
        The forest's come first, then the added tables, one for each column, and last the intercept, as a network of
        the class alone.
    counts_ : Counts
        The counts of the classes, and of single features in each class. Each network holds its own tables.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    BayesForestClassifier : The forest alone, which has a posterior and intervals.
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
    0.98
    """

    _recorded = ("feature_importances_", "n_rounds_", "held_out_log_loss_", "held_out_error_")

    def __init__(
        self,
        n_estimators: int = 20,
        *,
        max_rounds: int = 2000,
        monotone: Any = None,
        positive: Any = None,
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        weight_kind: str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.max_rounds = max_rounds
        self.monotone = monotone
        self.positive = positive
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_kind = weight_kind

    def _schema_options(self) -> SchemaOptions:
        return fine_bin_options(self.categorical_features, self.weight_kind)

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        n_members = check_integer("n_estimators", self.n_estimators, 0)
        if 0 < n_members < N_FOLDS:
            raise ParameterError(
                f"n_estimators is {n_members}, too few for every row to be scored by a network that was blind to it. "
                f"Use at least {N_FOLDS}, or 0 for no forest."
            )
        max_rounds = check_integer("max_rounds", self.max_rounds, 0)
        seed = int(random_generator(self.random_state).randint(2**31))
        request = Request(
            n_members, max_rounds, read_directions(self.monotone, schema, self.positive), seed, self.n_jobs
        )
        learned = learn_boosted_forest(schema, rows, request)
        self.feature_importances_, self.n_rounds_ = learned.importances, learned.n_rounds
        self.held_out_log_loss_, self.held_out_error_ = learned.held_out_log_loss, learned.held_out_error
        return learned.fitted

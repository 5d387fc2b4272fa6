"""The scorecard."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bnens._basics.arguments import check_integer
from bnens._basics.types import TableLike
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.directions import read_directions
from bnens._core.learners.boosting.loss import to_scores
from bnens._core.learners.scorecard.learner import ScorecardOptions, learn_scorecard
from bnens._core.learners.scorecard.points import importances, points_frame, row_points, scored_classes, table_name
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.potentials import PotentialSum
from bnens._core.model.state import require
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.randomness import random_generator
from bnens.exceptions import ParameterError

# The fine cuts among which the scorecard picks its own, and the rows that are sorted to find them.
_FINE_BINS = 64
_CUT_ROWS = 100_000


class ScorecardClassifier(NetworkModel):
    """One table of points for each feature, and a few for pairs. A row's points add up to its log odds.

    It has the shape of naive Bayes, but its tables are fitted together to the class, so features that repeat each other
    share their points. It chooses its own cuts and smoothing. A missing cell has a bin of its own.

    Parameters
    ----------
    n_pairs : int, default=0
        The most tables for pairs of features. A pair is added only if the rows support it.
    monotone : dict, default=None
        Such as `{"income": -1}`: the probability of the last of two classes never rises (-1) or never falls (1) as
        that number grows, in any row. Such a feature joins no pair.
    numeric : dict, default=None
        Your own cuts for some columns, such as `{"age": [30, 50]}`, or a `Discretizer` or a strategy's name for
        them. They are kept exactly.
    max_bins : int, default=16
        The most bins of any other numeric column, beside the one for missing cells.
    categorical_features : "auto", "all" or a list of names or indices, default="auto"
    n_jobs : int, default=None
        Threads; -1 uses every core. The result does not depend on it.
    random_state : int, RandomState or None, default=None
        It matters only where a table is so large that it is sampled.
    weight_kind : "auto", "frequency" or "importance", default="auto"
        What `sample_weight` means; see `NaiveBayesClassifier`.

    Attributes
    ----------
    points_ : DataFrame
        A row for each cell and class: `table`, `bin`, `second_bin` (of a pair), `share` (of the training rows), `class`
        and `points`. Of two classes only the last has points, which are natural log odds. With more, the
        probabilities are the softmax of the classes' totals.
    intercept_ : (1,) for two classes, or else (n_classes,)
        The points that every row starts with.
    pairs_ : list of (str, str)
        The pairs that have a table, in the order in which they were chosen.
    feature_importances_ : (n_features,)
        Each feature's share of the mean absolute points. The features of a pair each get half of its points.

    The other attributes are those of `NaiveBayesClassifier`. `networks_` has one network for each table, and last one
    for the intercept.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = ScorecardClassifier(monotone={"mean radius": -1}).fit(X, y)
    >>> log_odds = model.intercept_ + model.predict_points(X).sum(axis=1).to_numpy()
    """

    def __init__(
        self,
        *,
        n_pairs: int = 0,
        monotone: Any = None,
        numeric: Any = None,
        max_bins: int = 16,
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        weight_kind: str = "auto",
    ) -> None:
        self.n_pairs = n_pairs
        self.monotone = monotone
        self.numeric = numeric
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_kind = weight_kind

    def predict_points(self, X: TableLike) -> pd.DataFrame:
        """The points that each table gives each row. With `intercept_` they add up to the log odds.

        Parameters
        ----------
        X : table of shape (n_rows, n_features)

        Returns
        -------
        DataFrame
            A column for each table, with the index of X if it has one. With more than two classes the columns have
            two levels, the class and the table.
        """
        check_is_fitted(self)
        member = self._member
        classes, names = scored_classes(member), [table_name(table) for table in member.tables]
        points = self._apply(partial(row_points, member), X, (len(classes), len(names)))
        columns = pd.MultiIndex.from_product([classes, names], names=["class", "table"])
        if len(classes) == 1:
            columns = columns.droplevel("class")
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(points.reshape(-1, len(columns)), index=index, columns=columns)

    def _schema_options(self) -> SchemaOptions:
        numeric = {} if self.numeric is None else self.numeric
        if not isinstance(numeric, Mapping):
            raise ParameterError(
                f'A scorecard takes numeric by column, as in {{"age": [30, 50]}}, not {numeric!r}. '
                "It chooses the other cuts itself, up to max_bins."
            )
        options = SchemaOptions.of(self.categorical_features, numeric, "category", self.weight_kind)
        for column, rule in options.by_column:
            if rule.strategy == "gaussian":
                raise ParameterError(f"A scorecard has no Gaussian form. Give cuts for {column!r}, or leave it out.")
        return replace(options, strategy="fine", n_bins=_FINE_BINS, cut_rows=_CUT_ROWS)

    def _learn(self, schema: Schema, rows: Rows) -> Ensemble:
        options = ScorecardOptions(
            n_pairs=check_integer("n_pairs", self.n_pairs, 0),
            max_bins=check_integer("max_bins", self.max_bins, 2),
            directions=read_directions(self.monotone, schema),
            fixed=self._schema_options().number_rules(schema.features, schema.naming),
            seed=int(random_generator(self.random_state).randint(2**31)),
            n_jobs=self.n_jobs,
        )
        return learn_scorecard(schema, rows, options)

    def _install(self, ensemble: Ensemble) -> Self:
        member = ensemble.members[0]
        require(len(ensemble.members) == 1 and isinstance(member, PotentialSum), "its member is no scorecard")
        assert isinstance(member, PotentialSum)
        require(all(len(table.features) in (1, 2) for table in member.tables), "a table is of no feature or pair")
        self._member = member
        self.points_ = points_frame(member)
        self.intercept_ = to_scores(member.intercept)
        self.pairs_ = [table.features for table in member.tables if len(table.features) == 2]
        self.feature_importances_ = importances(member)
        return super()._install(ensemble)

"""The scorecard."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bnens._basics.arguments import TableLike, check_integer
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.learners.boosting.loss import to_scores
from bnens._core.learners.boosting.monotone import read_directions
from bnens._core.learners.scorecard.learner import FINE_BINS, ScorecardOptions, learn_scorecard
from bnens._core.learners.scorecard.points import importances, points_frame, row_points, scored_classes, table_name
from bnens._core.nodes.leaves import Potentials
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import require
from bnens._estimators.docstrings import shared, shared_by_predicting
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.training import random_generator
from bnens.exceptions import ParameterError

# The rows that are sorted to find the fine cuts.
_CUT_ROWS = 100_000


@shared
class ScorecardClassifier(NetworkModel):
    """A scorecard: one table of points for each feature, and a few for pairs, which add up to the log odds.

    For two classes, with p for the probability of the last::

        log(p / (1 - p)) = intercept + sum over the tables of the points of the row's bin

    It is a logistic regression on binned features, and so a generalized additive model. It has the shape of naive
    Bayes, but its tables are fitted together to the class, so features that repeat each other share their points. It
    chooses its own cuts and smoothing. A missing cell has a bin of its own.

    Choose it when a person must be able to read the model and add it up by hand. It gives up some accuracy where
    features interact, and `n_pairs` wins much of that back. It has no posterior and no intervals.

    Parameters
    ----------
    n_pairs : int, default=0
        The most tables for pairs of features. A pair is added only if the rows support it.
    $monotone
        Such a feature joins no pair.
    positive : label, default=None
        The class whose probability `monotone` is about. None is the last of ``classes_``, unless a `DecisionClassifier`
        around the model names one. The points are those of the last class either way.
    numeric : dict, default=None
        Your own cuts for some columns, as in ``{"age": [30, 50]}``, or a `Discretizer` or a strategy's name for them.
        They are kept exactly.
    max_bins : int, default=16
        The most bins of any other numeric column, beside the one for missing cells. Whole numbers whose effects
        show no order, such as the codes of stores, are read as a category instead.
    $categorical_features
    $n_jobs
    $random_state
        It matters only where a table is so large that it is sampled.
    $weight_kind

    Attributes
    ----------
    points_ : DataFrame
        A row for each cell and class: `table`, `bin`, `second_bin` (of a pair), `share` (of the training rows), `class`
        and `points`. Of two classes only the last has points, which are natural log odds. With more, the
        probabilities are the softmax of the classes' totals.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The points that every row starts with. For two classes it is one number.
    pairs_ : list of (str, str)
        The pairs that have a table, in the order in which they were chosen.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the mean absolute points. The features of a pair each get half of its points.
    $networks_
        There is one for each table, and last one for the intercept.
    counts_ : Counts
        The counts of the classes alone. The points are fitted, and not counted.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    BoostedForestClassifier : Is more accurate, and takes monotone constraints too.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("breast_cancer")
    >>> y = X.pop("class")
    >>> X = X[["mean radius", "mean texture"]]
    >>> model = bnens.ScorecardClassifier(numeric={"mean radius": [12, 15]}).fit(X, y)
    >>> radius = model.points_.query("table == 'mean radius'")
    >>> radius[["bin", "points"]].head(3).round(1).to_numpy().tolist()
    [['(-inf, 12]', -2.7], ['(12, 15]', -0.7], ['(15, inf)', 3.6]]

    The points of a row and the intercept add up to its log odds of the last class, "malignant".

    >>> from scipy.special import expit
    >>> log_odds = model.intercept_[0] + model.predict_points(X).iloc[0].sum()
    >>> round(float(expit(log_odds)), 2), round(float(model.predict_proba(X)[0, 1]), 2)
    (0.44, 0.44)
    """

    def __init__(
        self,
        *,
        n_pairs: int = 0,
        monotone: Any = None,
        positive: Any = None,
        numeric: Any = None,
        max_bins: int = 16,
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        weight_kind: str = "auto",
    ) -> None:
        self.n_pairs = n_pairs
        self.monotone = monotone
        self.positive = positive
        self.numeric = numeric
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_kind = weight_kind

    @shared_by_predicting
    def predict_points(self, X: TableLike) -> pd.DataFrame:
        """Give the points of each row in each table. With ``intercept_`` they add up to the log odds.

        Parameters
        ----------
        $X

        Returns
        -------
        DataFrame
            A row for each row of `X`, with its index if it is a pandas frame, and a column for each table. With more
            than two classes the columns have two levels, the class and the table.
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

    def _scores_every_row(self) -> bool:
        return True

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
        ordered = tuple(self.monotone) if isinstance(self.monotone, Mapping) else ()
        return replace(options, strategy="fine", n_bins=FINE_BINS, cut_rows=_CUT_ROWS, ordered=ordered)

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        options = ScorecardOptions(
            n_pairs=check_integer("n_pairs", self.n_pairs, 0),
            max_bins=check_integer("max_bins", self.max_bins, 2),
            directions=read_directions(self.monotone, schema, self.positive),
            fixed=self._schema_options().number_rules(schema.features, schema.naming),
            seed=int(random_generator(self.random_state).randint(2**31)),
            n_jobs=self.n_jobs,
        )
        return learn_scorecard(schema, rows, options)

    def _install(self, fitted: FittedModel) -> Self:
        member = fitted.child
        require(isinstance(member, Potentials), "its tree is no scorecard")
        assert isinstance(member, Potentials)
        require(all(len(table.features) in (1, 2) for table in member.tables), "a table is of no feature or pair")
        self._member = member
        self.points_ = points_frame(member)
        self.intercept_ = to_scores(member.intercept)
        self.pairs_ = [table.features for table in member.tables if len(table.features) == 2]
        self.feature_importances_ = importances(member)
        return super()._install(fitted)

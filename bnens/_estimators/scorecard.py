"""The scorecard."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bnens._basics.arguments import TableLike, check_integer, check_number, listing
from bnens._basics.labels import rarer_class
from bnens._core.data.cuts import read_special
from bnens._core.data.histograms import training_scores
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Coarsener, Schema, table_schema
from bnens._core.families.registry import Tally
from bnens._core.learners.boosting.monotone import read_directions
from bnens._core.learners.scorecard.learner import FINE_BINS, ScorecardOptions, learn_scorecard
from bnens._core.learners.scorecard.points import (
    base_points,
    card_frame,
    importances,
    points_frame,
    row_points,
    row_scores,
    scored_classes,
    table_name,
    whole_points,
)
from bnens._core.nodes.card import Scale
from bnens._core.nodes.leaves import Potentials
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import require
from bnens._core.rule_arguments import class_position
from bnens._estimators.base import TableClassifier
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
    chooses its own cuts and smoothing. A missing cell has a bin of its own. With `scale` the points are whole numbers,
    as lenders print them.

    Choose it when a person must be able to read the model and add it up by hand. It gives up some accuracy where
    features interact, and `n_pairs` wins much of that back. It has no posterior, so its intervals need the
    training rows.

    Parameters
    ----------
    scale : (float, float, float), default=None
        A score, the odds against `positive` at that score, and the points that double those odds. So ``(600, 50, 20)``
        is 600 at 50 to 1, and 620 at 100 to 1. The points are then whole, a higher score means a lower risk, and the
        probabilities are exactly those of the score. It needs two classes. None gives natural log odds.
    n_pairs : int, default=0
        The most tables for pairs of features. A pair is added only if the rows support it.
    $monotone
        Such a feature joins no pair.
    positive : label, default=None
        The class whose probability `monotone` and `scale` are about, such as "bad". None is the one that a
        `DecisionClassifier` around the model names, or else the last of ``classes_`` for `monotone` and the rarer for
        `scale`. Without `scale` the points are those of the last class either way.
    special_values : dict, default=None
        Codes among the numbers of some columns, as in ``{"months": [-9, 999]}``. Each has a bin of its own, outside
        the smoothing and any monotone order.
    numeric : dict, default=None
        Your own cuts for some columns, as in ``{"age": [30, 50]}``, or a `Discretizer` or a strategy's name for them.
        They are kept exactly.
    max_bins : int, default=16
        The most bins of any other numeric column, beside the one for missing cells. Whole numbers whose effects
        show no order, such as the codes of stores, are read as a category instead.
    min_bin_share : float or "auto", default="auto"
        The least share of the rows in a bin, up to 0.5. A smaller range joins a neighbor, and rarer levels are pooled
        with those of similar points. "auto" is 0.05, but keeps a smaller bin that matters clearly, and with more than
        two classes pools no levels. Your own cuts, special codes and missing cells keep their bins.
    $categorical_features
    $n_jobs
    $random_state
        It matters only where a table is so large that it is sampled.
    $weight_kind

    Attributes
    ----------
    card_ : DataFrame or None
        The card as it is printed, or None with more than two classes. After a row for the base it has one for each bin:
        `table`, `bin` (in words), `second_bin` (of a pair), `share` (of the training rows), `rate` (among those, of the
        class that the points are about) and `points`.
    points_ : DataFrame
        A row for each level or interval, and class: `table`, `bin`, `second_bin` (of a pair), `share` (of the training
        rows), `class` and `points`. Of two classes only one has points, which without `scale` are natural log odds.
        With more, the probabilities are the softmax of the classes' totals.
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
    (0.43, 0.43)

    On a scale they add up to a whole score, which is lower where "malignant" is more likely.

    >>> model = bnens.ScorecardClassifier(scale=(600, 50, 20), numeric={"mean radius": [12, 15]}).fit(X, y)
    >>> model.card_.query("table == 'mean radius'")[["bin", "rate", "points"]].head(3).round(2).to_numpy().tolist()
    [['up to 12', 0.04, 78], ['over 12 to 15', 0.2, 21], ['over 15', 0.93, -105]]
    >>> model.predict_score(X.head(2)).tolist()
    [495, 424]
    """

    _saved = ("_scores",)

    def __init__(
        self,
        *,
        scale: Any = None,
        n_pairs: int = 0,
        monotone: Any = None,
        positive: Any = None,
        special_values: Any = None,
        numeric: Any = None,
        max_bins: int = 16,
        min_bin_share: float | str = "auto",
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        weight_kind: str = "auto",
    ) -> None:
        self.scale = scale
        self.n_pairs = n_pairs
        self.monotone = monotone
        self.positive = positive
        self.special_values = special_values
        self.numeric = numeric
        self.max_bins = max_bins
        self.min_bin_share = min_bin_share
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.weight_kind = weight_kind

    @shared_by_predicting
    def predict_points(self, X: TableLike) -> pd.DataFrame:
        """Give the points of each row in each table. With ``intercept_`` they add up to the log odds, or the score.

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
        return pd.DataFrame(points.reshape(-1, len(columns)).astype(self.intercept_.dtype), index, columns)

    @available_if(lambda self: self.scale is not None)
    @shared_by_predicting
    def predict_score(self, X: TableLike) -> np.ndarray:
        """Give each row's score: the base plus its points in each table. Only a model with a `scale` has this method.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_rows,)
            Whole numbers. The higher, the less likely is the positive class.
        """
        return predict_score(self, X)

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
        special = {} if self.special_values is None else self.special_values
        if not isinstance(special, Mapping):
            raise ParameterError(
                f'`special_values` must map columns to their codes, as in {{"months": [-9, 999]}}, not {special!r}.'
            )
        return replace(
            options,
            strategy="fine",
            n_bins=FINE_BINS,
            cut_rows=_CUT_ROWS,
            rounds_cuts=True,
            ordered=ordered,
            special=tuple((column, read_special(column, codes)) for column, codes in special.items()),
            reads_calendar=True,
            monotone=(*ordered, *numeric),  # the parts of a date would move the user's cuts of it
        )

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        scale, directions = _read_scale(self.scale, schema), read_directions(self.monotone, schema, self.positive)
        is_auto = isinstance(self.min_bin_share, str) and self.min_bin_share == "auto"
        options = ScorecardOptions(
            n_pairs=check_integer("n_pairs", self.n_pairs, 0),
            max_bins=check_integer("max_bins", self.max_bins, 2),
            min_share=None if is_auto else check_number("min_bin_share", self.min_bin_share, 0, 0.5, closed=True),
            directions=directions,
            fixed=self._schema_options().number_rules(table_schema(schema).features, schema.naming),
            scale=scale,
            positive=1 if scale is None else self._scaled_class(schema, rows, is_monotone=bool(directions.any())),
            seed=int(random_generator(self.random_state).randint(2**31)),
            n_jobs=self.n_jobs,
        )
        fitted = learn_scorecard(schema, rows, options)
        coarsen = Coarsener(schema, fitted.schema, schema.features)
        self._scores = [training_scores(lambda own: fitted.log_proba(coarsen(own)), rows, len(schema.classes))]
        return fitted

    def _scaled_class(self, schema: Schema, rows: Rows, *, is_monotone: bool) -> int:
        if self.positive is not None:
            return class_position("positive", self.positive, schema.classes)
        rarer = rarer_class(rows.total(Tally(schema, [()])).table())
        if is_monotone and rarer == 0:
            first, last = schema.classes
            raise ParameterError(
                f"`scale` would be about the rarer class, {first!r}, and `monotone` about the last, {last!r}. "
                "Name the class that both are about with `positive`."
            )
        return rarer

    def _install(self, fitted: FittedModel) -> Self:
        member = fitted.child
        require(isinstance(member, Potentials), "its tree is no scorecard")
        assert isinstance(member, Potentials)
        require(all(len(table.features) in (1, 2) for table in member.tables), "a table is of no feature or pair")
        self._member = member
        self.points_ = points_frame(member)
        self.card_ = card_frame(fitted) if len(fitted.schema.classes) == 2 else None
        self.intercept_ = base_points(member, member.intercept)
        self.pairs_ = [table.features for table in member.tables if len(table.features) == 2]
        self.feature_importances_ = importances(member)
        return super()._install(fitted)


def predict_score(model: TableClassifier, X: TableLike) -> np.ndarray:
    """The scores of a scorecard on a scale, with or without a decision rule around it."""
    check_is_fitted(model)
    if whole_points(model._fitted) is None:
        raise ParameterError("This scorecard was fitted without `scale`, so it has no score. Fit it again.")
    return model._apply(partial(row_scores, model._fitted), X, ()).astype(np.int64)


def _read_scale(given: Any, schema: Schema) -> Scale | None:
    if given is None:
        return None
    parts = list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping | set) else []
    are_numbers = all(isinstance(part, numbers.Real) and not isinstance(part, bool) for part in parts)
    if len(parts) != 3 or not are_numbers or not Scale(*parts).is_sound():
        raise ParameterError(
            "`scale` must be three numbers: a score, the odds at that score, and the points that double the odds, as "
            f"in (600, 50, 20), not {given!r}. The last two are above zero, and the points at most a billion."
        )
    if len(schema.classes) != 2:
        raise ParameterError(
            f"`scale` needs two classes, as a score stands for the odds of one against the other. The classes are "
            f"{listing(schema.classes)}. Merge them into two, or leave the argument out."
        )
    return Scale(*map(float, parts))

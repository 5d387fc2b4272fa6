"""Each row's strongest evidence, in words."""

import warnings
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, softmax

from bnens._basics.arguments import TableLike, check_integer
from bnens._basics.labels import factorize, label_array
from bnens._basics.limits import MAX_REASONS
from bnens._core.counts.counts import covers, lacking_states
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import align, feature_cells, unknown_rows
from bnens._core.data.table import Table
from bnens._core.families.categorical.states import pick_states
from bnens._core.families.registry import summarizing_family
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import (
    Model,
    apply_to_rows,
    class_proportions,
    decision_rule,
    fitted_network_model,
    positive_class,
)
from bnens.exceptions import ParameterError, UnseenCategoryWarning
from bnens.explanation._evidence import LEAST_WEIGHT, Weigher, factor_texts, index_of
from bnens.explanation._values import cell_text

_NO_FEATURE = -1

# How many typical rows are simulated.
_N_ROWS = 2000
# If fewer rows than this get an answer, those that come nearest to it stand in.
_LEAST_ROWS = 20


def reasons(model: Model, X: TableLike, n: int = 3, *, label: Any = None) -> pd.DataFrame:
    """Give each row's main reasons in words, such as "poutcome is success (odds x 6.2)".

    A reason is a feature's value, and the factor by which it multiplies the odds of the class; see `explain`. A row
    above the class's base rate gets first what raises it, and a row below gets first what lowers it, strongest first.
    Evidence the other way fills any places that are left. A feature with no weight is never a reason.

    Under costs or a threshold, a row gets what counts most toward the answer that it was given, and the factors are
    against a typical row with the other answer. So does any row that is given the class though it is below the base
    rate.

    Parameters
    ----------
    model : fitted network model, or Network
        Any model that is made of networks, alone or in an ensemble.
    X : table of shape (n_rows, n_features)
        The rows to give reasons for.
    n : int, default=3
        The number of reasons for a row.
    label : label, default=None
        The class that the odds are of. By default it is the model's positive class, which of two is the rarer unless
        the model names it. If there is none, it is each row's predicted class.

    Returns
    -------
    DataFrame of shape (n_rows, 1 + n)
        The class in `reasons_for`, then `reason_1` to `reason_n`, which are missing where a row has fewer reasons.
        With the index of X, if it has one.

    See Also
    --------
    explain : The weight of evidence of every feature, as numbers.
    effects : What each value of a feature does, over all the rows.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> bnens.reasons(model, X.iloc[[0, 7]], n=1)
      reasons_for                   reason_1
    0         flu  fever is yes (odds x 5.6)
    7         flu  fever is no (odds x 0.23)
    """
    return reasons_frame(Weigher(model, positive_class(model, label, "label")), X, check_reasons("n", n))


def check_reasons(name: str, n: Any) -> int:
    if check_integer(name, n, 1) > MAX_REASONS:
        raise ParameterError(f"{name} is {n:,}, past the limit of {MAX_REASONS:,} reasons for a row. Ask for fewer.")
    return int(n)


def base_log_odds(model: Model) -> np.ndarray:
    """The log odds (n_classes,) of each class before any feature is seen."""
    fitted_network_model(model)  # a model of networks always has class proportions
    return logit(class_proportions(model))


def reasons_frame(weigher: Weigher, X: TableLike, n: int) -> pd.DataFrame:
    schema = fitted_network_model(weigher.model).schema
    table = align(X, schema.features, schema.naming, "the model")
    n_ranked = min(n, len(schema.columns))
    ranked = apply_to_rows(
        weigher.model, partial(_rank, weigher, _TypicalEvidence(weigher), n_ranked), table, (3, n_ranked)
    )
    classes, features, weights = ranked.swapaxes(0, 1)

    result = {"reasons_for": label_array(schema.classes)[classes[:, 0].astype(int)]}
    for place in range(n):
        texts = np.full(table.n_rows, None, dtype=object)
        if place < n_ranked:
            _write_reasons(schema.columns, table, features[:, place].astype(int), weights[:, place], texts)
        result[f"reason_{place + 1}"] = texts
    return pd.DataFrame(result, index=index_of(X))


def _rank(weigher: Weigher, typical: "_TypicalEvidence", n: int, encoded: Encoded) -> np.ndarray:
    """(n_rows, 3, n): the class, the feature's position and its weight, for each of a row's reasons."""
    classes, log_odds, weights, answers = weigher(encoded)
    is_given, is_above_base = answers == classes, log_odds >= base_log_odds(weigher.model)[classes]
    rule = decision_rule(weigher.model)
    has_rule = rule is not None and (rule.costs is not None or rule.threshold is not None)
    # Against the base rate, a row that is refused at a low threshold can have every feature in its favor.
    is_decision = has_rule | (is_given & ~is_above_base)
    for position in np.unique(classes[is_decision]).tolist():
        rows = is_decision & (classes == position)
        weights[rows] -= typical.for_class(position)[1 - is_given[rows]]
    wants_raising = np.where(is_decision, is_given, is_above_base)
    has_no_weight = np.abs(weights) < LEAST_WEIGHT
    is_contrary = (weights > 0) != wants_raising[:, None]
    order = np.lexsort((-np.abs(weights), is_contrary, has_no_weight), axis=1)[:, :n]  # the last key decides first

    features = np.where(np.take_along_axis(has_no_weight, order, axis=1), _NO_FEATURE, order)
    repeated_classes = np.broadcast_to(classes[:, None], order.shape)
    return np.stack([repeated_classes, features, np.take_along_axis(weights, order, axis=1)], axis=1)


def _write_reasons(
    columns: tuple[Column, ...], table: Table, features: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Write one reason for each row into `out`. Each distinct value is put into words once."""
    factors = factor_texts(weights)
    for position in np.unique(features[features != _NO_FEATURE]):
        column = columns[position]
        rows = np.flatnonzero(features == position)
        codes, distinct = factorize(table.columns[position][rows])
        values = [*(cell_text(column, value) for value in distinct), "missing"]
        openings = np.array([f"{column.name} is {value} (odds x " for value in values], dtype=object)
        out[rows] = openings[codes] + factors[rows] + ")"


class _TypicalEvidence:
    """The mean weights of evidence of the rows with each answer, against which a decision is explained.

    A model keeps no rows, so some are simulated: a class by its base rate, and each feature by its distribution in that
    class. The result depends on the model alone, and not on which rows are explained together.
    """

    def __init__(self, weigher: Weigher) -> None:
        self._weigher = weigher
        self._means: dict[int, np.ndarray] = {}

    def for_class(self, position: int) -> np.ndarray:
        """(2, n_features): among the rows that do not get this class as their answer, and among those that do."""
        if position not in self._means:
            evidence = replace(self._weigher, position=position)(self._rows)
            weights = np.where(np.isfinite(evidence.weights), evidence.weights, 0.0)
            is_given, order = evidence.answers == position, np.argsort(evidence.log_odds)
            sides = (~is_given, order[:_LEAST_ROWS]), (is_given, order[-_LEAST_ROWS:])
            means = [weights[rows if rows.sum() >= _LEAST_ROWS else nearest].mean(axis=0) for rows, nearest in sides]
            self._means[position] = np.array(means)
        return self._means[position]

    @cached_property
    def _rows(self) -> Encoded:
        fitted, random = fitted_network_model(self._weigher.model), np.random.default_rng(0)
        schema = fitted.schema
        labels = random.choice(len(schema.classes), _N_ROWS, p=class_proportions(self._weigher.model))
        columns = tuple(_draw_values(fitted, name, labels, random) for name in schema.features)
        # The members of an ensemble can differ in their levels.
        with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
            return fitted.encode(Table(schema.features, columns, schema.naming, _N_ROWS))


def _draw_values(fitted: FittedModel, name: str, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(n_rows,): from the feature's counts, or from the tables of a network that has none."""
    networks = [network for network in fitted.networks if name in network.structure.features]
    for counts in (fitted.counts, *(network.counts for network in networks)):
        if not covers(counts, [name]):
            continue
        if lacking_states(counts.schema, [name]):
            return summarizing_family(counts.schema, [name]).draw_given_class(counts, name, labels, random)
        column = counts.schema[name]
        table = counts.table(name) + 1e-9  # a class may have no rows
        return _state_values(column)[pick_states(table / table.sum(axis=1, keepdims=True), (labels,), random)]
    if not networks or lacking_states(networks[0].schema, [name]):
        return np.full(len(labels), np.nan)
    network = min(networks, key=lambda network: len(network.structure.features))
    column = network.schema[name]
    states = unknown_rows(network.schema, column.n_states)
    feature_cells(network.schema, states, name)[:] = np.arange(column.n_states)
    return _state_values(column)[pick_states(softmax(network.log_joint(states), axis=0).T, (labels,), random)]


def _state_values(column: Column) -> np.ndarray:
    """A value in each state, and then missing ones."""
    if column.kind == "categorical":
        return np.array([*column.levels, None, None], dtype=object)
    cuts = np.array(column.cuts or (0.0,))
    middles = [cuts[0], *(cuts[:-1] + cuts[1:]) / 2, np.nextafter(cuts[-1], np.inf)]
    return np.array([*middles[: len(column.cuts) + 1], np.nan, np.nan])

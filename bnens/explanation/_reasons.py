"""Each row's strongest evidence, in words."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from bnens._basics.arguments import check_integer
from bnens._basics.labels import factorize, label_array
from bnens._basics.limits import MAX_REASONS
from bnens._basics.types import TableLike
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import align
from bnens._core.data.table import Table
from bnens._estimators.access import (
    Model,
    apply_to_rows,
    class_proportions,
    decision_rule,
    fitted_network_model,
    positive_class,
)
from bnens.exceptions import ParameterError
from bnens.explanation._evidence import Weigher, index_of
from bnens.explanation._typical import TypicalEvidence
from bnens.explanation._words import LEAST_WEIGHT, cell_text, factor_texts

_NO_FEATURE = -1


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
    fitted_network_model(model)  # a model of networks always has class shares
    return logit(class_proportions(model))


def reasons_frame(weigher: Weigher, X: TableLike, n: int) -> pd.DataFrame:
    schema = fitted_network_model(weigher.model).schema
    table = align(X, schema.features, schema.naming, "the model")
    n_ranked = min(n, len(schema.columns))
    ranked = apply_to_rows(
        weigher.model, partial(_rank, weigher, TypicalEvidence(weigher), n_ranked), table, (3, n_ranked)
    )
    classes, features, weights = ranked.swapaxes(0, 1)

    result = {"reasons_for": label_array(schema.classes)[classes[:, 0].astype(int)]}
    for place in range(n):
        texts = np.full(table.n_rows, None, dtype=object)
        if place < n_ranked:
            _write_reasons(schema.columns, table, features[:, place].astype(int), weights[:, place], texts)
        result[f"reason_{place + 1}"] = texts
    return pd.DataFrame(result, index=index_of(X))


def _rank(weigher: Weigher, typical: TypicalEvidence, n: int, encoded: Encoded) -> np.ndarray:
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

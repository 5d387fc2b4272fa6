"""Weights of evidence: what hiding each feature does to the odds of a class, and how such odds are written."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnens._basics.arguments import TableLike
from bnens._basics.labels import find_class, format_number
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import feature_cells, hide, position_of
from bnens._core.data.threads import split_rows
from bnens._core.families.draws import safe_log
from bnens._core.networks.scores import normalize
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, apply_to_rows, fitted_network_model
from bnens._estimators.base import decide

# The scores that are held at once, with each feature hidden.
_WORKING_CELLS = 4_000_000
# A smaller weight of evidence multiplies the odds by what would be written as 1.
LEAST_WEIGHT = 0.0051
_LARGEST_FACTOR = 1e6


def explain(model: Model, X: TableLike, *, label: Any = None) -> pd.DataFrame:
    """Explain predictions by each feature's weight of evidence for a class, in each row.

    A weight is the natural log of the odds of that class, minus the same with the feature hidden. So 0.7 means that the
    feature doubles the odds, and a negative weight speaks against the class. For two-class naive Bayes a row's
    weights sum to the posterior log odds minus the prior's. Features that stand in for each other each get little.

    It shows what the model does, not what causes the class.

    Parameters
    ----------
    model : fitted network model, or Network
        Any model that is made of networks, alone or in an ensemble.
    X : table of shape (n_rows, n_features)
        The rows to explain.
    label : label, default=None
        The class that the evidence is for. By default it is each row's predicted class.

    Returns
    -------
    DataFrame of shape (n_rows, n_features)
        The weights, with the index of X if it has one.

    See Also
    --------
    reasons : The strongest of these weights, in words.
    effects : Their mean for each value of a feature.
    bnens.plots.plot_explanation : Draws one row's weights.

    References
    ----------
    Good (1950). Probability and the Weighing of Evidence. Griffin.

    Robnik-Šikonja and Kononenko (2008). Explaining classifications for individual instances. IEEE Transactions on
    Knowledge and Data Engineering 20.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> bnens.explain(model, X.iloc[[0, 7]], label="flu").round(2)
       fever  cough
    0   1.72   0.34
    7  -1.46  -0.36
    """
    return evidence_frame(Weigher(model, named_class(model, label)), X)


def named_class(model: Model, label: Any) -> int | None:
    """The position of the class that `label` names, if it is given."""
    if label is None:
        return None
    return find_class("label", label, fitted_network_model(model).schema.classes)


class Evidence(NamedTuple):
    """For each row, the position of the class explained, its log odds, the weights, and the model's answer.

    `weights` is (n_rows, n_features), and the others are (n_rows,).
    """

    classes: np.ndarray
    log_odds: np.ndarray
    weights: np.ndarray
    answers: np.ndarray


@dataclass(frozen=True)
class Weigher:
    """Called on a block of rows, it gives their evidence.

    Attributes
    ----------
    position : of the class to explain; None for each row's predicted one
    unknown : the features that are hidden in every row
    """

    model: Any
    position: int | None
    unknown: tuple[str, ...] = ()

    def __call__(self, encoded: Encoded) -> Evidence:
        fitted = fitted_network_model(self.model)
        schema = fitted.schema
        if self.unknown:
            encoded = hide(schema, encoded, self.unknown)
        row_width = (1 + len(fitted.used_features)) * fitted.width
        runs = split_rows(slice(0, len(encoded)), max(1, _WORKING_CELLS // row_width))
        if len(runs) == 1:
            return self._weigh(fitted, encoded)
        parts = [self._weigh(fitted, encoded.take(run)) for run in runs]
        return Evidence(*map(np.concatenate, zip(*parts, strict=True)))

    def _weigh(self, fitted: FittedModel, encoded: Encoded) -> Evidence:
        """weight = log odds(class | row) - log odds(class | row without the feature), for each feature."""
        schema = fitted.schema
        answers = fitted.without_each(encoded)
        known_logs, hidden_logs = answers.logs()
        no_row_is_impossible = np.ones(len(schema.classes))
        decided = decide(self.model, normalize(known_logs, no_row_is_impossible))
        classes = decided if self.position is None else np.full(len(decided), self.position)
        known = log_odds_of(known_logs, classes)
        weights = np.zeros((len(schema.columns), len(encoded)))
        for name, scores in zip(answers.features, hidden_logs, strict=True):
            if name in self.unknown:
                continue
            hidden = log_odds_of(scores, classes)
            matters = known != hidden  # both may be infinite
            if encoded.raw is None:  # a missing value has no weight, not even from rounding
                matters &= ~schema[name].is_unobserved(feature_cells(schema, encoded, name))
            np.subtract(known, hidden, out=weights[position_of(schema, name)], where=matters)
        return Evidence(classes, known, weights.T, decided)


def evidence_frame(weigher: Weigher, X: TableLike) -> pd.DataFrame:
    features = fitted_network_model(weigher.model).schema.features
    weights = apply_to_rows(weigher.model, lambda encoded: weigher(encoded).weights, X, (len(features),))
    return pd.DataFrame(weights, index=index_of(X), columns=features)


def index_of(X: TableLike) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


def log_odds_of(logs: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From log scores (n_rows, n_classes), each row's log odds of its class in `classes` against the rest."""
    if logs.shape[1] == 2:
        return (logs[:, 1] - logs[:, 0]) * (2.0 * classes - 1)
    by_class = np.array(logs.T, order="C")  # NumPy reduces a short last axis slowly
    rows = np.arange(len(logs))
    chosen = by_class[classes, rows]
    by_class[classes, rows] = -np.inf
    largest = np.nan_to_num(by_class.max(axis=0), neginf=0.0)
    by_class -= largest
    return chosen - largest - safe_log(np.exp(by_class, out=by_class).sum(axis=0))


def factor_texts(weights: np.ndarray) -> np.ndarray:
    """What each weight of evidence multiplies the odds by, such as "6.2", "1.04" or "0.31"."""
    limit = np.log(10 * _LARGEST_FACTOR)
    factors = np.exp(np.clip(weights, -limit, limit))
    decimals = 1 - np.floor(np.log10(factors))
    decimals[(factors > 1) & (factors < 1.1)] = 2
    rounded = np.round(factors * 10**decimals) / 10**decimals
    positions, distinct = pd.factorize(rounded)
    return np.array([_factor_text(factor) for factor in distinct], dtype=object)[positions]


def _factor_text(factor: float) -> str:
    if factor > _LARGEST_FACTOR:
        return f"over {format_number(_LARGEST_FACTOR)}"
    if factor < 1 / _LARGEST_FACTOR:
        return f"under {format_number(1 / _LARGEST_FACTOR)}"
    return format_number(factor, 3)


def percent_text(probability: float) -> str:
    """Such as "82%", "3.4%" or "99.7%". It never rounds to certainty."""
    if probability < 0.0001:
        return "under 0.01%"
    if probability > 0.9999:
        return "over 99.99%"
    if probability > 0.99:
        return f"{format_number(100 - float(format_number(100 * (1 - probability), 1)))}%"
    return f"{format_number(100 * probability, 2)}%"

"""Entropy, mutual information and interaction information of columns of labels.

Every function takes equally long columns of any hashable values and gives the plug-in estimate on the rows
where all of them are present. A two-dimensional argument stands for the joint value of its columns. Numbers
are labels here: bin a measurement first, with `bnens.Discretizer`.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from bnens._basics.arguments import check_number
from bnens._basics.entropy import interaction, table_entropy
from bnens._basics.labels import as_column, factorize
from bnens.exceptions import DataError, ParameterError

__all__ = [
    "ErrorBounds",
    "conditional_entropy",
    "conditional_mutual_information",
    "entropy",
    "error_bounds",
    "interaction_information",
    "mutual_information",
]

_MAX_ORDER = 20


class ErrorBounds(NamedTuple):
    """Fano's lower and Hellman and Raviv's upper bound on the Bayes error."""

    lower: float
    upper: float


def entropy(*columns: Any, base: float = 2) -> float:
    """The joint entropy H(columns).

    Parameters
    ----------
    *columns : labels, (n_rows,) or (n_rows, n_columns)
    base : float, default=2
        Of the logarithm; 2 gives bits.

    Returns
    -------
    float
    """
    if not columns:
        raise ParameterError("entropy needs at least one column.")
    return _joint_entropy(_complete_codes(columns)) / _log_base(base)


def conditional_entropy(x: Any, given: Any, *, base: float = 2) -> float:
    """H(x | given).

    Parameters
    ----------
    x, given : labels, (n_rows,) or (n_rows, n_columns)
    base : float, default=2
        Of the logarithm; 2 gives bits.

    Returns
    -------
    float
    """
    return max(0.0, -_interaction([x], given)) / _log_base(base)


def mutual_information(x: Any, y: Any, *, base: float = 2) -> float:
    """I(x; y).

    Parameters
    ----------
    x, y : labels, (n_rows,) or (n_rows, n_columns)
    base : float, default=2
        Of the logarithm; 2 gives bits.

    Returns
    -------
    float
    """
    return max(0.0, _interaction([x, y], None)) / _log_base(base)


def conditional_mutual_information(x: Any, y: Any, given: Any, *, base: float = 2) -> float:
    """I(x; y | given).

    Parameters
    ----------
    x, y, given : labels, (n_rows,) or (n_rows, n_columns)
    base : float, default=2
        Of the logarithm; 2 gives bits.

    Returns
    -------
    float
    """
    return max(0.0, _interaction([x, y], given)) / _log_base(base)


def interaction_information(*columns: Any, given: Any = None, base: float = 2) -> float:
    """McGill's interaction information of two or more columns, optionally given another.

    For three it is I(a; b | c) - I(a; b): positive for synergy (XOR gives +1 bit) and negative for
    redundancy (three copies of a fair bit give -1).

    Parameters
    ----------
    *columns : labels, (n_rows,) or (n_rows, n_columns)
        From 2 to 20 of them.
    given : labels, default=None
    base : float, default=2
        Of the logarithm; 2 gives bits.

    Returns
    -------
    float
    """
    if not 2 <= len(columns) <= _MAX_ORDER:
        raise ParameterError(
            f"interaction_information takes 2 to {_MAX_ORDER} columns, each as an argument of its own, "
            f"but got {len(columns)}."
        )
    return _interaction(columns, given) / _log_base(base)


def error_bounds(x: Any, y: Any) -> ErrorBounds:
    """Bounds on the least error with which any classifier can predict `y` from `x`.

    The lower bound is Fano's inequality in full: the least e with H(e) + e log(K - 1) >= H(y | x), for K
    classes. The upper bound is H(y | x) / 2, in bits, or the error 1 - 1/K of guessing if that is less.

    Parameters
    ----------
    x : labels, (n_rows,) or (n_rows, n_columns)
    y : the classes, (n_rows,)

    Returns
    -------
    ErrorBounds
    """
    features, labels = _complete_codes([x, y])
    n_classes = len(np.unique(labels))
    uncertainty = _joint_entropy([features, labels]) - _joint_entropy([features])
    if uncertainty <= 0:
        return ErrorBounds(0.0, 0.0)
    guessing_error = 1 - 1 / n_classes

    def fano_slack(error: float) -> float:
        return table_entropy(np.array([error, 1 - error])) + error * math.log(n_classes - 1) - uncertainty

    lower = guessing_error
    if fano_slack(guessing_error) > 0:
        lower = float(brentq(fano_slack, 0.0, guessing_error, xtol=1e-14))
    upper = min(uncertainty / math.log(2) / 2, guessing_error)
    return ErrorBounds(lower, upper)


def _log_base(base: float) -> float:
    return math.log(check_number("base", base, 1))


def _interaction(columns: Sequence[Any], given: Any) -> float:
    """Interaction information in nats. Of two columns it is the mutual information, of one the negated entropy."""
    variables = list(columns)
    if given is not None:
        variables.append(given)
    codes = _complete_codes(variables)

    def entropy_of(positions: Iterable[int]) -> float:
        return _joint_entropy([codes[position] for position in positions])

    conditions = range(len(columns), len(codes))
    return interaction(entropy_of, len(columns), conditions)


def _joint_entropy(codes: Sequence[np.ndarray]) -> float:
    if not codes:
        return 0.0
    return table_entropy(np.bincount(_join(codes)))


def _join(codes: Sequence[np.ndarray]) -> np.ndarray:
    """One code for each combination that occurs, so that no table of all combinations is built."""
    joint = codes[0]
    for column in codes[1:]:
        n_values = column.max(initial=0) + 1
        combined, _ = pd.factorize(joint * n_values + column)
        is_missing = (joint < 0) | (column < 0)
        joint = np.where(is_missing, -1, combined)
    return joint


def _codes(variable: Any) -> np.ndarray:
    """A code (n_rows,) for each value of a column, or for each row of a table; -1 where any cell is missing."""
    if np.ndim(variable) != 2:
        return factorize(as_column(variable, "A column"))[0]
    frame = variable.to_pandas() if hasattr(variable, "to_pandas") else pd.DataFrame(variable)
    return _join([_codes(column) for _, column in frame.items()])


def _complete_codes(variables: Sequence[Any]) -> list[np.ndarray]:
    """The codes of each variable, on the rows that have them all."""
    codes = [_codes(variable) for variable in variables]
    lengths = [len(column) for column in codes]
    if len(set(lengths)) > 1:
        raise DataError(f"The columns must be equally long, but their lengths are {lengths}.")
    complete = np.all([column >= 0 for column in codes], axis=0)
    if not complete.any():
        raise DataError("No row has a value in every column. Leave out the columns that are always missing.")
    return [column[complete] for column in codes]

"""Entropy, mutual information and interaction information of columns of labels.

Start with `mutual_information`, which says how much a feature tells of the class. `interaction_information` says
whether two features tell more together than apart, and `error_bounds` turns what they tell into bounds on the error.
`entropy`, `conditional_entropy` and `conditional_mutual_information` are the terms that those are made of.

Every function takes equally long columns of any hashable values and gives the plug-in estimate on the rows
where all of them are present. A two-dimensional argument stands for the joint value of its columns. Numbers
are labels here: bin a measurement first, with `bnens.Discretizer`. With few rows for each combination of values,
the plug-in estimate makes entropy too low and mutual information too high.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from bnens._basics.arguments import check_number
from bnens._basics.docstrings import sharing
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

_ENTRIES = """
x : array-like of shape (n_rows,) or (n_rows, n_columns)
    A column of labels, or several that are taken jointly.
y : array-like of shape (n_rows,) or (n_rows, n_columns)
    The other column, or columns.
given : array-like of shape (n_rows,) or (n_rows, n_columns)
    The labels that are known.
base : float, default=2
    The base of the logarithm: 2 gives bits, and `math.e` nats.
"""
_shared = sharing(_ENTRIES)


class ErrorBounds(NamedTuple):
    """A lower and an upper bound on the Bayes error, as the named tuple that `error_bounds` gives.

    Parameters
    ----------
    lower : float
        Fano's bound. No classifier errs less often.
    upper : float
        Hellman and Raviv's bound. The best classifier errs no more often.

    Examples
    --------
    >>> from bnens.information import error_bounds
    >>> lower, upper = error_bounds(["u", "u", "v", "v"], ["a", "b", "b", "b"])
    >>> round(lower, 2), round(upper, 2)
    (0.11, 0.25)
    """

    lower: float
    upper: float


@_shared
def entropy(*columns: Any, base: float = 2) -> float:
    """The entropy of a column, or the joint entropy of several: how uncertain a row's value is.

    With p the share of the rows that have a value, H = -sum(p log(p)).

    Parameters
    ----------
    *columns : array-like of shape (n_rows,) or (n_rows, n_columns)
        One or more columns of labels.
    $base

    Returns
    -------
    float
        From 0, for a constant, to the logarithm of the number of distinct values.

    References
    ----------
    Shannon (1948). A mathematical theory of communication. Bell System Technical Journal 27.

    Examples
    --------
    >>> from bnens.information import entropy
    >>> entropy(["a", "a", "b", "b"])
    1.0
    >>> entropy(["a", "a", "b", "b"], ["u", "v", "u", "v"])
    2.0
    """
    if not columns:
        raise ParameterError("entropy needs at least one column.")
    return _joint_entropy(_complete_codes(columns)) / _log_base(base)


@_shared
def conditional_entropy(x: Any, given: Any, *, base: float = 2) -> float:
    """The uncertainty that is left in `x` once `given` is known.

    It is H(x | given) = H(x, given) - H(given).

    Parameters
    ----------
    $x
    $given
    $base

    Returns
    -------
    float
        From 0, if `given` determines `x`, to the entropy of `x`, if they are independent.

    References
    ----------
    Cover and Thomas (1991). Elements of Information Theory. Wiley.

    Examples
    --------
    >>> from bnens.information import conditional_entropy
    >>> round(conditional_entropy(["a", "b", "b", "b"], given=["u", "u", "v", "v"]), 2)
    0.5
    """
    return max(0.0, -_interaction([x], given)) / _log_base(base)


@_shared
def mutual_information(x: Any, y: Any, *, base: float = 2) -> float:
    """How much one column tells of another.

    It is I(x; y) = H(x) + H(y) - H(x, y), which is also called the information gain.

    Parameters
    ----------
    $x
    $y
    $base

    Returns
    -------
    float
        From 0, if they are independent, to the smaller of their entropies.

    See Also
    --------
    bnens.Statistics.information : The same for the columns of a table, which may hold numbers and have weights.

    References
    ----------
    Cover and Thomas (1991). Elements of Information Theory. Wiley.

    Examples
    --------
    >>> from bnens.information import mutual_information
    >>> round(mutual_information(["u", "u", "v", "v"], ["a", "b", "b", "b"]), 2)
    0.31
    """
    return max(0.0, _interaction([x, y], None)) / _log_base(base)


@_shared
def conditional_mutual_information(x: Any, y: Any, given: Any, *, base: float = 2) -> float:
    """How much one column tells of another, once a third is known.

    It is I(x; y | given) = H(x | given) - H(x | y, given). Given the class, it is the weight by which TAN chooses arcs.

    Parameters
    ----------
    $x
    $y
    $given
    $base

    Returns
    -------
    float
        At least 0, which means that `x` and `y` are independent for each value of `given`.

    References
    ----------
    Cover and Thomas (1991). Elements of Information Theory. Wiley.

    Examples
    --------
    Two independent bits determine each other once their exclusive or is known.

    >>> from bnens.information import conditional_mutual_information
    >>> round(conditional_mutual_information([0, 0, 1, 1], [0, 1, 0, 1], given=[0, 1, 1, 0]), 2)
    1.0
    """
    return max(0.0, _interaction([x, y], given)) / _log_base(base)


@_shared
def interaction_information(*columns: Any, given: Any = None, base: float = 2) -> float:
    """The information that two or more columns share only as a whole: their synergy or redundancy.

    For two columns it is their mutual information. For three it is I(a; b | c) - I(a; b), whatever their order. Each
    further column takes the same difference again. The sign is McGill's; the co-information of three has the opposite.

    Parameters
    ----------
    *columns : array-like of shape (n_rows,) or (n_rows, n_columns)
        From 2 to 20 columns of labels, each as an argument of its own.
    given : array-like of shape (n_rows,) or (n_rows, n_columns), default=None
        Labels on which every term is conditioned, such as the class.
    $base

    Returns
    -------
    float
        For three columns, positive for synergy and negative for redundancy.

    See Also
    --------
    bnens.plots.plot_interactions : Draws it for pairs of features and the class.

    References
    ----------
    McGill (1954). Multivariate information transmission. Psychometrika 19.

    Examples
    --------
    An exclusive or is pure synergy, and three copies of a fair bit are pure redundancy.

    >>> from bnens.information import interaction_information
    >>> a, b = [0, 0, 1, 1], [0, 1, 0, 1]
    >>> round(interaction_information(a, b, [0, 1, 1, 0]), 2)
    1.0
    >>> round(interaction_information(a, a, a), 2)
    -1.0
    """
    if not 2 <= len(columns) <= _MAX_ORDER:
        raise ParameterError(
            f"interaction_information takes 2 to {_MAX_ORDER} columns, each as an argument of its own, "
            f"but got {len(columns)}."
        )
    return _interaction(columns, given) / _log_base(base)


def error_bounds(x: Any, y: Any) -> ErrorBounds:
    """Bound the Bayes error, which is the least error with which any classifier can predict `y` from `x`.

    The lower bound is Fano's inequality in full: the least e with H(e) + e log(K - 1) >= H(y | x), for K
    classes. The upper bound is H(y | x) / 2, in bits, or the error 1 - 1/K of guessing if that is less.

    The bounds are about these rows. If most combinations of values occur once, both are near 0, and say nothing of
    new rows.

    Parameters
    ----------
    x : array-like of shape (n_rows,) or (n_rows, n_columns)
        The features, as labels.
    y : array-like of shape (n_rows,)
        The classes.

    Returns
    -------
    ErrorBounds
        The named tuple (`lower`, `upper`), as shares of the rows.

    References
    ----------
    Fano (1961). Transmission of Information: A Statistical Theory of Communications. MIT Press.

    Hellman and Raviv (1970). Probability of error, equivocation, and the Chernoff bound. IEEE Transactions on
    Information Theory 16.

    Examples
    --------
    The best rule errs on two of these six rows.

    >>> from bnens.information import error_bounds
    >>> bounds = error_bounds(list("uuuuvv"), list("aabbbb"))
    >>> round(bounds.lower, 2), round(bounds.upper, 2)
    (0.17, 0.33)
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
    codes = _complete_codes(columns if given is None else [*columns, given])
    conditions = range(len(columns), len(codes))
    return interaction(lambda chosen: _joint_entropy([codes[i] for i in chosen]), len(columns), conditions)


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
    """A code (n_rows,) for each value of a column, or for each row of a table; -1 where any value is missing."""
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

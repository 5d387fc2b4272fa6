"""What the argument `numeric` says to do with numbers, for a whole table or for one column."""

import datetime
import numbers
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_integer
from bnens._core.data.columns import as_numbers, holds_dates
from bnens._core.data.cuts import STRATEGIES
from bnens.exceptions import ParameterError

DEFAULT_BINS = 5


class CutRule:
    """What `numeric` takes beside a strategy's name: the base of `Discretizer`."""

    strategy: str
    n_bins: int


@dataclass(frozen=True)
class NumberRule:
    """How a numeric column is read.

    Attributes
    ----------
    strategy : a way to learn cuts, "given" for the user's own, or "gaussian" to keep the numbers
    n_bins : for the strategies that take a number of bins
    cuts : the user's own. Dates and durations are in seconds
    are_dates : whether those were given as dates
    """

    strategy: str
    n_bins: int = DEFAULT_BINS
    cuts: tuple[float, ...] = ()
    are_dates: bool = False

    def cuts_for(self, name: str, values: Any) -> tuple[float, ...]:
        """The user's cuts, if they are of the same kind as the column's `values`."""
        if self.are_dates == holds_dates(values) or pd.isna(values).all():
            return self.cuts
        if self.are_dates:
            raise ParameterError(f"The cuts of {name!r} are dates, but the column holds numbers. Give numbers.")
        raise ParameterError(
            f'The cuts of {name!r} are numbers, but the column holds dates. Give dates, such as "2024-01-31".'
        )


def table_rule(numeric: Any, argument: str = "numeric") -> NumberRule:
    """From a strategy's name or a `Discretizer`."""
    if isinstance(numeric, CutRule):
        strategy = check_choice("strategy", numeric.strategy, STRATEGIES)
        return NumberRule(strategy, check_integer("n_bins", numeric.n_bins, 2))
    if hasattr(numeric, "fit"):
        raise ParameterError(
            f"{argument} takes bnens.Discretizer, and would not run this {type(numeric).__name__}. Put it before the "
            'model in a pipeline, with categorical_features="all".'
        )
    return NumberRule(check_choice(argument, numeric, ("auto", *STRATEGIES, "gaussian")))


def column_rule(column: Any, value: Any) -> NumberRule:
    """From one entry of a dict: what `table_rule` takes, or a list of cuts."""
    if isinstance(value, str) or hasattr(value, "fit"):
        return table_rule(value, f"numeric[{column!r}]")
    is_list = isinstance(value, Iterable) and not isinstance(value, Mapping)
    given = list(value) if is_list else []
    if not given:
        raise ParameterError(
            f"numeric[{column!r}] must be a list of one cut or more, a strategy's name or a Discretizer, not {value!r}."
        )
    cuts, are_dates = zip(*(_read_cut(column, cut) for cut in given), strict=True)
    if len(set(are_dates)) > 1:
        raise ParameterError(f"The cuts of {column!r} mix dates and numbers. Give one kind.")
    if not all(low < high for low, high in pairwise(cuts)):
        raise ParameterError(f"The cuts of {column!r} must increase, but are {given}. Sort them, and give each once.")
    return NumberRule("given", cuts=cuts, are_dates=are_dates[0])


def _read_cut(column: Any, given: Any) -> tuple[float, bool]:
    """A cut as a number, and whether it was a date."""
    cut = given
    if isinstance(given, str) and not given.isdigit():
        with suppress(ValueError):
            cut = pd.to_datetime(given, format="ISO8601")
    is_date = isinstance(cut, datetime.date | np.datetime64)
    number = np.nan
    if is_date or isinstance(cut, datetime.timedelta | np.timedelta64):
        number = as_numbers(str(column), pd.Series([cut]))[0]
    elif isinstance(cut, numbers.Real) and not isinstance(cut, bool):
        number = float(cut)
    if not np.isfinite(number):
        raise ParameterError(
            f'The cuts of {column!r} hold {given!r}. Each must be a finite number, or a date such as "2024-01-31". '
            "The first and the last bin are open already."
        )
    return float(number), is_date

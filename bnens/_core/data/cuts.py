"""How one column of numbers is read: the rule that `numeric` gives it, its cuts, and whether it holds codes.

Cuts turn numbers into bins. A value equal to a cut goes to the lower bin.
"""

import datetime
import math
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
from bnens._core.data.mdl import CutRows, mdl_gaps
from bnens.exceptions import ParameterError

DEFAULT_BINS = 5

STRATEGIES = ("mdl", "quantile", "uniform")
# With the forest's quantiles, this keeps a column's codes within a byte.
_MOST_SUPERVISED = 100
# In a graph, up to so many values each get a bin, if the table of two such columns has so many rows for each entry.
_FEW_VALUES, _ROWS_OF_A_PAIR = 20, 5

# With fewer rows to a code, too little could be learned of each.
_MOST_CODES, _ROWS_OF_A_CODE = 2000, 4
# In the test for codes, more classes are merged into this many, which bounds the table of counts.
_TESTED_CLASSES = 64
# A quantity may have a step or a special value, which sets it apart from this many neighbors.
_JUMPS = 2
# The z score with which neighbors must differ beyond chance, and their least share of the variance.
_CLEAR_Z, _LEAST_SHARE = 3.0, 1 / 3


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


# Learning cuts


def learn_cuts(strategy: str, n_bins: int, values: np.ndarray, rows: CutRows) -> tuple[float, ...]:
    """Increasing cuts for `values` (n_rows,), where NaN is missing. "quantile" and "uniform" ignore the labels.

    "auto" starts from MDL's cuts, to which weak_cuts.py adds once every column has its own.
    The forest's "fine" is the quantile cuts and the MDL ones together, so that a rare class can be cut off too.
    "graph" is for a model of how the columns depend on each other too, so it never leaves one whole.
    """
    if strategy == "graph":
        return _graph_cuts(n_bins, values, rows)
    if strategy == "fine":
        supervised = learn_cuts("mdl", n_bins, values, rows)
        thinned = supervised[:: 1 + len(supervised) // _MOST_SUPERVISED]
        return tuple(sorted({*learn_cuts("quantile", n_bins, values, rows), *thinned}))
    if strategy in ("mdl", "auto"):
        below, above = np.reshape(mdl_gaps(values, rows), (-1, 2)).T
        return cuts_between(below, above)
    is_present = ~np.isnan(values)
    values, weights = values[is_present], rows.weights[is_present]
    if not values.size:
        return ()
    if strategy == "uniform":
        least, greatest, steps = values.min(), values.max(), np.arange(1, n_bins) / n_bins
        return () if least == greatest else tuple(np.unique(least * (1 - steps) + greatest * steps).tolist())
    if rows.weigh_one:
        ordered = np.sort(values)
    else:
        order = np.argsort(values)
        ordered, weights = values[order], weights[order]
    starts = _quantile_starts(ordered, weights, n_bins)
    return cuts_between(ordered[starts - 1], ordered[starts])


def _graph_cuts(n_bins: int, values: np.ndarray, rows: CutRows) -> tuple[float, ...]:
    """A bin for each of a few values. Otherwise MDL's cuts, and each quantile that is half a bin away from them all."""
    is_present = ~np.isnan(values)
    present, weights = values[is_present], rows.weights[is_present]
    distinct = pd.unique(present)
    if len(distinct) <= _FEW_VALUES and _ROWS_OF_A_PAIR * len(distinct) ** 2 <= weights.sum():
        distinct.sort()
        return cuts_between(distinct[:-1], distinct[1:])
    supervised, quantiles = (np.array(learn_cuts(way, n_bins, values, rows)) for way in ("mdl", "quantile"))
    cuts = np.union1d(supervised, quantiles)
    share_below = np.bincount(np.searchsorted(cuts, present), weights, len(cuts) + 1).cumsum()[:-1] / weights.sum()
    is_supervised = np.isin(cuts, supervised)
    distances = np.abs(share_below[:, None] - share_below[is_supervised]).min(axis=1, initial=1.0)
    return tuple(cuts[is_supervised | (distances > 0.5 / n_bins)].tolist())


def cuts_between(below: np.ndarray, above: np.ndarray) -> tuple[float, ...]:
    """A cut midway between each value and the next one above it."""
    middle = below / 2 + above / 2
    # Between adjacent floats the middle can round up, and would put the upper value in the lower bin.
    return tuple(np.where(middle < above, middle, below).tolist())


def rounded_cuts(cuts: tuple[float, ...], values: np.ndarray, *, are_dates: bool) -> tuple[float, ...]:
    """Each cut as the roundest number near it that parts the `values` alike, so that it can be printed exactly."""
    ordered, rounded = np.sort(values), []
    for cut, start in zip(cuts, np.searchsorted(ordered, cuts, side="right"), strict=True):
        below, above = ordered[start - 1 : start + 1]
        if are_dates:
            near = (cut // unit * unit for unit in (86_400, 3600, 60, 1))
        else:  # in the middle half of the gap
            short = (float(f"{cut:.{digits}g}") for digits in range(1, 17))
            near = (own for own in short if abs(own - cut) <= above / 4 - below / 4)
        rounded.append(next((own for own in near if below <= own < above), cut))
    return tuple(rounded)


def _quantile_starts(ordered: np.ndarray, weights: np.ndarray, n_bins: int) -> np.ndarray:
    """The first rows of bins of nearly equal weight. Equal values are never parted."""
    starts = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    if len(starts) < n_bins:
        return starts
    cumulative = np.cumsum(weights)
    reached = cumulative[starts - 1]
    wanted = cumulative[-1] * np.arange(1, n_bins) / n_bins
    nearest = np.searchsorted((reached[1:] + reached[:-1]) / 2, wanted)
    return starts[np.unique(nearest)]


# Special codes, such as -9 for "no record"


def read_special(column: Any, given: Any) -> tuple[float, ...]:
    """From one entry of `special_values`: a number, or a list of them."""
    codes = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    if not all(isinstance(code, numbers.Real) and not isinstance(code, bool) and math.isfinite(code) for code in codes):
        raise ParameterError(
            f"`special_values` gives {column!r} the codes {given!r}. Give finite numbers, as in [-9, 999]. "
            "Missing cells have a bin of their own already."
        )
    return tuple(sorted({float(code) + 0.0 for code in codes}))


def special_bounds(code: float) -> tuple[float, float]:
    """The two cuts around a code. A fraction may have been stored in single precision, so that form is inside too."""
    forms = (code, code if code.is_integer() else float(np.float32(code)))
    # Below zero the next double is subnormal, which some databases and processors take for zero.
    return min(float(np.nextafter(min(forms), -np.inf)), min(forms) - np.finfo(float).tiny.item()), max(forms)


def without_special(values: np.ndarray, special: tuple[float, ...]) -> np.ndarray:
    """The numbers with NaN in the place of each code."""
    for low, high in map(special_bounds, special):
        values = np.where((low < values) & (values <= high), np.nan, values)
    return values


def with_special(cuts: tuple[float, ...], special: tuple[float, ...]) -> tuple[float, ...]:
    """The cuts, and two more around each code."""
    for low, high in map(special_bounds, special):
        cuts = (*(cut for cut in cuts if cut < low), low, high, *(cut for cut in cuts if cut > high))
    return cuts


# Whole numbers that are codes, such as those of stores


def possible_codes(numbers: np.ndarray) -> tuple[float, ...]:
    """The distinct ones among these whole numbers, if they repeat enough to be codes."""
    present = numbers[~np.isnan(numbers)]
    distinct = np.sort(pd.unique(present))
    return tuple(distinct.tolist()) if len(distinct) > 2 and _repeat_enough(distinct, len(present)) else ()


def _repeat_enough(distinct: np.ndarray, n_rows: float) -> bool:
    return bool(len(distinct) <= min(_MOST_CODES, n_rows / _ROWS_OF_A_CODE) and np.abs(distinct).max() < 2**52)


def are_codes(numbers: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the classes show that these whole numbers have no order. All three arrays are (n_rows,).

    Neighboring values of a quantity have nearly the same classes. Neighboring codes differ as much as any two do.
    So the test compares the variance of the class proportions between neighbors with that over all the values, as
    a variogram does.
    """
    is_known = (labels >= 0) & (weights > 0) & ~np.isnan(numbers)
    ranks, values = pd.factorize(numbers[is_known], sort=True)
    if len(values) <= _JUMPS + 1 or not _repeat_enough(values, weights[is_known].sum()):
        return False
    classes = labels[is_known] % _TESTED_CLASSES
    width = int(classes.max()) + 1
    counts = np.bincount(ranks * width + classes, weights[is_known], len(values) * width).reshape(-1, width)
    return _neighbors_differ(counts[:, counts.any(axis=0)])


def _neighbors_differ(counts: np.ndarray) -> bool:
    """For the `counts` (n_values, n_classes) of the values in their order."""
    sizes = counts.sum(axis=1, keepdims=True)
    proportions, prior = counts / sizes, counts.sum(axis=0) / sizes.sum()
    both = sizes[1:] + sizes[:-1]
    pooled, precisions = (counts[1:] + counts[:-1]) / both, sizes[1:] * sizes[:-1] / both
    # For each pair and class: the squared difference beyond what chance gives, and the variance that chance gives.
    chance = pooled * (1 - pooled) * both / np.maximum(both - 1, both / 2)
    excess = precisions * np.diff(proportions, axis=0) ** 2 - chance
    kept = np.argsort((excess / prior).sum(axis=1))[:-_JUMPS]
    excess, chance, pooled, precisions = excess[kept], chance[kept], pooled[kept], precisions[kept]

    # Pearson's terms, where the added row keeps a rare class's single row from passing for an effect.
    scales = precisions / (precisions * pooled + 1)
    # A chi-square term has the variance 2, and a half more from the pairs that overlap it.
    noise = np.sqrt(3 * np.square((scales * chance).sum(axis=1)).sum() / max(len(prior) - 1, 1))
    if (scales * excess).sum() <= _CLEAR_Z * noise:
        return False
    between_neighbors = (excess / prior).sum() / (2 * precisions.sum())
    chi_square, freedom = (sizes * (proportions - prior) ** 2 / prior).sum(), (len(sizes) - 1) * (len(prior) - 1)
    overall = (chi_square - freedom) / (sizes.sum() - np.square(sizes).sum() / sizes.sum())
    # Among few codes, the pairs that were left out hold much of the variance.
    return bool(between_neighbors > _LEAST_SHARE * overall * len(kept) / (len(kept) + 2 * _JUMPS))

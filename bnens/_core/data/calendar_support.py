"""Which parts of its dates a table supports: the weekday, the month, the hour, or none.

Rows of one day share its weather and its news, so they are not separate evidence about a weekday. The evidence is in
*units*: days for the weekday, months of one year for the month, and hours of one day for the hour. With the trend taken
out, the units of a level must agree with each other. So a month needs a second year, and a drift is no season.

The *responses* whose means are compared are each class's indicator, and its products with other columns. Those show an
effect that exists only together with another column.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.special import fdtrc

from bnens._core.data.calendar import DAY, LEVELS, CalendarPart, Part, count_units, wall_clock, zone_of
from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens._core.data.dataset import Dataset
from bnens._core.data.learning import SchemaOptions, resolve_column
from bnens._core.data.sampling import sample_keeping_rare_classes

# The chance that a part with no effect is taken, for its own effect and again for those with other columns.
_SIGNIFICANCE = 0.002
_TESTED_ROWS = 100_000
# The commonest classes and levels that are tested, and the most products of a class with another column.
_MOST_CLASSES, _MOST_LEVELS, _MOST_PRODUCTS = 8, 4, 200
# The trend is shrunk toward the overall mean as if by so many rows, so that a lone row is not its own trend.
_PRIOR_ROWS = 10.0
# The rounds in which the trend and the levels' effects are each fitted to what the other leaves.
_N_ROUNDS = 4
_CYCLE_SECONDS: dict[Part, float] = {"hour": DAY, "weekday": 7 * DAY, "month": 365.25 * DAY}


def with_calendar(columns: tuple[Column, ...], data: Dataset, options: SchemaOptions) -> tuple[Column, ...]:
    """The columns of `data`, and after them the parts of its dates that the rows support."""
    if not options.reads_calendar or not any(column.is_date and column.span for column in columns):
        return columns
    # A weekend would break a promise that the probability only rises with the date.
    constrained = {resolve_column(own, data.table.names, data.table.naming, "monotone") for own in options.monotone}
    labeled = np.flatnonzero(data.is_labeled)
    data = data.take(labeled[sample_keeping_rare_classes(data.labels[labeled], _TESTED_ROWS, seed=0)])
    result, taken = list(columns), {*data.table.names, data.target}
    for position, source in enumerate(columns):
        if not (source.is_date and source.span) or source.name in constrained:
            continue
        parts = _supported_parts(columns, position, data)
        for part in parts:
            name = f"{source.name} ({part.part})"
            while name in taken:
                name += "_"
            taken.add(name)
            levels, has_gaps = LEVELS[part.part], source.missing_level
            result.append(Column(name, "categorical", levels, missing_level=has_gaps, is_ordered=True, calendar=part))
        if parts:
            result[position] = _in_whole_cycles(source, max(_CYCLE_SECONDS[part.part] for part in parts))
    return tuple(result)


def _in_whole_cycles(column: Column, cycle: float) -> Column:
    """The date with each cut moved to a whole number of cycles before its last value.

    Finer bins would learn each past weekend by itself, and every later date would be taken for the last training day.
    """
    first, last = column.span or (0.0, 0.0)
    n_cycles = np.unique(np.round((last - np.array(column.cuts)) / cycle))[::-1]
    cuts = last - np.ceil(n_cycles[n_cycles > 0] * cycle / DAY) * DAY
    return replace(column, cuts=tuple(cuts[cuts >= first + cycle / 2].tolist()))


def _supported_parts(columns: Sequence[Column], position: int, data: Dataset) -> list[CalendarPart]:
    name = columns[position].name
    seconds = as_numbers(name, data.table.columns[position][:])
    dated = np.flatnonzero(~np.isnan(seconds))
    if not len(dated):
        return []
    data = data.take(dated)
    zone, weights = zone_of(data.table.columns[position][:]), data.weights / data.weights.mean()
    clock = wall_clock(seconds[dated], zone)
    units = {part: _Units(count_units(clock, part), len(levels), weights) for part, levels in LEVELS.items()}

    # Of two classes, one says it all.
    n_tested = 1 if len(data.classes) == 2 else _MOST_CLASSES
    indicators = [data.labels == label for label in np.argsort(-np.bincount(data.labels), kind="stable")[:n_tested]]
    halves = list(islice(_halves(columns, position, data), _MOST_PRODUCTS // len(indicators)))
    supported = set()
    for is_class in indicators:
        residuals = is_class - np.average(is_class, weights=weights)
        supported |= {part for part in units if units[part].agree(residuals, _SIGNIFICANCE / len(indicators))}
        for half in halves:
            # Without the half's own effect, which would vary with the calendar wherever its share of the rows does.
            means = np.bincount(half, weights * is_class) / np.bincount(half, weights)
            products = (is_class - means[half]) * (half - np.average(half, weights=weights))
            significance = _SIGNIFICANCE / (len(indicators) * len(halves))
            supported |= {part for part in units.keys() - supported if units[part].agree(products, significance)}
    return [CalendarPart(name, part, zone) for part in LEVELS if part in supported]


def _halves(columns: Sequence[Column], source: int, data: Dataset) -> Iterator[np.ndarray]:
    """Divisions of the rows in two, as 0 or 1: by a number's median, or by one of a category's commonest levels."""
    for position, column in enumerate(columns):
        if position == source or column.kind not in ("binned", "categorical") or column.n_states < 2:
            continue
        codes = np.empty(len(data), dtype=np.int64)
        encode_discrete(column, data.table.columns[position][:], codes)
        counts = np.bincount(codes)
        if column.kind == "binned" and not column.is_nominal:
            found = [codes > np.abs(np.cumsum(counts) - len(codes) / 2).argmin()]
        else:
            n_tested = 1 if np.count_nonzero(counts) == 2 else _MOST_LEVELS
            found = [codes == code for code in np.argsort(-counts, kind="stable")[:n_tested]]
        yield from (half.astype(np.uint8) for half in found if half.any() and not half.all())


class _Units:
    """The days, months or hours that have rows. `numbers` (n_rows,) count them, and `period` of them make a cycle."""

    def __init__(self, numbers: np.ndarray, period: int, weights: np.ndarray) -> None:
        distinct, self._of_row = np.unique(numbers, return_inverse=True)
        self._row_weights, self._weights = weights, np.bincount(self._of_row, weights)
        self._levels = np.unique(distinct % period, return_inverse=True)[1]
        self._level_weights = np.bincount(self._levels, self._weights)
        # The trend at a unit is the mean over the cycle around it.
        self._starts = np.searchsorted(distinct, distinct - period // 2)
        self._stops = np.searchsorted(distinct, distinct + period // 2, side="right")
        self._window_weights = self._in_windows(self._weights) + _PRIOR_ROWS
        self._n_between = len(self._level_weights) - 1
        self._n_within = len(distinct) - len(self._level_weights) - (self._weights / self._window_weights).sum()

    def agree(self, response: np.ndarray, significance: float) -> bool:
        """Whether the levels' effects on `response` (n_rows,) predict held-out units, and are beyond chance."""
        if self._n_between < 1 or self._n_within < 1:
            return False
        weights, levels = self._weights, self._levels
        means = np.bincount(self._of_row, self._row_weights * response) / weights
        without_levels = weights @ (means - self._trend(means)) ** 2
        effects = np.zeros(len(means))
        for _ in range(_N_ROUNDS):
            detrended = means - self._trend(means - effects)
            sums = np.bincount(levels, weights * detrended)
            effects = (sums / self._level_weights)[levels]

        # Each unit is predicted from the other units of its level, which the prior shrinks.
        predicted = (sums[levels] - weights * detrended) / (self._level_weights[levels] - weights + _PRIOR_ROWS)
        if weights @ (detrended - predicted / 2) ** 2 >= without_levels:
            return False

        # An F test. Neighbors that err alike, as under a slow drift, count as fewer units (Bartlett's formula).
        errors = np.sqrt(weights) * (detrended - effects)
        with_levels = max(errors @ errors, 1e-12)
        correlation = max(errors[1:] @ errors[:-1] / with_levels, 0.0)
        independent = (1 - correlation**2) / (1 + correlation**2)
        ratio = max(without_levels - with_levels, 0.0) / self._n_between / (with_levels / self._n_within)
        return bool(fdtrc(independent * self._n_between, independent * self._n_within, ratio) < significance)

    def _trend(self, means: np.ndarray) -> np.ndarray:
        return self._in_windows(self._weights * means) / self._window_weights

    def _in_windows(self, values: np.ndarray) -> np.ndarray:
        totals = np.append(0.0, np.cumsum(values))
        return totals[self._stops] - totals[self._starts]

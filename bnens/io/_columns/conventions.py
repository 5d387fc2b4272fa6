"""Telling a column's decimal mark, whether its dates put the day or the month first, and their century."""

from collections.abc import Iterable, Sequence

from bnens._basics.arguments import listing
from bnens._basics.spellings import Spellings
from bnens.io._columns.dates import FIRST_SHORT_YEAR, find_first_year, full_year, names_the_past
from bnens.io._columns.profile import ColumnProfile
from bnens.io._columns.spellings import Kind
from bnens.io._options import Options

_MARKS = {".": Kind.POINT, ",": Kind.COMMA}
_ORDERS = {"day-first": Kind.DAY_FIRST, "month-first": Kind.MONTH_FIRST}


class Conventions:
    """An option decides; else the column's own cells; else the other columns; else how the model was trained."""

    def __init__(
        self, columns: Sequence[ColumnProfile], options: Options, delimiter: str, trained: Spellings | None = None
    ) -> None:
        self._options = options
        self._delimiter = delimiter
        self._trained = trained or Spellings()
        self._shared_mark = _unanimous(_commonest(column, _MARKS) for column in columns)
        self._shared_order = _unanimous(_commonest(column, _ORDERS) for column in columns)
        # For each notice, with {} in place of the columns, the columns that it is about.
        self._assumed: dict[str, list[str]] = {}
        self._first_years: dict[str, int] = {}

    def decimal(self, name: str, column: ColumnProfile) -> str | None:
        """The column's decimal mark, or None if nothing tells it."""
        if self._options.decimal:
            return self._options.decimal
        own_mark = _commonest(column, _MARKS)
        mark = own_mark or self._mark_from_context(column)
        has_doubtful_points = column.count(Kind.POINT_OR_GROUP) > 0
        has_doubtful_commas = column.count(Kind.COMMA_OR_GROUP) > 0
        if mark == "," and (own_mark or has_doubtful_commas):
            self._assume("Read commas as decimal marks in {}. If they are not, give `decimal` or `categorical`.", name)
        elif mark == "," and has_doubtful_points:
            self._assume("Read 1.234 as 1234 in {}. If '.' marks decimals, give `decimal='.'`", name)
        elif mark == "." and not own_mark and has_doubtful_commas:
            self._assume("Read 1,234 as 1234 in {}. If ',' marks decimals, give `decimal=','`", name)
        return mark

    def order(self, name: str, column: ColumnProfile) -> str | None:
        """Whether the column's dates are "day-first" or "month-first", or None if nothing tells it."""
        known = self._options.dates or _commonest(column, _ORDERS)
        if known:
            return known
        order = self._shared_order or self._trained.dates
        if order and column.count(Kind.EITHER_FIRST):
            self._assume(f"Read the dates in {{}} as {order}, like the others. If they are not, give `dates`.", name)
        return order

    def first_year(self, name: str, column: ColumnProfile, trained: int | None = None) -> int:
        """The first of the hundred years in which the column's two-digit years lie. A model's, `trained`, decides."""
        if not column.short_years:
            return FIRST_SHORT_YEAR
        first = self._first_years[name] = trained or find_first_year(column.short_years, names_the_past(name))
        years = [full_year(year, first) for year in column.short_years]
        span = str(years[0]) if len(years) == 1 else f"{min(years)} to {max(years)}"
        rule = "from 1930 to 2029, unless the column's years run on across an end of that span"
        if trained:
            rule = f"from {first} to {first + 99}, as in training"
        elif names_the_past(name):
            rule = "in the past, as the column's name says"
        notice = f"Read the two-digit years in {{}} as {span}, by the rule that they are {rule}."
        self._assume(f"{notice} If that is wrong, write four digits.", name)
        return first

    @property
    def notices(self) -> list[str]:
        return [notice.format(listing(names, 3)) for notice, names in self._assumed.items()]

    def spellings(self, units: Iterable[tuple[str, str]]) -> Spellings:
        """What a model keeps, so that it reads later files alike. `units` pairs columns with their units."""
        return Spellings.of(
            {
                "missing": self._options.missing,
                "decimal": self._options.decimal or self._shared_mark,
                "dates": self._options.dates or self._shared_order,
                "units": units,
                "case": self._options.case,
                "first_years": self._first_years.items(),
            }
        )

    def _mark_from_context(self, column: ColumnProfile) -> str | None:
        """The decimal mark of a column whose own cells do not show it."""
        if self._delimiter == ",":
            if self._shared_mark == "," and column.count(Kind.POINT_OR_GROUP):  # the columns and the delimiter disagree
                return None
            return self._shared_mark or "."
        if mark := self._shared_mark or self._trained.decimal:
            return mark
        if self._delimiter == ";" or column.count(Kind.COMMA_OR_GROUP):
            return None
        return "."

    def _assume(self, notice: str, name: str) -> None:
        self._assumed.setdefault(notice, []).append(name)


def _commonest(column: ColumnProfile, choices: dict[str, Kind]) -> str | None:
    """The choice whose kind has the most cells; None if none has any."""
    best = max(choices, key=lambda choice: column.count(choices[choice]))
    return best if column.count(choices[best]) else None


def _unanimous(choices: Iterable[str | None]) -> str | None:
    distinct = set(choices) - {None}
    return distinct.pop() if len(distinct) == 1 else None

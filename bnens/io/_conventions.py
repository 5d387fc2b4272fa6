"""Telling a column's decimal mark, and whether its dates put the day or the month first."""

from collections.abc import Iterable

from bnens._basics.arguments import listing
from bnens._basics.spellings import Spellings
from bnens.io._options import Options
from bnens.io._profile import ColumnProfile
from bnens.io._spellings import Kind

_MARKS = {".": Kind.POINT, ",": Kind.COMMA}
_ORDERS = {"day-first": Kind.DAY_FIRST, "month-first": Kind.MONTH_FIRST}


class Conventions:
    """An option decides; else the column's own cells; else the other columns; else how the model was trained."""

    def __init__(
        self, columns: Iterable[ColumnProfile], options: Options, delimiter: str, trained: Spellings | None = None
    ) -> None:
        columns = list(columns)
        self._options, self._delimiter, self._trained = options, delimiter, trained or Spellings()
        self._mark = _agreed(_commonest(column, _MARKS) for column in columns)
        self._order = _agreed(_commonest(column, _ORDERS) for column in columns)
        self._assumed: dict[str, list[str]] = {}

    def decimal(self, name: str, column: ColumnProfile) -> str | None:
        if self._options.decimal:
            return self._options.decimal
        points, commas = column.count(Kind.POINT_OR_GROUP), column.count(Kind.COMMA_OR_GROUP)
        own = _commonest(column, _MARKS)
        mark = own or self._mark or ("." if self._delimiter == "," else self._trained.decimal)
        if mark is None and not commas and self._delimiter != ";":
            mark = "."
        if mark == "," and not own and points and self._delimiter == ",":
            return None
        if mark == "," and (own or commas):
            self._assume("Read commas as decimal marks in {}. If they are not, give --decimal or --categorical.", name)
        elif not own and mark and (commas if mark == "." else points):
            group = "," if mark == "." else "."
            self._assume(f"Read 1{group}234 as 1234 in {{}}. If {group!r} marks decimals, give --decimal {group}", name)
        return mark

    def order(self, name: str, column: ColumnProfile) -> str | None:
        if told := self._options.dates or _commonest(column, _ORDERS):
            return told
        if (order := self._order or self._trained.dates) and column.count(Kind.EITHER_FIRST):
            self._assume(f"Read the dates in {{}} as {order}, like the others. If they are not, give --dates.", name)
        return order

    def _assume(self, notice: str, name: str) -> None:
        self._assumed.setdefault(notice, []).append(name)

    @property
    def notices(self) -> list[str]:
        return [notice.format(listing(names, 3)) for notice, names in self._assumed.items()]

    @property
    def spellings(self) -> Spellings:
        """What a model keeps of them."""
        return Spellings(self._options.missing, self._options.decimal or self._mark, self._options.dates or self._order)


def _commonest(column: ColumnProfile, choices: dict[str, Kind]) -> str | None:
    best = max(choices, key=lambda choice: column.count(choices[choice]))
    return best if column.count(choices[best]) else None


def _agreed(choices: Iterable[str | None]) -> str | None:
    distinct = set(choices) - {None}
    return distinct.pop() if len(distinct) == 1 else None

"""From a date's ISO text to its seconds since 1970, and on to its weekday, month and hour.

The databases share no function of dates, and their own depend on the session's time zone, or on tables of zones that a
server may lack. Every one prints a time with a zone with its offset, so this reads the text, and uses only arithmetic.
"""

from bnens._core.data.calendar import DAY, FIRST_WEEKDAY, HOUR, CalendarPart, zone_changes
from bnens.interop._sql.dialects import NO_NUMBER
from bnens.interop._sql.expressions import (
    Expression,
    Term,
    all_of,
    at_most,
    between,
    call,
    case,
    cast,
    equals,
    is_null,
    joined,
    minus,
    over,
    search,
    times,
    total,
)
from bnens.interop._sql.query import Query

# A time is filled out to this form, with a zero for each digit.
_DATE, _CLOCK, _OFFSET = "0000-00-00", " 00:00:00.000000", "+000000"
# Days are counted from 1 March of the year 0, so that a leap day ends its year. The calendar repeats after an era.
_DAYS_BEFORE_1970, _DAYS_IN_ERA = 719_468, 146_097


def seconds(query: Query, name: str) -> Expression:
    """The seconds since 1970 in a column of the table. A time with no offset is in UTC. Other text is `NO_NUMBER`."""
    text = _filled_out(query, query.dialect.read(query.dialect.date_text, name))
    form = text
    for digit in "123456789":
        form = call("replace", form, digit, "0")

    def field(start: int, length: int = 2) -> Expression:
        return cast(call("substr", text, start, length), "double")

    def clock(*starts: int) -> Expression:
        return total(times(field(start), unit) for start, unit in zip(starts, (HOUR, 60, 1), strict=True))

    offset = times(clock(28, 30, 32), case([(equals(call("substr", text, 27, 1), "-"), -1)], 1))
    whole = minus(total([times(_days(field(1, 4), field(6), field(9)), DAY), clock(12, 15, 18)]), offset)
    # One division of whole microseconds rounds as pandas does.
    value = over(total([times(whole, 1e6), field(21, 6)]), 1e6)
    has_form = equals(call("replace", form, "-000000", _OFFSET), _DATE + _CLOCK + _OFFSET)
    is_in_range = all_of([between(field(6), 1, 12), between(field(9), 1, 31), between(field(12), 0, 23)])
    checked = case([(is_null(text), None), (has_form, case([(is_in_range, value)], NO_NUMBER))], NO_NUMBER)
    return query.column(checked, "seconds")


def _filled_out(query: Query, cell: Expression) -> Expression:
    """Such as 2024-03-01 10:30:00.000000+020000 for 2024-03-01T10:30+02:00."""
    text = query.column(call("replace", call("replace", cell, "T", " "), "Z", ""), "date")
    time = call("substr", text, len(_DATE) + 1)
    sign = query.dialect.position(joined(call("replace", time, "-", "+"), "+"), "+")
    clock, offset = call("substr", time, 1, minus(sign, 1)), call("replace", call("substr", time, sign), ":", "")

    def padded(part: Expression, form: str) -> Expression:
        return joined(part, call("substr", form, total([call("length", part), 1])))

    microseconds = call("substr", padded(clock, _CLOCK), 1, len(_CLOCK))
    return query.column(
        joined(joined(call("substr", text, 1, len(_DATE)), microseconds), padded(offset, _OFFSET)), "date"
    )


def _days(year: Expression, month: Expression, day: Expression) -> Expression:
    """The days since 1970. From March on, every five months have 153 days."""
    is_early = at_most(month, 2)
    years, months = minus(year, case([(is_early, 1)], 0)), total([month, case([(is_early, 9)], -3)])
    leap_days = total([minus(_floor(years, 4), _floor(years, 100)), _floor(years, 400)])
    return total([times(years, 365), leap_days, _floor(total([times(months, 153), 2]), 5), day, -1 - _DAYS_BEFORE_1970])


def part_code(query: Query, part: CalendarPart, utc: Expression) -> Expression:
    """The position among its levels of the part of the time `utc`. It is NULL if that is."""
    changes, offsets = zone_changes(part.zone)
    whole = case([(between(utc, -1e12, 1e12), call("floor", utc))])
    clock = query.column(total([whole, search(whole, (changes - 1).tolist(), offsets.tolist())]), "clock")
    if part.part == "hour":
        return cast(_remainder(_floor(clock, HOUR), 24), "int")
    if part.part == "weekday":
        return cast(_remainder(total([_floor(clock, DAY), FIRST_WEEKDAY]), 7), "int")
    day = query.column(_remainder(total([_floor(clock, DAY), _DAYS_BEFORE_1970]), _DAYS_IN_ERA), "day")
    leap_days = total([minus(_floor(day, 1460), _floor(day, 36_524)), _floor(day, _DAYS_IN_ERA - 1)])
    year = query.column(_floor(minus(day, leap_days), 365), "year")
    of_year = minus(day, minus(total([times(year, 365), _floor(year, 4)]), _floor(year, 100)))
    return cast(_remainder(total([_floor(total([times(of_year, 5), 2]), 153), 2]), 12), "int")


def _floor(value: Term, divisor: int) -> Expression:
    return call("floor", over(value, float(divisor)))


def _remainder(value: Expression, divisor: int) -> Expression:
    """It is never negative, unlike that of SQL's own operator."""
    return minus(value, times(_floor(value, divisor), divisor))

"""The date patterns of Java's SimpleDateFormat, in which ARFF declares its dates.

They do not map onto strptime's: S counts milliseconds, yy takes four digits too, and k, K and z have no equal.
"""

import re
from datetime import date, datetime, timedelta

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONE_HOURS = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "MSK": 3,
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "HST": -10,
    "SGT": 8,
    "HKT": 8,
    "JST": 9,
    "KST": 9,
    "AEST": 10,
    "AEDT": 11,
    "NZST": 12,
    "NZDT": 13,
}
_OFFSET = r"(?:GMT|UTC)?([-+])(\d\d?):?(\d\d)?"
_ZONE = r"(?:GMT|UTC)?[-+]\d\d?:?(?:\d\d)?|[a-z]{1,4}"
_MONTH_NAME = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
_MONTH_NAME += "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
_NUMBER_LETTERS = "yMLdDHkKhmsSu"
_TEXT_FORMS = {"E": "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", "a": "am|pm", "G": "ad", **dict.fromkeys("zZX", _ZONE)}
# Quoted text, a run of one letter, or any other character.
_PIECE = re.compile(r"''|'(?:[^']|'')*'|([A-Za-z])\1*|.", re.S)


class JavaDatePattern:
    """A pattern such as "M/d/yyyy H:mm". One with a letter that cannot be read raises ValueError."""

    def __init__(self, pattern: str) -> None:
        pieces = [match[0] for match in _PIECE.finditer(pattern)]
        self._fields = [piece for piece in pieces if _is_field(piece)]
        forms = map(_regex, pieces, [*pieces[1:], ""])
        self._regex = re.compile("".join(forms), re.IGNORECASE | re.ASCII)

    def parse(self, text: str) -> datetime | None:
        """The time in UTC, or None if the text does not fit the pattern or names no real time."""
        match = self._regex.fullmatch(text.strip())
        if match is None:
            return None
        try:
            return _assemble(dict(zip(self._fields, match.groups(), strict=True)))
        except (ValueError, KeyError, OverflowError):
            return None


def _is_field(piece: str) -> bool:
    return piece.isascii() and piece.isalpha()


def _is_month_name(piece: str) -> bool:
    return piece.startswith(("MMM", "LLL"))


def _is_number(piece: str) -> bool:
    return _is_field(piece) and piece[0] in _NUMBER_LETTERS and not _is_month_name(piece)


def _regex(piece: str, following: str) -> str:
    if piece == "''":
        return "'"
    if not _is_field(piece):
        literal = piece[1:-1].replace("''", "'") if piece[0] == "'" else piece
        return re.escape(literal)
    if _is_month_name(piece):
        return rf"\s*({_MONTH_NAME})"
    if _is_number(piece):
        # The number of letters matters only where it must part two numbers.
        digits = len(piece) if _is_number(following) else "1,9"
        return rf"\s*(\d{{{digits}}})"
    if piece[0] in _TEXT_FORMS:
        return rf"\s*({_TEXT_FORMS[piece[0]]})"
    raise ValueError(f"{piece!r} cannot be read in a date pattern. A year is yyyy, a month MM and a day dd")


def _assemble(fields: dict[str, str]) -> datetime:
    """The time that the fields' texts give. As in Java, what the pattern lacks comes from 1970-01-01 00:00."""
    texts = {piece[0]: text for piece, text in fields.items()}
    year = int(texts.get("y", 1970))
    if ("y" in fields or "yy" in fields) and len(texts["y"]) == 2:
        year = _nearby_year(year)
    month = texts.get("M") or texts.get("L") or "1"
    month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    clock = _hour(texts), int(texts.get("m", 0)), int(texts.get("s", 0)), _microseconds(texts.get("S", "0"))
    time = datetime(year, month_number, int(texts.get("d", 1)), *clock)
    if "D" in texts:
        time = time.replace(month=1, day=1) + timedelta(days=int(texts["D"]) - 1)
        if time.year != year:
            raise ValueError("The year has no such day.")
    return time - _zone_offset(texts.get("z") or texts.get("Z") or texts.get("X") or "Z")


def _nearby_year(two_digits: int) -> int:
    """Java's rule: the year that lies within 80 years before this one, or 20 after."""
    earliest = date.today().year - 80
    return earliest + (two_digits - earliest) % 100


def _hour(texts: dict[str, str]) -> int:
    if "H" in texts:
        return int(texts["H"])
    if "k" in texts:
        return 0 if int(texts["k"]) == 24 else int(texts["k"])
    hour = int(texts.get("h") or texts.get("K") or 0)
    if hour > 12:
        raise ValueError("The clock has twelve hours.")
    is_afternoon = texts.get("a", "").lower() == "pm"
    return hour % 12 + (12 if is_afternoon else 0)


def _microseconds(digits: str) -> int:
    """To Java the digits count milliseconds. It refuses more than 999, which can only be meant as a fraction."""
    if len(digits) <= 3:
        return 1000 * int(digits)
    return int(digits[:6].ljust(6, "0"))


def _zone_offset(zone: str) -> timedelta:
    match = re.fullmatch(_OFFSET, zone.upper())
    if match is None:
        return timedelta(hours=_ZONE_HOURS[zone.upper()])
    sign, hours, minutes = match.groups("0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    return -offset if sign == "-" else offset

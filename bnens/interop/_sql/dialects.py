"""What the databases do differently, beyond the quoting and the names of types and functions that sqlglot knows.

An export does not know the types of a table's columns. So what reads a cell must do for every type that could hold it.
"""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import sqlglot
from sqlglot import exp

from bnens.exceptions import DataError
from bnens.interop._sql.expressions import (
    Expression,
    all_of,
    at_least,
    call,
    case,
    cast,
    groups_of,
    minus,
    node,
    search,
    times,
    total,
)

# The number of a cell that is neither a number nor missing. It lies beyond every cut and level.
NO_NUMBER = 1.7e308

_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")
_NUMBER_PATTERN = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{{1,3}})? *$'"
_ALL_ROWS = "LIMIT 1000000000000000000"
# The largest power of two that an integer literal can hold.
_LARGEST_SHIFT = 62
# The entries of a table in one string, and the characters of each, which hold any double.
_STRING_ENTRIES, _ENTRY_WIDTH = 256, 25


class Dialect:
    """SQL that both SQLite and DuckDB read, which is written if no dialect is named. The others override parts of it.

    Attributes
    ----------
    sqlglot_name : the dialect in which sqlglot writes it
    barrier : ends a step, so that the database does not copy its expressions to each place that uses them
    most_columns, most_steps : of one step, and of one statement
    most_compared : the arguments of one call of `greatest`
    most_case_entries : a longer table is no CASE, which DuckDB would take minutes to plan
    collation : one under which text equals only the same characters
    text, date_text : a cell as text, and a date as ISO text
    number : a cell as a double. It is NULL for NaN, and `NO_NUMBER` or an error for a word
    is_text : whether a cell's type is one of text
    """

    title = "SQLite and DuckDB"
    sqlglot_name = "duckdb"
    barrier = f"{_ALL_ROWS} OFFSET 0"
    most_columns, most_steps, most_compared, most_case_entries = 2000, 200, 8, 64

    collation = "binary"
    text = "CAST({0} AS TEXT)"
    # SQLite casts any word to zero, so a cast counts only if it equals the cell, or rounds a huge integer.
    number = (
        "CASE lower(CAST({0} AS TEXT)) WHEN 'nan' THEN NULL WHEN '-nan' THEN NULL WHEN 'true' THEN 1e0 "
        "WHEN 'false' THEN 0e0 ELSE CASE WHEN CAST({0} AS DOUBLE) = {0} OR abs(CAST({0} AS DOUBLE)) >= 9e15 "
        "THEN CAST({0} AS DOUBLE) WHEN {0} IS NOT NULL THEN 1.7e308 END END"
    )
    is_text = "(lower(substr(typeof({0}), 1, 4)) IN ('text', 'varc', 'enum'))"

    @property
    def date_text(self) -> str:
        return self.text

    @property
    def level_number(self) -> str:
        """As `number`, for a column that may hold booleans."""
        return self.number

    def write(self, expression: Expression) -> str:
        return self._generator.generate(expression, copy=False)

    def read(self, template: str, name: str) -> Expression:
        """One of the templates above, for a column of the table. SQLite would take a bare absent one for a string."""
        return exp.var(template.format(f"source.{self.identifier(name)}"))

    def identifier(self, name: str) -> str:
        if not name:
            raise DataError("SQL cannot refer to a table or a column whose name is empty. Give it a name.")
        return self.write(exp.to_identifier(_writable(name), quoted=True))

    def name_key(self, name: str) -> object:
        """Names with the same key are one to the database. These two ignore the case of ASCII letters."""
        return name.encode(errors="replace").lower()

    def name_problem(self, name: str, *, is_result: bool) -> str | None:
        """Why a column of the table, or of the results, cannot have this name, if it cannot."""
        return None

    def string(self, value: str) -> Expression:
        return exp.Literal.string(_writable(value))

    def double(self, value: float) -> Expression:
        """This very double. SQLite may misread a decimal's last bit, so most are an integer and powers of two."""
        if abs(value) < 1e9 and Decimal(value) == Decimal(f"{value:.4f}"):
            return node(value)
        fraction, exponent = math.frexp(value)
        written = f"CAST({int(fraction * 2**53)} AS DOUBLE)"
        operator = "*" if exponent > 53 else "/"
        for remaining in range(abs(exponent - 53), 0, -_LARGEST_SHIFT):
            written += f" {operator} {2 ** min(remaining, _LARGEST_SHIFT)}"
        return exp.var(f"({written} /* {value!r} */)")

    def exactly(self, text: Expression) -> Expression:
        """The text, to be compared character by character whatever its column's collation is."""
        return exp.Paren(this=exp.Collate(this=text, expression=exp.to_identifier(self.collation, quoted=True)))

    def greatest(self, values: Sequence[Expression]) -> Expression:
        """SQLite calls it max and DuckDB greatest, so here each value is compared with the later ones."""
        beats_the_rest = [
            (all_of([at_least(value, other) for other in values[position + 1 :]]), value)
            for position, value in enumerate(values[:-1])
        ]
        return case(beats_the_rest, values[-1])

    def position(self, text: Expression, character: str) -> Expression:
        return call("instr", text, character)

    def entry(self, numbers: Sequence[float], index: Expression) -> Expression:
        """The entry of a long table at an index from zero. With no arrays in SQLite, it is cut out of a string."""
        starts = range(0, len(numbers), _STRING_ENTRIES)
        pieces = [
            call("substr", _fixed_width(group), total([times(minus(index, start), _ENTRY_WIDTH), 1]), _ENTRY_WIDTH)
            for start, group in zip(starts, groups_of(numbers, _STRING_ENTRIES), strict=True)
        ]
        return cast(search(index, [start - 1 for start in starts[1:]], pieces), "double")

    @cached_property
    def _generator(self) -> Any:
        return sqlglot.Dialect.get_or_raise(self.sqlglot_name).generator()


class SQLite(Dialect):
    title = "SQLite"
    sqlglot_name = "sqlite"
    most_compared, most_case_entries = 100, 8

    def greatest(self, values: Sequence[Expression]) -> Expression:
        return call("max", *values)

    def entry(self, numbers: Sequence[float], index: Expression) -> Expression:
        """In a blob SQLite goes straight to an offset, where in text it would count the characters."""
        table = cast(exp.Literal.string(_fixed_width(numbers)), "blob")
        return cast(call("substr", table, total([times(index, _ENTRY_WIDTH), 1]), _ENTRY_WIDTH), "double")


class _WithArrays(Dialect):
    """A database that has arrays and `greatest`, and reads every double exactly."""

    most_compared, most_case_entries = 100, 0

    def double(self, value: float) -> Expression:
        return node(value)

    def greatest(self, values: Sequence[Expression]) -> Expression:
        return call("greatest", *values)


class DuckDB(_WithArrays):
    title = "DuckDB"
    barrier = ""
    number = (
        "CASE WHEN {0} IS NOT NULL THEN nullif(coalesce(TRY_CAST({0} AS DOUBLE), "
        "CASE lower(CAST({0} AS TEXT)) WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 ELSE 1.7e308 END), 'nan') END"
    )

    def entry(self, numbers: Sequence[float], index: Expression) -> Expression:
        return call("list_extract", exp.var(f"CAST('[{_listed(numbers)}]' AS DOUBLE[])"), total([index, 1]))


class Postgres(_WithArrays):
    title = "PostgreSQL"
    sqlglot_name = "postgres"
    # A costly plan is compiled to machine code (JIT), which takes minutes for a long query, and a SELECT cannot turn
    # that off. Under a limit that it cannot foresee, the planner expects a tenth of the rows, so the plan stays cheap.
    barrier = "LIMIT (SELECT CAST(NULL AS BIGINT))"
    most_columns = 1664

    collation = "C"
    # Plain text would follow the session's DateStyle.
    date_text = "(to_json({0}) #>> '{{}}')"
    number = "nullif(CAST({0} AS DOUBLE PRECISION), 'NaN')"
    # A query that casts a boolean to a number is refused before it runs, so this goes through text.
    level_number = (
        f'CASE WHEN CAST({{0}} AS TEXT) COLLATE "C" ~ {_NUMBER_PATTERN} '
        "THEN CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION) WHEN {0} IS NOT NULL THEN CASE lower(CAST({0} AS TEXT)) "
        "WHEN 'nan' THEN NULL WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE 1.7e308 END END"
    )
    is_text = (
        "(CAST(pg_typeof({0}) AS TEXT) NOT IN "
        "('boolean', 'smallint', 'integer', 'bigint', 'numeric', 'real', 'double precision'))"
    )

    def name_key(self, name: str) -> object:
        """It cuts a long name short, in the table as in the query."""
        return name.encode(errors="replace")[:63].decode(errors="ignore")

    def name_problem(self, name: str, *, is_result: bool) -> str | None:
        return "is longer than 63 bytes" if is_result and self.name_key(name) != name else None

    def position(self, text: Expression, character: str) -> Expression:
        return call("strpos", text, character)

    def entry(self, numbers: Sequence[float], index: Expression) -> Expression:
        table = exp.var(f"(CAST('[0:{len(numbers) - 1}]={{{_listed(numbers)}}}' AS FLOAT8[]))")
        return exp.Bracket(this=table, expressions=[index], offset=1)


class MySQL(_WithArrays):
    title = "MySQL and MariaDB"
    sqlglot_name = "mysql"
    barrier = _ALL_ROWS
    most_columns, most_steps = 1000, 60

    text = "CONVERT({0} USING utf8mb4)"
    is_text = "(charset({0}) <> 'binary')"
    # A word would be cast to zero, a date to its digits, and an ENUM to its position. Bytes 0 and 1 are a BIT's.
    number = (
        f"CASE WHEN {text} REGEXP {_NUMBER_PATTERN} THEN CASE WHEN {is_text} THEN CAST({text} AS DOUBLE) "
        f"ELSE CAST({{0}} AS DOUBLE) END WHEN {{0}} IS NOT NULL THEN CASE CAST(lower({text}) AS BINARY) "
        "WHEN 'nan' THEN NULL WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 WHEN X'01' THEN 1e0 WHEN X'00' THEN 0e0 "
        "ELSE 1.7e308 END END"
    )

    def name_key(self, name: str) -> object:
        return name.lower()

    def name_problem(self, name: str, *, is_result: bool) -> str | None:
        if len(name) > 64:
            return "is longer than 64 characters"
        if name != name.rstrip():
            return "ends in a space"
        return "has a character beyond U+FFFF" if max(name, default="") > "\uffff" else None

    def exactly(self, text: Expression) -> Expression:
        """As bytes, since even most binary collations ignore spaces at the end."""
        return cast(text, "binary")

    def string(self, value: str) -> Expression:
        """What a backslash means depends on the server's mode, and other scripts on the connection. Bytes do not."""
        if value.isascii() and value.isprintable() and "\\" not in value:
            return super().string(value)
        return exp.var(f"_utf8mb4 X'{_writable(value).encode().hex()}'")

    def entry(self, numbers: Sequence[float], index: Expression) -> Expression:
        entries = exp.var(",".join(f"'{number!r}'" for number in numbers))
        return cast(call("elt", total([index, 1]), entries), "double")


DIALECTS = {None: Dialect, "sqlite": SQLite, "duckdb": DuckDB, "postgres": Postgres, "mysql": MySQL}


def _writable(text: str) -> str:
    if _UNWRITABLE.search(text):
        raise DataError(f"{text!r} has a character that SQL cannot hold. Remove it, and fit again.")
    return text


def _fixed_width(numbers: Sequence[float]) -> str:
    return "".join(repr(number).rjust(_ENTRY_WIDTH) for number in numbers)


def _listed(numbers: Sequence[float]) -> str:
    return ",".join(map(repr, numbers))

"""A query as a chain of steps, each a SELECT from the one before.

SQL has no variables, so a value that is used twice becomes a column. A column is in the first step after all those
that it reads, and is handed on to the last step that reads it. Only the first step reads the table.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from bnens._basics.limits import MAX_SQL_BYTES, MAX_SQL_NUMBERS, MAX_SQL_TERMS
from bnens.interop._sql.dialects import Dialect
from bnens.interop._sql.expressions import Expression, Term, case, groups_of, node, times, total

# It stands for the logarithm of zero, and millions of them still add up to a finite number.
LOG_ZERO = -1e300


class Unwritable(Exception):
    """Why a model cannot be written as SQL, as a clause. The user's message adds what to do."""


class TooLarge(Unwritable):
    """The query would pass a limit."""


class _Column(NamedTuple):
    sql: str
    reads: frozenset[str]
    step: int


class Query:
    """Gathers the columns. `unanswered` has the conditions under which a row gets NULL in every result."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.unanswered: list[Expression] = []
        self._columns: dict[str, _Column] = {}
        self._names: dict[str, str] = {}
        self._n_numbers = self._n_terms = self._n_bytes = 0

    def column(self, term: Term, kind: str) -> Expression:
        """The term, computed once for a row, in a column whose name starts with `kind`. Equal terms share one."""
        expression = node(term)
        if isinstance(expression, exp.Column | exp.Literal):
            return expression
        sql = self.dialect.write(expression)
        if sql not in self._names:
            self._names[sql] = f"{kind}_{len(self._names)}"
            self._columns[self._names[sql]] = self._measured(expression, sql)
        return exp.column(self._names[sql])

    def reserve(self, n_numbers: int) -> None:
        """Count a table's entries, before it is built."""
        self._n_numbers += n_numbers
        if self._n_numbers > MAX_SQL_NUMBERS:
            raise TooLarge(f"its tables are past the limit of {MAX_SQL_NUMBERS:,} numbers")

    def lookup(self, table: np.ndarray, codes: Sequence[Expression]) -> Term:
        """The table's entry at one code for each axis. Minus infinity becomes `LOG_ZERO`."""
        entries = (np.maximum(table, LOG_ZERO) if table.dtype.kind == "f" else table.astype(int)).ravel().tolist()
        if min(entries) == max(entries):
            return entries[0]
        strides = [math.prod(table.shape[axis + 1 :]) for axis in range(table.ndim)]
        index = total(code if stride == 1 else times(code, stride) for code, stride in zip(codes, strides, strict=True))
        if len(entries) <= self.dialect.most_case_entries:
            return case(enumerate(entries), of=index)
        return self.dialect.entry(entries, index)

    def largest(self, values: Sequence[Expression]) -> Expression:
        """The largest of some columns, in rounds among as many as the dialect can compare."""
        while len(values) > 1:
            groups = groups_of(values, self.dialect.most_compared)
            values = [self.column(self.dialect.greatest(own), "most") if len(own) > 1 else own[0] for own in groups]
        return values[0]

    def statement(self, table: str, outputs: Mapping[str, Expression]) -> str:
        """One WITH, which selects the `outputs` under their names."""
        dialect = self.dialect
        last = {name: self._measured(own, dialect.write(own)) for name, own in outputs.items()}
        n_steps = max(own.step for own in last.values()) - 1
        if n_steps > dialect.most_steps:
            raise TooLarge(f"it takes {n_steps} steps, past the limit of {dialect.most_steps} for {dialect.title}")
        self.check_width(len(last))
        prefix = "step_"
        while table.lower().startswith(prefix):
            prefix += "_"

        clauses = []
        needed = {name for own in last.values() for name in own.reads}
        for step in range(n_steps, 0, -1):
            self.check_width(len(needed))
            selected = {name: own for name, own in self._columns.items() if name in needed}
            carried = [name for name, own in selected.items() if own.step < step]
            new = {name: own for name, own in selected.items() if own.step == step}
            lines = [*map(", ".join, groups_of(carried, 10)), *(f"{own.sql} AS {name}" for name, own in new.items())]
            source = f"{prefix}{step - 1}" if step > 1 else f"{dialect.identifier(table)} AS source"
            body = ",\n    ".join(lines or ["1 AS nothing"])
            clauses.append(f"{prefix}{step} AS (\n  SELECT\n    {body}\n  FROM {source} {dialect.barrier}\n)")
            needed = {*carried, *(name for own in new.values() for name in own.reads)}
        results = ",\n  ".join(f"{own.sql} AS {dialect.identifier(name)}" for name, own in last.items())
        return "WITH " + ",\n".join(reversed(clauses)) + f"\nSELECT\n  {results}\nFROM {prefix}{n_steps}\n"

    def _measured(self, expression: Expression, sql: str) -> _Column:
        parts = list(expression.walk())
        self.check_terms(len(parts))
        self._n_terms += len(parts)
        self._n_bytes += len(sql.encode())
        if self._n_bytes > MAX_SQL_BYTES:
            raise TooLarge(f"its text is past the limit of {MAX_SQL_BYTES // 10**6} MB")
        reads = frozenset(part.name for part in parts if isinstance(part, exp.Column))
        return _Column(sql, reads, 1 + max((self._columns[name].step for name in reads), default=0))

    def check_terms(self, n_more: int) -> None:
        if self._n_terms + n_more > MAX_SQL_TERMS:
            raise TooLarge(f"its arithmetic is past the limit of {MAX_SQL_TERMS:,} terms")

    def check_width(self, n_columns: int) -> None:
        most, title = self.dialect.most_columns, self.dialect.title
        if n_columns > most:
            raise TooLarge(f"one step takes {n_columns:,} columns, past the limit of {most:,} for {title}")

"""Arithmetic and conditions that every database reads alike, as sqlglot's trees.

A Python `int` becomes an integer, and a `float` a double. sqlglot's own operators copy their operands, which would take
quadratic time in a long sum. These functions do not, so a subtree may be shared, and must never be changed.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeAlias

from sqlglot import exp

Expression: TypeAlias = exp.Expr
Term: TypeAlias = Expression | int | float

# The operands of one sum or disjunction. Longer ones nest, since SQLite allows an expression only 1,000 levels.
_OPERANDS = 32
# The branches of one CASE in a search.
_BRANCHES = 16


def node(term: Term) -> Expression:
    """A float gets an exponent, without which DuckDB and MySQL would read a decimal."""
    if isinstance(term, exp.Expr):
        return term
    digits = str(term) if isinstance(term, int) else repr(float(term))
    return exp.Literal(this=digits if isinstance(term, int) or "e" in digits else f"{digits}e0", is_string=False)


def call(function: str, *arguments: Term | str) -> Expression:
    """A function that has this name in every database. A string is a constant of ours, in plain ASCII."""
    return exp.Anonymous(this=function, expressions=[_argument(own) for own in arguments])


def _argument(value: Term | str) -> Expression:
    return exp.Literal.string(value) if isinstance(value, str) else node(value)


def _operand(term: Term | str) -> Expression:
    own = _argument(term)
    return exp.Paren(this=own) if isinstance(own, exp.Binary) else own


def _operator(kind: Any, **options: bool) -> Callable[[Term | str, Term | str], Expression]:
    return lambda left, right: kind(this=_operand(left), expression=_operand(right), **options)


minus = _operator(exp.Sub)
times = _operator(exp.Mul)
over = _operator(exp.Div, typed=True)  # one operand must be a double
joined = _operator(exp.DPipe)
equals = _operator(exp.EQ)
below = _operator(exp.LT)
at_most = _operator(exp.LTE)
at_least = _operator(exp.GTE)


def _chained(kind: Any, terms: Sequence[Term]) -> Expression:
    if len(terms) > _OPERANDS:
        return _chained(kind, [_chained(kind, group) for group in groups_of(terms, _OPERANDS)])
    if len(terms) == 1:
        return node(terms[0])
    return reduce(lambda left, right: kind(this=left, expression=right), map(_operand, terms))


def total(terms: Iterable[Term]) -> Expression:
    """The sum, in which the constants are added up beforehand."""
    terms = list(terms)
    constant = sum(term for term in terms if not isinstance(term, exp.Expr))
    variables = [term for term in terms if isinstance(term, exp.Expr)]
    return _chained(exp.Add, [constant, *variables] if constant or not variables else variables)


def all_of(conditions: Sequence[Expression]) -> Expression:
    return _chained(exp.And, conditions)


def any_of(conditions: Sequence[Expression]) -> Expression:
    return _chained(exp.Or, conditions)


def is_null(value: Expression) -> Expression:
    return exp.Is(this=_operand(value), expression=exp.Null())


def between(value: Expression, low: Term, high: Term) -> Expression:
    return exp.Between(this=_operand(value), low=node(low), high=node(high))


def cast(value: Term, type_name: str) -> Expression:
    return exp.Cast(this=node(value), to=exp.DataType.build(type_name))


def case(
    branches: Iterable[tuple[Term, Term | None]], otherwise: Term | None = None, *, of: Expression | None = None
) -> Expression:
    """A CASE of pairs of a condition and a result, or with `of`, of a value and a result. None is NULL."""
    whens = [exp.If(this=node(when), true=exp.Null() if then is None else node(then)) for when, then in branches]
    default = None if otherwise is None else node(otherwise)
    return exp.Case(this=of, ifs=whens, default=default) if whens else default or exp.Null()


def search(value: Expression, bounds: Sequence[Term], results: Sequence[Term]) -> Expression:
    """The result at the first of the rising `bounds` that the value does not pass, or else the last, extra one."""
    if len(results) > _BRANCHES:
        size = -(-len(results) // _BRANCHES)
        starts = range(0, len(results), size)
        inner = [search(value, bounds[start : start + size - 1], results[start : start + size]) for start in starts]
        return search(value, bounds[size - 1 :: size], inner)
    pairs = zip(bounds, results[:-1], strict=True)
    return case([(at_most(value, bound), result) for bound, result in pairs], results[-1])


def groups_of(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]

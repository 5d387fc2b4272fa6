"""Class scores in SQL, as logs or as probabilities: one term for each class."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens.interop._sql.expressions import Expression, Term, at_least, below, call, case, minus, node, over, total
from bnens.interop._sql.query import LOG_ZERO, Query

# PostgreSQL raises an error where a result underflows. So a smaller probability than this one's counts as zero, which
# leaves room to multiply it by a weight.
LEAST_LOG = -650.0


class Logs(NamedTuple):
    """Log probabilities, but for a term that the classes share. A row that is impossible in all gets the `prior`."""

    values: Sequence[Term]
    prior: np.ndarray | None = None


class Probabilities(NamedTuple):
    values: Sequence[Term]


Scores = Logs | Probabilities


def probabilities(query: Query, scores: Scores) -> list[Expression]:
    if isinstance(scores, Probabilities):
        return [node(value) for value in scores.values]
    return normalized(query, [_exp(log) for log in _below_largest(query, scores)])


def log_probabilities(query: Query, scores: Scores, floor: float = 0.0) -> list[Expression]:
    """The logs of probabilities that are first raised to `floor`."""
    least = math.log(floor) if floor else LOG_ZERO
    if isinstance(scores, Probabilities):
        values = [query.column(value, "p") for value in scores.values]
        return [case([(below(floor, value), call("ln", value))], least) for value in values]
    logs = [query.column(log, "log") for log in _below_largest(query, scores)]
    log_total = query.column(call("ln", total(map(_exp, logs))), "log")
    return [case([(below(least, minus(log, log_total)), minus(log, log_total))], least) for log in logs]


def logs_of(query: Query, scores: Scores) -> Sequence[Term]:
    return scores.values if isinstance(scores, Logs) else log_probabilities(query, scores)


def normalized(query: Query, supports: Sequence[Term]) -> list[Expression]:
    columns = [query.column(support, "weight") for support in supports]
    divisor = query.column(total(columns), "total")
    return [over(own, divisor) for own in columns]


def log_sum(query: Query, logs: Sequence[Term]) -> Expression:
    """log(exp(a) + exp(b) + ...), for terms of any size."""
    columns = [query.column(log, "log") for log in logs]
    if len(columns) == 1:
        return columns[0]
    largest = query.largest(columns)
    return total([largest, call("ln", total(_exp(minus(own, largest)) for own in columns))])


def _below_largest(query: Query, scores: Logs) -> list[Expression]:
    """The logs less the largest, so that they cannot all underflow."""
    logs = [query.column(log, "log") for log in scores.values]
    largest = query.largest(logs)
    if scores.prior is None:
        return [minus(log, largest) for log in logs]
    is_possible = below(LOG_ZERO / 2, largest)
    stand_ins = [math.log(share) if share else LOG_ZERO for share in (scores.prior / scores.prior.max()).tolist()]
    return [case([(is_possible, minus(log, largest))], own) for log, own in zip(logs, stand_ins, strict=True)]


def _exp(log: Expression) -> Expression:
    return case([(at_least(log, LEAST_LOG), call("exp", log))], 0.0)

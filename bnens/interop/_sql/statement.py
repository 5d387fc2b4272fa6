"""A model as one statement: the kept columns, the answer, the probabilities and a scorecard's points."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from sqlglot import exp

from bnens._basics.arguments import check_choice, listing
from bnens._basics.labels import Label
from bnens._basics.limits import MAX_SQL_CLASSES
from bnens._core.data.schema import latent_names
from bnens._core.decisions import DecisionRule
from bnens._core.learners.scorecard.points import whole_points
from bnens._estimators.access import Model, decision_rule, fitted_model, kind_of
from bnens.exceptions import ExportWarning, ParameterError, StructureError
from bnens.interop._sql.cells import Cells
from bnens.interop._sql.dialects import DIALECTS, Dialect
from bnens.interop._sql.expressions import Expression, any_of, at_least, below, case, cast, equals, node, total
from bnens.interop._sql.networks import lookup
from bnens.interop._sql.nodes import check_kinds, first_best, scores, weighted_sums
from bnens.interop._sql.query import Query, TooLarge, Unwritable
from bnens.interop._sql.scores import probabilities


def as_sql(model: Model, dialect: str | None, table: str, keep: Sequence[str]) -> str:
    """The query that scores `table`, with the columns `keep` ahead of the results."""
    if dialect is not None:
        check_choice("dialect", dialect, [name for name in DIALECTS if name])
    if not isinstance(table, str) or not table:
        raise ParameterError(f"`table` must be the name of a table, not {table!r}.")
    if not all(isinstance(name, str) for name in keep):
        raise ParameterError(f"`keep` must list names of columns, not {keep!r}.")
    try:
        statement = _exact_or_partial(model, dialect, table, keep)
    except Unwritable as reason:
        raise StructureError(
            f"This {kind_of(model)} cannot be written as SQL: {reason}. {_advice(model, reason)}"
        ) from None
    if (rule := decision_rule(model)) is not None and rule.coverage is not None:
        message = "The SQL gives the answer and the probabilities, but not the prediction sets of `coverage`."
        warnings.warn(f"{message} For those, predict with bnens.", ExportWarning, stacklevel=3)
    return statement


def _advice(model: Model, reason: Unwritable) -> str:
    smaller = ", such as one with fewer members, parents or levels" if isinstance(reason, TooLarge) else ""
    return (
        "The saved model holds all of it, and bnens predict scores a table with that. Most models can also be "
        f"exported whole as ONNX, to a .onnx file. For SQL, fit a simpler model{smaller}."
    )


def _exact_or_partial(model: Model, dialect: str | None, table: str, keep: Sequence[str]) -> str:
    """With no dialect, one network whose sums are too large still answers the rows that need none."""
    try:
        return _statement(model, DIALECTS[dialect](), table, keep, None)
    except TooLarge:
        networks = fitted_model(model).networks
        if dialect is not None or len(networks) != 1 or latent_names(networks[0].schema):
            raise
    parents: dict[str, None] = {}
    statement = _statement(model, Dialect(), table, keep, parents)
    warnings.warn(
        f"The SQL cannot sum out the parents of so large a network, so it gives NULL for a row in which "
        f"{listing(parents)} is unknown: missing, or an unseen level. To score every row, allow fewer parents, or "
        "export to a .onnx file.",
        ExportWarning,
        stacklevel=4,
    )
    return statement


def _statement(
    model: Model, dialect: Dialect, table: str, keep: Sequence[str], unsummed: dict[str, None] | None
) -> str:
    fitted, query = fitted_model(model), Query(dialect)
    schema = fitted.schema
    check_kinds(fitted)
    if len(schema.classes) > MAX_SQL_CLASSES:
        raise Unwritable(f"its {len(schema.classes):,} classes are past the limit of {MAX_SQL_CLASSES:,}")
    cells = Cells(query, {name: name for name in schema.features}, schema.spellings, unsummed=unsummed)
    shares = [query.column(cast(own, "double"), "p") for own in probabilities(query, scores(cells, fitted))]

    labels = list(schema.classes)
    if any(isinstance(label, str) for label in labels):  # a column has one type
        labels = [str(label) for label in labels]
    answers = [(position, _literal(dialect, label)) for position, label in enumerate(labels)]
    results = {"prediction": case(answers, of=_answer(query, shares, decision_rule(model)))}
    results |= {f"p_{label}": own for label, own in zip(labels, shares, strict=True)}
    if len(results) <= len(labels):
        raise StructureError(
            f"Some of the classes {listing(schema.classes)} have the same text. Rename one, and fit again."
        )
    if (points := whole_points(fitted)) is not None:
        of_tables = (lookup(cells, schema, *own) for own in zip(points.scopes, points.tables, strict=True))
        results["score"] = cast(total([points.base, *of_tables]), "int")
    if query.unanswered:
        flag = query.column(case([(any_of(query.unanswered), 0)], 1), "answered")
        results = {name: case([(equals(flag, 1), own)]) for name, own in results.items()}

    kept = {
        f"input_{name}" if name in results else name: query.column(dialect.read("{0}", name), "kept") for name in keep
    }
    _check_names(dialect, cells.used, results)
    header = f"-- Written by bnens, for {dialect.title}. A row that it cannot score gets NULL in every result.\n"
    return header + query.statement(table, kept | results)


def _answer(query: Query, shares: Sequence[Expression], rule: DecisionRule | None) -> Expression:
    """The position of the class that is the answer, as in `DecisionRule`. It is NULL where the rule abstains."""
    if rule is None:
        return first_best(query, shares)
    merits = [query.column(own, "merit") for own in _expected(shares, rule.merits)]
    branches: list[tuple[Expression, int | None]] = []
    if rule.abstain is not None:
        (of_abstaining,) = _expected(shares, rule.merits_of(np.full((len(shares), 1), rule.most_cost)))
        branches.append((below(query.largest(merits), of_abstaining), None))
    if rule.threshold is not None and rule.positive is not None:
        branches.append((at_least(shares[rule.positive], rule.least_probability), rule.positive))
    return case(branches, first_best(query, merits))


def _expected(shares: Sequence[Expression], merits: np.ndarray) -> list[Expression]:
    """The probabilities times a matrix (n_classes, n_answers)."""
    return [weighted_sums([[own] for own in shares], of_answer)[0] for of_answer in merits.T]


def _literal(dialect: Dialect, label: Label) -> Expression:
    if isinstance(label, str):
        return dialect.string(label)
    if isinstance(label, bool):
        return exp.Boolean(this=label)
    return node(label) if isinstance(label, int) else cast(dialect.double(label), "double")


def _check_names(dialect: Dialect, features: Iterable[str], results: Collection[str]) -> None:
    keys = {name: dialect.name_key(name) for name in features}
    counts = Counter(keys.values())
    if alike := [name for name, key in keys.items() if counts[key] > 1]:
        raise StructureError(
            f"The SQL of {dialect.title} cannot tell the columns {listing(alike)} apart. Rename one, and fit again."
        )
    for name in (*keys, *results):
        if problem := dialect.name_problem(name, is_result=name in results):
            raise StructureError(
                f"The SQL of {dialect.title} cannot have the column {name!r}, which {problem}. Rename that feature "
                "or class, and fit again."
            )

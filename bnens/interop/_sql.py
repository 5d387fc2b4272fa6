"""A single network or a scorecard as one SELECT.

Its steps are: each cell's value, each value's code, each class's log score, the largest score, and the probabilities.
A row that the SQL cannot answer has a NULL code or a NULL entry of a table, which makes all its results NULL.
"""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.labels import TIE_TOLERANCE, Label
from bnens._basics.limits import MAX_SQL_CLASSES, MAX_SQL_COLUMNS, MAX_SQL_NUMBERS
from bnens._core.counts.flat_tables import padded_shape
from bnens._core.data.schema import Schema, check_raw_units, latent_names, word_features
from bnens._core.decisions import DecisionRule
from bnens._core.networks.network import LogTables
from bnens._estimators.access import Model, decision_rule, fitted_model, kind_of
from bnens.exceptions import ExportWarning, ParameterError, StructureError
from bnens.interop._pgmpy import check_discrete
from bnens.interop._sql_expressions import case, coding, identifier, largest, literal, number, total

# It stands for the logarithm of zero, and thousands of them still add up to a finite number.
_LOG_ZERO = -1e300
# The branches of one CASE over a table's cells, and the columns of one search for the largest score.
_CASE_BRANCHES = 64
_COMPARED_SCORES = 8
# The entries of a large table in one string, and the characters of each, which hold any double.
_STRING_ENTRIES = 256
_ENTRY_WIDTH = 25
# Without it SQLite would copy a step's expressions to each place that uses them. Unlike MATERIALIZED, it streams.
_BARRIER = "LIMIT 1000000000000000000 OFFSET 0"
_HEADER = "-- Written by bnens, for SQLite and DuckDB. A row that it cannot score gets NULL in every result.\n"


class _Table(NamedTuple):
    """`logs` is (n_classes, n_states + 1, ...) over the features in `scope`."""

    scope: tuple[str, ...]
    logs: np.ndarray


def as_sql(model: Model, table: str, keep: Sequence[str]) -> str:
    """The query that scores `table`, with the columns `keep` ahead of the results."""
    if not isinstance(table, str) or not table:
        raise ParameterError(f"`table` must be the name of a table, not {table!r}.")
    if not all(isinstance(name, str) for name in keep):
        raise ParameterError(f"`keep` must list names of columns, not {keep!r}.")
    source = _log_tables(model)
    schema = source.schema
    _check_size(source, len(keep), has_rule=decision_rule(model) is not None)
    tables = [_Table(scope, source.table(position)) for position, scope in enumerate(source.scopes)]
    tables = [own for own in tables if own.logs.any()]
    used = {name for own in tables for name in own.scope}
    features = [name for name in schema.features if name in used]
    _check_names(features)

    codes = {name: f"code_{position}" for position, name in enumerate(features)}
    scores = [f"score_{label}" for label in range(len(schema.classes))]
    steps = [
        *_coding_steps(schema, codes),
        [f"{_score(source, tables, codes, label)} AS {name}" for label, name in enumerate(scores)],
        *_largest_score_steps(scores),
        *_weight_steps(scores),
    ]
    rule = decision_rule(model)
    if rule is not None:
        steps += _merit_steps(rule)
        if rule.coverage is not None:
            message = "The SQL gives the answer and the probabilities, but not the prediction sets of `coverage`."
            warnings.warn(f"{message} For those, predict with bnens.", ExportWarning, stacklevel=3)
    query = _chain(steps, _results(schema.classes, rule), table, keep)
    _warn_of_missing_parents(schema, tables)
    return _HEADER + query


# What can be written


def _log_tables(model: Model) -> LogTables:
    fitted = fitted_model(model)
    if fitted.adds_potentials and (texts := word_features(fitted.schema)):
        raise StructureError(f"SQL cannot split the text {texts[0]!r} into words. Fit with `text_features` empty.")
    if len(fitted.networks) == 1:
        check_raw_units(fitted.networks[0].schema, "be exported")
        check_discrete(fitted.networks[0], 'For SQL, fit again with the setting numeric="auto".')
        if latent := latent_names(fitted.networks[0].schema):
            raise StructureError(f"SQL cannot sum out the latent variable {latent[0]!r}. Fit a model without it.")
    tables = fitted.log_tables()
    if tables is not None:
        return tables
    message = (
        f"This {kind_of(model)} cannot be written as SQL, which holds one discrete network with fixed tables, "
        "a scorecard or the card linear. Fit a ScorecardClassifier, a NaiveBayesClassifier or a TANClassifier."
    )
    if len(fitted.networks) > 1:
        message += " Or export one of its networks alone: model.networks_[0] in Python, or --network 0."
    raise StructureError(message)


def _check_size(source: LogTables, n_kept: int, *, has_rule: bool) -> None:
    n_classes = len(source.schema.classes)
    n_features = len({name for scope in source.scopes for name in scope})
    if n_classes > MAX_SQL_CLASSES:
        raise StructureError(
            f"This model has {n_classes:,} classes, past the limit of {MAX_SQL_CLASSES:,} for SQL. Merge rare classes."
        )
    n_columns = max(n_features, (3 if has_rule else 2) * n_classes) + n_kept
    if n_columns > MAX_SQL_COLUMNS:
        raise StructureError(
            f"The SQL would need {n_columns:,} columns, past SQLite's limit of {MAX_SQL_COLUMNS:,}. "
            "Fit the model on fewer features, or keep fewer columns."
        )
    sizes = {scope: n_classes * math.prod(padded_shape(source.schema, scope)) for scope in source.scopes}
    if sum(sizes.values()) > MAX_SQL_NUMBERS:
        raise StructureError(
            f"The SQL would hold {sum(sizes.values()):,} numbers, past the limit of {MAX_SQL_NUMBERS:,}. Its largest "
            f"table is that of {listing(max(sizes, key=sizes.__getitem__))}. Merge rare levels, or allow fewer parents."
        )


def _check_names(features: Sequence[str]) -> None:
    """Both databases ignore the case of ASCII letters in a name, even in quotes."""
    folded = {name: name.encode(errors="replace").lower() for name in features}
    counts = Counter(folded.values())
    if alike := [name for name in features if counts[folded[name]] > 1]:
        raise StructureError(f"SQL cannot tell the columns {listing(alike)} apart. Rename one, and fit again.")


def _warn_of_missing_parents(schema: Schema, tables: Sequence[_Table]) -> None:
    parents = set()
    for scope, logs in tables:
        for axis, name in enumerate(scope, start=1):
            only_this_missing = [slice(None), *(-1 if other == name else slice(-1) for other in scope)]
            if logs.shape[axis] > 2 and np.isnan(logs[tuple(only_this_missing)]).any():
                parents.add(name)
    columns = [column for column in schema.columns if column.name in parents]
    cases = []
    if nullable := [column.name for column in columns if not column.missing_level]:
        cases.append(f"a NULL in {listing(nullable)}")
    if categorical := [column.name for column in columns if column.kind == "categorical"]:
        cases.append(f"an unseen level in {listing(categorical)}")
    if not cases:
        return
    message = f"The SQL cannot sum out an unknown parent, so it gives NULL for a row with {', or '.join(cases)}."
    if nullable:
        message += ' Fit with the setting missing="category" to score NULL in each column that has gaps in training.'
    message += " The SQL of naive Bayes and of the scorecard scores all such rows."
    warnings.warn(message, ExportWarning, stacklevel=4)


# The steps, each a list of the columns that it selects


def _coding_steps(schema: Schema, codes: dict[str, str]) -> list[list[str]]:
    value_step, code_step = [], []
    for position, (name, code) in enumerate(codes.items()):
        # SQLite would read an absent column as a string, unless its table is named.
        own = coding(schema[name], f"source.{identifier(name)}", f"value_{position}")
        value_step.append(f"{own.value} AS value_{position}")
        code_step.append(f"{own.code} AS {code}")
    return [value_step, code_step] if codes else []


def _score(source: LogTables, tables: Sequence[_Table], codes: dict[str, str], label: int) -> str:
    terms = [_log_number(source.intercept[label])]
    for scope, logs in tables:
        strides = [math.prod(logs.shape[axis + 2 :]) for axis in range(len(scope))]
        parts = [f"{codes[name]} * {stride}" for name, stride in zip(scope[:-1], strides, strict=False)]
        index = " + ".join([*parts, codes[scope[-1]]])
        terms.append(_lookup(index, logs[label].ravel().tolist()))
    return total(terms, "\n      + ")


def _lookup(index: str, logs: list[float]) -> str:
    """The entry at `index`, or NULL where that is NaN."""
    if len(logs) <= _CASE_BRANCHES:
        return case([(cell, _log_number(log)) for cell, log in enumerate(logs) if not math.isnan(log)], of=index)
    # DuckDB takes minutes to plan a CASE for every cell of a large table, so its entries are cut out of strings.
    branches = []
    for start in range(0, len(logs), _STRING_ENTRIES):
        stop = start + _STRING_ENTRIES
        entries = "".join(map(_fixed_width, logs[start:stop]))
        entry = f"substr('{entries}', ({index} - {start}) * {_ENTRY_WIDTH} + 1, {_ENTRY_WIDTH})"
        branches.append((f"{index} < {stop}", entry))
    return f"CAST(nullif(trim({case(branches)}), '') AS DOUBLE)"


def _fixed_width(log: float) -> str:
    digits = "" if math.isnan(log) else _log_number(log)
    return digits.rjust(_ENTRY_WIDTH)


def _log_number(log: float) -> str:
    return number(max(log, _LOG_ZERO))


def _largest_score_steps(scores: list[str], carried: Sequence[str] = ()) -> list[list[str]]:
    """Rounds among a few scores at a time. The last leaves the column `best`, beside the scores and `carried`."""
    steps: list[list[str]] = []
    kept = [*scores, *carried]
    rivals = scores
    while len(rivals) > _COMPARED_SCORES:
        groups = [rivals[start : start + _COMPARED_SCORES] for start in range(0, len(rivals), _COMPARED_SCORES)]
        rivals = [f"best_{len(steps)}_{position}" for position in range(len(groups))]
        steps.append([*kept, *(f"{largest(group)} AS {name}" for group, name in zip(groups, rivals, strict=True))])
    return [*steps, [*kept, f"{largest(rivals)} AS best"]]


def _weight_steps(scores: list[str]) -> list[list[str]]:
    """Each class's probability over the largest one, which cannot underflow in all classes, and their sum."""
    weights = [f"weight_{label}" for label in range(len(scores))]
    is_possible = f"best > {number(_LOG_ZERO / 2)}"  # a row of probability zero gets NULL
    pairs = zip(scores, weights, strict=True)
    step = [f"{case([(is_possible, f'exp({score} - best)')])} AS {weight}" for score, weight in pairs]
    return [step, [*weights, f"{total(weights)} AS total"]]


def _merit_steps(rule: DecisionRule) -> list[list[str]]:
    """Each answer's expected merit under the rule, times `total`, and the `best` of them."""
    weights = [f"weight_{label}" for label in range(len(rule.classes))]
    merits = [f"merit_{label}" for label in range(len(rule.classes))]
    step = [*weights, "total"]
    for name, column in zip(merits, rule.merits.T, strict=True):
        terms = [f"{weight} * {number(merit)}" for weight, merit in zip(weights, column, strict=True) if merit]
        step.append(f"{total(terms or ['0 * total'])} AS {name}")
    return [step, *_largest_score_steps(merits, [*weights, "total"])]


def _answers(n_classes: int, rule: DecisionRule | None) -> list[tuple[str, int]]:
    """Conditions, each with the position of the class that is the answer if it is the first to hold."""
    slack = f"{number(TIE_TOLERANCE)} * total"
    if rule is None:
        return [(f"weight_{label} >= 1 - {slack}", label) for label in range(n_classes)]
    answers = [(f"merit_{label} >= best - {slack}", label) for label in range(n_classes)]
    if rule.threshold is not None and rule.positive is not None:
        answers.insert(0, (f"weight_{rule.positive} >= {number(rule.least_probability)} * total", rule.positive))
    return answers


def _abstains(rule: DecisionRule) -> str:
    """The condition that the best answer costs more than none: its merit is below that of abstaining."""
    assert rule.costs is not None
    merits = rule.merits_of(np.full((len(rule.classes), 1), rule.most_cost))[:, 0]
    return f"best < {total([f'weight_{label} * {number(merit)}' for label, merit in enumerate(merits)])}"


def _results(classes: Sequence[Label], rule: DecisionRule | None) -> dict[str, str]:
    """The expression of each column of the output."""
    labels = list(classes)
    if any(isinstance(label, str) for label in labels):  # a column has one type
        labels = [str(label) for label in labels]
    branches = [(condition, literal(labels[position])) for condition, position in _answers(len(labels), rule)]
    if rule is not None and rule.abstain is not None:
        branches.insert(0, (_abstains(rule), "NULL"))
    probabilities = {f"p_{label}": f"weight_{position} / total" for position, label in enumerate(labels)}
    if len(probabilities) < len(labels):
        raise StructureError(f"Some of the classes {listing(classes)} have the same text. Rename one, and fit again.")
    return {"prediction": case(branches), **probabilities}


def _chain(steps: Sequence[list[str]], results: dict[str, str], table: str, keep: Sequence[str]) -> str:
    """One WITH, in which each step reads the one before and hands on the kept columns."""
    prefix = "step_"
    while table.lower().startswith(prefix):
        prefix += "_"
    kept = [f"kept_{position}" for position in range(len(keep))]
    carried = [f"source.{identifier(name)} AS {alias}" for name, alias in zip(keep, kept, strict=True)]
    previous = f"{identifier(table)} AS source"
    clauses = []
    for position, step in enumerate(steps, start=1):
        columns = ",\n    ".join([*carried, *step])
        clauses.append(f"{prefix}{position} AS (\n  SELECT\n    {columns}\n  FROM {previous} {_BARRIER}\n)")
        carried, previous = kept, f"{prefix}{position}"
    shown = [f"input_{name}" if name in results else name for name in keep]
    outputs = [*zip(shown, kept, strict=True), *results.items()]
    selected = ",\n  ".join(f"{expression} AS {identifier(name)}" for name, expression in outputs)
    return "WITH " + ",\n".join(clauses) + f"\nSELECT\n  {selected}\nFROM {previous}\n"

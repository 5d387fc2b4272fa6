"""Learning the columns of a schema from a table: their kinds, levels and cuts."""

import numbers
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, listing, suggestion
from bnens._basics.labels import Label
from bnens._core.data.centroids import CentroidFinder
from bnens._core.data.columns import (
    Column,
    are_set_aside,
    as_numbers,
    encode_discrete,
    find_levels,
    has_order,
    holds_dates,
    holds_numbers,
    is_numeric,
)
from bnens._core.data.copies import distinct_rows
from bnens._core.data.cuts import (
    NumberRule,
    are_codes,
    column_rule,
    learn_cuts,
    possible_codes,
    rounded_cuts,
    table_rule,
    with_special,
    without_special,
)
from bnens._core.data.encoding import take_groups
from bnens._core.data.free_text import ANY_TEXT, TextChoice
from bnens._core.data.mdl import CutRows
from bnens._core.data.number_codes import LONG, whole_levels
from bnens._core.data.sampling import sample_keeping_rare_classes
from bnens._core.data.table import Naming, Table
from bnens._core.data.threads import map_threads, split_rows
from bnens._core.data.weights import WEIGHT_KINDS, Weighting, evidence, independent_weights, selection_weights
from bnens._core.data.words import FEWEST_ROWS, learn_vocabulary
from bnens.exceptions import DataError, IdentifierWarning, ParameterError, StructureError

_COLUMNS_READ_TOGETHER = 4
# Few enough to stay in cache.
_ROWS_READ_TOGETHER = 4096
# The rows on which whole numbers are tested for an order.
_TESTED_ROWS = 50_000
# The rows from which a vocabulary is chosen.
_VOCABULARY_ROWS = 200_000


@dataclass(frozen=True)
class SchemaOptions:
    """How a schema is to be learned.

    Attributes
    ----------
    categorical_features : the estimators' argument of that name
    strategy : a way to cut numbers, or "gaussian" to keep them
    n_bins : for the strategies that take a number of bins
    missing_level : whether a missing value is a category
    cut_rows : cuts come from a sample of a table with more rows than this
    weight_kind : the estimators' argument of that name
    by_column : the columns, by name or index, that have a rule of their own in the place of `strategy`
    given : columns that are not learned, such as those of the network that a prior came from
    keeps_codes : whether whole numbers that repeat get a bin each, so that a model can read them both in their order
        and as codes. Otherwise those that are codes become a category
    ordered : the columns, by name or index, whose order the user has stated, so that they are no codes
    text_features : the estimators' argument of that name. A model that reads no words has the empty list
    pairs_and_stems : whether a vocabulary also has those, such as "not good" and "crash-"
    reads_calendar : whether a date also gives its weekday, month and hour, where the rows support them
    monotone : the columns, by name or index, that have a direction. A date among them gives no such parts
    reads_counts : whether a table of nothing but numbers is a matrix of counts
    special : the columns, by name or index, that have special codes, each with its codes
    rounds_cuts : whether learned cuts move to round numbers, for a model that people read
    """

    categorical_features: Any
    strategy: str
    n_bins: int
    missing_level: bool
    cut_rows: int | None = None
    weight_kind: str = "auto"
    by_column: tuple[tuple[Any, NumberRule], ...] = ()
    given: tuple[Column, ...] = ()
    keeps_codes: bool = False
    ordered: tuple[Any, ...] = ()
    text_features: Any = ()
    pairs_and_stems: bool = False
    reads_calendar: bool = False
    monotone: tuple[Any, ...] = ()
    reads_counts: bool = False
    special: tuple[tuple[Any, tuple[float, ...]], ...] = ()
    rounds_cuts: bool = False

    @classmethod
    def of(cls, categorical_features: Any, numeric: Any, missing: str, weight_kind: str = "auto") -> "SchemaOptions":
        """From the estimators' arguments."""
        missing_level = check_choice("missing", missing, ("marginalize", "available", "category")) == "category"
        check_choice("weight_kind", weight_kind, WEIGHT_KINDS)
        by_column: tuple[tuple[Any, NumberRule], ...] = ()
        if isinstance(numeric, Mapping):
            by_column = tuple((column, column_rule(column, value)) for column, value in numeric.items())
            numeric = "auto"
        rule = table_rule(numeric)
        return cls(categorical_features, rule.strategy, rule.n_bins, missing_level, None, weight_kind, by_column)

    def number_rules(self, names: tuple[str, ...], naming: Naming) -> dict[str, NumberRule]:
        """The rules of `by_column`, under the names of a table's columns."""
        rules = {}
        for reference, rule in self.by_column:
            name = resolve_column(reference, names, naming, "numeric")
            if name in rules:
                raise ParameterError(f"numeric names the column {name!r} twice. Give it one rule.")
            rules[name] = rule
        return rules

    def special_codes(self, table: Table) -> dict[str, tuple[float, ...]]:
        """The codes of `special`, under the names of a table's columns."""
        codes: dict[str, tuple[float, ...]] = {}
        for reference, own in self.special:
            name = resolve_column(reference, table.names, table.naming, "special_values")
            codes[name] = tuple(sorted({*own, *codes.get(name, ())}))
        return codes

    def named_columns(self, table: Table) -> set[str]:
        """The columns that these options name, which are therefore meant as features."""
        numeric, given = self.number_rules(table.names, table.naming), (column.name for column in self.given)
        return {*declared_categorical(self.categorical_features, table), *numeric, *given, *self.special_codes(table)}

    def text_choice(self, table: Table) -> TextChoice:
        """The columns whose words are to be read."""
        choice = declared_text(self.text_features, table)
        listed = () if isinstance(self.categorical_features, str) else self.categorical_features
        others = replace(self, categorical_features=listed).named_columns(table) if choice.named else set()
        if both := sorted(choice.named & others):
            raise ParameterError(
                f"`text_features` names {listing(both)}, and so does `categorical_features`, `numeric` or the prior. "
                "Leave it out of one."
            )
        return choice

    def cuts_by_labels(self, columns: Sequence[Column], naming: Naming) -> list[Column]:
        """The binned ones among these columns whose cuts the labels chose."""
        rules = self.number_rules(tuple(column.name for column in columns), naming)
        strategies = {name: rule.strategy for name, rule in rules.items()}
        binned = [column for column in columns if column.kind == "binned"]
        return [
            column
            for column in binned
            if strategies.get(column.name, self.strategy) in ("auto", "mdl", "fine", "graph")
        ]


# For the models that are no networks: numbers stay numbers, and a missing level is one more category.
KEEPING_NUMBERS = SchemaOptions("auto", "gaussian", 0, missing_level=True, text_features="auto")
# For those that take one matrix, in which words have no place.
NUMBERS_ALONE = replace(KEEPING_NUMBERS, text_features=())


def learn_columns(
    table: Table,
    labels: np.ndarray,
    weights: np.ndarray,
    options: SchemaOptions,
    n_jobs: int | None = None,
    groups: np.ndarray | None = None,
    known_levels: Mapping[str, tuple[Label, ...]] | None = None,
) -> tuple[Column, ...]:
    """A column for each of the table's. `weights` (n_rows,) are the user's own.

    If the table is a sample, `known_levels` has its categorical columns, with the levels of all the rows.
    """
    known = known_levels or {}
    declared = declared_categorical(options.categorical_features, table)
    rules = options.number_rules(table.names, table.naming)
    given = {column.name: column for column in options.given}
    wholes = whole_levels(table, [i for i, name in enumerate(table.names) if name in declared], n_jobs)
    weighting = Weighting.of(options.weight_kind, labels, weights, int(labels.max(initial=0)) + 1)
    rows = sample_keeping_rare_classes(labels, options.cut_rows or table.n_rows, seed=0)
    cut_labels = labels[rows]
    cut_weights = selection_weights(weighting, cut_labels, evidence(weighting, cut_labels, weights[rows]))
    cut_rows = CutRows(cut_labels, independent_weights(cut_labels, cut_weights, take_groups(groups, rows)))
    ordered = {resolve_column(column, table.names, table.naming, "monotone") for column in options.ordered}
    special = options.special_codes(table)
    find_centroids = CentroidFinder(weights[rows], are_frequencies=weighting is None or weighting.are_frequencies)

    texts = _learn_texts(table, labels, groups, options)

    @cache
    def tested_rows() -> np.ndarray | slice:
        return sample_keeping_rare_classes(cut_labels, _TESTED_ROWS, seed=0)

    def learn(column: tuple[int, Any]) -> Column:
        position, cells = column
        name = table.names[position]
        if name in texts:
            return texts[name]
        values = cells[:]  # a sparse column becomes dense
        if name in given:
            return checked_column(given[name], values)
        if are_set_aside(values):
            return set_aside_column(name)
        missing_level = options.missing_level and values.dtype not in (int, bool) and bool(pd.isna(values).any())
        is_category = name in known or name in declared or not is_numeric(name, values)
        own_special = special.get(name, ())
        if own_special and (is_category or holds_dates(values)):
            raise ParameterError(
                f"`special_values` names {name!r}, which holds {'categories' if is_category else 'dates'}. It takes "
                "columns of numbers. Give the column as numbers, or leave it out."
            )
        if is_category:
            if name in rules:
                raise ParameterError(
                    f"numeric names {name!r}, which is a categorical column. Leave it out of numeric, or store it as "
                    "numbers and leave it out of categorical_features."
                )
            levels = known[name] if name in known else find_levels(name, wholes.get(position, values))
            # A variable needs one state at least, even if it is always missing.
            return Column(
                name, "categorical", levels, missing_level=missing_level or not levels, is_ordered=has_order(values)
            )
        rule = rules.get(name, NumberRule(options.strategy, options.n_bins))
        if rule.strategy == "gaussian":
            return Column(name, "gaussian", is_date=holds_dates(values))
        numbers = without_special(as_numbers(name, values[rows]), own_special)
        span, is_whole = _span_and_wholeness(numbers)
        is_date = holds_dates(values)
        may_be_codes = (
            is_whole and rule.strategy in ("auto", "fine", "graph") and name not in ordered and holds_numbers(values)
        )
        may_be_codes &= not own_special
        codes = possible_codes(numbers) if may_be_codes and options.keeps_codes else ()
        if codes:  # a bin for each number, and one for each gap between two
            cuts = tuple(np.union1d(np.subtract(codes, 0.5), np.add(codes, 0.5)).tolist())
        elif rule.strategy == "given":
            cuts = rule.cuts_for(name, values)
        else:
            cuts = learn_cuts(rule.strategy, rule.n_bins, numbers, cut_rows)
            if options.rounds_cuts and name not in rules:
                cuts = rounded_cuts(cuts, numbers, are_dates=is_date)
        is_nominal = bool(codes) if options.keeps_codes else may_be_codes
        if is_nominal:
            tested = tested_rows()
            is_nominal = are_codes(numbers[tested], cut_labels[tested], cut_rows.weights[tested])
        # The models that take fine bins have no joint distribution to simulate.
        centroids = () if options.strategy == "fine" else find_centroids(numbers, cuts)
        fields = with_special(cuts, own_special), missing_level, is_date, span, is_whole, codes
        return Column(name, "binned", (), *fields, is_nominal=is_nominal, centroids=centroids, special=own_special)

    is_long = table.n_rows >= LONG
    cuts_every_row = isinstance(rows, slice) and options.strategy != "gaussian"
    read_whole = {i for i, name in enumerate(table.names) if is_long and cuts_every_row and name not in declared}
    return tuple(map_threads(learn, _read_columns(table, read_whole), n_jobs if is_long else None))


def set_aside_column(name: str) -> Column:
    return Column(name, "categorical", missing_level=True, is_set_aside=True)


def _learn_texts(
    table: Table, labels: np.ndarray, groups: np.ndarray | None, options: SchemaOptions
) -> dict[str, Column]:
    """The columns of free text. Those that the model does not read are set aside, for another member may read them."""
    texts = table.texts.intersection(table.names)
    read = options.text_choice(table).among(texts)
    columns = {name: set_aside_column(name) for name in texts | read}
    if not read:
        return columns
    rows = np.arange(table.n_rows)[sample_keeping_rare_classes(labels, _VOCABULARY_ROWS, seed=0)]
    rows = rows[distinct_rows(table.take(rows), labels[rows])]  # a copy, like a weight, is no further row with the word
    for name, values in zip(table.names, table.columns, strict=True):
        if name not in read or are_set_aside(values):
            continue
        owners = take_groups(groups, rows)
        if vocabulary := learn_vocabulary(values[rows], owners, pairs_and_stems=options.pairs_and_stems):
            columns[name] = Column(name, "words", vocabulary=vocabulary)
        else:
            warnings.warn(
                f"Set aside {name!r}, as none of its words is in {FEWEST_ROWS} different "
                f"{'rows' if groups is None else 'groups'}. Give more rows, or name it in `categorical_features`.",
                IdentifierWarning,
                stacklevel=7,
            )
    return columns


def _read_columns(table: Table, read_whole: set[int]) -> Iterator[tuple[int, Any]]:
    """Each column with its position. Those of a row-major array that will be `read_whole` are made contiguous.

    Reading one column of such an array takes about as long as reading its neighbors too, so a few go together.
    """
    for columns in split_rows(slice(0, len(table.names)), _COLUMNS_READ_TOGETHER):
        group = range(columns.start, columns.stop)
        if table.matrix is None or read_whole.isdisjoint(group):
            yield from ((position, table.columns[position]) for position in group)
            continue
        copies = {position: np.empty(table.n_rows, dtype=table.matrix.dtype) for position in group}
        for rows in split_rows(slice(0, table.n_rows), _ROWS_READ_TOGETHER):
            for position in group:
                copies[position][rows] = table.matrix[rows, position]
        for position in group:
            yield position, copies.pop(position)  # so that it is freed once it is learned


def _span_and_wholeness(numbers: np.ndarray) -> tuple[tuple[float, float] | None, bool]:
    least, greatest = float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))
    if np.isnan(least):
        return None, False
    is_whole = least.is_integer() and greatest.is_integer() and not (np.floor(numbers) < numbers).any()
    return (least, greatest), is_whole


def checked_column(column: Column, values: Any) -> Column:
    """A column that was given, if it has a state for each of the training `values`."""
    if strays := encode_discrete(column, values, np.empty(len(values), dtype=np.int64)):
        raise DataError(
            f"Column {column.name!r} has {listing(strays)}, but the prior's network has only the states "
            f"{listing(column.states)}. Correct those cells, or add the states to the network."
        )
    return column


def declared_categorical(declared: Any, table: Table) -> set[str]:
    """The columns that the argument `categorical_features` names."""
    if isinstance(declared, str) and declared in ("auto", "all"):
        return set(table.names) if declared == "all" else set()
    if isinstance(declared, str) or not isinstance(declared, Iterable):
        raise ParameterError(f'categorical_features must be "auto", "all" or a list of columns, not {declared!r}.')
    declared = list(declared)
    if len(declared) == len(table.names) and all(isinstance(flag, bool | np.bool_) for flag in declared):
        return {name for name, flag in zip(table.names, declared, strict=True) if flag}
    return {resolve_column(item, table.names, table.naming, "categorical_features") for item in declared}


def declared_text(declared: Any, table: Table) -> TextChoice:
    """What the argument `text_features` asks for."""
    if isinstance(declared, str) and declared == "auto":
        return ANY_TEXT
    if isinstance(declared, str) or not isinstance(declared, Iterable):
        raise ParameterError(f'text_features must be "auto" or a list of columns, not {declared!r}.')
    names = frozenset(resolve_column(item, table.names, table.naming, "text_features") for item in declared)
    return TextChoice(names)


def resolve_column(reference: Any, names: tuple[str, ...], naming: Naming, argument: str) -> str:
    """The column that a user's name or index in `argument` stands for."""
    if isinstance(reference, numbers.Integral) and not isinstance(reference, bool) and naming != "integers":
        if not -len(names) <= int(reference) < len(names):
            raise StructureError(f"{argument} names column {reference}, but they run from 0 to {len(names) - 1}.")
        return names[int(reference)]
    if str(reference) not in names:
        raise StructureError(f"{argument} names {reference!r}, which is not a feature. {suggestion(reference, names)}")
    return str(reference)

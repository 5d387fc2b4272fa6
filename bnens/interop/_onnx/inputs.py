"""The graph's inputs, and the codes and numbers that the nodes of a model read from them.

Members may bin or list one column in different ways. So each column is first coded as finely as any of them needs: a
text by its level, and a number by its place among all their cuts. A member's own code is a lookup from that *fine
code*, and the lookup is filled by the model's own encoder, from one example of each fine code.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np

from bnens._basics.labels import Label
from bnens._core.data.calendar import DAY, HOUR, LEVELS, CalendarPart, count_units, zone_changes
from bnens._core.data.columns import Column, encode_discrete, parse_intervals
from bnens._core.data.schema import Schema, input_names, is_of_matrix
from bnens._core.nodes.node import Node
from bnens._core.nodes.wrappers import Recoded
from bnens.exceptions import StructureError
from bnens.interop._onnx.tensors import (
    DOUBLE,
    STRING,
    Tensor,
    checked,
    concatenate,
    entries,
    maximum,
    minimum,
    take,
    where,
)

# The empty string, and the text that onnxruntime makes of the missing values of pandas.
MISSING_TEXTS = ("", "<NA>", "nan", "None")
OUTPUT_NAMES = ("label", "probabilities")
_NUMBER_TEXT = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?"
_LARGEST_GAUSSIAN = 1e140
_LARGEST_EXACT = 2**53
# The calendar repeats after 400 years.
_CALENDAR_DAYS = 146_097

# Where a feature's values come from: a column of the table, a part of one of its dates, or nowhere.
Source = str | CalendarPart | None
Sources = Mapping[str, Source]


class Feature(NamedTuple):
    """A `source` as some node's `column` reads it."""

    source: Source
    column: Column

    @property
    def is_absent(self) -> bool:
        """Whether it is missing in every row."""
        return self.source is None or self.column.is_set_aside


# It fills the gaps where members are laid side by side. Its code and its number are zero.
NOTHING = Feature(None, Column("", "categorical", missing_level=True, is_set_aside=True))


def table_sources(schema: Schema) -> Sources:
    return {column.name: None if column.is_set_aside else column.calendar or column.name for column in schema.columns}


def inner_sources(node: Recoded, outer: Sources) -> Sources:
    """Those of the child of a node that has the sources `outer`."""
    if node.raw_features is None:
        return outer
    inner = node.child.schema
    sources = {own: outer[name] for own, name in zip(inner.features, node.raw_features, strict=False)}
    for column in inner.columns[len(sources) :]:
        assert column.calendar is not None
        sources[column.name] = replace(column.calendar, source=str(sources[column.calendar.source]))
    return sources


def _finest_features(node: Node, sources: Sources) -> Iterator[Feature]:
    """Those of the members that read the table themselves. Any other has only some of its parent's cuts."""
    if isinstance(node, Recoded):
        sources = inner_sources(node, sources)
        if node.reads_raw_cells:
            yield from (Feature(sources[column.name], column) for column in node.child.schema.columns)
    for child in node.children:
        yield from _finest_features(child, sources)


class Inputs:
    """One input for each column of a model's table.

    Attributes
    ----------
    tensors : by the name of the column
    cuts : for each input of doubles, the upper bounds of its fine codes. The last code is for a missing value
    levels : for each input of strings, the levels of its first fine codes. Then come numbers between its `cuts` if its
        levels are intervals, an unseen level, and a missing value
    numbers, gaussians, dates : the columns that are given as doubles, and those of them with a density or of times
    parts : the parts of dates that the model reads
    table : (n_rows, n_columns), the numbers and then the fine codes of the strings, as doubles
    """

    def __init__(self, root: Node) -> None:
        schema, sources = root.schema, table_sources(root.schema)
        readers: dict[Source, list[Column]] = defaultdict(list)
        own = [Feature(sources[column.name], column) for column in schema.columns]
        for source, column in dict.fromkeys([*own, *_finest_features(root, sources)]):
            if column.kind != "words" and not column.is_set_aside:
                readers[source].append(column)
        self.parts = [source for source in readers if isinstance(source, CalendarPart)]
        self.gaussians = {name for name in readers if any(own.kind == "gaussian" for own in readers[name])}
        self.dates = {name for name in readers if any(own.is_date for own in readers[name])}
        names = [name for name in schema.features if name in readers]
        self.numbers = [name for name in names if _takes_numbers(name, readers[name])]
        self.tensors: dict[str, Tensor] = {}
        self.cuts: dict[str, np.ndarray] = {}
        self.levels: dict[str, list[Label]] = {}
        if is_of_matrix(schema):
            self.table = self._counts(schema)
            return
        texts = []
        for name in names:
            if name in self.numbers:
                self._add(name, names, DOUBLE)
                self.cuts[name] = np.unique(np.concatenate([_cuts_of(column) for column in readers[name]]))
            else:
                texts.append(self._text_codes(name, self._add(name, names, STRING), readers[name]))
        if not names:
            refuse_text(next((own.name for own in schema.columns if own.kind == "words"), None))
        numbers = [self.tensors[name] for name in self.numbers]
        self.table = concatenate([own.unsqueeze(1) for own in (*numbers, *texts)], 1)

    def _add(self, column: str, columns: Sequence[str], kind: int, *widths: int) -> Tensor:
        name = column
        while name in ("", *OUTPUT_NAMES) or (name != column and name in columns):
            name += "_"
        self.tensors[column] = Tensor("Input", name=name, elem_type=kind, shape=["rows", *widths])
        return self.tensors[column]

    def _counts(self, schema: Schema) -> Tensor:
        """A matrix that came with no names, which may have a million columns, stays one input."""
        names = input_names(schema)
        if schema.naming == "positions":
            return self._add("counts", (), DOUBLE, len(names))
        return concatenate([self._add(name, names, DOUBLE).unsqueeze(1) for name in names], 1)

    def _text_codes(self, name: str, texts: Tensor, readers: list[Column]) -> Tensor:
        levels = self.levels[name] = list(dict.fromkeys(level for column in readers for level in column.levels))
        codes = {str(level): code for code, level in enumerate(levels)}
        if len(codes) < len(levels):
            raise StructureError(
                f"Two levels of {name!r} have the same text, such as 1 and '1', which ONNX cannot tell apart. "
                "Make the column all text, and fit again."
            )
        bounds = [own for column in readers if (own := parse_intervals(column.levels)) is not None]
        if bounds:
            self.cuts[name] = _finite_cuts([[*np.nextafter(own.lows, -np.inf), *own.highs] for own in bounds])
        unseen = len(levels) + (len(self.cuts[name]) + 1 if bounds else 0)
        # A date that is a level has a time of day, which pandas leaves out of its text at midnight.
        days = {text.removesuffix(" 00:00:00"): code for text, code in codes.items()}
        codes = days | dict.fromkeys(MISSING_TEXTS, unseen + 1) | codes
        keys = {"keys_strings": list(codes), "values_int64s": list(codes.values()), "default_int64": unseen}
        found = Tensor("LabelEncoder", texts, domain="ai.onnx.ml", **keys)
        if bounds:
            is_number = found.equals(unseen) & Tensor("RegexFullMatch", texts, pattern=_NUMBER_TEXT)
            numbers = where(is_number, texts, np.array("0", dtype=object)).as_double()
            found = where(is_number, take(_search([self.cuts[name]], numbers.unsqueeze(0)), 0) + len(levels), found)
        return found.as_double()

    def examples(self, source: Source) -> np.ndarray:
        """A value for each of the source's fine codes."""
        if isinstance(source, CalendarPart):
            return np.array([*LEVELS[source.part], None], dtype=object)
        numbers = []
        if source in self.cuts:
            cuts = self.cuts[source]
            numbers = [*cuts.tolist(), float(np.nextafter(cuts.max(initial=0.0), np.inf))]
        if source not in self.levels:
            return np.array([*numbers, np.nan])
        unseen = "?" * (1 + max((len(str(level)) for level in self.levels[source]), default=0))
        return np.array([*self.levels[source], *numbers, unseen, None], dtype=object)


def refuse_text(name: str | None) -> NoReturn:
    if name is None:
        raise StructureError("This model set all its columns aside, so ONNX has no input. Fit it on other columns.")
    raise StructureError(
        f"ONNX cannot split the text {name!r} into words as bnens does. Fit with `text_features` empty, or count the "
        "words yourself and fit the card multinomial_nb on the counts."
    )


def _takes_numbers(name: str, readers: list[Column]) -> bool:
    """A column of levels does so too, if a double holds each of them."""
    levels = [level for column in readers for level in column.levels]
    are_exact = all(isinstance(own, float) or (isinstance(own, int) and abs(own) <= _LARGEST_EXACT) for own in levels)
    is_measured = any(column.kind != "categorical" for column in readers)
    if is_measured and not are_exact:
        raise StructureError(
            f"Some members read {name!r} as numbers and others as text, and an ONNX input has one type. "
            "Give them all the same `categorical_features`, and fit again."
        )
    return are_exact and (is_measured or bool(levels))


def _cuts_of(column: Column) -> np.ndarray:
    """Between two of these, all numbers have the same code."""
    if column.kind != "categorical":
        return np.array(column.cuts, dtype=np.float64)
    levels = np.array(column.levels, dtype=np.float64)
    # A fraction also matches the numbers that are equal to it in single precision.
    with np.errstate(over="ignore"):
        singles = levels[levels != np.floor(levels)].astype(np.float32)
    halfway = [(singles.astype(np.float64) + np.nextafter(singles, np.float32(end))) / 2 for end in (-np.inf, np.inf)]
    points = np.concatenate([levels, singles, *halfway])
    return _finite_cuts([points, np.nextafter(points, -np.inf)])


def _finite_cuts(parts: Sequence[Sequence[float] | np.ndarray]) -> np.ndarray:
    cuts = np.unique(np.concatenate(parts))
    return cuts[np.abs(cuts) < np.finfo(np.float64).max]


def _search(cuts: Sequence[np.ndarray], numbers: Tensor) -> Tensor:
    """`searchsorted` of each line of `numbers` (n, n_rows) in its own cuts, by halving. A NaN gets zero."""
    packed = np.concatenate([np.append(own, np.inf) for own in cuts])
    sizes = np.array([[len(own)] for own in cuts])
    ends = np.cumsum(sizes + 1, axis=0) - 1
    found = Tensor("Expand", ends - sizes, Tensor("Shape", numbers))
    for power in reversed(range(int(sizes.max()).bit_length())):
        is_above = entries(packed, minimum(found + (2**power - 1), ends)) < numbers
        found += is_above.as_index() * 2**power
    return found - (ends - sizes)


def _calendar_codes(part: CalendarPart, seconds: Tensor) -> Tensor:
    """For `seconds` (1, n_rows), the position of each one's level, or one past the last for a missing date."""
    changes, offsets = zone_changes(part.zone)
    whole = where(seconds.is_nan(), 0.0, seconds).floor()
    clock = whole + entries(offsets, _search([changes - 1], whole))
    days = (clock / float(DAY)).floor().as_index()
    if part.part == "month":
        months = count_units(np.arange(_CALENDAR_DAYS) * DAY, "month")
        units = _search([np.flatnonzero(np.diff(months)).astype(np.float64)], (days % _CALENDAR_DAYS).as_double())
    elif part.part == "weekday":
        units = days + count_units(np.zeros(1, dtype=np.int64), "weekday")
    else:
        units = (clock / float(HOUR)).floor().as_index()
    return where(seconds.is_nan(), len(LEVELS[part.part]), units % len(LEVELS[part.part]))


class Block:
    """Some rows of `Inputs.table`, from which the nodes take codes and numbers.

    Attributes
    ----------
    width : the most numbers that any tensor holds for one row, by which the blocks are sized
    """

    def __init__(self, inputs: Inputs, table: Tensor) -> None:
        self.n_rows, self.width = table.length(), len(inputs.tensors)
        self._inputs, self._table = inputs, table
        self._lookups: dict[Feature, np.ndarray] = {}
        sources: list[Source] = [None, *inputs.numbers, *inputs.levels, *inputs.parts]
        self._slots = {source: slot for slot, source in enumerate(sources)}

        zeros = Tensor("Expand", np.zeros((1, 1)), self.n_rows.reshape(1))
        self._numbers = concatenate([zeros, table.transpose(1, 0)])
        stop, parts = 1 + len(inputs.numbers), [zeros.as_index()]
        if inputs.numbers:
            numbers, cuts = self._numbers.slice(1, stop), [inputs.cuts[name] for name in inputs.numbers]
            codes = where(numbers.is_nan(), [[len(own) + 1] for own in cuts], _search(cuts, numbers))
            most = [[_LARGEST_GAUSSIAN if name in inputs.gaussians else np.finfo(float).max] for name in inputs.numbers]
            message = "A number is infinite, or too large to square. Give a smaller one, or NaN for a missing value"
            parts.append(checked(codes, Tensor("Abs", numbers) > most, message))
        if inputs.levels:
            parts.append(self._numbers.slice(stop).as_index())
        parts += [_calendar_codes(part, take(self._numbers, [self._slots[part.source]])) for part in inputs.parts]
        self._fine = concatenate(parts)

    def holds(self, width: int) -> None:
        """Note that some tensor has so many numbers for each row."""
        self.width = max(self.width, width)

    def codes(self, features: Sequence[Feature]) -> Tensor:
        """(len(features), n_rows), as in `Encoded.codes`."""
        slots: dict[Feature, int] = {}
        positions = [slots.setdefault(feature, len(slots)) for feature in features]
        lookups = [self._lookup(feature) for feature in slots]
        starts = np.cumsum([0, *map(len, lookups)])[:-1, None]
        fine = take(self._fine, [self._slots[None if own.is_absent else own.source] for own in slots])
        self.holds(len(features))
        return take(entries(np.concatenate(lookups), fine + starts), positions)

    def numbers(self, features: Sequence[Feature]) -> Tensor:
        """(len(features), n_rows), with NaN for a missing value."""
        self.holds(len(features))
        return take(self._numbers, [self._slots[feature.source] for feature in features])

    def counts(self, n_columns: int) -> Tensor:
        """A matrix of counts, (n_rows, n_columns). A missing count is zero."""
        self.holds(n_columns)
        counts = where(self._table.is_nan(), 0.0, self._table)
        is_wrong = (counts < 0.0) | (counts > np.finfo(float).max)
        return maximum(counts, checked(0, is_wrong, "A count is negative or infinite").as_double())

    def _lookup(self, feature: Feature) -> np.ndarray:
        if feature not in self._lookups:
            source, column = feature
            examples = np.array([np.nan]) if feature.is_absent else self._inputs.examples(source)
            self._lookups[feature] = np.empty(len(examples), dtype=np.int64)
            encode_discrete(column, examples, self._lookups[feature])
        return self._lookups[feature]

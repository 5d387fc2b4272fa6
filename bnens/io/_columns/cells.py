"""One column of one chunk as its distinct texts, so that each is looked at once."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnens._basics.labels import Label, sorted_labels
from bnens.exceptions import DataError
from bnens.io._columns.spellings import classify, split_units
from bnens.io._options import Options
from bnens.io._sources.source import Chunk, is_string
from bnens.io._sources.texts import Texts, look_up

Found = TypeVar("Found")

_CELLS_SHOWN = 5


class Cells:
    """`codes` (n_rows,) index `values`, the distinct texts, which occur `counts` times.

    A text format's values are stripped of spaces. What is found out about them stays with the chunk, for later passes.
    """

    def __init__(self, chunk: Chunk, name: str, options: Options) -> None:
        self._chunk = chunk
        self._name = name
        self._options = options
        texts = chunk.stored[name]
        if not is_string(texts.type):
            texts = Texts.of(_as_text(texts))
        self._findings = texts.findings
        texts = self._once("tidied", lambda: _tidied(texts, strips=name in chunk.text_names)) or texts
        self.values: pa.Array = texts.values
        self.codes: np.ndarray = texts.codes
        self.counts: np.ndarray = texts.counts

    def _once(self, key: Hashable, find: Callable[[], Found]) -> Found:
        if key not in self._findings:
            self._findings[key] = find()
        return self._findings[key]

    @property
    def _split(self) -> tuple[pa.Array, pa.Array]:
        return self._once("units", lambda: split_units(self.values))

    @property
    def bare(self) -> pa.Array:
        """Each value without its unit."""
        return self._split[0]

    @property
    def units(self) -> pa.Array:
        """Each value's currency, percent sign or unit; empty if it has none."""
        return self._split[1]

    @property
    def has_units(self) -> bool:
        """Whether any value may have a unit, or a sign that is written in another way."""
        return self.bare is not self.values

    @property
    def kinds(self) -> np.ndarray:
        """Each value's Kind."""
        if self._kinds_key not in self._findings:
            self.classify_together([self])
        return self._findings[self._kinds_key]

    @property
    def _kinds_key(self) -> Hashable:
        return "kinds", self._options.missing, self._options.not_missing

    @staticmethod
    def classify_together(columns: Sequence["Cells"]) -> None:
        """Find the kinds of columns that share their options. Arrow then compiles each pattern once for all."""
        if not columns:
            return
        options = columns[0]._options
        values = pa.concat_arrays([cells.values for cells in columns])
        bare = pa.concat_arrays([cells.bare for cells in columns])
        kinds = classify(values, bare, options.missing, options.not_missing)
        ends = np.cumsum([len(cells.values) for cells in columns])
        for cells, own in zip(columns, np.split(kinds, ends[:-1]), strict=True):
            cells._findings[cells._kinds_key] = own

    def refuse(self, is_bad: np.ndarray, problem: str, fix: str) -> None:
        """Raise a DataError that names the first cells whose values are flagged, if there are any."""
        if not is_bad.any():
            return
        positions = np.flatnonzero(is_bad[self.codes])
        shown = positions[:_CELLS_SHOWN]
        source = self._chunk.source
        places = source.locate(self._chunk.rows[shown].tolist())
        texts = self.values.take(self.codes[shown]).to_pylist()
        found = ", ".join(f"{text[:40]!r} in {place}" for text, place in zip(texts, places, strict=False))
        if len(positions) > len(shown):
            found += " and more"
        raise DataError(f"Column {self._name!r} of {source.label} {problem}: {found}. {fix}")


def _tidied(texts: Texts, *, strips: bool) -> Texts | None:
    """The texts with "" for a null and, if `strips`, without spaces around them. None if that changes nothing."""
    values = texts.values
    if values.null_count or values.type != pa.string():
        values = values.cast(pa.string()).fill_null("")
    if strips and not pc.utf8_trim_whitespace(values).equals(values):
        # After a delimiter and a space, Arrow takes quotes as part of the text.
        unquoted = pc.replace_substring_regex(values, r'^\s+"([^"]*)"\s*$', r"\1")
        values = pc.utf8_trim_whitespace(unquoted)
    return None if values is texts.values else texts.respelled(values)


def categories_of(labels: Sequence[Label | None], codes: np.ndarray) -> pd.Categorical:
    """The column whose rows are `labels[codes]`, with sorted categories. Labels may repeat, and None is missing."""
    levels = sorted_labels({label for label in labels if label is not None})
    positions: dict[Label | None, int] = {level: position for position, level in enumerate(levels)}
    positions[None] = -1
    lookup = np.array([positions[label] for label in labels], dtype=np.min_scalar_type(-len(levels) - 1))
    dtype = pd.CategoricalDtype(pd.Index(levels, dtype=object))
    return pd.Categorical.from_codes(look_up(lookup, codes), dtype=dtype, validate=False)


def is_number(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or pa.types.is_decimal(arrow_type))


def is_opaque(arrow_type: pa.DataType) -> bool:
    """Whether its values are neither numbers nor text, like UUIDs, bytes and lists. A model takes each as a level."""
    checks = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary, pa.types.is_nested)
    return getattr(arrow_type, "extension_name", None) == "arrow.uuid" or any(check(arrow_type) for check in checks)


def _as_text(cells: pa.Array) -> pa.Array:
    if is_opaque(cells.type):
        return pa.array([None if value is None else str(value) for value in cells.to_pylist()], pa.string())
    return cells.cast(pa.string())

"""One column of one chunk as its distinct texts, so that each is looked at once."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnens.exceptions import DataError
from bnens.io._columns.spellings import classify, split_units
from bnens.io._options import Options
from bnens.io._sources.source import Chunk

_CELLS_SHOWN = 5


class Cells:
    """`codes` (n_rows,) index `values`, the distinct texts. A text format's are stripped of spaces."""

    def __init__(self, chunk: Chunk, name: str, options: Options) -> None:
        self._chunk = chunk
        self._name = name
        self._options = options
        encoded = pc.dictionary_encode(_as_text(chunk.columns[name]).fill_null(""))
        self.codes = encoded.indices.to_numpy()
        self.values = encoded.dictionary
        if name in chunk.text_names and not pc.utf8_trim_whitespace(self.values).equals(self.values):
            # After a delimiter and a space, Arrow takes quotes as part of the text.
            unquoted = pc.replace_substring_regex(self.values, r'^\s+"([^"]*)"\s*$', r"\1")
            merged = pc.dictionary_encode(pc.utf8_trim_whitespace(unquoted))
            self.codes = merged.indices.to_numpy()[self.codes]
            self.values = merged.dictionary

    @cached_property
    def _split(self) -> tuple[pa.Array, pa.Array]:
        return split_units(self.values)

    @property
    def bare(self) -> pa.Array:
        """Each value without its unit."""
        return self._split[0]

    @property
    def units(self) -> pa.Array:
        """Each value's currency, percent sign or unit; empty if it has none."""
        return self._split[1]

    @cached_property
    def kinds(self) -> np.ndarray:
        """Each value's Kind."""
        return classify(self.values, self.bare, self._options.missing, self._options.not_missing)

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


def is_string(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type))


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

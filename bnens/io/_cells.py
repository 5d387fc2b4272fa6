"""One column of one chunk as its distinct texts, so that each is looked at once."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnens.exceptions import DataError
from bnens.io._options import Options
from bnens.io._source import Chunk
from bnens.io._spellings import classify, split_units

_SHOWN = 5


class Cells:
    """`codes` (n_rows,) index `values`, which are stripped of spaces."""

    def __init__(self, chunk: Chunk, name: str, options: Options) -> None:
        self.chunk, self.name, self.options = chunk, name, options
        cells = chunk.columns[name]
        encoded = pc.dictionary_encode(cells.cast(pa.string()).fill_null(""))
        self.codes, self.values = encoded.indices.to_numpy(), encoded.dictionary
        trimmed = pc.utf8_trim_whitespace(self.values)
        if name in chunk.text and not trimmed.equals(self.values):
            # After a delimiter and a space, Arrow takes quotes as part of the text.
            unquoted = pc.replace_substring_regex(self.values, r'^\s+"([^"]*)"\s*$', r"\1")
            merged = pc.dictionary_encode(pc.utf8_trim_whitespace(unquoted))
            self.codes, self.values = merged.indices.to_numpy()[self.codes], merged.dictionary

    @cached_property
    def split(self) -> tuple[pa.Array, pa.Array]:
        """The values without their units, and the units."""
        return split_units(self.values)

    @cached_property
    def kinds(self) -> np.ndarray:
        return classify(self.values, self.split[0], self.options.missing, self.options.not_missing)

    def refuse(self, bad: np.ndarray, problem: str, fix: str) -> None:
        """Name the first cells whose values are flagged, if there are any."""
        if not bad.any():
            return
        rows = np.flatnonzero(bad[self.codes])
        places = self.chunk.source.locate(self.chunk.rows[rows[:_SHOWN]].tolist())
        texts = self.values.take(self.codes[rows[:_SHOWN]]).to_pylist()
        found = ", ".join(f"{text[:40]!r} in {place}" for text, place in zip(texts, places, strict=False))
        more = " and more" if len(rows) > _SHOWN else ""
        raise DataError(f"Column {self.name!r} of {self.chunk.source.label} {problem}: {found}{more}. {fix}")

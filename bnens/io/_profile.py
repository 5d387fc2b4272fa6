"""What a first pass learns of each column. Profiles add, so chunks can be seen in any order and anywhere."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnens.io._cells import Cells
from bnens.io._options import Options
from bnens.io._source import Chunk
from bnens.io._spellings import NUMBERS, Kind

# Past these, the spellings of a column are no longer kept.
_MOST_SPELLINGS, _MOST_NUMBERS = 200_000, 2_000
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|index|idx|key|uuid|guid)|id[\W_].*|(row|record|case|serial)[\W_]?(id|no|num|number|names?)?\.?"
    r"|no\.?|nr\.?|#|unnamed: \d+(\.\d+)?)|.*[a-z](Id|ID)"
)


def is_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name))


@dataclass(frozen=True)
class ColumnProfile:
    """
    Attributes
    ----------
    cells : (n_kinds,) how many cells there are of each kind
    variety : (n_kinds,) the most distinct values of each kind in one chunk
    novel : the distinct values of each chunk, summed
    spellings : how often each value occurs, or None if there are too many
    units : how many numbers have each unit
    gaps : how often each spelling of a missing cell occurs
    spaces : how many spaces its words hold
    """

    cells: np.ndarray
    variety: np.ndarray
    novel: int
    spellings: Counter[str] | None
    units: Counter[str]
    gaps: Counter[str]
    spaces: int

    @classmethod
    def of(cls, cells: Cells) -> "ColumnProfile":
        kinds, counts = cells.kinds, np.bincount(cells.codes, minlength=len(cells.values))
        variety, is_number = np.bincount(kinds, minlength=len(Kind)), np.isin(kinds, NUMBERS)

        def tally(texts: pa.Array, chosen: np.ndarray) -> Counter[str]:
            encoded = pc.dictionary_encode(pc.filter(texts, chosen))
            sums = np.bincount(encoded.indices.to_numpy(), counts[chosen]).astype(int).tolist()
            return Counter(dict(zip(encoded.dictionary.to_pylist(), sums, strict=True)))

        few = variety[Kind.CODE] or variety[Kind.INFINITE :].sum() <= _MOST_NUMBERS
        return cls(
            np.bincount(kinds, counts, len(Kind)).astype(np.int64),
            variety,
            int((kinds != Kind.MISSING).sum()),
            tally(cells.values, kinds != Kind.MISSING) if few else None,
            tally(cells.split[1], is_number),
            tally(cells.values, kinds <= Kind.MISSING_OR_LEVEL),
            int(pc.count_substring(cells.values, " ").to_numpy() @ counts),
        )

    def __add__(self, other: "ColumnProfile") -> "ColumnProfile":
        both = None if self.spellings is None or other.spellings is None else self.spellings + other.spellings
        return ColumnProfile(
            self.cells + other.cells,
            np.maximum(self.variety, other.variety),
            self.novel + other.novel,
            both if both is not None and len(both) <= _MOST_SPELLINGS else None,
            self.units + other.units,
            self.gaps + other.gaps,
            self.spaces + other.spaces,
        )

    def count(self, kinds: Sequence[int] | int) -> int:
        return int(self.cells[kinds].sum())

    @property
    def filled(self) -> int:
        return int(self.cells[Kind.WORD :].sum())

    @property
    def distinct(self) -> int:
        """Exact while the spellings are kept, and then an upper bound."""
        return self.novel if self.spellings is None else len(self.spellings)


@dataclass(frozen=True)
class Profile:
    """`columns` has the text columns, and the typed ones that could be identifiers. `dated` are typed as dates."""

    columns: dict[str, ColumnProfile]
    n_rows: int
    n_empty: int
    dated: frozenset[str]
    n_chunks: int = 1

    @classmethod
    def of(cls, chunk: Chunk, options: Options, only: Collection[str] | None = None) -> "Profile":
        """With `only`, which is for prediction, of just those columns, and with no row left out."""
        empty = empty_rows(chunk)
        kept = chunk.without(empty) if only is None else chunk
        names = [name for name in chunk.columns if _is_wanted(chunk, name, only)] if len(kept) else []
        columns = {name: ColumnProfile.of(Cells(kept, name, options)) for name in names}
        dated = (
            name
            for name, cells in chunk.columns.items()
            if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
        )
        return cls(columns, len(kept), len(empty), frozenset(dated))

    def __add__(self, other: "Profile") -> "Profile":
        columns = {**self.columns, **other.columns}
        columns |= {name: own + other.columns[name] for name, own in self.columns.items() if name in other.columns}
        rows = self.n_rows + other.n_rows, self.n_empty + other.n_empty
        return Profile(columns, *rows, self.dated | other.dated, self.n_chunks + other.n_chunks)


def empty_rows(chunk: Chunk) -> np.ndarray:
    return chunk.matching([""] * len(chunk.columns))


def is_string(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_wanted(chunk: Chunk, name: str, only: Collection[str] | None) -> bool:
    kind = chunk.columns[name].type
    if only is not None:
        return name in only and is_string(kind)
    if pa.types.is_dictionary(kind):
        return is_string(kind.value_type) and len(chunk.columns[name].dictionary) > len(chunk) / 2
    return is_string(kind) or ((pa.types.is_integer(kind) or pa.types.is_floating(kind)) and is_identifier_name(name))

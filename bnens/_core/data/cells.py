"""A feature's cells in encoded rows: codes for a discrete feature, and values for a Gaussian one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded, Encoder, RawCells, code_type
from bnens._core.data.schema import Schema, slot_of
from bnens._core.data.table import Table
from bnens.exceptions import DataError


def feature_cells(schema: Schema, encoded: Encoded, name: str) -> np.ndarray:
    """(n_rows,), as a view."""
    block = encoded.codes if schema[name].is_discrete else encoded.values
    return block[slot_of(schema, name)]


def family_cells(schema: Schema, encoded: Encoded, family: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have every one of these features, and their cells: (len(family), n_such_rows)."""
    cells = [feature_cells(schema, encoded, name) for name in family]
    complete = np.ones(len(encoded), dtype=bool)
    for name, own in zip(family, cells, strict=True):
        complete &= ~schema[name].is_unobserved(own)
    rows = np.flatnonzero(complete)
    if not family:
        return rows, np.empty((0, len(rows)), dtype=encoded.codes.dtype)
    return rows, np.array([own[rows] for own in cells])


def hide(schema: Schema, encoded: Encoded, names: Iterable[str]) -> Encoded:
    """A copy of the rows in which these features are unknown."""
    if encoded.raw is not None:
        return replace(encoded, raw=replace(encoded.raw, hidden=encoded.raw.hidden | set(names)))
    hidden = Encoded(encoded.codes.copy(), encoded.values.copy())
    for name in names:
        feature_cells(schema, hidden, name)[:] = schema[name].unobserved_value
    return hidden


def unknown_rows(schema: Schema, n_rows: int) -> Encoded:
    """Rows in which every feature is unknown."""
    hidden_codes = [column.n_states for column in schema.columns if column.is_discrete]
    codes = np.array(hidden_codes, dtype=code_type(schema.columns)).repeat(n_rows).reshape(-1, n_rows)
    return Encoded(codes, np.full((len(schema.columns) - len(codes), n_rows), np.nan))


def narrow_schema(schema: Schema, positions: Iterable[int]) -> Schema:
    return replace(schema, columns=tuple(schema.columns[position] for position in positions))


def narrow_rows(encoded: Encoded, schema: Schema, inner: Schema) -> Encoded:
    """Rows of `schema` as `inner`, which is some of the same columns, reads them."""
    if len(inner.columns) == len(schema.columns):
        return encoded
    discrete = [slot_of(schema, column.name) for column in inner.columns if column.is_discrete]
    continuous = [slot_of(schema, column.name) for column in inner.columns if not column.is_discrete]
    return Encoded(encoded.codes[discrete], encoded.values[continuous])


def with_cuts(fine: Column, kept: Sequence[int] | np.ndarray) -> Column:
    """The column with only the cuts at these positions."""
    return fine if len(kept) == len(fine.cuts) else replace(fine, cuts=tuple(fine.cuts[i] for i in kept), values=())


def coarse_codes(fine: Column, coarse: Column) -> np.ndarray:
    """For each code of a binned column, its code under a subset of its cuts."""
    bins = np.searchsorted(coarse.cuts, [*fine.cuts, np.inf])
    missing_and_unobserved = np.arange(len(coarse.cuts) + 1, coarse.n_states + 1)
    return np.append(bins, missing_and_unobserved)


class Coarsener:
    """Turns the codes of a `fine` schema into those of a `coarse` one, which has some of the same cuts."""

    def __init__(self, fine: Schema, coarse: Schema, features: tuple[str, ...]) -> None:
        joined = [name for name in features if len(coarse[name].cuts) < len(fine[name].cuts)]
        self._lookups = [
            (
                slot_of(fine, name),
                coarse_codes(fine[name], coarse[name]).astype(np.min_scalar_type(fine[name].n_states)),
            )
            for name in joined
        ]

    def __call__(self, encoded: Encoded) -> Encoded:
        """Only the `features` are recoded, so the others must not be read."""
        codes = encoded.codes.copy() if self._lookups else encoded.codes
        for slot, lookup in self._lookups:
            codes[slot] = lookup.take(codes[slot])
        return Encoded(codes, encoded.values)


def read_raw_cells(raw: RawCells, features: tuple[str, ...], inner: Schema, *, keep_raw: bool) -> Encoded:
    """The cells of `features` as `inner` reads them, which has a column for each of those, in that order."""

    def encode(table: Table) -> Encoded:
        own = replace(table.select(features), names=inner.features, naming=inner.naming)
        with Encoder(inner.columns, own, raw=keep_raw) as encoder:
            return encoder.encode()

    encoded = raw.converted((features, inner, keep_raw), encode)
    hidden = [own for outer, own in zip(features, inner.features, strict=True) if outer in raw.hidden]
    return hide(inner, encoded, hidden) if hidden else encoded


def check_encoded(schema: Schema, encoded: Encoded) -> Encoded:
    """Kernels check no bounds, so codes from outside must fit the schema."""
    sizes = [column.n_states for column in schema.columns if column.is_discrete]
    shapes = (len(sizes), len(encoded)), (len(schema.columns) - len(sizes), len(encoded))
    fits = (encoded.codes.shape, encoded.values.shape) == shapes and encoded.codes.dtype.kind == "u"
    if (
        not fits
        or encoded.columns not in (None, schema.columns)
        or (encoded.codes.max(axis=1, initial=0) > sizes).any()
    ):
        raise DataError("These rows were encoded by another schema. Use this network's own schema.encode.")
    return encoded

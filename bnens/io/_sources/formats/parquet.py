"""Parquet files, with the columns that a partitioned folder keeps in its paths."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bnens.exceptions import DataError
from bnens.io._sources.source import Source, check_names

_CHUNKS_IN_A_PIECE = 8
_UNNAMED_INDEX_PREFIXES = ("__index_level_", "__null_dask_index")


class ParquetSource(Source):
    """`types` has the Arrow type that each stored column is read as, in the order of `names`."""

    def __init__(self, path: Path, label: str, partition: Mapping[str, str]) -> None:
        super().__init__(path, label)
        with self._open() as file:
            schema = file.schema_arrow
            stored = schema.names
            self._group_sizes = {i: file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)}
        check_names(label, stored)
        self._stored = [name for name in stored if not name.startswith(_UNNAMED_INDEX_PREFIXES)]
        if not self._stored:
            raise DataError(f"{label} is empty.")
        index = _index_columns(schema)
        self._stored.sort(key=lambda name: name not in index)  # pandas stores it last, where the target is expected
        self.types = [_widened(schema.field(name).type) for name in self._stored]
        self._partition = {name: value for name, value in partition.items() if name not in stored}
        self.names = [*self._stored, *self._partition]
        self.text_positions = range(len(self._stored), len(self.names))

    def pieces(self) -> Sequence[Source]:
        """Runs of whole row groups."""
        pieces: list[ParquetSource] = []
        start = self.first_row
        for group, size in self._group_sizes.items():
            if not pieces or start - pieces[-1].first_row >= _CHUNKS_IN_A_PIECE * self.chunk_rows:
                piece = copy.copy(self)
                piece.first_row = start
                piece._group_sizes = {}
                pieces.append(piece)
            pieces[-1]._group_sizes[group] = size
            start += size
        return pieces

    def tables(self) -> Iterator[pa.Table]:
        with self._open() as file:
            for group in self._group_sizes:  # one at a time, or Arrow reads ahead without bound
                for batch in file.iter_batches(self.chunk_rows, [group], use_threads=False):
                    columns = {
                        name: _cast(batch.column(name), arrow_type)
                        for name, arrow_type in zip(self._stored, self.types, strict=True)
                    }
                    for name, value in self._partition.items():
                        columns[name] = pa.repeat(value, len(batch))
                    yield pa.table(columns)

    def is_blank(self, position: int) -> bool:
        """Whether a stored column holds no value, so that its type means nothing."""
        with self._open() as file:
            for batch in file.iter_batches(self.chunk_rows, columns=[self._stored[position]], use_threads=False):
                if not _is_blank(batch.column(0)):
                    return False
        return True

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            # In nanoseconds, the default for Spark's INT96 times, the year 9999 would wrap around to 1816.
            with pq.ParquetFile(
                self.path, pre_buffer=False, buffer_size=2**16, coerce_int96_timestamp_unit="us"
            ) as file:
                yield file
        except PermissionError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DataError(f"{self.label} is not a Parquet file, or is damaged: {error}") from error


def unify_types(sources: Sequence[ParquetSource], *, strict: bool) -> None:
    """Give each column one type in all the files. If it can have none, refuse it when `strict`, or else leave it."""
    places: dict[str, list[tuple[ParquetSource, int]]] = {}
    for source in sources:
        for position in range(len(source.types)):
            places.setdefault(source.names[position], []).append((source, position))
    for name, column in places.items():
        if len({source.types[position] for source, position in column}) == 1:
            continue
        labels = {source.types[position]: source.label for source, position in column if not source.is_blank(position)}
        common = _common_type(list(labels)) if labels else pa.float64()
        if common is not None:
            for source, position in column:
                source.types[position] = common
        elif strict:
            raise _mixed_types_error(name, labels)


def _common_type(types: Sequence[pa.DataType]) -> pa.DataType | None:
    if len(types) == 1:
        return types[0]
    schemas = [pa.schema({"column": _promotable(arrow_type)}) for arrow_type in types]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _promotable(arrow_type: pa.DataType) -> pa.DataType:
    """A type with the same values that Arrow will merge with the others of its kind."""
    if pa.types.is_dictionary(arrow_type):
        return _promotable(arrow_type.value_type)
    if pa.types.is_decimal(arrow_type):
        return pa.float64()
    if pa.types.is_boolean(arrow_type):
        return pa.int8()
    if pa.types.is_date(arrow_type) or pa.types.is_timestamp(arrow_type):
        return pa.timestamp("us")
    return arrow_type


def _widened(arrow_type: pa.DataType) -> pa.DataType:
    """Row groups may have different dictionaries, whose union can outgrow the index type of each."""
    if pa.types.is_dictionary(arrow_type):
        return pa.dictionary(pa.int32(), arrow_type.value_type, arrow_type.ordered)
    if pa.types.is_string_view(arrow_type):  # few of Arrow's functions take it
        return pa.large_string()
    return arrow_type


def _is_blank(cells: pa.Array) -> bool:
    return bool(cells.is_null(nan_is_null=True).true_count == len(cells))


def _cast(cells: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    if cells.type == arrow_type:
        return cells
    if _is_blank(cells):
        return pa.nulls(len(cells), arrow_type)
    if pa.types.is_decimal(cells.type):  # the direct cast can miss the nearest float
        cells = cells.cast(pa.string())
    may_round = pa.types.is_floating(arrow_type) or pa.types.is_timestamp(arrow_type)
    return cells.cast(arrow_type, safe=not may_round)


def _mixed_types_error(name: str, labels: Mapping[pa.DataType, str]) -> DataError:
    found = ", ".join(f"{arrow_type} in {label}" for arrow_type, label in labels.items())
    promoted = [_promotable(arrow_type) for arrow_type in labels]
    if any(pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) for arrow_type in promoted):
        problem = "holds numbers in some parts of the table and not in others"
    else:
        problem = "has types that do not go together"
    return DataError(f"Column {name!r} {problem}: {found}. Store it with one type.")


def _index_columns(schema: pa.Schema) -> list[object]:
    try:
        return list(schema.pandas_metadata["index_columns"])
    except (TypeError, KeyError, ValueError):
        return []

"""Parquet and Feather files, with the columns that a partitioned folder keeps in its paths."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from bnens.exceptions import DataError
from bnens.io._sources.files import StoredFile
from bnens.io._sources.source import Source

_CHUNKS_IN_A_PIECE = 8
_UNNAMED_INDEX_PREFIXES = ("__index_level_", "__null_dask_index")


class ParquetSource(Source):
    """One Parquet file: its stored columns, and then a constant column of text for each key of its `partition`.

    `types` has the Arrow type that each stored column is read as, in the order of `names`.
    """

    _FORMAT = "Parquet"

    def __init__(self, file: StoredFile, partition: Mapping[str, str]) -> None:
        super().__init__(file.path, file.label)
        self._file = file
        with self._open() as stream:
            schema, sizes = self._layout(stream)
            self.set_names(schema.names)
        self._group_sizes = dict(enumerate(sizes))
        names = self.names
        # The positions of the columns that are read. pandas stores its index last, where the target is expected,
        # so an unnamed index is dropped and a named one moves to the front.
        self._stored = [i for i, name in enumerate(names) if not name.startswith(_UNNAMED_INDEX_PREFIXES)]
        if not self._stored:
            raise DataError(f"{self.label} is empty.")
        index = _index_columns(schema)
        self._stored.sort(key=lambda i: names[i] not in index)
        self.types = [_widened(schema.field(i).type) for i in self._stored]
        self._partition = {name: value for name, value in partition.items() if name not in names}
        self.names = [*(names[i] for i in self._stored), *self._partition]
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
        with self._open() as stream:
            for batch in self._batches(stream):
                columns = [_cast(batch.column(i), own) for i, own in zip(self._stored, self.types, strict=True)]
                columns += [pa.repeat(value, len(batch)) for value in self._partition.values()]
                yield pa.table(columns, self.names)

    def is_blank(self, position: int) -> bool:
        """Whether a stored column holds no value, so that its type means nothing."""
        with self._open() as stream:
            return all(_is_blank(batch.column(self._stored[position])) for batch in self._batches(stream))

    def _layout(self, stream: pa.NativeFile) -> tuple[pa.Schema, list[int]]:
        """The schema, and the number of rows in each row group."""
        file = _parquet_file(stream)
        return file.schema_arrow, [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]

    def _batches(self, stream: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        file = _parquet_file(stream)
        for group in self._group_sizes:  # one at a time, or Arrow reads ahead without bound
            yield from file.iter_batches(self.chunk_rows, [group], use_threads=False)

    @contextmanager
    def _open(self) -> Iterator[pa.NativeFile]:
        try:
            with self._file.open_seekable() as stream:
                yield stream
        except PermissionError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DataError(f"{self.label} is not a {self._FORMAT} file, or is damaged: {error}") from error


class FeatherSource(ParquetSource):
    """Arrow's own file format. It is read in one piece, as it does not say how many rows its batches have."""

    _FORMAT = "Feather (version 2)"

    def pieces(self) -> Sequence[Source]:
        return [self]

    def _layout(self, stream: pa.NativeFile) -> tuple[pa.Schema, list[int]]:
        return pa.ipc.open_file(stream).schema, []

    def _batches(self, stream: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        file = pa.ipc.open_file(stream)
        for number in range(file.num_record_batches):
            batch = file.get_batch(number)
            batch.validate(full=True)  # the buffers are used as they are, so a damaged offset would crash Arrow
            yield batch


def _parquet_file(stream: pa.NativeFile) -> pq.ParquetFile:
    # In nanoseconds, the default for Spark's INT96 times, the year 9999 would wrap around to 1816.
    return pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**16, coerce_int96_timestamp_unit="us")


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

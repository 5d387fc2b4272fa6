"""Parquet files, with the columns that a partitioned folder keeps in its paths."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bnens.exceptions import DataError
from bnens.io._source import Source, check_names

_PIECE_CHUNKS = 8


class ParquetSource(Source):
    def __init__(self, path: Path, label: str, partition: Mapping[str, str]) -> None:
        super().__init__(path, label)
        with self._open() as file:
            stored, index = file.schema_arrow.names, _index_columns(file.schema_arrow)
            self._groups = {i: file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)}
        check_names(label, stored)
        self._stored = [name for name in stored if not name.startswith(("__index_level_", "__null_dask_index"))]
        self._stored.sort(key=lambda name: name not in index)  # pandas stores it last, where the target is expected
        self._partition = {name: value for name, value in partition.items() if name not in stored}
        self.names = [*self._stored, *self._partition]
        self.text = range(len(self._stored), len(self.names))
        if not self._stored:
            raise DataError(f"{label} is empty.")

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.path, pre_buffer=False, buffer_size=2**16) as file:
                yield file
        except PermissionError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DataError(f"{self.label} is not a Parquet file, or is damaged: {error}") from error

    def pieces(self) -> Sequence[Source]:
        pieces: list[ParquetSource] = []
        start = self.first_row
        for group, size in self._groups.items():
            if not pieces or start - pieces[-1].first_row >= _PIECE_CHUNKS * self.chunk_rows:
                pieces.append(copy.copy(self))
                pieces[-1].first_row, pieces[-1]._groups = start, {}
            pieces[-1]._groups[group] = size
            start += size
        return pieces

    def tables(self) -> Iterator[pa.Table]:
        with self._open() as file:
            for group in self._groups:  # one at a time, or Arrow reads ahead without bound
                for batch in file.iter_batches(self.chunk_rows, [group], use_threads=False):
                    table = pa.Table.from_batches([batch]).select(self._stored)
                    for name, value in self._partition.items():
                        table = table.append_column(name, pa.repeat(value, len(table)))
                    yield table


def _index_columns(schema: pa.Schema) -> list[object]:
    try:
        return list(schema.pandas_metadata["index_columns"])
    except (TypeError, KeyError, ValueError):
        return []

"""The data sets that need no file."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from bnens.io._sources.paths import SAMPLE_PREFIX
from bnens.io._sources.source import Source


class SampleSource(Source):
    def __init__(self, label: str) -> None:
        from bnens.datasets import load_sample

        super().__init__(Path(label), label)
        frame = load_sample(label.removeprefix(SAMPLE_PREFIX))
        self._table = pa.Table.from_pandas(frame, preserve_index=False)
        self.names = self._table.column_names

    def tables(self) -> Iterator[pa.Table]:
        yield self._table

"""Opening files as sources: telling each one's format, and making those that are read together agree."""

import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa

from bnens._basics.arguments import listing
from bnens.exceptions import DataError
from bnens.io._options import Options, group_by, normalized
from bnens.io._sources.arff import ArffSource
from bnens.io._sources.delimited import DelimitedSource
from bnens.io._sources.excel import ExcelSource
from bnens.io._sources.files import FEATHER_SIGNATURE, PARQUET_SIGNATURE, StoredFile, TextFile
from bnens.io._sources.json_lines import JsonArraySource, JsonLinesSource
from bnens.io._sources.parquet import FeatherSource, ParquetSource, unify_types
from bnens.io._sources.paths import SAMPLE_PREFIX, STANDARD_INPUT, Partition, Paths, is_sample, list_files
from bnens.io._sources.source import Source

# A zip archive, as .xlsx and .ods are, and the compound file of .xls.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Enough to reach past an ARFF file's opening comments.
_START_LENGTH = 2**20


@contextmanager
def open_sources(paths: Paths, options: Options, expected: Collection[str] = ()) -> Iterator[list[Source]]:
    """A source for each file. `expected` are a model's columns; without them, all sources need the same names."""
    with ExitStack() as stack:
        sources: list[Source] = []
        for path, partition in list_files(paths, expected).items():
            label = "standard input" if str(path) == STANDARD_INPUT else str(path)
            if is_sample(path):
                source: Source = SampleSource(label)
            else:
                source = _open(StoredFile(_rereadable(path, stack), label), options, expected, partition)
            source.position = len(sources)
            if unread := partition.keys() - set(source.names):
                source.notices.append(
                    f"Only Parquet and Feather take columns from folders' names, so {listing(unread)} is not read."
                )
            sources.append(source)
            near = match_names(expected or sources[0].names, source.names)
            if renamed := {found: name for name, found in near.items()}:
                source.names = [renamed.get(name, name) for name in source.names]
                source.notices.append(
                    f"Read the column {listing(renamed, 3)} of {source.label} as {listing(renamed.values(), 3)}."
                )
        if any(source.weight for source in sources):  # the rows of the ARFF files without weights then weigh 1
            for source in sources:
                if isinstance(source, ArffSource) and source.weight is None:
                    source.add_weights()
        if not expected:
            for source in sources[1:]:
                _check_alike(sources[0], source)
        unify_types([source for source in sources if isinstance(source, ParquetSource)], strict=not expected)
        yield sources


def match_names(wanted: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """For each wanted name that is not there, the one name that differs from it only by case or spaces."""
    wanted = set(wanted)
    spare = group_by(normalized, (name for name in names if name not in wanted))
    absent = group_by(normalized, sorted(wanted - set(names)))
    return {own[0]: spare[form][0] for form, own in absent.items() if len(own) == len(spare.get(form, ())) == 1}


def _rereadable(path: Path, stack: ExitStack) -> Path:
    """The file itself, or a temporary copy of what can be read only once, such as a pipe."""
    if str(path) == STANDARD_INPUT:
        stream = sys.stdin.buffer
    elif path.is_file():
        return path.absolute()
    else:
        stream = stack.enter_context(path.open("rb"))
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / f"input{''.join(path.suffixes)}"
    with copy.open("wb") as written:
        shutil.copyfileobj(stream, written)
    return copy


def _open(stored: StoredFile, options: Options, expected: Collection[str], partition: Partition) -> Source:
    """What a file holds decides its format, and then its name."""
    signature = stored.start(8)
    if signature.startswith(_WORKBOOK_SIGNATURES):
        return ExcelSource(stored, options, expected)
    if options.sheet is not None:
        raise DataError(f"`sheet` is for Excel and ODS workbooks, and {stored.label} is not one. Leave it out.")
    if signature.startswith(FEATHER_SIGNATURE) or stored.suffix == ".feather":
        return FeatherSource(stored, partition)
    if signature.startswith(PARQUET_SIGNATURE) or stored.suffix in (".parquet", ".pq"):
        return ParquetSource(stored, partition)
    file = TextFile(stored, options.encoding)
    with file.open_text() as text:
        start = text.read(_START_LENGTH).lstrip()
    if stored.suffix == ".arff" or re.match(r"(?:%[^\r\n]*+\s*+)*+@relation", start, re.IGNORECASE):
        return ArffSource(file)
    is_json = stored.suffix in (".jsonl", ".ndjson", ".json")
    if re.match(r"\[" if is_json else r'\[\s*\{\s*"', start):
        return JsonArraySource(file)
    if is_json or start.startswith('{"'):
        return JsonLinesSource(file)
    return DelimitedSource(file, options, expected)


def _check_alike(first: Source, other: Source) -> None:
    for having, lacking in ((first, other), (other, first)):
        if absent := sorted(set(having.names) - set(lacking.names)):
            raise DataError(
                f"{lacking.label} has no column {listing(absent)}, which {having.label} has. "
                "Files that are read together need the same columns."
            )
    if len(first.text_positions) != len(other.text_positions):
        raise DataError(
            f"{first.label} and {other.label} cannot be read together, as only one stores the types of its columns. "
            "Give files of one format."
        )


class SampleSource(Source):
    """A data set of `bnens.datasets`, such as "sample:iris", which needs no file."""

    def __init__(self, label: str) -> None:
        from bnens.datasets import load_sample

        super().__init__(Path(label), label)
        frame = load_sample(label.removeprefix(SAMPLE_PREFIX))
        self._table = pa.Table.from_pandas(frame, preserve_index=False)
        self.names = self._table.column_names

    def tables(self) -> Iterator[pa.Table]:
        yield self._table

"""From the paths that a user gives to open sources: files, folders, globs and standard input."""

import glob
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from bnens._basics.arguments import listing
from bnens._basics.atomic import PathLike
from bnens.exceptions import DataError, ParameterError, ReadingWarning
from bnens.io._formats.arff import ArffSource
from bnens.io._formats.delimited import DelimitedSource
from bnens.io._formats.excel import ExcelSource
from bnens.io._formats.json_lines import JsonLinesSource
from bnens.io._formats.parquet import ParquetSource
from bnens.io._formats.sample import PREFIX, SampleSource
from bnens.io._formats.text import TextFile
from bnens.io._options import Options
from bnens.io._source import Source
from bnens.io._spellings import folded

Paths = PathLike | Iterable[PathLike]

_TABLE = re.compile(r".*\.(csv|tsv|tab|psv|data|parquet|parq|pq|arff|xlsx|xlsm|jsonl|ndjson)(\.gz|\.bz2)?", re.I)


def list_files(paths: Paths) -> dict[Path, dict[str, str]]:
    """Each file once, in order, with the columns that the folders above it state as name=value."""
    given = [paths] if isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable) else list(paths)
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise ParameterError(f"Give a path or a list of paths, not {'an empty list' if not given else type(paths)}.")
    files: dict[Path, dict[str, str]] = {}
    for path in (Path(os.path.expanduser(path)) for path in given):  # noqa: PTH111 (Path's raises on "~name")
        is_pattern = not path.exists() and str(path) != "-" and not str(path).startswith(PREFIX)
        matches = glob.glob(str(path), recursive=True) if is_pattern else [str(path)]  # noqa: PTH207
        if not matches:
            raise DataError(f"There is no file {path}. Check the path.")
        for match in sorted(map(Path, matches), key=_natural):
            files |= (
                _in_folder(match) if match.is_dir() else {match: _partition(match.parent.parts) if is_pattern else {}}
            )
    return files


def _in_folder(folder: Path) -> dict[Path, dict[str, str]]:
    inside = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = [path for path in inside if not any(part[0] in "._~" and "=" not in part for part in path.parts)]
    shown = [path for path in visible if _TABLE.fullmatch(path.name)]
    if shown and (
        others := sorted(str(path) for path in visible if path.suffix.lower() in ("", ".txt", ".dat", ".json", ".xls"))
    ):
        warnings.warn(
            f"Skipped {listing(others, 3)} in {folder}. To read them, give a glob.", ReadingWarning, stacklevel=2
        )
    if not shown:
        raise DataError(f"The folder {folder} holds no CSV, Parquet or other table. Name the files, or give a glob.")
    return {folder / path: _partition(path.parent.parts) for path in sorted(shown, key=_natural)}


def _natural(path: Path) -> list[str]:
    """An order in which part-2 comes before part-10."""
    return [re.sub(r"\d+", lambda match: match[0].zfill(20), part) for part in path.parts]


def _partition(folders: Sequence[str]) -> dict[str, str]:
    pairs = (unquote(folder).partition("=") for folder in folders if "=" in folder)
    return {name: value.replace("__HIVE_DEFAULT_PARTITION__", "") for name, _, value in pairs}


@contextmanager
def open_sources(paths: Paths, options: Options, expected: Collection[str] = ()) -> Iterator[list[Source]]:
    """Sources with the same names. What can be read only once, such as a pipe, is copied to a temporary file."""
    with ExitStack() as stack:
        sources: list[Source] = []
        for path, partition in list_files(paths).items():
            label = "standard input" if str(path) == "-" else str(path)
            is_sample = label.startswith(PREFIX) and not path.exists()
            if str(path) == "-" or not (is_sample or path.is_file()):
                copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"
                stream = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
                with copy.open("wb") as written:
                    shutil.copyfileobj(stream, written)
                path = copy
            source = SampleSource(label) if is_sample else _open(path.absolute(), label, options, expected, partition)
            source.position = len(sources)
            if lost := partition.keys() - set(source.names):
                source.notices.append(
                    f"Only Parquet takes columns from its folders' names, so {listing(lost)} is not read."
                )
            _rename(source, expected or (sources[0].names if sources else ()))
            sources.append(source)
        if any(source.weight for source in sources):
            for source in sources:
                if isinstance(source, ArffSource) and source.weight is None:
                    source.add_weights()
        if not expected:
            for source in sources[1:]:
                _check_alike(sources[0], source)
        yield sources


def _open(path: Path, label: str, options: Options, expected: Collection[str], partition: dict[str, str]) -> Source:
    """What a file holds decides its format, and then its name."""
    with path.open("rb") as stream:
        start = stream.read(8)
    suffix = Path(re.sub(r"\.(gz|bz2)$", "", path.name.lower())).suffix
    if start.startswith(b"PK\x03\x04"):
        return ExcelSource(path, label, options, expected)
    if options.sheet is not None:
        raise DataError(f"--sheet is for Excel workbooks (.xlsx), and {label} is not one. Leave it out.")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(f"{label} is an old or encrypted Excel file. Save it as .xlsx with no password, or as CSV.")
    if (start.startswith(b"PAR1") and not start.decode("latin-1").isprintable()) or suffix in (".parquet", ".pq"):
        return ParquetSource(path, label, partition)
    file = TextFile.open(path, label, options.encoding)
    lines = (line.strip() for line in islice(file.lines(), 10_000))
    first = next((line for line in lines if line and not line.startswith("%")), "")
    if suffix == ".arff" or first.lower().startswith("@relation"):
        return ArffSource(file)
    if suffix in (".jsonl", ".ndjson", ".json") or first.startswith('{"'):
        return JsonLinesSource(file)
    return DelimitedSource(file, options, expected)


def match_names(wanted: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """For each wanted name that is not there, the one name that differs from it only by case or spaces."""
    wanted, present = set(wanted), set(names)
    spare: dict[str, list[str]] = {}
    for name in names:
        if name not in wanted:
            spare.setdefault(folded(name), []).append(name)
    absent: dict[str, list[str]] = {}
    for name in sorted(wanted - present):
        absent.setdefault(folded(name), []).append(name)
    return {own[0]: spare[key][0] for key, own in absent.items() if len(own) == len(spare.get(key, ())) == 1}


def _rename(source: Source, wanted: Collection[str]) -> None:
    if renamed := {name: right for right, name in match_names(wanted, source.names).items()}:
        source.names = [renamed.get(name, name) for name in source.names]
        source.notices.append(
            f"Read the column {listing(renamed, 3)} of {source.label} as {listing(renamed.values(), 3)}."
        )


def _check_alike(first: Source, other: Source) -> None:
    for one, two in ((first, other), (other, first)):
        if absent := sorted(set(one.names) - set(two.names)):
            raise DataError(
                f"{two.label} has no column {listing(absent)}, which {one.label} has. "
                "Files that are read together need the same columns."
            )
    if len(first.text) != len(other.text):
        raise DataError(
            f"{first.label} and {other.label} cannot be read together, as only one stores the types of its columns. "
            "Give files of one format."
        )

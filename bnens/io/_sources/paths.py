"""From the paths that a user gives to a list of files: folders, globs, and partitions named key=value.

Some kinds of table keep outdated files in their folders, which only a log tells from the current ones. They
are refused.
"""

import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from bnens._basics.arguments import listing
from bnens._basics.atomic import PathLike
from bnens.exceptions import DataError, ParameterError
from bnens.io._options import notify
from bnens.io._sources.files import is_columnar, unpacked_name

Paths = PathLike | Iterable[PathLike]
# The columns that the folders above a file state, with their values.
Partition = dict[str, str]

STANDARD_INPUT = "-"
SAMPLE_PREFIX = "sample:"

_TABLE_NAME = re.compile(r"(?i).*\.(csv|tsv|tab|psv|data|parquet|parq|pq|feather|arff|xls[xmb]?|ods|jsonl|ndjson)")
# Beside tables these are mostly notes, or the archive that the tables came in.
_MAYBE_TABLE_NAME = re.compile(r"(?i).*\.(json(\.\w+)?|zip)")
# What Spark, Hadoop, Dask and Excel leave beside their data. A glob matches these too.
_BOOKKEEPING = re.compile(
    r"_(SUCCESS|(common_|spark_)?metadata|(started|committed)_\w+|temporary|delta_log|change_data)|.*\.crc|~\$.*"
)

_WITH_SPARK = "Spark's spark.read{}.load(FOLDER).write.parquet('export')"
# For the pattern that finds a log in a table's folder: the kind of table, and how to export it.
_LOGS = {
    "_delta_log": ("a Delta Lake table", "deltalake.DeltaTable(FOLDER).to_pandas().to_parquet('export.parquet')"),
    "metadata/[v0-9]*.metadata.json*": (
        "an Iceberg table",
        "pyiceberg.table.StaticTable.from_metadata(NEWEST_METADATA_FILE).scan().to_pandas().to_parquet('export.parquet')",
    ),
    ".hoodie": ("a Hudi table", _WITH_SPARK.format(".format('hudi')")),
    "_spark_metadata": ("the output of a Spark stream", _WITH_SPARK.format("")),
}


def list_files(paths: Paths, expected: Collection[str] = ()) -> dict[Path, Partition]:
    """Each file once, in order, with its partition. `expected` are a model's columns, if there is one."""
    given = _as_list(paths)
    matches = {match: _is_pattern(path) for path in given for match in _expand(path)}
    kept = _without_bookkeeping(list(matches))
    is_glob = any(matches.values()) or len(kept) < len(matches)
    files: dict[Path, Partition] = {}
    for match in kept:
        if match.is_dir():
            files |= _files_in(match)
        else:
            files[match] = _partition(match.parent.parts) if matches[match] else {}
    if is_glob or list(files) != given or len(files) > 1:  # one file by its name is just that file
        _check_current(files)
    _add_outer_partitions(files, kept, expected, always=is_glob)
    return files


def is_sample(path: Path) -> bool:
    return str(path).startswith(SAMPLE_PREFIX) and not path.exists()


def _as_list(paths: Paths) -> list[Path]:
    is_one = isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable)
    given: list = [paths] if is_one else list(paths)  # type: ignore[arg-type]
    if not given:
        raise ParameterError("Give a path or a list of paths, not an empty list.")
    if not all(isinstance(path, str | os.PathLike) for path in given):
        raise ParameterError(f"Give a path or a list of paths, not {type(paths)}.")
    return [Path(os.path.expanduser(path)) for path in given]  # noqa: PTH111 (Path's raises on "~name")


def _is_pattern(path: Path) -> bool:
    """Whether a path can only be a glob, as nothing has that very name."""
    return not (path.exists() or str(path) == STANDARD_INPUT or is_sample(path))


def _expand(path: Path) -> list[Path]:
    if not _is_pattern(path):
        return [path]
    matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (Path's takes no absolute pattern)
    if not matches:
        raise DataError(f"There is no file {path}. Check the path.")
    return sorted(map(Path, matches), key=_natural_order)


def _without_bookkeeping(matches: list[Path]) -> list[Path]:
    """The matches that are data, whether we expanded the glob or the shell did."""
    depth = len(_common_folder(matches).parts)
    data = []
    for match in matches:
        is_iceberg_log = match.name == "metadata" and any(match.glob("*.metadata.json"))
        if not is_iceberg_log and not any(map(_BOOKKEEPING.fullmatch, _absolute(match).parts[depth:])):
            data.append(match)
    return data or matches


def _files_in(folder: Path) -> dict[Path, Partition]:
    """The tables in a folder and below it. A notice names every other file that is not bookkeeping."""
    import pyarrow.dataset

    listed = pyarrow.dataset.dataset(folder.absolute(), schema=pa.schema([]), ignore_prefixes=["."]).files
    inside = {Path(file).relative_to(folder.absolute()) for file in listed}
    inside |= {link.relative_to(folder) for link in folder.rglob("[!.]*") if not link.exists()}  # Arrow omits these
    visible = sorted((path for path in inside if not any(map(_BOOKKEEPING.fullmatch, path.parts))), key=_natural_order)
    readable = [path for path in visible if (folder / path).is_file() and not any(map(_is_hidden, path.parts))]
    tables = [path for path in readable if _is_table(folder / path)]
    tables = tables or [path for path in readable if _MAYBE_TABLE_NAME.fullmatch(path.name)]
    if not tables:
        raise DataError(f"The folder {folder} holds no CSV, Parquet or other table. Name the files, or give a glob.")
    # A link may lead to a file that is listed already, and a.csv.gz beside a.csv holds the same rows.
    once: dict[Path, Path] = {}
    for path in sorted(tables, key=lambda path: len(path.parts)):
        real = (folder / path).resolve()
        once.setdefault(real.with_name(unpacked_name(real.name).name), path)
    tables = sorted(once.values(), key=_natural_order)
    if skipped := sorted(map(str, set(visible) - set(tables))):
        notify([f"Skipped {listing(skipped, 3)} in {folder}. To read them, name them or give a glob."])
    return {folder / path: _partition(path.parent.parts) for path in tables}


def _is_table(path: Path) -> bool:
    return bool(_TABLE_NAME.fullmatch(unpacked_name(path.name).name)) or is_columnar(path)


def _is_hidden(name: str) -> bool:
    return name[0] in "_~" and "=" not in name


def _natural_order(path: Path) -> list[str]:
    """A sort key by which part-2 comes before part-10."""
    return [re.sub(r"\d+", lambda match: match[0].zfill(20), part) for part in path.parts]


def _partition(folders: Sequence[str]) -> Partition:
    """The columns that folders state: ("out", "year=2024") gives {"year": "2024"}."""
    partition = {}
    for folder in folders:
        if "=" in folder:
            name, _, value = unquote(folder).partition("=")
            partition[name] = value.replace("__HIVE_DEFAULT_PARTITION__", "")
    return partition


def _add_outer_partitions(
    files: dict[Path, Partition], matches: Sequence[Path], expected: Collection[str], *, always: bool
) -> None:
    """Add the partition folders that stand in the given paths themselves, as after a shell expands out/*/*.parquet.

    Paths that all lie in one partition get only the columns that a model expects, as the others would be constant.
    """
    root = _common_folder(matches)
    while "=" in root.name:
        root = root.parent
    outer = {file: _partition(_absolute(file).parent.relative_to(root).parts) for file in files}
    names = set.intersection(*(outer[file].keys() - files[file].keys() for file in files))
    varies = any(len({partition[name] for partition in outer.values()}) > 1 for name in names)
    if not (always or varies):
        names &= set(expected)
    for file, partition in files.items():
        if names:
            files[file] = {name: value for name, value in outer[file].items() if name in names} | partition


def _common_folder(paths: Iterable[Path]) -> Path:
    return Path(os.path.commonpath([_absolute(path).parent for path in paths]))


def _absolute(path: Path) -> Path:
    """Without "..", but with links as they were named."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _check_current(files: Collection[Path]) -> None:
    """Refuse the files of a table that has a log."""
    names: dict[Path, set[str]] = {}
    for file in map(Path.resolve, filter(Path.is_file, files)):
        names.setdefault(file.parent, set()).add(file.name)
    for folder, own in names.items():
        if _has_retired_part(folder, own):
            raise _outdated_error(folder, "a Databricks output with retired parts", _WITH_SPARK.format(""))
    columnar = [folder for folder, own in names.items() if any(is_columnar(folder / name) for name in own)]
    for root in sorted(set(names).union(*(folder.parents for folder in columnar))):
        for pattern, (kind, export) in _LOGS.items():
            if any(root.glob(pattern)):
                raise _outdated_error(root, kind, export)


def _has_retired_part(folder: Path, names: set[str]) -> bool:
    """Databricks leaves the parts that a later write removed, and those of a write that was never committed."""
    for commit in folder.glob("_committed_*"):
        for removed in re.findall(r'"removed"\s*:\s*\[(.*?)\]', commit.read_text("latin-1"), re.DOTALL):
            if names.intersection(re.findall(r'"([^"]+)"', removed)):
                return True
    started = [start.name.removeprefix("_started_") for start in folder.glob("_started_*")]
    unfinished = [write for write in started if not (folder / f"_committed_{write}").exists()]
    return any(f"-tid-{write}-" in name for write in unfinished for name in names)


def _outdated_error(root: Path, kind: str, export: str) -> DataError:
    return DataError(
        f"{root} is {kind}, and only its log tells which of its rows are current. "
        f"Export them as plain Parquet, and give that: {export}"
    )

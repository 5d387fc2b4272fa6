"""Tables whose folders keep outdated files, which only a log tells from the current ones. They are refused."""

import re
from collections.abc import Collection
from pathlib import Path

from bnens.exceptions import DataError
from bnens.io._sources.stored import is_columnar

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


def check_current(files: Collection[Path]) -> None:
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

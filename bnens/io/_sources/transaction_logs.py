"""Tables whose folders keep outdated Parquet files, which only a log tells from the current ones."""

import json
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from bnens.exceptions import DataError


def check_current(files: Iterable[Path]) -> None:
    """Refuse files of a Delta Lake, Iceberg or Hudi table, unless its log shows that their rows are all current."""
    parquet = [file.resolve() for file in files if file.suffix.lower() == ".parquet"]
    folders = {file.parent for file in parquet}
    for root in sorted(folders.union(*(folder.parents for folder in folders))):
        if (root / "_delta_log").is_dir():
            inside = {file for file in parquet if file.is_relative_to(root)}
            if not inside <= _current_delta_files(root):
                raise _outdated_error(root, "a Delta Lake")
        elif (root / ".hoodie").is_dir():
            raise _outdated_error(root, "a Hudi")
        elif not all(map(_only_appends, root.glob("metadata/*.metadata.json"))):
            raise _outdated_error(root, "an Iceberg")


def _current_delta_files(root: Path) -> set[Path]:
    """The files that the log's commits leave whole; none if it cannot be followed."""
    current: set[Path] = set()
    try:
        for commit in sorted(root.glob("_delta_log/*.json")):
            actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line.strip()]
            for action in actions:
                settings = action.get("metaData", {}).get("configuration") or {}
                if settings.get("delta.columnMapping.mode", "none") != "none":  # the files have other column names
                    return set()
                if "remove" in action:
                    current.discard((root / unquote(action["remove"]["path"])).resolve())
                if "add" in action and not action["add"].get("deletionVector"):
                    current.add((root / unquote(action["add"]["path"])).resolve())
    except (ValueError, LookupError, TypeError, AttributeError):
        return set()
    return current


def _only_appends(metadata: Path) -> bool:
    """Whether every snapshot in an Iceberg metadata file only added rows."""
    try:
        snapshots = json.loads(metadata.read_bytes()).get("snapshots", [])
        return all(snapshot["summary"]["operation"] == "append" for snapshot in snapshots)
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _outdated_error(root: Path, kind: str) -> DataError:
    return DataError(
        f"{root} is {kind} table, whose files may hold rows that were deleted or replaced. "
        "Export its current version as plain Parquet, and give that."
    )

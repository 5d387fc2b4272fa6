"""Choosing the target and the features of a file that a model is to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bnens._basics.arguments import counted, listing
from bnens.exceptions import DataError
from bnens.io import _rules as rules
from bnens.io._plans import Plan
from bnens.io._profile import ColumnProfile, is_identifier_name
from bnens.io._reader import Reader, find_columns, notify
from bnens.io._source import Chunk
from bnens.io._spellings import Kind

# With fewer rows, any column may have a new value in each.
_FEW_ROWS = 12
_MANY_CLASSES = 30


@dataclass(frozen=True)
class Training:
    """Called on a chunk, it gives the features, the target and then the weights, if there are any.

    `dropped` says why a column is not used.
    """

    plan: Plan
    target: str
    dropped: dict[str, str]
    keeps_unlabeled: bool
    weight: str | None

    def __call__(self, chunk: Chunk) -> pd.DataFrame:
        frame = self.plan(chunk)
        if not len(frame):
            return frame
        labels = frame[self.target]
        if labels.dtype.kind == "f" and len(fractions := labels[labels.notna() & (labels % 1 != 0)]):
            raise _continuous(self.target, f"it holds {fractions.iloc[0]}")
        if labels.dtype.kind == "f" and not (labels.abs() > 2**53).any():
            frame[self.target] = labels.astype("Int64")
        elif isinstance(labels.dtype, pd.CategoricalDtype) and labels.cat.categories.dtype.kind == "f":
            frame[self.target] = labels.cat.rename_categories(str)
        return frame if self.keeps_unlabeled or not labels.hasnans else frame[labels.notna()].reset_index(drop=True)

    def no_labels(self) -> DataError:
        return DataError(f"The target {self.target!r} is empty. Choose another with --target.")

    def check_labels(self, n_rows: int, n_used: int, n_classes: int) -> None:
        """Once the rows are read: `n_used` of them were kept."""
        if not n_used:
            raise self.no_labels()
        if n_classes > max(_MANY_CLASSES, n_used / 5) and self.target not in self.plan.options.categorical:
            raise _continuous(self.target, f"it has {n_classes:,} values in {n_used:,} rows")
        notify(skipped_rows(n_rows - n_used, self.target))


def skipped_rows(count: int, target: str) -> list[str]:
    return [f"Skipped {counted(count, 'row')} with no {target!r}."] * bool(count)


def _continuous(target: str, reason: str) -> DataError:
    return DataError(
        f"The target {target!r} is continuous or an identifier: {reason}. Choose a column of classes with --target, "
        "or bin this one first. If each value is a class, name it with --categorical."
    )


def plan_training(reader: Reader, target: str | None, ignore: Sequence[str], keeps_unlabeled: bool = False) -> Training:
    source, spare = reader.sources[0], reader.spare_columns()
    ignored = find_columns("--ignore", ignore, source)
    weight = reader.weight
    if weight in ignored:
        if weight != source.weight:
            raise DataError(f"{weight!r} is given to both --weight and --ignore. Leave one of them out.")
        weight = None
    elif weight is not None and weight == source.weight:
        notify([f"Weighing the rows as {reader.label} says. To count each row once, give --ignore {weight}"])
    unused = {*spare, *ignored, weight, source.weight}
    names = [name for name in reader.names if name not in unused]
    if target is not None:
        (target,) = find_columns("--target", [str(target)], source)
        if target in (weight, source.weight):
            raise DataError(f"{target!r} holds the row weights, so it cannot be the target too. Choose another.")
    elif names:
        target = names[-1]
        notify([f"Predicting the last column, {target!r}. Choose another with --target."])
    features = [name for name in names if name != target]
    plan = reader.infer([*features, target] if target else [])
    declared = reader.options.categorical + reader.options.numeric
    judged = (name for name in features if name in reader.profile.columns and name not in declared)
    dropped = {name: why for name in judged if (why := _fault(name, reader.profile.columns[name], plan.rules[name]))}
    features = [name for name in features if name not in dropped]
    notify(spare.values())
    for why in dict.fromkeys(dropped.values()):
        those = [name for name in dropped if dropped[name] == why]
        fix = "" if why == "empty" else " To use one, give --categorical COL or --numeric COL."
        notify([f"Dropped {listing(those)} as {why}.{fix}"])
    if target is None or not features:
        raise DataError(
            f"{reader.label} leaves no column beside the target. "
            "A model needs a feature too. If columns ran together, give --delimiter."
        )
    plan = reader.infer([*features, target], weight)
    notify(plan.notices)
    if dates := [
        name for name in features if isinstance(plan.rules[name], rules.AsDates) or name in reader.profile.dated
    ]:
        notify([f"Using the dates in {listing(dates)} as points in time. To leave them out, give --ignore COL."])
    notify(
        f"{name!r} numbers the rows, and is used as a feature. If it is an identifier, give --ignore COL."
        for name in features
        if name not in declared and _is_running(reader.profile.columns.get(name))
    )
    return Training(replace(plan, notices=()), target, dropped, keeps_unlabeled, weight)


def read_training(reader: Reader, training: Training) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    """All the rows in memory: the features, the labels, and the weights or None."""
    frame = reader.whole(training)
    training.check_labels(reader.profile.n_rows, len(frame), frame[training.target].nunique())
    weights = None if training.weight is None else frame.pop(training.weight).to_numpy()
    return frame, frame.pop(training.target), weights


def _fault(name: str, column: ColumnProfile, rule: rules.Rule) -> str | None:
    if not column.distinct or (not column.filled and column.gaps.keys() <= {"", "NA"}):
        return "empty"
    share = column.distinct / max(column.filled, 1)
    if column.filled < _FEW_ROWS or isinstance(rule, rules.AsDates):
        return None
    if isinstance(rule, rules.AsNumbers) or (rule is rules.as_stored and is_identifier_name(name)):
        whole = not column.count([Kind.POWER, Kind.POINT, Kind.COMMA])
        return "an identifier" if whole and share > 0.9 and is_identifier_name(name) else None
    if share > 0.9 or (share > 0.5 and column.distinct > 100):
        return "free text" if column.spaces > 3 * column.filled else "an identifier"
    return None


def _is_running(column: ColumnProfile | None) -> bool:
    if column is None or column.spellings is None or not column.count(Kind.WHOLE) == column.distinct >= _FEW_ROWS:
        return False
    return any(all(str(start + i) in column.spellings for i in range(column.distinct)) for start in (0, 1))

"""Choosing the target, the features and the row weights of a file that a model is to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bnens._basics.arguments import counted, listing
from bnens.exceptions import DataError
from bnens.io._columns import rules
from bnens.io._columns.plans import Plan
from bnens.io._columns.profile import ColumnProfile, is_identifier_name
from bnens.io._columns.spellings import Kind
from bnens.io._notices import notify
from bnens.io._reader import Reader, find_columns
from bnens.io._sources.source import Chunk

# With fewer rows, any column may have a new value in each.
_FEW_ROWS = 12
_MANY_CLASSES = 30


@dataclass(frozen=True)
class Training:
    """How to read training rows. Called on a chunk, it gives the features, the target, and the weights if any.

    Attributes
    ----------
    dropped : why each column that was left out is no feature
    keeps_unlabeled : whether the rows without a label are read too
    weight : the column of row weights, or None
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
        if labels.dtype.kind == "f":
            frame[self.target] = self._whole_labels(labels)
        elif isinstance(labels.dtype, pd.CategoricalDtype) and labels.cat.categories.dtype.kind == "f":
            frame[self.target] = labels.cat.rename_categories(str)
        if self.keeps_unlabeled or not labels.hasnans:
            return frame
        return frame[labels.notna()].reset_index(drop=True)

    def no_labels_error(self) -> DataError:
        return DataError(f"The target {self.target!r} is empty. Choose another with `target`.")

    def check_labels(self, n_rows: int, n_used: int, n_classes: int) -> None:
        """Check the target once all `n_rows` are read, of which `n_used` were kept."""
        if not n_used:
            raise self.no_labels_error()
        if n_classes > max(_MANY_CLASSES, n_used / 5) and self.target not in self.plan.options.categorical:
            raise self._continuous_error(f"it has {n_classes:,} values in {n_used:,} rows")
        notify_unlabeled(n_rows - n_used, self.target)

    def _whole_labels(self, labels: pd.Series) -> pd.Series:
        """Floats as integers, where those can hold them."""
        fractions = labels[labels.notna() & (labels % 1 != 0)]
        if len(fractions):
            raise self._continuous_error(f"it holds {fractions.iloc[0]}")
        if (labels.abs() > rules.LARGEST_EXACT_INTEGER).any():
            return labels
        return labels.astype("Int64")

    def _continuous_error(self, reason: str) -> DataError:
        return DataError(
            f"The target {self.target!r} is continuous or an identifier: {reason}. Choose a column of classes with "
            "`target`, or bin this one first. If each value is a class, name it with `categorical`."
        )


def notify_unlabeled(count: int, target: str) -> None:
    if count:
        notify([f"Skipped {counted(count, 'row')} with no {target!r}."])


def plan_training(reader: Reader, target: str | None, ignore: Sequence[str], keeps_unlabeled: bool = False) -> Training:
    """Choose the columns to learn from, and say in notices what was chosen. With no target, it is the last column."""
    source = reader.sources[0]
    ignored = find_columns("ignore", ignore, source)
    weight = _choose_weight(reader, ignored)
    unused = {*ignored, weight, source.weight}
    names = [name for name in reader.drop_nameless() if name not in unused]
    if target is not None:
        (target,) = find_columns("target", [str(target)], source)
        if target in (weight, source.weight):
            raise DataError(f"{target!r} holds the row weights, so it cannot be the target too. Choose another.")
    elif names:
        target = names[-1]
        notify([f"Predicting the last column, {target!r}. Choose another with `target`."])
    else:
        raise _no_features_error(reader)
    candidates = [name for name in names if name != target]
    dropped = _drop_useless(reader, candidates, target)
    features = [name for name in candidates if name not in dropped]
    if not features:
        raise _no_features_error(reader)
    plan = reader.infer_plan([*features, target], weight)
    notify([*plan.notices, *_feature_notices(reader, features, plan)])
    return Training(replace(plan, notices=()), target, dropped, keeps_unlabeled, weight)


def read_training(reader: Reader, training: Training) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    """All the rows in memory: the features, the labels, and the weights or None."""
    frame = reader.read_all(training)
    labels = frame.pop(training.target)
    training.check_labels(reader.profile.n_rows, len(frame), labels.nunique())
    weights = None if training.weight is None else frame.pop(training.weight).to_numpy()
    return frame, labels, weights


def _choose_weight(reader: Reader, ignored: Sequence[str]) -> str | None:
    weight = reader.weight
    if weight is None:
        return None
    if weight != reader.sources[0].weight:
        if weight in ignored:
            raise DataError(f"{weight!r} is given to both `weight` and `ignore`. Leave one of them out.")
        return weight
    if weight in ignored:
        return None
    notify([f"Weighing the rows as {reader.label} says. To count each row once, give `ignore={[weight]}`"])
    return weight


def _drop_useless(reader: Reader, candidates: Sequence[str], target: str) -> dict[str, str]:
    """The reason for each candidate that cannot be a feature, which is also given in a notice."""
    plan = reader.infer_plan([*candidates, target])
    dropped = {}
    for name in candidates:
        if name not in reader.profile.columns or name in reader.options.declared:
            continue
        if reason := _why_useless(name, reader.profile.columns[name], plan.rules[name]):
            dropped[name] = reason
    for reason in dict.fromkeys(dropped.values()):
        notice = f"Dropped {listing(name for name in dropped if dropped[name] == reason)} as {reason}."
        if reason != "empty":
            notice += " To use one, give `categorical=[...]` or `numeric=[...]`."
        notify([notice])
    return dropped


def _why_useless(name: str, column: ColumnProfile, rule: rules.Rule) -> str | None:
    """One of "empty", "an identifier" and "free text"; or None for a usable column."""
    is_all_missing = not column.n_filled and column.missing_spellings.keys() <= {"", "NA"}
    if not column.n_distinct or is_all_missing:
        return "empty"
    if column.n_filled < _FEW_ROWS or isinstance(rule, rules.AsDates):
        return None
    distinct_share = column.n_distinct / column.n_filled
    if isinstance(rule, rules.AsNumbers) or (rule is rules.as_stored and is_identifier_name(name)):
        is_whole = not column.count([Kind.POWER, Kind.POINT, Kind.COMMA])
        return "an identifier" if is_whole and distinct_share > 0.9 and is_identifier_name(name) else None
    if distinct_share > 0.9 or (distinct_share > 0.5 and column.n_distinct > 100):
        return "free text" if column.n_spaces > 3 * column.n_filled else "an identifier"
    return None


def _feature_notices(reader: Reader, features: Sequence[str], plan: Plan) -> list[str]:
    """Point out the features that may only tell when a row was recorded."""
    notices = []
    profile = reader.profile
    dates = [name for name in features if isinstance(plan.rules[name], rules.AsDates) or name in profile.stored_dates]
    if dates:
        notices.append(
            f"Using the dates in {listing(dates)} as points in time. To leave them out, give `ignore=[...]`."
        )
    for name in features:
        if name in profile.columns and name not in reader.options.declared and _numbers_the_rows(profile.columns[name]):
            notices.append(
                f"{name!r} numbers the rows, and is used as a feature. If it is an identifier, give `ignore=[...]`."
            )
    return notices


def _numbers_the_rows(column: ColumnProfile) -> bool:
    """Whether a column holds each whole number from 0 or 1 up, once."""
    n_distinct = column.n_distinct
    if column.spellings is None or n_distinct < _FEW_ROWS or column.count(Kind.WHOLE) != n_distinct:
        return False
    return any(all(str(start + i) in column.spellings for i in range(n_distinct)) for start in (0, 1))


def _no_features_error(reader: Reader) -> DataError:
    return DataError(
        f"{reader.label} leaves no column beside the target. "
        "A model needs a feature too. If columns ran together, give `delimiter`."
    )

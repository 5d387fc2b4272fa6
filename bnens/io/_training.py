"""Choosing the target, the features and the row weights of a file that a model is to learn from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bnens._basics.arguments import counted, listing
from bnens._core.data.dataset import Dataset
from bnens._core.data.free_text import NO_TEXT, TextChoice
from bnens._core.data.identifiers import (
    FREE_TEXT,
    WHO_READS_TEXT,
    describe_reasons,
    find_identifiers,
    is_identifier_name,
    text_reason,
    whole_number_reason,
)
from bnens._core.data.table import declare
from bnens.exceptions import DataError, ParameterError
from bnens.io._columns import rules
from bnens.io._columns.cells import Kind
from bnens.io._columns.plans import Plan
from bnens.io._columns.profile import ColumnProfile
from bnens.io._options import Options, notify
from bnens.io._reader import Reader, find_columns
from bnens.io._sources.source import Chunk

_MANY_CLASSES = 30


@dataclass(frozen=True)
class Training:
    """How to read training rows. Called on a chunk, it gives the features, the target, and the weights if any.

    Attributes
    ----------
    dropped : why each column that was left out is no feature
    keeps_unlabeled : whether the rows without a label are read too
    weight : the column of row weights, or None
    column : one more column that is read, which gives each row's `role`: its "group" or its "time"
    text : the columns whose words the model reads
    """

    plan: Plan
    target: str
    dropped: dict[str, str]
    keeps_unlabeled: bool
    weight: str | None
    column: str | None = None
    role: str | None = None
    text: TextChoice = NO_TEXT

    def __call__(self, chunk: Chunk) -> pd.DataFrame:
        frame = declare(self.plan(chunk), self.plan.options.declared, self.plan.texts)
        if not len(frame):
            return frame
        labels = frame[self.target]
        if labels.dtype.kind == "f":
            frame[self.target] = self._whole_labels(labels)
        elif isinstance(labels.dtype, pd.CategoricalDtype) and labels.cat.categories.dtype.kind == "f":
            frame[self.target] = labels.cat.rename_categories(str)
        if self.column is not None:
            self._check_column(frame, chunk)
        if self.keeps_unlabeled or not labels.hasnans:
            return frame
        return frame[labels.notna()].reset_index(drop=True)

    def _check_column(self, frame: pd.DataFrame, chunk: Chunk) -> None:
        """Refuse an empty group or time in a row that counts."""
        is_empty = frame[self.column].isna() & (self.keeps_unlabeled | frame[self.target].notna())
        if self.weight is not None:
            is_empty &= frame[self.weight] > 0
        if is_empty.any():
            rows = np.delete(chunk.rows, chunk.empty_rows())  # the plan has skipped these
            (place,) = chunk.source.locate([int(rows[is_empty.argmax()])])
            raise DataError(
                f"Column {self.column!r} of {chunk.source.label} is empty, first in {place}. "
                f"`{self.role}` needs a {self.role} for every row. Fill those cells in, or drop their rows."
            )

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


def plan_training(
    reader: Reader,
    target: str | None,
    ignore: Sequence[str],
    keeps_unlabeled: bool = False,
    keep: Collection[str] = (),
    text: TextChoice = NO_TEXT,
) -> Training:
    """Choose the columns to learn from, and say in notices what was chosen. With no target, it is the last column.

    The columns in `keep` are features even if they look like identifiers. `text` is what the models read of free text.
    """
    source = reader.sources[0]
    reader = replace(reader, options=_with_text(reader.options, text))
    ignored = find_columns("ignore", ignore, source)
    weight = choose_weight(reader, ignored)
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
    if others := [name for name in reader.options.text if name not in candidates]:
        raise ParameterError(f"{listing(others)} is no feature, so its words cannot be read. Leave it out of `text`.")
    dropped = _drop_useless(reader, [name for name in candidates if name not in keep], target, text)
    features = [name for name in candidates if name not in dropped]
    if not features:
        raise _no_features_error(reader)
    plan = reader.infer_plan([*features, target], weight, [*keep, target])
    notices, stored = list(plan.notices), reader.profile.stored_dates
    # A date may only tell when its row was recorded.
    if dates := [name for name in features if isinstance(plan.rules[name], rules.AsDates) or name in stored]:
        notices += [f"Using the dates in {listing(dates)} as points in time. To leave them out, give `ignore=[...]`."]
    notify(notices)
    plan = replace(plan, spellings=replace(plan.spellings, weight=weight), notices=())
    return Training(plan, target, dropped, keeps_unlabeled, weight, text=text)


def _with_text(options: Options, text: TextChoice) -> Options:
    """The reader's options, with the columns that the models name as text. They must read those that it names."""
    given = frozenset(options.text)
    if unread := sorted(given - text.among(given)):
        raise ParameterError(
            f"`text` names {listing(unread)}, whose words this model does not read. Choose boosted_forest or nb, or "
            "leave it out."
        )
    if both := sorted(text.named.intersection(options.categorical + options.numeric)):
        raise ParameterError(f"{listing(both)} is declared both text and categorical or numeric. Choose one.")
    return replace(options, text=tuple(sorted(given | text.named)))


def plan_with_column(
    reader: Reader,
    target: str | None,
    ignore: Sequence[str],
    role: str,
    name: str,
    keeps_unlabeled: bool = False,
    keep: Collection[str] = (),
    text: TextChoice = NO_TEXT,
) -> Training:
    """As `plan_training`, where the column `name` is no feature but gives each row's "group" or "time"."""
    (name,) = find_columns(role, [name], reader.sources[0])
    targets = [] if target is None else find_columns("target", [target], reader.sources[0])
    if name in (*targets, reader.weight):
        raise ParameterError(f"`{role}` names {name!r}, which is the target or the weights. Choose another column.")
    if role == "group":  # only the rows show whether a time has to stay
        notify([f"{name!r} gives each row's group, and is not used as a feature."])
    training = plan_training(reader, target, [*ignore, name], keeps_unlabeled, keep, text)
    options = reader.options
    if role == "group":  # a group is a name, and two spellings of one name must not end up on both sides
        options = replace(options, categorical=(*options.categorical, name), case=options.case or "merge")
    # The other columns may tell whether the day or the month comes first.
    own = replace(reader, options=options).infer_plan([*training.plan.rules, name])
    notify(notice for notice in own.notices if repr(name) in notice)
    plan = replace(training.plan, rules={**training.plan.rules, name: own.rules[name]})
    if role == "group":
        plan = replace(plan, spellings=replace(plan.spellings, group=name))
    dropped = {**training.dropped, name: f"the column of {role}s"}
    return replace(training, plan=plan, dropped=dropped, column=name, role=role)


def read_training(
    reader: Reader, training: Training, keep: Collection[str] = ()
) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    """All the rows in memory: the features, the labels, and the weights or None.

    Counters, and identifiers that were copied with their rows, show only now. They are added to `training.dropped`.
    """
    frame = reader.read_all(training)
    labels = frame.pop(training.target)
    training.check_labels(reader.profile.n_rows, len(frame), labels.nunique())
    weights = None if training.weight is None else frame.pop(training.weight).to_numpy()
    features = frame.drop(columns=list(training.dropped), errors="ignore")
    reasons = find_identifiers(Dataset.of(features, labels, weights, unlabeled=True), keep, text=training.text)
    notify_dropped(reasons)
    if len(reasons) == features.shape[1]:
        raise _no_features_error(reader)
    training.dropped.update(reasons)
    return frame.drop(columns=list(reasons)), labels, weights


def notify_dropped(reasons: Mapping[str, str]) -> None:
    for reason, words in describe_reasons(reasons):
        advice = "" if reason == "empty" else " To use one, give `categorical=[...]` or `numeric=[...]`."
        notify([f"Dropped {words}.{f' {WHO_READS_TEXT}' if reason == FREE_TEXT else advice}"])


def choose_weight(reader: Reader, ignored: Sequence[str]) -> str | None:
    """The column of row weights: the user's, or an ARFF file's own unless it is ignored."""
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


def _drop_useless(reader: Reader, candidates: Sequence[str], target: str, text: TextChoice) -> dict[str, str]:
    """The reason for each candidate that cannot be a feature, which is also given in a notice."""
    plan = reader.infer_plan([*candidates, target])
    dropped = {}
    for name in candidates:
        if name not in reader.profile.columns or name in reader.options.declared:
            continue
        if name in plan.texts:
            if not text.is_automatic:
                dropped[name] = FREE_TEXT
        elif reason := _why_useless(name, reader.profile.columns[name], plan.rules[name]):
            dropped[name] = reason
    notify_dropped(dropped)
    return dropped


def _why_useless(name: str, column: ColumnProfile, rule: rules.Rule) -> str | None:
    """The reason that a profile gives, which spares reading the column at all. None for a usable column."""
    is_all_missing = not column.n_filled and column.missing_spellings.keys() <= {"", "NA"}
    if not column.n_distinct or is_all_missing:
        return "empty"
    if not column.n_filled or isinstance(rule, rules.AsDates):
        return None
    if isinstance(rule, rules.AsNumbers) or (rule is rules.as_stored and is_identifier_name(name)):
        is_whole = not column.count([Kind.POWER, Kind.POINT, Kind.COMMA])
        return whole_number_reason(name, column.n_filled, column.n_distinct) if is_whole else None
    return text_reason(column.n_filled, column.n_distinct)


def _no_features_error(reader: Reader) -> DataError:
    return DataError(
        f"{reader.label} leaves no column beside the target. "
        "A model needs a feature too. If columns ran together, give `delimiter`."
    )

"""Class labels and row weights, checked and paired with their table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bnens._basics.arguments import counted, listing
from bnens._basics.labels import Label, as_column, factorize, label_array, plain, sorted_labels
from bnens._basics.limits import MAX_CLASSES
from bnens._basics.types import ColumnLike, TableLike
from bnens._core.data.copies import Copies, find_copies, join_groups, weights_exceed_chance
from bnens._core.data.distinct import first_rows
from bnens._core.data.encoding import take_groups
from bnens._core.data.table import Table
from bnens._core.data.weights import Weighting
from bnens.exceptions import DataError, ParameterError

UNLABELED = -1
_LARGEST_WEIGHT = 1e100


@dataclass(frozen=True)
class LabeledTable:
    """A table with its classes, weights and groups.

    Attributes
    ----------
    labels : (n_rows,), which index `classes`
    weights : (n_rows,), the user's own
    groups : (n_rows,), an integer for each of the user's groups
    copies, are_importances : what `screened` found, if `is_screened`. A part of the table keeps the whole's findings
    is_prepared : whether it has been through `prepare`
    coverage : (n_classes,), if the rows are a sample of a streamed table: the proportion of each class that they are
    """

    table: Table
    labels: np.ndarray
    weights: np.ndarray
    classes: tuple[Label, ...]
    target: str
    groups: np.ndarray | None = None
    copies: Copies | None = None
    are_importances: bool = False
    is_screened: bool = False
    is_prepared: bool = False
    coverage: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike = None,
        *,
        classes: Sequence[Label] | None = None,
        unlabeled: bool = False,
        groups: ColumnLike = None,
    ) -> "LabeledTable":
        """Rows of weight zero are left out, with any class that only they have."""
        table = replace(Table.of(X), partly_absent=frozenset())  # in training, a key that a row lacks is missing
        if y is None:
            raise DataError("A classifier requires y to be passed, but the target y is None.")
        codes, found = factorize(as_column(y, "y"))
        if len(codes) != table.n_rows:
            raise DataError(f"X has {table.n_rows:,} rows but y has {len(codes):,}. They must match.")
        weights = check_weights(sample_weight, table.n_rows)
        target, kept = _target_name(y, table.names), weights > 0
        absent = np.flatnonzero((codes < 0) & kept)
        if absent.size and not unlabeled:
            raise DataError(
                f"The target {target!r} is missing (NaN) in {absent.size:,} rows, first at position "
                f"{absent[0]}. Drop those rows. Only fitting a SemiSupervisedClassifier can use them."
            )
        occurring = found
        if not kept.all():
            occurs = np.bincount(codes[kept] + 1, minlength=len(found) + 1)[1:] > 0  # a missing label's code is -1
            occurring = [label for label, used in zip(found, occurs, strict=True) if used]
        known = check_classes(occurring, target) if classes is None else tuple(classes)
        positions = {label: position for position, label in enumerate(known)}
        unknown = [plain(label) for label in occurring if plain(label) not in positions]
        if unknown:
            raise DataError(
                f"The target {target!r} has the labels {listing(unknown)}, which are not among the classes "
                f"{listing(known)}. Name every class from the start."
            )
        # A label that only rows of weight zero have may go anywhere, as those rows are dropped.
        position_of_code = [positions.get(plain(label), 0) for label in found]
        labels = np.array([*position_of_code, UNLABELED], dtype=np.int32).take(codes)
        roles: dict[str, Any] = {"group": groups, "weight": sample_weight}
        if named := {role: own.name for role, own in roles.items() if isinstance(getattr(own, "name", None), str)}:
            table = replace(table, spellings=replace(table.spellings, **named))
        labeled = cls(table, labels, weights, known, target, check_groups(groups, kept))
        return labeled if kept.all() else labeled.take(np.flatnonzero(kept))

    def weighting(self, kind: str) -> Weighting | None:
        """What the weights mean, for the user's `weight_kind`."""
        weighting = Weighting.of(kind, self.labels, self.weights, len(self.classes))
        if weighting is not None and kind == "auto" and self.screened(kind).are_importances:
            return Weighting("importance", weighting.summary)
        return weighting

    def screened(self, kind: str) -> Self:
        """The table with its repeats tested against chance. A stated frequency is exactly the repeated rows."""
        return self if self.is_screened or kind == "frequency" else self._screened

    @cached_property
    def _screened(self) -> Self:
        copies = find_copies(self.table, self.labels, self.groups, self.coverage)
        weighting = Weighting.of("auto", self.labels, self.weights, len(self.classes))
        are_importances = False
        if weighting is not None and weighting.are_frequencies:
            are_importances = (copies is not None and copies.are_many) or weights_exceed_chance(
                self.table, self.labels, self.weights, self.coverage
            )
            copies = copies if are_importances else None
        return replace(self, copies=copies, are_importances=are_importances, is_screened=True)

    def merged(self, kind: str) -> Self:
        """With one row for each observation, which has the sum of its copies' weights as an importance.

        A few copies stay as they are, so that counts are those of any other program.
        """
        screened = self.screened(kind)
        if screened.copies is None or not screened.copies.are_many:
            return screened
        ids = pd.factorize(screened.copies.ids)[0]
        joined = replace(screened, groups=None if self.groups is None else screened.fold_groups(kind), copies=None)
        return replace(joined.take(first_rows(ids)), weights=np.bincount(ids, self.weights), are_importances=True)

    def fold_groups(self, kind: str) -> np.ndarray | None:
        """(n_rows,): an integer that the rows which must share a fold have in common. None if there are none such."""
        copies = self.screened(kind).copies
        return join_groups(self.groups, None if copies is None else copies.ids)

    def labels_for_fit(self) -> np.ndarray:
        """The user's own labels again, with None for an unlabeled row."""
        if (self.labels == UNLABELED).any():
            return np.array([*self.classes, None])[self.labels]
        return label_array(self.classes)[self.labels]

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions."""
        labels, weights, groups = self.labels[rows], self.weights[rows], take_groups(self.groups, rows)
        copies = self.copies and replace(self.copies, ids=self.copies.ids[rows])
        return replace(self, table=self.table.take(rows), labels=labels, weights=weights, groups=groups, copies=copies)


def check_classes(labels: Sequence[Any], target: str) -> tuple[Label, ...]:
    """The distinct labels, sorted, if they can be the classes of a classifier."""
    for label in labels:
        if isinstance(label, complex | np.complexfloating):
            raise DataError(f"Complex data not supported: the target {target!r} holds {label}.")
        if not isinstance(label, str | int | float | np.number | np.bool_):
            raise DataError(
                f"Unknown label type: the target {target!r} holds {label!r}. Labels are text, whole numbers "
                "or booleans; convert others with y.astype(str)."
            )
        if isinstance(label, float | np.floating) and not float(label).is_integer():
            raise DataError(
                f"Unknown label type: the target {target!r} is continuous (it holds {label}). "
                "Choose a column of classes, or bin this one first."
            )
    classes = tuple(sorted_labels({plain(label) for label in labels}))
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no labels"
        raise DataError(f"The target {target!r} has {found}. A classifier needs two classes or more.")
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"The target {target!r} has {len(classes):,} classes, past the limit of {MAX_CLASSES:,}. "
            "Choose a column of classes, or merge the rare ones."
        )
    return classes


def check_weights(sample_weight: ColumnLike, n_rows: int) -> np.ndarray:
    """The weights as floats (n_rows,); ones if there are none."""
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weights = np.array(np.asarray(sample_weight), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold numbers: {error}.") from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise DataError(f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows. They must match.")
    if (bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))).size:
        raise DataError(
            f"sample_weight is {weights[bad[0]]} at position {bad[0]}. Weights must be finite and not negative."
        )
    if weights.max() > _LARGEST_WEIGHT:
        raise DataError(f"sample_weight reaches {weights.max():g}, too large to square. Divide it by its mean.")
    if not weights.any():
        raise DataError("Every sample weight is zero. At least one must be positive.")
    return weights


def check_groups(groups: ColumnLike, is_kept: np.ndarray) -> np.ndarray | None:
    """A number from 0 for each row's group. Only a row that is not kept may lack one."""
    if groups is None:
        return None
    if isinstance(groups, str):
        raise ParameterError(f"`groups` takes a value for each row, not a name. Give X.pop({groups!r}).")
    codes, _ = factorize(as_column(groups, "groups"))
    if len(codes) != len(is_kept):
        raise DataError(f"X has {len(is_kept):,} rows but `groups` has {len(codes):,}. They must match.")
    if (absent := np.flatnonzero((codes < 0) & is_kept)).size:
        raise DataError(
            f"`groups` is missing in {counted(absent.size, 'row')}, first at position {absent[0]}. "
            "Fill it in, or drop those rows."
        )
    return codes


def _target_name(y: ColumnLike, features: Sequence[str]) -> str:
    """The name that y carries, or "class"; never a feature's name."""
    given = getattr(y, "name", None)
    name = "class" if given is None or given == "" else str(given)
    while name in features:
        name += "_"
    return name


def declared_classes(classes: ColumnLike) -> tuple[Label, ...] | None:
    """The argument `classes`, checked."""
    if classes is None:
        return None
    return check_classes(list(as_column(classes, "classes")), "classes")

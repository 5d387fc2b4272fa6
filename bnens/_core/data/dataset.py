"""`Dataset`: the rows of a table with their labels, weights, groups and times, checked once and kept together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bnens._basics.arguments import ColumnLike, TableLike, counted, listing
from bnens._basics.labels import (
    Label,
    as_column,
    factorize,
    label_array,
    order_of,
    plain,
    shown_classes,
    sorted_labels,
    with_order,
)
from bnens._basics.limits import MAX_CLASSES
from bnens._core.data.copies import Copies, find_copies, first_rows, join_groups, weights_exceed_chance
from bnens._core.data.encoding import take_groups
from bnens._core.data.table import Table, as_frame
from bnens._core.data.weights import Weighting
from bnens.exceptions import DataError, ParameterError

UNLABELED = -1
_LARGEST_WEIGHT = 1e100

# scikit-learn's mark for an unlabeled row. An array that mixes -1 with text turns it into text too.
_MARKS = (-1, "-1")


class Source(NamedTuple):
    """The rows as the user gave them. Evaluation needs them for other libraries' models, and to name rows.

    Attributes
    ----------
    X : a pandas frame, an array or a CSR matrix
    positions : (n_rows,), each row's position in the table that was given
    n_given : the number of rows in that table, those of weight zero included
    """

    X: Any
    positions: np.ndarray
    n_given: int


@dataclass(frozen=True)
class Dataset:
    """A table with its labels, weights, groups and times. Every row has a weight above zero.

    `Batch` is its encoded form. A method's argument `kind` is the user's `weight_kind`.

    Attributes
    ----------
    labels : (n_rows,), positions in `classes`, or `UNLABELED`
    weights : (n_rows,), the user's own
    target : the name of the class variable
    groups : (n_rows,), an integer for each of the user's groups
    copies, are_importances : what `screened` found, if `is_screened`. A part of the table keeps the whole's findings
    is_prepared : whether it has been through `prepare`
    coverage : (n_classes,), if the rows are a sample of a streamed table: the proportion of each class that they are
    times : (n_rows,), integers in the order of the rows' times
    source : set by `with_source`. A fit needs none
    class_order : the classes from low to high, if the labels were ordered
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
    times: np.ndarray | None = None
    source: Source | None = None
    class_order: tuple[Label, ...] = ()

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
    ) -> "Dataset":
        """Rows of weight zero are left out, with any class that only they have."""
        table = replace(Table.of(X), partly_absent=frozenset())  # in training, a key that a row lacks is missing
        if y is None:
            raise DataError("A classifier requires y to be passed, but the target y is None.")
        column = as_column(y, "y")
        codes, found = factorize(column)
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
        # A saved model remembers which columns held its groups and its weights.
        roles: dict[str, Any] = {"group": groups, "weight": sample_weight}
        if named := {role: own.name for role, own in roles.items() if isinstance(getattr(own, "name", None), str)}:
            table = replace(table, spellings=replace(table.spellings, **named))
        group_codes = None if groups is None else factorize(_checked_column("groups", groups, kept))[0]
        order = order_of(column)
        order = shown_classes(known, order) if order else ()
        data = cls(table, labels, weights, known, target, group_codes, class_order=order)
        return data if kept.all() else data.take(np.flatnonzero(kept))

    def with_source(self, X: TableLike, sample_weight: ColumnLike, times: ColumnLike = None) -> Self:
        """With the `X` from which it was read under `sample_weight`, and with the time of each row of that."""
        X = X.tocsr() if sparse.issparse(X) else as_frame(X)  # a form from which `take_rows` can pick
        if not sparse.issparse(X) and not isinstance(X, pd.DataFrame):
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asanyarray(X)
        is_kept = check_weights(sample_weight, X.shape[0]) > 0
        positions = np.flatnonzero(is_kept)
        source = Source(X if is_kept.all() else take_rows(X, positions), positions, len(is_kept))
        return replace(self, source=source, times=None if times is None else _time_ranks(times, is_kept))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def given(self) -> Source:
        assert self.source is not None, "This dataset was read without its source."
        return self.source

    @property
    def X(self) -> Any:
        """The rows in the user's own kind of table."""
        return self.given.X

    @cached_property
    def y(self) -> pd.Series:
        """The user's own labels, by the rows' positions in the table that was given."""
        return pd.Series(with_order(self.labels_for_fit(), self.class_order), self.given.positions, name=self.target)

    @property
    def sample_weight(self) -> np.ndarray | None:
        """The weights, or None if they are all one."""
        return None if (self.weights == 1).all() else self.weights

    @property
    def is_labeled(self) -> np.ndarray:
        return self.labels != UNLABELED

    def labels_for_fit(self) -> np.ndarray:
        """The user's own labels again, with None for an unlabeled row."""
        if not self.is_labeled.all():
            return np.array([*self.classes, None])[self.labels]
        return label_array(self.classes)[self.labels]

    def mean(self, values: Any) -> float:
        """The weighted mean of one value for each row."""
        return float(np.average(values, weights=self.weights))

    def take(self, rows: np.ndarray | slice, weights: np.ndarray | None = None) -> Self:
        """The rows at these positions, with any `weights` in the place of their own."""
        source = self.source
        return replace(
            self,
            table=self.table.take(rows),
            labels=self.labels[rows],
            weights=self.weights[rows] if weights is None else weights,
            groups=take_groups(self.groups, rows),
            copies=self.copies and replace(self.copies, ids=self.copies.ids[rows]),
            times=None if self.times is None else self.times[rows],
            source=source and Source(take_rows(source.X, rows), source.positions[rows], source.n_given),
        )

    def with_features(self, X: Any) -> Self:
        """The same rows with the columns of `X`."""
        return replace(self, table=Table.of(X), source=self.given._replace(X=X))

    # What repeated rows and weights mean

    def weighting(self, kind: str) -> Weighting | None:
        """What the weights mean, for the user's `weight_kind`."""
        weighting = Weighting.of(kind, self.labels, self.weights, len(self.classes))
        if weighting is not None and kind == "auto" and self.screened(kind).are_importances:
            return Weighting("importance", weighting.summary)
        return weighting

    def has_frequencies(self, kind: str) -> bool:
        """Whether there are weights, and each counts observations."""
        weighting = self.weighting(kind)
        return weighting is not None and weighting.are_frequencies

    def screened(self, kind: str) -> Self:
        """The table with its repeats tested against chance. A stated frequency is exactly the repeated rows."""
        return self if self.is_screened or kind == "frequency" else self._screened

    @cached_property
    def _screened(self) -> Self:
        table = self.table.narrow_if_sparse()
        copies = find_copies(table, self.labels, self.groups, self.coverage)
        weighting = Weighting.of("auto", self.labels, self.weights, len(self.classes))
        are_importances = False
        if weighting is not None and weighting.are_frequencies:
            are_importances = (copies is not None and copies.are_many) or weights_exceed_chance(
                table, self.labels, self.weights, self.coverage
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
        return replace(joined.take(first_rows(ids), np.bincount(ids, self.weights)), are_importances=True)

    def fold_groups(self, kind: str) -> np.ndarray | None:
        """(n_rows,): an integer that the rows which must share a fold have in common. None if there are none such."""
        copies = self.screened(kind).copies
        return join_groups(self.groups, None if copies is None else copies.ids)


def take_rows(X: Any, rows: np.ndarray | slice) -> Any:
    """Some rows of a `Source`'s table."""
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


# Checking the arguments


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


def declared_classes(classes: ColumnLike) -> tuple[Label, ...] | None:
    """The argument `classes`, checked."""
    if classes is None:
        return None
    return check_classes(list(as_column(classes, "classes")), "classes")


def without_minus_one(y: ColumnLike, classes: Sequence[Label] | None = None) -> ColumnLike:
    """The labels of a semi-supervised model, with a missing value wherever -1 marks an unlabeled row.

    -1 is a class if it is one of only two labels, or if None or NaN marks the unlabeled rows. Where the `classes`
    are known already, they decide.
    """
    if y is None:
        return y
    codes, found = factorize(as_column(y, "y"))
    marks = [code for code, label in enumerate(found) if plain(label) in _MARKS]
    if classes is None:
        is_a_class = len(found) - len(marks) < 2 or bool((codes < 0).any())
    else:
        is_a_class = any(label in _MARKS for label in classes)
    if is_a_class or not marks:
        return y
    labels = pd.Series([None if code in marks else label for code, label in enumerate(found)] + [None], dtype=object)
    return pd.Series(labels.to_numpy()[codes], name=getattr(y, "name", None), dtype=object)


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


def _time_ranks(times: ColumnLike, is_kept: np.ndarray) -> np.ndarray:
    """The rank from 0 of each kept row's time. Equal times have the same rank."""
    values = pd.Series(_checked_column("times", times, is_kept)[is_kept]).infer_objects()
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.codes if values.cat.ordered else values.astype(object).infer_objects()
    if pd.api.types.infer_dtype(values) in ("string", "bytes", "mixed", "mixed-integer"):
        raise DataError(
            f"`times` holds text, such as {values.iloc[0]!r}, whose order in time is not known. Give numbers, dates "
            "(pandas.to_datetime makes them) or an ordered Categorical."
        )
    return pd.factorize(values, sort=True)[0]


def _checked_column(argument: str, values: ColumnLike, is_kept: np.ndarray) -> Any:
    """A value for each row. Only a row that is not kept may lack one."""
    if isinstance(values, str):
        raise ParameterError(f"`{argument}` takes a value for each row, not a name. Give X.pop({values!r}).")
    column = as_column(values, argument)
    if len(column) != len(is_kept):
        raise DataError(f"X has {len(is_kept):,} rows but `{argument}` has {len(column):,}. They must match.")
    if (absent := np.flatnonzero(np.asarray(pd.isna(column)) & is_kept)).size:
        raise DataError(
            f"`{argument}` is missing in {counted(absent.size, 'row')}, first at position {absent[0]}. "
            "Fill it in, or drop those rows."
        )
    return column


def _target_name(y: ColumnLike, features: Sequence[str]) -> str:
    """The name that y carries, or "class"; never a feature's name."""
    given = getattr(y, "name", None)
    name = "class" if given is None or given == "" else str(given)
    while name in features:
        name += "_"
    return name

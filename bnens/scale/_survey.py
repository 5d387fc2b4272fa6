"""The pass that finds a schema: levels, classes and the weights' sums from every row, and cuts from a sample."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from bnens._basics.arguments import listing
from bnens._basics.labels import Label, factorize, plain
from bnens._basics.limits import MAX_CLASSES, MAX_LEVELS
from bnens._core.data.calendar_support import with_calendar
from bnens._core.data.columns import Column, all_levels, are_set_aside, check_levels, is_numeric
from bnens._core.data.dataset import Dataset, check_classes
from bnens._core.data.learning import SchemaOptions, checked_column, declared_categorical, learn_columns
from bnens._core.data.sampling import class_quota, rank_in_group
from bnens._core.data.schema import Schema
from bnens._core.data.table import Table
from bnens._core.data.weak_cuts import with_codes_and_weak_cuts
from bnens._core.data.weights import Weighting, WeightSummary
from bnens.exceptions import DataError
from bnens.io._reader import add_parts, join_frames, join_levels

_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_ROWS = 200_000, 20_000_000, 2_000
_FEW_CATEGORIES = 256


@dataclass(frozen=True)
class Roles:
    """The columns of a training frame that are no features.

    `words` are the columns of text that come as Categoricals only for speed. Their categories declare no levels.
    """

    target: str
    weight: str | None
    group: str | None = None
    words: frozenset[str] = frozenset()

    def counted(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows whose weight is not zero. The others give no level and no class."""
        if self.weight is None or frame[self.weight].all():
            return frame
        return frame[frame[self.weight] > 0]

    def features(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.drop(columns=[name for name in (self.target, self.weight, self.group) if name is not None])

    def labeled(self, frame: pd.DataFrame, classes: tuple[Label, ...]) -> Dataset:
        weights = None if self.weight is None else frame[self.weight]
        groups = None if self.group is None else frame[self.group]
        labeled = Dataset.of(self.features(frame), frame[self.target], weights, classes=classes, groups=groups)
        if groups is None:
            return labeled
        # A hash of its name, so that a group has the same integer in every part.
        codes, names = factorize(groups)
        hashes = pd.util.hash_array(np.array([str(plain(name)) for name in names], dtype=object))
        return replace(labeled, groups=hashes.view(np.int64)[codes])


def sample_size(n_columns: int) -> int:
    """The number of rows to hold in memory, which is lower for a wide table."""
    return max(_LEAST_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // n_columns))


@dataclass(frozen=True)
class RowSample:
    """A sample of about `size` rows that is drawn part by part, and keeps rare classes. Samples of parts add.

    Each row draws a lot, a uniform number between 0 and 1. The rows whose lot is below `chance`, which is `size` over
    the number of all rows, form the uniform sample. A class with less than its quota there gets more rows, those with
    the next lowest lots.

    Attributes
    ----------
    uniform : the uniform sample, as a frame for each part
    in_uniform : how many rows of each class it has
    reserve : the rows that top up the rare classes
    lots : (n_reserved,) their lots
    """

    target: str
    size: int
    uniform: tuple[pd.DataFrame, ...]
    in_uniform: Counter[Label]
    reserve: pd.DataFrame
    lots: np.ndarray

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        target: str,
        size: int,
        chance: float,
        seed: tuple[int, ...],
        words: Collection[str] = (),
    ) -> "RowSample":
        """`words` are as in `Roles`."""
        lots = np.random.default_rng(seed).random(len(frame))
        drawn = lots < chance
        labels, classes = factorize(frame[target])
        counts = np.bincount(labels[drawn], minlength=len(classes))
        in_uniform = Counter(dict(zip(map(plain, classes), counts.tolist(), strict=True)))
        kept = _reserved(frame[target], np.where(drawn, np.inf, lots), in_uniform, size)
        uniform = _without_spare_categories(frame.iloc[np.flatnonzero(drawn)], words)
        reserve = frame.iloc[kept]
        if len(reserve):
            reserve = _without_spare_categories(reserve, words)
        return cls(target, size, (uniform,), in_uniform, reserve, lots[kept])

    def __add__(self, other: "RowSample") -> "RowSample":
        in_uniform = self.in_uniform.copy()
        in_uniform.update(other.in_uniform)  # unlike +, this keeps the classes with no row yet
        reserve, lots = join_frames([self.reserve, other.reserve]), np.concatenate([self.lots, other.lots])
        kept = _reserved(reserve[self.target], lots, in_uniform, self.size)
        uniform = self.uniform + other.uniform
        return RowSample(self.target, self.size, uniform, in_uniform, reserve.iloc[kept], lots[kept])

    def to_frame(self) -> tuple[pd.DataFrame, int]:
        """The uniform rows and then the others, and the number of the first."""
        return join_frames([*self.uniform, self.reserve]), self.in_uniform.total()


def _without_spare_categories(rows: pd.DataFrame, words: Collection[str]) -> pd.DataFrame:
    """Some rows of a part, whose `words` would otherwise each keep all the part's categories alive."""
    most = min(_FEW_CATEGORIES, len(rows))
    heavy = [name for name in words if len(rows[name].cat.categories) > most]
    return rows.astype(dict.fromkeys(heavy, object)) if heavy else rows


def _reserved(column: pd.Series, lots: np.ndarray, in_uniform: Counter[Label], size: int) -> np.ndarray:
    """The rows of the lowest finite lots that fill each class's quota."""
    labels, classes = factorize(column)
    quota = class_quota(size, len(in_uniform))
    lacking = np.array([quota - in_uniform[plain(label)] for label in classes], dtype=np.int64)[labels]
    candidates = np.flatnonzero((lacking > 0) & np.isfinite(lots))
    candidates = candidates[np.argsort(lots[candidates])]
    return candidates[rank_in_group(labels[candidates]) < lacking[candidates]]


@dataclass(frozen=True)
class Survey:
    """What one pass learns of some rows. Surveys of different rows add.

    Attributes
    ----------
    classes : the number of rows of each
    levels : of the categorical columns
    measured : the columns that hold a number
    gaps : the columns that have a missing value
    weights : their summary, in the order of `classes`; None if the rows have none
    sample : None if no row has any weight
    overflowing : the columns whose levels passed the limit and were let go, and how many they were by then. Only
        identifiers and free text may be among them
    """

    roles: Roles
    n_rows: int
    classes: Counter[Label]
    levels: dict[str, tuple[Label, ...]]
    measured: frozenset[str]
    gaps: frozenset[str]
    weights: WeightSummary | None
    sample: RowSample | None
    overflowing: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls, frame: pd.DataFrame, key: tuple[int, ...], roles: Roles, options: SchemaOptions, size: int, chance: float
    ) -> "Survey":
        """Each row joins the sample with this `chance`, wherever it stands. `key` seeds this part's draw."""
        n_rows, frame = len(frame), roles.counted(frame)
        if not len(frame):
            return cls(roles, n_rows, Counter(), {}, frozenset(), frozenset(), None, None)
        table = Table.of(roles.features(frame))
        labels, found = factorize(frame[roles.target])
        classes = [plain(label) for label in found]
        if (labels < 0).any():
            roles.labeled(frame, tuple(classes))  # which refuses the missing label
        weights = None
        if roles.weight is not None:
            weights = WeightSummary.of(labels, frame[roles.weight].to_numpy(np.float64), len(classes))
        sample = RowSample.of(frame, roles.target, size, chance, key, roles.words)
        class_rows = Counter(dict(zip(classes, np.bincount(labels).tolist(), strict=True)))
        return cls(roles, n_rows, class_rows, *_survey_columns(table, options, roles.words), weights, sample)

    def __add__(self, other: "Survey") -> "Survey":
        levels = {name: join_levels(own, other.levels.get(name, ())) for name, own in self.levels.items()}
        overflowing = self.overflowing | other.overflowing
        overflowing |= {name: len(found) for name, found in levels.items() if len(found) > MAX_LEVELS}
        classes = self.classes + other.classes
        if len(classes) > MAX_CLASSES:
            check_classes(list(classes), self.roles.target)
        return Survey(
            self.roles,
            self.n_rows + other.n_rows,
            classes,
            other.levels | levels | dict.fromkeys(overflowing, ()),
            self.measured | other.measured,
            self.gaps | other.gaps,
            add_parts(self.weights_of(classes), other.weights_of(classes)),
            add_parts(self.sample, other.sample),
            overflowing,
        )

    def class_rows(self, classes: tuple[Label, ...]) -> np.ndarray:
        return np.array([self.classes[label] for label in classes], dtype=np.float64)

    def weights_of(self, classes: Iterable[Label]) -> WeightSummary | None:
        """`weights` for these classes. One that is absent gets the entry of the unlabeled rows, which is empty."""
        if self.weights is None:
            return None
        positions = {label: position for position, label in enumerate(self.classes)}
        return self.weights.take([*(positions.get(label, -1) for label in classes), -1])

    def sample_table(self) -> tuple[Dataset, int]:
        """The sample, and how many of its first rows are a uniform one."""
        if mixed := [name for name in sorted(self.measured) if self.levels.get(name)]:
            raise DataError(
                f"Column {listing(mixed)} holds numbers in some parts of the table and categories in others. "
                "Store it with one type."
            )
        if self.sample is None:
            raise DataError("Every row's weight is zero. At least one must be positive.")
        classes = check_classes(list(self.classes), self.roles.target)
        frame, n_uniform = self.sample.to_frame()
        empty = [name for name in frame if str(name) in self.measured and not frame[name].count()]
        sample = self.roles.labeled(frame.astype(dict.fromkeys(empty, float)), classes)
        coverage = np.bincount(sample.labels, minlength=len(classes)) / self.class_rows(classes)
        return replace(sample, coverage=coverage), n_uniform

    def schema(
        self, sample: Dataset, weighting: Weighting | None, options: SchemaOptions, n_jobs: int | None
    ) -> Schema:
        """For the columns of the prepared `sample`. `weighting` is that of all the rows."""
        if weighting is not None:
            options = replace(options, weight_kind="frequency" if weighting.are_frequencies else "importance")
        for name, values in zip(sample.table.names, sample.table.columns, strict=True):
            if name in self.levels and name not in sample.table.texts and not are_set_aside(values):
                check_levels(name, self.overflowing.get(name, len(self.levels[name])))
        for column in options.given:
            checked_column(column, np.array(self.levels.get(column.name, ()), dtype=object))

        # Categorical columns get the levels of all the rows, and numeric ones their cuts from the sample.
        levels = {name: own for name, own in self.levels.items() if name not in self.measured}
        automatic = replace(options, categorical_features="auto")  # the declared columns are among `levels`
        learned = learn_columns(sample.table, sample.labels, sample.weights, automatic, n_jobs, sample.groups, levels)
        with_gaps = [column if column in options.given else self._with_gaps(column, options) for column in learned]
        columns = with_calendar(with_codes_and_weak_cuts(with_gaps, sample, options), sample, options)
        return Schema(
            columns, sample.classes, sample.target, sample.table.naming, sample.table.spellings, sample.class_order
        )

    def _with_gaps(self, column: Column, options: SchemaOptions) -> Column:
        """The column, with a level for missing values if it needs one. The sample alone may show no gap."""
        wanted = options.missing_level and column.name in self.gaps and column.is_discrete
        return replace(column, missing_level=wanted or (column.kind == "categorical" and not column.levels))


def _survey_columns(
    table: Table, options: SchemaOptions, words: frozenset[str]
) -> tuple[dict[str, tuple[Label, ...]], frozenset[str], frozenset[str]]:
    """A part's levels, its numeric columns, and its columns with gaps. An empty column says nothing of its kind."""
    declared = declared_categorical(options.categorical_features, table)
    options.number_rules(table.names, table.naming)  # refuses an unknown column before the whole pass is made
    texts = options.text_choice(table).named | (table.texts - declared)
    levels, measured, gaps = {}, set(), set()
    for name, values in zip(table.names, table.columns, strict=True):
        if name in texts:
            continue
        n_missing = np.count_nonzero(pd.isna(values))
        if n_missing:
            gaps.add(name)
        if name in words:
            used = pa.array(values.codes).unique().to_numpy()
            levels[name] = all_levels(values.categories.to_numpy()[used[used >= 0]])
        elif name in declared and isinstance(values, np.ndarray) and values.dtype.kind in "iu":
            levels[name] = all_levels(pa.array(values).unique().to_numpy())  # quicker than pandas
        elif name in declared or isinstance(values, pd.Categorical):
            levels[name] = all_levels(values)
        elif n_missing < len(values) and is_numeric(name, values):
            measured.add(name)
        elif n_missing < len(values):
            levels[name] = all_levels(values)
    return levels, frozenset(measured), frozenset(gaps)

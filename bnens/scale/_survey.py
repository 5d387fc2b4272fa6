"""The pass that finds a schema: levels and classes from every row, and cuts from a uniform sample."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bnens._arguments import listing
from bnens._core.columns import Column, check_levels, is_numeric
from bnens._core.schema import Reading, Schema, declared_categorical, learn_columns
from bnens._core.table import Table
from bnens._core.targets import LabeledTable, check_classes
from bnens._labels import Label, factorize, plain
from bnens._limits import MAX_CLASSES
from bnens.exceptions import DataError
from bnens.io._reader import join_frames, join_levels

_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_ROWS = 200_000, 20_000_000, 2_000


def sample_size(n_columns: int) -> int:
    return max(_LEAST_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // n_columns))


def counted_rows(frame: pd.DataFrame, weight: str | None) -> pd.DataFrame:
    """The rows whose weight is not zero. The others give no level and no class."""
    if weight is None or frame[weight].all():
        return frame
    return frame[frame[weight] > 0]


def split_frame(
    frame: pd.DataFrame, target: str, weight: str | None
) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    """The features, the labels, and the weights or None."""
    if weight is None:
        return frame.drop(columns=target), frame[target], None
    return frame.drop(columns=[target, weight]), frame[target], frame[weight].to_numpy()


@dataclass(frozen=True)
class Survey:
    """`levels` has the categorical columns, `measured` those that hold a number, and `gaps` those with a gap."""

    target: str
    n_rows: int
    classes: frozenset[Label]
    levels: dict[str, tuple[Label, ...]]
    measured: frozenset[str]
    gaps: frozenset[str]
    samples: tuple[pd.DataFrame, ...]
    weight: str | None = None

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        key: tuple[int, ...],
        target: str,
        reading: Reading,
        share: float,
        weight: str | None = None,
    ) -> "Survey":
        """Each row joins the sample with the chance `share`, wherever it stands. `key` seeds this part's draw."""
        n_rows, frame = len(frame), counted_rows(frame, weight)
        if not len(frame):
            return cls(target, n_rows, frozenset(), {}, frozenset(), frozenset(), (), weight)
        table = Table.of(split_frame(frame, target, weight)[0])
        declared = declared_categorical(reading.categorical_features, table)
        cells = dict(zip(table.names, table.columns, strict=True))
        absent = {name: int(pd.isna(values).sum()) for name, values in cells.items()}
        filled = [name for name in cells if absent[name] < len(frame)]
        measured = frozenset(name for name in filled if name not in declared and is_numeric(name, cells[name]))
        known = declared | {name for name in cells if isinstance(cells[name], pd.Categorical)} | set(filled)
        discrete = table.select([name for name in cells if name in known and name not in measured])
        every = replace(reading, categorical_features="all")
        levels = {column.name: column.levels for column in learn_columns(discrete, np.empty(0), np.empty(0), every)}
        classes = frozenset(map(plain, factorize(frame[target])[1]))
        sample = frame[np.random.default_rng(key).random(len(frame)) < share]
        return cls(target, n_rows, classes, levels, measured, frozenset(filter(absent.get, cells)), (sample,), weight)

    def __add__(self, other: "Survey") -> "Survey":
        levels = {name: join_levels(own, other.levels.get(name, ())) for name, own in self.levels.items()}
        for name, found in levels.items():
            check_levels(name, len(found))
        if len(classes := self.classes | other.classes) > MAX_CLASSES:
            check_classes(list(classes), self.target)
        sets = self.measured | other.measured, self.gaps | other.gaps
        n_rows, samples = self.n_rows + other.n_rows, self.samples + other.samples
        return Survey(self.target, n_rows, classes, other.levels | levels, *sets, samples, self.weight)

    def conclude(self, reading: Reading, n_jobs: int | None) -> tuple[Schema, LabeledTable]:
        """The schema, and the sample."""
        if mixed := [name for name in sorted(self.measured) if self.levels.get(name)]:
            raise DataError(
                f"Column {listing(mixed)} holds numbers in some parts of the table and categories in others. "
                "Store it with one type."
            )
        if not self.samples:
            raise DataError(f"Every weight in {self.weight!r} is zero. At least one must be positive.")
        classes, frame = check_classes(list(self.classes), self.target), join_frames(self.samples)
        frame = frame.astype({name: float for name in frame if str(name) in self.measured and not frame[name].count()})
        sample = LabeledTable.of(*split_frame(frame, self.target, self.weight), classes=classes)
        rest = sample.table.select(
            [name for name in sample.table.names if name in self.measured or name not in self.levels]
        )
        learned = learn_columns(
            rest, sample.labels, sample.weights, replace(reading, categorical_features="auto"), n_jobs
        )
        found = {name: Column(name, "categorical", levels) for name, levels in self.levels.items()}
        found |= {column.name: column for column in learned}
        columns = tuple(self._with_gaps(found[name], reading) for name in sample.table.names)
        return Schema(columns, classes, sample.target, sample.table.naming, sample.table.spellings), sample

    def _with_gaps(self, column: Column, reading: Reading) -> Column:
        wanted = reading.missing_level and column.name in self.gaps and column.kind != "gaussian"
        return replace(column, missing_level=wanted or (column.kind == "categorical" and not column.levels))

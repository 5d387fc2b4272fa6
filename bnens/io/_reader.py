"""The one reader, for whole files and streamed ones: a pass that profiles the columns, then a plan for each."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol, TypeVar

import pandas as pd

from bnens._basics.arguments import listing, suggestion
from bnens._basics.labels import sorted_labels
from bnens._basics.limits import MAX_FRAME_CELLS
from bnens._basics.progress import track
from bnens._core.data.schema import Schema
from bnens._core.data.threads import map_threads
from bnens.exceptions import DataError, ParameterError, ReadingWarning
from bnens.io._options import Options
from bnens.io._paths import Paths, match_names, open_sources
from bnens.io._plans import Plan, infer_plan, schema_plan
from bnens.io._profile import Profile
from bnens.io._source import Chunk, Source
from bnens.io._spellings import Kind

Total = TypeVar("Total")
_MOST_NOTICES = 30


class Summing(Protocol):
    def __call__(self, sources: Sequence[Source], function: Callable[[Chunk], Total], description: str) -> Total | None:
        """The sum of `function` over every chunk, in order; None if there is no chunk."""


@dataclass
class LocalSums:
    """One thread reads, and `n_jobs` work. From the second pass on, the progress bar knows its length."""

    n_jobs: int | None = None
    n_chunks: int | None = None

    def __call__(self, sources: Sequence[Source], function: Callable[[Chunk], Total], description: str) -> Total | None:
        total, count = None, 0
        for part in track(map_threads(function, _chunks(sources), self.n_jobs), description, self.n_chunks):
            total, count = add_parts(total, part), count + 1
        self.n_chunks = count
        return total


def add_parts(first: Any, second: Any) -> Any:
    """None is the part that has no rows."""
    return second if first is None else first if second is None else first + second


def _chunks(sources: Sequence[Source]) -> Iterator[Chunk]:
    return (chunk for source in sources for piece in source.pieces() for chunk in piece.chunks())


@dataclass(frozen=True)
class Reader:
    """Open sources, with what a first pass found in them. `weight` is the column of row weights, if there is one."""

    sources: Sequence[Source]
    options: Options
    profile: Profile
    weight: str | None = None

    @property
    def names(self) -> Sequence[str]:
        return self.sources[0].names

    @property
    def label(self) -> str:
        return self.sources[0].label + (f" and {len(self.sources) - 1:,} more" if len(self.sources) > 1 else "")

    def infer(self, wanted: Sequence[str], weight: str | None = None) -> Plan:
        return infer_plan(self.sources[0], self.profile, self.options, wanted, weight)

    def chunks(self, description: str = "Reading") -> Iterable[Chunk]:
        return track(_chunks(self.sources), description, self.profile.n_chunks)

    def whole(self, read: Callable[[Chunk], pd.DataFrame]) -> pd.DataFrame:
        if (cells := self.profile.n_rows * len(self.names)) > MAX_FRAME_CELLS:
            raise DataError(
                f"{self.label} has {cells:,} cells, past the limit of {MAX_FRAME_CELLS:,} for a table in memory. "
                "Use a sample of its rows; or bnens fit, bnens predict or iter_table, which stream."
            )
        return join_frames(list(map(read, self.chunks())))

    def spare_columns(self) -> dict[str, str]:
        """Columns with no name that are empty or a saved index, and what to say of each."""
        spare = {}
        for position, name in enumerate(self.names):
            column = self.profile.columns.get(name)
            if column is None or not (name in self.sources[0].nameless or name.startswith("Unnamed: ")):
                continue
            if not column.distinct:
                spare[name] = ""
            elif position == len(spare) and column.filled in (column.distinct, column.count(Kind.WHOLE)):
                spare[name] = f"Dropped column {position + 1} of {self.label}: it has no name, like a saved index."
        return {name: why for name, why in spare.items() if name not in self.options.categorical + self.options.numeric}

    def plans_for(self, schema: Schema, weight: str | None = None) -> Callable[[Chunk], pd.DataFrame]:
        """How a fitted model reads each source, whose other columns and format may differ."""
        plans = [schema_plan(source, self.profile, self.options, schema, weight) for source in self.sources]
        notify(notice for plan in plans for notice in plan.notices)
        return lambda chunk: plans[chunk.source.position](chunk)


@contextmanager
def open_reader(
    paths: Paths,
    given: Mapping[str, Any],
    schema: Schema | None = None,
    total: Summing | None = None,
    weight: str | None = None,
) -> Iterator[Reader]:
    options, only = Options.of(given), None
    if schema is not None:
        if not isinstance(schema, Schema):
            raise ParameterError(f"schema must be a fitted model's schema_, not a {type(schema).__name__}.")
        options = replace(options, missing=options.missing + schema.spellings.missing)
        only = {column.name for column in schema.columns if column.kind != "categorical"}
    expected = () if schema is None or schema.naming == "positions" else (*schema.features, schema.target)
    with open_sources(paths, options, expected) as sources:
        notify(notice for source in sources for notice in source.notices)
        for source in sources if expected else ():
            _check_features(source, expected[:-1])
        declared = {
            key: find_columns(f"--{key}", getattr(options, key), sources[0]) for key in ("categorical", "numeric")
        }
        options = replace(options, categorical=declared["categorical"], numeric=declared["numeric"])
        weight = sources[0].weight if weight is None else find_columns("--weight", [str(weight)], sources[0])[0]
        if only is not None and weight is not None:
            only.add(weight)
        profile = (total or LocalSums())(sources, partial(Profile.of, options=options, only=only), "Checking the rows")
        if profile is None or not profile.n_rows:
            raise DataError(f"{sources[0].label} has a header but no rows.")
        yield Reader(sources, options, profile, weight)


def find_columns(option: str, names: Sequence[str], source: Source) -> tuple[str, ...]:
    """The columns that an option names, case and spaces aside."""
    near = match_names(names, source.names)
    for name in names:
        if name not in source.names and name not in near:
            raise DataError(f"{option} names {name!r}, which is not a column. {suggestion(name, source.names)}")
    notify(f"Took {name!r} to mean the column {column!r}." for name, column in near.items())
    return tuple(near.get(name, name) for name in names)


def _check_features(source: Source, features: Sequence[str]) -> None:
    present = set(source.names)
    if absent := [name for name in features if name not in present]:
        spare = present - set(features)
        hint = suggestion(absent[0], spare) if spare else ""
        raise DataError(
            f"{source.label} has no column {listing(absent)}, which the model was fitted on. "
            + (f"{hint} Rename it, or add" if hint.startswith("Did") else "Add")
            + " the column, with empty cells if its values are unknown."
        )


def notify(notices: Iterable[str]) -> None:
    distinct = [notice for notice in dict.fromkeys(notices) if notice]
    if len(distinct) > _MOST_NOTICES:
        distinct[_MOST_NOTICES:] = [f"There are {len(distinct) - _MOST_NOTICES:,} more notices like these."]
    for notice in distinct:
        warnings.warn(notice, ReadingWarning, stacklevel=4)


def join_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Categories keep their order if it is the same everywhere, and are otherwise sorted."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    kinds = {}
    for name in frames[0].columns if len(frames) > 1 else ():
        own = [frame[name].dtype for frame in frames if name in frame]
        if all(isinstance(kind, pd.CategoricalDtype) for kind in own):
            levels = reduce(join_levels, (tuple(kind.categories) for kind in own))
            kinds[name] = pd.CategoricalDtype(list(levels))
    joined = pd.concat([frame.astype({k: v for k, v in kinds.items() if k in frame}) for frame in frames])
    joined.attrs = frames[0].attrs
    return joined.reset_index(drop=True)


def join_levels(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return first or second if first == second or not (first and second) else tuple(sorted_labels({*first, *second}))

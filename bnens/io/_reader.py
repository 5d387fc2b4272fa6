"""The one reader, for whole files and streamed ones.

`open_reader` makes a first pass, which adds up a `Profile` of what each column's cells look like. From that, or from a
model's schema, comes a `Plan` with a rule for each column. Later passes call the plan on each chunk to get a frame.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, TypeVar

import pandas as pd

from bnens._basics.arguments import listing, suggestion
from bnens._basics.hooks import track
from bnens._basics.labels import sorted_labels
from bnens._basics.limits import MAX_FRAME_CELLS
from bnens._core.data.schema import Schema, input_schema
from bnens._core.data.threads import map_threads
from bnens.exceptions import DataError, ParameterError
from bnens.io._columns.cells import Kind
from bnens.io._columns.inferred import infer_plan
from bnens.io._columns.plans import Plan, numeric_features, schema_plan, with_training_options
from bnens.io._columns.profile import Profile, find_totals_rows, totals_evidence
from bnens.io._options import Options, notify
from bnens.io._sources.opening import match_names, open_sources
from bnens.io._sources.paths import Paths
from bnens.io._sources.source import Chunk, ChunkStore, Source

Total = TypeVar("Total")


# (sources, function, description): the sum of the function over every chunk, in order; None if there is no chunk.
Summing = Callable[[Sequence[Source], Callable[[Chunk], Any], str], Any]


@dataclass
class LocalSums:
    """Sums in this process: one thread reads, and `n_jobs` work.

    The first pass fills the `store`, and tells the progress bar of later ones `n_chunks`.
    """

    store: ChunkStore
    n_jobs: int | None = None
    n_chunks: int | None = None

    def __call__(self, sources: Sequence[Source], function: Callable[[Chunk], Total], description: str) -> Total | None:
        is_first_pass = self.n_chunks is None
        total = None
        n_chunks = 0
        parts = map_threads(lambda chunk: (chunk, function(chunk)), self.store.chunks(sources), self.n_jobs)
        for chunk, part in track(parts, description, self.n_chunks):
            if is_first_pass:
                self.store.keep(chunk)
            total = add_parts(total, part)
            n_chunks += 1
        self.n_chunks = n_chunks
        return total


def add_parts(first: Any, second: Any) -> Any:
    """The sum of two parts, where None is a part with no rows."""
    if first is None or second is None:
        return second if first is None else first
    return first + second


@dataclass(frozen=True)
class Reader:
    """Open sources, with what a first pass found in them.

    Attributes
    ----------
    weight : the column of row weights, if there is one
    summing : makes a further pass, where the first one ran
    store : the chunks that the first pass kept
    totals_rows : for the position of a source that closes with a row of totals, that row. No pass sees it or its footer
    """

    sources: Sequence[Source]
    options: Options
    profile: Profile
    weight: str | None
    summing: Summing
    store: ChunkStore
    totals_rows: Mapping[int, int] = field(default_factory=dict)

    @property
    def names(self) -> Sequence[str]:
        return self.sources[0].names

    @property
    def label(self) -> str:
        if len(self.sources) == 1:
            return self.sources[0].label
        return f"{self.sources[0].label} and {len(self.sources) - 1:,} more"

    def chunks(self, description: str = "Reading") -> Iterable[Chunk]:
        chunks = map(partial(_without_totals, self.totals_rows), self.store.chunks(self.sources))
        return track(chunks, description, self.profile.n_chunks)

    def total(self, function: Callable[[Chunk], Total], description: str) -> Total | None:
        """The sum of `function` over every chunk, in order; None if there is no chunk."""
        totals_rows = self.totals_rows  # a worker is sent these, and not the whole reader
        return self.summing(self.sources, lambda chunk: function(_without_totals(totals_rows, chunk)), description)

    def read_all(self, read: Callable[[Chunk], pd.DataFrame]) -> pd.DataFrame:
        """All the chunks in one frame."""
        n_cells = self.profile.n_rows * len(self.names)
        if n_cells > MAX_FRAME_CELLS:
            raise DataError(
                f"{self.label} has {n_cells:,} cells, past the limit of {MAX_FRAME_CELLS:,} for a table in memory. "
                "Use a sample of its rows. Fitting, predicting and iter_table stream, and take any number."
            )
        return join_frames([read(chunk) for chunk in self.chunks()])

    def infer_plan(self, wanted: Sequence[str], weight: str | None = None, not_text: Collection[str] = ()) -> Plan:
        """How to read the wanted columns, by what they hold. Those in `not_text` are not taken for free text."""
        return infer_plan(self.sources[0], self.profile, self.options, wanted, weight, not_text)

    def schema_plan(
        self, schema: Schema, weight: str | None = None, *, as_categories: bool = False
    ) -> Callable[[Chunk], pd.DataFrame]:
        """How a fitted model reads each source, whose other columns and format may differ.

        With `as_categories`, the frames are for scoring: levels come as Categoricals, which are quick to encode.
        """
        schema = input_schema(schema)
        plans = [schema_plan(source, self.profile, self.options, schema, weight) for source in self.sources]
        if as_categories:
            plans = [plan.with_categories() for plan in plans]
        notify(notice for plan in plans for notice in plan.notices)
        return lambda chunk: plans[chunk.source.position](chunk)

    def drop_nameless(self) -> list[str]:
        """The names of the columns but those without a header that are empty or, with a notice, a saved index."""
        kept = []
        for position, name in enumerate(self.names):
            column = self.profile.columns.get(name)
            is_nameless = name in self.sources[0].nameless or name.startswith("Unnamed: ")
            if column is None or not is_nameless or name in self.options.declared or name == self.weight:
                kept.append(name)
            elif not column.n_distinct:
                continue
            elif not kept and column.n_filled in (column.n_distinct, column.count(Kind.WHOLE)):
                notify([f"Dropped column {position + 1} of {self.label}: it has no name, like a saved index."])
            else:
                kept.append(name)
        return kept


@contextmanager
def open_reader(
    paths: Paths,
    given: Mapping[str, Any],
    schema: Schema | None = None,
    total: Summing | None = None,
    weight: str | None = None,
    n_jobs: int | None = None,
    usual_weight: str | None = None,
) -> Iterator[Reader]:
    """Open the files and profile their columns.

    Parameters
    ----------
    given : the keywords of `read_table`
    schema : that of the fitted model which is to read the rows, if any
    total : where the first pass runs; by default, in this process, on `n_jobs` threads
    weight : the column of row weights; by default, those of a format that has them
    usual_weight : the column from which a model had its weights. It stands in for `weight` if every source has it
    """
    options = Options.of(given)
    expected: tuple[str, ...] = ()
    if schema is not None:
        if not isinstance(schema, Schema):
            raise ParameterError(f"schema must be a fitted model's schema_, not a {type(schema).__name__}.")
        schema = input_schema(schema)
        options = with_training_options(options, schema)
        if schema.naming != "positions":
            expected = (*schema.features, schema.target)
    with open_sources(paths, options, expected) as sources, closing(ChunkStore()) as store:
        first = sources[0]
        notify(notice for source in sources for notice in source.notices)
        if schema is not None and expected:
            for source in sources:
                _check_features(source, [column.name for column in schema.columns if not column.is_set_aside])
        options = replace(
            options,
            categorical=find_columns("categorical", options.categorical, first),
            numeric=find_columns("numeric", options.numeric, first),
            text=find_columns("text", options.text, first),
        )
        if weight is None:
            weight = first.weight
            if weight is None and usual_weight and all(usual_weight in source.names for source in sources):
                weight = usual_weight
                notify([f"Weighing the rows by {weight!r}, as when the model was fitted."])
        else:
            for source in sources:  # with a model, their columns may differ
                (weight,) = find_columns("weight", [str(weight)], source)
        # A model knows its categorical columns, so only its numbers and dates need a profile.
        profiled = None if schema is None else numeric_features(schema)
        if profiled is not None and weight is not None:
            profiled.add(weight)
        total = total or LocalSums(store, n_jobs)
        profile_of = partial(Profile.of, options=options, only=profiled)
        profile = total(sources, profile_of, "Checking the rows")
        if profile is None or not profile.n_rows:
            raise DataError(f"{first.label} has a header but no rows.")
        reader = Reader(sources, options, profile, weight, total, store)
        if totals_rows := _find_totals(reader):  # they are in the profile, so it is made again without them
            reader = replace(reader, totals_rows=totals_rows)
            reader = replace(reader, profile=reader.total(profile_of, "Checking the rows") or profile)
        yield reader


def _find_totals(reader: Reader) -> dict[int, int]:
    """The closing rows of totals, by the position of their source, each with a notice."""
    suspects = {position: closing for position, closing in reader.profile.closing_rows.items() if closing}
    if not suspects:
        return {}
    compare = partial(totals_evidence, suspects=suspects, options=reader.options)
    rows = find_totals_rows(suspects, reader.total(compare, "Looking for totals") or [])
    for position, row in rows.items():
        source = reader.sources[position]
        (place,) = source.locate([row])
        dropped = f"Dropped {place} of {source.label}, a closing row of totals, and any notes below it."
        notify([f"{dropped} If it is data, move it further up."])
    return rows


def _without_totals(totals_rows: Mapping[int, int], chunk: Chunk) -> Chunk:
    """The chunk without its source's row of totals and the rows below that."""
    row = totals_rows.get(chunk.source.position)
    return chunk if row is None else chunk.without((chunk.rows >= row).nonzero()[0])


def find_columns(argument: str, names: Sequence[str], source: Source) -> tuple[str, ...]:
    """The columns that an argument names, case and spaces aside."""
    near = match_names(names, source.names)
    for name in names:
        if name not in source.names and name not in near:
            raise DataError(f"`{argument}` names {name!r}, which is not a column. {suggestion(name, source.names)}")
    notify(f"Took {name!r} to mean the column {column!r}." for name, column in near.items())
    return tuple(near.get(name, name) for name in names)


def join_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The frames end to end. Categories keep their order if it is the same everywhere, and are otherwise sorted."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    attributes = frames[0].attrs
    dtypes = _joined_categories(frames) if len(frames) > 1 else {}
    # Long integers with gaps stay in Arrow's type, and a part without long ones must not turn them into floats.
    exact = {name: own for frame in frames for name, own in frame.dtypes.items() if isinstance(own, pd.ArrowDtype)}
    if wanted := exact | dtypes:
        frames = [frame.astype({name: wanted[name] for name in frame if name in wanted}) for frame in frames]
    joined = pd.concat(frames, ignore_index=True)
    if dtypes:  # a column that some frame lacks has lost its dtype
        joined = joined.astype(dtypes)
    joined.attrs = attributes
    return joined


def join_levels(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """The levels of two parts of a column: in their own order if the parts agree, and otherwise sorted."""
    if not first:
        return second
    if not second or first == second:
        return first
    return tuple(sorted_labels({*first, *second}))


def _joined_categories(frames: Sequence[pd.DataFrame]) -> dict[str, pd.CategoricalDtype]:
    """One dtype for each column that is categorical in all the frames that have it."""
    joined = {}
    by_frame = [frame.dtypes.to_dict() for frame in frames]
    for name in by_frame[0]:
        dtypes = [own[name] for own in by_frame if name in own]
        if all(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
            levels = reduce(join_levels, (tuple(dtype.categories) for dtype in dtypes))
            is_ordered = all(dtype.ordered and tuple(dtype.categories) == levels for dtype in dtypes)
            joined[name] = pd.CategoricalDtype(list(levels), is_ordered)
    return joined


def _check_features(source: Source, features: Sequence[str]) -> None:
    """Refuse a source that lacks one of a model's features."""
    present = set(source.names)
    absent = [name for name in features if name not in present]
    if not absent:
        return
    hint = suggestion(absent[0], present - set(features))
    start = f"{hint} Rename it, or add" if hint.startswith("Did you mean") else "Add"
    raise DataError(
        f"{source.label} has no column {listing(absent)}, which the model was fitted on. "
        f"{start} the column, with empty cells if its values are missing. "
        "If it was never asked, the command predict takes `unknown=[...]`, and Python has bnens.queries.query."
    )

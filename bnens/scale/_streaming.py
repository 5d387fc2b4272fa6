"""Fitting a model to rows that are seen one part at a time, be the parts chunks of files or partitions of a frame.

`take_survey` makes one pass for the levels and a sample. `fit_parts` judges identifiers, copies and weights from that
sample, freezes the schema, and gives the learner rows whose every sum is one more pass.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from bnens._basics.arguments import Classifier
from bnens._core.data.count_matrix import holds_counts, warn_of_uncounted
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch
from bnens._core.data.free_text import NO_TEXT, TextChoice
from bnens._core.data.histograms import Histograms, Sample
from bnens._core.data.identifiers import FREE_TEXT, text_reason, warn_of_identifiers, without_identifiers
from bnens._core.data.rows import MemoryRows
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema, make_encoder, matrix_schema
from bnens._core.data.weights import Weighting, WeightSummary
from bnens._core.nodes.combining import is_trained
from bnens._estimators.access import (
    can_stream,
    fit_rows,
    kind_of,
    schema_options,
    set_histograms,
    set_row_sketch,
    threads_of,
    warn_if_blind,
)
from bnens._estimators.base import holds_rows_out, named_columns, warn_of_hidden_groups
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.row_sketch import RowSketch
from bnens.exceptions import ParameterError
from bnens.scale._survey import Roles, Survey, sample_size

Total = TypeVar("Total")
OnFrame = Callable[[pd.DataFrame, tuple[int, ...]], Total]


# (function, description): the sum of the function over frames that hold every row once, each with a key of its own.
Parts = Callable[[OnFrame[Any], str], Any]


def check_streams(model: Classifier) -> NetworkModel:
    """The model itself, if it can learn from sums over parts of its rows."""
    if getattr(model, "coverage", None) is not None:
        raise ParameterError(
            "`coverage` needs all the rows in memory, to hold some out, so it cannot be fitted on a cluster. "
            "Fit it on a sample, or leave it out."
        )
    if not can_stream(model):
        raise ParameterError(
            f"{kind_of(model)} needs all its rows in memory, so it cannot be fitted on a cluster. "
            "Fit it on a sample, or choose a model made of counts, such as the forest, TAN, AODE or irsADE."
        )
    return model


def take_survey(model: NetworkModel, parts: Parts, roles: Roles, shape: tuple[int, int]) -> Survey | None:
    """The survey of all the parts, or None for no rows. `shape` counts the rows, and the features with the target."""
    n_rows, n_columns = shape
    size = sample_size(n_columns)
    options, chance = schema_options(model), size / max(n_rows, 1)
    return parts(partial(Survey.of, roles=roles, options=options, size=size, chance=chance), "Finding the levels")


def fit_parts(model: NetworkModel, parts: Parts, survey: Survey, *, drops_identifiers: bool = False) -> dict[str, str]:
    """Fit, and give the reason for each column that is no feature.

    Such a column is set aside with a warning, as in `fit`, or with `drops_identifiers` is left out of the schema.
    """
    options = schema_options(model)
    given, n_uniform = survey.sample_table()
    pa.default_memory_pool().release_unused()  # Arrow keeps what parsing freed, which NumPy could not use
    keep = named_columns(model, given.table)
    levels = {name: own for name, own in survey.levels.items() if name not in survey.overflowing}
    is_matrix = options.reads_counts and holds_counts(given.table)
    if is_matrix:  # which keeps all its rows and columns, as in `fit`
        sample, reasons = replace(given, is_screened=True), dict[str, str]()
    else:
        sample, reasons = prepare_sample(given, keep, options.weight_kind, levels, options.text_choice(given.table))
    features = [name for name in sample.table.names if name not in reasons]
    if drops_identifiers and features:
        sample = replace(sample, table=sample.table.select(features))
    else:
        warn_of_identifiers(reasons)
    class_rows = survey.class_rows(sample.classes)
    summary = survey.weights_of(sample.classes) or WeightSummary.of_unweighted(class_rows)
    weighting = whole_weighting(sample, summary, options.weight_kind)
    if sample.copies is not None and sample.copies.are_many:  # merging keeps the first row of each observation
        n_uniform = len(np.unique(sample.copies.ids[:n_uniform]))
    sample = sample.merged(options.weight_kind)
    if holds_rows_out(model):
        warn_of_hidden_groups(sample)
    schema = (
        matrix_schema(sample, options) if is_matrix else survey.schema(sample, weighting, options, threads_of(model))
    )
    if options.reads_counts:
        warn_of_uncounted(sample.table, schema.columns)
    held = MemoryRows.weighted(make_encoder(schema, sample.table), sample, weighting)
    if is_trained(getattr(model, "combiner", None)):
        # A rule counts all the rows again without a fold's groups, and only the user's are known outside the sample.
        held = replace(held, groups=sample.groups)
    pa.default_memory_pool().release_unused()  # and what splitting the sample's text into words freed
    fit_rows(model, schema, _StreamedRows(parts, schema, survey.roles, weighting, held, n_uniform))
    set_row_sketch(model, RowSketch.of(schema, given, class_rows))
    set_histograms(model, Histograms.of(schema, Sample.of(sample.take(slice(n_uniform)), weighting)))
    warn_if_blind(model)
    return reasons


@dataclass(frozen=True)
class _StreamedRows:
    """The rows as a learner sees them: a sum is a pass over the parts, and a sample comes from memory.

    `held` is that sample: `n_uniform` rows drawn uniformly, and then more of the rare classes.
    """

    parts: Parts
    schema: Schema
    roles: Roles
    weighting: Weighting | None
    held: MemoryRows
    n_uniform: int

    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        schema, roles, weighting = self.schema, self.roles, self.weighting  # a worker is sent these, and no sample

        def count(frame: pd.DataFrame, key: tuple[int, ...]) -> Total:
            frame = roles.counted(frame)
            if not len(frame):
                return tally(())
            data = roles.labeled(frame, schema.classes)
            return MemoryRows.weighted(make_encoder(schema, data.table), data, weighting).total(tally)

        total = self.parts(count, "Counting")
        return tally(()) if total is None else total

    def sample(self, size: int, seed: int) -> Batch:
        return self.held.batch(np.arange(self.n_uniform)[uniform_sample(self.n_uniform, size, seed)])

    def selection_sample(self, size: int, seed: int) -> Batch:
        return self.held.selection_sample(size, seed)

    def gather(self) -> Batch:
        raise ParameterError("This model needs all its rows in memory. Fit it on a sample of them.")


def prepare_sample(
    sample: Dataset, keep: Collection[str], weight_kind: str, levels: Mapping[str, Sized], text: TextChoice = NO_TEXT
) -> tuple[Dataset, dict[str, str]]:
    """As `without_identifiers`. `levels` are those of all the rows.

    A key that the whole table has many times may be new in nearly every row of a sample, and is no identifier.
    """
    emptied, reasons = without_identifiers(sample, keep, weight_kind, text)
    if sample.coverage is None or (sample.coverage == 1).all() or not reasons.keys() & levels.keys():
        return emptied, reasons
    # How many distinct observations of the whole table each row of the sample stands for.
    observations = 1 / (sample.coverage * _merging_factors(sample.screened(weight_kind))[:-1])[sample.labels]
    n_filled = {
        name: observations[np.asarray(pd.notna(values))].sum()
        for name, values in zip(sample.table.names, sample.table.columns, strict=True)
        if reasons.get(name, FREE_TEXT) != FREE_TEXT and name in levels
    }
    keys = [name for name in n_filled if not text_reason(n_filled[name], len(levels[name]))]
    return without_identifiers(sample, [*keep, *keys], weight_kind, text) if keys else (emptied, reasons)


def whole_weighting(sample: Dataset, summary: WeightSummary, weight_kind: str) -> Weighting | None:
    """What the weights of all the rows mean. `summary` is theirs, and `sample` is screened but not merged.

    Counts are sums, so dividing each copy's weight by its class's unit gives the counts of the merged rows.
    """
    if sample.copies is not None and sample.copies.are_many:
        if sample.coverage is not None and (sample.coverage < 1).any():
            return Weighting("importance", summary.merged(_merging_factors(sample)))
        return sample.merged(weight_kind).weighting(weight_kind)
    if (summary.least[:-1] == 1).all() and (summary.heaviest[:-1, 0] == 1).all():
        return None
    return Weighting("importance" if weight_kind == "auto" and sample.are_importances else weight_kind, summary)


def _merging_factors(sample: Dataset) -> np.ndarray:
    """(n_classes + 1,): by how much merging all the copies would multiply each class's sum of squared weights."""
    factors = np.ones(len(sample.classes) + 1)
    if sample.copies is not None and sample.coverage is not None:
        ids, weights, size = sample.copies.ids, sample.weights, len(sample.classes)
        # A sample holds the proportion `coverage` of the other copies of each of its rows.
        with_others = np.bincount(sample.labels, weights * (np.bincount(ids, weights)[ids] - weights), size)
        factors[:-1] += with_others / sample.coverage / np.bincount(sample.labels, weights**2, size)
    return factors

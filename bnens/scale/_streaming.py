"""Fitting a model to rows that are seen one part at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
import pandas as pd

from bnens._basics.types import Classifier
from bnens._core.data.encoding import Batch
from bnens._core.data.preparing import warn_of_identifiers
from bnens._core.data.rows import MemoryRows
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema, make_encoder
from bnens._core.data.targets import LabeledTable
from bnens._core.data.weights import Weighting
from bnens._core.nodes.combining import is_trained
from bnens._estimators.access import (
    can_stream,
    fit_rows,
    kind_of,
    schema_options,
    set_row_sketch,
    threads_of,
    warn_if_blind,
)
from bnens._estimators.base import holds_rows_out
from bnens._estimators.network_model import NetworkModel
from bnens._estimators.preparing import named_columns, warn_of_hidden_groups
from bnens._estimators.row_sketch import RowSketch
from bnens.exceptions import ParameterError
from bnens.scale._preparing import prepare_sample, whole_weighting
from bnens.scale._sample import sample_size
from bnens.scale._survey import Roles, Survey

Total = TypeVar("Total")
OnFrame = Callable[[pd.DataFrame, tuple[int, ...]], Total]


class Parts(Protocol):
    def __call__(self, function: OnFrame[Total], description: str) -> Total | None:
        """The sum of `function` over frames that hold every row once. Each comes with a key of its own."""


def check_streams(model: Classifier) -> NetworkModel:
    """The model itself, if it can learn from sums over parts of its rows."""
    if not can_stream(model):
        raise ParameterError(
            f"{kind_of(model)} needs all its rows in memory, so it cannot be fitted on a cluster. "
            "Fit it on a sample, or choose a model made of counts, such as the forest, TAN, AODE or irsADE."
        )
    return model


def take_survey(model: NetworkModel, parts: Parts, roles: Roles, shape: tuple[int, int]) -> Survey | None:
    """`shape` counts the rows, and the features with the target."""
    n_rows, n_columns = shape
    size = sample_size(n_columns)
    survey_part = partial(Survey.of, roles=roles, options=schema_options(model), size=size, share=size / max(n_rows, 1))
    return parts(survey_part, "Finding the levels")


def fit_parts(model: NetworkModel, parts: Parts, survey: Survey, *, drops_identifiers: bool = False) -> dict[str, str]:
    """Fit, and give the reason for each column that is no feature.

    Such a column is set aside with a warning, as in `fit`, or with `drops_identifiers` is left out of the schema.
    """
    options = schema_options(model)
    given, n_uniform = survey.sample_table()
    keep = named_columns(model, given.table)
    levels = {name: own for name, own in survey.levels.items() if name not in survey.overflowing}
    sample, reasons = prepare_sample(given, keep, options.weight_kind, levels)
    features = [name for name in sample.table.names if name not in reasons]
    if drops_identifiers and features:
        sample = replace(sample, table=sample.table.select(features))
    else:
        warn_of_identifiers(reasons)
    weighting = whole_weighting(sample, survey.weight_summary(sample.classes), options.weight_kind)
    if sample.copies is not None and sample.copies.are_many:  # merging keeps the first row of each observation
        n_uniform = len(np.unique(sample.copies.ids[:n_uniform]))
    sample = sample.merged(options.weight_kind)
    if holds_rows_out(model):
        warn_of_hidden_groups(sample)
    schema = survey.schema(sample, weighting, options, threads_of(model))
    held = _in_memory(schema, sample, weighting)
    if is_trained(getattr(model, "combiner", None)):
        # A rule counts all the rows again without a fold's groups, and only the user's are known outside the sample.
        held = replace(held, groups=sample.groups)
    fit_rows(model, schema, _StreamedRows(parts, schema, survey.roles, weighting, held, n_uniform))
    set_row_sketch(model, RowSketch.of(schema, given, survey.class_rows(schema.classes)))
    warn_if_blind(model)
    return reasons


@dataclass(frozen=True)
class _StreamedRows:
    """`held` is a sample in memory: `n_uniform` rows drawn uniformly, and then more of the rare classes."""

    parts: Parts
    schema: Schema
    roles: Roles
    weighting: Weighting | None
    held: MemoryRows
    n_uniform: int

    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        total = self.parts(partial(_count, self.schema, self.roles, self.weighting, tally), "Counting")
        return tally(()) if total is None else total

    def sample(self, size: int, seed: int) -> Batch:
        return self.held.batch(np.arange(self.n_uniform)[uniform_sample(self.n_uniform, size, seed)])

    def selection_sample(self, size: int, seed: int) -> Batch:
        return self.held.selection_sample(size, seed)

    def gather(self) -> Batch:
        raise ParameterError("This model needs all its rows in memory. Fit it on a sample of them.")


def _count(
    schema: Schema,
    roles: Roles,
    weighting: Weighting | None,
    tally: Callable[[Iterable[Batch]], Total],
    frame: pd.DataFrame,
    key: tuple[int, ...],
) -> Total:
    frame = roles.counted(frame)
    if not len(frame):
        return tally(())
    return _in_memory(schema, roles.labeled(frame, schema.classes), weighting).total(tally)


def _in_memory(schema: Schema, labeled: LabeledTable, weighting: Weighting | None) -> MemoryRows:
    return MemoryRows.weighted(make_encoder(schema, labeled.table), labeled, weighting)

"""Fitting a model to rows that are seen one part at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
import pandas as pd

from bnens._basics.types import Classifier
from bnens._core.data.encoding import Batch
from bnens._core.data.rows import MemoryRows
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema, make_encoder
from bnens._core.data.targets import LabeledTable
from bnens._core.data.weights import Weighting
from bnens._estimators.access import (
    can_stream,
    fit_rows,
    kind_of,
    schema_options,
    threads_of,
    warn_if_blind,
)
from bnens._estimators.network_model import NetworkModel
from bnens.exceptions import ParameterError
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


def take_survey(
    model: NetworkModel,
    parts: Parts,
    target: str,
    shape: tuple[int, int],
    weight: str | None = None,
    words: frozenset[str] = frozenset(),
) -> Survey | None:
    """`shape` counts the rows, and the features with the target. The other arguments are as for `Roles`."""
    n_rows, n_columns = shape
    size = sample_size(n_columns)
    roles, share = Roles(target, weight, words), size / max(n_rows, 1)
    survey_part = partial(Survey.of, roles=roles, options=schema_options(model), size=size, share=share)
    return parts(survey_part, "Finding the levels")


def fit_parts(model: NetworkModel, parts: Parts, survey: Survey) -> None:
    schema, weighting, sample, n_uniform = survey.conclude(schema_options(model), threads_of(model))
    held = _in_memory(schema, sample, weighting)
    fit_rows(model, schema, _StreamedRows(parts, schema, survey.roles, weighting, held, n_uniform))
    warn_if_blind(model)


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

"""Fitting a model to rows that are seen one part at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

import pandas as pd

from bnens._core.encoding import Batch
from bnens._core.rows import MemoryRows
from bnens._core.schema import Schema, make_encoder
from bnens._core.targets import LabeledTable
from bnens._estimators.base import NetworkModel
from bnens.exceptions import ParameterError
from bnens.scale._survey import Survey, counted_rows, sample_size, split_frame

Total = TypeVar("Total")
OnFrame = Callable[[pd.DataFrame, tuple[int, ...]], Total]


class Parts(Protocol):
    def __call__(self, function: OnFrame[Total], description: str) -> Total | None:
        """The sum of `function` over frames that hold every row once. Each comes with a key of its own."""


def can_stream(model: Any) -> bool:
    return isinstance(model, NetworkModel) and not model._takes_unlabeled


def check_streams(model: Any) -> None:
    if not can_stream(model):
        raise ParameterError(
            f"{type(model).__name__} needs all its rows in memory, so it cannot be fitted on a cluster. "
            "Fit it on a sample, or choose a model made of counts, such as the forest, TAN, AODE or irsADE."
        )


def take_survey(
    model: NetworkModel, parts: Parts, target: str, shape: tuple[int, int], weight: str | None = None
) -> Survey | None:
    share = sample_size(shape[1]) / max(shape[0], 1)
    return parts(
        partial(Survey.of, target=target, reading=model._reading(), share=share, weight=weight), "Finding the levels"
    )


def fit_parts(model: NetworkModel, parts: Parts, survey: Survey) -> None:
    schema, sample = survey.conclude(model._reading(), model._threads())
    model._fit_rows(schema, _StreamedRows(parts, schema, survey.target, survey.weight, _in_memory(schema, sample)))


@dataclass(frozen=True)
class _StreamedRows:
    parts: Parts
    schema: Schema
    target: str
    weight: str | None
    held: MemoryRows

    def total(self, tally: Callable[[Iterable[Batch]], Total]) -> Total:
        total = self.parts(partial(_count, self.schema, self.target, self.weight, tally), "Counting")
        return tally(()) if total is None else total

    def sample(self, size: int, seed: int) -> Batch:
        return self.held.sample(size, seed)

    def gather(self) -> Batch:
        raise ParameterError("This model needs all its rows in memory. Fit it on a sample of them.")


def _count(
    schema: Schema,
    target: str,
    weight: str | None,
    tally: Callable[[Iterable[Batch]], Total],
    frame: pd.DataFrame,
    key: tuple[int, ...],
) -> Total:
    frame = counted_rows(frame, weight)
    if not len(frame):
        return tally(())
    labeled = LabeledTable.of(*split_frame(frame, target, weight), classes=schema.classes)
    return _in_memory(schema, labeled).total(tally)


def _in_memory(schema: Schema, labeled: LabeledTable) -> MemoryRows:
    return MemoryRows(make_encoder(schema, labeled.table).encode, labeled.labels, labeled.weights)

"""Fitting to a Dask DataFrame, and predicting one."""

from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bnens._arguments import suggestion
from bnens._labels import most_probable
from bnens.exceptions import DataError
from bnens.scale._cluster import opaque, sum_tasks
from bnens.scale._streaming import OnFrame, Total, check_streams, fit_parts, take_survey

Model = TypeVar("Model")


def fit_dask(model: Model, frame: Any, *, target: str) -> Model:
    """Fit `model` to a Dask DataFrame that holds the features and the column `target`, and return it.

    It runs on Dask's current scheduler, and computes the frame three or four times: `persist` one that is costly.
    As in `fit`, every column is used and every row needs a label.
    """
    _check_frame(frame)
    check_streams(model)
    if target not in frame.columns:
        raise DataError(
            f"target names {target!r}, which is not a column. {suggestion(target, map(str, frame.columns))}"
        )
    import dask

    partitions = frame.to_delayed()

    def parts(function: OnFrame[Total], description: str) -> Total | None:
        shared = opaque(function)
        tasks = [dask.delayed(_on_partition)(shared, part, number) for number, part in enumerate(partitions)]
        return sum_tasks(tasks, None, description)

    survey = take_survey(model, parts, target, (len(frame), len(frame.columns)))  # type: ignore[arg-type]
    if survey is None:
        raise DataError("The frame has no rows. At least two are needed.")
    fit_parts(model, parts, survey)  # type: ignore[arg-type]
    return model


def _on_partition(function: OnFrame[Total], frame: pd.DataFrame, number: int) -> Total | None:
    return function(frame, (number,)) if len(frame) else None


def predict_dask(model: Any, frame: Any) -> Any:
    """A lazy Dask DataFrame with the index of `frame`: `prediction`, then `p_LABEL` for each class."""
    _check_frame(frame)
    check_is_fitted(model)
    schema = model.schema_
    if schema.naming != "positions" and (absent := set(schema.features) - set(map(str, frame.columns))):
        raise DataError(f"The frame has no column {min(absent)!r}, which the model was fitted on. Add it.")
    return frame.map_partitions(
        partial(prediction_frame, model), meta=prediction_frame(model, pd.DataFrame(index=frame._meta.index))
    )


def prediction_frame(model: Any, frame: pd.DataFrame) -> pd.DataFrame:
    classes = model.classes_
    probabilities = model.predict_proba(frame) if len(frame) else np.empty((0, len(classes)))
    result = pd.DataFrame(probabilities, frame.index, [f"p_{label}" for label in classes])
    result.insert(0, "prediction", pd.Series(classes[most_probable(probabilities)], frame.index, classes.dtype).array)
    return result


def _check_frame(frame: Any) -> None:
    if not hasattr(frame, "map_partitions") or not hasattr(frame, "columns"):
        raise DataError(
            f"frame must be a Dask DataFrame, not a {type(frame).__name__}. For pandas, use the model's methods."
        )

"""Fitting to a Dask DataFrame, and predicting one."""

from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bnens._basics.arguments import Classifier, suggestion
from bnens._basics.labels import shown_order
from bnens._core.data.schema import input_names
from bnens._estimators.base import answer_or_abstain
from bnens._estimators.decision import gives_sets, prediction_sets
from bnens.exceptions import DataError
from bnens.io._columns.profile import Profile
from bnens.io._tables import may_hold_numbers_as_text, profile_frame, read_frame
from bnens.scale._cluster import as_task, delayed_sum
from bnens.scale._streaming import OnFrame, Total, check_streams, fit_parts, take_survey
from bnens.scale._survey import Roles

Model = TypeVar("Model", bound=Classifier)


def fit_dask(model: Model, frame: Any, *, target: str, weight: str | None = None, group: str | None = None) -> Model:
    """Fit a model to a Dask DataFrame.

    It runs on Dask's current scheduler, and computes the frame three or four times: `persist` one that is costly.
    As in `fit`, identifiers are set aside and every row needs a label. As in `fit_files`, counts come from every row,
    and cuts from a sample.

    Parameters
    ----------
    model : classifier
        One of bnens's that is made of counts, such as the forest, TAN or AODE.
    frame : dask.dataframe.DataFrame
        The training rows, with the features and the target.
    target : str
        The column to predict.
    weight : str, default=None
        A column of row weights, which act as `sample_weight` in `fit`. It is no feature.
    group : str, default=None
        A column that acts as `groups` in `fit`. It is no feature.

    Returns
    -------
    classifier
        The same `model`, fitted.

    See Also
    --------
    fit_files : Fit to files, with or without Dask.
    predict_dask : Predict a Dask DataFrame.

    Examples
    --------
    >>> import bnens
    >>> import dask.dataframe as dd
    >>> frame = dd.from_pandas(bnens.datasets.load_sample("iris"), npartitions=3)
    >>> model = bnens.scale.fit_dask(bnens.TANClassifier(), frame, target="class")
    >>> model.counts_.table().tolist()
    [50.0, 50.0, 50.0]
    """
    _check_frame(frame)
    streamed = check_streams(model)
    for role, name in {"target": target, "weight": weight, "group": group}.items():
        if name not in frame.columns and (name is not None or role == "target"):
            hint = suggestion(name, map(str, frame.columns))
            raise DataError(f"{role} names {name!r}, which is not a column. {hint}")
    if weight is not None and weight == target:
        raise DataError(f"{target!r} holds the row weights, so it cannot be the target too. Choose another.")
    if group is not None and group in (target, weight):
        raise DataError(f"{group!r} holds the groups, so it cannot be the target or the weights too.")
    import dask

    partitions = frame.to_delayed()

    def parts(function: OnFrame[Total], description: str) -> Total | None:
        shared = as_task(function)
        tasks = [dask.delayed(_on_partition)(shared, part, number, weight) for number, part in enumerate(partitions)]
        return delayed_sum(tasks).compute()

    shape = len(frame), len(set(frame.columns) - {weight, group})
    survey = take_survey(streamed, parts, Roles(target, weight, group), shape)
    if survey is None:
        raise DataError("The frame has no rows. At least two are needed.")
    fit_parts(streamed, parts, survey)
    return model


def _on_partition(function: OnFrame[Total], frame: pd.DataFrame, number: int, weight: str | None) -> Total | None:
    if not len(frame):
        return None
    if weight is not None:
        frame = frame.copy(deep=False)
        frame[weight] = _checked_weights(frame[weight], number)
    return function(frame, (number,))


def _checked_weights(cells: pd.Series, partition: int) -> np.ndarray:
    numbers = cells if pd.api.types.is_numeric_dtype(cells) else pd.to_numeric(cells.astype(str), errors="coerce")
    weights = numbers.to_numpy(np.float64, na_value=np.nan)
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise DataError(
            f"Column {cells.name!r} gives the row weights, but holds {str(cells.iloc[bad[0]])!r} at index "
            f"{cells.index[bad[0]]} of partition {partition}. "
            "Give every row a number of zero or more; 0 leaves the row out."
        )
    return weights


def predict_dask(model: Classifier, frame: Any) -> Any:
    """Predict each row of a Dask DataFrame, lazily.

    Cells are read as the model reads a file's, so text such as "True" or "2024-01-31" gives its levels, numbers and
    dates. If numbers or dates are held as text, the frame is computed twice: first to see how they are written.

    Parameters
    ----------
    model : classifier
        One of bnens's, fitted in any way.
    frame : dask.dataframe.DataFrame
        The model's features. Other columns are ignored.

    Returns
    -------
    dask.dataframe.DataFrame
        With the index of `frame`: the column `prediction`, then `p_LABEL` for each class. A model with
        `coverage` adds `in_set_LABEL`, and one that abstains leaves some predictions missing.

    Examples
    --------
    >>> import bnens
    >>> import dask.dataframe as dd
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> model = bnens.TANClassifier().fit(X, y)
    >>> answers = bnens.scale.predict_dask(model, dd.from_pandas(X, npartitions=3))
    >>> print(answers.compute()[::50].round(2))
         prediction  p_setosa  p_versicolor  p_virginica
    0        setosa      1.00          0.00         0.00
    50   versicolor      0.01          0.96         0.03
    100   virginica      0.00          0.01         0.98
    """
    _check_frame(frame)
    check_is_fitted(model)
    schema = model.schema_
    meta = _predict_partition(model, pd.DataFrame(index=frame._meta.index))
    if schema.naming == "positions":
        return frame.map_partitions(partial(_predict_partition, model), meta=meta)
    if absent := set(input_names(schema)) - set(map(str, frame.columns)):
        raise DataError(f"The frame has no column {min(absent)!r}, which the model was fitted on. Add it.")
    profile = None
    if may_hold_numbers_as_text(frame._meta, schema):  # one partition may not show the order of its dates
        import dask

        profile_part = dask.delayed(partial(profile_frame, schema=schema))
        profile = delayed_sum([profile_part(part) for part in frame.to_delayed()])
    return frame.map_partitions(partial(_predict_partition, model), profile, meta=meta)


def _predict_partition(model: Classifier, frame: pd.DataFrame, profile: Profile | None = None) -> pd.DataFrame:
    """The `answer_frame` of some rows, or of none. Columns that are matched by position are taken as they are."""
    if not len(frame):
        return answer_frame(model, np.empty((0, len(model.classes_))), frame)
    if model.schema_.naming != "positions":
        frame = read_frame(frame, model.schema_, profile)
    return answer_frame(model, model.predict_proba(frame), frame)


def answer_frame(model: Classifier, probabilities: np.ndarray, X: pd.DataFrame, with_sets: bool = True) -> pd.DataFrame:
    """The predicted class of each row, its probabilities, and any prediction set."""
    classes = model.classes_
    shown = shown_order(classes, model.schema_.class_order)
    result = pd.DataFrame(probabilities[:, shown], X.index, [f"p_{label}" for label in classes[shown]])
    labels = pd.Series(classes).array  # converted to pandas' own strings once, and not in every row
    if getattr(model, "abstain", None) is not None:  # in a type that has a missing value, so integers stay whole
        labels = pd.array([*classes.tolist(), None])
    result.insert(0, "prediction", labels.take(answer_or_abstain(model, probabilities)))
    if with_sets and gives_sets(model):
        sets, names = prediction_sets(model, X, probabilities), [f"in_set_{label}" for label in classes[shown]]
        return pd.concat([result, pd.DataFrame(sets[:, shown], X.index, names)], axis=1)
    return result


def _check_frame(frame: Any) -> None:
    if not hasattr(frame, "map_partitions") or not hasattr(frame, "columns"):
        raise DataError(
            f"frame must be a Dask DataFrame, not a {type(frame).__name__}. For pandas, use the model's methods."
        )

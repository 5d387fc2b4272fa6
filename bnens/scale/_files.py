"""Fitting a model to files."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from bnens._core.threads import count_threads
from bnens._estimators.base import TableClassifier
from bnens.exceptions import ParameterError
from bnens.io._notices import notify
from bnens.io._reader import LocalSums, Summing, open_reader
from bnens.io._sources.paths import Paths
from bnens.io._sources.source import Chunk
from bnens.io._training import Training, plan_training, read_training
from bnens.scale._cluster import ClusterSums
from bnens.scale._streaming import OnFrame, Total, can_stream, check_streams, fit_parts, take_survey
from bnens.scale._survey import sample_size

Model = TypeVar("Model")


def fit_files(
    model: Model,
    paths: Paths,
    *,
    target: str | None,
    client: Any = None,
    ignore: Sequence[str] = (),
    weight: str | None = None,
    **options: Any,
) -> Model:
    """Fit `model` to the rows of some files, in bounded memory, and return it.

    Levels, classes and counts come from every row. Cuts, the forest's structures and trained combiners come from
    a uniform sample of about 200,000 rows. Identifiers, free text and rows with no label are left out, with a warning.

    Parameters
    ----------
    paths : a file, a folder, a glob, or a list of these
    target : the column to predict; None means the last
    client : a `dask.distributed.Client` whose workers see the files under the same paths
    ignore : columns to leave out
    weight : a column of row weights, as `sample_weight` in `fit`. By default, those of an ARFF file that has them
    options : as for `io.read_table`
    """
    fit_sources(model, paths, target, client, ignore, options, weight)
    return model


def fit_sources(
    model: Any,
    paths: Paths,
    target: str | None,
    client: Any,
    ignore: Sequence[str],
    options: dict[str, Any],
    weight: str | None = None,
) -> tuple[Training, int]:
    """Also says how the files were read, and how many rows were used."""
    if not isinstance(model, TableClassifier):
        raise ParameterError(f"model must be one of bnens's classifiers, such as from_card('tan'), not {model!r}.")
    if client is not None:
        check_streams(model)
    n_jobs = count_threads(getattr(model, "n_jobs", None))
    total: Summing = LocalSums(min(n_jobs, 8)) if client is None else ClusterSums(client)
    with open_reader(paths, options, total=total, weight=weight) as reader:
        training = plan_training(
            reader, target, [ignore] if isinstance(ignore, str) else ignore, model._takes_unlabeled
        )
        n_columns = len(training.plan.rules.keys() - {training.weight})
        shape = reader.profile.n_rows, n_columns
        is_large = shape[0] > sample_size(shape[1])
        if client is None and not (is_large and can_stream(model)):
            notify([f"{type(model).__name__} cannot stream, so all {shape[0]:,} rows are held in memory."] * is_large)
            X, y, weights = read_training(reader, training)
            if weights is None:
                model.fit(X, y)
            else:
                model.fit(X, y, sample_weight=weights)
            return training, len(X)

        def parts(function: OnFrame[Total], description: str) -> Total | None:
            return total(reader.sources, partial(_on_chunk, training, function), description)

        survey = take_survey(model, parts, training.target, shape, training.weight)
        if survey is None:
            raise training.no_labels_error()
        training.check_labels(shape[0], survey.n_rows, len(survey.classes))
        fit_parts(model, parts, survey)
        return training, survey.n_rows


def _on_chunk(training: Training, function: OnFrame[Total], chunk: Chunk) -> Total | None:
    frame = training(chunk)
    return function(frame, (chunk.source.position, int(chunk.rows[0]))) if len(frame) else None

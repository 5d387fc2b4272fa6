"""Fitting a model to files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from bnens._basics.types import Classifier
from bnens._core.data.threads import count_threads
from bnens._estimators.access import kind_of, takes_unlabeled, threads_of
from bnens._estimators.base import TableClassifier
from bnens._estimators.network_model import NetworkModel
from bnens.exceptions import ParameterError
from bnens.io._notices import notify
from bnens.io._reader import Reader, open_reader
from bnens.io._sources.paths import Paths
from bnens.io._sources.source import Chunk
from bnens.io._training import Training, plan_training, read_training
from bnens.scale._cluster_sums import ClusterSums
from bnens.scale._sample import sample_size
from bnens.scale._streaming import OnFrame, Total, can_stream, check_streams, fit_parts, take_survey

Model = TypeVar("Model", bound=Classifier)
# One thread reads the files, and each of those that it feeds holds chunks in memory.
_MAX_THREADS = 8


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
    """Fit a model to the rows of some files, in bounded memory.

    Levels, classes and counts come from every row. Cuts, the forests' structures and trained combiners come from
    a sample of about 200,000 rows that keeps rare classes. Identifiers, free text and rows with no label are left out,
    with a warning.

    Parameters
    ----------
    model : classifier
        One of bnens's. One that needs all its rows at once, such as a bagged ensemble, loads them, with a warning if
        they are more than the sample.
    paths : str, Path or list of them
        A file, a folder or a glob, in any format of `io.read_table`.
    target : str or None
        The column to predict; None means the last.
    client : dask.distributed.Client, default=None
        A cluster whose workers see the files under the same paths. None works in this process.
    ignore : list of str, default=()
        Columns to leave out.
    weight : str, default=None
        A column of row weights, which act as `sample_weight` in `fit`. By default, those of an ARFF file.
    **options : dict
        Those of `io.read_table`, such as `missing` or `delimiter`.

    Returns
    -------
    classifier
        The same `model`, fitted.

    See Also
    --------
    fit_dask : Fit to a Dask DataFrame.
    bnens.io.iter_table : Read files a part at a time, to predict them.

    Examples
    --------
    >>> import bnens
    >>> iris = bnens.datasets.load_sample("iris")
    >>> iris[:75].to_csv("iris-1.csv", index=False)
    >>> iris[75:].to_csv("iris-2.csv", index=False)
    >>> model = bnens.scale.fit_files(bnens.TANClassifier(), "iris-*.csv", target="class")
    >>> model.counts_.table().tolist()
    [50.0, 50.0, 50.0]
    """
    fit_sources(model, paths, target, client, ignore, options, weight)
    return model


def fit_sources(
    model: Classifier,
    paths: Paths,
    target: str | None,
    client: Any,
    ignore: Sequence[str],
    options: dict[str, Any],
    weight: str | None = None,
) -> tuple[Training, int]:
    """As `fit_files`, but return how the files were read, and how many rows were used."""
    if not isinstance(model, TableClassifier):
        raise ParameterError(f"model must be one of bnens's classifiers, such as from_card('tan'), not {model!r}.")
    if isinstance(ignore, str):
        ignore = [ignore]
    if client is not None:
        check_streams(model)
    n_threads = min(count_threads(threads_of(model)), _MAX_THREADS)
    total = None if client is None else ClusterSums(client)
    with open_reader(paths, options, total=total, weight=weight, n_jobs=n_threads) as reader:
        training = plan_training(reader, target, ignore, takes_unlabeled(model))
        n_rows, n_columns = _shape(reader, training)
        is_large = n_rows > sample_size(n_columns)
        if client is not None or (is_large and can_stream(model)):
            return training, _fit_streamed(check_streams(model), reader, training)
        if is_large:
            notify([f"{kind_of(model)} cannot stream, so all {n_rows:,} rows are held in memory."])
        return training, _fit_in_memory(model, reader, training)


def _shape(reader: Reader, training: Training) -> tuple[int, int]:
    """The number of rows, and of the features with the target."""
    return reader.profile.n_rows, len(training.plan.rules.keys() - {training.weight})


def _fit_in_memory(model: Classifier, reader: Reader, training: Training) -> int:
    X, y, weights = read_training(reader, training)
    if weights is None:
        model.fit(X, y)
    else:
        model.fit(X, y, sample_weight=weights)
    return len(X)


def _fit_streamed(model: NetworkModel, reader: Reader, training: Training) -> int:
    words = training.plan.words(reader.profile.strings)
    training = replace(training, plan=training.plan.with_categories(reader.profile.strings))

    def parts(function: OnFrame[Total], description: str) -> Total | None:
        return reader.total(reader.sources, partial(_on_chunk, training, function), description)

    survey = take_survey(model, parts, training.target, _shape(reader, training), training.weight, words)
    if survey is None:
        raise training.no_labels_error()
    training.check_labels(reader.profile.n_rows, survey.n_rows, len(survey.classes))
    fit_parts(model, parts, survey)
    return survey.n_rows


def _on_chunk(training: Training, function: OnFrame[Total], chunk: Chunk) -> Total | None:
    frame = training(chunk)
    if not len(frame):
        return None
    return function(frame, (chunk.source.position, int(chunk.rows[0])))

"""Fitting a model to files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from bnens._basics.arguments import Classifier
from bnens._core.data.table import Table
from bnens._core.data.threads import count_threads
from bnens._estimators.access import can_stream, kind_of, takes_unlabeled, threads_of
from bnens._estimators.any_classifier import fit_classifier
from bnens._estimators.base import TableClassifier, named_columns, text_choice
from bnens._estimators.network_model import NetworkModel
from bnens.exceptions import ParameterError
from bnens.io._options import notify
from bnens.io._reader import Reader, open_reader
from bnens.io._sources.paths import Paths
from bnens.io._sources.source import Chunk
from bnens.io._training import Training, notify_dropped, plan_training, plan_with_column, read_training
from bnens.scale._cluster import ClusterSums
from bnens.scale._streaming import OnFrame, Total, check_streams, fit_parts, take_survey
from bnens.scale._survey import Roles, sample_size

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
    group: str | None = None,
    **options: Any,
) -> Model:
    """Fit a model to the rows of some files, in bounded memory.

    Levels, classes and counts come from every row. Cuts, vocabularies, the forests' structures and trained combiners
    come from a sample of about 200,000 rows that keeps rare classes. Identifiers, counters, free text that the model
    does not read, and rows with no label are left out, with a warning.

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
    group : str, default=None
        A column that acts as `groups` in `fit`. It is no feature.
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
    fit_sources(model, paths, target, client, ignore, options, weight, group)
    return model


def fit_sources(
    model: Classifier,
    paths: Paths,
    target: str | None,
    client: Any,
    ignore: Sequence[str],
    options: dict[str, Any],
    weight: str | None = None,
    group: str | None = None,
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
        # Positions count among the features, which are not known yet, so only names are looked up.
        header = Table(tuple(reader.names), (), "integers", 0)
        keep, text = named_columns(model, header), text_choice(model, header, checks_names=True)
        if group is None:
            training = plan_training(reader, target, ignore, takes_unlabeled(model), keep, text)
        else:
            training = plan_with_column(reader, target, ignore, "group", group, takes_unlabeled(model), keep, text)
        # The sample's size depends on its columns. Groups take two: their names, and their integers.
        n_rows, n_columns = reader.profile.n_rows, len(training.plan.rules.keys() - {training.weight})
        n_columns += (group is not None) + _text_cells(reader, training)
        is_large = n_rows > sample_size(n_columns)
        if client is not None or (is_large and can_stream(model)):
            return training, _fit_streamed(check_streams(model), reader, training, n_columns)
        if is_large:
            subject = kind_of(model) if getattr(model, "coverage", None) is None else "A fit with `coverage`"
            notify([f"{subject} cannot stream, so all {n_rows:,} rows are held in memory."])
        X, y, weights = read_training(reader, training, keep)
        groups = None if group is None else X.pop(training.column)
        fit_classifier(model, X, y, weights, groups)
        return training, len(X)


def _text_cells(reader: Reader, training: Training) -> int:
    """The mean bytes of a row's free text. With the counts of its words, each takes about the memory of a cell."""
    columns = reader.profile.columns
    texts = [columns[name] for name in training.plan.texts if name in training.plan.rules and name in columns]
    return round(sum(own.mean_bytes * own.n_filled for own in texts) / max(reader.profile.n_rows, 1))


def _fit_streamed(model: NetworkModel, reader: Reader, training: Training, n_columns: int) -> int:
    """Fit by passes over the files, and return how many rows were used."""
    words = training.plan.words(reader.profile.strings)
    training = replace(training, plan=training.plan.with_categories(reader.profile.strings))

    def parts(function: OnFrame[Total], description: str) -> Total | None:
        def on_chunk(chunk: Chunk) -> Total | None:
            frame = training(chunk)
            return function(frame, (chunk.source.position, int(chunk.rows[0]))) if len(frame) else None

        return reader.total(on_chunk, description)

    roles = Roles(training.target, training.weight, training.column, words - {training.column})
    survey = take_survey(model, parts, roles, (reader.profile.n_rows, n_columns))
    if survey is None:
        raise training.no_labels_error()
    training.check_labels(reader.profile.n_rows, survey.n_rows, len(survey.classes))
    reasons = fit_parts(model, parts, survey, drops_identifiers=True)
    notify_dropped(reasons)
    training.dropped.update(reasons)
    return survey.n_rows

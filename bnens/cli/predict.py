"""Predict the class of each row, with its probabilities, as CSV."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from bnens.cli._options import add_data, add_list, add_model_file, add_scheduler, add_seed, reading_options
from bnens.exceptions import ParameterError


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    add_data(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="the file to write (default: standard output)")
    add_list(parser, "--keep", "COL", "copy a column")
    parser.add_argument("--interval", metavar="P", type=float, help="add credible intervals, such as 0.9")
    parser.add_argument("--train", metavar="DATA", help="the training rows, which an ensemble's intervals need")
    parser.add_argument("--explain", action="store_true", help="add each feature's weight of evidence")
    add_seed(parser)
    add_scheduler(parser)


def run(arguments: Namespace) -> None:
    from functools import partial

    from bnens.cli._inputs import check_output, labeled_data, saved_model, seed_of
    from bnens.cli._output import open_output
    from bnens.io._reader import find_columns, open_reader
    from bnens.scale._cluster import connect, map_cluster

    if arguments.train is not None and arguments.interval is None:
        raise ParameterError("--train serves only --interval. Add --interval 0.9, or leave --train out.")
    check_output(arguments.output, arguments.file, *arguments.data, arguments.train)
    model = saved_model(arguments)
    train = None if arguments.train is None else labeled_data(arguments.train, model.schema_, arguments)
    wanted = {
        "interval": arguments.interval,
        "train": train,
        "seed": seed_of(arguments),
        "explained": arguments.explain,
    }
    render = partial(_render, partial(_predictions, model, **wanted), arguments.json)
    with (
        connect(arguments.scheduler) as client,
        open_reader(arguments.data, reading_options(arguments), model.schema_) as reader,
        open_output(arguments.output) as stream,
    ):
        kept = [find_columns("--keep", arguments.keep, source) for source in reader.sources]
        jobs = _jobs(reader, model.schema_, kept, check=client is not None)
        _write(map(render, jobs) if client is None else map_cluster(client, render, jobs), stream, arguments.json)


def _jobs(reader: Any, schema: Any, kept: list[tuple[str, ...]], *, check: bool) -> Iterator[tuple[bool, Any, Any]]:
    """Whether it is the first, the rows, and the kept cells as they were written."""
    import pandas as pd

    read = reader.plans_for(schema)
    for number, chunk in enumerate(filter(len, reader.chunks("Predicting"))):
        X, names = read(chunk), zip(kept[0], kept[chunk.source.position], strict=True)
        if check:  # a worker's warning of unseen values would not be seen here
            schema.encode(X)
        cells = {name: chunk.columns[own].to_pandas(integer_object_nulls=True) for name, own in names}
        yield number == 0, X, pd.DataFrame(cells, index=X.index)


def _predictions(model: Any, X: Any, *, interval: float | None, train: Any, seed: int, explained: bool) -> Any:
    import pandas as pd

    from bnens.scale._dask_frames import prediction_frame

    parts = [prediction_frame(model, X)]
    if interval is not None:
        from bnens.bayes import predict_interval

        for kind, block in predict_interval(model, X, prob=interval, train=train, random_state=seed)._asdict().items():
            parts.append(pd.DataFrame(block, columns=[f"{kind}_{label}" for label in model.classes_]))
    if explained:
        from bnens.explanation import explain

        parts.append(explain(model, X).add_prefix("evidence_").reset_index(drop=True))
    return pd.concat(parts, axis=1)


def _render(predict: Any, as_json: bool, job: tuple[bool, Any, Any]) -> str:
    import io

    from bnens.cli._output import to_json
    from bnens.io._spreadsheet import write_csv

    is_first, X, kept = job
    result = predict(X)
    result = kept.rename(columns=lambda name: f"input_{name}" if name in result else name).join(result)
    if as_json:
        return ("[" if is_first else ",") + to_json(result)[1:-2]
    write_csv(result, text := io.StringIO(), header=is_first)
    return text.getvalue()


def _write(texts: Iterable[str], stream: TextIO, as_json: bool) -> None:
    stream.writelines(texts)
    stream.write("\n]\n" * as_json)

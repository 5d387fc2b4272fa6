"""Predict the class of each row, with its probabilities, as CSV or Parquet."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import TYPE_CHECKING, Any, NamedTuple

from bnens.cli._decision import add_decision, cost_files, with_rule_fitted
from bnens.cli._options import add_data, add_list, add_model_file, add_scheduler, add_seed, reading_options
from bnens.cli._ranking import Ranking, add_ranking
from bnens.exceptions import ParameterError

if TYPE_CHECKING:
    import pandas as pd

    from bnens._core.data.schema import Schema
    from bnens.cli._explaining import Explaining
    from bnens.io._reader import Reader


def add_arguments(parser: ArgumentParser) -> None:
    add_model_file(parser)
    add_data(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="the CSV or .parquet file to write (default: print CSV)")
    add_list(parser, "--keep", "COL", "copy a column")
    parser.add_argument("--interval", metavar="P", type=float, help="add credible intervals, such as 0.9")
    parser.add_argument("--train", metavar="DATA", help="the training rows, which an ensemble's intervals need")
    parser.add_argument("--weight", metavar="COL", help="the column of row weights in --train, if the fit had one")
    parser.add_argument("--explain", action="store_true", help="add each feature's weight of evidence")
    parser.add_argument("--reasons", metavar="N", type=int, help="add each row's N main reasons, in words")
    parser.add_argument("--density", action="store_true", help="add log P(features), which is low for unusual rows")
    add_list(parser, "--unknown", "COL", "a column that was not asked, which differs from one of empty cells")
    add_seed(parser)
    add_scheduler(parser)
    add_ranking(parser)
    add_decision(parser)


def run(arguments: Namespace) -> None:
    from bnens.cli._explaining import Explaining
    from bnens.cli._inputs import check_output, saved_model, seed_of, weighted_data
    from bnens.cli._unknown import asked_schema, unknown_features
    from bnens.cli._writing import write_rows
    from bnens.io._reader import open_reader
    from bnens.queries._joint import joint_of
    from bnens.scale._cluster import connect, map_cluster

    if arguments.train is not None and arguments.interval is None:
        raise ParameterError("--train serves only --interval. Add --interval 0.9, or leave --train out.")
    if arguments.weight is not None and arguments.train is None:
        raise ParameterError("--weight names a column of the --train rows. Give those, or leave --weight out.")
    check_output(arguments.output, arguments.file, *arguments.data, arguments.train, *cost_files(arguments))
    model = with_rule_fitted(saved_model(arguments), arguments)
    unknown = unknown_features(model, arguments)
    ranking = Ranking.of(model, unknown, arguments)
    if arguments.density:
        joint_of(model, "give the density of a row")
    train = None
    if arguments.train is not None:
        train = weighted_data(arguments.train, model.schema_, arguments, arguments.weight)
    predictor = _Predictor(
        model,
        arguments.interval,
        train,
        seed_of(arguments),
        Explaining.of(model, arguments),
        arguments.density,
        unknown,
    )
    asked = asked_schema(model.schema_, unknown)
    with (
        connect(arguments.scheduler) as client,
        open_reader(arguments.data, reading_options(arguments), asked) as reader,
    ):
        blocks = _read_blocks(reader, asked, arguments.keep, warn_of_unseen=client is not None)
        if ranking is not None:
            blocks = starmap(_Block, ranking.sort(blocks, client))
        answers = map(predictor, blocks) if client is None else map_cluster(client, predictor, blocks)
        write_rows(answers, arguments.output, as_json=arguments.json)


class _Block(NamedTuple):
    """Some rows as the model reads them, and the cells of --keep as they were written."""

    X: "pd.DataFrame"
    kept: "pd.DataFrame"


def _read_blocks(reader: "Reader", schema: "Schema", keep: list[str], *, warn_of_unseen: bool) -> Iterator[_Block]:
    import pandas as pd

    from bnens.io._reader import find_columns

    kept_names = [find_columns("keep", keep, source) for source in reader.sources]
    read = reader.schema_plan(schema, as_categories=True)
    for chunk in filter(len, reader.chunks("Predicting")):
        X = read(chunk)
        if warn_of_unseen and schema.columns:  # a worker's warning would not be seen here
            schema.encode(X)
        names = zip(kept_names[0], kept_names[chunk.source.position], strict=True)
        kept = {shown: pd.arrays.ArrowExtensionArray(chunk.columns[name]) for shown, name in names}
        yield _Block(X, pd.DataFrame(kept, index=X.index))


@dataclass(frozen=True)
class _Predictor:
    """Called on a block of rows, here or on a worker, it gives their part of the output."""

    model: Any
    interval: float | None
    train: Any
    seed: int
    explaining: "Explaining"
    gives_density: bool
    unknown: tuple[str, ...]

    def __call__(self, block: _Block) -> "pd.DataFrame":
        predictions = self._predict(block.X)
        clashes = {name: f"input_{name}" for name in block.kept if name in predictions}
        return block.kept.rename(columns=clashes).join(predictions)

    def _predict(self, X: "pd.DataFrame") -> "pd.DataFrame":
        import pandas as pd

        from bnens.cli._unknown import proba_without, with_empty_columns
        from bnens.scale._dask_frames import answer_frame

        if self.unknown:
            X = with_empty_columns(X, self.model.schema_, self.unknown)
        parts = [answer_frame(self.model, proba_without(self.model, X, self.unknown), X.index)]
        if self.gives_density:
            from bnens.queries._density import log_density_without

            parts.append(pd.DataFrame({"log_density": log_density_without(self.model, X, self.unknown)}))
        if self.interval is not None:
            from bnens.bayes import predict_interval

            interval = predict_interval(self.model, X, prob=self.interval, train=self.train, random_state=self.seed)
            for end, values in (("lower", interval.lower), ("upper", interval.upper)):
                parts.append(pd.DataFrame(values, columns=[f"{end}_{label}" for label in self.model.classes_]))
        parts += self.explaining.frames(self.model, X, self.unknown)
        return pd.concat(parts, axis=1)

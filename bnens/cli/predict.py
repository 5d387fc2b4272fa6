"""`bnens predict`: each row's answer and probabilities, with any intervals, reasons and ranks, a block at a time."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_integer, check_number
from bnens._basics.labels import shown_order
from bnens._basics.limits import MAX_FRAME_CELLS
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, hide, narrow_schema, resolve_feature, with_calendar_parts
from bnens._core.learners.scorecard.points import row_scores
from bnens._core.rule_arguments import need_positive
from bnens._estimators.access import apply_to_rows, fitted_network_model, positive_class
from bnens._estimators.any_classifier import log_odds_of_logs, predict_log_odds
from bnens._estimators.decision import gives_sets
from bnens.cli._arguments import reading_options, refuse_flags
from bnens.cli._models import cost_files, saved_model, seed_of, with_rule_fitted
from bnens.cli._output import note
from bnens.cli._tables import check_output, training_rows
from bnens.cli._writing import write_rows
from bnens.exceptions import DataError, ParameterError
from bnens.explanation._evidence import Weigher, check_reasons, evidence_frame, reasons_frame
from bnens.io._reader import Reader, find_columns, join_frames, open_reader
from bnens.queries._evidence import joint_of
from bnens.scale._cluster import connect, map_cluster
from bnens.scale._dask_frames import answer_frame

# Sorted rows go on in blocks of this size, so that their other columns take bounded memory.
_BLOCK_ROWS = 20_000
_OWN_COLUMNS = ("rank", "row")


def run(arguments: Namespace) -> None:
    for flag, is_given in (("--train", arguments.train is not None), ("--fixed-structure", arguments.fixed_structure)):
        if is_given and arguments.interval is None:
            raise ParameterError(f"{flag} serves only --interval. Add --interval 0.9, or leave {flag} out.")
    if arguments.weight is not None and arguments.train is None:
        raise ParameterError("--weight names a column of the --train rows. Give those, or leave --weight out.")
    check_output(arguments.output, arguments.file, *arguments.data, arguments.train, *cost_files(arguments))
    model = with_rule_fitted(saved_model(arguments), arguments)
    unknown = _unknown_features(model, arguments)
    ranking = _Ranking.of(model, unknown, arguments)
    if arguments.density:
        joint_of(model, "give the density of a row")
    predictor = _Predictor(
        model,
        unknown,
        gives_density=arguments.density,
        interval=None if arguments.interval is None else _interval_of(model, arguments),
        n_reasons=arguments.reasons,
        gives_evidence=arguments.explain,
        named_class=None if arguments.positive is None else positive_class(model),
    )
    if arguments.explain or arguments.reasons is not None:
        fitted_network_model(model)  # refuses any other model before a row is read
    if arguments.reasons is not None:
        check_reasons("--reasons", arguments.reasons)
    asked = _asked_schema(model.schema_, unknown)
    with (
        connect(arguments.scheduler) as client,
        open_reader(arguments.data, reading_options(arguments), asked) as reader,
    ):
        blocks = _read_blocks(reader, asked, arguments.keep, warn_of_unseen=client is not None)
        if ranking is not None:
            blocks = ranking.sort(blocks, client)
        answers = map(predictor, blocks) if client is None else map_cluster(client, predictor, blocks)
        write_rows(answers, arguments.output, as_json=arguments.json)


def _interval_of(model: Any, arguments: Namespace) -> Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]:
    """What gives each block its intervals. Whatever those need is fitted here, once."""
    from bnens.bayes._intervals import DEFAULT_DRAWS, uncertainty_of

    prob = check_number("--interval", arguments.interval, 0, 1)
    train = training_rows(arguments, model.schema_)
    uncertainty = uncertainty_of(model, train, arguments.fixed_structure, DEFAULT_DRAWS, seed_of(arguments))
    return partial(uncertainty.interval, prob=prob)


class _Block(NamedTuple):
    """Some rows as the model reads them, and the cells of --keep as they were written."""

    X: pd.DataFrame
    kept: pd.DataFrame


def _read_blocks(reader: Reader, schema: Schema, keep: list[str], *, warn_of_unseen: bool) -> Iterator[_Block]:
    kept_names = [find_columns("keep", keep, source) for source in reader.sources]
    read = reader.schema_plan(schema, as_categories=True)
    for chunk in filter(len, reader.chunks("Predicting")):
        X = read(chunk)
        if warn_of_unseen and schema.columns:  # a worker's warning would not be seen here
            schema.encode(X)
        names = zip(kept_names[0], kept_names[chunk.source.position], strict=True)
        kept = {shown: pd.arrays.ArrowExtensionArray(chunk.column(name)) for shown, name in names}
        yield _Block(X, pd.DataFrame(kept, index=X.index))


@dataclass(frozen=True)
class _Predictor:
    """Called on a block of rows, here or on a worker, it gives their part of the output."""

    model: Any
    unknown: tuple[str, ...]
    gives_density: bool
    interval: Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]] | None
    n_reasons: int | None
    gives_evidence: bool
    named_class: int | None  # the position of --positive. Without it, the evidence is for each row's own answer

    def __call__(self, block: _Block) -> pd.DataFrame:
        predictions = self._predict(block.X)
        clashes = {name: f"input_{name}" for name in block.kept if name in predictions}
        return block.kept.rename(columns=clashes).join(predictions)

    def _predict(self, X: pd.DataFrame) -> pd.DataFrame:
        if self.unknown:
            X = _with_empty_columns(X, self.model.schema_, self.unknown)
        parts = [answer_frame(self.model, _proba_without(self.model, X, self.unknown), X, with_sets=not self.unknown)]
        if hasattr(self.model, "predict_score"):
            scores = partial(row_scores, fitted_network_model(self.model))
            parts.append(pd.DataFrame({"score": _apply_without(self.model, scores, X, self.unknown, ())}, dtype=int))
        if self.gives_density:
            from bnens.queries._query import log_density_without

            parts.append(pd.DataFrame({"log_density": log_density_without(self.model, X, self.unknown)}))
        if self.interval is not None:
            shown = shown_order(self.model.classes_, self.model.schema_.class_order)
            for end, values in zip(("lower", "upper"), self.interval(X), strict=True):
                names = [f"{end}_{label}" for label in self.model.classes_[shown]]
                parts.append(pd.DataFrame(values[:, shown], columns=names))
        if self.n_reasons is not None:
            weigher = Weigher(self.model, positive_class(self.model), self.unknown)
            parts.append(reasons_frame(weigher, X, self.n_reasons).reset_index(drop=True))
        if self.gives_evidence:
            weigher = Weigher(self.model, self.named_class, self.unknown)
            parts.append(evidence_frame(weigher, X).add_prefix("evidence_").reset_index(drop=True))
        return pd.concat(parts, axis=1)


# --unknown: columns that were not asked


def _unknown_features(model: Any, arguments: Namespace) -> tuple[str, ...]:
    """The features that --unknown names."""
    if not arguments.unknown:
        return ()
    if arguments.interval is not None:
        raise ParameterError("--unknown cannot be combined with --interval. Leave one of them out.")
    refuse_flags(arguments, ("coverage", "by_class"), "With --unknown, prediction sets would not keep their coverage.")
    if gives_sets(model):
        note("note: The prediction sets are left out, as with --unknown they would not keep their coverage.")
    schema = fitted_network_model(model).schema
    return with_calendar_parts(schema, (resolve_feature(schema, name, "--unknown") for name in arguments.unknown))


def _asked_schema(schema: Schema, unknown: tuple[str, ...]) -> Schema:
    """The columns that a file must have. One whose columns are matched by position needs them all."""
    if not unknown or schema.naming == "positions":
        return schema
    return narrow_schema(schema, (position for position, name in enumerate(schema.features) if name not in unknown))


def _with_empty_columns(X: pd.DataFrame, schema: Schema, unknown: tuple[str, ...]) -> pd.DataFrame:
    """The rows with every column that the model reads. Whatever the file holds in an unknown column is set aside."""
    if schema.naming == "positions":
        return X
    filled = X.copy(deep=False)
    for name in unknown:
        filled[name] = np.nan
    return filled


def _proba_without(model: Any, X: pd.DataFrame, unknown: tuple[str, ...]) -> np.ndarray:
    """A model's probabilities with the features in `unknown` hidden in every row."""
    if not unknown:
        return model.predict_proba(X)
    return _apply_without(model, fitted_network_model(model).proba, X, unknown, model.classes_.shape)


def _log_odds_without(model: Any, X: pd.DataFrame, unknown: tuple[str, ...]) -> np.ndarray:
    """As `_proba_without`, for each class's log odds against the rest."""
    if not unknown:
        return predict_log_odds(model, X, model.predict_proba(X))
    return log_odds_of_logs(
        _apply_without(model, fitted_network_model(model).log_proba, X, unknown, model.classes_.shape)
    )


def _apply_without(
    model: Any,
    answer: Callable[[Encoded], np.ndarray],
    X: pd.DataFrame,
    unknown: tuple[str, ...],
    shape: tuple[int, ...],
) -> np.ndarray:
    schema = fitted_network_model(model).schema
    filled = _with_empty_columns(X, schema, unknown)
    return apply_to_rows(model, lambda encoded: answer(hide(schema, encoded, unknown)), filled, shape)


# --rank and --top: sorting by the positive class's probability


class _Scored(NamedTuple):
    """Rows as the model reads them, their cells of --keep, their numbers in the input, and their log odds."""

    X: pd.DataFrame
    kept: pd.DataFrame
    numbers: np.ndarray
    scores: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "_Scored":
        X, kept = (frame.iloc[rows].reset_index(drop=True) for frame in (self.X, self.kept))
        return _Scored(X, kept, self.numbers[rows], self.scores[rows])

    def best(self, top: int | None) -> "_Scored":
        """The first `top` in order of rank. Equal scores stay in the order of the input."""
        return self.take(np.lexsort((self.numbers, -self.scores))[:top])

    @classmethod
    def joined(cls, parts: list["_Scored"]) -> "_Scored":
        X, kept, numbers, scores = zip(*parts, strict=True)
        # To join two types of number, pandas would round a long key.
        has_one_type = all(frame.dtypes.equals(kept[0].dtypes) for frame in kept)
        kept_cells = pd.concat([frame if has_one_type else frame.astype(object) for frame in kept], ignore_index=True)
        return cls(join_frames(list(X)), kept_cells, np.concatenate(numbers), np.concatenate(scores))


@dataclass(frozen=True)
class _Ranking:
    """The order of rows by the log odds of the class at `positive`, with the features in `unknown` hidden.

    It is the order of their probabilities, and goes on where those round to 1 or 0.
    """

    model: Any
    positive: int
    unknown: tuple[str, ...]
    top: int | None

    @classmethod
    def of(cls, model: Any, unknown: tuple[str, ...], arguments: Namespace) -> "_Ranking | None":
        """None if the flags ask for no ranking."""
        if not arguments.rank and arguments.top is None:
            return None
        top = None if arguments.top is None else check_integer("--top", arguments.top, 1)
        if any(f"input_{name}" in arguments.keep and name in arguments.keep for name in _OWN_COLUMNS):
            raise ParameterError("A kept column rank or row is written as input_rank or input_row, which is kept too.")
        return cls(model, need_positive("A ranking", positive_class(model), model.schema_.classes), unknown, top)

    def sort(self, blocks: Iterable[_Block], client: Any) -> Iterator[_Block]:
        """Blocks in order of rank: the rows, and their `rank`, `row` and kept cells."""
        ranked = self._best(blocks, client)
        if ranked is None:
            return
        for start in range(0, len(ranked.scores), _BLOCK_ROWS):
            part = ranked.take(slice(start, start + _BLOCK_ROWS))
            kept = part.kept.rename(columns={name: f"input_{name}" for name in _OWN_COLUMNS})
            kept.insert(0, "row", part.numbers)
            kept.insert(0, "rank", start + 1 + np.arange(len(kept)))
            yield _Block(part.X, kept)

    def _best(self, blocks: Iterable[_Block], client: Any) -> _Scored | None:
        numbered = _numbered(blocks)
        parts: list[_Scored] = []
        for part in map(self._score, numbered) if client is None else map_cluster(client, self._score, numbered):
            parts.append(part)
            n_rows = sum(len(held.scores) for held in parts)
            if self.top is not None and n_rows > 2 * self.top:
                parts, n_rows = [_Scored.joined(parts).best(self.top)], self.top
            if n_rows * (part.X.shape[1] + part.kept.shape[1]) > MAX_FRAME_CELLS:
                raise DataError(
                    f"Ranking holds its rows in memory, and these are past the limit of {MAX_FRAME_CELLS:,} cells. "
                    "Keep fewer of them with --top N."
                )
        return _Scored.joined(parts).best(self.top) if parts else None

    def _score(self, numbered: tuple[pd.DataFrame, pd.DataFrame, np.ndarray]) -> _Scored:
        X, kept, numbers = numbered
        scores = _log_odds_without(self.model, X, self.unknown)[:, self.positive]
        return _Scored(X, kept, numbers, scores).best(self.top)


def _numbered(blocks: Iterable[_Block]) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, np.ndarray]]:
    """Rows count from 1, through all the files."""
    first = 1
    for block in blocks:
        yield block.X, block.kept, first + np.arange(len(block.X))
        first += len(block.X)

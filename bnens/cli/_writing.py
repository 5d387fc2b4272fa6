"""Writing rows as they come: as Parquet, as JSON, or as CSV that a spreadsheet opens without running any of it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from fsspec.compression import compr
from fsspec.utils import infer_compression

from bnens._basics.atomic import atomic_path
from bnens.exceptions import DataError, ParameterError
from bnens.io._options import notify
from bnens.io._sources.source import as_one_array, is_string

_BLOCK_CELLS = 1_000_000


def write_rows(frames: Iterable[pd.DataFrame], path: str | None, *, as_json: bool) -> None:
    """Write frames with the same columns to standard output, or to a file that appears only once it is whole.

    The file's name chooses Parquet, or a compression.
    """
    texts = (_json_texts if as_json else _csv_texts)(_in_blocks(frames))
    if path is None:
        sys.stdout.writelines(texts)
    elif Path(path).suffix.lower() in (".parquet", ".pq"):
        if as_json:
            raise ParameterError(f"--json writes JSON, but {path} is named as Parquet. Leave out --json, or rename it.")
        with atomic_path(path) as temporary:
            _write_parquet(frames, temporary)
    else:
        compression = infer_compression(path)
        member = {"filename": Path(path).stem} if compression == "zip" else {}
        with (
            atomic_path(path) as temporary,
            temporary.open("wb") as file,
            compr[compression](file, mode="wb", **member) as stream,
        ):
            stream.writelines(text.encode() for text in texts)


def _in_blocks(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The same rows, few enough at a time to hold as text."""
    for frame in frames:
        n_rows = max(1, _BLOCK_CELLS // frame.shape[1])
        for start in range(0, len(frame), n_rows):
            yield frame.iloc[start : start + n_rows]


def _json_texts(frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    """One array of objects, with null for a number that is not finite. pandas' `to_json` would round the others."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_PASSTHROUGH_DATETIME
    for number, frame in enumerate(frames):
        array = orjson.dumps(_to_table(frame).to_pylist(), default=str, option=options).decode()
        yield ("," if number else "[") + array.removeprefix("[").removesuffix("\n]")
    yield "\n]\n"


def _csv_texts(frames: Iterable[pd.DataFrame]) -> Iterator[str]:
    for number, frame in enumerate(frames):
        names = [str(name) for name in frame.columns]
        if not number:
            yield _csv_lines([_without_formulas(pa.array([name]), "the header") for name in names])
        columns = zip(names, (_spelled(_to_arrow(column)) for _, column in frame.items()), strict=True)
        yield _csv_lines([_without_formulas(cells, repr(name)) for name, cells in columns])


def _csv_lines(columns: list[pa.Array]) -> str:
    """Arrow quotes all text or none, so it is asked to only if some needs it."""
    texts = (cells.unique() for cells in columns if is_string(cells.type))
    needs_quotes = any(pc.match_substring_regex(cells, r'[,"\r\n]').true_count for cells in texts)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if needs_quotes else "none")
    lines = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, [""] * len(columns)), lines, options)
    return str(lines.getvalue(), "utf-8")


def _spelled(cells: pa.Array) -> pa.Array:
    """Numbers and text as they are, and the rest as Python writes it: True, and not Arrow's true."""
    if is_string(cells.type) or pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_timestamp(cells.type):  # pandas leaves out the clock if no row has one
        return pc.if_else(cells.is_valid(), pa.array(cells.to_pandas().astype(str), pa.string()), None)
    return _as_text(cells.to_pylist())


def _without_formulas(cells: pa.Array, place: str) -> pa.Array:
    """Text that starts like a formula gets an apostrophe. A signed number or a lone sign is harmless, and common."""
    if not is_string(cells.type):
        return cells
    distinct = cells.unique()
    doubtful = distinct.filter(pc.match_substring_regex(distinct, r"^[=+\-@\t\r]"))
    formulas = doubtful.filter(pc.invert(pc.match_substring_regex(doubtful, r"^[+-][\d.]*$")))
    if not len(formulas):
        return cells
    notify(
        [
            f"Put an apostrophe before the text in {place} that a spreadsheet would run as a formula. "
            "To keep it exactly, as for a join, name the output like out.parquet."
        ]
    )
    return pc.if_else(pc.is_in(cells, formulas), pc.binary_replace_slice(cells, 0, 0, "'"), cells)


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    with ExitStack() as stack:
        writer = None
        for frame in frames:
            table = _to_table(frame)
            writer = writer or stack.enter_context(pq.ParquetWriter(path, table.schema))
            for field, cells in zip(writer.schema, table.columns, strict=True):
                if cells.type != field.type and not is_string(field.type) and cells.null_count < len(cells):
                    raise DataError(
                        f"Column {field.name!r} is {field.type} in one input and {cells.type} in another, and Parquet "
                        "needs one type. Give inputs of one format, or write CSV."
                    )
            writer.write_table(table.cast(writer.schema))


def _to_table(frame: pd.DataFrame) -> pa.Table:
    return pa.table({str(name): _to_arrow(column) for name, column in frame.items()})


def _to_arrow(column: pd.Series) -> pa.Array:
    """The column's plain values. One that mixes types, or holds nothing, is text."""
    try:
        cells = as_one_array(pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        return _as_text(column.astype(object).where(column.notna(), None))
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    return cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells


def _as_text(values: Iterable[object]) -> pa.Array:
    return pa.array([None if value is None else str(value) for value in values], pa.string())

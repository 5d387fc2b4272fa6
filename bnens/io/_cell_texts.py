"""A frame's cells as text, a column at a time, since Python takes ten times as long over each cell."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# The text of a block of rows can pass 2 GB, which is all that Arrow's plain string holds.
TEXT = pa.large_string()
_PLAIN_TYPES = {"string": TEXT, "integer": pa.int64(), "boolean": pa.bool_()}


def plain_cells(column: pd.Series) -> pa.Array | None:
    """A column of text, integers, booleans or 64-bit floats as an Arrow array, and None for any other column."""
    if column.dtype == np.float64:
        return pa.array(column.to_numpy())
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = plain_cells(column.cat.categories.to_series())
        codes = column.cat.codes.to_numpy()
        return None if levels is None else levels.take(pa.array(codes, mask=codes < 0))
    arrow_type = _PLAIN_TYPES.get(pd.api.types.infer_dtype(column, skipna=True))
    if arrow_type is None:
        return None
    try:
        cells = pa.array(column, arrow_type, from_pandas=True)
    except (OverflowError, pa.ArrowInvalid):  # an integer past 63 bits
        return None
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def float_texts(numbers: np.ndarray) -> pa.Array:
    """Each number as Python's `repr` writes it, and null for NaN.

    Arrow finds the same shortest digits. It differs in when it writes an exponent or a point, which is put right here.
    """
    texts = pa.array(numbers, from_pandas=True).cast(TEXT)
    sizes = np.abs(numbers)
    is_large = sizes >= 1e10
    is_whole = (sizes == np.floor(sizes)) & ~is_large
    is_small = (sizes >= 1e-9) & (sizes < 1e-4)
    if is_whole.any():
        texts = _replace(texts, is_whole, join_texts([texts.filter(is_whole), ".0"]))
    if is_small.any():
        texts = _replace(texts, is_small, _with_two_digit_exponent(texts.filter(is_small)))
    if is_large.any():
        texts = _replace(texts, is_large, pa.array(map(repr, numbers[is_large].tolist()), TEXT))
    return texts


def _with_two_digit_exponent(texts: pa.Array) -> pa.Array:
    """Arrow's 1.5e-7 as 1.5e-07, and its 0.000015 as 1.5e-05."""
    texts = pc.replace_substring(texts, "e-", "e-0")
    for zeros, exponent in (("0.00000", "e-06"), ("0.0000", "e-05")):
        for sign in ("", "-"):
            is_chosen = pc.starts_with(texts, sign + zeros)
            if is_chosen.true_count:
                digits = pc.ascii_ltrim(texts.filter(is_chosen), "-0.")
                mantissas = pc.ascii_rtrim(pc.binary_replace_slice(digits, 1, 1, "."), ".")
                texts = _replace(texts, is_chosen, join_texts([sign, mantissas, exponent]))
    return texts


def _replace(texts: pa.Array, is_chosen: np.ndarray | pa.Array, replacements: pa.Array) -> pa.Array:
    return pc.replace_with_mask(texts, pa.array(is_chosen), replacements)


def join_texts(parts: Sequence[pa.Array | str], separator: str = "") -> pa.Array:
    """For each row, its parts end to end. A string is the same in every row, and a null is empty."""
    arrays = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, separator)]
    return pc.binary_join_element_wise(*arrays, null_handling="replace")


def join_rows(rows: pa.Array, separator: str) -> str:
    """All the rows' texts as one."""
    as_one_list = pa.LargeListArray.from_arrays([0, len(rows)], rows)
    return str(pc.binary_join(as_one_list, pa.scalar(separator, TEXT))[0].as_buffer(), "utf-8")

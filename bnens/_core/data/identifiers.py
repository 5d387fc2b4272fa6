"""The one rule for columns that name their rows: identifiers, free text and counters.

A model can only memorize such a column. It would keep every value in its saved file, and a counter in a file that is
sorted by class would give the class away.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import listing
from bnens._basics.labels import factorize
from bnens._core.data.columns import holds_numbers, set_aside_values
from bnens._core.data.distinct import first_rows
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.table import SparseColumn
from bnens._core.data.targets import LabeledTable

IDENTIFIER, FREE_TEXT, COUNTER = "an identifier", "free text", "a counter"

# With fewer rows, any column may have a new value in each.
_FEWEST_ROWS = 12
_NEARLY_ALL = 0.9
# With more levels than this, a level for every second row is too many as well.
_MANY_LEVELS = 100
_SPACES_IN_FREE_TEXT = 3
# Measurements that chance should have made equal this many times, and did not, are no measurements.
_EXPECTED_TIES = 6
# A sample has a larger proportion of distinct values than its table, so it clears most columns at little cost.
_SCREENED_ROWS = 1000
_IDENTIFIER_NAME = re.compile(
    r"""(?i:
        (.*[\W_])?(id|index|idx|key|uuid|guid)
        | id[\W_].*
        | (row|record|case|serial)[\W_]?(id|no|num|number|names?)?\.?
        | no\.? | nr\.? | \#
        | unnamed:\ \d+(\.\d+)?
    )
    | .*[a-z](Id|ID)""",
    re.VERBOSE,
)


def is_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.fullmatch(name))


def text_reason(n_filled: float, n_distinct: int, spaces_per_value: float = 0) -> str | None:
    """Why a column of text with so many values is no feature, or None if it is one."""
    most = n_filled * (0.5 if n_distinct > _MANY_LEVELS else _NEARLY_ALL)
    if n_filled < _FEWEST_ROWS or n_distinct <= most:
        return None
    return FREE_TEXT if spaces_per_value > _SPACES_IN_FREE_TEXT else IDENTIFIER


def whole_number_reason(name: str, n_filled: float, n_distinct: int, span: float = np.inf) -> str | None:
    """The same for whole numbers, which lie among `span` consecutive ones.

    An income differs in nearly every row too, so that alone is no sign. But n measurements have about n^2 / (2 span)
    ties or more, and a counter has none, even after its rows are shuffled or filtered.
    """
    if n_filled < _FEWEST_ROWS or n_distinct <= _NEARLY_ALL * n_filled:
        return None
    if is_identifier_name(name):
        return IDENTIFIER
    return COUNTER if n_distinct >= n_filled and n_distinct**2 >= 2 * span * _EXPECTED_TIES else None


def find_identifiers(labeled: LabeledTable, keep: Collection[str] = (), weight_kind: str = "auto") -> dict[str, str]:
    """The reason for each column that is no feature. Those in `keep` always are."""
    return without_identifiers(labeled, keep, weight_kind)[1]


def without_identifiers(
    labeled: LabeledTable, keep: Collection[str] = (), weight_kind: str = "auto"
) -> tuple[LabeledTable, dict[str, str]]:
    """The table with those columns emptied, and what `find_identifiers` gives."""
    keep = {*keep, *labeled.table.declared}
    reasons = _reasons(labeled, keep)
    if reasons and (weighting := labeled.weighting(weight_kind)) and weighting.are_frequencies:
        # A table of counts has each level in few rows, but in many observations.
        reasons = _reasons(labeled, keep, frequencies=labeled.weights)
    labeled = _emptied(labeled, reasons).screened(weight_kind)
    if labeled.copies is not None:  # an identifier that was copied with its row repeats
        copied = _reasons(labeled, keep, first_rows(pd.factorize(labeled.copies.ids)[0]))
        labeled, reasons = _emptied(labeled, copied), reasons | copied
    return labeled, reasons


def describe_reasons(reasons: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each reason, and its columns in words, such as "'id', 'email' as an identifier"."""
    for reason in dict.fromkeys(reasons.values()):
        yield reason, f"{listing(name for name in reasons if reasons[name] == reason)} as {reason}"


def _emptied(labeled: LabeledTable, names: Collection[str]) -> LabeledTable:
    if not names:
        return labeled
    table, empty = labeled.table, set_aside_values(labeled.table.n_rows)
    columns = tuple(empty if name in names else own for name, own in zip(table.names, table.columns, strict=True))
    return replace(labeled, table=replace(table, columns=columns, matrix=None))


def _reasons(
    labeled: LabeledTable, keep: Collection[str], rows: np.ndarray | None = None, frequencies: np.ndarray | None = None
) -> dict[str, str]:
    table, reasons = labeled.table, {}
    screened = uniform_sample(table.n_rows if rows is None else len(rows), _SCREENED_ROWS, seed=0)
    judged, screened = (slice(None), screened) if rows is None else (rows, rows[screened])
    for name, column in zip(table.names, table.columns, strict=True):
        if name in keep or isinstance(column, SparseColumn) or column.dtype.kind in "bcmM":
            continue
        if isinstance(column, pd.Categorical) and len(column.categories) <= _NEARLY_ALL * _FEWEST_ROWS:
            continue
        if _may_name_rows(column[screened]) and (reason := _reason(name, column[judged], frequencies)):
            reasons[name] = reason
    # Numbers that are all the table has are meant as features, as a dose of 1, 2, 3 may be.
    is_all = len(reasons) == len(table.names) and set(reasons.values()) == {COUNTER}
    return {} if is_all else reasons


def _may_name_rows(values: Any) -> bool:
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and (np.floor(values) < values).any():
        return False
    counts = np.bincount(factorize(values)[0] + 1)[1:]
    return bool(len(counts) > max(2, 0.4 * (counts.sum() - counts.max(initial=0))))


def _reason(name: str, values: Any, frequencies: np.ndarray | None) -> str | None:
    if holds_numbers(values):
        numbers = pd.to_numeric(pd.Series(values), errors="coerce").dropna()
        if numbers.dtype.kind not in "iuf" or (numbers % 1 != 0).any():
            return None
        n_filled = len(numbers) if frequencies is None else frequencies[numbers.index].sum()
        return whole_number_reason(name, n_filled, numbers.nunique(), float(numbers.max()) - float(numbers.min()) + 1)
    codes, distinct = factorize(values)
    texts = [value for value in distinct[:_SCREENED_ROWS] if isinstance(value, str | bytes)]
    if not isinstance(values, pd.Categorical) and 2 * len(texts) < len(distinct[:_SCREENED_ROWS]):
        return None  # dates, or numbers with a stray word, which is refused by name later
    counts = np.bincount(codes + 1, frequencies)[1:]
    # One placeholder, such as "none", must not hide the identifiers in the other rows.
    n_filled = counts.sum() - (counts.max() - 1 if len(counts) > _MANY_LEVELS else 0)
    return text_reason(n_filled, len(counts), sum(str(text).count(" ") for text in texts) / max(len(texts), 1))

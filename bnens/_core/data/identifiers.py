"""Setting aside the columns that only name their rows: identifiers, counters, and free text that is not read.

A model can only memorize such a column. It would keep every value in its saved file, and a counter in a file that is
sorted by class would give the class away. Every fit starts with `prepare`, which empties those columns and merges the
copies of a row, so that no learner needs to know of either.
"""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import listing
from bnens._basics.labels import factorize
from bnens._core.data.columns import holds_dates, holds_numbers, set_aside_values
from bnens._core.data.copies import DistinctRows, distinct_rows, first_rows, value_codes
from bnens._core.data.count_matrix import is_gathered
from bnens._core.data.dataset import Dataset
from bnens._core.data.free_text import NO_TEXT, TextChoice, is_free_text, name_words
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.sparse import SparseColumn, SparseColumns
from bnens.exceptions import IdentifierWarning, WeightWarning

# Whole weights with a larger mean would do real harm if they were importances.
_HARMLESS_MEAN = 3.0
_FEW_ROWS = 100

IDENTIFIER, FREE_TEXT, COUNTER = "an identifier", "free text", "a counter"
WHO_READS_TEXT = "The models boosted_forest and nb can read the words of free text: see `text_features`."

# With fewer rows, any column may have a new value in each.
_FEWEST_ROWS = 12
_NEARLY_ALL = 0.9
# With more levels than this, a level for every second row is too many as well.
_MANY_LEVELS = 100
# A value in this proportion of the rows may be a placeholder, such as "none". Some rare levels beside it are usual.
_PLACEHOLDER, _FEWEST_BESIDE_PLACEHOLDERS = 0.05, 25
# Numbers are no measurements if chance should have made 6 ties, and 4 more for each one that they have.
_EXPECTED_TIES, _EXPECTED_FOR_A_TIE = 6, 4
# Rows are sorted by class if the class changes at most this often, as a proportion of the changes in a random order.
_SORTED_CHANGES = 0.05
# The years 2002 to 2039, in seconds since 1970.
_EPOCH_SECONDS = 1.01e9, 2.2e9
# A sample has a larger proportion of distinct values than its table, so it clears most columns at little cost.
_SCREENED_ROWS = 1000
_IDENTIFIER_NAME = re.compile(
    r"""(?i:
        (.*[\W_])?(id|idx|key|uuid|guid) | index
        | id[\W_].*
        | (row|record|case|serial)[\W_]?(id|index|no|num|number|names?)?\.?
        | no\.? | nr\.? | \#
        | unnamed:\ \d+(\.\d+)?
    )
    | .*[a-z](Id|ID)""",
    re.VERBOSE,
)
_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+")
_MEASURE = re.compile(
    r"""(age|year|yr|quarter|month|week|day|date|datetime|time|timestamp|ts|epoch|hour|minute|second|duration|tenure
    |temp|temperature|celsius|degree|angle|pressure|dose|dosage|concentration|speed|voltage|frequency|wavelength
    |height|weight|mass|length|width|depth|distance|altitude|size|area|volume|kg|mg|ml|km|cm|mm
    |price|cost|income|salary|amount|balance|quantity|score|rate|percent|pct)s?""",
    re.VERBOSE,
)


def prepare(
    data: Dataset, keep: Collection[str] = (), weight_kind: str = "auto", text: TextChoice = NO_TEXT
) -> Dataset:
    """The table with its identifiers emptied, but for those in `keep`, its `text` marked, and its copies merged."""
    data, reasons = without_identifiers(data, keep, weight_kind, text)
    warn_of_identifiers(reasons)
    _warn_of_ambiguous_weights(data, weight_kind)
    return replace(data.merged(weight_kind), is_prepared=True)


def warn_of_identifiers(reasons: Mapping[str, str]) -> None:
    if reasons:
        advice = f" {WHO_READS_TEXT}" if FREE_TEXT in reasons.values() else ""
        warnings.warn(
            f"Set aside {', and '.join(words for _, words in describe_reasons(reasons))}. A model could only memorize "
            "such a column. To use one, name it in `categorical_features`, or for numbers in a dict for `numeric`."
            + advice,
            IdentifierWarning,
            stacklevel=5,
        )


def _warn_of_ambiguous_weights(data: Dataset, weight_kind: str) -> None:
    """A few rows that list a combination twice may be a survey, or a table of counts that lost a column."""
    if weight_kind != "auto" or data.table.n_rows >= _FEW_ROWS or data.weights.mean() <= _HARMLESS_MEAN:
        return
    if not data.has_frequencies(weight_kind):
        return
    if 2 * len(DistinctRows.of(data.table, data.labels + 1).labels) < data.table.n_rows:
        warnings.warn(
            f"The weights were read as frequencies, so {data.table.n_rows} rows stand for "
            f"{data.weights.sum():,.0f} observations. But most rows equal another, as in a survey. Say which with "
            '`weight_kind="frequency"` or `weight_kind="importance"`.',
            WeightWarning,
            stacklevel=5,
        )


# Finding the columns


def is_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.fullmatch(name))


def text_reason(n_filled: float, n_distinct: int) -> str | None:
    """Why a column of text with so many values is no feature, or None if it is one."""
    most = n_filled * (0.5 if n_distinct > _MANY_LEVELS else _NEARLY_ALL)
    if n_filled < _FEWEST_ROWS or n_distinct <= most:
        return None
    return IDENTIFIER


def whole_number_reason(name: str, n_filled: float, n_distinct: int) -> str | None:
    """The same for whole numbers, as far as the name tells. An income differs in nearly every row too."""
    return IDENTIFIER if _nearly_all_differ(n_filled, n_distinct) and is_identifier_name(name) else None


def find_identifiers(
    data: Dataset, keep: Collection[str] = (), weight_kind: str = "auto", text: TextChoice = NO_TEXT
) -> dict[str, str]:
    """The reason for each column that is no feature. Those in `keep` always are."""
    return without_identifiers(data, keep, weight_kind, text)[1]


def without_identifiers(
    data: Dataset, keep: Collection[str] = (), weight_kind: str = "auto", text: TextChoice = NO_TEXT
) -> tuple[Dataset, dict[str, str]]:
    """The table with those columns emptied and with the `text` to be read marked, and what `find_identifiers` gives."""
    if isinstance(data.table.columns, SparseColumns) or is_gathered(data.table):  # neither has text or counters
        return data, {}
    texts = text.named | data.table.texts.intersection(data.table.names).difference(keep)
    keep = {*keep, *data.table.declared, *texts}
    reasons = _reasons(data, keep)
    are_counted = bool(reasons) and data.has_frequencies(weight_kind)
    texts |= _find_texts(data, keep, reasons, are_counted)
    if are_counted:
        # A table of counts has each level in few rows, but in many observations.
        reasons = _reasons(data, keep, frequencies=data.weights)
    read, keep = text.among(texts), keep | texts
    reasons |= {name: FREE_TEXT for name in data.table.names if name in texts}
    reasons = {name: reason for name, reason in reasons.items() if name not in read}
    if read != data.table.texts:
        data = replace(data, table=replace(data.table, texts=read))
    data = _emptied(data, reasons).screened(weight_kind)
    if data.copies is not None:  # an identifier that was copied with its row repeats
        copied = _reasons(data, keep, first_rows(pd.factorize(data.copies.ids)[0]))
        data, reasons = _emptied(data, copied), reasons | copied
    if data.groups is not None:
        of_groups = _names_of_groups(data, data.groups, keep)
        data, reasons = _emptied(data, of_groups), reasons | of_groups
    return data, reasons


def _find_texts(data: Dataset, keep: Collection[str], suspects: Collection[str], are_counted: bool) -> set[str]:
    """The columns of free text. `suspects` are those that may name their rows, and would so hide the copies."""

    def rows(name: str) -> np.ndarray:
        return distinct_rows(_emptied(data, set(suspects) - {name}).table, data.labels)

    strings = ((name, column) for name, column in _candidates(data, keep) if column.dtype.kind in "OUT")
    return {name for name, own in strings if is_free_text(name, own, partial(rows, name), are_counted=are_counted)}


def describe_reasons(reasons: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each reason, and its columns in words, such as "'id', 'email' as an identifier"."""
    for reason in dict.fromkeys(reasons.values()):
        yield reason, f"{listing(name for name in reasons if reasons[name] == reason)} as {reason}"


def _emptied(data: Dataset, names: Collection[str]) -> Dataset:
    if not names:
        return data
    table, empty = data.table, set_aside_values(data.table.n_rows)
    columns = tuple(empty if name in names else own for name, own in zip(table.names, table.columns, strict=True))
    return replace(data, table=replace(table, columns=columns, matrix=None))


def _reasons(
    data: Dataset, keep: Collection[str], rows: np.ndarray | None = None, frequencies: np.ndarray | None = None
) -> dict[str, str]:
    """The reason for each column that names its rows, judged on `rows` or on all, each counted by its frequency."""
    table, reasons = data.table, {}
    screened = uniform_sample(table.n_rows if rows is None else len(rows), _SCREENED_ROWS, seed=0)
    judged, screened = (slice(None), screened) if rows is None else (rows, rows[screened])
    labels = data.labels[judged]
    for name, column in _candidates(data, keep):
        if isinstance(column, pd.Categorical) and len(column.categories) <= _NEARLY_ALL * _FEWEST_ROWS:
            continue
        if _may_name_rows(column[screened]) and (reason := _reason(name, column[judged], labels, frequencies)):
            reasons[name] = reason
    # Numbers that are all the table has are meant as features, as a dose of 1, 2, 3 may be.
    is_all = len(reasons) == len(table.names) and set(reasons.values()) == {COUNTER}
    return {} if is_all else reasons


def _candidates(data: Dataset, keep: Collection[str]) -> Iterator[tuple[str, Any]]:
    for name, column in zip(data.table.names, data.table.columns, strict=True):
        if not (name in keep or isinstance(column, SparseColumn) or column.dtype.kind in "bcmM"):
            yield name, column


def _names_of_groups(data: Dataset, groups: np.ndarray, keep: Collection[str]) -> dict[str, str]:
    """The columns whose values each belong to one group, and so say nothing of a new one."""
    groups = pd.factorize(groups)[0]
    first, screened, reasons = first_rows(groups), uniform_sample(len(groups), _SCREENED_ROWS, seed=0), {}
    if len(first) < 2:
        return {}
    for name, column in _candidates(data, keep):
        if not _lies_within_groups(column[screened], groups[screened]):
            continue
        if not holds_numbers(column):
            is_name = _holds_text(column) and _lies_within_groups(column, groups)
            reason = IDENTIFIER if is_name else None
        else:  # a person's height is their own too, so numbers are judged as in a table with a row for each group
            codes = value_codes(column)
            is_constant = (codes == codes[first][groups]).all()
            reason = _number_reason(name, column[first], data.labels[first], None) if is_constant else None
        if reason:
            reasons[name] = reason
    return reasons


def _lies_within_groups(values: Any, groups: np.ndarray) -> bool:
    """Whether nearly all of a typical group's values occur in no other group."""
    codes = value_codes(values)
    codes, groups = codes[codes > 0], groups[codes > 0]
    if not len(codes) or (groups == groups[0]).all():
        return False
    n_groups = np.bincount(pd.unique(groups.astype(np.int64) * (codes.max() + 1) + codes) % (codes.max() + 1))
    if np.count_nonzero(n_groups == 1) >= _FEWEST_BESIDE_PLACEHOLDERS and np.count_nonzero(n_groups > 1) == 1:
        return True  # the one value that groups share is a placeholder
    return bool(np.average(n_groups[codes] == 1, weights=1 / np.bincount(groups)[groups]) > _NEARLY_ALL)


def _nearly_all_differ(n_filled: float, n_distinct: int) -> bool:
    return n_filled >= _FEWEST_ROWS and n_distinct > _NEARLY_ALL * n_filled


def _may_name_rows(values: Any) -> bool:
    """A quick screen of a sample: no fractions, and either many distinct values or many that occur once."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and (np.floor(values) < values).any():
        return False
    counts = np.bincount(factorize(values)[0] + 1)[1:]
    rare = counts[counts < _PLACEHOLDER * counts.sum()]
    return bool(
        len(counts) > max(2, 0.4 * (counts.sum() - counts.max(initial=0))) or len(rare) > max(2, 0.8 * rare.sum())
    )


def _holds_text(values: Any) -> bool:
    """False for dates, and for numbers with a stray word, which is refused by name later."""
    if isinstance(values, pd.Categorical):
        return True
    distinct = factorize(values)[1][:_SCREENED_ROWS]
    return 2 * sum(isinstance(value, str | bytes) for value in distinct) >= len(distinct) and not holds_dates(values)


def _reason(name: str, values: Any, labels: np.ndarray, frequencies: np.ndarray | None) -> str | None:
    """Why a column of any type is no feature, or None if it is one."""
    if holds_numbers(values):
        return _number_reason(name, values, labels, frequencies)
    codes, distinct = factorize(values)
    texts = [str(value) for value in distinct[:_SCREENED_ROWS]]
    if 2 * sum(bool(_ADDRESS.fullmatch(text)) for text in texts) > len(texts):
        frequencies = None  # an address is one person's, however large the weight
    counts = np.bincount(codes + 1, frequencies)[1:]
    # Placeholders, such as "none", must not hide the identifiers in the other rows.
    n_filled = counts.sum() - (counts.max() - 1 if len(counts) > _MANY_LEVELS else 0)
    reason = text_reason(n_filled, len(counts))
    rare = counts[counts < _PLACEHOLDER * counts.sum()]
    if not reason and len(rare) >= _FEWEST_BESIDE_PLACEHOLDERS and _nearly_all_differ(rare.sum(), len(rare)):
        reason = text_reason(rare.sum(), len(rare))
    return reason if reason and _holds_text(values) else None


def _number_reason(name: str, values: Any, labels: np.ndarray, frequencies: np.ndarray | None) -> str | None:
    """Whole numbers that nearly all differ are an identifier by their name, or a counter by their spacing."""
    filled = pd.to_numeric(pd.Series(values), errors="coerce").dropna()
    if filled.dtype.kind not in "iuf" or (filled % 1 != 0).any():
        return None
    n_filled = len(filled) if frequencies is None else frequencies[filled.index].sum()
    if not _nearly_all_differ(n_filled, n_distinct := filled.nunique()):
        return None
    if reason := whole_number_reason(name, n_filled, n_distinct):
        return reason
    numbers = filled.to_numpy()
    if _is_measure_name(name) or _are_times(numbers):
        return None
    return COUNTER if _count_rows(numbers, labels[filled.index], n_filled - n_distinct) else None


def _is_measure_name(name: str) -> bool:
    return any(map(_MEASURE.fullmatch, name_words(name)))


def _are_times(numbers: np.ndarray) -> bool:
    """Whether they are days such as 20240131, or times since 1970 in seconds or a smaller unit."""
    least, greatest = float(numbers.min()), float(numbers.max())
    if least >= 1900_00_00 and greatest < 2100_00_00:
        return not pd.to_datetime(numbers.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce").hasnans
    is_epoch = any(
        _EPOCH_SECONDS[0] <= least / unit <= greatest / unit <= _EPOCH_SECONDS[1] for unit in 1e3 ** np.arange(4)
    )
    return is_epoch and greatest - least > 2 * len(numbers)


def _count_rows(numbers: np.ndarray, labels: np.ndarray, n_ties: float) -> bool:
    """Whether whole numbers that nearly all differ are a counter.

    n measurements among s possible values have about n^2 / (2 s) ties or more. A counter has next to none, even after
    its rows are shuffled or filtered. Numbers in wider steps, or that only rise with the rows, may as well be doses or
    sorted prices. They are a counter if the classes come in blocks along them, as in a file that is sorted by class.
    """
    order = np.argsort(numbers, kind="stable")
    gaps = np.diff(numbers[order]).astype(np.float64)
    # The most possible values among which measurements would have had more ties than these.
    most_values = len(numbers) ** 2 / (2 * (_EXPECTED_TIES + _EXPECTED_FOR_A_TIE * max(n_ties, 0)))
    if gaps.sum() + 1 <= most_values:
        return True
    step = np.gcd.reduce(np.minimum(gaps, 2.0**62).astype(np.int64))
    rises = np.mean(numbers[1:] > numbers[:-1])
    is_regular = gaps.sum() + step <= most_values * step or max(rises, 1 - rises) > _NEARLY_ALL
    return bool(is_regular) and _come_in_blocks(labels[order])


def _come_in_blocks(labels: np.ndarray) -> bool:
    """Whether the class changes far less often along these rows than in a random order."""
    counts = np.unique(labels, return_counts=True)[1]
    by_chance = len(labels) - counts @ counts / len(labels)
    fewest = len(counts) - 1
    return bool(
        by_chance > 2 * fewest > 0 and np.count_nonzero(np.diff(labels)) <= max(fewest, _SORTED_CHANGES * by_chance)
    )

"""Whether new rows differ from those that a model learned from, which its counts describe.

A change is reported only if it is both large and beyond chance: few rows differ widely by chance, and many rows make
the smallest difference significant.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from bnens._basics.arguments import Classifier
from bnens._basics.labels import format_number, plain
from bnens._core.counts.counts import Counts, covers, stored_keys
from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens._core.data.dataset import Dataset
from bnens._estimators.access import class_proportions, fitted_model
from bnens.report._html import percent, quoted

# The chance of a false alarm, for the classes and for all the columns together.
_SIGNIFICANCE_LEVEL = 0.001
_LEAST_MOVED_SHARE = 0.1
_LEAST_CLASS_RATIO = 1.5
_LEAST_CLASS_DIFFERENCE = 0.005
# Two normal distributions this many standard deviations apart differ in a tenth of their rows.
_LEAST_MEAN_SHIFT = 0.25
_LEAST_EXPECTED_ROWS = 5
_MOST_LEVELS = 20
_MOST_BINS = 10


@dataclass(frozen=True)
class Change:
    """A class or a column that has drifted, with what changed most in it. `size` is the share of rows that moved."""

    name: str
    what: str
    before: str
    after: str
    size: float


@dataclass(frozen=True)
class Drift:
    """The changes, the largest first, and the features of which the model keeps no counts."""

    classes: list[Change]
    columns: list[Change]
    unchecked: list[str]


def find_drift(model: Classifier, rows: Dataset, assumed: np.ndarray | None = None) -> Drift:
    """`assumed` has the class priors that are expected, by default those that the model assumes."""
    counts = fitted_model(model).counts
    schema = counts.schema
    checked = [column for column in schema.columns if covers(counts, [column.name])]
    changes = []
    for column in checked:
        compare = _discrete_change if column.is_discrete else _mean_change
        change = compare(column, counts, rows, _SIGNIFICANCE_LEVEL / len(checked))
        if change is not None:
            changes.append(change)
    unchecked = [name for name in schema.features if not covers(counts, [name])]
    classes = _class_changes(class_proportions(model) if assumed is None else assumed, counts, rows)
    return Drift(_largest_first(classes), _largest_first(changes), unchecked)


def _largest_first(changes: list[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: -change.size)


def _effective_size(rows: Dataset) -> int:
    """Kish's number of independent rows whose mean would be as precise: (sum w)^2 / sum(w^2)."""
    fractions = rows.weights / rows.weights.sum()
    return round(1 / (fractions @ fractions))


def _as_counts(codes: np.ndarray, rows: Dataset, n_codes: int) -> np.ndarray:
    """The rows with each code, with weights scaled to the number of rows that they are worth."""
    totals = np.bincount(codes, rows.weights, minlength=n_codes)
    return totals * _effective_size(rows) / totals.sum()


def _class_changes(assumed: np.ndarray | None, counts: Counts, rows: Dataset) -> list[Change]:
    """The classes whose proportion has moved, by Fisher's exact test. A rare class matters by its ratio."""
    if assumed is None:
        return []
    new_classes = [plain(label) for label in rows.y.unique() if plain(label) not in counts.schema.classes]
    classes = [*counts.schema.classes, *new_classes]
    assumed = np.pad(assumed, (0, len(new_classes)))
    n_before = round(counts.table().sum()) if stored_keys(counts) else _effective_size(rows)
    n_after = _effective_size(rows)
    found = [rows.mean(rows.y.to_numpy() == label) for label in classes]
    changes = []
    for label, before, after in zip(classes, assumed, found, strict=True):
        difference = abs(after - before)
        has_large_ratio = max(before, after) >= _LEAST_CLASS_RATIO * min(before, after)
        if difference < (_LEAST_CLASS_DIFFERENCE if has_large_ratio else _LEAST_MOVED_SHARE):
            continue
        in_class = np.round([before * n_before, after * n_after]).astype(int)
        p_value = stats.fisher_exact([in_class, [n_before, n_after] - in_class]).pvalue
        if p_value < _SIGNIFICANCE_LEVEL / len(classes):
            changes.append(Change(str(label), "share of the rows", percent(before), percent(after), difference))
    return changes


def _discrete_change(column: Column, counts: Counts, rows: Dataset, level: float) -> Change | None:
    """By the total variation distance and the chi-squared test, over groups of codes that are large enough for it."""
    values = rows.X[column.name]
    codes = np.empty(len(rows), dtype=np.int64)
    encode_discrete(column, values.array, codes)
    is_new_level = (codes == column.n_states) & values.notna().to_numpy()
    codes[is_new_level] += 1
    # The codes are the states, then "missing", then any level that training lacked.
    before = np.append(counts.table(column.name).sum(axis=0), 0)
    table = np.array([before, _as_counts(codes, rows, len(before))])

    groups = _groups_of_codes(column, table)
    merged = np.array([np.bincount(groups, side) for side in table])
    merged = merged[:, merged.any(axis=0)]
    shares = merged / merged.sum(axis=1, keepdims=True)
    moved_share = np.abs(shares[0] - shares[1]).sum() / 2
    if moved_share < _LEAST_MOVED_SHARE or stats.chi2_contingency(merged).pvalue >= level:
        return None
    what, share_before, share_after = _largest_change(column, table / table.sum(axis=1, keepdims=True))
    return Change(column.name, what, percent(share_before), percent(share_after), moved_share)


def _groups_of_codes(column: Column, table: np.ndarray) -> np.ndarray:
    """Each code's group. Neighboring bins are joined, and rare levels share the group 0 with the new ones."""
    totals = table.sum(axis=0)
    least_total = _LEAST_EXPECTED_ROWS * totals.sum() / table.sum(axis=1).min()
    groups = 1 + np.arange(len(totals))
    groups[-1] = 0
    if column.kind == "binned":
        bins = totals[: len(column.cuts) + 1]
        step = max(least_total, totals.sum() / _MOST_BINS)
        middles = np.cumsum(bins) - bins / 2
        groups[: len(bins)] = len(totals) + (middles // step).astype(int)
    sizes = np.bincount(groups, totals)
    is_kept = sizes >= least_total
    is_kept[np.argsort(-sizes, kind="stable")[_MOST_LEVELS:]] = False
    return np.where(is_kept[groups], groups, 0)


def _largest_change(column: Column, shares: np.ndarray) -> tuple[str, float, float]:
    """The values whose share changed most, in words, and that share before and after."""
    n_values = column.n_states - column.missing_level
    candidates = {"missing": shares[:, n_values:-1].sum(axis=1), "a value not seen before": shares[:, -1]}
    for code, value in enumerate(column.levels):
        candidates[quoted(value)] = shares[:, code]
    for code, cut in enumerate(column.cuts):
        candidates[f"above {_format_value(column, cut)}"] = shares[:, code + 1 : n_values].sum(axis=1)
    what = max(candidates, key=lambda key: np.ptp(candidates[key]))
    before, after = candidates[what]
    return what, before, after


def _mean_change(column: Column, counts: Counts, rows: Dataset, level: float) -> Change | None:
    """Of a Gaussian feature the model keeps moments, so its mean is compared, by Welch's test."""
    numbers = as_numbers(column.name, rows.X[column.name].array)
    filled = np.flatnonzero(~np.isnan(numbers))
    moments = counts.moments(column.name)
    n_before = moments.weight.sum()
    if min(len(filled), n_before) < 2 * _LEAST_EXPECTED_ROWS:
        return None
    before = np.average(moments.mean[:, 0], weights=moments.weight)
    between_classes = moments.weight @ (moments.mean[:, 0] - before) ** 2
    variance_before = (moments.scatter.sum() + between_classes) / n_before
    rows, numbers = rows.take(filled), numbers[filled]
    after = rows.mean(numbers)
    variance_after = rows.mean((numbers - after) ** 2)

    spread = np.sqrt((variance_before + variance_after) / 2)
    if spread == 0 or abs(after - before) < _LEAST_MEAN_SHIFT * spread:
        return None
    test = stats.ttest_ind_from_stats(
        before,
        np.sqrt(variance_before),
        n_before,
        after,
        np.sqrt(variance_after),
        _effective_size(rows),
        equal_var=False,
    )
    if not test.pvalue < level:
        return None
    moved_share = 2 * stats.norm.cdf(abs(after - before) / spread / 2) - 1
    return Change(column.name, "the mean", _format_value(column, before), _format_value(column, after), moved_share)


def _format_value(column: Column, value: float) -> str:
    if column.is_date:
        return str(np.datetime64(round(value), "s").astype("datetime64[D]"))
    return format_number(value, 4)

"""What should worry the reader, such as drift or a leak. Each kind is one warning, however many columns have it.

Drift is a difference between new rows and the model's counts. It is reported only if it is both large and beyond
chance: few rows differ widely by chance, and many rows make the smallest difference significant.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy import stats

from bnens._basics.arguments import Classifier, counted
from bnens._basics.labels import class_positions, format_number, plain
from bnens._core.counts.counts import Counts, covers, lacking_states, stored_keys
from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens._core.data.dataset import Dataset
from bnens._core.data.schema import with_calendar_parts
from bnens._core.families.registry import single_valued
from bnens._estimators.access import class_proportions, fitted_model
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens.evaluation._fitted import can_recognize_rows
from bnens.interop._graphs import unused_features, used_arcs
from bnens.report._analysis import Analysis, fit_copy, of_seen_classes
from bnens.report._html import join, parts, percent, quoted, table, with_and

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

_MOST_SHOWN = 4
_LEAST_ROWS_IN_CLASS = 4

_LEAST_TEST_ROWS = 10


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


def drift_of(analysis: Analysis) -> Drift | None:
    """How the new rows differ from the training rows; None if both were drawn from the one table alike."""
    if analysis.is_saved:
        return find_drift(analysis.model, analysis.rows)
    if analysis.splitting.kind not in ("times", "test"):
        return None
    train, test = analysis.split
    margins = fit_copy(NaiveBayesClassifier(numeric="quantile", weight_kind=analysis.weight_kind), train, analysis.seed)
    assumed = analysis.rule.priors if analysis.rule is not None and analysis.is_scored_as_fitted else None
    return find_drift(margins, test, assumed)


def find_drift(model: Classifier, rows: Dataset, assumed: np.ndarray | None = None) -> Drift:
    """`assumed` has the class priors that are expected, by default those that the model assumes."""
    counts = fitted_model(model).counts
    schema = counts.schema
    checked = [schema[name] for name in single_valued(schema, schema.features) if covers(counts, [name])]
    changes = []
    for column in checked:
        compare = _mean_change if lacking_states(schema, [column.name]) else _discrete_change
        change = compare(column, counts, rows, _SIGNIFICANCE_LEVEL / len(checked))
        if change is not None:
            changes.append(change)
    unchecked = [name for name in schema.features if schema[name] not in checked]
    classes = _class_changes(class_proportions(model) if assumed is None else assumed, counts, rows)
    return Drift(sorted(classes, key=_largest_first), sorted(changes, key=_largest_first), unchecked)


def _largest_first(change: Change) -> float:
    return -change.size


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
    sample_before = before, np.sqrt(variance_before), n_before
    sample_after = after, np.sqrt(variance_after), _effective_size(rows)
    test = stats.ttest_ind_from_stats(*sample_before, *sample_after, equal_var=False)
    if not test.pvalue < level:
        return None
    moved_share = 2 * stats.norm.cdf(abs(after - before) / spread / 2) - 1
    return Change(column.name, "the mean", _format_value(column, before), _format_value(column, after), moved_share)


def _format_value(column: Column, value: float) -> str:
    if column.is_date:
        return str(np.datetime64(round(value), "s").astype("datetime64[D]"))
    return format_number(value, 4)


# The warnings


def warnings_of(analysis: Analysis, drift: Drift | None) -> Markup:
    """The gravest come first, and those past the first few are folded away."""
    candidates = [
        _leaks(analysis),
        _class_drift(analysis, drift),
        _column_drift(analysis, drift),
        _unchecked(analysis),
        _small_classes(analysis),
        _unused(analysis),
        _majority_only(analysis),
    ]
    found = [warning for warning in candidates if warning is not None]
    if len(found) <= _MOST_SHOWN + 1:  # folding one warning would save no room
        return join(*found)
    others = found[_MOST_SHOWN:]
    return join(*found[:_MOST_SHOWN], parts.folded(f"{len(others)} more warnings", join(*others)))


def _leaks(analysis: Analysis) -> Markup | None:
    leaks = _leaking_features(*analysis.split, analysis.weight_kind)
    if not leaks:
        return None
    names = with_and([quoted(name) for name in leaks])
    accuracy = percent(1 - max(leaks.values()))
    if len(leaks) == 1:
        headline, alone = f"{names} gives the label away.", f"Alone it is right on {accuracy}"
    else:
        headline, alone = f"{names} give the label away.", f"Each alone is right on at least {accuracy}"
    advice = "If a column is known only after the outcome, these results are too good: leave it out."
    return parts.warning(headline, f"{alone} of new rows. {advice}")


def _leaking_features(train: Dataset, test: Dataset, weight_kind: str) -> dict[str, float]:
    """The columns that alone make under a twentieth of the baseline's mistakes on `test`, with their errors."""
    test = of_seen_classes(test, train)
    if len(test) < _LEAST_TEST_ROWS or min(train.y.nunique(), test.y.nunique()) < 2:
        return {}
    train = replace(train, groups=None)  # with groups, a column that names them would be set aside
    model = fit_copy(NaiveBayesClassifier(missing="category", weight_kind=weight_kind), train, seed=0)
    schema = model.schema_
    train_labels = class_positions(train.y, model.classes_)
    test_labels = class_positions(test.y, model.classes_)
    # The commonest class of the test rows, so that a change of the class priors is not taken for a leak.
    baseline_error = test.mean(test_labels != np.bincount(test_labels, test.weights).argmax())
    columns = zip(schema.features, schema.encode(train.X).codes, schema.encode(test.X).codes, strict=True)
    leaks = {}
    for name, train_codes, test_codes in columns:
        rule = _one_feature_rule(model.counts_.table(name), train_codes, train_labels)
        error = test.mean(rule[test_codes] != test_labels)
        if error < baseline_error / 20:
            leaks[name] = error
    return leaks


def _one_feature_rule(counts: np.ndarray, codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The class for each state. A new state gets the class that has the most states that occur in one row only."""
    rows_in_state = np.bincount(codes, minlength=counts.shape[1])
    # A state that training lacks is most like those that it saw only once, as in Good and Turing's estimate.
    singletons = np.bincount(labels[rows_in_state[codes] == 1], minlength=len(counts))
    tie_breaker = counts.sum(axis=1) / counts.sum()
    class_of_new_state = (singletons + tie_breaker).argmax()
    return np.where(rows_in_state > 0, counts.argmax(axis=0), class_of_new_state)


def _new_rows(analysis: Analysis) -> str:
    return analysis.splitting.tested_phrase if analysis.is_scored_as_fitted else "the latest rows"


def _class_drift(analysis: Analysis, drift: Drift | None) -> Markup | None:
    if drift is None or not drift.classes:
        return None
    changes = drift.classes
    if analysis.positive is not None:
        changes = [change for change in changes if change.name == str(analysis.positive_label)] or changes
    first = changes[0]
    before = "the model assumes" if analysis.is_scored_as_fitted else "the rows before them had"
    text = (
        f"{quoted(first.name)} is {first.after} of {_new_rows(analysis)}, where {before} {first.before}. "
        "That shifts the probabilities, and with them any threshold. Fit on recent rows"
    )
    if drift.columns:
        text += f". The columns have drifted too, so {analysis.reword('`class_prior`')} alone could overshoot."
    else:
        text += f", or give the shares that you expect with {analysis.reword('`class_prior`')}."
    details = _changes_table("Class", changes) if len(changes) > 1 else ""
    return parts.warning("The classes have drifted.", text, details)


def _column_drift(analysis: Analysis, drift: Drift | None) -> Markup | None:
    if drift is None or not drift.columns:
        return None
    verb = "has" if len(drift.columns) == 1 else "have"
    names = with_and([quoted(change.name) for change in drift.columns])
    text = (
        f"{_new_rows(analysis).capitalize()} differ from the training rows in {names}. "
        "The model knows less about such rows, so expect it to age, and fit it again as new rows come."
    )
    headline = f"{counted(len(drift.columns), 'column')} {verb} drifted."
    return parts.warning(headline, text, _changes_table("Column", drift.columns))


def _changes_table(subject: str, changes: list[Change]) -> Markup:
    cells = [(change.name, change.what, change.before, change.after) for change in changes]
    return parts.folded("What changed", table([subject, "Largest change", "In training", "In the new rows"], cells))


def _unchecked(analysis: Analysis) -> Markup | None:
    if not analysis.is_saved or can_recognize_rows(analysis.model):
        return None
    text = "A model looks far better on the rows that it learned from, and this one keeps nothing to know them by."
    return parts.warning("This holds only if the model was fitted on other rows.", text)


def _small_classes(analysis: Analysis) -> Markup | None:
    if analysis.scores.rows.y.nunique() == 1:
        text = "They cannot show how well the model tells classes apart."
        return parts.warning("The rows that were scored all have one class.", text)
    rows = analysis.rows
    are_frequencies = analysis.scores.n_observations > len(rows)
    sizes = pd.Series(rows.weights if are_frequencies else 1, rows.y.index).groupby(rows.y, observed=True).sum()
    rare = [quoted(label) for label, size in sizes.items() if 0 < size < _LEAST_ROWS_IN_CLASS]
    if not rare or analysis.is_saved:
        return None
    text = "That is too few to learn and to test, and it inflates log loss."
    return parts.warning(f"There are under four rows of {with_and(rare)}.", text)


def features_not_used(model: Classifier) -> list[str]:
    """Those left with a single bin or level, and those that are in none of the model's networks."""
    fitted = fitted_model(model)
    if not fitted.networks:
        return [] if fitted.reads_raw_cells else unused_features(fitted.schema)
    used = {name for network in fitted.networks for arc in used_arcs(network) for name in arc}
    used.update(fitted.used_texts)
    return [name for name in fitted.schema.features if name not in used]


def _unused(analysis: Analysis) -> Markup | None:
    schema, left_out = fitted_model(analysis.model).schema, set(features_not_used(analysis.model))
    unused = [
        column.name
        for column in analysis.schema.columns
        if not column.is_set_aside and left_out.issuperset(with_calendar_parts(schema, [column.name]))
    ]
    if not unused:
        return None
    n_features = counted(len(analysis.schema.features), "feature")
    text = (
        f"Its answers do not depend on {with_and([quoted(name) for name in unused])}. "
        "If you expected otherwise, see under “Columns” how the table was read, or give more rows."
    )
    return parts.warning(f"{analysis.best} does not use {len(unused):,} of the {n_features}.", text)


def _majority_only(analysis: Analysis) -> Markup | None:
    """Whether the model answers the other classes under a twentieth as often as those occur."""
    scores = analysis.scores
    minority_share = scores.rows.mean(scores.labels != scores.majority_class)
    # A row that is left to another check is not taken for the majority.
    answered_share = scores.rows.mean(scores.answers != scores.majority_class)
    if answered_share >= minority_share / 20:
        return None
    majority = quoted(analysis.schema.classes[scores.majority_class])
    text = f"Its answer is {majority} for all or nearly all rows, so its error means little. Act on its probabilities."
    return parts.warning(f"As it stands, {analysis.best} only predicts the majority class.", text)

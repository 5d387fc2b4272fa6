"""How far new rows are from a model's training rows, by the population stability index (PSI).

With the shares p of the training rows and q of the new rows in each bin, PSI = sum (q - p) ln(q / p). For samples of
n and m rows from one distribution, it is about (1/n + 1/m) times a chi-square with one degree less than there are bins.
"""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from bnens._basics.arguments import Classifier, ColumnLike, TableLike, listing
from bnens._basics.labels import format_number
from bnens._core.counts.counts import Counts, covers, stored_keys, weighting_of
from bnens._core.data.columns import Column, as_numbers
from bnens._core.data.dataset import check_weights
from bnens._core.data.histograms import Histogram, Histograms, class_scales, effective_rows, scores_of
from bnens._core.data.schema import Schema, align_to
from bnens._core.data.table import Table
from bnens._core.data.weights import Weighting
from bnens._core.data.words import FEWEST_ROWS, learn_vocabulary
from bnens._estimators.access import (
    apply_to_rows,
    fitted_model,
    histograms_of,
    kind_of,
    positive_class,
    score_histograms,
    without_rule,
)
from bnens._estimators.base import TableClassifier
from bnens._estimators.inner_models import weight_kind_of
from bnens.exceptions import FittingWarning, ParameterError, UnseenCategoryWarning

SCORE = "(score)"
MISSING, UNSEEN = "missing", "a level not seen in training"
# The customary limits of a moderate and of a large shift.
MODERATE, LARGE = 0.1, 0.25
SHIFTS = ("moderate", "large")
# The share of unchanged tables in which any column passes its `chance`.
_FALSE_ALARMS = 0.01
_BINS, _LEAST_ROWS_IN_BIN = 10, 5
# Levels have no neighbors to stand in for them, so they get more bins where that adds at most 0.01 to the PSI.
_MOST_LEVEL_BINS, _ROWS_FOR_A_LEVEL_BIN = 100, 100
# A level of fewer training rows has too uncertain a share for a bin of its own.
_RARE_LEVEL = 10
_MOST_TEXTS = 20_000
# Dates are later ones if this share of them is in or past the last bin of the training rows.
_LATER_SHARE = 0.9


class Change(NamedTuple):
    """One column's PSI, and the `value` that moved most, with its share of the rows `before` and `after`.

    Under no change the PSI is the largest of `n_tests` chi-squares of `freedom` degrees, each times `noise`.
    `is_later` says that the column has dates, and has changed only in that they follow those of training.
    """

    psi: float
    noise: float
    freedom: int
    value: str
    before: float
    after: float
    n_tests: int = 1
    is_later: bool = False


class Sizes(NamedTuple):
    """The numbers of independent rows that the training rows and the new ones are worth."""

    before: float
    after: float

    @property
    def noise(self) -> float:
        return 1 / self.before + 1 / self.after

    @property
    def n_bins(self) -> int:
        return int(np.clip(min(self) // _LEAST_ROWS_IN_BIN, 2, _BINS))


def drift(model: Classifier, X: TableLike, sample_weight: ColumnLike = None) -> pd.DataFrame:
    """Measure how far each column of some new rows has moved from a model's training rows. No labels are needed.

    The measure is the population stability index (PSI), on about ten bins of the training rows, with one more for
    missing values and one for unseen levels. Under 0.1 is read as stable, and from 0.25 as a large shift. Few rows
    reach those limits by chance, so go by "verdict", which allows for that.

    Parameters
    ----------
    model : fitted classifier of bnens
        It may have been loaded from a file. Its training rows are not needed.
    X : table of shape (n_rows, n_features)
        The new rows, with the model's columns. Any others are ignored.
    sample_weight : array-like of shape (n_rows,), default=None
        Each row's weight, which is read as in `fit`.

    Returns
    -------
    DataFrame
        A row for each column that the model reads, the largest "psi" first. "chance" is the PSI that an unchanged
        column could reach with so many rows: in about 1% of tables, some column passes it. "verdict" is "stable" under
        0.1, and otherwise "unclear" up to "chance", "moderate" under 0.25, or "large". Dates that only follow those of
        training, as those of any new rows do, are "later". "value" says what moved most, and "before" and "after" are
        its shares of the training rows and of these.

        The boosted forest and the scorecard have one more row, the first, which is called "(score)". It is for the
        model's probability, or with more than two classes for its most probable class.

    Raises
    ------
    ParameterError
        If the model keeps nothing of its training rows, as one that was imported.

    Warns
    -----
    FittingWarning
        If the model was saved in format 1 or 2, and so has only the counts in its own bins. A column of which those
        say nothing has no "psi", and the verdict "unknown".

    See Also
    --------
    score_fitted : How well the model does on new rows that have labels.

    Examples
    --------
    >>> import bnens
    >>> X = {"home": ["owns"] * 60 + ["rents"] * 40}
    >>> model = bnens.NaiveBayesClassifier().fit(X, ["good"] * 70 + ["bad"] * 30)
    >>> bnens.evaluation.drift(model, {"home": ["owns"] * 30 + ["rents"] * 70}).round(2)
             psi  chance verdict    value  before  after
    column
    home    0.38    0.13   large  “rents”     0.4    0.7
    """
    if not isinstance(model, TableClassifier):
        raise ParameterError(
            f"Drift needs one of bnens's classifiers, as a {type(model).__name__} keeps nothing of its training rows. "
            "Fit any of them, such as NaiveBayesClassifier, on the same rows, and give that."
        )
    fitted = fitted_model(model)
    schema, table = model.schema_, Table.of(X)
    weights = check_weights(sample_weight, table.n_rows)
    table = align_to(schema, table, kind_of(model))
    if not weights.all():
        table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
    weighting = Weighting.of(weight_kind_of(model), np.zeros(len(weights), dtype=int), weights, 1)
    n_rows = effective_rows(weights, are_frequencies=weighting is None or weighting.are_frequencies)

    if (histograms := histograms_of(model)) is not None:
        changes = column_changes(schema, histograms, table, weights, n_rows)
    else:
        changes = _changes_from_counts(model, fitted.counts, table, weights, n_rows)
    if (score := _score_change(model, table, weights, n_rows)) is None:
        return as_frame(changes)
    name = SCORE
    while name in schema.features:
        name = f"({name})"
    frame = as_frame(changes | {name: score})
    return frame.loc[[name, *frame.index.drop(name)]]


def as_frame(changes: dict[str, Change | None]) -> pd.DataFrame:
    """The result of `drift`. None stands for a column that could not be compared."""
    rows = []
    for change in changes.values():
        if change is None:
            rows.append((np.nan, np.nan, "unknown", "", np.nan, np.nan))
            continue
        level = _FALSE_ALARMS / len(changes) / change.n_tests
        chance = change.noise * float(stats.chi2.isf(level, max(change.freedom, 1)))
        verdict = "later" if change.is_later else "moderate" if change.psi < LARGE else "large"
        if change.psi < MODERATE or change.psi <= chance:
            verdict = "stable" if change.psi < MODERATE else "unclear"
        rows.append((change.psi, chance, verdict, change.value, change.before, change.after))
    names = ["psi", "chance", "verdict", "value", "before", "after"]
    frame = pd.DataFrame(rows, pd.Index(list(changes), name="column"), names)
    return frame.sort_values("psi", ascending=False, kind="stable")


def column_changes(
    schema: Schema, histograms: Histograms, table: Table, weights: np.ndarray, n_rows: float
) -> dict[str, Change | None]:
    """`table` has the schema's columns, and its `weights` are worth `n_rows`. None: it has no histogram."""
    sizes, cells = Sizes(histograms.n_rows, n_rows), dict(zip(table.names, table.columns, strict=True))
    changes: dict[str, Change | None] = dict.fromkeys(own.name for own in schema.columns if not own.is_set_aside)
    for name, old in histograms.columns.items():
        column, values, old = schema[name], cells[name][:], old.scaled(1 / histograms.weight)
        new = Histogram.of(column, values, weights / weights.sum(), old.edges)
        if column.kind == "words":
            changes[name] = _of_words(column, old, new, values, weights / weights.sum(), sizes)
        elif old.edges is None:
            changes[name] = _of_levels([f"“{level}”" for level in column.levels], old, new, sizes)
        else:
            change = _of_numbers(old, new, sizes, [_edge_text(column, edge) for edge in old.edges])
            changes[name] = _of_dates(change, old, new, sizes) if column.is_date else change
    return changes


def stability_index(before: np.ndarray, after: np.ndarray, sizes: Sizes) -> np.ndarray:
    """The PSI of shares whose first axis is the bins. An empty bin counts as half a row, or as the other if less."""
    p = np.where(before > 0, before, np.minimum(0.5 / sizes.before, after))
    q = np.where(after > 0, after, np.minimum(0.5 / sizes.after, before))
    return ((q - p) * np.log(np.divide(q, p, out=np.ones_like(p), where=p > 0))).sum(axis=0)


def _change(bins: np.ndarray, sizes: Sizes, values: list[str], shares: np.ndarray) -> Change:
    """From the shares (2, n_bins) before and after, and the `shares` (2, len(values)) of what may have moved most."""
    moves = shares[1] - shares[0]
    # Every other value loses the rows that go missing, so it has to move further to be the one that is named.
    moves[values.index(MISSING)] *= 1.5
    most = int(np.argmax(np.abs(moves) + 1e-9 * (moves > 0)))  # of a gain and an equal loss, the gain
    psi = float(stability_index(bins[0], bins[1], sizes))
    return Change(psi, sizes.noise, int(bins.any(axis=0).sum()) - 1, values[most], *shares[:, most].tolist())


# Each kind of column. The histograms hold shares of the rows.


def _of_numbers(old: Histogram, new: Histogram, sizes: Sizes, texts: list[str]) -> Change:
    """`texts` has each edge in words."""
    kept = old.quantile_edges(sizes.n_bins)
    counts = np.array([old.with_edges(kept).counts, new.with_edges(kept).counts])
    missing = np.array([[old.missing], [new.missing]])
    below = counts.cumsum(axis=1)[:, :-1]
    # The edge that sets a shared value apart may be too close under it to be written.
    is_hair = [own == following for own, following in zip(texts, [*texts[1:], None], strict=False)]
    values = [f"under {texts[edge]}" if is_hair[edge] else f"up to {texts[edge]}" for edge in kept]
    values += [f"from {texts[edge]}" if is_hair[edge] else f"above {texts[edge]}" for edge in kept]
    shares = np.hstack([missing, below, counts.sum(axis=1, keepdims=True) - below])
    return _change(np.hstack([counts, missing]), sizes, [MISSING, *values], shares.clip(0, 1))


def _of_dates(change: Change, old: Histogram, new: Histogram, sizes: Sizes) -> Change:
    """From their `change` as numbers. Time passes for all new rows, so a warning of that would always sound."""
    filled = np.array([[own.counts.sum(), own.missing] for own in (old, new)])
    is_later = (
        new.counts[-1] > _LATER_SHARE * new.counts.sum() and stability_index(filled[0], filled[1], sizes) < MODERATE
    )
    return change._replace(value=change.value.replace("above", "after"), is_later=bool(is_later))


def _edge_text(column: Column, edge: float) -> str:
    if column.is_date:
        return str(np.datetime64(round(edge), "s").astype("datetime64[D]"))
    rounded = float(f"{edge:.4g}")
    return format_number(rounded if abs(rounded - edge) <= 2e-5 * abs(edge) and edge % 1 else round(edge, 10), 9)


def _of_levels(names: list[str], old: Histogram, new: Histogram, sizes: Sizes) -> Change:
    """Common levels get a bin each. Rare ones share bins with their neighbors in the schema's order."""
    is_seen = old.counts > 0
    before, after = old.counts[is_seen], new.counts[is_seen]
    unseen = new.unseen + new.counts[~is_seen].sum()
    is_rare = before * sizes.before < _RARE_LEVEL

    # By Good and Turing, new rows have unseen levels about as often as training rows had a level to themselves.
    # That share is taken from the rare levels.
    expected = min(before[before * sizes.before < 1.5].sum(), unseen)
    unseen_before = old.unseen + expected
    if expected:
        before = np.where(is_rare, before * max(1 - expected / before[is_rare].sum(), 0), before)

    n_bins = max(sizes.n_bins, min(_MOST_LEVEL_BINS, 1 / sizes.noise / _ROWS_FOR_A_LEVEL_BIN))
    is_pooled = (len(before) > n_bins + 2) & (is_rare | (before < 0.5 / n_bins))
    pools = (np.cumsum(before * is_pooled) - before / 2) * n_bins
    groups = np.unique(np.where(is_pooled, pools // 1, -1 - np.arange(len(before))), return_inverse=True)[1]
    others = np.array([[old.missing, unseen_before], [new.missing, unseen]])
    bins = np.hstack([[np.bincount(groups, before), np.bincount(groups, after)], others])
    if new.counts[~is_seen].max(initial=0) > unseen / 2:  # the model knows it, and so it has a name
        others[:, 1] = 0
    return _change(bins, sizes, [*names, MISSING, UNSEEN], np.hstack([[old.counts, new.counts], others]))


def _of_words(column: Column, old: Histogram, new: Histogram, texts: Any, weights: np.ndarray, sizes: Sizes) -> Change:
    """The largest PSI of any word, over the rows that have it, those that lack it, and those with no text."""
    words, before, after = column.vocabulary, old.counts, new.counts
    if not column.is_matrix:
        distinct = pd.Series(texts).dropna().drop_duplicates()[:_MOST_TEXTS].to_numpy()
        fresh = tuple(sorted(set(learn_vocabulary(distinct)) - set(words))) if len(distinct) else ()
        if fresh:  # a word that the vocabulary lacks was in fewer training rows than it asks for
            found = Histogram.of(replace(column, vocabulary=fresh), texts, weights).counts
            before = np.append(before, np.minimum(found, FEWEST_ROWS / sizes.before))
            words, after = (*words, *fresh), np.append(after, found)
    used = np.flatnonzero(before + after) if (before + after).any() else np.zeros(1, dtype=int)
    sides = ((before[used], old.missing), (after[used], new.missing))
    # Rounding must not leave a trace of rows in a bin that is empty.
    bins = np.array(
        [[has, (1 - missing - has).round(12).clip(0), np.full(len(used), missing)] for has, missing in sides]
    )
    worst = int(stability_index(bins[0], bins[1], sizes).argmax())
    value = f"with “{words[used[worst]]}”"
    change = _change(bins[:, :, worst], sizes, [MISSING, value], bins[:, [2, 0], worst])
    return change._replace(n_tests=len(used))


def _score_change(model: TableClassifier, table: Table, weights: np.ndarray, n_rows: float) -> Change | None:
    """Against the nearest of the histograms that the model keeps of its score. None if it keeps none."""
    references = score_histograms(model)
    if not references:
        return None
    fitted, classes = fitted_model(model), model.schema_.classes
    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):  # the result tells of them
        scores = scores_of(apply_to_rows(without_rule(model), fitted.as_trained.log_proba, table, (len(classes),)))
    weights, changes = weights / weights.sum(), []
    for old in references:
        sizes, old = Sizes(old.counts.sum(), n_rows), old.scaled(1 / old.counts.sum())
        if old.edges is None:
            new = Histogram(np.bincount(scores.astype(int), weights, len(classes)))
            changes.append(_of_levels([f"most probably “{label}”" for label in classes], old, new, sizes))
            continue
        new, positive = Histogram.of_numbers(scores, weights, old.edges), positive_class(model) != 0
        edges = old.edges + (0 if fitted.shift is None else np.diff(np.log(fitted.shift.factors.clip(1e-300)))[0])
        if not positive:
            edges, old, new = -edges[::-1], Histogram(old.counts[::-1]), Histogram(new.counts[::-1])
        change = _of_numbers(replace(old, edges=edges), replace(new, edges=edges), sizes, _probability_texts(edges))
        changes.append(change._replace(value=f"probability of “{classes[int(positive)]}” {change.value}"))
    return min(changes, key=lambda change: change.psi)


def _probability_texts(edges: np.ndarray) -> list[str]:
    """Edges in log odds. A score that many rows share lies between two close ones, which are rounded away from it."""
    percents = 100 * expit(edges)
    steps = 10.0 ** (np.floor(np.log10(100 * expit(-np.abs(edges)))).clip(-9) - 2)
    is_under_shared = np.diff(edges, append=np.inf) < 1e-3
    rounded = np.where(is_under_shared, np.floor(percents / steps), np.ceil(percents / steps)) * steps
    return [f"{format_number(percent, 13)}%" for percent in rounded]


# A model with no histograms, as in formats 1 and 2


def _changes_from_counts(
    model: TableClassifier, counts: Counts, table: Table, weights: np.ndarray, n_rows: float
) -> dict[str, Change | None]:
    schema = model.schema_
    columns = [column for column in schema.columns if not column.is_set_aside]
    counted = [column for column in columns if column.kind != "words" and covers(counts, [column.name])]
    if not counted or not stored_keys(counts):
        raise ParameterError(
            f"This {kind_of(model)} keeps no counts of its training columns, as it was imported, is a part of another "
            "model, or was saved in an earlier format. To measure drift, fit it again."
        )
    scales = class_scales(weighting_of(counts), len(schema.classes))
    discrete = {own.name: _in_own_bins(own, scales @ counts.table(own.name)) for own in counted if own.is_discrete}
    histograms = Histograms(discrete, float(scales @ counts.table()), float(counts.table().sum()))
    changes = column_changes(schema, histograms, table, weights, n_rows)
    for column, values in zip(schema.columns, table.columns, strict=True):
        change = changes.get(column.name)
        if column in counted and not column.is_discrete:
            numbers = as_numbers(column.name, values[:])
            changes[column.name] = _of_moments(column, counts, scales, numbers, weights, n_rows)
        elif column.kind == "binned" and not column.cuts and change is not None and change.psi < MODERATE:
            changes[column.name] = None  # one bin shows only whether values are missing
    if numeric := [column.name for column in columns if column.kind != "categorical"]:
        warnings.warn(
            f"This {kind_of(model)} keeps no histograms, as in formats 1 and 2. So {listing(numeric)} "
            "could be compared only in its own bins or by the mean, which can miss a change. To see it all, "
            "fit the model again.",
            FittingWarning,
            stacklevel=3,
        )
    return changes


def _in_own_bins(column: Column, totals: np.ndarray) -> Histogram:
    n_values = column.n_states - column.missing_level
    edges = np.array(column.cuts) if column.kind == "binned" else None
    return Histogram(totals[:n_values], float(totals[n_values:].sum()), edges=edges)


def _of_moments(
    column: Column, counts: Counts, scales: np.ndarray, numbers: np.ndarray, weights: np.ndarray, n_rows: float
) -> Change | None:
    """As if the column were normal and only its mean had moved, since moments do not show a shape."""
    moments, is_filled = counts.moments(column.name), ~np.isnan(numbers)
    in_class = moments.weight * scales
    filled = np.array([in_class.sum() / (scales @ counts.table()), np.average(is_filled, weights=weights)]).round(12)
    if not filled[0]:
        return None
    mean = np.average(moments.mean[:, 0], weights=in_class)
    squares = scales @ moments.scatter.reshape(-1) + in_class @ (moments.mean[:, 0] - mean) ** 2
    spread = np.sqrt(squares / in_class.sum())
    move = np.average(numbers[is_filled] - mean, weights=weights[is_filled]) if filled[1] else 0.0
    deciles = stats.norm.ppf(np.linspace(0, 1, _BINS + 1))
    shifts = (0.0, move / max(spread, 1e-9 * abs(mean), 1e-300))
    edges = mean + spread * deciles[1:-1]
    old, new = (
        Histogram(share * np.diff(stats.norm.cdf(deciles - shift)), 1 - share, edges=edges)
        for share, shift in zip(filled, shifts, strict=True)
    )
    sizes = Sizes(float(counts.table().sum()), n_rows)
    texts = [_edge_text(column, edge) if column.is_date else format_number(edge, 4) for edge in edges]
    return _of_numbers(old, new, sizes, texts)

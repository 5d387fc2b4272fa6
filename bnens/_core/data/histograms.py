"""How each column was distributed in training, kept so that new rows can be compared with it.

The histograms have bins of their own, as a model may cut a column into one bin or into hundreds. They show no single
row's value: a level or a word is only a position in the schema, and the edge of a bin is a round number among several
rows, or a value that several rows share.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.rows import Rows
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import Schema, align_to
from bnens._core.data.sparse import canonical
from bnens._core.data.table import Table
from bnens._core.data.weights import Weighting
from bnens._core.data.words import FEWEST_ROWS

# A fit counts about this many values, within these numbers of rows, so that it takes no longer on a large table.
_VALUES = 500_000
_LEAST_ROWS, _MOST_ROWS = 2_000, 20_000
_SCORED_ROWS, _SCORES = 5_000, 100_000
# Four times the ten bins that are read, so that chunks with other edges can be merged with little error.
_BINS = 40
# A fraction that has been through single precision stays on its side of an edge.
_SLACK = 1e-6


@dataclass(frozen=True, eq=False)
class Histogram:
    """The weight of the rows in each bin of one column.

    Attributes
    ----------
    counts : for each level; or each range of numbers; or, for each word, of the rows that have it
    missing : of the rows with no value
    unseen : of the rows with a level that the schema lacks
    edges : (len(counts) - 1,), the upper bounds of the ranges of numbers
    """

    counts: np.ndarray
    missing: float = 0.0
    unseen: float = 0.0
    edges: np.ndarray | None = None

    @classmethod
    def of(cls, column: Column, values: Any, weights: np.ndarray, edges: np.ndarray | None = None) -> "Histogram":
        """Count a column's raw values. Numbers need `edges`."""
        if edges is not None:
            return cls.of_numbers(as_numbers(column.name, values), weights, edges)
        is_missing = np.zeros(len(weights), dtype=bool) if column.is_matrix else np.asarray(pd.isna(values))
        missing = float(weights[is_missing].sum())
        if column.kind == "words":
            bag = canonical(column.bag_of(values))
            return cls(np.bincount(bag.indices, weights.repeat(np.diff(bag.indptr)), bag.shape[1]), missing)
        codes = np.empty(len(weights), dtype=np.int64)
        encode_discrete(column, values, codes)
        counts = np.bincount(codes, weights * ~is_missing, column.n_states + 1)
        return cls(counts[: len(column.levels)], missing, float(counts[-1]))

    @classmethod
    def of_numbers(cls, numbers: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> "Histogram":
        bounds = np.maximum.accumulate(np.where(edges == np.floor(edges), edges, edges + _SLACK * np.abs(edges)))
        counts = np.bincount(np.searchsorted(np.append(bounds, np.inf), numbers), weights, len(edges) + 2)
        return cls(counts[:-1], float(counts[-1]), edges=edges)  # NaN sorts after infinity

    def with_edges(self, kept: np.ndarray) -> "Histogram":
        """With only the edges at these increasing positions."""
        assert self.edges is not None
        return replace(self, counts=np.add.reduceat(self.counts, np.append(0, kept + 1)), edges=self.edges[kept])

    def quantile_edges(self, n_bins: int) -> np.ndarray:
        """The positions of the edges that make about so many equal bins. An empty range at either end stays apart."""
        filled = np.flatnonzero(self.counts)
        if len(self.counts) == 1 or not len(filled):
            return np.empty(0, dtype=int)
        below = np.cumsum(self.counts)[:-1] / self.counts.sum()
        nearest = np.abs(below - np.arange(1, n_bins)[:, None] / n_bins).argmin(axis=1)
        kept = np.union1d(nearest, [filled[0] - 1, filled[-1]])
        return kept[(kept >= 0) & (kept < len(below))]

    def scaled(self, factor: float) -> "Histogram":
        return Histogram(self.counts * factor, self.missing * factor, self.unseen * factor, self.edges)


@dataclass(frozen=True, eq=False)
class Histograms:
    """Those of a table's columns, by name.

    Attributes
    ----------
    weight : that of all the rows
    n_rows : the number of independent rows whose shares would be as precise
    """

    columns: dict[str, Histogram]
    weight: float
    n_rows: float

    @classmethod
    def of(cls, schema: Schema, rows: "Sample", earlier: Self | None = None) -> "Histograms":
        """With `earlier`, those of its rows and these together, as for the chunks of `partial_fit`."""
        table, weights = align_to(schema, rows.table), rows.weights
        columns = {}
        for column, cells in zip(schema.columns, table.columns, strict=True):
            if column.is_set_aside or column.calendar:
                continue
            old = None if earlier is None else earlier.columns[column.name]
            if column.kind in ("binned", "gaussian"):
                numbers = as_numbers(column.name, cells[:])
                edges = find_edges(numbers, weights, are_frequencies=rows.are_frequencies)
                edges = edges if len(edges) else np.array(column.cuts)
                edges = edges if old is None else np.union1d(edges, np.asarray(old.edges))
                own = Histogram.of_numbers(numbers, weights, edges)
            else:
                own = Histogram.of(column, cells[:], weights)
            columns[column.name] = own if old is None else _sum(old, own)
        weight, n_rows = float(weights.sum()), effective_rows(weights, are_frequencies=rows.are_frequencies)
        if earlier is not None:
            squares = weight**2 / n_rows + earlier.weight**2 / earlier.n_rows
            weight += earlier.weight
            n_rows = weight**2 / squares
        return cls(columns, weight, n_rows)


@dataclass(frozen=True)
class Sample:
    """Rows that stand for a table, with the weight of the whole. If `are_frequencies`, weights count observations."""

    table: Table
    weights: np.ndarray
    are_frequencies: bool

    @classmethod
    def of(cls, data: Dataset, weighting: Weighting | None) -> "Sample":
        """`weighting` is that of the whole table, of which `data` may be a uniform sample already."""
        weights = np.ones(len(data)) if evens_classes_out(weighting) else data.weights
        are_frequencies = weighting is not None and weighting.are_frequencies
        size = min(_MOST_ROWS, max(_LEAST_ROWS, _VALUES // len(data.table.columns)))
        if len(data) <= size:
            return cls(data.table, weights, are_frequencies and (data.coverage is None or (data.coverage == 1).all()))
        total = weights.sum()
        if are_frequencies:  # a uniform sample could miss the heaviest rows
            drawn = np.random.default_rng(0).choice(len(data), size, p=weights / total)
            return cls(data.table.take(np.sort(drawn)), np.full(size, total / size), False)
        rows = uniform_sample(len(data), size, seed=0)
        return cls(data.table.take(rows), weights[rows] * (total / weights[rows].sum()), False)


def evens_classes_out(weighting: Weighting | None) -> bool:
    """Whether the weights only make rare classes count for more, and so describe no population."""
    if weighting is None or weighting.are_frequencies or not weighting.summary.are_class_weights():
        return False
    weighted, plain = weighting.summary.total, weighting.summary.n_rows
    return bool(weighted.max() / weighted.sum() < plain.max() / plain.sum())


def class_scales(weighting: Weighting | None, n_classes: int) -> np.ndarray:
    """(n_classes,): what turns the evidence of each class, which counts and batches hold, into its part of the rows."""
    return np.ones(n_classes) if weighting is None or evens_classes_out(weighting) else weighting.units[:n_classes]


def effective_rows(weights: np.ndarray, *, are_frequencies: bool) -> float:
    """The number of observations, or for importances Kish's (sum w)^2 / sum(w^2)."""
    shares = weights / weights.sum()
    return float(weights.sum() if are_frequencies else 1 / (shares @ shares))


def find_edges(numbers: np.ndarray, weights: np.ndarray, *, are_frequencies: bool) -> np.ndarray:
    """Edges near the quantiles of the rows' numbers. There are none if the rows are too few to hide each other."""
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    values, weights = numbers[order], weights[order]
    ranks = np.cumsum(weights) if are_frequencies else np.arange(1.0, len(values) + 1)
    n_bins = min(_BINS, int(ranks[-1] // FEWEST_ROWS)) if len(values) else 0
    if n_bins < 2:
        return np.empty(0)
    n_bins -= n_bins % 10 if n_bins > 10 else 0
    below = np.append(0, weights.cumsum() / weights.sum())
    middles = np.interp(np.arange(1, n_bins) / n_bins, below, np.append(0, ranks))
    middles = middles.clip(FEWEST_ROWS / 2 + 1, ranks[-1] - FEWEST_ROWS / 2)
    low, high = (values[np.searchsorted(ranks[:-1], middles + side * FEWEST_ROWS / 2)] for side in (-1, 1))
    # A value that fills its window is shared by several rows. It gets a bin to itself.
    shared = low[low == high]
    are_whole = (values == np.floor(values)).all()
    under_shared = shared - 1 if are_whole else shared - 10 * _SLACK * np.maximum(np.abs(shared), _SLACK)
    return np.unique(np.concatenate([_round_between(low[low < high], high[low < high]), under_shared, shared]))


def _round_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A number of few digits from each `low` up to, but without, its `high`."""
    step = 10.0 ** np.floor(np.log10(high / 2 - low / 2) + np.log10(2) + 1e-9)
    coarse, fine = (np.ceil(low / own - 1e-9) * own for own in (10 * step, step))
    return np.where(coarse < high - 1e-6 * step, coarse, fine) + 0.0


def _sum(old: Histogram, new: Histogram) -> Histogram:
    """`new` has all the edges of `old`. Where it splits a bin, the old rows are taken to fall as the new ones do."""
    counts = old.counts
    if old.edges is not None and new.edges is not None:
        parents = np.searchsorted(old.edges, np.append(new.edges, np.inf))
        parts = new.counts + 1e-12 * old.counts.sum() * (np.diff(parents, append=len(counts)) > 0)
        totals = np.bincount(parents, parts)[parents]
        counts = counts[parents] * np.divide(parts, totals, out=np.zeros(len(parts)), where=totals > 0)
    total = Histogram(counts + new.counts, old.missing + new.missing, old.unseen + new.unseen, new.edges)
    return (
        total if total.edges is None or len(total.edges) <= 2 * _BINS else total.with_edges(total.quantile_edges(_BINS))
    )


# A model's score


def scores_of(logs: np.ndarray) -> np.ndarray:
    """From log probabilities (n_rows, n_classes): the log odds of the second of two, or else the likeliest class."""
    return (logs[:, 1] - logs[:, 0]).clip(-700, 700) if logs.shape[1] == 2 else logs.argmax(axis=1).astype(float)


def score_histogram(logs: np.ndarray, batch: Batch, weighting: Weighting | None) -> list[np.ndarray]:
    """As a model saves it: the counts, which add up to the rows that they are worth, and for two classes the edges."""
    n_classes, scores = logs.shape[1], scores_of(logs)
    weights = batch.weights * class_scales(weighting, n_classes)[batch.labels]
    weights *= effective_rows(weights, are_frequencies=False) / weights.sum()
    if n_classes > 2:
        return [np.bincount(scores.astype(int), weights, n_classes)]
    edges = find_edges(scores, weights, are_frequencies=False)
    return [Histogram.of_numbers(scores, weights, edges).counts, edges]


def training_scores(log_proba: Callable[[Encoded], np.ndarray], rows: Rows, n_classes: int) -> list[np.ndarray]:
    """The `score_histogram` of a fitted model on some of its training rows."""
    sample = rows.sample(max(100, min(_SCORED_ROWS, _SCORES // n_classes)), seed=0)
    return score_histogram(log_proba(sample.encoded), sample, rows.weighting)

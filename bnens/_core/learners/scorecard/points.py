"""A fitted scorecard's tables as people read them.

*Points* are a table's log potentials as scores: for two classes the log odds of the last, and else one for each class,
centered. That number of scores is the *width*. On a scale they are whole numbers, which fall as the positive class
becomes more likely.
"""

from itertools import pairwise, product
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from bnens._basics.labels import Label
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import position_of, slot_of, table_schema
from bnens._core.learners.boosting.loss import score_width, to_scores
from bnens._core.networks.network import LogTables
from bnens._core.nodes.card import Card, Scale
from bnens._core.nodes.leaves import Potentials, PotentialTable
from bnens._core.nodes.model import FittedModel

BASE = "(base)"


class WholePoints(NamedTuple):
    """A row's score is `base` plus one entry of each table (n_states + 1, ...), whose features are its scope."""

    base: int
    scopes: list[tuple[str, ...]]
    tables: list[np.ndarray]


def whole_points(fitted: FittedModel) -> WholePoints | None:
    """None for any model but a scorecard on a scale."""
    leaf = fitted.as_trained.child
    if not isinstance(leaf, Potentials) or scale_of(leaf) is None or (log_tables := fitted.log_tables()) is None:
        return None
    tables = [table_points(leaf, table)[..., 0] for table in leaf.tables]
    return WholePoints(int(base_points(leaf, log_tables.intercept)[0]), list(log_tables.scopes), tables)


def row_scores(fitted: FittedModel, encoded: Encoded) -> np.ndarray:
    """(n_rows,), of a scorecard on a scale."""
    base, scopes, tables = cast(WholePoints, whole_points(fitted))
    scores = np.full(len(encoded), base)
    for scope, table in zip(scopes, tables, strict=True):
        scores += table[tuple(encoded.codes[slot_of(fitted.schema, name)] for name in scope)]
    return scores


def scale_of(leaf: Potentials) -> Scale | None:
    return None if leaf.card is None else leaf.card.scale


def scored_classes(leaf: Potentials) -> tuple[Label, ...]:
    """The classes that the points are about: one of two, or else all."""
    classes = leaf.schema.classes
    return classes[-score_width(len(classes)) :] if leaf.card is None else (classes[leaf.card.positive],)


def base_points(leaf: Potentials, intercept: np.ndarray) -> np.ndarray:
    """(width,), from the leaf's own intercept or from that under other class priors."""
    scale = scale_of(leaf)
    return _as_points(leaf, intercept, 0.0 if scale is None else scale.offset)


def _as_points(leaf: Potentials, logs: np.ndarray, offset: float = 0.0) -> np.ndarray:
    """(..., width) from (..., n_classes)."""
    if leaf.card is None or leaf.card.scale is None:
        return to_scores(logs)
    against = -to_scores(logs) if leaf.card.positive else to_scores(logs)
    return np.round(offset + against / leaf.card.scale.step).astype(np.int64)


def table_name(table: PotentialTable) -> str:
    return " & ".join(table.features)


def table_points(leaf: Potentials, table: PotentialTable) -> np.ndarray:
    """(n_states + 1, ..., width), where each feature's last slot is for an unobserved value."""
    return _as_points(leaf, np.moveaxis(table.with_unobserved_states(), 0, -1))


def bin_labels(column: Column) -> tuple[Label, ...]:
    """The column's states, and last a label for an unobserved value."""
    unknown = "(unknown)"
    while unknown in column.states:
        unknown = f"({unknown})"
    return (*column.states, unknown)


def points_frame(leaf: Potentials) -> pd.DataFrame:
    """A row for each cell of each table, and for each class that has points."""
    classes = scored_classes(leaf)
    records = []
    for table in leaf.tables:
        name = table_name(table)
        cells = product(*(bin_labels(leaf.schema[feature]) for feature in table.features))
        proportions = np.pad(table.weights / table.weights.sum(), (0, 1)).ravel().round(12)
        points_of_cells = table_points(leaf, table).reshape(-1, len(classes))
        for cell, proportion, points in zip(cells, proportions, points_of_cells, strict=True):
            second = cell[1] if len(cell) == 2 else None
            records += [(name, cell[0], second, proportion, *entry) for entry in zip(classes, points, strict=True)]
    frame = pd.DataFrame(records, columns=["table", "bin", "second_bin", "share", "class", "points"], dtype=object)
    return frame.astype({"share": float, "points": float if scale_of(leaf) is None else np.int64})


def row_points(leaf: Potentials, encoded: Encoded) -> np.ndarray:
    """(n_rows, width, n_tables)."""
    of_tables = []
    for table in leaf.tables:
        cells = tuple(encoded.codes[slot_of(leaf.schema, name)] for name in table.features)
        of_tables.append(table_points(leaf, table)[cells])
    return np.stack(of_tables, axis=-1)


def importances(leaf: Potentials) -> np.ndarray:
    """(n_features,): each one's fraction of the mean absolute points. A pair's are divided between its two.

    The parts of a date count for the date.
    """
    totals = np.zeros(len(table_schema(leaf.schema).columns))
    for table in leaf.tables:
        sizes = np.abs(to_scores(np.moveaxis(table.logs, 0, -1))).sum(axis=-1)
        for name in table.features:
            part = leaf.schema[name].calendar
            position = position_of(leaf.schema, name if part is None else part.source)
            totals[position] += np.average(sizes, weights=table.weights) / len(table.features)
    return totals / totals.sum() if totals.any() else totals


# The card: one line for each bin


def card_frame(fitted: FittedModel, most_levels: int | None = None) -> pd.DataFrame:
    """The base, and then a row for each bin of a scorecard of two classes. A bin names at most so many levels."""
    leaf = cast(Potentials, fitted.as_trained.child)
    card = leaf.card or _plain_card(leaf)
    base = base_points(leaf, cast(LogTables, fitted.log_tables()).intercept)[0]
    base_rate = np.average(card.rates[0], weights=card.shares[0])
    records: list[tuple[object, ...]] = [(BASE, "every row", None, 1.0, base_rate, base)]
    for table, proportions, rates in zip(leaf.tables, card.shares, card.rates, strict=True):
        if all(leaf.schema[name].is_set_aside for name in table.features):  # it would pass for an empty column
            continue
        bins = [card.bins[position_of(leaf.schema, name)] for name in table.features]
        labels = [
            _bin_texts(leaf.schema[name], own, most_levels) for name, own in zip(table.features, bins, strict=True)
        ]
        shares, events = np.zeros((2, *map(len, labels)))
        cells = np.ix_(*(own[:-1] for own in bins))
        np.add.at(shares, cells, proportions)
        np.add.at(events, cells, proportions * rates)
        points = table_points(leaf, table)[np.ix_(*(np.unique(own, return_index=True)[1] for own in bins))]
        of_bins = np.where(shares.round(12) > 0, events / np.maximum(shares, 1e-12), np.nan)
        lines = zip(product(*labels), shares.round(12).flat, of_bins.round(12).flat, points.flat, strict=True)
        records += [(table_name(table), *(*cell, None)[:2], *figures) for cell, *figures in lines]
    frame = pd.DataFrame(records, columns=["table", "bin", "second_bin", "share", "rate", "points"], dtype=object)
    return frame.astype({"share": float, "rate": float, "points": base.dtype})


def _plain_card(leaf: Potentials) -> Card:
    """That of a model that was saved without one: a bin for each state, and no rates."""
    bins = tuple(np.arange(column.n_states + 1) for column in leaf.schema.columns)
    shares = tuple(table.weights / table.weights.sum() for table in leaf.tables)
    return Card(None, 1, bins, shares, tuple(np.full(own.shape, np.nan) for own in shares))


def _bin_texts(column: Column, bins: np.ndarray, most_levels: int | None) -> list[str]:
    """Each bin in words. `bins` (n_states + 1,) has that of each state."""
    members: list[list[str]] = [[] for _ in range(bins.max() + 1)]
    for own, label in zip(bins, bin_labels(column), strict=True):
        members[own].append(str(label))
    texts = []
    for labels in members:
        if most_levels is not None and len(labels) > most_levels + 1:  # the last may be "(unknown)"
            labels = [*labels[: most_levels - 1], f"... {len(labels) - most_levels:,} more ...", labels[-1]]
        texts.append(", ".join(labels))
    if column.kind == "binned":
        codes = dict(zip(column.special_states, column.special, strict=True))
        ordinary = [state for state in range(len(column.cuts) + 1) if state not in codes]
        cuts = [codes.get(low + 1, column.cuts[low]) for low, high in pairwise(ordinary) if bins[low] != bins[high]]
        own_texts = [*_range_texts(column, cuts), *(f"{_exact(column, code)} (special)" for code in column.special)]
        texts[: len(own_texts)] = own_texts
    return texts


def _range_texts(column: Column, cuts: list[float]) -> list[str]:
    """Such as "up to 29", "30 to 34" and "35 or more", or for fractions "up to 0.5", "over 0.5 to 2" and "over 2"."""
    if not cuts:
        return ["any other value" if column.special else "any value"]
    ends = np.floor(cuts)
    if column.is_whole and not column.is_date and len(set(ends)) == len(cuts) and np.abs(ends).max() < 2**53:
        firsts, lasts = ([_exact(column, end) for end in own] for own in (ends + 1, ends))
        inner = [
            first if first == last else f"{first} to {last}" for first, last in zip(firsts, lasts[1:], strict=False)
        ]
        return [f"up to {lasts[0]}", *inner, f"{firsts[-1]} or more"]
    texts, over = [_exact(column, cut) for cut in cuts], "after" if column.is_date else "over"
    return [f"up to {texts[0]}", *(f"{over} {low} to {high}" for low, high in pairwise(texts)), f"{over} {texts[-1]}"]


def _exact(column: Column, number: float) -> str:
    """With every digit, as a person must find the same bin as the model."""
    if column.is_date:
        text = str(np.datetime64(round(number * 1e6), "us")).replace("T", " ")
        return text.removesuffix(".000000").removesuffix(" 00:00:00")
    return repr(float(number) + 0.0).removesuffix(".0")

"""Noticing rows that belong together, such as a person's visits, when the user gave no groups.

They may share a *key*, a column such as a patient's number. Or no column names their group, but they agree, or nearly
so, on columns so rich that chance could not have made them, and they share their class. A model does better on new
rows of known groups than on new groups. The table cannot tell which it will meet, so this only finds the groups.
"""

import re
from itertools import combinations, compress, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from bnens._basics.labels import factorize
from bnens._core.data.columns import as_numbers, holds_numbers
from bnens._core.data.copies import first_rows, value_codes
from bnens._core.data.dataset import UNLABELED, Dataset
from bnens._core.data.identifiers import is_identifier_name
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.sparse import SparseColumn, SparseColumns

# With fewer values, a column is an ordinary category, and new values of it are not to be expected, unless its name
# says that it is a key.
_FEWEST_KEYS, _FEWEST_NAMED_KEYS = 20, 5
_INDIVIDUAL = re.compile(
    r"(?i)(patient|subject|participant|person|user|customer|client|speaker|animal)([\W_]?(no|nr|name))?"
)
# How far the agreement of the classes within a key goes from that between keys, 0, to always, 1.
# A price or a balance repeats with its product or its client, so numbers that may be measurements need more.
_LEAST_KAPPA, _LEAST_KAPPA_OF_NUMBERS = 0.1, 0.5
# A key fixes the class if its rows differ in it at most this often, as a proportion of how often any two rows do.
_FIXED_CLASS = 0.1
_STANDARD_ERRORS = 4.0
_LEAST_REPEATED_PROPORTION = 0.1

_SCREENED_ROWS, _MOST_COLUMNS = 10_000, 8
# A rich column has the same value in less than this proportion of the pairs of rows.
_RICH = 0.1
_FEWEST_GROUPS = 20
# Columns are the marks of a group if they agree together this many times as often as independent ones would.
_TIMES_CHANCE = 5.0
# How far the agreement of two rows' classes goes from chance, 0, to always, 1.
_SHARED_CLASS, _UNRELATED_CLASS = 0.8, 0.4
# Close rows are sought around this many rows, in this many columns, whose scales are learned in this many rounds.
_PROBES, _MOST_MEASUREMENTS, _ROUNDS = 200, 30, 4
# A group may reach these multiples of the typical distance to a nearest neighbor. Few rows lie in a moat around it.
_REACHES, _MOAT = (2.5, 4.0, 6.5), 1.5
# Values are close if they differ by less than this proportion of their mean deviation.
_CLOSE = 0.25
# A column is left out if neighbors differ in it this many times as much as in a typical one.
_LOOSE = 2.0
_LINKS = 10


class Key(NamedTuple):
    """Rows that belong together.

    Attributes
    ----------
    name : of the column; None if the rows are only seen to be nearly equal
    groups : (n_rows,), an integer for each key
    is_label : whether the column only names its rows. Numbers that may measure something do not
    """

    name: str | None
    groups: np.ndarray
    is_label: bool


def find_key(data: Dataset, weight_kind: str = "auto") -> Key | None:
    """The column whose values' rows agree most in their class, or else groups that no one column marks."""
    if isinstance(data.table.columns, SparseColumns):  # it may have a million columns, and they are counts
        return None
    copies = data.fold_groups(weight_kind)
    rows = np.arange(len(data.labels)) if copies is None else first_rows(pd.factorize(copies)[0])
    rows = rows[data.labels[rows] != UNLABELED]
    best, best_rank = None, (False, 0.0)
    for name, values in zip(data.table.names, data.table.columns, strict=True):
        key = None if name in data.table.texts else _as_key(name, values)
        if key is not None:
            kappa = _class_agreement(key, rows, data.labels)
            # A person's height agrees as well as their name does, and the name is the better one to show.
            if kappa and (rank := (key.is_label, kappa)) > best_rank:
                best, best_rank = key, rank
    if best is not None:
        return best
    groups = find_hidden_groups(data)
    return None if groups is None else Key(None, groups, False)


def keys_phrase(key: str | None) -> str:
    """What follows "known" and "new"."""
    return "groups of nearly equal rows" if key is None else f"values of {key!r}"


def _is_key_name(name: str | None) -> bool:
    return name is not None and (is_identifier_name(name) or bool(_INDIVIDUAL.fullmatch(name)))


def _fewest_keys(name: str | None) -> int:
    return _FEWEST_NAMED_KEYS if _is_key_name(name) else _FEWEST_KEYS


def _as_key(name: str, values: Any) -> Key | None:
    """The column's values as groups, if it could be a key. Numbers keep their order, and a missing value is alone."""
    if isinstance(values, SparseColumn) or values.dtype.kind in "bcmM":
        return None
    is_label = True
    if holds_numbers(values):
        numbers = as_numbers(name, values)
        if (np.floor(numbers) < numbers).any():
            return None
        codes, distinct = pd.factorize(numbers, sort=True)
        counts_up = len(distinct) > 0 and distinct[0] in (0, 1) and np.isin(np.diff(numbers), (0, 1)).all()
        is_label = _is_key_name(name) or bool(counts_up)
    else:
        codes, distinct = factorize(values)
    if len(distinct) < _fewest_keys(name):
        return None
    return Key(name, np.where(codes < 0, len(distinct) + np.arange(len(codes)), codes), is_label)


def _class_agreement(key: Key, rows: np.ndarray, labels: np.ndarray) -> float:
    """Cohen's kappa for two rows of one key, against two rows of different keys; zero if it is no key."""
    groups, labels = np.unique(key.groups[rows], return_inverse=True)[1], labels[rows]
    sizes = np.bincount(groups)
    repeated = np.flatnonzero(sizes > 1)
    # The commonest value may be a placeholder, such as 0 or "none".
    n_repeated_rows = sizes[repeated].sum() - sizes.max()
    if len(repeated) < _fewest_keys(key.name) or n_repeated_rows < _LEAST_REPEATED_PROPORTION * len(rows):
        return 0.0
    # An age agrees with the class too, but no better than the next age does. So numbers are set against neighbors.
    if key.is_label:
        repeated = np.random.default_rng(0).permutation(repeated)
    counts, sizes = csr_array((np.ones(len(rows)), (groups, labels)))[repeated], sizes[repeated].astype(np.float64)
    # The chance that two rows have one class: if both are of one key, and if they are of consecutive keys.
    within = ((counts * counts).sum(axis=1) - sizes) / (sizes * (sizes - 1))
    between = (counts[:-1] * counts[1:]).sum(axis=1) / (sizes[:-1] * sizes[1:])
    excess = (within[:-1] + within[1:]) / 2 - between
    priors = np.bincount(labels) / len(labels)
    fixes_class = 1 - within.mean() <= _FIXED_CLASS * (1 - priors @ priors)
    if len(repeated) < _FEWEST_KEYS and fixes_class:  # too few keys for a standard error, and no need of one
        return float(within.mean())
    if excess.mean() <= _STANDARD_ERRORS * excess.std() / np.sqrt(len(excess)):
        return 0.0
    kappa = float(excess.mean() / max(1 - between.mean(), 1 - priors @ priors))
    # The states of a country are few beside their rows, and all are known. People are many.
    are_many = (groups.max() + 1) ** 2 >= len(rows) or _is_key_name(key.name)
    least = _LEAST_KAPPA if key.is_label else _LEAST_KAPPA_OF_NUMBERS
    return kappa if kappa >= least and (are_many or fixes_class) else 0.0


# Groups that no column names


def find_hidden_groups(data: Dataset) -> np.ndarray | None:
    """(n_rows,): an integer for each row's group. None unless most rows are in groups that are not just copies."""
    rows = np.flatnonzero(data.labels != UNLABELED)
    if (copies := data.screened("auto").copies) is not None:
        rows = rows[first_rows(pd.factorize(copies.ids[rows])[0])]
    sample = data.take(rows[uniform_sample(len(rows), _SCREENED_ROWS, seed=0)])
    if positions := _marking_columns(sample):
        groups = _joined([value_codes(data.table.columns[position]) for position in positions])
    elif scales := _scales_of_close_rows(sample):
        groups = _linked(_points(data, list(scales)) / list(scales.values()))
        if not _is_erratic(data.take(rows), tuple(scales), pd.factorize(groups[rows])[0]):
            return None
    else:
        return None
    sizes = np.bincount(groups[rows])
    sizes = sizes[sizes > 1]
    return groups if len(sizes) >= _FEWEST_GROUPS and 2 * sizes.sum() > len(rows) else None


def _marking_columns(sample: Dataset) -> list[int]:
    """Columns whose joint value gives the class away, though it says nothing of the class of the next value."""
    codes, agreements = {}, {}
    for position, column in enumerate(sample.table.columns):
        own = value_codes(column)
        if 0 < (agreement := _agreement(own)) < _RICH:
            codes[position], agreements[position] = own, agreement
    richest = sorted(codes, key=agreements.__getitem__)[:_MOST_COLUMNS]
    for size in (1, 2, 3):
        for positions in combinations(richest, size):
            groups = _joined([codes[position] for position in positions])
            by_chance = np.prod([agreements[position] for position in positions])
            if size > 1 and _agreement(groups) < _TIMES_CHANCE * by_chance:
                continue
            if _class_sharing(groups, sample.labels) >= _SHARED_CLASS and _is_erratic(sample, positions, groups):
                return list(positions)
    return []


def _scales_of_close_rows(sample: Dataset) -> dict[int, float]:
    """For each column of measurements, a unit in which the rows of a group lie within 1 of each other.

    Empty unless rows come in tight clusters that share a class, while the next cluster's class is unrelated.
    """
    labels, columns = sample.labels, sample.table.columns
    probes = np.arange(len(labels))[uniform_sample(len(labels), _PROBES, seed=0)]
    probed = (column[probes] for column in columns)
    measured = (i for i, own in enumerate(probed) if holds_numbers(own) and _agreement(value_codes(own)) < _RICH)
    positions = list(islice((i for i in measured if holds_numbers(columns[i][:])), _MOST_MEASUREMENTS))
    if not positions or len(labels) < 2 * _FEWEST_GROUPS:
        return {}
    points = _points(sample, positions)
    scales = spreads = np.maximum(np.abs(points).mean(axis=0), 1e-300)
    for _ in range(_ROUNDS):
        # A column that belongs to the person differs little between neighbors, so it comes to decide who they are.
        nearest = _squared_distances(points / scales, probes).argmin(axis=1)
        differences = np.median(np.abs(points[probes] - points[nearest]), axis=0)
        scales = np.maximum(differences, 1e-3 * spreads)
    # Rows are often close in one column by chance, and equal in a few that are rounded.
    if np.count_nonzero((differences > 0) & (differences < _CLOSE * spreads)) < 2:
        return {}
    # A column that belongs to the visit would stretch each cluster into a line.
    is_kept = scales / spreads <= _LOOSE * np.median((scales / spreads)[differences > 0])
    positions, points, scales = list(compress(positions, is_kept)), points[:, is_kept], scales[is_kept]
    squares = _squared_distances(points / scales, probes)
    if _kappa(float(np.mean(labels[squares.argmin(axis=1)] == labels[probes])), labels[probes]) < _SHARED_CLASS:
        return {}
    for reach in np.square(_REACHES) * np.median(squares.min(axis=1)):
        if reach > 0 and _are_in_clusters(squares, reach, labels, probes):
            return dict(zip(positions, scales * np.sqrt(reach), strict=True))
    return {}


def _are_in_clusters(squares: np.ndarray, reach: float, labels: np.ndarray, probes: np.ndarray) -> bool:
    """Whether most probes have a few rows within `reach`, then a moat, and then rows of an unrelated class."""
    is_near = squares <= _MOAT**2 * reach
    n_inside = (squares <= reach).sum(axis=1)
    is_cluster = (2 * (is_near.sum(axis=1) - n_inside) < n_inside) & (n_inside <= len(labels) / _FEWEST_GROUPS)
    if is_cluster.mean() <= 0.5:
        return False
    outside = np.where(is_near, np.inf, squares).argmin(axis=1)
    return _kappa(float(np.mean(labels[outside] == labels[probes])), labels[probes]) <= _UNRELATED_CLASS


def _points(data: Dataset, positions: list[int]) -> np.ndarray:
    """(n_rows, n_positions): these columns less their medians, with 0 for a missing value."""
    table = data.table
    points = np.column_stack([as_numbers(table.names[i], table.columns[i][:]) for i in positions])
    return np.nan_to_num(points - np.nanmedian(points, axis=0))


def _squared_distances(points: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """(n_probes, n_rows), and infinite from a probe to itself."""
    squares = cdist(points[probes], points, "sqeuclidean")
    squares[np.arange(len(probes)), probes] = np.inf
    return squares


def _linked(points: np.ndarray) -> np.ndarray:
    """A number for each set of rows that steps of at most 1 connect."""
    neighbors = KDTree(points).query(points, _LINKS, distance_upper_bound=1)[1]
    rows, ranks = np.nonzero(neighbors < len(points))
    links = coo_array((np.ones(len(rows)), (rows, neighbors[rows, ranks])), shape=(len(points), len(points)))
    return connected_components(links, directed=False)[1]


def _class_sharing(groups: np.ndarray, labels: np.ndarray) -> float:
    """The `_kappa` of two rows of a group. A group that holds a large part of the table is a common value instead."""
    pairs = _joined([groups, labels])
    sizes, same_class = np.bincount(groups)[groups], np.bincount(pairs)[pairs]
    is_paired = (sizes > 1) & (sizes <= len(groups) / _FEWEST_GROUPS)
    if is_paired.sum() < max(2 * _FEWEST_GROUPS, np.count_nonzero(sizes > 1) / 2):
        return 0.0
    return _kappa(float(np.mean((same_class[is_paired] - 1) / (sizes[is_paired] - 1))), labels[is_paired])


def _is_erratic(sample: Dataset, positions: tuple[int, ...], groups: np.ndarray) -> bool:
    """Whether groups that are next to each other in a number differ in class. If not, the number is a good feature."""
    first = first_rows(groups)
    labels, table = sample.labels[first], sample.table
    numeric = [position for position in positions if holds_numbers(table.columns[position][first])]
    for position in numeric:
        ordered = labels[np.argsort(as_numbers(table.names[position], table.columns[position][first]), kind="stable")]
        if _kappa(float(np.mean(ordered[1:] == ordered[:-1])), labels) > _UNRELATED_CLASS:
            return False
    return bool(numeric) or len(positions) > 1


def _joined(codes: list[np.ndarray]) -> np.ndarray:
    """A number from 0 for each combination of these columns of codes."""
    joined = np.zeros(len(codes[0]), dtype=np.int64)
    for own in codes:
        joined = pd.factorize(joined * (int(own.max()) + 1) + own)[0]
    return joined


def _agreement(codes: np.ndarray) -> float:
    """The proportion of the pairs of rows that have the same code."""
    counts = np.bincount(codes)
    return float(counts @ (counts - 1)) / max(len(codes) * (len(codes) - 1), 1)


def _kappa(same_class: float, labels: np.ndarray) -> float:
    """Cohen's kappa: how far a rate of equal classes goes from that of two random rows, 0, to always, 1."""
    by_chance = _agreement(labels)
    return (same_class - by_chance) / max(1 - by_chance, 1e-12)

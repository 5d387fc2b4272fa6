"""Additive sufficient statistics, keyed by set of features."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, cast

import numpy as np

from bnens._basics.arguments import listing
from bnens._basics.kernel import kernel
from bnens._core.data.schema import Schema, position_of
from bnens._core.data.weights import Weighting, WeightSummary, class_factors
from bnens.exceptions import DataError, StructureError

if TYPE_CHECKING:
    from bnens._core.families.gaussian.moments import Moments

# Features in the schema's order. The class belongs to every table and is not named.
Key = tuple[str, ...]
# Features in any order.
Scope = Sequence[str]
# Counts of labeled rows, or those together with the counts that EM expects of unlabeled ones.
Origin = Literal["rows", "expected"]


def key_of(schema: Schema, features: Iterable[str]) -> Key:
    return tuple(sorted(features, key=lambda name: position_of(schema, name)))


def lacking_states(schema: Schema, features: Iterable[str]) -> list[str]:
    """Those of the features that do not have finitely many states, and so can be no axis of a table."""
    return [name for name in features if not schema[name].is_discrete]


def split_by_states(schema: Schema, features: Scope) -> tuple[Key, Key]:
    """Those of the features that have finitely many states, and the others, each in the order given."""
    return tuple(name for name in features if schema[name].is_discrete), tuple(lacking_states(schema, features))


def context_shape(schema: Schema, features: Scope) -> tuple[int, ...]:
    """The contexts of a summary of these features: (n_classes, *states of those that have states)."""
    return (len(schema.classes), *(schema[name].n_states for name in split_by_states(schema, features)[0]))


@dataclass(frozen=True, eq=False)
class SparseTable:
    """A table of counts that keeps only the entries above zero.

    `cells` are their increasing positions in the flat table of `shape` (n_classes, ...), with the class moved last.
    """

    shape: tuple[int, ...]
    cells: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray) -> "SparseTable":
        flat = table.transpose(*range(1, table.ndim), 0).ravel()
        cells = np.flatnonzero(flat > 0)
        return cls(table.shape, cells.astype(np.uint32), flat[cells])

    def __add__(self, other: "SparseTable") -> "SparseTable":
        return SparseTable(self.shape, *_merge_cells(self.cells, self.weights, other.cells, other.weights))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        table = np.zeros((*self.shape[1:], self.shape[0]))
        table.reshape(-1)[self.cells] = self.weights
        return np.moveaxis(table, -1, 0)


@kernel
def _merge_cells(
    first: np.ndarray, first_weights: np.ndarray, second: np.ndarray, second_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The union of two increasing lists of cells, as in a merge sort. A cell in both gets the sum of its weights."""
    cells, weights = np.empty(len(first) + len(second), np.uint32), np.zeros(len(first) + len(second))
    i = j = size = 0
    while i < len(first) or j < len(second):
        cells[size] = first[i] if j == len(second) or (i < len(first) and first[i] < second[j]) else second[j]
        if i < len(first) and first[i] == cells[size]:
            weights[size] += first_weights[i]
            i += 1
        if j < len(second) and second[j] == cells[size]:
            weights[size] += second_weights[j]
            j += 1
        size += 1
    return cells[:size].copy(), weights[:size].copy()


class Summary(Protocol):
    """The sufficient statistics of features that can be in no table, such as the moments of Gaussian ones.

    They are kept for each *context*: a class, together with a state of each of the other features in their key.
    """

    def __add__(self, other: Self) -> Self:
        """The summary of both sets of rows."""

    def scaled(self, factors: np.ndarray) -> Self:
        """With each class's weights multiplied by its entry of `factors` (n_classes,)."""

    def narrowed(self, schema: Schema, held: Scope, wanted: Scope) -> Self:
        """From this summary of the features `held`, that of the ones `wanted`, in that order and on the same rows."""

    def arrays(self) -> tuple[np.ndarray, ...]:
        """Its saved state."""

    def is_sound(self) -> bool:
        """Whether some rows could have given it. One from a file is asked this."""


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """The sufficient statistics of a model: all that it knows of its training rows.

    A table counts the class against a set of features. Each feature's axis ends in a slot for "missing", so a
    table also gives every table over fewer of its features. Gaussian features have moments instead.

    Take counts from a fitted model's ``counts_`` or from `Statistics.count`. Those of the same tables under one schema
    add with ``+``, which gives the counts of both sets of rows.

    `table` and `moments` give what was observed. After EM the counts also carry what it expects of the missing values,
    for each variable with the parents that it had. A `Network` uses those wherever it has the same parents.

    Parameters
    ----------
    schema : Schema
        The levels, cuts and classes that the axes follow.
    _tables, _summaries, _origin, _weighting, _expected : private
        Fitting sets these. Without them the counts are empty.

    See Also
    --------
    Network : Turn counts into probabilities.
    Statistics : Count any table of some rows.

    Examples
    --------
    >>> import bnens
    >>> X = {"sky": ["sun", "sun", "rain", "rain", None]}
    >>> counts = bnens.NaiveBayesClassifier().fit(X, ["go", "go", "go", "stay", "stay"]).counts_

    The rows are "go" and "stay", and the columns "rain", "sun" and missing:

    >>> counts.table("sky").tolist()
    [[1.0, 2.0, 0.0], [1.0, 0.0, 1.0]]
    >>> (counts + counts).table().tolist()
    [6.0, 4.0]
    """

    schema: Schema
    _tables: Mapping[Key, np.ndarray | SparseTable] = field(default_factory=dict)
    _summaries: Mapping[Key, Summary] = field(default_factory=dict)
    _origin: Origin = "rows"
    # How the rows' weights became the evidence in the tables; None if each row counts as its weight.
    _weighting: Weighting | None = None
    # For some variables, the one table or summary of their scope with the missing values completed by EM.
    _expected: Mapping[str, "Counts"] = field(default_factory=dict)

    def table(self, *features: str) -> np.ndarray:
        """Give the weighted counts of the class against some discrete features.

        Parameters
        ----------
        *features : str
            Their names. With none, the result is the count of each class.

        Returns
        -------
        ndarray of shape (n_classes, n_states + 1, ...)
            An axis for each feature named, whose last slot counts the rows that lack it.

        Raises
        ------
        StructureError
            If the model did not count these features together.
        """
        stored = self._holder(features)
        if stored is None:
            wanted = f"{listing(features)} together" if features else "the classes"
            raise StructureError(f"No table counts {wanted}. Fit a model that does.")
        table = np.asarray(self._tables[stored])
        if len(stored) > len(features):
            table = table.sum(axis=tuple(1 + i for i, name in enumerate(stored) if name not in features))
            stored = tuple(name for name in stored if name in features)
        return table.transpose(0, *(1 + stored.index(name) for name in features))

    def moments(self, *features: str) -> "Moments":
        """Give the moments of some Gaussian features in each class, on the rows that have them all.

        Parameters
        ----------
        *features : str
            Their names. Discrete features among them split each class by their states.

        Returns
        -------
        Moments
            With `weight` (n,), `mean` (n, d) and the centered `scatter` (n, d, d), for d Gaussian features. The first
            axis runs over the classes, and within each over the states of the discrete features, the last fastest.

        Raises
        ------
        StructureError
            If the model did not keep the moments of just these features.

        Examples
        --------
        >>> import bnens
        >>> model = bnens.NaiveBayesClassifier(numeric="gaussian").fit({"age": [20, 30, 50, 70]}, list("aabb"))
        >>> model.counts_.moments("age").mean.round(1).tolist()
        [[25.0], [60.0]]
        """
        key = key_of(self.schema, features)
        if key not in self._summaries:
            raise StructureError(f"No moments join {listing(features)}. Fit a model that does.")
        return cast("Moments", self._summaries[key].narrowed(self.schema, key, features))

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        same_keys = self._tables.keys() == other._tables.keys() and self._summaries.keys() == other._summaries.keys()
        if self.schema != other.schema or not same_keys:
            raise DataError("Counts add only if they hold the same tables under one schema. Share a Schema.")
        either = self._weighting or other._weighting
        if either is None:
            return _add_evidence(self, other)
        weighting = Weighting(either.kind, self._weight_summary() + other._weight_summary())
        return _add_evidence(self._reweighted(weighting), other._reweighted(weighting))

    def __repr__(self) -> str:
        weight = self.table().sum() if self._tables else 0
        return f"<Counts of {weight:g} rows in {len(self._tables) + len(self._summaries)} tables>"

    def _weight_summary(self) -> WeightSummary:
        if self._weighting is None:
            return WeightSummary.of_unweighted(self.table())
        return self._weighting.summary

    def _reweighted(self, weighting: Weighting) -> "Counts":
        """The counts as they would be if their rows had been read under `weighting`."""
        earlier = 1.0 if self._weighting is None else self._weighting.units[:-1]
        factors = earlier / weighting.units[:-1]
        tables = {key: (np.asarray(table).T * factors).T for key, table in self._tables.items()}
        summaries = {key: part.scaled(factors) for key, part in self._summaries.items()}
        expected = {
            name: with_weighting(with_weighting(own, self._weighting)._reweighted(weighting), None)
            for name, own in self._expected.items()
        }
        return Counts(self.schema, tables, summaries, _weighting=weighting, _expected=expected)

    def _holder(self, features: Scope) -> Key | None:
        """A stored table that has all these features."""
        distinct = set(features)
        if len(distinct) < len(features) or not distinct <= self._keys_with.keys():
            return None
        key = key_of(self.schema, features)
        if key in self._tables:
            return key
        candidates = min((self._keys_with[name] for name in key), key=len, default=self._tables)
        for stored in candidates:
            if all(name in stored for name in key):
                return stored
        return None

    @cached_property
    def _keys_with(self) -> dict[str, list[Key]]:
        """For each feature, the tables that have it, the smallest first."""
        keys = defaultdict(list)
        for key in sorted(self._tables, key=lambda key: math.prod(self._tables[key].shape)):
            for name in key:
                keys[name].append(key)
        return dict(keys)

    @cached_property
    def _class_factors(self) -> np.ndarray:
        if self._weighting is None:
            return np.ones(len(self.schema.classes))
        return class_factors(self._weighting, self.table())


def _add_evidence(counts: Counts, more: Counts) -> Counts:
    """The sum of the same tables, whose weights are on one scale already."""
    tables = {key: table + more._tables[key] for key, table in counts._tables.items()}
    summaries = {key: part + more._summaries[key] for key, part in counts._summaries.items()}
    expected = {}
    for name, own in {**counts._expected, **more._expected}.items():
        (key,) = stored_keys(own)
        # A side that EM did not complete gives its plain counts. If they were completed for other parents, none stay.
        if all(stored_keys(side._expected.get(name, own)) == [key] for side in (counts, more)):
            first, second = (only(statistics_for(side, name, key), key) for side in (counts, more))
            expected[name] = first + second
    return Counts(counts.schema, tables, summaries, _weighting=counts._weighting, _expected=expected)


# The rest is the interface that the other packages use, and that users do not see.


def stored_tables(counts: Counts) -> Mapping[Key, np.ndarray | SparseTable]:
    return counts._tables


def stored_summaries(counts: Counts) -> Mapping[Key, Summary]:
    return counts._summaries


def stored_keys(counts: Counts) -> list[Key]:
    return [*counts._tables, *counts._summaries]


def origin_of(counts: Counts) -> Origin:
    return counts._origin


def with_origin(counts: Counts, origin: Origin) -> Counts:
    return replace(counts, _origin=origin)


def expected_of(counts: Counts) -> Mapping[str, Counts]:
    return counts._expected


def with_expected(counts: Counts, expected: Mapping[str, Counts]) -> Counts:
    return replace(counts, _expected=expected)


def statistics_for(counts: Counts, variable: str, scope: Scope) -> Counts:
    """What a variable's distribution is estimated from: EM's counts of this scope if it has any, or else `counts`."""
    own = counts._expected.get(variable)
    return own if own is not None and set(stored_keys(own)[0]) == set(scope) else counts


def only(counts: Counts, scope: Scope) -> Counts:
    """The one table or summary of these features."""
    key = key_of(counts.schema, scope)
    if key in counts._summaries:
        return Counts(counts.schema, {}, {key: counts._summaries[key]})
    return Counts(counts.schema, {key: counts.table(*key)})


def add_by_name(statistics: Mapping[str, Counts], more: Mapping[str, Counts]) -> dict[str, Counts]:
    """Each variable's statistics from either, and their sum if it is in both."""
    return {**statistics, **{name: statistics[name] + own if name in statistics else own for name, own in more.items()}}


def weighting_of(counts: Counts) -> Weighting | None:
    return counts._weighting


def with_weighting(counts: Counts, weighting: Weighting | None) -> Counts:
    return replace(counts, _weighting=weighting)


def prior_factors(counts: Counts) -> np.ndarray:
    """(n_classes,): what class weights multiply each class's count by, in the class prior only."""
    return counts._class_factors


def covers(counts: Counts, features: Scope) -> bool:
    """Whether the counts give the table or the summary of these features."""
    if counts._holder(features) is not None:
        return True
    return bool(counts._summaries) and key_of(counts.schema, features) in counts._summaries


def merge(counts: Counts, more: Counts) -> Counts:
    """The tables of both, which count the same rows."""
    return replace(
        counts, _tables={**counts._tables, **more._tables}, _summaries={**counts._summaries, **more._summaries}
    )


def present(table: np.ndarray) -> np.ndarray:
    """A table without its slots for missing values: the rows that have all its features."""
    without_last = [slice(-1)] * (table.ndim - 1)
    return table[(slice(None), *without_last)]


def with_missing_slots(table: np.ndarray) -> np.ndarray:
    """The inverse of `present`, for rows that lack nothing."""
    return np.pad(table, [(0, 0)] + [(0, 1)] * (table.ndim - 1))


def are_close(counts: Counts, other: Counts) -> bool:
    """Whether the same tables hold the same numbers, rounding aside."""
    pairs = [(np.asarray(table), np.asarray(other._tables[key])) for key, table in counts._tables.items()]
    for key, summary in counts._summaries.items():
        pairs += zip(summary.arrays(), other._summaries[key].arrays(), strict=True)
    return all(np.allclose(own, found, rtol=0, atol=1e-7 * np.abs(own).max()) for own, found in pairs)

"""Additive sufficient statistics, keyed by set of features."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from bnens._basics.arguments import listing
from bnens._core.counts.moments import Moments
from bnens._core.counts.sparse import SparseTable
from bnens._core.data.schema import Schema, position_of
from bnens._core.data.weights import Weighting, WeightSummary, class_factors
from bnens.exceptions import DataError, StructureError

# Features in the schema's order. The class belongs to every table and is not named.
Key = tuple[str, ...]
# Features in any order.
Scope = Sequence[str]
# Counts of labeled rows, or those together with the counts that EM expects of unlabeled ones.
Origin = Literal["rows", "expected"]


def key_of(schema: Schema, features: Iterable[str]) -> Key:
    return tuple(sorted(features, key=lambda name: position_of(schema, name)))


def has_moments(schema: Schema, features: Scope) -> bool:
    """Whether the statistics of these features are moments, and no table."""
    return not all(schema[name].is_discrete for name in features)


def split_kinds(schema: Schema, features: Scope) -> tuple[Key, Key]:
    """The discrete ones among these features, and the Gaussian ones, each in the order given."""
    discrete = tuple(name for name in features if schema[name].is_discrete)
    gaussian = tuple(name for name in features if not schema[name].is_discrete)
    return discrete, gaussian


def context_shape(schema: Schema, features: Scope) -> tuple[int, ...]:
    """The contexts in which these features have moments: (n_classes, *states of the discrete ones)."""
    return (len(schema.classes), *(schema[name].n_states for name in features if schema[name].is_discrete))


def narrow_moments(schema: Schema, moments: Moments, held: Scope, wanted: Scope) -> Moments:
    """From the moments of the features `held`, those of the ones `wanted`, in that order and on the same rows."""
    held_discrete, held_gaussian = split_kinds(schema, held)
    discrete, gaussian = split_kinds(schema, wanted)
    if discrete != held_discrete:
        axes = [0, *(1 + held_discrete.index(name) for name in discrete)]
        moments = moments.regrouped(context_shape(schema, held), axes)
    return moments.select([held_gaussian.index(name) for name in gaussian])


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """The sufficient statistics of a model: all that it knows of its training rows.

    A table counts the class against a set of features. Each feature's axis ends in a slot for "missing", so a
    table also gives every table over fewer of its features. Gaussian features have moments instead.

    Take counts from a fitted model's ``counts_`` or from `Statistics.count`. Those of the same tables under one schema
    add with ``+``, which gives the counts of both sets of rows.

    Parameters
    ----------
    schema : Schema
        The levels, cuts and classes that the axes follow.
    _tables, _moments, _origin, _weighting : private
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
    _moments: Mapping[Key, Moments] = field(default_factory=dict)
    _origin: Origin = "rows"
    # How the rows' weights became the evidence in the tables; None if each row counts as its weight.
    _weighting: Weighting | None = None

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

    def moments(self, *features: str) -> Moments:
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
        if key not in self._moments:
            raise StructureError(f"No moments join {listing(features)}. Fit a model that does.")
        return narrow_moments(self.schema, self._moments[key], key, features)

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        same_keys = self._tables.keys() == other._tables.keys() and self._moments.keys() == other._moments.keys()
        if self.schema != other.schema or not same_keys:
            raise DataError("Counts add only if they hold the same tables under one schema. Share a Schema.")
        either = self._weighting or other._weighting
        if either is None:
            return _add_evidence(self, other)
        weighting = Weighting(either.kind, self._weight_summary() + other._weight_summary())
        return _add_evidence(self._reweighted(weighting), other._reweighted(weighting))

    def __repr__(self) -> str:
        weight = self.table().sum() if self._tables else 0
        return f"<Counts of {weight:g} rows in {len(self._tables) + len(self._moments)} tables>"

    def _weight_summary(self) -> WeightSummary:
        if self._weighting is None:
            return WeightSummary.of_unweighted(self.table())
        return self._weighting.summary

    def _reweighted(self, weighting: Weighting) -> "Counts":
        """The counts as they would be if their rows had been read under `weighting`."""
        earlier = 1.0 if self._weighting is None else self._weighting.units[:-1]
        factors = earlier / weighting.units[:-1]
        tables = {key: (np.asarray(table).T * factors).T for key, table in self._tables.items()}
        moments = {key: part.scaled(factors) for key, part in self._moments.items()}
        return Counts(self.schema, tables, moments, _weighting=weighting)

    def _holder(self, features: Scope) -> Key | None:
        """A stored table that has all these features."""
        if not all(name in self._keys_with for name in features) or len(set(features)) < len(features):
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
    moments = {key: part + more._moments[key] for key, part in counts._moments.items()}
    return Counts(counts.schema, tables, moments, _weighting=counts._weighting)


# The rest is the interface that the other packages use, and that users do not see.


def stored_tables(counts: Counts) -> Mapping[Key, np.ndarray | SparseTable]:
    return counts._tables


def stored_moments(counts: Counts) -> Mapping[Key, Moments]:
    return counts._moments


def stored_keys(counts: Counts) -> list[Key]:
    return [*counts._tables, *counts._moments]


def origin_of(counts: Counts) -> Origin:
    return counts._origin


def with_origin(counts: Counts, origin: Origin) -> Counts:
    return replace(counts, _origin=origin)


def weighting_of(counts: Counts) -> Weighting | None:
    return counts._weighting


def with_weighting(counts: Counts, weighting: Weighting | None) -> Counts:
    return replace(counts, _weighting=weighting)


def prior_factors(counts: Counts) -> np.ndarray:
    """(n_classes,): what class weights multiply each class's count by, in the class prior only."""
    return counts._class_factors


def covers(counts: Counts, features: Scope) -> bool:
    """Whether the counts give the table or the moments of these features."""
    if has_moments(counts.schema, features):
        return key_of(counts.schema, features) in counts._moments
    return counts._holder(features) is not None


def merge(counts: Counts, more: Counts) -> Counts:
    """The tables of both, which count the same rows."""
    return replace(counts, _tables={**counts._tables, **more._tables}, _moments={**counts._moments, **more._moments})


def present(table: np.ndarray) -> np.ndarray:
    """A table without its missing slots: the rows that have all its features."""
    without_last = [slice(-1)] * (table.ndim - 1)
    return table[(slice(None), *without_last)]


def are_close(counts: Counts, other: Counts) -> bool:
    """Whether the same tables hold the same numbers, rounding aside."""
    pairs = [(np.asarray(table), np.asarray(other._tables[key])) for key, table in counts._tables.items()]
    for key, moments in counts._moments.items():
        pairs.append((moments.mean, other._moments[key].mean))
        pairs.append((moments.scatter, other._moments[key].scatter))
    return all(np.allclose(own, found, rtol=0, atol=1e-7 * np.abs(own).max()) for own, found in pairs)

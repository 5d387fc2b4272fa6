"""Additive sufficient statistics, keyed by set of features."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bnens._basics.arguments import listing
from bnens._core.counts.moments import Moments
from bnens._core.data.schema import Schema
from bnens._core.data.weights import Weighting, WeightSummary, class_factors
from bnens.exceptions import DataError, StructureError

# Features in the schema's order. The class belongs to every table and is not named.
Key = tuple[str, ...]
# Counts of labeled rows; counts that EM expects of unlabeled ones; probabilities given in the place of counts; or
# none at all, as each member has its own.
Origin = Literal["rows", "expected", "given", "members"]


def key_of(schema: Schema, features: Iterable[str]) -> Key:
    return tuple(sorted(features, key=schema._positions.__getitem__))


def is_gaussian(schema: Schema, features: Sequence[str]) -> bool:
    return bool(features) and schema[features[0]].kind == "gaussian"


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """What a model knows of its training rows. Counts of the same tables under one schema add with `+`.

    A table counts the class against a set of features. Each feature's axis ends in a slot for "missing", so a
    table also gives every table over fewer of its features. Gaussian features have moments instead.
    """

    schema: Schema
    # Each is an array, or a SparseTable that stands for one.
    _tables: Mapping[Key, Any] = field(default_factory=dict)
    _moments: Mapping[Key, Moments] = field(default_factory=dict)
    _origin: Origin = "rows"
    # How the rows' weights became the evidence in the tables; None if each row counts as its weight.
    _weighting: Weighting | None = None

    def table(self, *features: str) -> np.ndarray:
        """Weighted counts (n_classes, n_states + 1, ...), with an axis for each feature named."""
        stored = self._holder(features)
        if stored is None:
            raise StructureError(f"No table counts {listing(features)} together. Fit a model that joins them.")
        table = np.asarray(self._tables[stored])
        if len(stored) > len(features):
            table = table.sum(axis=tuple(1 + i for i, name in enumerate(stored) if name not in features))
            stored = tuple(name for name in stored if name in features)
        return table.transpose(0, *(1 + stored.index(name) for name in features))

    def moments(self, *features: str) -> Moments:
        """The weight, means and centered co-moments of Gaussian features, on the rows that have them all."""
        key = key_of(self.schema, features)
        if key not in self._moments:
            raise StructureError(f"No moments join {listing(features)}. Fit a model that does.")
        return self._moments[key].select([key.index(name) for name in features])

    def __add__(self, other: "Counts") -> "Counts":
        if not isinstance(other, Counts):
            return NotImplemented
        same_keys = self._tables.keys() == other._tables.keys() and self._moments.keys() == other._moments.keys()
        if self.schema != other.schema or not same_keys:
            raise DataError("Counts add only if they hold the same tables under one schema. Share a Schema.")
        if self._weighting is None and other._weighting is None:
            return add_evidence(self, other)
        kind = (self._weighting or other._weighting).kind  # type: ignore[union-attr]
        weighting = Weighting(kind, _summary(self) + _summary(other))
        return add_evidence(_reweighted(self, weighting), _reweighted(other, weighting))

    @cached_property
    def _class_factors(self) -> np.ndarray:
        return class_factors(self._weighting, self.table())

    def __repr__(self) -> str:
        weight = self.table().sum() if self._tables else 0
        return f"<Counts of {weight:g} rows in {len(self._tables) + len(self._moments)} tables>"

    def _holder(self, features: Sequence[str]) -> Key | None:
        """A stored table that has all these features."""
        if not all(name in self._keys_with for name in features) or len(set(features)) < len(features):
            return None
        key = key_of(self.schema, features)
        if key in self._tables:
            return key
        candidates = min((self._keys_with[name] for name in key), key=len, default=self._tables)
        return next((stored for stored in candidates if all(name in stored for name in key)), None)

    @cached_property
    def _keys_with(self) -> dict[str, list[Key]]:
        keys = defaultdict(list)
        for key in sorted(self._tables, key=lambda key: math.prod(self._tables[key].shape)):
            for name in key:
                keys[name].append(key)
        return dict(keys)


def add_evidence(counts: Counts, more: Counts) -> Counts:
    """The sum of the same tables, whose weights are on one scale already."""
    tables = {key: table + more._tables[key] for key, table in counts._tables.items()}
    moments = {key: part + more._moments[key] for key, part in counts._moments.items()}
    return Counts(counts.schema, tables, moments, _weighting=counts._weighting)


def _summary(counts: Counts) -> WeightSummary:
    if counts._weighting is None:
        return WeightSummary.of_unweighted(counts.table())
    return counts._weighting.summary


def _reweighted(counts: Counts, weighting: Weighting) -> Counts:
    """The counts as they would be if their rows had been read under `weighting`."""
    earlier = 1.0 if counts._weighting is None else counts._weighting.units[:-1]
    factors = earlier / weighting.units[:-1]
    tables = {key: (np.asarray(table).T * factors).T for key, table in counts._tables.items()}
    moments = {key: part.scaled(factors) for key, part in counts._moments.items()}
    return Counts(counts.schema, tables, moments, _weighting=weighting)


def stored_keys(counts: Counts) -> list[Key]:
    return [*counts._tables, *counts._moments]


def covers(counts: Counts, features: Sequence[str]) -> bool:
    """Whether the counts give the table or the moments of these features."""
    if is_gaussian(counts.schema, features):
        return key_of(counts.schema, features) in counts._moments
    return counts._holder(features) is not None


def merge(counts: Counts, more: Counts) -> Counts:
    """The tables of both, which count the same rows."""
    return replace(counts, _tables={**counts._tables, **more._tables}, _moments={**counts._moments, **more._moments})


def present(table: np.ndarray) -> np.ndarray:
    """A table without its missing slots: the rows that have all its features."""
    return table[(slice(None), *(slice(-1),) * (table.ndim - 1))]

"""A few sums over a model's training rows, by which those rows are recognized later, in any order.

It is a count sketch: each row's hash adds 1 or -1 to one bucket. Every bucket
mixes several rows, so no row can be read back. Yet two tables' sketches show how many rows they share.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens._core.data.dataset import UNLABELED, Dataset
from bnens._core.data.schema import Schema, align_features, is_of_matrix, table_schema
from bnens._core.data.sparse import row_hashes
from bnens._core.data.table import Table
from bnens._core.nodes.node import require

# A fit sketches about this many values, within these numbers of rows, so that it takes no longer on a large table.
_VALUES = 500_000
_LEAST_ROWS, _MOST_ROWS = 2_000, 20_000
_LEAST_ROWS_IN_BUCKET = 4
_MODULUS = 2**64
# The bits that are kept of a fraction: this many less one for each numeric column, and no fewer than the least.
_MOST_BITS, _LEAST_BITS = 14, 6
# Weights are summed as whole multiples of one over this, since sums of floats depend on their order.
_WEIGHT_STEPS = 1024


class HashedRows(NamedTuple):
    """A 64-bit hash and a weight for each row, and the positions of the rows that are no copies of earlier ones."""

    hashes: np.ndarray
    weights: np.ndarray
    originals: np.ndarray


@dataclass(frozen=True, eq=False)
class RowSketch:
    """Of labeled rows as a model's schema reads them.

    Attributes
    ----------
    class_rows : (n_classes,), the number of training rows in each class
    n_sketched : how many of them are in the sums below: all, or a sample
    checksum, weighted_checksum : the sum of their hashes, and of each times its weight
    buckets : (a power of two,), the signed counts, in which a row and its copies count once
    n_in_buckets : how many rows those count
    """

    class_rows: np.ndarray
    n_sketched: int
    checksum: int
    weighted_checksum: int
    buckets: np.ndarray
    n_in_buckets: int

    @classmethod
    def of(cls, schema: Schema, labeled: Dataset, class_rows: np.ndarray | None = None) -> Self:
        """With `class_rows`, which counts all the training rows, `labeled` may be a sample of them."""
        if class_rows is None:
            class_rows = count_class_rows(labeled)
        n_rows = len(labeled.labels)
        size = min(n_rows, _MOST_ROWS, max(_LEAST_ROWS, _VALUES // len(table_schema(schema).columns)))
        return cls.of_hashes(hash_rows(schema, labeled, np.arange(size) * n_rows // size), class_rows)

    @classmethod
    def of_hashes(cls, rows: HashedRows, class_rows: np.ndarray, n_buckets: int | None = None) -> Self:
        hashes, weights, originals = rows.hashes, rows.weights, rows.hashes[rows.originals]
        if n_buckets is None:
            n_buckets = 1 << max(0, (len(originals) // _LEAST_ROWS_IN_BUCKET).bit_length() - 1)
        signs = np.where(originals >> np.uint64(63), 1, -1)
        buckets = np.bincount((originals % np.uint64(n_buckets)).astype(np.int64), signs, n_buckets).astype(np.int64)
        steps = np.fmod(np.round(weights * _WEIGHT_STEPS), 2.0**63).astype(np.uint64)
        class_rows = np.asarray(class_rows, dtype=np.int64)
        return cls(class_rows, len(hashes), int(hashes.sum()), int((hashes * steps).sum()), buckets, len(originals))

    @property
    def is_complete(self) -> bool:
        return self.n_sketched == self.class_rows.sum()

    @property
    def is_weighted(self) -> bool:
        return self.weighted_checksum != self.checksum * _WEIGHT_STEPS % _MODULUS

    def __add__(self, other: "RowSketch") -> "RowSketch":
        """That of both tables' rows, as for the chunks of `partial_fit`."""
        size = min(len(self.buckets), len(other.buckets))
        return RowSketch(
            self.class_rows + other.class_rows,
            self.n_sketched + other.n_sketched,
            (self.checksum + other.checksum) % _MODULUS,
            (self.weighted_checksum + other.weighted_checksum) % _MODULUS,
            self.buckets.reshape(-1, size).sum(axis=0) + other.buckets.reshape(-1, size).sum(axis=0),
            self.n_in_buckets + other.n_in_buckets,
        )

    def to_state(self) -> dict[str, Any]:
        return {
            "class_rows": self.class_rows.tolist(),
            "n_sketched": self.n_sketched,
            "checksums": [f"{self.checksum:016x}", f"{self.weighted_checksum:016x}"],
            "buckets": " ".join(map(str, self.buckets)),
            "n_copies": self.n_sketched - self.n_in_buckets,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        buckets = np.array([int(count) for count in state["buckets"].split()], dtype=np.int64)
        require(len(buckets).bit_count() == 1, "the sketch of its training rows has a wrong size")
        checksum, weighted_checksum = (int(text, 16) for text in state["checksums"])
        class_rows = np.array(state["class_rows"], dtype=np.int64)
        n_sketched = int(state["n_sketched"])
        n_in_buckets = n_sketched - int(state.get("n_copies", 0))
        return cls(class_rows, n_sketched, checksum, weighted_checksum, buckets, n_in_buckets)


def count_class_rows(labeled: Dataset) -> np.ndarray:
    """(n_classes,), without the unlabeled rows."""
    return np.bincount(labeled.labels - UNLABELED, minlength=len(labeled.classes) + 1)[1:]


def hash_rows(schema: Schema, labeled: Dataset, rows: np.ndarray) -> HashedRows:
    """For those of these rows that have a label."""
    rows = rows[labeled.labels[rows] != UNLABELED]
    schema = table_schema(schema)
    table = align_features(schema, labeled.table)
    hashes, originals = hash_values(schema, table, rows, labeled.labels[rows]), np.arange(len(rows))
    if is_of_matrix(schema):  # equal rows pass for copies, as telling them apart would take longer than the fit
        originals = np.unique(hashes, return_index=True)[1]
    elif len(pd.unique(hashes)) < len(hashes) and (copies := labeled.screened("auto").copies) is not None:
        originals = np.unique(hashes + copies.ids[rows].astype(np.uint64), return_index=True)[1]
    return HashedRows(hashes, labeled.weights[rows], originals)


def hash_values(schema: Schema, table: Table, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """64 bits for each of these rows of a table that has the schema's columns, with its entry of `labels`.

    Saved models hold these hashes and sums of them, so the way to compute them must never change.
    """
    n_bits = max(_LEAST_BITS, _MOST_BITS - sum(column.kind != "categorical" for column in schema.columns))
    hashes = _mixed(labels.astype(np.uint64))
    for column, values in zip(schema.columns, table.columns, strict=True):
        if column.kind != "categorical" or column.levels:  # an identifier has none, and need not be given again
            hashes += _as_integers(column, values[rows], n_bits)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    return _mixed(hashes)


def _as_integers(column: Column, values: Any, n_bits: int) -> np.ndarray:
    """The codes of categories, and the bits of numbers: in bins, different rows would often be equal."""
    if column.kind == "words":
        return row_hashes(column.bag_of(values))
    if column.kind == "categorical":
        codes = np.empty(len(values), dtype=np.uint32)
        encode_discrete(column, values, codes)
        return codes
    numbers = as_numbers(column.name, values)
    # A fraction keeps its first bits, which seldom change when a text file rounds it. Adding zero makes -0 into 0.
    with np.errstate(over="ignore"):
        mantissas, exponents = np.frexp(numbers.astype(np.float32))
        rounded = np.ldexp(np.round(mantissas * 2**n_bits), exponents - n_bits)
        numbers = np.where(numbers == np.floor(numbers), numbers, rounded)
        return np.where(np.isnan(numbers), np.inf, numbers + 0.0).astype(np.float32).view(np.uint32)


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64, after which each bit depends on all the bits of the input."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))

"""What a member needs to write its saved state, and to read it back: plain data, and arrays beside it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bnens._core.counts.counts import Key, has_moments, key_of
from bnens._core.data.schema import Schema, position_of
from bnens._core.networks.network import FittedNetwork, SavedTables
from bnens._core.networks.structure import Structure

# What JSON can hold.
State = dict[str, Any]


class ArrayStore(Protocol):
    def put(self, parts: Iterable[np.ndarray], dtype: str = "<f8") -> str:
        """Store the parts end to end, and return a name for them."""

    def get(self, name: str, shapes: Sequence[tuple[int, ...]], dtype: str = "<f8") -> list[np.ndarray]:
        """The parts that `put` stored, which must be finite and have exactly these shapes."""


@dataclass(frozen=True)
class Loading:
    """What all the members of a saved model share. `network` gives a structure its saved tables."""

    saved: SavedTables
    arrays: ArrayStore
    network: Callable[[Structure], FittedNetwork]

    @property
    def schema(self) -> Schema:
        return self.saved.counts.schema


def require(condition: Any, problem: str) -> None:
    """Kernels check no bounds, so reading checks every size and index. The loader adds the file's name."""
    if not condition:
        raise ValueError(problem)


def write_features(names: Iterable[str], schema: Schema) -> list[int]:
    return [position_of(schema, name) for name in names]


def read_features(positions: list[int], schema: Schema) -> Key:
    require(all(type(i) is int and 0 <= i < len(schema.columns) for i in positions), "it names an absent feature")
    return tuple(schema.features[i] for i in positions)


def read_key(positions: list[int], schema: Schema, *, of_moments: bool = False) -> Key:
    """The features of a table of counts, or of some moments."""
    key = read_features(positions, schema)
    is_of_kind = has_moments(schema, key) == of_moments
    require(is_of_kind and key == key_of(schema, set(key)), "a table's features are malformed")
    return key


def write_structure(structure: Structure, schema: Schema) -> State:
    return {
        "families": [write_features(structure.family(child), schema) for child in structure.parents],
        "classless": sorted(write_features(structure.classless, schema)),
    }


def read_structure(state: State, schema: Schema) -> Structure:
    listed = [read_features(family, schema) for family in state["families"]]
    parents = {family[-1]: family[:-1] for family in listed}
    return Structure(parents, classless=read_features(state["classless"], schema))

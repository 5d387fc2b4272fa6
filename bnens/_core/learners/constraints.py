"""Arcs between features that a learned structure must have, or must not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnens._core.data.schema import Schema, position_of, resolve_feature
from bnens._core.families.registry import check_arcs, possible_arcs
from bnens._core.graphs.structure import Structure
from bnens.exceptions import StructureError

Arc = tuple[str, str]


@dataclass(frozen=True)
class Constraints:
    """(parent, child) pairs. To forbid a link both ways, both directions are listed."""

    required: tuple[Arc, ...] = ()
    forbidden: tuple[Arc, ...] = ()

    @classmethod
    def of(cls, required: Any, forbidden: Any, schema: Schema, max_parents: int) -> "Constraints":
        """From the estimators' arguments. It refuses what no network of `max_parents` feature parents can meet."""
        constraints = cls(_resolve_arcs(required, schema, "required"), _resolve_arcs(forbidden, schema, "forbidden"))
        if both := [arc for arc in constraints.required if arc in constraints.forbidden]:
            raise StructureError(f"Both required and forbidden name {describe_arcs(both)}. Remove each from one list.")
        parents = constraints.required_parents()
        for child, own in parents.items():
            if len(own) > max_parents:
                raise StructureError(
                    f"required gives {child!r} more than the {max_parents} parent(s) that this model allows beside the "
                    f"class: {describe_arcs((parent, child) for parent in own)}. Remove some, or allow more parents."
                )
        try:
            check_arcs(schema, Structure(parents))
        except StructureError as error:
            raise StructureError(f"The required arcs cannot be met. {error}") from None
        return constraints

    def are_met_by(self, structure: Structure) -> bool:
        arcs = set(structure.arcs)
        return arcs.issuperset(self.required) and arcs.isdisjoint(self.forbidden)

    def required_parents(self) -> dict[str, list[str]]:
        parents: dict[str, list[str]] = {}
        for parent, child in self.required:
            parents.setdefault(child, []).append(parent)
        return parents

    def allowed(self, schema: Schema, features: Sequence[str]) -> np.ndarray:
        """[parent, child] for each pair of `features`: whether that arc may be in a structure."""
        allowed = possible_arcs(schema, features)
        position = {name: i for i, name in enumerate(features)}
        for parent, child in self.forbidden:
            if parent in position and child in position:
                allowed[position[parent], position[child]] = False
        return allowed

    def tree_choices(self, schema: Schema, optional: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where a feature has one parent at most: the [parent, child] arcs left open, and who may have no parent.

        `optional` has the arcs, over all the schema's features, that would be open if none were required.
        """
        allowed = optional.copy()
        can_be_root = np.ones(len(optional), dtype=bool)
        for parent, child in self.required:
            i, j = position_of(schema, parent), position_of(schema, child)
            allowed[:, j] = False
            allowed[j, i] = False
            allowed[i, j] = True
            can_be_root[j] = False
        return allowed, can_be_root


def describe_arcs(arcs: Iterable[Arc]) -> str:
    return ", ".join(f"{parent!r} -> {child!r}" for parent, child in arcs)


def _resolve_arcs(arcs: Any, schema: Schema, argument: str) -> tuple[Arc, ...]:
    if isinstance(arcs, str) or not isinstance(arcs, Iterable):
        raise StructureError(f"{argument} must be a list of (parent, child) pairs, not {arcs!r}.")
    resolved = []
    for arc in arcs:
        if isinstance(arc, str) or not isinstance(arc, Sequence | np.ndarray) or len(arc) != 2:
            raise StructureError(f"{argument} must be a list of (parent, child) pairs, but it holds {arc!r}.")
        if schema.target in list(arc):
            raise StructureError(
                f"{argument} holds the arc {arc[0]!r} -> {arc[1]!r}, but the class is always a parent of the features. "
                "Name only arcs between features."
            )
        parent, child = (resolve_feature(schema, end, argument) for end in arc)
        if parent == child:
            raise StructureError(f"{argument} holds an arc from {parent!r} to itself. Remove it.")
        resolved.append((parent, child))
    return tuple(dict.fromkeys(resolved))

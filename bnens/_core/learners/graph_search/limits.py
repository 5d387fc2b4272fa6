"""Which arcs a search may use: the user's constraints, and what the rows themselves rule out."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_integer, listing
from bnens._core.data.columns import Column
from bnens._core.families.registry import FAMILIES, can_be_parent
from bnens._core.families.search import Sample
from bnens._core.learners.graph_search.space import Limits, members
from bnens.exceptions import FittingWarning, StructureError

# Gives the position of a column that the user mentions in an argument of this name.
Locate = Callable[[Any, str], int]


def read_limits(
    columns: Sequence[Column], locate: Locate, required: Any, forbidden: Any, tiers: Any, max_parents: int | None
) -> Limits:
    """It refuses constraints that no graph can meet."""
    max_parents = len(columns) if max_parents is None else check_integer("max_parents", max_parents, 0)
    is_backward = _tiers(tiers, len(columns), locate)
    kinds = {column.kind: column for column in columns}
    can_hold = {(a, b): can_be_parent(parent, child) for a, parent in kinds.items() for b, child in kinds.items()}
    is_possible = np.array([[can_hold[parent.kind, child.kind] for child in columns] for parent in columns])
    allowed = is_possible & ~is_backward & ~np.eye(len(columns), dtype=bool)
    is_cut_off = (~is_possible & is_backward.T).any(axis=1)
    if early := [column.name for column, own in zip(columns, is_cut_off, strict=True) if own]:
        warnings.warn(
            f"No arc can join {listing(early)} to the discrete columns of later tiers, as a Gaussian column cannot be "
            "the parent of a discrete one. To allow such arcs, cut the numbers into bins.",
            FittingWarning,
            stacklevel=2,
        )
    for arc in _arcs(forbidden, "forbidden", locate):
        allowed[arc] = False
    graph = [0] * len(columns)
    for parent, child in _arcs(required, "required", locate):
        graph[child] |= 1 << parent
        fault = None
        if not is_possible[parent, child]:
            kind = FAMILIES[columns[parent].kind].name
            fault = f"makes a {kind} column the parent of a discrete one. Reverse it, or bin that with `numeric`"
        elif is_backward[parent, child]:
            fault = "leads from a later one of the `tiers` to an earlier. Change one of the two"
        elif not allowed[parent, child]:
            fault = "is `forbidden` too. Remove it from one of the lists"
        elif graph[child].bit_count() > max_parents:
            fault = f"gives its child more than `max_parents`, which is {max_parents}. Remove some, or allow more"
        if fault:
            raise StructureError(f"The required arc {columns[parent].name!r} -> {columns[child].name!r} {fault}.")
    try:
        TopologicalSorter(dict(enumerate(map(members, graph)))).prepare()
    except CycleError as error:
        cycle = " -> ".join(columns[position].name for position in error.args[1])
        raise StructureError(f"The required arcs make a cycle: {cycle}. Remove one of them.") from None
    return Limits(allowed, graph, max_parents)


def _arcs(given: Any, argument: str, locate: Locate) -> list[tuple[int, int]]:
    arcs = []
    for arc in _as_list(given, argument, "a list of (parent, child) pairs"):
        ends = [locate(end, argument) for end in _as_list(arc, argument, "a list of (parent, child) pairs")]
        if len(ends) != 2 or ends[0] == ends[1]:
            raise StructureError(f"`{argument}` holds {arc!r}, which is no pair of two different columns.")
        arcs.append((ends[0], ends[1]))
    return arcs


def _tiers(given: Any, n_variables: int, locate: Locate) -> np.ndarray:
    """[parent, child]: whether that arc would lead back to an earlier tier. A variable in no tier is free."""
    tier_of = np.full(n_variables, np.nan)
    for tier, references in enumerate(_as_list(() if given is None else given, "tiers", "a list of lists of columns")):
        for reference in (
            [references] if isinstance(references, str) else _as_list(references, "tiers", "a list of lists of columns")
        ):
            if not np.isnan(tier_of[position := locate(reference, "tiers")]):
                raise StructureError(f"`tiers` names {reference!r} twice. Put it in one tier.")
            tier_of[position] = tier
    return tier_of[:, None] > tier_of


def _as_list(given: Any, argument: str, form: str) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise StructureError(f"`{argument}` must be {form}, but it has {given!r}.")
    return list(given)


def without_idle_arcs(limits: Limits, sample: Sample, is_missing: np.ndarray) -> Limits:
    """Rule out the arcs at a constant variable, and at one that only renames the states of an earlier one.

    No rows can say which of two such twins an arc belongs to. So the earlier gets them all, and the later hangs on it.
    """
    allowed, has_required = limits.allowed.copy(), [bool(own) for own in limits.required]
    for parents in limits.required:
        for parent in members(parents):
            has_required[parent] = True
    first_with: dict[bytes, int] = {}
    for variable, values in enumerate(sample.values):
        pattern, distinct = pd.factorize(values)
        if len(distinct) == 1:
            allowed[variable] = allowed[:, variable] = False
        elif sample.sizes[variable] and not is_missing[variable].any() and not has_required[variable]:
            twin = first_with.setdefault(hashlib.sha256(pattern).digest(), variable)
            others = np.setdiff1d(np.arange(len(allowed)), [twin, variable])
            can_stand_in = all((own[twin] >= own[variable])[others].all() for own in (limits.allowed, limits.allowed.T))
            if twin != variable and limits.allowed[twin, variable] and can_stand_in:
                allowed[variable] = allowed[:, variable] = False
                allowed[twin, variable] = True
    return limits._replace(allowed=allowed)

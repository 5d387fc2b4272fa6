"""Which family each feature has, and the questions that are put to whichever family that is."""

from collections.abc import Iterable
from typing import cast

import numpy as np

from bnens._core.counts.counts import (
    Counts,
    Scope,
    key_of,
    lacking_states,
    split_by_states,
    stored_keys,
    weighting_of,
    with_weighting,
)
from bnens._core.counts.flat_tables import TableCounter, check_cells
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema
from bnens._core.families.categorical.family import Categorical
from bnens._core.families.family import DensityFamily, Family
from bnens._core.families.gaussian.family import Gaussian
from bnens._core.families.parameters import Draws, arrays_in
from bnens._core.families.words.family import Words
from bnens._core.graphs.structure import Structure
from bnens.exceptions import ParameterError, StructureError

# By the kind of a column. Discrete features come first wherever families take turns, as they are parents of the others.
CATEGORICAL, GAUSSIAN = Categorical(), Gaussian()
FAMILIES: dict[str, Family] = {
    "categorical": CATEGORICAL,
    "binned": CATEGORICAL,
    "gaussian": GAUSSIAN,
    "words": Words(),
}

# Information is rounded, so that figures equal but for rounding tie, and the earlier column wins.
DECIMALS = 12


def family_of(schema: Schema, name: str) -> Family:
    """The family of a feature, or of the class."""
    return CATEGORICAL if name == schema.target else FAMILIES[schema[name].kind]


def family_over(schema: Schema, features: Scope) -> Family:
    """The family that keeps the joint statistics of these features. Discrete ones only split another's contexts."""
    lacking = lacking_states(schema, features)
    return family_of(schema, lacking[0]) if lacking else CATEGORICAL


def summarizing_family(schema: Schema, features: Scope) -> DensityFamily:
    """As `family_over`, for features of which some have no states."""
    return cast(DensityFamily, family_over(schema, features))


def by_family(schema: Schema, features: Iterable[str]) -> dict[Family, list[str]]:
    """The features of each family that has any, in the order of `FAMILIES`."""
    groups: dict[Family, list[str]] = {family: [] for family in FAMILIES.values()}
    for name in features:
        groups[family_of(schema, name)].append(name)
    return {family: names for family, names in groups.items() if names}


def single_valued(schema: Schema, features: Iterable[str]) -> list[str]:
    """Those of the features of which a row has one code or number."""
    return [name for name in features if family_of(schema, name).has_single_values]


def check_single_values(schema: Schema, features: Iterable[str], action: str) -> None:
    """Refuse features that have no single values. `action` ends "so the model cannot ..."."""
    for name in features:
        if not (family := family_of(schema, name)).has_single_values:
            raise ParameterError(f"{name!r} is a {family.name} feature, so the model cannot {action}. {family.remedy}")


def fault_of(draws: Draws) -> str | None:
    """What keeps these draws from being parameters, if anything does."""
    for name, conditional in draws.items():
        if not all(np.isfinite(array).all() for array in arrays_in(conditional)):
            return f"the draws for {name!r} are not all finite"
        family = next(family for family in FAMILIES.values() if isinstance(conditional, family.conditional_type))
        if fault := family.fault(name, conditional):
            return fault
    return None


# Arcs


def can_be_parent(parent: Column, child: Column) -> bool:
    return FAMILIES[child.kind].can_have_parent(FAMILIES[parent.kind])


def possible_arcs(schema: Schema, features: Scope) -> np.ndarray:
    """[parent, child] for each two of `features`: whether the child's family can have that parent."""
    kinds = [list(FAMILIES).index(schema[name].kind) for name in features]
    of_kinds = np.array(
        [[child.can_have_parent(parent) for child in FAMILIES.values()] for parent in FAMILIES.values()]
    )
    return of_kinds[np.ix_(kinds, kinds)] & ~np.eye(len(features), dtype=bool)


def check_arcs(schema: Schema, structure: Structure) -> None:
    """Refuse an arc that the child's family cannot hold."""
    for parent, child in (*structure.arcs, *((parent, schema.target) for parent in structure.class_parents)):
        of_parent, of_child = family_of(schema, parent), family_of(schema, child)
        if not (of_parent.has_single_values and of_child.has_single_values):
            name = child if of_parent.has_single_values else parent
            raise StructureError(
                f"The arc {parent!r} -> {child!r} joins the {family_of(schema, name).name} feature {name!r}, whose "
                "only arc is from the class. Leave the arc out."
            )
        if not of_child.can_have_parent(of_parent):
            raise StructureError(
                f"The arc {parent!r} -> {child!r} makes a {of_parent.name} feature the parent of a {of_child.name} "
                f'one. Reverse it, or bin {parent!r} with numeric="mdl".'
            )


# Information, in nats


def relevance(counts: Counts, feature: str) -> float:
    """I(feature; class), times the share of the rows that have the feature."""
    family = family_of(counts.schema, feature)
    information = family.relevance(counts, feature) * family.n_rows(counts, [feature])
    return round(float(information / counts.table().sum()), DECIMALS)


def arc_information(counts: Counts, scope: Scope, parent: str) -> float:
    """I(child; parent | class), for a scope that lists the child last."""
    return FAMILIES[counts.schema[scope[-1]].kind].arc_information(counts, scope, parent)


def triple_interaction(counts: Counts, triple: Scope, *, given_class: bool = False) -> float:
    """I(a; b | c) - I(a; b) on the rows that have all three; zero for fewer than three features."""
    return family_over(counts.schema, triple).interaction(counts, triple, given_class) if len(triple) == 3 else 0.0


# Statistics


class Tally:
    """Counts a fixed set of tables and summaries in any rows. It refuses what would not fit, before allocating."""

    def __init__(self, schema: Schema, scopes: Iterable[Scope]) -> None:
        keys = dict.fromkeys(key_of(schema, scope) for scope in scopes)
        self._schema = schema
        self._families = {key: summarizing_family(schema, key) for key in keys if lacking_states(schema, key)}
        tables = [key for key in keys if key not in self._families]
        check_cells(schema, [*tables, *(split_by_states(schema, key)[0] for key in self._families)])
        self._tables = TableCounter(schema, tables)

    def __call__(self, batches: Iterable[Batch]) -> Counts:
        schema, flat = self._schema, self._tables.zeros()
        summaries = {
            key: family.summary_of(map(np.zeros, family.summary_shapes(schema, key)))
            for key, family in self._families.items()
        }
        for batch in batches:
            self._tables.add(batch, flat)
            for key, family in self._families.items():
                summaries[key] += family.summarize(schema, key, batch)
        return Counts(schema, self._tables.tables(flat), summaries)


def recount(counts: Counts, batch: Batch) -> Counts:
    """The same tables, counted on other rows under the same reading of their weights."""
    return with_weighting(Tally(counts.schema, stored_keys(counts))([batch]), weighting_of(counts))

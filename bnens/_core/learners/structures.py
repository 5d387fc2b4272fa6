"""Models of the structures that a function returns, ours or the user's, and the checks of those structures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bnens._basics.arguments import suggestion
from bnens._core.counts.counts import Scope
from bnens._core.data.schema import Schema, names_class, resolve_feature
from bnens._core.families.registry import check_arcs
from bnens._core.graphs.structure import (
    Structure,
    around_class,
    graph_parents,
    is_arc_list,
    is_graph,
    is_model_string,
    scopes_of,
    string_parents,
)
from bnens._core.learners.fitting import Fitting
from bnens._core.learners.statistics import Statistics, statistics_of
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import Mean
from bnens.exceptions import StructureError

Learner = Callable[[Statistics], Structure | Sequence[Structure]]


@dataclass(frozen=True)
class SingleNetwork:
    """The model of the one structure that a learner returns, with `extra_features` as plain children of the class."""

    learner: Learner
    extra_features: Sequence[str] = ()

    def learn(self, fitting: Fitting) -> FittedModel:
        structures = run_learner(self.learner, fitting)
        if len(structures) > 1:
            raise StructureError(f"The learner returned {len(structures)} structures, but this model is one network.")
        structure = with_features(structures[0], self.extra_features)
        return FittedModel.single(*fitting.networks([structure]))

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        """Our learners say what they may ask for. A plain function keeps what it asked of the first chunk."""
        declared = getattr(self.learner, "possible_scopes", None)
        return () if declared is None else declared(schema)


@dataclass(frozen=True)
class SeveralNetworks:
    """The mean of a network for each structure that some learners return, all over the same counts."""

    learners: Sequence[Learner]

    def learn(self, fitting: Fitting) -> FittedModel:
        structures = [structure for learner in self.learners for structure in run_learner(learner, fitting)]
        members = tuple(map(NetworkLeaf, fitting.networks(structures)))
        return FittedModel(Mean(members), fitting.counts)

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        return [scope for learner in self.learners for scope in SingleNetwork(learner).possible_scopes(schema)]


@dataclass(frozen=True)
class GivenStructure:
    """The learner of a structure that is fixed."""

    structure: Structure

    def __call__(self, statistics: Statistics) -> Structure:
        return self.structure

    def possible_scopes(self, schema: Schema) -> Iterable[Scope]:
        check_arcs(schema, self.structure)
        return scopes_of(self.structure)


def run_learner(learner: Learner, fitting: Fitting) -> list[Structure]:
    """The one or more structures that a learner returns, in any form, checked and over the schema's names."""
    result: Any = learner(statistics_of(fitting))
    is_several = isinstance(result, list | tuple) and not (result and is_arc_list(result))
    structures = list(result) if is_several else [result]
    if not structures or not all(is_structure(structure) for structure in structures):
        name = getattr(learner, "__name__", type(learner).__name__)
        raise StructureError(
            f"The learner {name} returned {result!r}, which is no structure. "
            "Return bnens.Structure({child: [parents]})."
        )
    resolved = [resolve_structure(structure, fitting.schema, "The learner's structure") for structure in structures]
    if not all(structure.features for structure in resolved):
        raise StructureError("The learner returned a structure with no feature. Give it at least one.")
    return resolved


def is_structure(value: Any) -> bool:
    """Whether it has one of the forms that `resolve_structure` takes."""
    return isinstance(value, Structure | Mapping) or is_graph(value) or is_model_string(value) or is_arc_list(value)


def is_learner(value: Any) -> bool:
    """Whether it is a function. The edges of a networkx graph can be called too, and are none."""
    return callable(value) and not is_arc_list(value)


def _as_structure(given: Any, schema: Schema) -> Structure:
    """Any form but a `Structure` may have the class among its variables, or leave it implied."""
    if isinstance(given, Structure):
        return given
    if isinstance(given, Mapping) and not (given and is_arc_list(given)):  # a graph's edges are a mapping too
        parents: Mapping[Any, Sequence[Any]] = Structure(given).parents
    else:
        parents = string_parents(given) if isinstance(given, str) else graph_parents(given)
    # Our own graphs know their class, whose name need not be that of these labels.
    named = [name for name in parents if names_class(schema, name)]
    for target in (*named, given.graph.get("target") if is_graph(given) else None):
        if target in parents and target not in schema.features:
            return around_class(parents, target)
    # Labels with no name are the one variable that is left over. With a column left over too, it may be a misspelling.
    others = [name for name in parents if isinstance(name, str) and name not in schema.features]
    if len(others) == 1 and schema.target == "class" and len(parents) == len(schema.features) + 1:
        return around_class(parents, others[0])
    if len(others) == 1 and schema.target == "class":
        raise StructureError(
            f"The structure names {others[0]!r}, which is not a feature. {suggestion(others[0], schema.features)} "
            f"If it is the class, give y that name, as in pandas.Series(y, name={others[0]!r})."
        )
    return Structure(parents)


def resolve_structure(given: Any, schema: Schema, argument: str) -> Structure:
    """A user's structure, whose features may be indices, over the schema's names.

    It may be a Structure, {child: [parents]}, a networkx or pgmpy graph, (parent, child) pairs, or a model string.
    """
    structure = _as_structure(given, schema)
    name = {feature: resolve_feature(schema, feature, argument) for feature in structure.features}
    if len(set(name.values())) < len(name):
        raise StructureError(f"{argument} gives a feature both by name and by index. Use one of the two.")
    parents = {name[child]: [name[parent] for parent in listed] for child, listed in structure.parents.items()}
    classless, class_parents = ([name[own] for own in part] for part in (structure.classless, structure.class_parents))
    return Structure(parents, classless=classless, class_parents=class_parents)


def with_features(structure: Structure, features: Sequence[str]) -> Structure:
    """The structure, with those of `features` that it lacks as plain children of the class."""
    absent = [name for name in features if name not in structure.parents]
    if not absent:
        return structure
    parents = {**structure.parents, **dict.fromkeys(absent, ())}
    return Structure(parents, classless=structure.classless, class_parents=structure.class_parents)

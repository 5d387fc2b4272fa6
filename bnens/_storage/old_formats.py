"""Reading formats 1 and 2 into trees.

In those, each classifier stored a state of its own, called `fitted`. A model of networks had one schema, counts and
prior, and a flat list of members under a combiner. A model of other models had those nested in it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bnens._core.counts.counts import Counts, lacking_states, weighting_of, with_origin, with_weighting
from bnens._core.data.schema import Schema, narrow_schema
from bnens._core.families.parameters import ESTIMATES
from bnens._core.learners.boosting.leaf import BoostedParts, feature_margins
from bnens._core.networks.kinds import CountedNetwork, GivenNetwork
from bnens._core.nodes.combining import pool_of
from bnens._core.nodes.leaves import NetworkLeaf
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import Node, require
from bnens._core.nodes.pools import Mean, Mixture
from bnens._core.nodes.wrappers import Recoded, reading_alike
from bnens._estimators.access import fitted_model, only_network
from bnens._estimators.base import TableClassifier
from bnens._estimators.foreign import NumericView
from bnens._estimators.member_fitting import without_own_counts
from bnens._estimators.perceptrons import Perceptron
from bnens._storage import nodes, statistics
from bnens._storage.archive import Arrays
from bnens._storage.store import State
from bnens.combiners import Combiner

# A classifier's tree, and its fitted attributes by name.
Fitted = tuple[FittedModel, dict[str, Any]]
ReadModel = Callable[[State], TableClassifier]


def read_fitted(classifier: str, state: State, arrays: Arrays, read_model: ReadModel) -> Fitted:
    """What a classifier of this name stored. `read_model` gives the classifiers that are nested in it."""
    # An EnsembleClassifier has counts if its members are structures, and is then a model of networks.
    read = _read_networks if "counts" in state else _OF_OTHER_MODELS[classifier]
    fitted, attributes = read(state, arrays, read_model)
    for node in fitted.walk():
        node.check_fields()
    return fitted, attributes


# Models of networks


def _read_networks(state: State, arrays: Arrays, _: ReadModel) -> Fitted:
    schema, stored = statistics.read_schema(state["schema"]), state["counts"]
    require(stored["origin"] in ("rows", "expected", "given"), "its counts are of no known origin")
    counts = statistics.read_counts(stored, schema, arrays)
    counts.table()  # refuses counts that lack the classes
    if "weights" in stored:
        counts = with_weighting(counts, statistics.read_weighting(stored["weights"], len(schema.classes), arrays))
    counts = with_origin(counts, "expected" if stored["origin"] == "expected" else "rows")
    reader = _MemberReader(state, counts, arrays)
    members = [reader.member(member) for member in state["members"]]
    attributes = {name: np.array(own) if isinstance(own, list) else own for name, own in state["attributes"].items()}

    tree: Node = pool_of(members, _read_combiner(state["combiner"], arrays))
    if "arc_probabilities" in state:  # Bayesian TAN, which did not use its combiner
        distinct = {member.networks[0].structure: member for member in members}
        tree = Mixture(tuple(distinct[member.networks[0].structure] for member in members))
        (attributes["_directed_arcs"],) = arrays.get(state["arc_probabilities"], [(len(schema.columns),) * 2])
    elif isinstance(tree, Mean) and len(members) == 1 and not isinstance(members[0], Mean):
        (tree,) = members
    if "steps" in state:
        attributes["_steps"] = state["steps"]
    decisions = tuple({**decision, "features": tuple(decision["features"])} for decision in state["decisions"])
    return FittedModel(tree, Counts(schema) if stored["origin"] == "given" else counts, decisions), attributes


class _MemberReader:
    """The members of one model, which share its counts and its prior."""

    def __init__(self, state: State, counts: Counts, arrays: Arrays) -> None:
        self._schema, self._counts, self._arrays = counts.schema, counts, arrays
        self._prior, self._estimate = nodes.read_prior(state["prior"]), state["estimate"]
        self._is_given = state["counts"]["origin"] == "given"
        require(self._estimate in ESTIMATES, "its estimate is not known")

    def member(self, state: State) -> Node:
        kind = state["pool"]
        if kind == "posterior":
            leaves = tuple(map(self._network, state["structures"]))
            return leaves[0] if len(leaves) == 1 else Mean(leaves)
        if kind in ("joint", "pairs"):
            settings = {**state, "n_parents": 1 if kind == "joint" else 2}
            return nodes.averaged_dependence(settings, self._counts, self._prior, self._estimate)
        if kind == "sparse":
            return self._sparse(state, self._counts)
        if kind == "potentials":
            return nodes.read_potentials(state, self._schema, self._arrays)
        require(kind == "boosted", "a member is of no known kind")
        # Class weights are in the intercept, so the forest must not apply them again.
        unweighted = with_weighting(self._counts, None)
        return BoostedParts(
            tuple(self._sparse(member, unweighted) for member in state["forest"]),
            self._arrays.get(state["pool_weights"], [(2,)])[0],
            nodes.read_potentials(state["whole_tables"], self._schema, self._arrays),
            nodes.read_split_tables(
                state["split_tables"], self._schema, feature_margins(self._counts, self._schema.features), self._arrays
            ),
        ).tree()

    def _network(self, state: State) -> NetworkLeaf:
        structure = nodes.read_structure(state, self._schema)
        counted = CountedNetwork(structure, self._counts, self._prior, self._estimate).checked()
        # An imported network stored its probabilities as counts, from which maximum likelihood gives them back.
        return NetworkLeaf(GivenNetwork(self._schema, structure, counted.parameters) if self._is_given else counted)

    def _sparse(self, state: State, shared: Counts) -> Recoded:
        schema = statistics.with_fewer_cuts(self._schema, state["cuts"])
        counts = with_weighting(statistics.read_sparse_counts(state, schema, self._arrays), weighting_of(shared))
        return Recoded(nodes.sparse_leaf(state["structure"], counts, self._prior, self._estimate), self._schema)


def _read_combiner(state: State, arrays: Arrays) -> Combiner:
    parts = arrays.get(state["state"], [tuple(shape) for shape in state["shapes"].values()])
    return Combiner(state["name"], dict(zip(state["shapes"], parts, strict=True)))


# Models of other models


def _read_own_ensemble(state: State, arrays: Arrays, read_model: ReadModel) -> Fitted:
    schema, models = statistics.read_schema(state["schema"]), list(map(read_model, state["models"]))
    raw_features = schema.features if state["own_schemas"] else None
    members = [Recoded(fitted_model(model), schema, raw_features) for model in models]
    return without_own_counts(pool_of(members, _read_combiner(state["combiner"], arrays))), {"estimators_": models}


def _read_resampling(state: State, arrays: Arrays, read_model: ReadModel) -> Fitted:
    schema, models = statistics.read_schema(state["schema"]), list(map(read_model, state["members"]))
    members = [_resampled(*own, schema) for own in zip(map(fitted_model, models), state["features"], strict=True)]
    tree = pool_of(reading_alike(members), _read_combiner(state["combiner"], arrays))
    features = [np.array(positions) for positions in state["features"]]
    return FittedModel(tree, Counts(schema)), {"estimators_": models, "estimators_features_": features}


def _resampled(fitted: FittedModel, positions: list[int], schema: Schema) -> Recoded:
    names = statistics.read_features(positions, schema)
    if fitted.schema == narrow_schema(schema, positions):
        return Recoded.of_model(fitted, schema, is_resampled=True)
    return Recoded(fitted, schema, names, is_resampled=True)


def _read_pruned(state: State, arrays: Arrays, read_model: ReadModel) -> Fitted:
    model, kept = read_model(state["ensemble"]), state["kept"]
    whole = fitted_model(model)
    is_boosted = type(model).__name__ == "BoostedForestClassifier"  # which counted as one member
    members = (whole.child,) if is_boosted else whole.members
    require(kept and all(type(i) is int and 0 <= i < len(members) for i in kept), "it keeps an absent member")
    tree = pool_of([members[i] for i in kept], _read_combiner(state["combiner"], arrays))
    decisions = tuple(whole.decisions[i] for i in kept) if whole.decisions else ()
    return FittedModel(tree, whole.counts, decisions), {"ensemble_": model, "kept_": np.array(kept)}


def _read_decision(state: State, arrays: Arrays, read_model: ReadModel) -> Fitted:
    """The classifier shifts the tree itself, by the rule in its constructor call."""
    model = read_model(state["estimator"])
    attributes: dict[str, Any] = {"estimator_": model}
    for key, name in (("seen", "_proportions"), ("assumed", "_assumed_priors")):
        attributes[name] = None if state[key] is None else arrays.get(state[key], [model.classes_.shape])[0]
    return fitted_model(model), attributes


def _read_posterior(state: State, arrays: Arrays, read_model: ReadModel) -> Fitted:
    model = read_model(state["estimator"])
    source = fitted_model(model)
    if state["groups"] is not None:
        leaf = nodes.read_grouped(state, only_network(model), arrays)
        return FittedModel(leaf, Counts(leaf.schema)), {"estimator_": model}
    tree = nodes.read_sampled(state, source.child, arrays)
    return replace(source, child=tree, counts=Counts(source.schema)), {"estimator_": model}


def _read_perceptrons(state: State, arrays: Arrays, _: ReadModel) -> Fitted:
    schema, (n_members, n_hidden) = statistics.read_schema(state["schema"]), state["shape"]
    n_numbers = len(lacking_states(schema, schema.features))
    n_inputs = n_numbers + sum(column.n_states for column in schema.columns)
    layers = (n_members, n_hidden, n_inputs + 1), (n_members, len(schema.classes), n_hidden + 1)
    center, scale, hidden, output = arrays.get(state["weights"], [(n_numbers,), (n_numbers,), *layers])
    view = NumericView(schema, center, scale)
    members = tuple(Perceptron(view, *weights) for weights in zip(hidden, output, strict=True))
    return FittedModel(Mean(members), Counts(schema)), {"_seed": int(state["seed"]), "n_iter_": int(state["n_iter"])}


_OF_OTHER_MODELS = {
    "EnsembleClassifier": _read_own_ensemble,
    "BootstrapEnsembleClassifier": _read_resampling,
    "SubspaceEnsembleClassifier": _read_resampling,
    "PrunedEnsembleClassifier": _read_pruned,
    "DecisionClassifier": _read_decision,
    "PosteriorClassifier": _read_posterior,
    "NegativeCorrelationClassifier": _read_perceptrons,
}

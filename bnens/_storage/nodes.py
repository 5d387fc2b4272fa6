"""The registry of what a saved model may hold, and the forms of the nodes that are not stored field by field.

Those have many small tables, which go end to end into one array, or tables that follow from counts. Reading checks
every size and index that a kernel will trust. docs/saving.md describes each form.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnens._core.counts.counts import Counts, lacking_states
from bnens._core.data.columns import Column
from bnens._core.data.schema import Schema
from bnens._core.data.weights import Weighting
from bnens._core.families.categorical.priors import BackOff
from bnens._core.families.parameters import ESTIMATES, Draws, Parameters, arrays_of, map_arrays
from bnens._core.families.priors import Prior
from bnens._core.families.registry import fault_of
from bnens._core.graphs.structure import Structure
from bnens._core.learners.boosting.leaf import SplitLeaf
from bnens._core.learners.boosting.loss import score_width
from bnens._core.learners.boosting.split_tables import MOST_SPLITS, UNKNOWN, SplitTables, Table
from bnens._core.learners.boosting.worded import Worded
from bnens._core.learners.forest.leaf import SparseLeaf, SparseNetwork
from bnens._core.learners.mixtures.leaf import MixtureLeaf
from bnens._core.networks.kinds import CountedNetwork, GivenNetwork
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.averaged_dependence import WEIGHTINGS, AveragedDependence
from bnens._core.nodes.card import Card, Scale
from bnens._core.nodes.combining import Combination
from bnens._core.nodes.latent import LatentLeaf
from bnens._core.nodes.leaves import NetworkLeaf, Potentials, PotentialTable
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.model_average import ModelAverage
from bnens._core.nodes.node import Node, require
from bnens._core.nodes.pools import Blend, LogSum, Mean, Mixture
from bnens._core.nodes.stored_draws import Grouped, Sampled
from bnens._core.nodes.wrappers import Recoded, Shifted
from bnens._estimators.foreign import NumericView
from bnens._estimators.perceptrons import Perceptron
from bnens._storage import statistics
from bnens._storage.archive import Arrays
from bnens._storage.statistics import read_features, read_key, write_features
from bnens._storage.store import Form, State, Store
from bnens.cards._specs import build, describe

# A name, and the fields of its class, are part of the file format: once released, they never change.
KINDS: dict[str, type] = {
    "model": FittedModel,
    # Leaves
    "network": NetworkLeaf,
    "latent_network": LatentLeaf,
    "sparse_network": SparseLeaf,
    "potentials": Potentials,
    "split_tables": SplitLeaf,
    "gaussian_mixture": MixtureLeaf,
    "grouped": Grouped,
    "perceptron": Perceptron,
    # Pools
    "mean": Mean,
    "combination": Combination,
    "mixture": Mixture,
    "model_average": ModelAverage,
    "averaged_dependence": AveragedDependence,
    "blend": Blend,
    "log_sum": LogSum,
    # Wrappers
    "recoded": Recoded,
    "shifted": Shifted,
    "sampled": Sampled,
    "worded": Worded,
    # What nodes share
    "schema": Schema,
    "counts": Counts,
    "weighting": Weighting,
    "prior": Prior,
    "numeric_view": NumericView,
}

# A split's sides are saved as at least so many bits.
_LEAST_SAVED_BITS = 256


# Networks


def _write_network(network: FittedNetwork, store: Store) -> State:
    """A counted network is its structure, its counts and its prior. Any other has its probabilities."""
    structure = _write_structure(network.structure, network.schema)
    if isinstance(network, CountedNetwork):
        return {"structure": structure, **_write_smoothing(network, store)}
    tables = (network.parameters.class_table, *network.parameters.tables.values())
    return {"structure": structure, "schema": store.write(network.schema), "probabilities": store.put(tables)}


def _read_network(state: State, store: Store) -> FittedNetwork:
    if "counts" in state:
        counts, prior, estimate = _read_smoothing(state, store)
        return CountedNetwork(read_structure(state["structure"], counts.schema), counts, prior, estimate).checked()
    schema = store.read(state["schema"], Schema)
    structure, n_classes = read_structure(state["structure"], schema), len(schema.classes)
    require(not lacking_states(schema, structure.features), "a given network has a Gaussian feature")
    shapes = [(n_classes, *(schema[own].n_states for own in structure.family(name))) for name in structure.features]
    of_class_parents = [schema[name].n_states for name in structure.class_parents]
    classes, *of_features = store.get(state["probabilities"], [(*of_class_parents, n_classes), *shapes])
    tables = dict(zip(structure.features, of_features, strict=True))
    _check_probabilities({schema.target: classes, **tables})
    return GivenNetwork(schema, structure, Parameters.of_points(classes, tables))


def sparse_leaf(structure: State, counts: Counts, prior: Prior, estimate: str) -> SparseLeaf:
    require(isinstance(prior.tables, BackOff) and estimate == "mean", "its forest has no back-off prior")
    require(not lacking_states(counts.schema, counts.schema.features), "its forest has a Gaussian feature")
    require(not structure.get("class_parents"), "its forest gives the class parents")
    return SparseLeaf(SparseNetwork(read_structure(structure, counts.schema), counts, prior).checked())


def _write_averaged_dependence(pool: AveragedDependence, store: Store) -> State:
    """Its networks follow from the features, so they are not listed."""
    settings = {"n_parents": pool.n_parents, "min_support": pool.min_support, "weighting": pool.weighting}
    return {**_write_smoothing(pool.naive, store), **settings}


def averaged_dependence(state: State, counts: Counts, prior: Prior, estimate: str) -> AveragedDependence:
    features, n_parents, weighting = counts.schema.features, state["n_parents"], state.get("weighting", "equal")
    require(not lacking_states(counts.schema, features), "its AODE has Gaussian features")
    require(weighting in WEIGHTINGS and n_parents in (1, 2) and n_parents <= len(features), "its AODE is malformed")
    naive = CountedNetwork(Structure.naive(features), counts, prior, estimate).checked()
    pool = AveragedDependence.of(naive, n_parents, float(state["min_support"]), weighting)
    for network in pool.networks:
        assert isinstance(network, CountedNetwork)
        network.checked()
    return pool


def _write_smoothing(network: FittedNetwork, store: Store) -> State:
    return {"counts": store.write(network.counts), "prior": store.write(network.prior), "estimate": network.estimate}


def _read_smoothing(state: State, store: Store) -> tuple[Counts, Prior, str]:
    counts = store.read(state["counts"], Counts)
    counts.table()  # refuses counts that lack the classes
    require(state["estimate"] in ESTIMATES, "its estimate is not known")
    return counts, store.read(state["prior"], Prior), state["estimate"]


def _write_structure(structure: Structure, schema: Schema) -> State:
    return {
        "families": [write_features(structure.family(child), schema) for child in structure.parents],
        "classless": sorted(write_features(structure.classless, schema)),
        "class_parents": write_features(structure.class_parents, schema),
    }


def read_structure(state: State, schema: Schema) -> Structure:
    listed = [read_features(family, schema) for family in state["families"]]
    parents = {family[-1]: family[:-1] for family in listed}
    of_class = read_features(state.get("class_parents", []), schema)
    return Structure(parents, classless=read_features(state["classless"], schema), class_parents=of_class)


def read_prior(call: State) -> Prior:
    prior = build(call)
    require(isinstance(prior, Prior), "its prior is malformed")
    return prior


# Potentials


def _write_potentials(leaf: Potentials, store: Store) -> State:
    return {
        "schema": store.write(leaf.schema),
        "intercept": store.put([leaf.intercept]),
        "tables": [write_features(table.features, leaf.schema) for table in leaf.tables],
        "logs": store.put(table.logs for table in leaf.tables),
        "weights": store.put(table.weights for table in leaf.tables),
        "with_unknown": [index for index, table in enumerate(leaf.tables) if table.unknown is not None],
        "unknown": store.put(table.unknown for table in leaf.tables if table.unknown is not None),
        "card": None if leaf.card is None else _write_card(leaf.card, store),
    }


def _write_card(card: Card, store: Store) -> State:
    arrays = {"bins": store.put(card.bins, "<i8"), "shares": store.put(card.shares), "rates": store.put(card.rates)}
    return {"scale": card.scale, "positive": card.positive, **arrays}


def _with_card(leaf: Potentials, state: State, arrays: Arrays) -> Potentials:
    scale = None if state["scale"] is None else Scale(*map(float, state["scale"]))
    bins = arrays.get(state["bins"], [(column.n_states + 1,) for column in leaf.schema.columns], "<i8")
    shares, rates = (arrays.get(state[key], [own.weights.shape for own in leaf.tables]) for key in ("shares", "rates"))
    require(all(own.min() >= 0 and own.sum() > 0 for own in shares), "its card has no rows")
    are_numbered = all(np.array_equal(np.unique(own), np.arange(len(set(own)))) for own in bins)
    is_of_two = len(leaf.schema.classes) == 2 and type(state["positive"]) is int and state["positive"] in (0, 1)
    require(are_numbered and is_of_two and (scale is None or scale.is_sound()), "its card is malformed")
    tables = tuple(replace(table, step=None if scale is None else scale.step) for table in leaf.tables)
    return replace(leaf, tables=tables, card=Card(scale, state["positive"], tuple(bins), tuple(shares), tuple(rates)))


def read_potentials(state: State, schema: Schema, arrays: Arrays) -> Potentials:
    n_classes = len(schema.classes)
    keys = [read_key(positions, schema) for positions in state["tables"]]
    shapes = [tuple(schema[name].n_states for name in key) for key in keys]
    logs = arrays.get(state["logs"], [(n_classes, *shape) for shape in shapes])
    weights = arrays.get(state["weights"], shapes)
    require(all((own > 0).all() for own in weights), "a table's weights are not positive")
    (intercept,) = arrays.get(state["intercept"], [(n_classes,)])
    unknown = {}
    if indices := state.get("with_unknown"):
        require(all(len(keys[index]) == 1 for index in indices), "a table of a pair has points for an unknown value")
        unknown = dict(zip(indices, arrays.get(state["unknown"], [(n_classes,)] * len(indices)), strict=True))
    tables = tuple(map(PotentialTable, keys, logs, weights, map(unknown.get, range(len(keys)))))
    leaf = Potentials(schema, intercept, tables)
    return leaf if state.get("card") is None else _with_card(leaf, state["card"], arrays)


def _write_split_leaf(leaf: SplitLeaf, store: Store) -> State:
    tables = leaf.split_tables.tables
    all_sides = [sides for table in tables for sides in table.sides]

    def flags(side: int) -> str:
        padded = (np.pad(sides == side, (0, max(0, _LEAST_SAVED_BITS - len(sides)))) for sides in all_sides)
        return store.put(map(np.packbits, padded), "|u1")

    return {
        "schema": store.write(leaf.schema),
        "features": [table.features.tolist() for table in tables],
        "sides": flags(1),
        "unknown": flags(UNKNOWN),
        "steps": store.put(table.steps for table in tables),
        "margins": store.put(leaf.split_tables.margins),
    }


def _read_split_leaf(state: State, store: Store) -> SplitLeaf:
    schema = store.read(state["schema"], Schema)
    margins = store.get(state["margins"], [(column.n_states,) for column in schema.columns])
    require(state["features"] and all((margin > 0).all() for margin in margins), "its boosted tables are malformed")
    return SplitLeaf(read_split_tables(state, schema, margins, store))


def read_split_tables(state: State, schema: Schema, margins: Sequence[np.ndarray], arrays: Arrays) -> SplitTables:
    n_states = {position: column.n_states for position, column in enumerate(schema.columns) if column.n_states}
    require(not lacking_states(schema, schema.features), "a boosted model has a Gaussian feature")
    for features in state["features"]:
        are_allowed = all(type(feature) is int and feature in n_states for feature in features)
        require(are_allowed and 0 < len(features) <= MOST_SPLITS, "a boosted table is malformed")
    sizes = [n_states[feature] for features in state["features"] for feature in features]

    def flags(key: str) -> list[np.ndarray]:
        saved = arrays.get(state[key], [(math.ceil(max(size, _LEAST_SAVED_BITS) / 8),) for size in sizes], "|u1")
        return [np.unpackbits(bits, count=size) for bits, size in zip(saved, sizes, strict=True)]

    all_sides = flags("sides")
    for sides, is_unknown in zip(all_sides, flags("unknown") if "unknown" in state else (), strict=False):
        sides[is_unknown == 1] = UNKNOWN
    require(all((sides != UNKNOWN).any() for sides in all_sides), "a boosted table knows no state")
    width, of_splits = score_width(len(schema.classes)), iter(all_sides)
    all_steps = arrays.get(state["steps"], [(2 ** len(features), width) for features in state["features"]])
    tables = [
        Table(np.array(features), [next(of_splits) for _ in features], steps)
        for features, steps in zip(state["features"], all_steps, strict=True)
    ]
    return SplitTables(schema, tables, margins)


# Stored draws


def _write_sampled(node: Sampled, store: Store) -> State:
    draws = [store.put(arrays_of(node.draws[network])) for network in node.child.networks]
    return {"child": store.write(node.child), **node.stored_draws._asdict(), "draws": draws}


def read_sampled(state: State, child: Node, arrays: Arrays) -> Sampled:
    require(child.networks, "its draws are of no networks")
    saved = zip(child.networks, state["draws"], strict=True)
    draws = {network: _read_draws(network, state, (), name, arrays) for network, name in saved}
    return Sampled(child, draws, state["chains"])


def _write_grouped(leaf: Grouped, store: Store) -> State:
    groups = {"name": leaf.column.name, "levels": leaf.column.levels, "tables": store.put(leaf.tables.values())}
    return {
        "network": _write_network(leaf.network, store),
        **leaf.stored_draws._asdict(),
        "draws": [store.put(arrays_of(leaf.population))],
        "groups": groups,
    }


def read_grouped(state: State, network: FittedNetwork, arrays: Arrays) -> Grouped:
    groups, (of_population,) = state["groups"], state["draws"]
    column = Column(str(groups["name"]), "categorical", tuple(groups["levels"]))
    is_new = column.name not in (*network.schema.features, network.target)
    require(is_new and 0 < len(set(column.levels)) == column.n_states, "its groups are malformed")
    require(not lacking_states(network.schema, network.structure.features), "its groups are Gaussian")
    require(not network.structure.class_parents, "its groups give the class parents")
    population = _read_draws(network, state, (), of_population, arrays)
    of_groups = _read_draws(network, state, (column.n_states + 1,), groups["tables"], arrays)
    tables = {name: np.asarray(table) for name, table in of_groups.items()}
    return Grouped(network, column, population, tables, state["chains"])


def _read_draws(network: FittedNetwork, state: State, more_axes: tuple[int, ...], name: str, arrays: Arrays) -> Draws:
    """Arrays with an axis for the draws, then `more_axes`, and then the shapes of the network's own parameters."""
    chains, n_draws = state["chains"], state["n_draws"]
    are_counts = all(type(count) is int and count > 0 for count in (chains, n_draws))
    require(are_counts and n_draws % chains == 0, "its number of draws is malformed")
    points = {variable: posterior.point("mean") for variable, posterior in network.posteriors().items()}
    parts = iter(arrays.get(name, [(n_draws, *more_axes, *array.shape) for array in arrays_of(points)]))
    draws = {variable: map_arrays(lambda _: next(parts), point) for variable, point in points.items()}
    _check_probabilities(draws)
    return draws


def _check_probabilities(draws: Draws) -> None:
    fault = fault_of(draws)
    require(fault is None, str(fault))


FORMS: dict[type, Form] = {
    NetworkLeaf: Form(
        lambda leaf, store: _write_network(leaf.network, store),
        lambda state, store: NetworkLeaf(_read_network(state, store)),
    ),
    LatentLeaf: Form(
        lambda leaf, store: _write_network(leaf.network, store),
        lambda state, store: LatentLeaf(_read_network(state, store)),
    ),
    SparseLeaf: Form(
        lambda leaf, store: _write_network(leaf.network, store),
        lambda state, store: sparse_leaf(state["structure"], *_read_smoothing(state, store)),
    ),
    AveragedDependence: Form(
        _write_averaged_dependence, lambda state, store: averaged_dependence(state, *_read_smoothing(state, store))
    ),
    Potentials: Form(
        _write_potentials, lambda state, store: read_potentials(state, store.read(state["schema"], Schema), store)
    ),
    SplitLeaf: Form(_write_split_leaf, _read_split_leaf),
    Sampled: Form(_write_sampled, lambda state, store: read_sampled(state, store.read(state["child"], Node), store)),  # type: ignore[type-abstract]
    Grouped: Form(
        _write_grouped, lambda state, store: read_grouped(state, _read_network(state["network"], store), store)
    ),
    Prior: Form(lambda prior, _: {"call": describe(prior)}, lambda state, _: read_prior(state["call"])),
    **statistics.FORMS,
}

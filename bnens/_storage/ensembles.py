"""The fitted state of a network model, to and from a manifest."""

from dataclasses import replace
from typing import Any

from bnens._core.counts.counts import Counts, covers, is_gaussian
from bnens._core.data.schema import Schema
from bnens._core.learners.fitting import families
from bnens._core.learners.forest.member import ForestMember, SparseNetwork
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.members import JointPool, Member, PosteriorPool
from bnens._core.model.network import Network, check_arcs, check_mode
from bnens._core.parameters.dirichlet import ESTIMATES
from bnens._core.parameters.priors import BackOff, Prior
from bnens._core.parameters.structure import Structure
from bnens._storage.archive import Arrays, require
from bnens._storage.combiners import read_combiner, write_combiner
from bnens._storage.statistics import (
    read_counts,
    read_features,
    read_schema,
    read_sparse,
    write_counts,
    write_schema,
    write_sparse,
)
from bnens.cards._specs import build, describe


def write_ensemble(ensemble: Ensemble, arrays: Arrays) -> dict[str, Any]:
    first = ensemble.networks[0]
    return {
        "schema": write_schema(ensemble.counts.schema),
        "counts": write_counts(ensemble.counts, arrays),
        "prior": describe(first.prior),
        "estimate": first.estimate,
        "members": [_write_member(member, arrays) for member in ensemble.members],
        "decisions": ensemble.decisions,
        "combiner": write_combiner(ensemble.combiner, arrays),
    }


def read_ensemble(data: dict[str, Any], arrays: Arrays) -> Ensemble:
    counts = read_counts(data["counts"], read_schema(data["schema"]), arrays)
    prior = build(data["prior"])
    require(isinstance(prior, Prior) and data["estimate"] in ESTIMATES, "its prior is malformed")
    members = tuple(_read_member(member, counts, prior, data["estimate"], arrays) for member in data["members"])
    decisions = tuple({**decision, "features": tuple(decision["features"])} for decision in data["decisions"])
    require(members and len(decisions) in (0, len(members)), "its members are absent or do not match its decisions")
    ensemble = Ensemble(
        counts, members, decisions, read_combiner(data["combiner"], len(members), len(counts.schema.classes), arrays)
    )
    for network in ensemble.networks:
        _check_network(network)
    return ensemble


def _write_member(member: Member, arrays: Arrays) -> dict[str, Any]:
    if isinstance(member, ForestMember):
        network = member.network
        return {
            "pool": "sparse",
            "structure": _write_structure(network),
            **write_sparse(network.counts, member.forest_schema, arrays),
        }
    if isinstance(member, JointPool):
        return {"pool": "joint", "min_support": member.min_support}
    return {"pool": "posterior", "structures": [_write_structure(network) for network in member.networks]}


def _read_member(data: dict[str, Any], counts: Counts, prior: Prior, estimate: str, arrays: Arrays) -> Member:
    schema = counts.schema
    if data["pool"] == "sparse":
        require(isinstance(prior.tables, BackOff) and estimate == "mean", "its forest has no back-off prior")
        own = replace(read_sparse(data, schema, arrays), _weighting=counts._weighting)
        network = SparseNetwork(_read_structure(data["structure"], schema), own, prior)
        return ForestMember(network, schema)
    if data["pool"] == "joint":
        require(all(column.kind != "gaussian" for column in schema.columns), "its AODE has Gaussian features")
        return JointPool(Network(Structure.naive(schema.features), counts, prior, estimate), float(data["min_support"]))
    structures = [_read_structure(structure, schema) for structure in data["structures"]]
    same_features = len({frozenset(structure.features) for structure in structures}) == 1
    require(data["pool"] == "posterior" and same_features, "a member is malformed")
    return PosteriorPool(tuple(Network(structure, counts, prior, estimate) for structure in structures))


def _write_structure(network: Network) -> dict[str, Any]:
    positions, structure = network.schema._positions, network.structure
    return {
        "families": [[positions[name] for name in structure.family(child)] for child in structure.parents],
        "classless": sorted(positions[name] for name in structure.classless),
    }


def _read_structure(data: dict[str, Any], schema: Schema) -> Structure:
    listed = [read_features(family, schema) for family in data["families"]]
    return Structure({family[-1]: family[:-1] for family in listed}, classless=read_features(data["classless"], schema))


def _check_network(network: Network) -> None:
    check_arcs(network.schema, network.structure)
    scopes = families(network.structure)
    scopes += [scope[-1:] for scope in scopes if is_gaussian(network.schema, scope)]
    require(all(covers(network.counts, scope) for scope in scopes), "a network's tables are absent")
    check_mode(network)

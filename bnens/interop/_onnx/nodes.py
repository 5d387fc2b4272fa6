"""The recursion over a model's tree, with one writer for each kind of node.

A writer takes many nodes that are alike, and scores them side by side. So the graph grows with the kinds of node in a
model, and not with its members.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bnens._core.counts.counts import context_shape
from bnens._core.data.schema import word_features
from bnens._core.families.parameters import Draws, Parameters
from bnens._core.learners.boosting.leaf import SplitLeaf
from bnens._core.learners.boosting.worded import Worded
from bnens._core.learners.forest.leaf import SparseLeaf, SparseNetwork
from bnens._core.learners.mixtures.leaf import MixtureLeaf
from bnens._core.networks.network import FittedNetwork
from bnens._core.nodes.averaged_dependence import AveragedDependence
from bnens._core.nodes.combining import Combination
from bnens._core.nodes.latent import LatentLeaf
from bnens._core.nodes.leaves import NetworkLeaf, Potentials
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.model_average import ModelAverage
from bnens._core.nodes.node import Node
from bnens._core.nodes.pools import Blend, LogSum, Mean, Mixture
from bnens._core.nodes.stored_draws import Grouped, Sampled
from bnens._core.nodes.wrappers import Recoded, Shifted, ShiftedNetwork
from bnens._estimators.foreign import ForeignLeaf
from bnens._estimators.overrides import Overridden, refuse_override
from bnens._estimators.perceptrons import Perceptron
from bnens.exceptions import StructureError
from bnens.interop._onnx.combining import combined
from bnens.interop._onnx.forests import back_off_logs, mixture_logs, split_logs
from bnens.interop._onnx.inputs import Block, Feature, Sources, inner_sources, refuse_text
from bnens.interop._onnx.joints import log_joints
from bnens.interop._onnx.lookups import Table, check_size, pack_members, total
from bnens.interop._onnx.networks import Network
from bnens.interop._onnx.tensors import (
    LOG_ZERO,
    Tensor,
    as_tensor,
    concatenate,
    finite,
    log_sum,
    maximum,
    safe_log,
    softmax,
    take,
    where,
)


class Member(NamedTuple):
    """A node, with what the wrappers above it say: the `sources` of its features, and any `draws` of its networks."""

    node: Any
    sources: Sources
    draws: Mapping[FittedNetwork, Draws] = {}

    def of(self, nodes: Sequence[Node]) -> list["Member"]:
        return [self._replace(node=node) for node in nodes]

    @property
    def children(self) -> list["Member"]:
        return self.of(self.node.children)

    @property
    def n_classes(self) -> int:
        return len(self.node.schema.classes)


class Scores(NamedTuple):
    """As the core's `Scores`, for some members: both are (n_members, n_rows, n_classes)."""

    probabilities: Tensor
    logs: Tensor

    @classmethod
    def of_logs(cls, logs: Tensor, priors: Sequence[np.ndarray] = ()) -> "Scores":
        """A row that is impossible in every class gets the member's `priors`."""
        if not priors:
            return cls(softmax(logs), logs)
        is_possible = logs.max(2, keep=True) > LOG_ZERO / 2
        return cls(where(is_possible, softmax(logs), np.array(priors)[:, None]), logs)

    @classmethod
    def of_probabilities(cls, probabilities: Tensor) -> "Scores":
        return cls(probabilities, safe_log(probabilities))


def scores(block: Block, members: Sequence[Member]) -> Scores:
    """Of members that have the same classes."""
    groups = defaultdict(list)
    for position, member in enumerate(members):
        if type(member.node) not in WRITERS:
            _refuse(member.node)
        writer, likeness = WRITERS[type(member.node)]
        groups[writer, likeness(member)].append(position)
    block.holds(len(members) * members[0].n_classes)
    parts = [writer(block, [members[position] for position in own]) for (writer, _), own in groups.items()]
    if len(parts) == 1:
        return parts[0]
    places = np.argsort(np.concatenate(list(groups.values())))
    return Scores(*(take(concatenate(own), places) for own in zip(*parts, strict=True)))


def _refuse(node: Node) -> NoReturn:
    if isinstance(node, Overridden):
        refuse_override(node.model, "an export")
    if isinstance(node, Grouped):
        raise StructureError(
            f"ONNX cannot hold tables that differ between the groups of {node.column.name!r}. "
            "Export the model's networks_[0], which has the known groups' mean tables."
        )
    kinds = {ForeignLeaf: "another library's classifier", Perceptron: "a perceptron"}
    raise StructureError(
        f"ONNX holds models that are made of Bayesian networks, and this one has "
        f"{kinds.get(type(node), f'a node of the kind {type(node).__name__}')}. Export a model without it."
    )


# Leaves


def _log_joints(block: Block, members: Sequence[Member], *, sum_out: bool = True) -> Tensor:
    """Of leaves with as many draws each. Under draws, a network's joint is the mean of theirs."""
    # Before any table is built, as A2DE's could fill the memory.
    check_size(sum(_n_entries(member.node.network) for member in members) * _n_draws(members[0]))
    networks = []
    for leaf, sources, draws in members:
        own = leaf.network
        parameters = Parameters.of_draws(own.target, draws[own]) if own in draws else own.parameters
        networks.append(Network(own.schema, own.structure, parameters, sources))
    logs, n_draws = log_joints(block, networks, sum_out=sum_out), _n_draws(members[0])
    return logs if n_draws == 1 else log_sum(logs.reshape(0, 0, n_draws, -1), 2) - np.log(n_draws)


def _n_entries(network: FittedNetwork) -> int:
    structure, schema = network.structure, network.schema
    return sum(math.prod(context_shape(schema, structure.family(name))) for name in structure.features)


def _n_draws(member: Member) -> int:
    network = member.node.network
    return len(member.draws[network][network.target]) if network in member.draws else 1


def _networks(block: Block, members: Sequence[Member]) -> Scores:
    network = members[0].node.network
    if isinstance(network, ShiftedNetwork):  # one of the `networks_` of a model with other class priors
        return scores(block, members[0].of([Shifted(NetworkLeaf(network.source), network.shift)]))
    if isinstance(network, SparseNetwork) and network not in members[0].draws:
        return Scores.of_logs(back_off_logs(block, [(own.node.network, own.sources) for own in members]))
    priors = [member.node.network.class_probabilities for member in members]
    return Scores.of_logs(_log_joints(block, members), priors)


def _network_kind(member: Member) -> Hashable:
    network = member.node.network
    return (
        _itself(member) if isinstance(network, ShiftedNetwork) else (type(network) is SparseNetwork, _n_draws(member))
    )


def _gaussian_mixtures(block: Block, members: Sequence[Member]) -> Scores:
    return Scores.of_logs(mixture_logs(block, [member[:2] for member in members]))


def _mixture_shape(member: Member) -> Hashable:
    roots = member.node.components.roots
    return len(roots) == 1, roots.shape[1]


def _split_tables(block: Block, members: Sequence[Member]) -> Scores:
    return Scores.of_logs(split_logs(block, *members[0][:2]))


def _features(member: Member, names: Sequence[str]) -> tuple[Feature, ...]:
    return tuple(Feature(member.sources[name], member.node.schema[name]) for name in names)


def _potentials(block: Block, members: Sequence[Member]) -> Scores:
    tables = [[Table((), finite(member.node.intercept))] for member in members]
    for own, member in zip(tables, members, strict=True):
        for table in member.node.tables:
            logs = np.moveaxis(finite(table.with_unobserved_states()), 0, -1)
            own.append(Table(_features(member, table.features), logs))
    return Scores.of_logs(total(block, pack_members(tables, members[0].n_classes), len(members)))


# Pools


def _means(block: Block, members: Sequence[Member]) -> Scores:
    n_children = len(members[0].node.children)
    of_children = scores(block, [child for member in members for child in member.children])
    if n_children == 1:
        return of_children
    outputs = of_children.probabilities.reshape(len(members), n_children, -1, members[0].n_classes)
    return Scores.of_probabilities(outputs.sum(1) / float(n_children))


def _blend(block: Block, members: Sequence[Member]) -> Scores:
    blend, size = members[0].node, float(len(members[0].children))
    bounded = maximum(scores(block, members[0].children).probabilities, blend.floor)
    of_mean, of_logs = (bounded.sum(0, keep=True) / size).log(), bounded.log().sum(0, keep=True) / size
    return Scores.of_logs(of_mean * blend.weights[0] + of_logs * blend.weights[1])


def _log_sum(block: Block, members: Sequence[Member]) -> Scores:
    return Scores.of_logs(scores(block, members[0].children).logs.sum(0, keep=True))


def _combination(block: Block, members: Sequence[Member]) -> Scores:
    member = members[0]
    combiner, outputs = member.node.combiner, scores(block, member.children).probabilities
    block.holds(len(combiner.state.get("counts", ())))
    return Scores.of_probabilities(combined(combiner, outputs, len(member.children), member.n_classes).unsqueeze(0))


def _of_joints(member: Member, logs: Tensor) -> Scores:
    return Scores.of_logs(log_sum(logs, 0).unsqueeze(0), [member.node.networks[0].class_probabilities])


def _mixture(block: Block, members: Sequence[Member]) -> Scores:
    member, counts = members[0], Counter(members[0].node.children)
    logs = scores(block, member.of(list(counts))).logs
    return _of_joints(member, logs + np.log(list(counts.values()))[:, None, None])


def _model_average(block: Block, members: Sequence[Member]) -> Scores:
    member = members[0]
    nodes, log_weights, alone = member.node.hypotheses()
    logs = scores(block, member.of(nodes)).logs + finite(log_weights)[:, None, None]
    if alone:  # each joint is divided by the densities of the features that only some networks have
        is_used = np.array([[name in node.used_features for name in alone] for node in nodes], dtype=np.float64)
        logs -= (is_used @ log_sum(scores(block, member.of(list(alone.values()))).logs, 2)).unsqueeze(2)
    return _of_joints(member, logs)


def _averaged_dependence(block: Block, members: Sequence[Member]) -> Scores:
    member = members[0]
    tables = [
        [Table(_features(member, hubs), finite(logs)[..., None])] for hubs, logs in member.node.log_weight_tables()
    ]
    log_weights = total(block, pack_members(tables, 1), len(tables))
    logs = log_sum(_log_joints(block, member.children, sum_out=False) + log_weights, 0)
    is_answered = log_weights.max(0) > LOG_ZERO / 2
    fallback = scores(block, member.of([member.node.fallback])).logs
    return Scores.of_logs(where(is_answered, logs, fallback), [member.node.naive.class_probabilities])


# Wrappers


def _models(block: Block, members: Sequence[Member]) -> Scores:
    return scores(block, [member.children[0] for member in members])


def _sampled(block: Block, members: Sequence[Member]) -> Scores:
    return scores(block, [Member(own.node.child, own.sources, own.node.draws) for own in members])


def _worded(block: Block, members: Sequence[Member]) -> Scores:
    """A text that did not help is not read, and its stand-in is always missing."""
    node, sources, draws = members[0]
    if node.tables:
        refuse_text(node.tables[0].feature)
    return scores(block, [Member(node.child, {**sources, **dict.fromkeys(word_features(node.schema))}, draws)])


def _recoded(block: Block, members: Sequence[Member]) -> Scores:
    inner = scores(block, [Member(node.child, inner_sources(node, sources), draws) for node, sources, draws in members])
    own, classes = members[0].node.child.schema.classes, members[0].node.schema.classes
    if len(own) == len(classes):
        return inner
    is_known = np.array([label in own for label in classes])
    places = [own.index(label) if label in own else 0 for label in classes]
    probabilities, logs = (take(part, places, axis=2) for part in inner)
    return Scores(where(is_known, probabilities, 0.0), where(is_known, logs, LOG_ZERO))


def _shifted(block: Block, members: Sequence[Member]) -> Scores:
    shift, inner = members[0].node.shift, scores(block, members[0].children)
    support = inner.probabilities * shift.factors
    totals = support.sum(2, keep=True)
    return Scores(where(totals > 0.0, support / totals, shift.priors), inner.logs + safe_log(as_tensor(shift.factors)))


def _any(member: Member) -> Hashable:
    return None


def _itself(member: Member) -> Hashable:
    return object()


# For each kind of node: its writer, and what the members that it takes at once must have in common.
WRITERS: dict[type, tuple[Callable[[Block, Sequence[Member]], Scores], Callable[[Member], Hashable]]] = {
    NetworkLeaf: (_networks, _network_kind),
    LatentLeaf: (_networks, _network_kind),
    SparseLeaf: (_networks, _network_kind),
    Potentials: (_potentials, _any),
    SplitLeaf: (_split_tables, _itself),
    MixtureLeaf: (_gaussian_mixtures, _mixture_shape),
    Mean: (_means, lambda member: len(member.node.children)),
    Blend: (_blend, _itself),
    LogSum: (_log_sum, _itself),
    Combination: (_combination, _itself),
    Mixture: (_mixture, _itself),
    ModelAverage: (_model_average, _itself),
    AveragedDependence: (_averaged_dependence, _itself),
    FittedModel: (_models, _any),
    Sampled: (_sampled, _any),
    Recoded: (_recoded, lambda member: member.node.child.schema.classes),
    Worded: (_worded, _itself),
    Shifted: (_shifted, _itself),
}

"""The recursion over a model's tree: for each kind of node, its scores in SQL from those of its children."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bnens._basics.labels import TIE_TOLERANCE
from bnens._core.families.draws import safe_log
from bnens._core.learners.boosting.leaf import SplitLeaf
from bnens._core.learners.boosting.worded import Worded
from bnens._core.learners.forest.leaf import SparseLeaf
from bnens._core.learners.mixtures.leaf import MixtureLeaf
from bnens._core.nodes.averaged_dependence import AveragedDependence
from bnens._core.nodes.combining import Combination
from bnens._core.nodes.latent import LatentLeaf
from bnens._core.nodes.leaves import NetworkLeaf, Potentials
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.model_average import ModelAverage
from bnens._core.nodes.node import Node
from bnens._core.nodes.pools import Blend, LogSum, Mean, Mixture
from bnens._core.nodes.stored_draws import Grouped, Sampled
from bnens._core.nodes.wrappers import Recoded, Shifted
from bnens._estimators.overrides import Overridden, refuse_override
from bnens.combiners import LEAST_PROBABILITY, STACKING_FLOOR
from bnens.interop._sql.cells import Cells
from bnens.interop._sql.expressions import Expression, Term, at_least, below, call, case, equals, minus, times, total
from bnens.interop._sql.networks import log_joint, lookup, no_words, sum_of_tables
from bnens.interop._sql.query import LOG_ZERO, Query, Unwritable
from bnens.interop._sql.scores import (
    Logs,
    Probabilities,
    Scores,
    log_probabilities,
    log_sum,
    logs_of,
    normalized,
    probabilities,
)

# A smaller weight changes no probability, and a product with it could underflow.
_LEAST_WEIGHT = 1e-30
# What the product rule takes for a probability of zero.
_TINY = 1e-300
_UNWRITABLE = {
    SplitLeaf: "boosted tables",
    MixtureLeaf: "Gaussian mixtures",
    Sampled: "draws from a posterior",
    Grouped: "draws from a posterior",
}


def check_kinds(root: Node) -> None:
    """Refuse a tree that has a node with no form in SQL. A subclass may score in another way, so it does not count."""
    for node in root.walk():
        if isinstance(node, Overridden):
            refuse_override(node.model, "an export")
        if isinstance(node, Worded):
            raise no_words(node.used_texts[0])
        if type(node) not in _WRITERS:
            kind = _UNWRITABLE.get(type(node), f"part of the kind {type(node).__name__}")
            raise Unwritable(f"SQL has no form for its {kind}")


def scores(cells: Cells, node: Node) -> Scores:
    return _WRITERS[type(node)](cells, node)


def first_best(query: Query, values: Sequence[Term]) -> Expression:
    """The position of the first value that is the largest, rounding aside."""
    columns = [query.column(value, "p") for value in values]
    least = minus(query.largest(columns), TIE_TOLERANCE)
    return case([(at_least(own, least), position) for position, own in enumerate(columns)])


def weighted_sums(members: Sequence[Sequence[Term]], weights: Sequence[float] | np.ndarray) -> list[Expression]:
    """For each class, the sum of the members' terms times their weights."""
    kept = [(own, float(weight)) for own, weight in zip(members, weights, strict=True) if abs(weight) > _LEAST_WEIGHT]
    return [
        total([0.0, *(own[label] if weight == 1 else times(own[label], weight) for own, weight in kept)])
        for label in range(len(members[0]))
    ]


def _plus(logs: Sequence[Term], constants: np.ndarray) -> list[Expression]:
    return [total([log, max(constant, LOG_ZERO)]) for log, constant in zip(logs, constants.tolist(), strict=True)]


def _log_sums(query: Query, members: Sequence[Sequence[Term]]) -> list[Expression]:
    return [log_sum(query, of_class) for of_class in zip(*members, strict=True)]


# Leaves and wrappers


def _network(cells: Cells, node: NetworkLeaf) -> Scores:
    return Logs(log_joint(cells, node.network), node.network.class_probabilities)


def _recoded(cells: Cells, node: Recoded) -> Scores:
    """The child codes the table's cells itself, which comes to the same as joining the bins of the outer schema."""
    inner = node.child.schema
    if node.raw_features is not None:
        cells = cells.renamed(dict(zip(inner.features, node.raw_features, strict=False)))
    own = scores(cells, node.child)
    if inner.classes == node.outer.classes:
        return own

    def padded(of_classes: Any, absent: float) -> list[Any]:
        known = dict(zip(inner.classes, of_classes, strict=True))
        return [known.get(label, absent) for label in node.outer.classes]

    if isinstance(own, Probabilities):
        return Probabilities(padded(own.values, 0.0))
    prior = np.ones(len(inner.classes)) if own.prior is None else own.prior
    return Logs(padded(own.values, LOG_ZERO), np.array(padded(prior, 0.0)))


def _shifted(cells: Cells, node: Shifted) -> Scores:
    logs = log_probabilities(cells.query, scores(cells, node.child))
    return Logs(_plus(logs, safe_log(node.shift.factors)), node.shift.priors)


# Pools


def _mean(cells: Cells, node: Mean) -> Scores:
    if len(node.children) == 1:
        return scores(cells, node.children[0])
    if node.lookup is not None:
        features, table = node.lookup
        cells.query.reserve(table.size)
        return Probabilities([lookup(cells, node.schema, features, own) for own in table])
    members = [probabilities(cells.query, scores(cells, child)) for child in node.children]
    return Probabilities([times(total(of_class), 1 / len(members)) for of_class in zip(*members, strict=True)])


def _log_sum(cells: Cells, node: LogSum) -> Scores:
    members = [logs_of(cells.query, scores(cells, child)) for child in node.children]
    return Logs([total(of_class) for of_class in zip(*members, strict=True)])


def _blend(cells: Cells, node: Blend) -> Scores:
    query, share = cells.query, 1 / len(node.children)
    members = [log_probabilities(query, scores(cells, child), node.floor) for child in node.children]
    of_classes = [[query.column(log, "log") for log in of_class] for of_class in zip(*members, strict=True)]
    log_means = [call("ln", times(total(call("exp", log) for log in logs), share)) for logs in of_classes]
    return Logs(weighted_sums([log_means, list(map(total, of_classes))], node.weights * [1, share]))


def _mixture(cells: Cells, node: Mixture) -> Scores:
    joint = node.joint()
    members = [
        [total([log, math.log(weight)]) for log in log_joint(cells, network)]
        for network, weight in zip(joint.networks, joint.weights, strict=True)
    ]
    return Logs(_log_sums(cells.query, members), node.networks[0].class_probabilities)


def _averaged_dependence(cells: Cells, node: AveragedDependence) -> Scores:
    query, members, log_weights = cells.query, [], []
    for network, (hubs, table) in zip(node.networks, node.log_weight_tables(), strict=True):
        if np.isfinite(table).any():
            log_weights.append(query.column(lookup(cells, node.schema, hubs, table), "log"))
            members.append([total([log, log_weights[-1]]) for log in log_joint(cells, network, sum_out=False)])
    logs = logs_of(query, scores(cells, node.fallback))
    if members:
        has_a_hub = below(LOG_ZERO / 2, query.largest(log_weights))
        logs = [case([(has_a_hub, own)], other) for own, other in zip(_log_sums(query, members), logs, strict=True)]
    return Logs(logs, node.naive.class_probabilities)


def _model_average(cells: Cells, node: ModelAverage) -> Scores:
    """Each joint is divided by the density of those of its features that some other network lacks."""
    query, (hypotheses, log_weights, nodes_alone) = cells.query, node.hypotheses()
    alone = {
        name: query.column(log_sum(query, logs_of(query, scores(cells, own))), "log")
        for name, own in nodes_alone.items()
    }
    members = []
    for hypothesis, log_weight in zip(hypotheses, log_weights.tolist(), strict=True):
        divisor = total(alone[name] for name in hypothesis.used_features if name in alone)
        offset = minus(max(log_weight, LOG_ZERO), divisor)
        members.append([total([log, offset]) for log in logs_of(query, scores(cells, hypothesis))])
    return Logs(_log_sums(query, members), node.networks[0].class_probabilities)


def _combination(cells: Cells, node: Combination) -> Scores:
    """The rules of `bnens.combiners` that take each member's scores apart from the others'."""
    query, rule, state = cells.query, node.combiner.name, node.combiner.state
    if rule not in ("mean", "max", "vote", "weighted_vote", "geometric", "product", "stacked"):
        raise Unwritable(f'SQL has no form for the combiner "{rule}"')
    members, weights = [scores(cells, child) for child in node.children], node.member_weights.values
    if rule in ("mean", "max", "vote", "weighted_vote"):
        outputs = [probabilities(query, own) for own in members]
        if rule == "max":
            of_classes = zip(*outputs, strict=True)
            supports = [query.largest([query.column(own, "p") for own in of_class]) for of_class in of_classes]
            return Probabilities(normalized(query, supports))
        if rule != "mean":
            votes = [query.column(first_best(query, own), "vote") for own in outputs]
            labels = range(len(node.schema.classes))
            outputs = [[case([(equals(vote, label), 1.0)], 0.0) for label in labels] for vote in votes]
        assert weights is not None
        return Probabilities(weighted_sums(outputs, weights / weights.sum()))

    assert weights is not None
    floor = {"geometric": LEAST_PROBABILITY, "product": _TINY, "stacked": STACKING_FLOOR}[rule]
    logs = weighted_sums([log_probabilities(query, own, floor) for own in members], weights)
    if rule == "stacked":
        logs = _plus(logs, (1 - weights.sum()) * np.log(state["prior"]))
    elif "priors" in state:  # each member's own prior is taken out, and their mean counts once
        priors = np.maximum(state["priors"], _TINY)
        logs = _plus(logs, np.log(weights @ priors) - weights @ np.log(priors))
    return Logs(logs)


_WRITERS: dict[type, Callable[[Cells, Any], Scores]] = {
    NetworkLeaf: _network,
    SparseLeaf: _network,
    LatentLeaf: _network,
    Potentials: lambda cells, node: Logs(sum_of_tables(cells, node.log_tables())),
    FittedModel: lambda cells, node: scores(cells, node.child),
    Recoded: _recoded,
    Shifted: _shifted,
    Mean: _mean,
    LogSum: _log_sum,
    Blend: _blend,
    Mixture: _mixture,
    AveragedDependence: _averaged_dependence,
    ModelAverage: _model_average,
    Combination: _combination,
}

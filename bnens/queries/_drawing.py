"""Exact, independent draws of encoded rows from a joint distribution, given some of their cells.

A row's network and class are drawn first, given the evidence. The hidden ancestors of the evidence follow: the discrete
ones one at a time, with the rest summed out, and then the Gaussian ones together. The evidence says nothing more about
any other feature, so those are drawn from their own tables, parents first.
"""

import numpy as np

from bnens._core.counts.counts import split_kinds
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import feature_cells
from bnens._core.networks.mixture import JointMixture
from bnens._core.networks.network import FittedNetwork
from bnens._core.networks.picking import pick_states
from bnens.queries._completing import conditional_normal, families_with, runs_of, state_log_joints
from bnens.queries._evidence import check_possible


def draw_rows(
    joint: JointMixture, evidence: Encoded, label: int | None, n_rows: int, random: np.random.Generator
) -> tuple[Encoded, np.ndarray]:
    """Rows that agree with the one row of `evidence` and with the class `label`, and their classes (n_rows,)."""
    scores = np.array([network.log_joint(evidence)[0] for network in joint.networks])
    scores += np.log(joint.weights)[:, None]
    if label is not None:
        scores[:, np.arange(scores.shape[1]) != label] = -np.inf
    check_possible(scores)
    pairs = random.choice(scores.size, n_rows, p=_probabilities(scores.ravel()))
    positions, labels = np.unravel_index(pairs, scores.shape)
    rows = evidence.take(np.zeros(n_rows, dtype=np.intp))
    for position in np.unique(positions):
        own = np.flatnonzero(positions == position)
        part = rows.take(own)
        _complete(joint.networks[position], part, labels[own], random)
        rows.codes[:, own] = part.codes
        rows.values[:, own] = part.values
    return rows, labels


def _probabilities(logs: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def _complete(network: FittedNetwork, rows: Encoded, labels: np.ndarray, random: np.random.Generator) -> None:
    """Draw the hidden cells in place. The rows start out alike."""
    schema, structure = network.schema, network.structure
    hidden = [name for name in structure.features if schema[name].is_unobserved(feature_cells(schema, rows, name)[0])]
    informed = set(structure.features) - set(hidden)
    for name in reversed(structure.features):
        if name in informed:
            informed.update(structure.parents[name])
    discrete, gaussian = split_kinds(schema, tuple(name for name in hidden if name in informed))

    history = labels  # equal in rows that are alike so far
    for name in discrete:
        _, first, history = np.unique(history, return_index=True, return_inverse=True)
        states = _draw_ancestor(network, rows.take(first), labels[first], history, name, random)
        feature_cells(schema, rows, name)[:] = states
        history = history * schema[name].n_states + states
    if gaussian:
        children = families_with(network, gaussian, [name for name in structure.features if name in informed])
        for run in runs_of(schema, len(rows), [], len(children) * len(gaussian)):
            mean, root = conditional_normal(network, rows.take(run), labels[run], gaussian, children)
            noise = np.linalg.solve(root, random.standard_normal((*mean.shape, 1)))[..., 0]
            for name, values in zip(gaussian, (mean + noise).T, strict=True):
                feature_cells(schema, rows, name)[run] = values
    for name in hidden:
        if name not in informed:
            feature_cells(schema, rows, name)[:] = _draw_from_parents(network, rows, labels, name, random)


def _draw_ancestor(
    network: FittedNetwork,
    distinct: Encoded,
    labels: np.ndarray,
    copies: np.ndarray,
    name: str,
    random: np.random.Generator,
) -> np.ndarray:
    """A state for each of `copies`, which are positions among the `distinct` rows and their `labels`."""
    states = np.empty(len(copies), dtype=np.int64)
    for run in runs_of(network.schema, len(distinct), [name]):
        scores = state_log_joints(network.schema, network.log_joint, distinct.take(run), name)
        table = _probabilities(scores[np.arange(len(scores)), :, labels[run]])
        own = np.flatnonzero((copies >= run.start) & (copies < run.stop))
        states[own] = pick_states(table, (copies[own] - run.start,), random)
    return states


def _draw_from_parents(
    network: FittedNetwork, rows: Encoded, labels: np.ndarray, name: str, random: np.random.Generator
) -> np.ndarray:
    schema, parameters = network.schema, network.parameters
    if name in parameters.predictives:
        cells = np.array([feature_cells(schema, rows, other) for other in network.structure.family(name)])
        return parameters.predictives[name].draw_predictive(cells, labels, random)
    discrete, gaussian = split_kinds(schema, network.structure.parents[name])
    context = (labels, *(feature_cells(schema, rows, parent) for parent in discrete))
    if name in parameters.tables:
        return pick_states(parameters.tables[name], context, random)
    mean, slopes, variance = (part[context] for part in parameters.regressions[name])
    for parent, slope in zip(gaussian, slopes.T, strict=True):
        mean += slope * feature_cells(schema, rows, parent)
    return random.normal(mean, np.sqrt(variance))

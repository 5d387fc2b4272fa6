"""Exact, independent draws of encoded rows from a joint distribution, given some of their cells.

A row's network and class are drawn first, given the evidence. The hidden ancestors of the evidence follow: the discrete
ones one at a time, with the rest summed out, and then the Gaussian ones together. The evidence says nothing more about
any other feature, so those are drawn from their own tables, parents first.
"""

import numpy as np
from scipy.special import softmax

from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import feature_cells
from bnens._core.families.registry import by_family, family_of
from bnens._core.graphs.elimination import with_ancestors
from bnens._core.graphs.structure import class_parents
from bnens._core.networks.network import FittedNetwork, JointMixture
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
    pairs = random.choice(scores.size, n_rows, p=softmax(scores.ravel()))
    positions, labels = np.unravel_index(pairs, scores.shape)
    rows = evidence.take(np.zeros(n_rows, dtype=np.intp))
    for position in np.unique(positions):
        own = np.flatnonzero(positions == position)
        part = rows.take(own)
        _complete(joint.networks[position], part, labels[own], random)
        rows.codes[:, own] = part.codes
        rows.values[:, own] = part.values
    return rows, labels


def _complete(network: FittedNetwork, rows: Encoded, labels: np.ndarray, random: np.random.Generator) -> None:
    """Draw the missing values in place. The rows start out alike."""
    schema, structure, parameters = network.schema, network.structure, network.parameters
    values = {name: feature_cells(schema, rows, name) for name in structure.features}
    missing = dict.fromkeys(name for name in structure.features if schema[name].is_unobserved(values[name][0]))
    # The class has been drawn, so it is evidence about its parents.
    evidence = [*(name for name in structure.features if name not in missing), *class_parents(structure)]
    informed = set(with_ancestors(structure.parents, evidence))
    in_order = [name for name in structure.features if name in informed]
    for family, names in by_family(schema, (name for name in missing if name in informed)).items():
        family.complete(network, rows, labels, names, in_order, random)
    for name in (name for name in missing if name not in informed):
        scope = structure.family(name)
        if name in parameters.predictives:
            of_scope = np.array([values[other] for other in scope])
            values[name][:] = parameters.predictives[name].draw_predictive(of_scope, labels, random)
        else:
            conditional = parameters.conditional(name)
            values[name][:] = family_of(schema, name).draw_values(schema, scope, conditional, labels, values, random)

"""The network whose joint is another's times a factor for each class, normalized.

Where the class has parents, making a class more common makes its causes more common too, and ties them together. So
the factor is passed up from the class, as evidence is in arc reversal. Each variable in turn, children first:

    new table(variable | rest)  is in proportion to  table(variable | parents) * factor(variable, others)
    new factor(rest)            is that product's sum over the variable

`rest` is its parents and the `others`, which so become its parents too.
"""

import math
from dataclasses import replace

import numpy as np

from bnens._basics.limits import MAX_CELLS
from bnens._core.families.parameters import Parameters
from bnens._core.graphs.structure import Structure
from bnens._core.networks.network import FittedNetwork
from bnens.exceptions import StructureError


def reweighted_structure(structure: Structure) -> Structure:
    """With the arcs that the factor adds among the class's ancestors."""
    if not structure.class_parents:
        return structure
    parents, scope = dict(structure.parents), structure.class_parents
    for name in reversed(structure.features):
        if name in scope:
            parents[name] = scope = tuple(own for own in dict.fromkeys((*parents[name], *scope)) if own != name)
    return Structure(parents, classless=structure.classless, class_parents=structure.class_parents)


def reweighted_parameters(network: FittedNetwork, factors: np.ndarray) -> Parameters:
    """For `reweighted_structure`. `factors` is (n_classes,)."""
    old, new, tables = network.structure, reweighted_structure(network.structure), dict(network.parameters.tables)
    class_table, factor = _normalized(network.parameters.class_table * factors)
    scope = old.class_parents
    for name in reversed(old.features):
        if name in scope:
            family = new.family(name)
            if len(factors) * math.prod(network.schema[own].n_states for own in family) > MAX_CELLS:
                raise StructureError(
                    f"Under this `class_prior` the table of {name!r} is past the limit of {MAX_CELLS:,} cells. "
                    "Use the model without it, which is its estimator_."
                )
            of_table, of_factor = ([family.index(own) for own in names] for names in (old.family(name), scope))
            product = np.einsum(tables[name][0], of_table, factor, of_factor, list(range(len(family))))
            table, factor = _normalized(product)
            tables[name], scope = np.repeat(table[None], len(factors), axis=0), family[:-1]
    in_order = {name: tables[name] for name in new.features if name in tables}
    densities = {name: network.parameters.densities[name] for name in new.features if name not in tables}
    return replace(network.parameters, classes=np.moveaxis(class_table, -1, 0), tables=in_order, densities=densities)


def _normalized(product: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as probabilities, and its sum. A row that cannot occur is uniform."""
    sums = product.sum(axis=-1, keepdims=True)
    uniform = np.full(product.shape, 1 / product.shape[-1])
    return np.divide(product, sums, out=uniform, where=sums > 0), sums[..., 0]

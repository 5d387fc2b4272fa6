"""The values of a network's parameters: one set of them, or many draws."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np

from bnens._core.graphs.structure import Structure

ESTIMATES = ("mean", "map", "predictive")

# A variable's distribution given its parents: a table of probabilities, or a family's NamedTuple of arrays.
# A feature's arrays are (n_classes or 1, *states of its discrete parents, ...). The class's table is
# (*states of its parents, n_classes).
Conditional = np.ndarray | tuple[np.ndarray, ...]
# For the target and each feature, its conditional with the draw as a new first axis.
Draws = Mapping[str, Conditional]


@dataclass(frozen=True)
class Parameters:
    """A value for every parameter of a network, with the features in topological order.

    The first axis of each array is the class. Several draws can share that axis, to be scored at once, so its length
    is called the *width*.

    Attributes
    ----------
    classes : (width, *states of the class's parents), P(class | its parents)
    tables : (width, *parents' states, states) for each feature that has states
    densities : the conditional of each other feature
    predictives : the posteriors whose predictive density stands in for such a conditional, if the parents are known
    """

    classes: np.ndarray
    tables: Mapping[str, np.ndarray]
    densities: Mapping[str, Any]
    predictives: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_points(cls, class_table: np.ndarray, conditionals: Mapping[str, Conditional]) -> "Parameters":
        """From one conditional for each variable. One that does not depend on the class is repeated for each class."""
        n_classes = class_table.shape[-1]

        def for_each_class(part: np.ndarray) -> np.ndarray:
            return part if len(part) == n_classes else np.repeat(part, n_classes, axis=0)

        features = {name: map_arrays(for_each_class, part) for name, part in conditionals.items()}
        return cls._of(np.moveaxis(class_table, -1, 0), features)

    @classmethod
    def of_draws(cls, target: str, draws: Draws) -> "Parameters":
        """The draws side by side, as if each had classes of its own: draw d's class k is d * n_classes + k."""
        classes = np.moveaxis(np.asarray(draws[target]), -1, 1)
        size, n_classes = classes.shape[:2]

        def side_by_side(part: np.ndarray) -> np.ndarray:
            return np.broadcast_to(part, (size, n_classes, *part.shape[2:])).reshape(size * n_classes, *part.shape[2:])

        features = {name: map_arrays(side_by_side, part) for name, part in draws.items() if name != target}
        return cls._of(side_by_side(classes), features)

    @classmethod
    def _of(cls, classes: np.ndarray, conditionals: Mapping[str, Conditional]) -> "Parameters":
        tables = {name: part for name, part in conditionals.items() if isinstance(part, np.ndarray)}
        return cls(classes, tables, {name: part for name, part in conditionals.items() if name not in tables})

    @property
    def class_table(self) -> np.ndarray:
        """P(class | its parents) with the class last, as `of_points` takes it."""
        return np.moveaxis(self.classes, 0, -1)

    def conditional(self, feature: str) -> Conditional:
        return self.tables[feature] if feature in self.tables else self.densities[feature]

    def plain_tables(self, structure: Structure, target: str) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """Each variable's (axes, table), in which the class is a variable like any other, and the child is last."""
        tables = {target: ((*structure.class_parents, target), self.class_table)}
        for name, table in self.tables.items():
            scope = structure.family(name)
            tables[name] = (scope, table[0]) if name in structure.classless else ((target, *scope), table)
        return tables


def map_arrays(function: Callable[[np.ndarray], np.ndarray], conditional: Conditional) -> Conditional:
    """The conditional with `function` applied to each of its arrays."""
    if isinstance(conditional, tuple):
        return type(conditional)(*map(function, conditional))
    return function(conditional)


def arrays_in(conditional: Conditional) -> tuple[np.ndarray, ...]:
    return conditional if isinstance(conditional, tuple) else (conditional,)


def arrays_of(draws: Draws) -> Iterator[np.ndarray]:
    """Every array of some draws, in order."""
    return (array for conditional in draws.values() for array in arrays_in(conditional))


def take_draws(draws: Draws, run: slice) -> Draws:
    return {name: map_arrays(itemgetter(run), part) for name, part in draws.items()}

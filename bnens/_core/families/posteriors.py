"""What every kind of feature's posterior can do, and the values that a network's parameters take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from bnens._core.counts.counts import Counts, split_kinds
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema
from bnens._core.families.dirichlet import table_posterior
from bnens._core.families.draws import SharedDraw
from bnens._core.families.gaussian import Regression, RegressionPosterior, regression_posterior
from bnens._core.families.priors import Prior
from bnens._core.networks.structure import Structure
from bnens.exceptions import StructureError

ESTIMATES = ("mean", "map", "predictive")

# A variable's distribution given its parents: a table of probabilities, or a regression.
Conditional = np.ndarray | Regression
# For the target and each feature, its conditional with the draw as a new first axis.
Draws = Mapping[str, Conditional]


class Posterior(Protocol):
    """The conjugate posterior of one variable's conditional distribution."""

    # The name by which `bayes` finds its PyMC form.
    kind: ClassVar[str]

    @property
    def size(self) -> int:
        """The number of parameters."""

    @property
    def depends_on_class(self) -> bool: ...

    def point(self, estimate: str) -> Conditional:
        """The posterior mode for "map", and otherwise its mean. For a table, that is the predictive too."""

    def log_penalty(self, estimate: str) -> float:
        """The log prior at the estimate, but for a constant."""

    def log_evidence(self) -> float:
        """The log marginal likelihood of the counted rows."""

    def without_rows(self) -> Self:
        """The prior, in the form of a posterior."""

    def draw(self, size: int, random: np.random.Generator) -> Conditional:
        """Independent draws, along a new first axis."""

    def draw_shared(self, shared: SharedDraw) -> Conditional:
        """As `draw`, but moving together with every other posterior of the same training rows."""

    def add_held_out_change(self, estimate: str, held: Batch, scores: np.ndarray) -> None:
        """Move each row's log joint, in `scores` (n_rows, n_classes), to what it is without that row's weight."""


_POSTERIOR_OF_KIND = {"categorical": table_posterior, "binned": table_posterior, "gaussian": regression_posterior}


def feature_posterior(counts: Counts, prior: Prior, structure: Structure, feature: str) -> Posterior:
    return _POSTERIOR_OF_KIND[counts.schema[feature].kind](counts, prior, structure, feature)  # type: ignore[return-value]


def can_be_parent(parent: Column, child: Column) -> bool:
    """Any feature may be the parent of a Gaussian one, but a table has only discrete parents."""
    return parent.is_discrete or not child.is_discrete


def check_arcs(schema: Schema, structure: Structure) -> None:
    """Refuse an arc that no kind of conditional can hold."""
    for parent, child in structure.arcs:
        if not can_be_parent(schema[parent], schema[child]):
            raise StructureError(
                f"The arc {parent!r} -> {child!r} makes a Gaussian feature the parent of a discrete one. "
                f'Reverse it, or bin {parent!r} with numeric="mdl".'
            )


@dataclass(frozen=True)
class Parameters:
    """A value for every parameter of a network, features in topological order.

    The first axis of each array is the class. Several draws can share it, to be scored at once.

    Attributes
    ----------
    classes : (width,)
    tables : (width, *parents' states, states) for each discrete feature
    regressions : for each Gaussian feature
    predictives : the Gaussian features whose posterior predictive stands in for their regression, if parents are known
    """

    classes: np.ndarray
    tables: Mapping[str, np.ndarray]
    regressions: Mapping[str, Regression]
    predictives: Mapping[str, RegressionPosterior] = field(default_factory=dict)

    @classmethod
    def of_points(cls, classes: np.ndarray, conditionals: Mapping[str, Conditional]) -> "Parameters":
        """A conditional that does not depend on the class is repeated for each."""

        def for_each_class(part: np.ndarray) -> np.ndarray:
            return part if len(part) == len(classes) else np.repeat(part, len(classes), axis=0)

        return cls._sorted(classes, {name: map_arrays(for_each_class, part) for name, part in conditionals.items()})

    @classmethod
    def of_draws(cls, target: str, draws: Draws) -> "Parameters":
        """The draws side by side, as if each had classes of its own: draw d's class k is d * n_classes + k."""
        classes = np.asarray(draws[target])
        size, n_classes = classes.shape

        def side_by_side(part: np.ndarray) -> np.ndarray:
            return np.broadcast_to(part, (size, n_classes, *part.shape[2:])).reshape(classes.size, *part.shape[2:])

        features = {name: map_arrays(side_by_side, part) for name, part in draws.items() if name != target}
        return cls._sorted(classes.ravel(), features)

    @classmethod
    def _sorted(cls, classes: np.ndarray, conditionals: Mapping[str, Conditional]) -> "Parameters":
        tables = {name: part for name, part in conditionals.items() if isinstance(part, np.ndarray)}
        regressions = {name: part for name, part in conditionals.items() if isinstance(part, Regression)}
        return cls(classes, tables, regressions)

    def to_frame(self, schema: Schema, structure: Structure, name: str) -> pd.DataFrame:
        """One variable's conditional, with a row for each class and state of its discrete parents."""
        if name == schema.target:
            return pd.DataFrame([self.classes], columns=pd.Index(schema.classes, name=name))
        parents, gaussian_parents = split_kinds(schema, structure.parents[name])
        by_class = pd.Index(schema.classes, name=schema.target)
        states = [schema.classes, *(schema[parent].states for parent in parents)]
        index = pd.MultiIndex.from_product(states, names=[schema.target, *parents]) if parents else by_class
        if name in self.regressions:
            parts = [part.reshape(len(index), part.size // len(index)) for part in self.regressions[name]]
            headers = ["intercept", *(f"slope on {parent}" for parent in gaussian_parents), "variance"]
            return pd.DataFrame(np.hstack(parts), index=index, columns=headers)
        columns = pd.Index(schema[name].states, name=name)
        return pd.DataFrame(self.tables[name].reshape(len(index), -1), index=index, columns=columns)


def map_arrays(function: Callable[[np.ndarray], np.ndarray], conditional: Conditional) -> Conditional:
    """The conditional with `function` applied to each of its arrays."""
    if isinstance(conditional, Regression):
        return Regression(*map(function, conditional))
    return function(conditional)

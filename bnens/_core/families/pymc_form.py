"""What a family must give for its parameters to have names in a posterior, and a place in a PyMC model.

PyMC and PyTensor take seconds to import, so a form imports them only inside the methods that build a model.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bnens._basics.labels import Label
from bnens._core.families.parameters import Conditional

if TYPE_CHECKING:
    from bnens._core.families.categorical.posterior import DirichletPosterior


class Naming(NamedTuple):
    """What one variable is called. With the prefix "member_3_", `of("p")` of the feature x is "member_3_p_x".

    Attributes
    ----------
    own : its name in those of its parameters
    dims : every variable's dimension
    prefix : what tells its network from the others of an ensemble
    """

    own: str
    dims: Mapping[str, str]
    prefix: str = ""

    def of(self, part: str) -> str:
        return f"{self.prefix}{part}_{self.own}"


class Form(ABC):
    """The parameters of one variable's conditional distribution, whose `posterior` has a closed form.

    A *conditional* is a value of all those parameters, with the shapes of the posterior's own arrays. It holds tensors
    in a PyMC model, and otherwise arrays with the draw as a new first axis.
    """

    # Every `part` that it gives to `Naming.of`, so that columns can be named apart from parameters.
    parts: ClassVar[tuple[str, ...]]
    # What a message calls several of them, and how many different ones the PyMC model of an ensemble may have.
    plural: ClassVar[str]
    most_in_ensemble: ClassVar[float] = math.inf

    def __init__(self, posterior: Any, naming: Naming) -> None:
        self.posterior, self.naming = posterior, naming

    @property
    def table(self) -> DirichletPosterior | None:
        """Its posterior, if that is a Dirichlet table. Only those take a learned concentration, or partial pooling."""
        return None

    # Names

    @abstractmethod
    def coordinates(self) -> dict[str, tuple[Label, ...]]:
        """The dimensions that it brings, with their labels."""

    @abstractmethod
    def dimensions(self) -> dict[str, tuple[str, ...]]:
        """Its named parameters, with their dimensions."""

    @abstractmethod
    def named(self, conditional: Any) -> Iterator[tuple[str, Any]]:
        """The arrays or tensors of a conditional, under those names."""

    @abstractmethod
    def from_named(self, values: Mapping[str, np.ndarray], n_draws: int) -> Conditional:
        """The inverse of `named`, for draws."""

    def absent_parameters(self) -> list[str]:
        """The names that it would have with other parents. A posterior with one of them is of another structure."""
        return []

    @abstractmethod
    def log_prior(self, draws: Any, concentration: np.ndarray) -> dict[str, np.ndarray]:
        """For each named parameter that is free, its log density (n_draws,) under each draw's `concentration`."""

    # In a PyMC model

    @abstractmethod
    def add_to_model(self, concentration: Any) -> Any:
        """Add its prior and the likelihood of its counts to the current PyMC model, and return the conditional.

        `concentration` multiplies the pseudo-counts of a `table`.
        """

    @classmethod
    def add_all_to_model(cls, forms: Sequence[Any]) -> list[Any]:
        """As `add_to_model` for many forms of this kind. A subclass may do with fewer free variables."""
        return [form.add_to_model(1.0) for form in forms]

    @abstractmethod
    def fingerprint(self) -> Hashable:
        """Equal in the networks that have this very posterior: the same variable, parents, counts and prior."""

    @abstractmethod
    def starting_point(self) -> dict[str, np.ndarray]:
        """The posterior means of its free variables."""

    @abstractmethod
    def log_factors(self, conditional: Any, values: np.ndarray) -> Any:
        """log p(the variable | its parents, class), as a tensor (n_rows, n_classes or 1).

        `values` is (n_parents + 1, n_rows): the parents and then the variable, all observed.
        """

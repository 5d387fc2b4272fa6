"""What a search for any graph asks of a family of distributions. No variable is the class there.

A graph's score is a sum of one *local score* for each variable given its parents, in nats, and higher is better.
Variables are positions in a `Sample`.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

CRITERIA = ("qnml", "bic", "bdeu")


class Sample(NamedTuple):
    """Complete rows, by column.

    Attributes
    ----------
    values : for each variable, its codes or its numbers (n_rows,)
    sizes : (n_variables,), each one's number of states, or 0 if it has none
    weights : (n_rows,), each row's evidence in rows
    """

    values: Sequence[np.ndarray]
    sizes: np.ndarray
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample([own[rows] for own in self.values], self.sizes, self.weights[rows])

    def contexts(self, variables: Sequence[int], rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The number of each row's joint state of these discrete variables, the last changing fastest."""
        numbers = np.zeros(len(self.weights[rows]), dtype=np.int64)
        for variable in variables:
            numbers *= self.sizes[variable]
            numbers += self.values[variable][rows]
        return numbers


class LocalScorer(Protocol):
    """The local scores of one family's variables in a sample."""

    def score(self, child: int, parents: Sequence[int]) -> float:
        """Minus infinity if the child cannot have these parents."""

    def with_each(self, child: int, parents: Sequence[int]) -> np.ndarray:
        """(n_variables,): the score with each variable as one more parent. Those of the family itself mean nothing."""


class LocalModel(Protocol):
    """One variable's distribution given its parents, as fitted to a sample. It reads the sample's current values."""

    def log_density(self, rows: np.ndarray) -> np.ndarray:
        """Of the variable's value in these rows, but for a constant."""

    def draw(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A new value for each of these rows."""

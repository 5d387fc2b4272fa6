"""What a network file declares, whatever its format, and the checks that it is one whole network."""

import math
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from bnens._basics.arguments import listing, suggestion
from bnens._basics.limits import MAX_CELLS

# A row's sum may always be this far from one. If its entries have few digits, it may be up to the second figure.
_LEAST_SLACK, _MOST_SLACK = 1e-3, 0.02


class MalformedError(ValueError):
    """A fault in a file. The message names the variable, and whoever knows the line puts that before it."""


class NetworkFile:
    """A reader declares every variable, and then gives each its table.

    Attributes
    ----------
    states : each variable's, in the file's order
    tables : each variable's parents, and its probabilities as (*parents' states, states)
    """

    def __init__(self) -> None:
        self.states: dict[str, list[str]] = {}
        self.tables: dict[str, tuple[list[str], np.ndarray]] = {}

    def declare(self, name: str, states: Sequence[str]) -> None:
        if not name:
            raise MalformedError("a variable has no name")
        if name in self.states:
            raise MalformedError(f"{name!r} is declared twice")
        if not states or not all(states) or len(set(states)) < len(states):
            raise MalformedError(f"{name!r} needs states with different names, but has {listing(states) or 'none'}")
        self.states[name] = list(states)

    def shape_of(self, child: str, parents: Sequence[str]) -> tuple[int, ...]:
        """Of the table that `child` is about to get."""
        for name in (child, *parents):
            if name not in self.states:
                hint = suggestion(name, self.states)
                raise MalformedError(f"the table of {child!r} names {name!r}, which is not declared. {hint}")
        if child in self.tables:
            raise MalformedError(f"{child!r} has two tables")
        if len({child, *parents}) <= len(parents):
            raise MalformedError(f"the table of {child!r} names a variable twice")
        shape = tuple(len(self.states[name]) for name in (*parents, child))
        if math.prod(shape) > MAX_CELLS - sum(table.size for _, table in self.tables.values()):
            raise MalformedError(f"with that of {child!r}, the tables are past the limit of {MAX_CELLS:,} entries")
        return shape

    def add_table(self, child: str, parents: Sequence[str], values: np.ndarray) -> None:
        """In `values`, the child's state changes fastest, and then the last parent's."""
        shape = self.shape_of(child, parents)
        check_size(values, math.prod(shape), f"the table of {child!r}")
        rows = values.reshape(-1, shape[-1])
        totals = rows.sum(axis=1)
        if (is_wrong := (np.abs(totals - 1) > _slack(rows)) | (rows < 0).any(axis=1)).any():
            row = int(is_wrong.argmax())
            fault = "has a negative number" if (rows[row] < 0).any() else f"sums to {totals[row]:.6g}, and not to 1"
            raise MalformedError(f"{self.row_name(child, parents, row)} {fault}")
        self.tables[child] = (list(parents), (rows / totals[:, None]).reshape(shape))

    def row_name(self, child: str, parents: Sequence[str], row: int) -> str:
        if not parents:
            return f"the table of {child!r}"
        positions = np.unravel_index(row, [len(self.states[parent]) for parent in parents])
        given = ", ".join(f"{parent}={self.states[parent][i]}" for parent, i in zip(parents, positions, strict=True))
        return f"the row of {child!r} for {given}"

    def check_whole(self) -> None:
        if not self.states:
            raise MalformedError("it declares no variable")
        if lacking := [name for name in self.states if name not in self.tables]:
            raise MalformedError(f"it has no table for {listing(lacking)}")
        try:
            TopologicalSorter({child: parents for child, (parents, _) in self.tables.items()}).prepare()
        except CycleError as error:
            raise MalformedError(f"its arcs make the cycle {' -> '.join(error.args[1])}") from None


def read_numbers(words: Sequence[str], place: str) -> np.ndarray:
    try:
        values = np.array(words, dtype=np.float64)
    except ValueError as error:
        raise MalformedError(f"{place} has {str(error).partition(': ')[2][:40]}, which is no number") from None
    if not np.isfinite(values).all():
        raise MalformedError(f"{place} has {values[~np.isfinite(values)][0]}, which is no probability")
    return values


def check_size(values: np.ndarray, size: int, place: str) -> None:
    if values.size != size:
        raise MalformedError(f"{place} has {values.size:,} numbers, but needs {size:,}")


def _slack(rows: np.ndarray) -> np.ndarray:
    """How far from one each row's sum may be. Rounding explains three times 0.33, but not 0.25 and 0.74."""
    slack = np.zeros(len(rows))
    for digits in (4, 3, 2):
        is_rounded = (rows.round(digits) == rows).all(axis=1)
        slack[is_rounded] = 0.49 * 10.0**-digits * np.count_nonzero(rows[is_rounded], axis=1)
    return slack.clip(_LEAST_SLACK, _MOST_SLACK)

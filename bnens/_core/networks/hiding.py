"""A model's answers with each feature hidden in turn, and the plain way to find them."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bnens._core.data.cells import feature_cells, hide
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema
from bnens._core.families.draws import safe_log
from bnens.exceptions import ImpossibleRowWarning

Answer = Callable[[Encoded], np.ndarray]


class WithoutEach(NamedTuple):
    """Answers for some rows as they are, and with each of `features` hidden. Hiding any other changes nothing.

    Attributes
    ----------
    known : (n_rows, n_classes)
    hidden : (len(features), n_rows, n_classes)
    """

    features: tuple[str, ...]
    known: np.ndarray
    hidden: np.ndarray

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "WithoutEach":
        """Every answer put through a function of (..., n_classes)."""
        return WithoutEach(self.features, function(self.known), function(self.hidden))

    def add_changes(self, totals: np.ndarray, lines: dict[str, int]) -> None:
        """Add what hiding each feature changes to its line of `totals` (n_lines, n_rows, n_classes)."""
        for name, hidden in zip(self.features, self.hidden, strict=True):
            totals[lines[name]] += hidden - self.known


def lines_of(features: Sequence[str]) -> dict[str, int]:
    return {name: line for line, name in enumerate(features)}


def hide_in_turn(answer: Answer, schema: Schema, encoded: Encoded, features: Sequence[str]) -> WithoutEach:
    """The plain way, which scores all the rows again for each feature."""
    known = answer(encoded)
    hidden = np.empty((len(features), *known.shape))
    rows = hide(schema, encoded, [])  # one copy serves every feature
    for line, name in enumerate(features):
        if encoded.raw is not None:
            hidden[line] = answer(hide(schema, encoded, [name]))
            continue
        cells = feature_cells(schema, rows, name)
        cells[:] = schema[name].unobserved_value
        hidden[line] = answer(rows)
        cells[:] = feature_cells(schema, encoded, name)
    return WithoutEach(tuple(features), known, hidden)


def score_again(answers: WithoutEach, doubtful: np.ndarray, answer: Answer, schema: Schema, encoded: Encoded) -> None:
    """Replace, in the plain way, the hidden answers that a shortcut left `doubtful`, which has their shape."""
    if not doubtful.any():
        return
    for name, hidden, own in zip(answers.features, answers.hidden, doubtful, strict=True):
        rows = np.unique(np.flatnonzero(own) // hidden.shape[1])
        if len(rows):
            hidden[rows] = answer(hide(schema, encoded.take(rows), [name]))


def with_fallback(scores: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Log scores (..., n_classes), in which a row that is impossible in every class has the logs of `fallback`."""
    is_zero = scores == -np.inf
    if not is_zero.any() or not (is_impossible := is_zero.all(axis=-1, keepdims=True)).any():
        return scores
    warn_of_impossible_rows()
    return np.where(is_impossible, safe_log(fallback), scores)


def warn_of_impossible_rows() -> None:
    warnings.warn(
        "Some rows have probability zero in every class under this model, so nothing follows from them, and they get "
        "the class prior. Check their values: `bnens.queries.log_density` gives them minus infinity.",
        ImpossibleRowWarning,
        stacklevel=2,
    )

"""Conformal prediction sets: the classes whose probability reaches a cutoff, which held-out rows set.

The cutoff is the largest that keeps the true class for the asked share of the held-out rows. Of all the sets with
that coverage these are the smallest on average, if the probabilities are right (Sadinle, Lei and Wasserman, 2019).

A *score* is an integer: a class's log probability in steps of 1e-9, followed by some bits of the hash of the row. The
hash orders the rows that tie, as a random draw would, but a row gets the same set in any batch and at any time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnens._basics.labels import Label
from bnens._core.nodes.node import require
from bnens._core.nodes.wrappers import Shift
from bnens.exceptions import DataError

DRAW_BITS = 20
_STEPS_IN_A_NAT = 1e9
_LEAST_PROBABILITY = 1e-300
_NEVER = np.iinfo(np.int64).max
# What rounding may take from a sum of weights, as a share of it.
_ROUNDING = 1e-9
# One fold's model has the final model's tie if it ties this many rows, and this share of the weight of that tie.
_LEAST_TIED_ROWS, _LEAST_SHARE_OF_TIE = 3, 0.02


class TooFewRowsError(DataError):
    """The rows cannot vouch for the coverage that was asked."""


class HeldOutScores(NamedTuple):
    """What a model keeps of some training rows, to set the cutoffs for any coverage and any class priors.

    Attributes
    ----------
    held_out : (n_rows, n_classes), the probabilities from models that did not learn from the row
    final : (n_rows, n_classes), those from the final model, which did
    labels, weights : (n_rows,)
    draws : (n_rows,), `DRAW_BITS` of each row's hash
    class_sizes : (n_classes,), the number of independent observations that each class's rows are worth
    """

    held_out: np.ndarray
    final: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    draws: np.ndarray
    class_sizes: np.ndarray

    def check(self, n_classes: int) -> None:
        """For scores that came from a file."""
        n_rows = len(self.labels)
        shapes = [(n_rows, n_classes)] * 2 + [(n_rows,)] * 3 + [(n_classes,)]
        is_sound = [own.shape for own in self] == shapes and all((own >= 0).all() for own in self)
        require(is_sound and self.labels.max() < n_classes, "its held-out scores are malformed")


def rows_needed(coverage: float) -> int:
    """A new row ranks below all of n others with the probability 1 / (n + 1), which must not pass 1 - coverage."""
    return max(1, math.ceil(coverage / (1 - coverage) * (1 - _ROUNDING)))


def check_enough(
    classes: Sequence[Label], class_sizes: np.ndarray, shares: np.ndarray, coverage: float, by_class: bool
) -> None:
    """`shares` (n_classes,) are those of the classes where the sets are used."""
    needed = rows_needed(coverage)
    smallest = int(np.where(shares > 0, class_sizes, np.inf).argmin())
    size = (class_sizes[smallest] if by_class else _overall_size(class_sizes, shares)) * (1 + _ROUNDING)
    if size >= needed:
        return
    if by_class:
        fault = f"for each class needs {needed:,} rows of each, and those of the class {classes[smallest]!r}"
        remedy = "Give more rows, merge rare classes, ask for less, or leave `by_class` out."
    else:
        fault, remedy = f"needs {needed:,} training rows, and these", "Give more rows, or ask for less."
    raise TooFewRowsError(f"`coverage={coverage}` {fault} count as only {int(size):,} independent ones. {remedy}")


def scores_of(probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """(n_rows, n_classes). A class is in a row's set if its score is at least the class's cutoff."""
    steps = np.round(np.log(np.maximum(probabilities, _LEAST_PROBABILITY)) * _STEPS_IN_A_NAT).astype(np.int64)
    return (steps << DRAW_BITS) + draws[:, None]


def as_probabilities(cutoffs: np.ndarray) -> np.ndarray:
    """The probability from which each class is in a set; infinite for one that never is."""
    logs = np.where(cutoffs == _NEVER, np.inf, (cutoffs >> DRAW_BITS) / _STEPS_IN_A_NAT)
    return np.where(logs < math.log(2 * _LEAST_PROBABILITY), 0.0, np.exp(logs))


def find_cutoffs(
    rows: HeldOutScores, classes: Sequence[Label], coverage: float, by_class: bool, shift: Shift | None
) -> np.ndarray:
    """(n_classes,), scores. Under a `shift` the probabilities are shifted, and the rows weighed to its priors."""
    held_out, final, weights = rows.held_out, rows.final, rows.weights
    shares = np.bincount(rows.labels, weights, len(classes)) / weights.sum()
    if shift is not None:
        held_out, final = shift(held_out), shift(final)
        weights, shares = weights * Shift(shares, shift.priors).factors[rows.labels], shift.priors
    check_enough(classes, rows.class_sizes, shares, coverage, by_class)
    held_out, final = scores_of(held_out, rows.draws), scores_of(final, rows.draws)
    is_true = rows.labels[:, None] == np.arange(len(classes))
    weights = np.broadcast_to(weights[:, None], is_true.shape)

    def cutoff(columns: int | slice, size: float) -> int:
        pairs = (own[:, columns].ravel() for own in (held_out, final, is_true, weights))
        # The new row counts as one more observation, which may be the worst.
        return _cutoff(*pairs, level=coverage * (size + 1) / size)

    if not by_class:
        return np.where(shares > 0, cutoff(slice(None), _overall_size(rows.class_sizes, shares)), _NEVER)
    return np.array([cutoff(label, size) if shares[label] else _NEVER for label, size in enumerate(rows.class_sizes)])


def _overall_size(class_sizes: np.ndarray, shares: np.ndarray) -> float:
    """Kish's effective number of rows, once each class is weighed to its share."""
    occurs = shares > 0
    return float(1 / (shares[occurs] ** 2 / class_sizes[occurs]).sum())


def _cutoff(held_out: np.ndarray, final: np.ndarray, is_true: np.ndarray, weights: np.ndarray, *, level: float) -> int:
    """The arrays have an entry for each pair of a row and a class.

    The quantile of the held-out scores would do, but for ties. Where the final model gives many rows 0.30, the folds'
    models give them 0.29 or 0.31, and a quantile among those would take all of the final model's rows or none.
    """
    covered = level * weights[is_true].sum()
    cutoff = _score_reaching(held_out[is_true], weights[is_true], covered)

    # So such a tie is cut where the sets become as large as the held-out ones were.
    matched = _score_reaching(final, weights, weights[held_out >= cutoff].sum())
    step, matched_step, steps = cutoff >> DRAW_BITS, matched >> DRAW_BITS, final >> DRAW_BITS
    is_between = (steps >= min(step, matched_step)) & (steps <= max(step, matched_step))
    in_tie, in_fold_tie = steps == matched_step, held_out >> DRAW_BITS == step
    is_nearest = step != matched_step and (is_between == in_tie).all()
    # A model that has memorized its rows ties them too, but would not tie new ones.
    is_real = weights[in_fold_tie].sum() >= _LEAST_SHARE_OF_TIE * weights[in_tie].sum()
    if is_nearest and is_real and in_fold_tie.sum() >= _LEAST_TIED_ROWS:
        cutoff = matched
    # Sets that miss too many of the model's own training rows would miss too many new ones.
    return min(cutoff, _score_reaching(final[is_true], weights[is_true], covered))


def _score_reaching(scores: np.ndarray, weights: np.ndarray, total: float) -> int:
    """The largest score such that the scores from it upward have at least this `total` weight."""
    order = np.argsort(-scores)
    position = np.searchsorted(np.cumsum(weights[order]), total * (1 - _ROUNDING))
    return int(scores[order[min(int(position), len(order) - 1)]])

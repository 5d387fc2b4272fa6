"""Class scores: as probabilities or as logs, for rows as they are or with each feature hidden in turn."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bnens._basics.kernel import kernel
from bnens._basics.labels import most_probable
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells, hide
from bnens._core.families.draws import safe_log
from bnens.exceptions import ImpossibleRowWarning

# A probability below this is about to underflow, so its logarithm cannot be trusted.
_LEAST_EXACT = 1e-290

Compute = Callable[[], np.ndarray]
Transform = Callable[[np.ndarray], np.ndarray]
# Logs that are further apart than this give probabilities that are not tied, however many classes there are.
_NEARLY_TIED = 1e-3


class Scores:
    """What a classifier says of some rows. Every array is (..., n_classes), and must not be changed in place.

    A mean is fastest in probabilities, while products and tiny values need logs. So both forms are on offer, and each
    is computed only when it is first asked for.
    """

    def __init__(self, probabilities: Compute, logs: Compute) -> None:
        self._compute_probabilities, self._compute_logs = probabilities, logs
        # Not `cached_property`, whose lock in Python 3.11 would let only one thread score at a time.
        self._probabilities: np.ndarray | None = None
        self._logs: np.ndarray | None = None

    @classmethod
    def of_logs(cls, logs: np.ndarray, prior: np.ndarray | None = None) -> "Scores":
        """A row that is impossible in every class gets the `prior` (n_classes,) for its probabilities."""
        return cls(lambda: normalize(logs, _ones(logs.shape[-1]) if prior is None else prior), lambda: logs)

    @classmethod
    def of_probabilities(cls, probabilities: np.ndarray, exact_logs: Compute | None = None) -> "Scores":
        """`exact_logs` is the slower way to the logs, which is taken if a probability has underflowed."""

        def logs() -> np.ndarray:
            if exact_logs is not None and (probabilities < _LEAST_EXACT).any():
                return exact_logs()
            return safe_log(probabilities)

        return cls(lambda: probabilities, logs)

    @property
    def probabilities(self) -> np.ndarray:
        if self._probabilities is None:
            self._probabilities = self._compute_probabilities()
        return self._probabilities

    @property
    def logs(self) -> np.ndarray:
        """The log probabilities, but for a term that a row's classes share. A network's are its log joint."""
        if self._logs is None:
            self._logs = self._compute_logs()
        return self._logs

    def possible_logs(self) -> np.ndarray:
        """As `logs`, but a row that is impossible in every class has the logs of its fallback."""
        is_zero = self.logs == -np.inf
        if not is_zero.any() or not (is_impossible := is_zero.all(axis=-1, keepdims=True)).any():
            return self.logs
        return np.where(is_impossible, safe_log(self.probabilities), self.logs)

    def log_probabilities(self) -> np.ndarray:
        logs = self.possible_logs()
        logs = logs - logs.max(axis=-1, keepdims=True)
        return logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True))

    def map(self, of_probabilities: Transform, of_logs: Transform) -> "Scores":
        """The result of one change, which is given for each form."""
        return Scores(lambda: of_probabilities(self.probabilities), lambda: of_logs(self.logs))

    def take(self, positions: np.ndarray) -> "Scores":
        """The scores at these positions of the first axis."""
        return self.map(lambda values: values[positions], lambda values: values[positions])


@cache
def _ones(size: int) -> np.ndarray:
    return np.ones(size)


def log_sum(logs: Iterable[np.ndarray]) -> np.ndarray:
    """log(exp(a) + exp(b) + ...), with one of the arrays in memory at a time. Every sum of joints is this."""
    parts = iter(logs)
    total = next(parts).copy()
    for part in parts:
        np.logaddexp(total, part, out=total)
    return total


def normalize(logs: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """The probabilities of log scores (..., n_classes). A row that is impossible in every class gets `fallback`."""
    by_row, probabilities = np.ascontiguousarray(logs).reshape(-1, len(fallback)), np.empty(logs.shape)
    if _softmax(by_row, np.ascontiguousarray(fallback), probabilities.reshape(by_row.shape)):
        warnings.warn(
            "Some rows have probability zero in every class under this model, so nothing follows from them, and they "
            "get the class prior. Check their values: `bnens.queries.log_density` gives them minus infinity.",
            ImpossibleRowWarning,
            stacklevel=2,
        )
    return probabilities


def most_probable_of_logs(logs: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """`most_probable` of what `normalize` gives. Only the rows that may be tied or impossible are normalized."""
    best = np.empty(len(logs), dtype=np.intp)
    _find_clear_winners(np.ascontiguousarray(logs), best)
    if (doubtful := np.flatnonzero(best < 0)).size:
        best[doubtful] = most_probable(normalize(logs[doubtful], fallback))
    return best


@kernel
def _find_clear_winners(logs: np.ndarray, out: np.ndarray) -> None:
    """out[row] = argmax(logs[row]), or -1 if the runner-up is nearly as high, or nothing is possible."""
    for row in range(len(logs)):
        best, highest, second = 0, logs[row, 0], -np.inf
        for k in range(1, logs.shape[1]):
            value = logs[row, k]
            best = k if value > highest else best
            highest, second = max(highest, value), max(second, min(highest, value))
        out[row] = best if highest - second > _NEARLY_TIED else -1


@kernel
def _softmax(logs: np.ndarray, fallback: np.ndarray, out: np.ndarray) -> int:
    """out[row] = exp(logs[row]) / sum(exp(logs[row])). Returns the number of rows that took the fallback."""
    width, n_impossible = logs.shape[1], 0
    for row in range(len(logs)):
        # Subtracting the largest keeps the exponentials from overflowing, and cancels in the ratio.
        largest, total = -np.inf, 0.0
        for k in range(width):
            largest = max(largest, logs[row, k])
        n_impossible += largest == -np.inf
        for k in range(width):
            out[row, k] = np.exp(logs[row, k] - largest) if largest > -np.inf else fallback[k]
            total += out[row, k]
        for k in range(width):
            out[row, k] /= total
    return n_impossible


# With each feature hidden in turn


class WithoutEach(NamedTuple):
    """`scores` are (len(features) + 1, n_rows, n_classes): with each of `features` hidden, and last with none.

    Hiding any other feature changes nothing.
    """

    features: tuple[str, ...]
    scores: Scores

    def logs(self) -> tuple[np.ndarray, np.ndarray]:
        """The log scores with nothing hidden, and those with each feature hidden."""
        logs = self.scores.possible_logs()
        return logs[-1], logs[:-1]

    def over(self, features: Sequence[str]) -> Scores:
        """The scores for a longer list of features."""
        if tuple(features) == self.features:
            return self.scores
        own = {name: position for position, name in enumerate(self.features)}
        return self.scores.take(np.array([*(own.get(name, -1) for name in features), -1]))


def hide_in_turn(
    answer: Callable[[Encoded], np.ndarray], schema: Schema, encoded: Encoded, features: Sequence[str]
) -> np.ndarray:
    """The plain way to the array of a `WithoutEach`, which asks for an `answer` to all the rows for each feature."""
    known = answer(encoded)
    answers = np.empty((len(features) + 1, *known.shape))
    answers[-1] = known
    rows = hide(schema, encoded, [])  # one copy serves every feature
    for position, name in enumerate(features):
        if encoded.raw is not None or schema[name].block == "bags":  # neither can be changed in place
            answers[position] = answer(hide(schema, encoded, [name]))
            continue
        values = feature_cells(schema, rows, name)
        values[:] = schema[name].unobserved_value
        answers[position] = answer(rows)
        values[:] = feature_cells(schema, encoded, name)
    return answers


def answer_again(
    answer: Callable[[Encoded], np.ndarray],
    schema: Schema,
    encoded: Encoded,
    features: Sequence[str],
    answers: np.ndarray,
    is_doubtful: np.ndarray,
) -> None:
    """Mend a shortcut to `hide_in_turn`: answer again in the plain way wherever `answers` are flagged as doubtful."""
    if not is_doubtful.any():
        return
    for position, flags in enumerate(is_doubtful):
        rows = np.unique(np.flatnonzero(flags) // flags.shape[1])
        if len(rows):
            answers[position, rows] = answer(hide(schema, encoded.take(rows), features[position : position + 1]))

"""The log probability of rows' words given their class."""

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Scope
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells
from bnens._core.families.parameters import Parameters
from bnens._core.families.words.posterior import log_rates

_MANY_CLASSES = 8


class WordsDensity:
    """A row with no words adds nothing, as if it were missing."""

    has_parents = False

    def __init__(self, schema: Schema, parameters: Parameters, features: Scope) -> None:
        self._schema, self._predictives = schema, parameters.predictives
        # (n_words, width), so that the logs of a word are neighbors in memory.
        self._logs = {name: np.ascontiguousarray(log_rates(parameters.densities[name].rates).T) for name in features}

    def add(self, encoded: Encoded, scores: np.ndarray) -> None:
        for name in self._logs:
            self._add(encoded, name, scores)

    def change(self, encoded: Encoded, name: str, width: int) -> np.ndarray:
        own = np.zeros((len(encoded), width))
        self._add(encoded, name, own)
        return -own

    def _add(self, encoded: Encoded, name: str, scores: np.ndarray) -> None:
        bag = feature_cells(self._schema, encoded, name)
        if name in self._predictives:
            scores += self._predictives[name].log_predictive(bag)
        else:
            _add_product(bag.indptr, bag.indices, bag.data, self._logs[name], scores)


@kernel
def _add_product(
    starts: np.ndarray, words: np.ndarray, times: np.ndarray, logs: np.ndarray, scores: np.ndarray
) -> None:
    """scores += bag @ logs, for a CSR matrix, whose counts may be of any type. Unsigned indices need no wrapping."""
    width = logs.shape[1]
    for row in range(len(scores)):
        entries = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        if width < _MANY_CLASSES:  # a sum stays in a register
            for k in range(width):
                total = 0.0
                for entry in entries:
                    total += times[entry] * logs[np.uint64(words[entry]), k]
                scores[row, k] += total
        else:  # the loop over the classes is vectorized
            for entry in entries:
                word, count = np.uint64(words[entry]), times[entry]
                for k in range(width):
                    scores[row, k] += count * logs[word, k]

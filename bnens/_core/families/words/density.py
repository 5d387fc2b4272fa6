"""The log probability of rows' words given their class."""

import numpy as np

from bnens._core.counts.counts import Scope
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells
from bnens._core.families.parameters import Parameters
from bnens._core.families.words.posterior import log_rates


class WordsDensity:
    """One product of a sparse matrix for each feature. A row with no words adds nothing, as if it were missing."""

    has_parents = False

    def __init__(self, schema: Schema, parameters: Parameters, features: Scope) -> None:
        self._schema, self._predictives = schema, parameters.predictives
        # (n_words, width), so that the logs of a word are neighbors in memory.
        self._logs = {name: np.ascontiguousarray(log_rates(parameters.densities[name].rates).T) for name in features}

    def add(self, encoded: Encoded, scores: np.ndarray) -> None:
        for name in self._logs:
            scores += self._of(encoded, name)

    def change(self, encoded: Encoded, name: str, width: int) -> np.ndarray:
        return -self._of(encoded, name)

    def _of(self, encoded: Encoded, name: str) -> np.ndarray:
        bag = feature_cells(self._schema, encoded, name)
        return self._predictives[name].log_predictive(bag) if name in self._predictives else bag @ self._logs[name]

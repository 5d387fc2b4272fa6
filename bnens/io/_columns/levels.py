"""Matching the values of a new table to the levels that a model knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnens._basics.labels import Label, factorize, plain
from bnens.io._columns.cells import Cells, categories_of
from bnens.io._columns.rules import as_stored, meaning
from bnens.io._columns.words import merging_notice
from bnens.io._notices import notify
from bnens.io._options import Options
from bnens.io._sources.source import Chunk, is_string
from bnens.io._vocabulary import MISSING, MISSING_OR_LEVEL


@dataclass(frozen=True)
class AsLevels:
    """The rule that gives a model's levels, however they are spelled. A value that is none of them stays as it is.

    With `as_categories`, a column of text comes as a Categorical, and not as objects.
    """

    levels: tuple[Label, ...]
    as_categories: bool = False

    def __call__(self, chunk: Chunk, name: str, options: Options) -> Any:
        if is_string(chunk.stored[name].type):
            cells = Cells(chunk, name, options)
            levels = self._look_up(cells.values.to_pylist(), name, options)
            if self.as_categories:
                return categories_of(levels.tolist(), cells.codes)
            return levels.take(cells.codes)
        return self.match(as_stored(chunk, name, options), name, options)

    def match(self, values: Any, name: str, options: Options) -> Any:
        """The same for a column that is already a NumPy or pandas array."""
        if values.dtype.kind in "iuf" and not self._has_words:
            return values
        codes, distinct = factorize(values)
        return self._look_up([plain(value) for value in distinct], name, options)[codes]

    def _look_up(self, distinct: Sequence[Label], name: str, options: Options) -> np.ndarray:
        """The level of each value, and then None, which the code -1 of a missing cell picks."""
        levels = [self._level(value, options) for value in distinct]
        pairs = zip(distinct, levels, strict=True)
        merged = {str(value): str(level) for value, level in pairs if _differ_as_words(value, level)}
        if merged and options.case is None:
            notify([merging_notice(name, merged)])
        return np.array([*levels, None], object)

    def _level(self, value: Label, options: Options) -> Label | None:
        if value in options.missing:
            return None
        if (type(value), value) in self._exact:
            return value
        if value in MISSING:
            return None
        candidates = self._by_meaning.get(meaning(value), [])
        if options.case == "keep":
            candidates = [level for level in candidates if not _differ_as_words(value, level)]
        if len(candidates) == 1:
            return candidates[0]
        if value == "NA" or (not self._has_words and meaning(value) in MISSING_OR_LEVEL):
            return None
        return value

    @cached_property
    def _has_words(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    @cached_property
    def _exact(self) -> set[tuple[type, Label]]:
        return {(type(level), level) for level in self.levels}

    @cached_property
    def _by_meaning(self) -> dict[Label, list[Label]]:
        groups: dict[Label, list[Label]] = {}
        for level in self.levels:
            groups.setdefault(meaning(level), []).append(level)
        return groups


def _differ_as_words(value: Label, level: Label | None) -> bool:
    """Whether a value and its level are differently spelled words, as MW and mW, and not 1 and 1.0 or True and TRUE."""
    if not isinstance(value, str) or not isinstance(level, str) or value.strip() == level.strip():
        return False
    shared = meaning(value)
    return isinstance(shared, str) and shared not in ("true", "false")

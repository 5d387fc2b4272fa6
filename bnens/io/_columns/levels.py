"""Matching the values of a new table to the levels that a model knows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnens._basics.labels import Label, factorize, plain
from bnens.io._columns.cells import Cells, categories_of
from bnens.io._columns.rules import as_stored, as_written, mask_missing, meaning
from bnens.io._columns.words import merging_notice
from bnens.io._notices import notify
from bnens.io._options import Options
from bnens.io._sources.source import Chunk, is_string, unambiguous_number
from bnens.io._vocabulary import MISSING, MISSING_OR_LEVEL, normalized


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
        if self._has_words:  # a time of day that is a level is not seconds
            return self.match(mask_missing(as_written(chunk, name, options), options.missing), name, options)
        return self.match(as_stored(chunk, name, options), name, options)

    def match(self, values: Any, name: str, options: Options) -> Any:
        """The same for a column that is already a NumPy or pandas array."""
        if values.dtype.kind in "iuf" and not self._has_words:
            return values
        codes, distinct = factorize(values)
        if values.dtype == np.float32:  # as a double, its 0.1 would be 0.10000000149
            distinct = [float(str(np.float32(value))) for value in distinct]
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
        if isinstance(value, str) and self._are_text:
            candidates = [level for level in candidates if _spelling(level) == _spelling(value)]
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
    def _are_text(self) -> bool:
        """Beside a level like 3.0rc, the level 2.5 is no number that 2.50 could be another way to write."""
        return any(isinstance(meaning(level), str) for level in self.levels)

    @cached_property
    def _exact(self) -> set[tuple[type, Label]]:
        return {(type(level), level) for level in self.levels}

    @cached_property
    def _by_meaning(self) -> dict[Label, list[Label]]:
        groups: dict[Label, list[Label]] = {}
        for level in self.levels:
            groups.setdefault(meaning(level), []).append(level)
        return groups


def _spelling(value: Label) -> str:
    """A level as text, without the zero that pandas adds to a whole number, or our reader to a workbook's 1.234."""
    text = normalized(str(value))
    return text.removesuffix(".0") if re.fullmatch(r"-?\d+\.0", text) else unambiguous_number(text)


def _differ_as_words(value: Label, level: Label | None) -> bool:
    """Whether a value and its level are differently spelled words, as MW and mW, and not 1 and 1.0 or True and TRUE."""
    if not isinstance(value, str) or not isinstance(level, str) or value.strip() == level.strip():
        return False
    shared = meaning(value)
    return isinstance(shared, str) and shared not in ("true", "false")

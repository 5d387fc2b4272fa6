"""The node through which the boosted forest reads text.

A text column acts in two ways. Each of its words adds log potentials, times the word's value in the row::

    value = (1 + log(count)) * rarity of the word, and then each row's values are scaled to length one

And the other nodes, which read only codes, get a discrete *stand-in* under the column's name. It says which class the
words favor and how strongly, so that a boosted table can cross the text with other columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bnens._basics.caching import cached_property
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded, code_type
from bnens._core.data.schema import Schema, feature_cells, hide, position_of, word_features
from bnens._core.learners.boosting.loss import score_width, to_logs
from bnens._core.networks.scores import Scores, WithoutEach
from bnens._core.nodes.node import Wrapper, require
from bnens._core.nodes.scoring import Scoring

# Of two classes, the stand-in cuts the words' log odds here.
_CUTS = (-4.0, -3.0, -2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0)
# Of more, the words favor a class strongly if its score leads the next by this much.
_STRONG_LEAD = 1.0


def word_values(bag: sparse.csr_array, rarities: np.ndarray) -> sparse.csr_array:
    """(n_rows, n_words), with its entries in the places of the bag's."""
    values = np.log(bag.data, dtype=np.float32) + 1
    values *= rarities.astype(np.float32)[bag.indices]
    sizes = np.diff(bag.indptr)
    lengths = np.sqrt(np.add.reduceat(values**2, bag.indptr[:-1][sizes > 0]))
    values /= lengths.repeat(sizes[sizes > 0])
    return sparse.csr_array((values, bag.indices, bag.indptr), bag.shape)


def word_design(bag: sparse.csr_array, rarities: np.ndarray) -> sparse.csr_array:
    """(n_rows, n_words + 2): the words' values, and then whether the row has some words, or none."""
    # Each row gets one more entry at its end. scipy's hstack would hold several copies of a large bag.
    ends, is_blank = bag.indptr[1:], np.diff(bag.indptr) == 0
    values = np.insert(word_values(bag, rarities).data, ends, 1.0)
    columns = np.insert(bag.indices, ends, bag.shape[1] + is_blank)
    starts = bag.indptr + np.arange(len(bag.indptr), dtype=bag.indptr.dtype)
    return sparse.csr_array((values, columns, starts), (bag.shape[0], bag.shape[1] + 2))


@dataclass(frozen=True, eq=False)
class WordTable:
    """What the words of one column add to the scores.

    Attributes
    ----------
    rarities : (n_words,), positive
    steps : (n_words + 2, width), for each column of `word_design`
    first_steps : the same before any rows outside the sample refined them. The stand-in keeps to these, with which
        its tables were learned
    """

    feature: str
    rarities: np.ndarray
    steps: np.ndarray
    first_steps: np.ndarray | None = None

    def design(self, schema: Schema, encoded: Encoded) -> sparse.csr_array:
        return word_design(feature_cells(schema, encoded, self.feature), self.rarities)


def with_stand_ins(schema: Schema) -> Schema:
    """The schema with a stand-in for each text column. Its missing state is for a row with no known word."""

    def stand_in(name: str) -> Column:
        if len(schema.classes) == 2:
            # Set aside, so that a network on its own does not take a table's messages for numbers.
            return Column(name, "binned", cuts=_CUTS, missing_level=True, is_set_aside=True)
        levels = tuple(f"words {how} for {label!r}" for label in schema.classes for how in ("weakly", "strongly"))
        return Column(name, "categorical", levels, missing_level=True)

    if not word_features(schema):
        return schema
    return replace(schema, columns=tuple(stand_in(own.name) if own.kind == "words" else own for own in schema.columns))


def stand_in_codes(column: Column, bag: sparse.csr_array, scores: np.ndarray) -> np.ndarray:
    """(n_rows,), from the `scores` (n_rows, width) that the rows' words add."""
    if scores.shape[1] == 1:
        codes = np.searchsorted(column.cuts, scores[:, 0])
    else:
        second, best = np.partition(scores, -2, axis=1)[:, -2:].T
        codes = 2 * scores.argmax(axis=1) + (best - second > _STRONG_LEAD)
    return np.where(np.diff(bag.indptr) == 0, column.n_states - 1, codes)


def blank_stand_ins(outer: Schema, inner: Schema, encoded: Encoded) -> Encoded:
    """Rows of `outer` as `inner` reads them, with every stand-in in its missing state."""
    codes = np.empty((len(inner.columns), len(encoded)), code_type(inner.columns))
    is_text = np.array([column.kind == "words" for column in outer.columns])
    codes[~is_text] = encoded.codes
    for position in np.flatnonzero(is_text):
        codes[position] = inner.columns[position].n_states - 1
    return Encoded(codes, encoded.values)


@dataclass(frozen=True, eq=False)
class Worded(Wrapper):
    """The child's log potentials, plus those of the words. The child's schema is `outer` with stand-ins.

    A text column that did not help has none of the `tables`.
    """

    outer: Schema
    tables: tuple[WordTable, ...]

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.outer

    def read(self, encoded: Encoded) -> tuple[Encoded, np.ndarray]:
        """The rows as the child reads them, and the words' log potentials (n_rows, n_classes)."""
        inner = self.child.schema
        rows, total = blank_stand_ins(self.outer, inner, encoded), np.zeros((len(encoded), len(inner.classes)))
        for table in self.tables:
            design, bag = table.design(self.outer, encoded), feature_cells(self.outer, encoded, table.feature)
            scores = design @ table.steps
            total += to_logs(scores)
            first = scores if table.first_steps is None else design @ table.first_steps
            rows.codes[position_of(inner, table.feature)] = stand_in_codes(inner[table.feature], bag, first)
        return rows, total

    def scores(self, scoring: Scoring) -> Scores:
        rows, logs = self.read(scoring.encoded)
        return Scores.of_logs(self.child.scores(scoring.recoded(lambda _: rows)).logs + logs)

    def without_each(self, encoded: Encoded) -> WithoutEach:
        rows, of_words = self.read(encoded)
        features = tuple(dict.fromkeys([*self.used_features, *self.child.used_features]))
        logs = self.child.without_each(rows).over(features).logs + of_words
        logs = logs[[*range(len(self.used_features)), -1]]
        for table in self.tables:
            hidden = hide(self.outer, encoded, [table.feature])
            logs[self.used_features.index(table.feature)] = self.scores(Scoring(hidden)).logs
        return WithoutEach(self.used_features, Scores.of_logs(logs))

    def staged_scores(self, encoded: Encoded) -> Iterator[Scores]:
        rows, logs = self.read(encoded)
        return (Scores.of_logs(scores.logs + logs) for scores in self.child.staged_scores(rows))

    def word_logs(self, feature: str, bag: sparse.csr_array) -> np.ndarray:
        for table in self.tables:
            if table.feature == feature:
                return word_values(bag, table.rarities).data[:, None] * to_logs(table.steps)[bag.indices]
        return np.zeros((len(bag.data), len(self.outer.classes)))

    @cached_property
    def width_without_each(self) -> int:
        return self.child.width_without_each + len(self.tables) * self.width

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        used = {*self.child.used_features} - {*word_features(self.outer)} | {table.feature for table in self.tables}
        return tuple(name for name in self.outer.features if name in used)

    def log_tables(self) -> None:
        return None

    def joint(self) -> None:
        return None

    def check_fields(self) -> None:
        require(self.child.schema == with_stand_ins(self.outer), "its stand-ins for text are malformed")
        require(all(column.is_discrete for column in self.child.schema.columns), "it has a Gaussian feature")
        for table in self.tables:
            require(table.feature in word_features(self.outer), "it has words for a column that is no text")
            n_words = len(self.outer[table.feature].vocabulary)
            shapes = {own.shape for own in (table.steps, table.first_steps) if own is not None}
            fits = shapes == {(n_words + 2, score_width(len(self.outer.classes)))}
            require(
                fits and table.rarities.shape == (n_words,) and (table.rarities > 0).all(), "its words are malformed"
            )


def with_steps(tables: Sequence[WordTable], steps: Iterator[np.ndarray]) -> tuple[WordTable, ...]:
    """Tables fresh from the sample, each with the next of these refined `steps`."""
    return tuple(replace(table, steps=next(steps), first_steps=table.steps) for table in tables)

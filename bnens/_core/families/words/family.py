"""The family of bags of words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import pandas as pd
from scipy import sparse, stats

from bnens._basics.entropy import table_interaction
from bnens._core.counts.counts import Counts, Key, Scope, stored_summaries, with_missing_slots
from bnens._core.data.encoding import Batch
from bnens._core.data.schema import Schema, feature_cells
from bnens._core.data.sparse import canonical
from bnens._core.families.categorical.priors import concentration, general_prior, own_tables
from bnens._core.families.family import DensityFamily
from bnens._core.families.parameters import Parameters
from bnens._core.families.words.density import WordsDensity
from bnens._core.families.words.posterior import WordRates, WordsPosterior
from bnens._core.families.words.pymc_form import WordsForm
from bnens._core.families.words.statistics import WordCounts
from bnens._core.graphs.structure import Structure

if TYPE_CHECKING:
    from bnens._core.families.priors import Prior

# `check` simulates about so many words for each table.
_CHECKED_WORDS = 20_000


class Words(DensityFamily):
    """Each word of a row is drawn from its class's distribution over the vocabulary, as in multinomial naive Bayes.

    The number of words is taken as given, so it says nothing of the class, and no row can be drawn from nothing.
    """

    name = "bag-of-words"
    remedy = "To have none, fit with `text_features=[]`, and without `numeric='counts'`."
    conditional_type = WordRates
    has_single_values = False
    takes_pseudo_counts = True

    # Statistics

    def summarize(self, schema: Schema, key: Key, batch: Batch) -> WordCounts:
        if len(key) > 1:
            self._refuse("count them together with other features")
        bag = feature_cells(schema, batch.encoded, key[0])
        return WordCounts.of(bag, batch.labels, batch.weights, len(schema.classes))

    def summary_shapes(self, schema: Schema, key: Key) -> list[tuple[int, ...]]:
        return [(len(schema.classes),), (len(schema.classes), len(schema[key[0]].vocabulary))]

    def summary_of(self, arrays: Iterable[np.ndarray]) -> WordCounts:
        return WordCounts(*arrays)

    def n_rows(self, counts: Counts, features: Scope) -> float:
        return float(_seen(counts, features[0]).weight.sum())

    def relevance(self, counts: Counts, feature: str) -> float:
        """An estimate, as the counts do not say which words go together.

        Each word of a row of average length removes the same share of the class's remaining entropy as the first does.
        """
        seen = _seen(counts, feature)
        if np.count_nonzero(totals := seen.counts.sum(axis=1)) < 2:
            return 0.0
        share = np.clip(table_interaction(seen.counts) / stats.entropy(totals), 0, 1)
        return float(stats.entropy(seen.weight) * (1 - (1 - share) ** (totals.sum() / seen.weight.sum())))

    # Parameters

    def posterior(self, counts: Counts, prior: Prior, structure: Structure, feature: str) -> WordsPosterior:
        """The words have the pseudo-counts that a table with a state for each would have."""
        seen = _seen(counts, feature)
        if feature in structure.classless:
            seen = WordCounts(seen.weight.sum(keepdims=True), seen.counts.sum(axis=0, keepdims=True))
        own: Any = own_tables(prior).get(feature, general_prior(prior))
        alpha = concentration(own, with_missing_slots(seen.counts), seen.counts.shape, feature)
        return WordsPosterior(counts.schema, feature, seen, alpha)

    def n_parameters(self, schema: Schema, scope: Scope, *, only_free: bool = False) -> int:
        return len(schema[scope[-1]].vocabulary) - only_free

    def headers(self, schema: Schema, scope: Scope) -> pd.Index:
        return pd.Index(list(schema[scope[-1]].vocabulary), name=scope[-1])

    def fault(self, name: str, conditional: WordRates) -> str | None:
        if (conditional.rates < 0).any() or not np.allclose(conditional.rates.sum(axis=-1), 1, atol=1e-4):
            return f"the rates of {name!r} are not probabilities that sum to 1 over its words"
        return None

    def density(self, schema: Schema, structure: Structure, parameters: Parameters, features: Scope) -> WordsDensity:
        return WordsDensity(schema, parameters, features)

    def draw_values(
        self,
        schema: Schema,
        scope: Scope,
        conditional: WordRates,
        labels: np.ndarray,
        values: Mapping[str, np.ndarray],
        random: np.random.Generator,
    ) -> np.ndarray:
        self._refuse("simulate them")

    # Posteriors and checks

    pymc_form = WordsForm
    own_checks: ClassVar[tuple[str, ...]] = ("repeats",)

    def discrepancies(
        self, cells: sparse.csr_array, labels: np.ndarray, draws: Iterable[WordRates], random: np.random.Generator
    ) -> np.ndarray:
        """The share of words that their row has had already. Real text repeats more than independent draws do.

        Each simulated row is as long as its real one. A row of fractions has no words to repeat, and is left out.
        """
        cells = canonical(cells.astype(np.float64))
        fractions = (cells != cells.floor()).sum(axis=1)
        lengths = np.where(fractions > 0, 0, cells.sum(axis=1)).astype(np.int64)
        rows = random.permutation(np.flatnonzero((lengths > 0) & (lengths <= _CHECKED_WORDS)))
        rows = rows[np.cumsum(lengths[rows]) <= _CHECKED_WORDS]
        row_of_word = np.repeat(rows, lengths[rows])
        n_distinct = [cells[rows].count_nonzero()]
        for (rates,) in draws:
            # With the classes' distributions end to end, class k has the stretch from k to k + 1.
            spots = labels[row_of_word] % len(rates) + random.random(len(row_of_word))
            words = np.searchsorted(rates.cumsum(), spots)
            n_distinct.append(len(pd.unique(row_of_word * (rates.size + 1) + words)))
        return (len(row_of_word) - np.array(n_distinct)[:, None]) / max(1, len(row_of_word))

    def advice(self, schema: Schema, features: Scope, has_arc: bool) -> str:
        return "its words are not independent draws, so the probabilities are too extreme: calibrate them"


def _seen(counts: Counts, feature: str) -> WordCounts:
    return cast(WordCounts, stored_summaries(counts)[feature,])

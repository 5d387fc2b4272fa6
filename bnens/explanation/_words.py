"""Dividing a text column's weight of evidence among its words, and naming the words that mattered.

Nothing here depends on how the column's weight was found.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bnens._core.data.columns import Column
from bnens._core.data.schema import Schema
from bnens._core.data.table import Table
from bnens._core.data.words import STEM_SIZES, is_stem, stem_of
from bnens._core.nodes.node import Node

_MOST_NAMED = 3
# A word is named only if it adds this part of what the row's strongest word does.
_LEAST_PART = 0.25


def bag_of(schema: Schema, table: Table, name: str) -> sparse.csr_array:
    """The counts (n_rows, n_words) of a text column's words."""
    return schema[name].bag_of(table.select([name]).columns[0][:])


def word_terms(node: Node, name: str, bag: sparse.csr_array, classes: Any) -> np.ndarray:
    """For each entry of `bag`, what that word adds to the log odds of its row's class against the others' mean.

    `classes` is (n_rows,), or one class for all the rows. A word's term includes those of its stems.
    """
    if name not in node.used_features:
        return np.zeros(len(bag.data))
    logs = node.word_logs(name, bag)
    own = logs[np.arange(len(logs)), np.broadcast_to(classes, bag.shape[:1]).repeat(np.diff(bag.indptr))]
    terms = own - (logs.sum(axis=1) - own) / max(logs.shape[1] - 1, 1)
    return terms if node.schema[name].is_matrix else _with_stems_in_words(node.schema[name].vocabulary, bag, terms)


def _with_stems_in_words(vocabulary: Sequence[str], bag: sparse.csr_array, terms: np.ndarray) -> np.ndarray:
    """Each stem's term goes to the row's words that have it, in equal parts. A stem of unknown words keeps its own."""
    present, of_entry = np.unique(bag.indices, return_inverse=True)
    words = pd.Index([vocabulary[at] for at in present], dtype=object)
    firsts = np.arange(bag.shape[0]).repeat(np.diff(bag.indptr)) * len(words)
    entries = pd.Index(firsts + of_entry)
    for size in STEM_SIZES:  # from the shortest, whose term may pass through a longer stem
        stems = words.get_indexer(pd.Index([stem_of(word, size) for word in words], dtype=object))[of_entry]
        heirs = np.flatnonzero((stems >= 0) & (stems != of_entry))
        sources = entries.get_indexer(firsts[heirs] + stems[heirs])
        terms[heirs] += terms[sources] / np.bincount(sources)[sources]
        terms[sources] = 0.0
    return terms


def without_stems(column: Column, positions: np.ndarray) -> np.ndarray:
    """Those of these positions in the vocabulary that have a word or a pair."""
    return positions if column.is_matrix else positions[[not is_stem(column.vocabulary[at]) for at in positions]]


def word_shares(bag: sparse.csr_array, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each entry of `bag`, its share of its row's weight in `weights` (n_rows,). A row's shares sum to that.

    A word gets its own term. What the terms leave unexplained goes to them in proportion to their sizes.
    """
    rows = np.arange(bag.shape[0]).repeat(np.diff(bag.indptr))
    sizes = np.abs(terms) + 1e-12
    left = weights - np.bincount(rows, terms, len(weights))
    return terms + left[rows] * sizes / np.bincount(rows, sizes, len(weights))[rows]


def word_phrases(node: Node, table: Table, name: str, classes: Any, weights: np.ndarray) -> list[str]:
    """For each row, such as 'has "crash", "refund"': the words that do most in the direction of its weight."""
    bag, vocabulary = bag_of(node.schema, table, name), node.schema[name].vocabulary
    pulls = word_terms(node, name, bag, classes) * np.sign(weights).repeat(np.diff(bag.indptr))
    phrases = []
    for start, stop in pairwise(bag.indptr.tolist()):
        own = pulls[start:stop]
        strong = np.flatnonzero(own > max(_LEAST_PART * own.max(initial=0.0), 0.0))
        words = _without_overlaps([vocabulary[at] for at in bag.indices[start + strong[np.argsort(-own[strong])]]])
        nothing = "no known word" if start == stop else "no word that stands out"
        phrases.append("has " + (", ".join(f'"{word}"' for word in words) or nothing))
    return phrases


def _without_overlaps(ranked: list[str]) -> list[str]:
    """The first few that share no word with one before. A pair such as "not good" takes the place of its "not"."""
    named: list[str] = []
    for entry in ranked:
        shared = [at for at, own in enumerate(named) if set(own.split()) & set(entry.split())]
        if len(shared) == 1 and named[shared[0]] in entry.split():
            named[shared[0]] = entry
        elif not shared and len(named) < _MOST_NAMED:
            named.append(entry)
    return named

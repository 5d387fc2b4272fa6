"""Free text as bags of words: splitting it in any script, choosing a vocabulary, and counting.

Saved vocabularies rely on `words_of`, so a change to it changes what saved models predict.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from bnens._basics.labels import plain

FEWEST_ROWS = 5
MOST_WORDS = 50_000
# Text is split this much at a time, since its pieces take several times its own memory.
_BLOCK_BYTES = 2_000_000

# The scripts that put no spaces between words, as ranges of a regular expression.
HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KANA = "\u3041-\u3096\u30a1-\u30fa\u30fc"
SOUTHEAST_ASIAN = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"  # Thai, Lao, Burmese, Khmer
_UNSPACED = HAN + KANA + SOUTHEAST_ASIAN
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
# What writers put in or leave out at will: soft hyphens, joiners, direction marks, variation selectors, the vowel
# points of Hebrew and Arabic, Arabic's stretching stroke, and the dot that folding a Turkish capital I leaves.
_OPTIONAL = re.compile(
    "[\xad\u200c-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7"
    "\u0640\u064b-\u0652\u0670]|(?<=i)\u0307"
)
_ASCII_WORD = re.compile("[a-z0-9]+(?:'[a-z0-9]+)*|[!?$]")


# Splitting


def words_of(text: str) -> list[str]:
    """The words of a text, in lower case and in Unicode's compatibility form.

    A word is a run of letters, digits and combining marks, or one emoji, currency sign, "!" or "?". Where a script
    has no spaces, short runs of characters stand in for words: one and two in Chinese and Japanese, and two and three
    in Thai and its neighbors.
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    word, letter = _patterns()
    words = []
    for ideographs, syllables, other in word.findall(_OPTIONAL.sub("", folded).replace("\u2019", "'")):
        if ideographs:
            words += [*ideographs, *map("".join, pairwise(ideographs))]
        elif syllables:
            letters = letter.findall(syllables)
            runs = ["".join(letters[i : i + size]) for size in (2, 3) for i in range(len(letters) - size + 1)]
            words += runs or [syllables]
        else:
            words.append(other)
    return words


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Of a word or an unspaced run, and of one letter with its marks. The `re` module knows no Unicode categories."""
    ranges = dict.fromkeys(("Mn", "Mc", "So", "Sc"), "")
    for category, run in groupby(map(chr, range(0x80, 0x20000)), unicodedata.category):
        if category in ranges:
            characters = list(run)
            ranges[category] += f"{characters[0]}-{characters[-1]}"
    marks, symbols = ranges["Mn"] + ranges["Mc"], ranges["So"] + ranges["Sc"]
    part = rf"(?:[^\W_{_UNSPACED}]+[{marks}]*)+"
    flag = "[\U0001f1e6-\U0001f1ff]{2}"
    word = f"([{HAN}{KANA}]+)|([{SOUTHEAST_ASIAN}]+)|({part}(?:'{part})*|{flag}|[!?${symbols}])"
    return re.compile(word), re.compile(f".[{marks}]*")


class _Bag(NamedTuple):
    """The `counts` (n_rows, len(words)) of whichever words some rows have."""

    counts: sparse.csr_array
    words: list[str]


def _bags(values: Any, with_pairs: bool) -> Iterator[_Bag]:
    """A bag for each block of rows."""
    texts = _as_texts(values)
    blocks = np.cumsum(pc.binary_length(texts).to_numpy()) // _BLOCK_BYTES
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(blocks)) + 1), len(texts)]):
        yield _bag(texts[start:stop], with_pairs)


def _as_texts(values: Any) -> pa.Array:
    """Any column as Arrow strings, with the empty string for a missing value."""
    if isinstance(values, pd.Categorical):
        values = np.asarray(values, dtype=object)
    if isinstance(values, pd.arrays.ArrowStringArray):
        texts = pa.chunked_array(pa.array(values)).combine_chunks()
    else:  # Arrow refuses half of a surrogate pair, which a message that was cut short may end in
        cells = zip(values, pd.isna(values), strict=True)
        texts = pa.array(
            [b"" if is_missing else str(plain(cell)).encode(errors="ignore") for cell, is_missing in cells],
            pa.large_binary(),
        )
    return texts.cast(pa.large_string()).fill_null("")


def _bag(texts: pa.Array, with_pairs: bool) -> _Bag:
    # Arrow cuts at the spaces, so that Python sees each distinct piece once, and not each time that it occurs.
    pieces = pc.utf8_split_whitespace(texts)
    distinct = pieces.flatten().dictionary_encode()
    positions: dict[str, int] = {}
    of_piece = [
        [positions.setdefault(word, len(positions)) for word in words_of(piece)]
        for piece in distinct.dictionary.to_pylist()
    ]
    found = pa.array(of_piece, pa.list_(pa.int32())).take(distinct.indices)
    rows = pieces.value_parent_indices().take(found.value_parent_indices()).to_numpy()
    codes, words = found.flatten().to_numpy(), list(positions)
    if with_pairs:
        is_spaced = np.array([not _IS_UNSPACED.match(word) for word in words], dtype=bool)[codes]
        firsts = np.flatnonzero((rows[:-1] == rows[1:]) & is_spaced[:-1] & is_spaced[1:])
        of_pair, keys = pd.factorize(codes[firsts].astype(np.int64) * len(words) + codes[firsts + 1])
        rows, codes = np.append(rows, rows[firsts]), np.append(codes, of_pair + len(words))
        words += [f"{words[key // len(positions)]} {words[key % len(positions)]}" for key in keys.tolist()]
    places = rows.astype(np.int32), codes.astype(np.int32)
    return _Bag(sparse.csr_array((np.ones(len(codes)), places), shape=(len(texts), len(words))), words)


# Counting


class WordCounter:
    """Counts the words of a vocabulary. An entry with a space in it is a pair of adjacent words."""

    def __init__(self, vocabulary: tuple[str, ...]) -> None:
        self._positions = {word: position for position, word in enumerate(vocabulary)}
        self._has_pairs = any(" " in word for word in vocabulary)

    def __call__(self, values: Any) -> sparse.csr_array:
        """(n_rows, len(vocabulary)), of floats. The row of a missing text, or of one with no known word, is empty."""
        blocks = [_in_vocabulary(bag, self._positions) for bag in _bags(values, self._has_pairs)]
        return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")


def _in_vocabulary(bag: _Bag, positions: Mapping[str, int]) -> sparse.csr_array:
    columns = np.array([positions.get(word, -1) for word in bag.words], dtype=np.int32)
    known = bag.counts[:, np.flatnonzero(columns >= 0)]
    parts = known.data, columns[columns >= 0][known.indices], known.indptr
    return sparse.csr_array(parts, shape=(known.shape[0], len(positions))).sorted_indices()


def empty_bag(n_rows: int, n_words: int) -> sparse.csr_array:
    """Rows in which the text is unobserved."""
    return sparse.csr_array((n_rows, n_words))


def learn_vocabulary(values: Any, groups: np.ndarray | None = None, *, with_pairs: bool = False) -> tuple[str, ...]:
    """The words that `FEWEST_ROWS` of these rows have, sorted. Of more than `MOST_WORDS`, the commonest are kept.

    The caller gives each distinct row once. With `groups` (n_rows,), as many groups must have the word, or all of
    them if there are fewer.
    """
    bags = list(_with_arrow_words(values, with_pairs))
    distinct = pa.concat_arrays([words for _, words in bags]).dictionary_encode()
    n_words, ends = len(distinct.dictionary), np.cumsum([len(words) for _, words in bags])
    positions = np.split(distinct.indices.to_numpy(), ends[:-1])
    # An entry for each row and each word that it has.
    entries = np.concatenate([own[counts.indices] for own, (counts, _) in zip(positions, bags, strict=True)])
    n_rows = np.bincount(entries, minlength=n_words)
    is_kept = n_rows >= FEWEST_ROWS
    if groups is not None:
        codes, names = pd.factorize(groups)
        owners = codes.repeat(np.concatenate([np.diff(counts.indptr) for counts, _ in bags]))
        n_groups = np.bincount(pd.unique(owners * n_words + entries) % max(n_words, 1), minlength=n_words)
        is_kept &= n_groups >= min(FEWEST_ROWS, len(names))
    kept = np.flatnonzero(is_kept)
    ranked = sorted(zip((-n_rows[kept]).tolist(), distinct.dictionary.take(kept).to_pylist(), strict=True))
    return tuple(sorted(word for _, word in ranked[:MOST_WORDS]))


def _with_arrow_words(values: Any, with_pairs: bool) -> Iterator[tuple[sparse.csr_array, pa.Array]]:
    """`_bags` in a form that is small enough to hold them all."""
    for counts, words in _bags(values, with_pairs):
        yield counts.astype(bool), pa.array(words, pa.large_string())

"""Free text as bags of words: splitting it in any script, choosing a vocabulary, and counting.

A vocabulary may also have *pairs* of adjacent words, such as "not good", and *stems*, which are a word's first letters,
such as "crash-". Stems let the forms of a word count together, where each alone is too rare to be kept.

Saved vocabularies rely on `words_of` and `stem_of`, so a change to either changes what saved models predict.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import compress, groupby, pairwise, repeat
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from bnens._basics.labels import plain

FEWEST_ROWS = 5
MOST_WORDS = 50_000
STEM_SIZES = (3, 5)
# Text is split this much at a time, since its pieces take several times its own memory.
_BLOCK_BYTES = 2_000_000

# The scripts that put no spaces between words, as ranges of a regular expression.
HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KANA = "\u3041-\u3096\u30a1-\u30fa\u30fc"
SOUTHEAST_ASIAN = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"  # Thai, Lao, Burmese, Khmer
_UNSPACED = HAN + KANA + SOUTHEAST_ASIAN
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_HAS_NO_STEM = re.compile(rf"[\d {_UNSPACED}]")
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
            words += [*ideographs, *map(add, ideographs, ideographs[1:])]
        elif syllables:
            letters = letter.findall(syllables)
            runs = ["".join(letters[i : i + size]) for size in (2, 3) for i in range(len(letters) - size + 1)]
            words += runs or [syllables]
        else:
            words.append(other)
    return words


def stem_of(word: str, size: int) -> str | None:
    """Such as "cra-" of "crashes" and of "crash-". None for a shorter word, a pair, a number, or an unspaced script."""
    if len(word) - is_stem(word) < size or _HAS_NO_STEM.search(word):
        return None
    return word[:size] + "-"


def is_stem(entry: str) -> bool:
    return entry.endswith("-")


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


class _Block(NamedTuple):
    """Some texts, split. Each occurrence of a word, in the texts' order, has its row and its position in `words`."""

    n_rows: int
    rows: np.ndarray
    codes: np.ndarray
    words: list[str]

    def pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, the first code and the second of each two adjacent words. Unspaced scripts have their runs."""
        is_spaced = np.array([not _IS_UNSPACED.match(word) for word in self.words], dtype=bool)[self.codes]
        at = np.flatnonzero((self.rows[:-1] == self.rows[1:]) & is_spaced[:-1] & is_spaced[1:])
        return self.rows[at], self.codes[at], self.codes[at + 1]

    def stems(self) -> list[list[str | None]]:
        """For each of `STEM_SIZES`, the stem of each of the `words`."""
        # Most words of an unspaced script are too short, and a call for each would take most of a fit's time.
        return [[stem_of(word, size) if len(word) >= size else None for word in self.words] for size in STEM_SIZES]


def _blocks(values: Any) -> Iterator[_Block]:
    texts = _as_texts(values)
    blocks = np.cumsum(pc.binary_length(texts).to_numpy()) // _BLOCK_BYTES
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(blocks)) + 1), len(texts)]):
        yield _split(texts[start:stop])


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


def _split(texts: pa.Array) -> _Block:
    # Arrow cuts at the spaces, so that Python sees each distinct piece once, and not each time that it occurs.
    pieces = pc.utf8_split_whitespace(pc.ascii_lower(texts))
    distinct = pieces.flatten().dictionary_encode()
    of_piece = pa.array(map(words_of, distinct.dictionary.to_pylist()), pa.list_(pa.string()))
    words = of_piece.flatten().dictionary_encode()
    found = pa.ListArray.from_arrays(of_piece.offsets, words.indices).take(distinct.indices)
    rows = pieces.value_parent_indices().take(found.value_parent_indices()).to_numpy().astype(np.int32)
    return _Block(len(texts), rows, found.flatten().to_numpy(), words.dictionary.to_pylist())


# Counting


class WordCounter:
    """Counts the words, pairs and stems of a vocabulary."""

    def __init__(self, vocabulary: tuple[str, ...]) -> None:
        self._positions: dict[str | None, int] = {word: position for position, word in enumerate(vocabulary)}
        self._n_words, self._has_stems = len(vocabulary), any(map(is_stem, vocabulary))
        # A pair is looked up by the numbers of its halves, which is far quicker than by its text.
        pairs = [position for position, entry in enumerate(vocabulary) if " " in entry]
        codes, halves = pd.factorize(np.array([vocabulary[at].split(" ") for at in pairs], dtype=object).ravel())
        self._halves: dict[str | None, int] = {half: code for code, half in enumerate(halves)}
        keys = _pair_keys(codes[::2], codes[1::2])
        self._pair_keys, self._pair_positions = np.sort(keys), np.array(pairs, dtype=np.int32)[np.argsort(keys)]

    def __call__(self, values: Any) -> sparse.csr_array:
        """(n_rows, len(vocabulary)), of floats. The row of a missing text, or of one with no known word, is empty."""
        blocks = [self._count(block) for block in _blocks(values)]
        return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")

    def of_text(self, text: str) -> sparse.csr_array:
        """The same for one text, (1, len(vocabulary)), which is quicker in plain Python."""
        words = [word for piece in text.encode(errors="ignore").decode().split() for word in words_of(piece)]
        entries: list[str | None] = [*words]
        if self._has_stems:
            entries += [stem_of(word, size) for size in STEM_SIZES for word in words]
        if self._halves:
            entries += [" ".join(pair) for pair in pairwise(words) if not any(map(_IS_UNSPACED.match, pair))]
        counts = Counter(self._positions[entry] for entry in entries if entry in self._positions)
        known = sorted(counts)
        data = np.array([counts[position] for position in known], np.float32)
        parts = data, np.array(known, np.int32), np.array([0, len(known)], np.int32)
        return sparse.csr_array(parts, shape=(1, self._n_words))

    def _count(self, block: _Block) -> sparse.csr_array:
        forms: list[Sequence[str | None]] = [block.words, *(block.stems() if self._has_stems else ())]
        found = [(block.rows, _look_up(own, self._positions)[block.codes]) for own in forms]
        if self._halves:
            (rows, firsts, seconds), halves = block.pairs(), _look_up(block.words, self._halves)
            keys = _pair_keys(halves[firsts], halves[seconds])
            at = np.searchsorted(self._pair_keys[:-1], keys)
            found.append((rows, np.where(self._pair_keys[at] == keys, self._pair_positions[at], -1)))
        return _by_column(found, (block.n_rows, self._n_words)).tocsr()


def _look_up(words: Sequence[str | None], positions: Mapping[str | None, int]) -> np.ndarray:
    return np.fromiter(map(positions.get, words, repeat(-1)), np.int32, len(words))


def _pair_keys(firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """One integer for each two numbers. It is negative if either is -1."""
    return firsts.astype(np.int64) << 32 | seconds


def _by_column(found: Sequence[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int]) -> sparse.csc_array:
    """The counts of some arrays of rows and of columns, in which -1 is not counted."""
    rows, columns = (np.concatenate(own, dtype=np.int32) for own in zip(*found, strict=True))
    places = rows[columns >= 0], columns[columns >= 0]
    return sparse.csc_array((np.ones(len(places[0]), np.float32), places), shape=shape)


def empty_bag(n_rows: int, n_words: int) -> sparse.csr_array:
    """Rows in which the text is unobserved."""
    return sparse.csr_array((n_rows, n_words), dtype=np.float32)


# Choosing a vocabulary


def learn_vocabulary(
    values: Any, groups: np.ndarray | None = None, *, pairs_and_stems: bool = False
) -> tuple[str, ...]:
    """The words that `FEWEST_ROWS` of these rows have, sorted. Of more than `MOST_WORDS`, the commonest are kept.

    The caller gives each distinct row once. With `groups` (n_rows,), as many groups must have the word, or all of
    them if there are fewer.
    """
    tallies = [pa.table(_tally(block, pairs_and_stems)) for block in _blocks(values)]
    totals = pa.concat_tables(tallies).group_by("word", use_threads=False).aggregate([("rows", "sum")])
    common = totals.filter(pc.field("rows_sum") >= FEWEST_ROWS)
    ranked = common.sort_by([("rows_sum", "descending"), ("word", "ascending")])["word"].to_pylist()
    if groups is not None:
        codes, names = pd.factorize(groups)
        of_group = sparse.csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))))
        n_groups = np.bincount((of_group @ WordCounter(tuple(ranked))(values)).indices, minlength=len(ranked))
        ranked = list(compress(ranked, n_groups >= min(FEWEST_ROWS, len(names))))
    return tuple(sorted(ranked[:MOST_WORDS]))


def _tally(block: _Block, pairs_and_stems: bool) -> dict[str, Any]:
    """Each "word" of a block, with the number of its "rows"."""
    entries, found = [pa.array(block.words, pa.string())], [(block.rows, block.codes)]
    if pairs_and_stems:
        rows, firsts, seconds = block.pairs()
        codes, keys = pd.factorize(_pair_keys(firsts, seconds))
        halves = (entries[0].take(own) for own in np.divmod(keys, 1 << 32))
        entries.append(pc.binary_join_element_wise(*halves, " "))
        found.append((rows, codes))
        for own in block.stems():
            codes, stems = pd.factorize(np.array(own, dtype=object))
            entries.append(pa.array(stems, pa.string()))
            found.append((block.rows, codes[block.codes]))
    n_rows = [
        np.diff(_by_column([own], (block.n_rows, len(words))).indptr) for own, words in zip(found, entries, strict=True)
    ]
    return {"word": pa.concat_arrays(entries), "rows": np.concatenate(n_rows, dtype=np.int32)}

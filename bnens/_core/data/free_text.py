"""Telling free text from the other columns of strings: categories, identifiers, and people's names and addresses.

A column is free text if its values read as phrases, and if new ones keep coming, as a category's levels do not.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bnens._basics.labels import factorize
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.words import HAN, KANA, SOUTHEAST_ASIAN

# Enough rows to show remarks that are nearly always blank. Of their values, so many are read, and only so far.
_SCREENED_ROWS, READ_VALUES, _READ_CHARACTERS = 20_000, 300, 300
_FEWEST_VALUES = 12
# A category may have some levels that occur once.
_FEWEST_SINGLES, _NEARLY_ALL = 25, 0.9
_MANY_LEVELS, _TOO_MANY_LEVELS = 100, 1000
# In words: few names are as long as a sentence, and few addresses as a headline, and few labels as a message.
_PHRASE, _SENTENCE, _HEADLINE, _MESSAGE = 2, 5, 8, 10
_MOSTLY_CAPITALIZED, _OFTEN_LOWER_CASE, _ONE_LENGTH = 0.75, 0.4, 0.7

# A piece between spaces that starts with a letter, after any quotes or brackets, and is no code or address.
_SPACED_WORD = re.compile(rf"(?<!\S)[^\w\s]*([^\W\d_{HAN}{KANA}{SOUTHEAST_ASIAN}][^\s\d_@]*)(?!\S)")
# The scripts without spaces, and about how much of a word one character is.
_UNSPACED = [(re.compile(f"[{script}]"), size) for script, size in [(HAN, 0.75), (KANA, 0.4), (SOUTHEAST_ASIAN, 0.2)]]
_TEXT_NAME = re.compile(r"(text|message|msg|sms|tweet|comment|remark|review|note|feedback|subject|headline|query)s?")
_PERSONAL_NAME = re.compile(r"(full|first|last|sur|user)?names?|address(es)?|street")


class TextChoice(NamedTuple):
    """The columns whose words a model reads: those `named`, and if it `is_automatic`, any other free text."""

    named: frozenset[str] = frozenset()
    is_automatic: bool = False

    def __or__(self, other: "TextChoice") -> "TextChoice":
        return TextChoice(self.named | other.named, self.is_automatic or other.is_automatic)

    def among(self, texts: frozenset[str]) -> frozenset[str]:
        """The columns to read, given those that hold free text."""
        return self.named | texts if self.is_automatic else self.named


NO_TEXT, ANY_TEXT = TextChoice(), TextChoice(is_automatic=True)


def is_free_text(name: str, values: Any, distinct_rows: Callable[[], np.ndarray], *, are_counted: bool = False) -> bool:
    """Whether a column is free text.

    `distinct_rows` gives the positions of the table's rows without their copies. If the rows `are_counted` by
    frequencies, a level may well have only one.
    """
    sample = factorize(values[uniform_sample(len(values), _SCREENED_ROWS, seed=0)])[1]
    if len(sample) < _FEWEST_VALUES or not reads_as_phrases(name, sample):
        return False
    codes = factorize(values)[0] + 1
    counts = np.bincount(codes)[1:]
    if len(counts) <= _MANY_LEVELS:
        return not are_counted and are_open_ended(counts, sample)
    return are_open_ended(counts, sample) or _are_mostly_single(np.bincount(codes[distinct_rows()])[1:])


def are_open_ended(counts: np.ndarray, distinct: Sequence[Any]) -> bool:
    """Whether phrases are too rare, or too many and too long, to be levels. `counts` has the rows of each."""
    if len(counts) <= _MANY_LEVELS:
        return len(counts) >= _FEWEST_VALUES and _are_mostly_single(counts)
    length = np.mean([_length(text) for text in _read(distinct)])
    return _are_mostly_single(counts) or bool(length >= (_SENTENCE if len(counts) > _TOO_MANY_LEVELS else _MESSAGE))


def _are_mostly_single(counts: np.ndarray) -> bool:
    """Whether most values occur once. `counts` has the rows of each."""
    n_single = np.count_nonzero(counts == 1)
    return bool(n_single > len(counts) * (0.5 if n_single >= _FEWEST_SINGLES else _NEARLY_ALL))


def reads_as_phrases(name: str, distinct: Sequence[Any]) -> bool:
    """Whether a column's distinct values are language, as opposed to codes, names and addresses."""
    texts = _read(distinct)
    lengths = np.array([_length(text) for text in texts])
    if not len(texts) or lengths.mean() >= _HEADLINE:
        return bool(texts)
    last_word = "".join(name_words(name)[-1:])
    if _PERSONAL_NAME.fullmatch(last_word):
        return False
    if _TEXT_NAME.fullmatch(last_word) and lengths.mean() >= _PHRASE:
        return True
    words = [word for text in texts for word in _SPACED_WORD.findall(text)]
    if sum(word[0].isupper() and not word[1:].isupper() for word in words) > _MOSTLY_CAPITALIZED * lengths.sum():
        return False
    if np.quantile(lengths, 0.75) >= _SENTENCE:
        return True
    # Short messages differ from names that were typed in lower case by their varied lengths.
    is_lower_case = sum(word.islower() for word in words) > _OFTEN_LOWER_CASE * lengths.sum()
    is_varied = np.bincount(lengths.astype(np.intp)).max() <= _ONE_LENGTH * len(texts)
    return bool(is_lower_case and lengths.mean() >= (_PHRASE if is_varied else _SENTENCE - 1))


def name_words(name: str) -> list[str]:
    """The words of a column's name, such as "userName" or "user_name", in lower case."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _read(distinct: Sequence[Any]) -> list[str]:
    """Evenly spread values, with the empty string for any that is no string."""
    spread = distinct[:: max(1, len(distinct) // READ_VALUES)]
    return [value[:_READ_CHARACTERS] if isinstance(value, str) else "" for value in spread]


def _length(text: str) -> float:
    """About how many words a text has."""
    unspaced = 0 if text.isascii() else sum(size * len(script.findall(text)) for script, size in _UNSPACED)
    return len(_SPACED_WORD.findall(text)) + unspaced

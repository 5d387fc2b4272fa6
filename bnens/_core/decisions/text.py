"""Costs and shares as text, such as "yes:no=10,no:yes=1". A label may hold any character, so the classes guide it."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from bnens._basics.arguments import listing
from bnens._basics.labels import Label
from bnens.exceptions import ParameterError

Key = TypeVar("Key")

# What ends an item: an equals sign, a number, and then a comma or the end.
_VALUE = re.compile(r"=\s*([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan))\s*(?:,|\Z)", re.IGNORECASE)
PAYOFF_KEYS = ("gain", "cost")


def spelled_class(text: str, classes: Sequence[Label]) -> int | None:
    """The position of the class that this text spells, if it spells one. "1.0" spells 1, and "true" spells True."""
    texts = [str(label) for label in classes]
    for spelling in (text, text.strip()):
        if spelling in texts:
            return texts.index(spelling)
    for position, label in enumerate(classes):
        if isinstance(label, bool):
            if text.strip().lower() == str(label).lower():
                return position
        elif not isinstance(label, str) and as_number(text) == label:
            return position
    return None


def as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def parse_payoff(text: str) -> dict[str, float] | None:
    """The numbers of "gain=100,cost=10", or None for text of another form."""
    items, rest = _split_items(text, lambda key: key.strip() if key.strip() in PAYOFF_KEYS else None)
    is_whole = bool(items) and not rest and len(dict(items)) == len(items)
    return dict(items) if is_whole else None


def parse_costs(text: str, classes: Sequence[Label]) -> list[tuple[tuple[int, int], float]]:
    """Each item TRUE:PREDICTED=COST, with the positions of its two classes."""

    def read_pair(key: str) -> tuple[int, int] | None:
        pairs = list(_pairs_in(key, classes))
        if len(pairs) > 1:
            raise ParameterError(f"In `costs`, {key!r} could name several pairs of classes. Give a whole matrix.")
        return pairs[0] if pairs else None

    items, rest = _split_items(text, read_pair)
    if rest or not items:
        raise ParameterError(
            f"`costs` has {rest!r}, which does not start with TRUE:PREDICTED=COST for two of the classes "
            f"{listing(classes)}. Write items such as {classes[-1]}:{classes[0]}=10, or else only gain=100,cost=10."
        )
    return items


def parse_shares(text: str, classes: Sequence[Label]) -> list[tuple[int, float]]:
    """Each item LABEL=SHARE, with the position of its class."""
    items, rest = _split_items(text, lambda key: spelled_class(key, classes))
    if rest or not items:
        raise ParameterError(
            f"`class_prior` has {rest!r}, which does not start with LABEL=SHARE for one of the classes "
            f"{listing(classes)}. Write items such as {classes[-1]}=0.02."
        )
    return items


def _split_items(text: str, read_key: Callable[[str], Key | None]) -> tuple[list[tuple[Key, float]], str]:
    """The items KEY=NUMBER from the start of the text, and what is left after them."""
    items, start = [], 0
    for value in _VALUE.finditer(text):
        key = read_key(text[start : value.start()])
        if key is not None:  # otherwise this equals sign may be a part of a label
            items.append((key, float(value[1])))
            start = value.end()
    return items, text[start:].strip()


def _pairs_in(key: str, classes: Sequence[Label]) -> Iterator[tuple[int, int]]:
    for colon in re.finditer(":", key):
        true, predicted = spelled_class(key[: colon.start()], classes), spelled_class(key[colon.end() :], classes)
        if true is not None and predicted is not None:
            yield true, predicted

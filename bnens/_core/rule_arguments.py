"""Reading classes, costs and class priors, in any of the forms that a user may give, into the classes' order."""

import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_number, listing
from bnens._basics.labels import Label, find_class
from bnens.exceptions import ParameterError

# Costs by the positions of the true class and of the predicted one.
NamedCosts = dict[tuple[int, int], float]
_SUM_TOLERANCE = 1e-6

Key = TypeVar("Key")

# What ends an item: an equals sign, a number, and then a comma or the end.
_VALUE = re.compile(r"=\s*([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan))\s*(?:,|\Z)", re.IGNORECASE)
_PAYOFF_KEYS = ("gain", "cost")


# Classes by name


def class_position(argument: str, label: Any, classes: Sequence[Label]) -> int:
    """As `find_class`, and a number or a boolean may be spelled as a file would have it."""
    position = _spelled_class(label, classes) if isinstance(label, str) else None
    return find_class(argument, label, classes) if position is None else position


def _spelled_class(text: str, classes: Sequence[Label]) -> int | None:
    """The position of the class that this text spells, if it spells one. "1.0" spells 1, and "true" spells True."""
    texts = [str(label) for label in classes]
    for spelling in (text, text.strip()):
        if spelling in texts:
            return texts.index(spelling)
    for position, label in enumerate(classes):
        if isinstance(label, bool):
            if text.strip().lower() == str(label).lower():
                return position
        elif not isinstance(label, str) and _as_number(text) == label:
            return position
    return None


def _as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def need_positive(subject: str, positive: int | None, classes: Sequence[Label]) -> int:
    if positive is None:
        raise ParameterError(f"{subject} is about one class. Name it with `positive`, from {listing(classes)}.")
    return positive


# Costs


def payoff_of(costs: Any) -> Mapping[str, Any] | None:
    """The gain and the cost of acting on a row, if that is the form of `costs`."""
    if isinstance(costs, str):  # "gain=100,cost=10"
        items, rest = _split_items(costs, lambda key: key.strip() if key.strip() in _PAYOFF_KEYS else None)
        is_whole = bool(items) and not rest and len(dict(items)) == len(items)
        return dict(items) if is_whole else None
    if isinstance(costs, Mapping) and costs and set(costs) <= set(_PAYOFF_KEYS):
        return None if any(isinstance(value, Mapping) for value in costs.values()) else costs
    return None


def read_costs(costs: Any, classes: Sequence[Label], positive: int | None) -> NamedCosts:
    """The costs that the user named."""
    payoff = payoff_of(costs)
    if payoff is not None:
        return _payoff_costs(payoff, classes, positive)
    named: NamedCosts = {}
    for (true, predicted), cost in _cost_items(costs, classes):
        subject = f"cost of answering {classes[predicted]!r} for {classes[true]!r}"
        if (true, predicted) in named:
            raise ParameterError(f"`costs` gives the {subject} twice. Keep one.")
        named[true, predicted] = check_number(f"In `costs`, the {subject}", cost)
    return named


def cost_matrix(named: NamedCosts, n_classes: int) -> np.ndarray:
    """True by predicted. A right answer that is not named costs 0, and such a mistake costs 1."""
    matrix = 1 - np.eye(n_classes)
    for entry, cost in named.items():
        matrix[entry] = cost
    return matrix


def _payoff_costs(payoff: Mapping[str, Any], classes: Sequence[Label], positive: int | None) -> NamedCosts:
    if len(classes) != 2:
        raise ParameterError(
            f"A gain and a cost in `costs` are for two classes, and there are {len(classes):,}. Give each mistake's "
            "cost, or give `positive` with a `threshold` of cost / gain."
        )
    if len(payoff) < len(_PAYOFF_KEYS):
        raise ParameterError("`costs` needs both a gain and a cost, such as gain=100,cost=10.")
    gain, cost = (check_number(f"In `costs`, the {key}", payoff[key], 0) for key in _PAYOFF_KEYS)
    if cost >= gain:
        raise ParameterError(f"In `costs`, acting costs {cost:g} and gains only {gain:g}, so it never pays.")
    acted = need_positive("A gain in `costs`", positive, classes)
    other = 1 - acted
    return {(acted, acted): cost - gain, (other, acted): cost, (acted, other): 0.0, (other, other): 0.0}


def _cost_items(costs: Any, classes: Sequence[Label]) -> Iterable[tuple[Any, Any]]:
    """Each cost as ((true, predicted), cost), with the classes by position, from any form but a payoff."""
    position = partial(class_position, "costs", classes=classes)
    if isinstance(costs, str):
        return _parse_costs(costs, classes)
    if isinstance(costs, pd.DataFrame):
        rows, columns = list(map(position, costs.index)), list(map(position, costs.columns))
        return [((rows[i], columns[j]), cost) for (i, j), cost in np.ndenumerate(costs.to_numpy(dtype=object))]
    if isinstance(costs, Mapping):
        labeled = []
        for key, value in costs.items():
            if isinstance(value, Mapping):  # the form that TOML can hold
                labeled += [(key, predicted, cost) for predicted, cost in value.items()]
            elif isinstance(key, tuple) and len(key) == 2:
                labeled.append((key[0], key[1], value))
            else:
                raise ParameterError(
                    f"`costs` has the key {key!r}, which is no pair of classes. "
                    "Write {(true, predicted): cost} or {true: {predicted: cost}}."
                )
        return [((position(true), position(predicted)), cost) for true, predicted, cost in labeled]
    matrix = np.array(costs, dtype=object)
    if matrix.shape != (len(classes), len(classes)):
        raise ParameterError(
            f"`costs` must be a dict {{(true, predicted): cost}}, or a matrix with a row and a column for each of the "
            f"classes {listing(classes)}, and not of shape {matrix.shape}."
        )
    return np.ndenumerate(matrix)


# Class priors


def is_one_number(class_prior: Any) -> bool:
    """Whether it is one number, which is the positive class's share."""
    if isinstance(class_prior, str):
        return _as_number(class_prior) is not None
    return isinstance(class_prior, numbers.Real)


def read_priors(class_prior: Any, classes: Sequence[Label], positive: int | None) -> np.ndarray:
    """The argument `class_prior` as (n_classes,), with a sum of one."""
    named: dict[int, float] = {}
    for position, share in _prior_items(class_prior, classes, positive):
        subject = f"share of {classes[position]!r}"
        if position in named:
            raise ParameterError(f"`class_prior` gives the {subject} twice. Keep one.")
        named[position] = check_number(f"In `class_prior`, the {subject}", share, 0, 1, closed=True)
    if len(classes) == 2 and len(named) == 1:
        ((position, share),) = named.items()
        named[1 - position] = 1 - share
    if absent := [label for position, label in enumerate(classes) if position not in named]:
        raise ParameterError(f"`class_prior` gives no share for {listing(absent)}. Give one for each class.")
    shares = np.array([named[position] for position in range(len(classes))])
    if abs(shares.sum() - 1) > _SUM_TOLERANCE:
        raise ParameterError(f"The shares in `class_prior` sum to {shares.sum():.7g}. They must sum to 1.")
    if np.count_nonzero(shares) < 2:
        raise ParameterError("`class_prior` leaves one class possible, so nothing is predicted. Give two a share.")
    return shares / shares.sum()


def _prior_items(class_prior: Any, classes: Sequence[Label], positive: int | None) -> Iterable[tuple[int, Any]]:
    if is_one_number(class_prior):
        if len(classes) > 2:
            raise ParameterError(f"`class_prior` must give a share for each of the classes {listing(classes)}.")
        return [(need_positive("A single share in `class_prior`", positive, classes), float(class_prior))]
    if isinstance(class_prior, str):
        items, rest = _split_items(class_prior, lambda key: _spelled_class(key, classes))
        if rest or not items:
            raise ParameterError(
                f"`class_prior` has {rest!r}, which does not start with LABEL=SHARE for one of the classes "
                f"{listing(classes)}. Write items such as {classes[-1]}=0.02."
            )
        return items
    if isinstance(class_prior, Mapping | pd.Series):
        return [(class_position("class_prior", label, classes), share) for label, share in class_prior.items()]
    shares = np.array(class_prior, dtype=object)
    if shares.shape != (len(classes),):
        raise ParameterError(
            f"`class_prior` must be a dict {{label: share}}, or list a share for each of the classes "
            f"{listing(classes)}, and not {class_prior!r}."
        )
    return enumerate(shares)


# Both as text, such as "yes:no=10,no:yes=1". A label may hold any character, so the classes guide the parsing


def _parse_costs(text: str, classes: Sequence[Label]) -> list[tuple[tuple[int, int], float]]:
    """Each item TRUE:PREDICTED=COST, with the positions of its two classes."""

    def read_pair(key: str) -> tuple[int, int] | None:
        sides = ((key[: colon.start()], key[colon.end() :]) for colon in re.finditer(":", key))
        spelled = ((_spelled_class(left, classes), _spelled_class(right, classes)) for left, right in sides)
        pairs = [(true, predicted) for true, predicted in spelled if true is not None and predicted is not None]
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


def _split_items(text: str, read_key: Callable[[str], Key | None]) -> tuple[list[tuple[Key, float]], str]:
    """The items KEY=NUMBER from the start of the text, and what is left after them."""
    items, start = [], 0
    for value in _VALUE.finditer(text):
        key = read_key(text[start : value.start()])
        if key is not None:  # otherwise this equals sign may be a part of a label
            items.append((key, float(value[1])))
            start = value.end()
    return items, text[start:].strip()

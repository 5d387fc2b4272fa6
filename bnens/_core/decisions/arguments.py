"""The arguments `costs`, `class_prior` and `positive`, from any of their forms to arrays in the classes' order."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_number, listing
from bnens._basics.labels import Label, find_class
from bnens._core.decisions.text import PAYOFF_KEYS, as_number, parse_costs, parse_payoff, parse_shares, spelled_class
from bnens.exceptions import ParameterError

# Costs by the positions of the true class and of the predicted one.
NamedCosts = dict[tuple[int, int], float]
_SUM_TOLERANCE = 1e-6


def class_position(argument: str, label: Any, classes: Sequence[Label]) -> int:
    """As `find_class`, and a number or a boolean may be spelled as a file would have it."""
    position = spelled_class(label, classes) if isinstance(label, str) else None
    return find_class(argument, label, classes) if position is None else position


def need_positive(subject: str, positive: int | None, classes: Sequence[Label]) -> int:
    if positive is None:
        raise ParameterError(f"{subject} is about one class. Name it with `positive`, from {listing(classes)}.")
    return positive


# Costs


def payoff_of(costs: Any) -> Mapping[str, Any] | None:
    """The gain and the cost of acting on a row, if that is the form of `costs`."""
    if isinstance(costs, str):
        return parse_payoff(costs)
    if isinstance(costs, Mapping) and costs and set(costs) <= set(PAYOFF_KEYS):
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
    for cell, cost in named.items():
        matrix[cell] = cost
    return matrix


def _payoff_costs(payoff: Mapping[str, Any], classes: Sequence[Label], positive: int | None) -> NamedCosts:
    if len(classes) != 2:
        raise ParameterError(
            f"A gain and a cost in `costs` are for two classes, and there are {len(classes):,}. Give each mistake's "
            "cost, or give `positive` with a `threshold` of cost / gain."
        )
    if len(payoff) < len(PAYOFF_KEYS):
        raise ParameterError("`costs` needs both a gain and a cost, such as gain=100,cost=10.")
    gain, cost = (check_number(f"In `costs`, the {key}", payoff[key], 0) for key in PAYOFF_KEYS)
    if cost >= gain:
        raise ParameterError(f"In `costs`, acting costs {cost:g} and gains only {gain:g}, so it never pays.")
    acted = need_positive("A gain in `costs`", positive, classes)
    other = 1 - acted
    return {(acted, acted): cost - gain, (other, acted): cost, (acted, other): 0.0, (other, other): 0.0}


def _cost_items(costs: Any, classes: Sequence[Label]) -> Iterable[tuple[tuple[int, int], Any]]:
    if isinstance(costs, str):
        return parse_costs(costs, classes)
    if isinstance(costs, pd.DataFrame):
        rows = [class_position("costs", label, classes) for label in costs.index]
        columns = [class_position("costs", label, classes) for label in costs.columns]
        return [((rows[i], columns[j]), cost) for (i, j), cost in _cells(costs.to_numpy(dtype=object))]
    if isinstance(costs, Mapping):
        return _mapping_items(costs, classes)
    matrix = np.array(costs, dtype=object)
    if matrix.shape != (len(classes), len(classes)):
        raise ParameterError(
            f"`costs` must be a dict {{(true, predicted): cost}}, or a matrix with a row and a column for each of the "
            f"classes {listing(classes)}, and not of shape {matrix.shape}."
        )
    return _cells(matrix)


def _cells(matrix: np.ndarray) -> list[tuple[tuple[int, int], Any]]:
    return [((row, column), matrix[row, column]) for row, column in np.ndindex(matrix.shape)]


def _mapping_items(costs: Mapping[Any, Any], classes: Sequence[Label]) -> list[tuple[tuple[int, int], Any]]:
    """From {(true, predicted): cost}, or from {true: {predicted: cost}}, which TOML can hold."""
    labeled = []
    for key, value in costs.items():
        if isinstance(value, Mapping):
            labeled += [(key, predicted, cost) for predicted, cost in value.items()]
        elif isinstance(key, tuple) and len(key) == 2:
            labeled.append((key[0], key[1], value))
        else:
            raise ParameterError(
                f"`costs` has the key {key!r}, which is no pair of classes. "
                "Write {(true, predicted): cost} or {true: {predicted: cost}}."
            )
    return [
        ((class_position("costs", true, classes), class_position("costs", predicted, classes)), cost)
        for true, predicted, cost in labeled
    ]


# Shares


def is_bare_share(class_prior: Any) -> bool:
    """Whether it is one number, which is the positive class's share."""
    if isinstance(class_prior, str):
        return as_number(class_prior) is not None
    return isinstance(class_prior, numbers.Real)


def read_shares(class_prior: Any, classes: Sequence[Label], positive: int | None) -> np.ndarray:
    """(n_classes,), with a sum of one."""
    named: dict[int, float] = {}
    for position, share in _share_items(class_prior, classes, positive):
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


def _share_items(class_prior: Any, classes: Sequence[Label], positive: int | None) -> Iterable[tuple[int, Any]]:
    if is_bare_share(class_prior):
        if len(classes) > 2:
            raise ParameterError(f"`class_prior` must give a share for each of the classes {listing(classes)}.")
        return [(need_positive("A single share in `class_prior`", positive, classes), float(class_prior))]
    if isinstance(class_prior, str):
        return parse_shares(class_prior, classes)
    if isinstance(class_prior, Mapping | pd.Series):
        return [(class_position("class_prior", label, classes), share) for label, share in class_prior.items()]
    shares = np.array(class_prior, dtype=object)
    if shares.shape != (len(classes),):
        raise ParameterError(
            f"`class_prior` must be a dict {{label: share}}, or list a share for each of the classes "
            f"{listing(classes)}, and not {class_prior!r}."
        )
    return enumerate(shares)

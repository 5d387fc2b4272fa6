"""The arguments `members` and `weights` of `EnsembleClassifier`."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from bnens._basics.arguments import check_number, listing
from bnens._basics.limits import MAX_NESTING
from bnens._basics.types import Classifier
from bnens._core.learners.single import is_learner
from bnens._core.networks.graph_forms import is_graph, is_model_string
from bnens._estimators.access import check_as_member
from bnens.cards import from_card
from bnens.exceptions import CardError, ParameterError


def named_members(members: Any) -> list[tuple[str | None, Any]]:
    """Each entry as it was given, with its name if it has one."""
    if is_learner(members):
        return [(None, members)]
    if isinstance(members, Mapping) and members:
        return [(str(name), member) for name, member in members.items()]
    if isinstance(members, list | tuple) and members:
        return [(None, member) for member in members]
    raise ParameterError(
        "members must be a list or a dict of at least one card, estimator or structure, or a learner that returns "
        f"several structures, not {members!r}."
    )


def is_card(member: Any) -> bool:
    """bnlearn's model strings are text too, and begin with a bracket."""
    return isinstance(member, os.PathLike) or (isinstance(member, str) and not is_model_string(member))


def is_model(member: Any) -> bool:
    """Whether it is a card or an estimator. Anything else is a structure or a learner."""
    return is_card(member) or (hasattr(member, "get_params") and not is_graph(member))


def build_member(member: Any, depth: int = 0) -> Classifier:
    """An unfitted estimator of its own."""
    if not is_card(member):
        if isinstance(member, type) or not is_classifier(member):
            raise ParameterError(f"A member must be a classifier, a card or a structure, not {member!r}.")
        check_as_member(member)
        return clone(member)
    if depth > MAX_NESTING:
        raise CardError(f"The card {member} is among its own members. Remove it from them.")
    model = from_card(member)
    check_as_member(model)
    if hasattr(model, "members"):
        for _, inner in named_members(model.members):
            if is_card(inner):
                build_member(inner, depth + 1)
    return model


def member_names(entries: list[tuple[str | None, Any]]) -> tuple[str, ...]:
    """Distinct names: those given, or else the card's or the class's."""
    names: list[str] = []
    for position, (given, member) in enumerate(entries):
        if given is not None:
            stem = given
        elif is_card(member):
            stem = os.fspath(member)
        else:
            stem = type(member).__name__ if is_model(member) else f"structure {position}"
        name, copies = stem, 1
        while name in names:
            copies += 1
            name = f"{stem} ({copies})"
        names.append(name)
    return tuple(names)


def member_weights(weights: Any, names: tuple[str, ...]) -> np.ndarray:
    """(n_members,), summing to one, from a list in the members' order or a dict by their names."""
    if isinstance(weights, Mapping):
        by_name = {str(name): weight for name, weight in weights.items()}
        if by_name.keys() != set(names):
            raise ParameterError(f"weights names {listing(by_name)}, but the members are {listing(names)}.")
        weights = [by_name[name] for name in names]
    if np.ndim(weights) != 1 or len(weights) != len(names):
        raise ParameterError(f"weights must have one number for each of the {len(names)} members, not {weights!r}.")
    checked = np.array([check_number("A member's weight", weight, 0, closed=True) for weight in weights])
    if not checked.any():
        raise ParameterError("Every member's weight is zero. At least one must be positive.")
    return checked / checked.sum()

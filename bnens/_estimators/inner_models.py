"""The arguments that hold other models: `estimator`, `ensemble` and `members`. Each takes a classifier or a card."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from bnens._basics.arguments import Classifier, check_number, listing
from bnens._basics.limits import MAX_NESTING
from bnens._core.graphs.structure import is_graph, is_model_string
from bnens._core.learners.structures import is_learner
from bnens.cards import from_card
from bnens.exceptions import CardError, ParameterError

# The arguments that hold one model.
_OF_ONE_MODEL = ("estimator", "ensemble")


def is_ours(model: Any) -> bool:
    """Whether it is a `TableClassifier`, which this module cannot import."""
    return hasattr(model, "_parts")


def is_card(member: Any) -> bool:
    """bnlearn's model strings are text too, and begin with a bracket."""
    return isinstance(member, os.PathLike) or (isinstance(member, str) and not is_model_string(member))


def is_card_file(argument: Any) -> bool:
    return is_card(argument) and Path(argument).is_file()


def copy_of(model: Classifier) -> Classifier:
    """A clone. scikit-learn cannot make one of a model that copies a list among its arguments, as CatBoost does."""
    try:
        return clone(model)
    except RuntimeError:
        return copy.deepcopy(model)


def new_classifier(given: Any, argument: str, depth: int = 0) -> Classifier:
    """A new, unfitted classifier, from what the user gave as this argument: a classifier, or a card's name or path."""
    model = from_card(given) if is_card(given) else given
    if isinstance(model, type) or not hasattr(model, "get_params") or not is_classifier(model):
        raise ParameterError(f"{argument} must be a classifier or a card, not {given!r}.")
    if getattr(model, "_has_rule", False):
        raise ParameterError(
            "A DecisionClassifier cannot be inside another model, which would not keep its rule. "
            "Put its estimator there, and one DecisionClassifier around the whole."
        )
    if not is_card(given):
        return copy_of(model)
    if depth > MAX_NESTING:
        raise CardError(f"The card {given} is among its own members. Remove it from them.")
    for name, value in _model_arguments(model).items():
        held = [member for _, member in named_members(value)] if name.endswith("members") else [value]
        for card in filter(is_card, held):
            new_classifier(card, name, depth + 1)
    return model


def _model_arguments(model: Classifier) -> dict[str, Any]:
    """The arguments that hold models, at any depth, by their keys for `set_params`. Only our own can take a card."""
    arguments = model.get_params()
    paths = {key: key.rpartition("__") for key in arguments}
    return {
        key: arguments[key]
        for key, (owner, _, name) in paths.items()
        if name in (*_OF_ONE_MODEL, "members") and is_ours(arguments[owner] if owner else model)
    }


def nested_models(model: Any) -> Iterator[Any]:
    """The model, and every estimator inside it at any depth, cards and defaults included."""
    if isinstance(model, list | tuple):  # such as a pipeline's steps
        for item in model:
            yield from nested_models(item)
    elif hasattr(model, "fit") and not isinstance(model, type):
        yield model
        if is_ours(model) and (parts := model._parts()):
            yield from nested_models(parts)
        elif hasattr(model, "get_params"):
            yield from nested_models(list(model.get_params(deep=False).values()))


def weight_kind_of(model: Classifier) -> str:
    """The model's `weight_kind`, or that of the estimator which it wraps."""
    return next((own.weight_kind for own in nested_models(model) if hasattr(own, "weight_kind")), "auto")


def with_cards_built(model: Classifier, which: Callable[[Any], bool] = is_card) -> Classifier:
    """A copy with a classifier in the place of each card, at any depth, that is an `estimator` or an `ensemble`.

    Then `set_params` reaches its arguments. `which` picks the cards.
    """
    model = clone(model)
    while cards := {key: card for key, card in _model_arguments(model).items() if which(card) and "members" not in key}:
        model.set_params(**{key: new_classifier(card, key) for key, card in cards.items()})
    return model


def reading_frequencies(model: Classifier) -> Classifier:
    """A copy that takes weights for frequencies. A fold's part of them must not be judged again on its own."""
    model = with_cards_built(model)
    keys = [key for key, value in model.get_params().items() if key.endswith("weight_kind") and value == "auto"]
    return model.set_params(**dict.fromkeys(keys, "frequency"))


# The members of an `EnsembleClassifier`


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


def is_model(member: Any) -> bool:
    """Whether it is a card or an estimator. Anything else is a structure or a learner."""
    return is_card(member) or (hasattr(member, "get_params") and not is_graph(member))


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


# Telling the monotone constraints inside a model which class they are about


def toward_positive(model: Any, positive: Any) -> Any:
    """An unfitted model whose monotone constraints and scale, at any depth, are about the class `positive`.

    A part that names a positive class of its own keeps it. With nothing to change, the result is `model` itself.
    """
    if positive is None or isinstance(model, type):
        return model
    if type(model) in (list, tuple):  # such as a pipeline's steps
        parts = [toward_positive(part, positive) for part in model]
        return model if all(new is old for new, old in zip(parts, model, strict=True)) else type(model)(parts)
    if not hasattr(model, "get_params"):
        return model
    arguments = model.get_params(deep=False)
    if arguments.get("positive") is not None:
        return model
    if "positive" in arguments and (arguments.get("monotone") or arguments.get("scale") is not None):
        return clone(model).set_params(positive=positive)
    changed = {}
    for name, value in arguments.items():
        if name == "members" and is_ours(model):
            new = _members_toward(value, positive)
        elif name in _OF_ONE_MODEL and is_ours(model) and is_card(value):
            new = _card_toward(value, positive)
        else:
            new = toward_positive(value, positive)
        if new is not value:
            changed[name] = new
    return clone(model).set_params(**changed) if changed else model


def with_settled_directions(estimator: Classifier, classes: np.ndarray) -> Classifier:
    """Constraints that named no class were about the last. A later `positive` must not turn them in another fit."""
    if getattr(estimator, "scale", None) is not None and not getattr(estimator, "monotone", None):
        return estimator  # a scale alone is about the rarer class
    return toward_positive(estimator, classes.tolist()[-1])


def _card_toward(card: str | os.PathLike[str], positive: Any) -> Any:
    model = new_classifier(card, "estimator")
    directed = toward_positive(model, positive)
    return card if directed is model else directed


def _members_toward(members: Any, positive: Any) -> Any:
    """They keep their names, which a card that became an estimator would lose."""
    entries = named_members(members)
    directed = [(_card_toward if is_card(member) else toward_positive)(member, positive) for _, member in entries]
    if all(new is old for new, (_, old) in zip(directed, entries, strict=True)):
        return members
    return dict(zip(member_names(entries), directed, strict=True))

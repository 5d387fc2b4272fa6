"""Telling the monotone constraints inside a model which class they are about."""

import os
from typing import Any

import numpy as np
from sklearn.base import clone

from bnens._basics.types import Classifier
from bnens._estimators.member_list import is_card, member_names, named_members
from bnens._estimators.own_ensemble import EnsembleClassifier
from bnens.cards import from_card


def toward_positive(model: Any, positive: Any) -> Any:
    """An unfitted model whose monotone constraints, at any depth, are about the class `positive`.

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
    if arguments.get("monotone") and "positive" in arguments:
        return clone(model).set_params(positive=positive)
    changed = {}
    for name, value in arguments.items():
        if name == "members" and isinstance(model, EnsembleClassifier):
            new = _members_toward(value, positive)
        elif name == "estimator" and isinstance(value, str | os.PathLike):
            new = _card_toward(value, positive)
        else:
            new = toward_positive(value, positive)
        if new is not value:
            changed[name] = new
    return clone(model).set_params(**changed) if changed else model


def with_settled_directions(estimator: Classifier, classes: np.ndarray) -> Classifier:
    """Constraints that named no class were about the last. A later `positive` must not turn them in another fit."""
    return toward_positive(estimator, classes.tolist()[-1])


def _card_toward(card: str | os.PathLike[str], positive: Any) -> Any:
    model = from_card(card)
    directed = toward_positive(model, positive)
    return card if directed is model else directed


def _members_toward(members: Any, positive: Any) -> Any:
    """They keep their names, which a card that became an estimator would lose."""
    entries = named_members(members)
    directed = [(_card_toward if is_card(member) else toward_positive)(member, positive) for _, member in entries]
    if all(new is old for new, (_, old) in zip(directed, entries, strict=True)):
        return members
    return dict(zip(member_names(entries), directed, strict=True))

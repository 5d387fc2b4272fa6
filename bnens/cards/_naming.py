"""Names for the models of a comparison."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from bnens.cards import read_card
from bnens.exceptions import ParameterError


def named_models(models: Mapping[str, Any] | Iterable[Any], reserved: Collection[str] = ()) -> dict[str, Any]:
    """Classifiers or cards, in a list or a mapping, as classifiers under distinct names."""
    if isinstance(models, str) or not isinstance(models, Iterable) or hasattr(models, "fit") or not models:
        raise ParameterError(f"models must be a list or a mapping of at least one model, not {models!r}.")
    named: dict[str, Any] = {}
    for given, model in models.items() if isinstance(models, Mapping) else ((None, model) for model in models):
        card = read_card(model) if isinstance(model, str | os.PathLike) else None
        if card is None and not hasattr(model, "predict_proba"):
            raise ParameterError(f"{model!r} has no predict_proba. Give a probabilistic classifier or a card.")
        name = stem = str(given) if given is not None else card.name if card else type(model).__name__
        copies = 1
        while name in named or name in reserved:
            copies += 1
            name = f"{stem} ({copies})"
        named[name] = card.build() if card else model
    return named

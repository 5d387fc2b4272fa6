"""The tables and models that a command's arguments name."""

import glob
import tomllib
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import suggestion
from bnens._core.data.schema import Schema
from bnens._core.model.public import Network
from bnens._estimators.access import networks_of
from bnens._estimators.randomness import random_generator, seeded
from bnens._storage.files import load
from bnens.cards import read_card
from bnens.cli._options import DEFAULT_MODEL, reading_options
from bnens.exceptions import DataError, ParameterError
from bnens.io._paths import Paths, list_files
from bnens.io._reader import notify, open_reader
from bnens.io._training import plan_training, read_training, skipped_rows


def training_data(arguments: Namespace) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    with open_reader(arguments.data, reading_options(arguments), weight=arguments.weight) as reader:
        return read_training(reader, plan_training(reader, arguments.target, arguments.ignore))


def labeled_data(
    paths: Paths, schema: Schema, arguments: Namespace, *, unlabeled: bool = False
) -> tuple[pd.DataFrame, pd.Series]:
    """A table and its labels, as a fitted model reads them. Rows with no label stay only with `unlabeled`."""
    X, y, weights = weighted_data(paths, schema, arguments, None, unlabeled=unlabeled)
    if weights is not None:
        notify(["The file gives its rows weights, but this command counts each row once."])
    return X, y


def weighted_data(
    paths: Paths, schema: Schema, arguments: Namespace, weight: str | None, *, unlabeled: bool = False
) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    """As `labeled_data`, with the weights in the column `weight`, or else the file's own, or else None."""
    with open_reader(paths, reading_options(arguments), schema, weight=weight) as reader:
        weight = reader.weight
        if weight in (*schema.features, schema.target):
            raise DataError(f"The model uses {weight!r}, so that column cannot be the row weights too.")
        frame = reader.whole(reader.plans_for(schema, weight))
    if schema.target not in frame or not frame[schema.target].count():
        raise DataError(
            f"{reader.label} has no column {schema.target!r}, the model's target. This needs the labels too."
        )
    labeled = frame if unlabeled else frame[frame[schema.target].notna()].reset_index(drop=True)
    notify(skipped_rows(len(frame) - len(labeled), schema.target))
    weights = None if weight is None else labeled.pop(weight).to_numpy()
    return labeled, labeled[schema.target], weights


def chosen_models(arguments: Namespace, defaults: Sequence[str] = (DEFAULT_MODEL,)) -> dict[str, Any]:
    """The unfitted models by name. A setting goes to each model that has that argument."""
    settings = dict(map(_parse_setting, arguments.set))
    cards = [read_card(name) for name in dict.fromkeys(arguments.model or defaults)]
    if len({card.name for card in cards}) < len(cards):
        raise ParameterError("Two of the cards have the same name. Give each a name of its own.")
    known = {card.name: card.build().get_params() for card in cards}
    for key in settings:
        if not any(key in own for own in known.values()):
            choices = suggestion(key, (key for own in known.values() for key in own))
            raise ParameterError(f"--set names {key!r}, which is not an argument of {' or '.join(known)}. {choices}")
    models = {}
    for card in cards:
        wanted = {"n_jobs": card.model.get("n_jobs", -1), **settings}
        model = card.build(**{key: value for key, value in wanted.items() if key in known[card.name]})
        models[card.name] = seeded(model, seed_of(arguments), override=arguments.seed is not None)
    if arguments.weight_kind is not None:
        _set_weight_kind(models, arguments.weight_kind)
    return models


def _set_weight_kind(models: dict[str, Any], kind: str) -> None:
    is_taken = False
    for model in models.values():
        keys = [key for key in model.get_params() if key.endswith("weight_kind")]
        model.set_params(**dict.fromkeys(keys, kind))
        is_taken = is_taken or bool(keys)
    if not is_taken:
        raise ParameterError(f"--weight-kind makes no difference to {' or '.join(models)}. Leave it out.")


def seed_of(arguments: Namespace) -> int:
    random_generator(arguments.seed)
    return arguments.seed or 0


def _parse_setting(setting: str) -> tuple[str, Any]:
    """The value is TOML, or None, True or False; anything else is a word, or words in [brackets]."""
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise ParameterError(f"--set takes KEY=VALUE, as in --set prior=0.5, not {setting!r}.")
    if text in (constants := {"None": None, "True": True, "False": False}):
        return key, constants[text]
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        pass
    if text.startswith("[") and text.endswith("]"):
        return key, [word.strip() for word in text[1:-1].split(",")]
    try:
        return key, float(text)
    except ValueError:
        return key, text


def saved_model(arguments: Namespace) -> Any:
    model = load(arguments.file)
    return model.set_params(n_jobs=-1) if "n_jobs" in model.get_params() else model


def chosen_network(model: Any, number: int | None) -> Network:
    networks = networks_of(model)
    if number is None and len(networks) == 1:
        return networks[0]
    if number is None or number not in range(len(networks)):
        raise ParameterError(f"Choose one of the model's networks with --network N, from 0 to {len(networks) - 1}.")
    return networks[number]


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if output is None:
        return
    path = Path(output)
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise ParameterError(f"The output {output} must be a file in a folder that exists.")
    given = [source for source in inputs if source and (Path(source).exists() or glob.has_magic(source))]
    if path.is_file() and given and any(map(path.samefile, list_files(given))):
        raise ParameterError(f"The output {output} is also an input. Choose another name.")

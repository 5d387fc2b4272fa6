"""The tables and models that a command's arguments name."""

import tomllib
import warnings
import zipfile
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import suggestion
from bnens._core.data.schema import Schema
from bnens._core.networks.public import Network, public_network
from bnens._estimators.access import networks_of, without_rule
from bnens._estimators.decision import DecisionClassifier
from bnens._estimators.decision_estimator import build_estimator
from bnens._estimators.randomness import random_generator, seeded
from bnens._storage.files import load
from bnens.cards import Card, list_cards, read_card
from bnens.cli._decision import cost_files, with_rule
from bnens.cli._options import DEFAULT_MODEL, reading_options
from bnens.exceptions import DataError, ParameterError, ReadingWarning
from bnens.interop._import import NETWORK_FORMATS, read
from bnens.io._notices import notify
from bnens.io._reader import Reader, open_reader
from bnens.io._sources.paths import Paths, list_files
from bnens.io._training import notify_unlabeled, plan_training, read_training

_CONSTANTS = {"None": None, "True": True, "False": False}


def training_data(arguments: Namespace) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    """The features, the labels, and the weights or None."""
    with open_reader(arguments.data, reading_options(arguments), weight=arguments.weight) as reader:
        return read_training(reader, plan_training(reader, arguments.target, arguments.ignore))


def weighted_data(
    paths: Paths,
    schema: Schema,
    arguments: Namespace,
    weight: str | None,
    *,
    unlabeled: bool = False,
    takes_weights: bool = True,
) -> tuple[pd.DataFrame, pd.Series, np.ndarray | None]:
    """A table as a fitted model reads it, its labels, and its weights or None.

    The weights are the column `weight`, the file's own, or the column that weighed the model's training rows.
    Rows with no label stay only with `unlabeled`.
    """
    usual = schema.spellings.weight
    if not takes_weights or usual in (*schema.features, schema.target):
        usual = None
    with open_reader(paths, reading_options(arguments), schema, weight=weight, usual_weight=usual) as reader:
        frame, weight = read_for_model(reader, schema), reader.weight
    if schema.target not in frame or not frame[schema.target].count():
        raise DataError(
            f"{reader.label} has no column {schema.target!r}, the model's target. This needs the labels too."
        )
    if not unlabeled:
        is_labeled = frame[schema.target].notna()
        notify_unlabeled(int((~is_labeled).sum()), schema.target)
        frame = frame[is_labeled].reset_index(drop=True)
    weights = None if weight is None else frame.pop(weight).to_numpy()
    return frame, frame[schema.target], weights


def read_for_model(reader: Reader, schema: Schema) -> pd.DataFrame:
    """All the rows as a fitted model reads them, with the reader's column of weights if it has one."""
    if reader.weight in (*schema.features, schema.target):
        raise DataError(f"The model uses {reader.weight!r}, so that column cannot be the row weights too.")
    return reader.read_all(reader.schema_plan(schema, reader.weight))


def labeled_data(
    paths: Paths, schema: Schema, arguments: Namespace, *, unlabeled: bool = False
) -> tuple[pd.DataFrame, pd.Series]:
    """As `weighted_data`, for a verb that takes no weights."""
    X, y, weights = weighted_data(paths, schema, arguments, None, unlabeled=unlabeled, takes_weights=False)
    if weights is not None:
        notify(["The file gives its rows weights, but this command counts each row once."])
    return X, y


def chosen_models(
    arguments: Namespace, defaults: Sequence[str] = (DEFAULT_MODEL,), *, keep_positive: bool = False
) -> dict[str, Any]:
    """The unfitted models by name, under the flags' rule. A setting goes to each model that has that argument.

    With `keep_positive`, --positive alone is a rule too, which a saved model then remembers.
    """
    settings = dict(map(_parse_setting, arguments.set))
    cards = [read_card(name) for name in dict.fromkeys(arguments.model or defaults)]
    if len({card.name for card in cards}) < len(cards):
        raise ParameterError("Two of the cards have the same name. Give each a name of its own.")
    parameters = {card.name: _setting_keys(card) for card in cards}
    known = [key for keys in parameters.values() for key in keys]
    for key in settings:
        if key not in known:
            raise ParameterError(
                f"--set names {key!r}, which is not an argument of {' or '.join(parameters)}. {suggestion(key, known)}"
            )
    models = {}
    for card in cards:
        model = _build(card, parameters[card.name], settings)
        models[card.name] = seeded(model, seed_of(arguments), override=arguments.seed is not None)
    if arguments.weight_kind is not None:
        _set_weight_kind(models, arguments.weight_kind)
    return {name: with_rule(model, arguments, for_positive_alone=keep_positive) for name, model in models.items()}


def _setting_keys(card: Card) -> dict[str, str]:
    """The argument that each key of --set stands for. It reaches through a decision rule to the estimator."""
    model = card.build()
    keys = {key: key for key in model.get_params()}
    if isinstance(model, DecisionClassifier):
        for key in build_estimator(model.estimator).get_params():
            keys[key] = keys[f"estimator__{key}"] = f"estimator__{key}"
    return keys


def _build(card: Card, keys: dict[str, str], settings: dict[str, Any]) -> Any:
    """The card's model with the settings that it takes, on every core unless the card or a setting says otherwise."""
    estimator = without_rule(card.build())
    n_jobs = getattr(estimator, "n_jobs", None)
    wanted = {"n_jobs": -1 if n_jobs is None else n_jobs, **settings}
    overrides = {keys[key]: value for key, value in wanted.items() if key in keys}
    if card.model["type"] == DecisionClassifier.__name__:
        overrides = {"estimator": estimator, **overrides}  # the name of a card could take no setting
    return card.build(**overrides)


def card_files(arguments: Namespace) -> list[str]:
    """The values of --model and --costs that are paths. A built-in name is none, whatever is in the working folder."""
    builtin = {card.name for card in list_cards()}
    return [name for name in arguments.model or () if name not in builtin] + cost_files(arguments)


def seed_of(arguments: Namespace) -> int:
    random_generator(arguments.seed)  # refuses a seed that is out of range
    return arguments.seed or 0


def saved_model(arguments: Namespace) -> Any:
    """The model in `arguments.file`, set to use every core."""
    model = _open_model(Path(arguments.file), getattr(arguments, "network_target", None))
    estimator = without_rule(model)
    if "n_jobs" in estimator.get_params():
        estimator.set_params(n_jobs=-1)
    return model


def _open_model(path: Path, target: str | None) -> Any:
    """A saved model, whatever its name, or else a network file."""
    if path.suffix.lower() in NETWORK_FORMATS and path.is_file() and not zipfile.is_zipfile(path):
        if target is None:
            raise ParameterError(
                f"{path} does not name its class. Name it with --target in predict, query, inspect or export, "
                "or convert the file in Python: bnens.save(bnens.interop.read(path, target), 'model.bnens')."
            )
        return read(path, target)
    model = load(path)
    if target not in (None, model.schema_.target):
        raise ParameterError(f"{path} was fitted to predict {model.schema_.target!r}. Leave --target out.")
    return model


def chosen_network(model: Any, number: int | None) -> Network:
    networks = networks_of(model)
    if number is None and len(networks) == 1:
        return public_network(networks[0])
    if number is None or number not in range(len(networks)):
        raise ParameterError(f"Choose one of the model's networks with --network N, from 0 to {len(networks) - 1}.")
    return public_network(networks[number])


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if output is None:
        return
    path = Path(output)
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise ParameterError(f"The output {output} must be a file in a folder that exists.")
    if path.is_file() and any(map(path.samefile, _existing_files(filter(None, inputs)))):
        raise ParameterError(f"The output {output} is also an input. Choose another name.")


def share_a_file(inputs: Sequence[str], others: Sequence[str]) -> bool:
    """Whether two lists of inputs name one file, be it by another path, its folder or a pattern."""
    if set(inputs) & set(others):  # a sample and standard input are no files
        return True
    files = {file.resolve() for file in _existing_files(inputs)}
    return any(file.resolve() in files for file in _existing_files(others))


def _existing_files(inputs: Iterable[str]) -> list[Path]:
    """The files that the inputs name. What is wrong with an input is said when it is read."""
    files: list[Path] = []
    with warnings.catch_warnings(action="ignore", category=ReadingWarning):
        for given in inputs:
            with suppress(DataError):
                files += list_files(given)
    return [file for file in files if file.exists()]


def _set_weight_kind(models: dict[str, Any], kind: str) -> None:
    is_taken = False
    for model in models.values():
        keys = [key for key in model.get_params() if key.endswith("weight_kind")]
        model.set_params(**dict.fromkeys(keys, kind))
        is_taken = is_taken or bool(keys)
    if not is_taken:
        raise ParameterError(f"--weight-kind makes no difference to {' or '.join(models)}. Leave it out.")


def _parse_setting(setting: str) -> tuple[str, Any]:
    key, equals, text = setting.partition("=")
    if not equals:
        raise ParameterError(f"--set takes KEY=VALUE, as in --set prior=0.5, not {setting!r}.")
    return key.strip(), _parse_value(text.strip())


def _parse_value(text: str) -> Any:
    """TOML, or None, True or False; anything else is a number, a word, or words in [brackets]."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    with suppress(ValueError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    if text.startswith("[") and text.endswith("]"):
        return [word.strip() for word in text[1:-1].split(",")]
    with suppress(ValueError):
        return float(text)
    return text

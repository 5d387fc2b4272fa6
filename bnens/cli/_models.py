"""The models that a command's arguments name: cards with their settings, saved files, and the rule around either."""

import tomllib
import zipfile
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from bnens._basics.arguments import suggestion
from bnens._core.networks.public import Network, public_network
from bnens._estimators.access import networks_of, without_rule
from bnens._estimators.decision import RULE_ARGUMENTS, DecisionClassifier, under_rule
from bnens._estimators.inner_models import with_cards_built
from bnens._estimators.training import random_generator, seeded
from bnens._storage.files import load
from bnens.cards import Card, list_cards, read_card
from bnens.cli._arguments import DEFAULT_MODEL
from bnens.evaluation._metrics import DEFAULT_METRIC, METRICS
from bnens.exceptions import ParameterError
from bnens.interop._import import is_network_file, read

_CONSTANTS = {"None": None, "True": True, "False": False}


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
    rule = _given_rule(arguments)  # what a card says of the rule stays, unless a flag replaces it
    return {
        name: under_rule(own, rule, is_fitted=False, for_positive_alone=keep_positive) for name, own in models.items()
    }


def _inner_models(card: Card) -> dict[str, Any]:
    """The model that the card's wraps, if any, by its argument. It is built, as a card's name could take no setting."""
    model = with_cards_built(card.build())
    if isinstance(model, DecisionClassifier):
        return {"estimator": without_rule(model)}
    return {key: inner for key in ("estimator", "ensemble") if (inner := getattr(model, key, None)) is not None}


def _setting_keys(card: Card) -> dict[str, str]:
    """The argument that each key of --set stands for. It reaches through a decision rule to the estimator."""
    model = card.build(**_inner_models(card))
    keys = {key: key for key in model.get_params()}
    if isinstance(model, DecisionClassifier):
        keys |= {key: f"estimator__{key}" for key in without_rule(model).get_params()}
    return keys


def _build(card: Card, keys: dict[str, str], settings: dict[str, Any]) -> Any:
    """The card's model with the settings that it takes, on every core unless the card or a setting says otherwise."""
    n_jobs = getattr(without_rule(card.build()), "n_jobs", None)
    wanted = {"n_jobs": -1 if n_jobs is None else n_jobs, **settings}
    return card.build(**_inner_models(card) | {keys[key]: value for key, value in wanted.items() if key in keys})


def _set_weight_kind(models: dict[str, Any], kind: str) -> None:
    keys = {name: [key for key in model.get_params() if key.endswith("weight_kind")] for name, model in models.items()}
    if not any(keys.values()):
        raise ParameterError(f"--weight-kind makes no difference to {' or '.join(models)}. Leave it out.")
    for name, model in models.items():
        model.set_params(**dict.fromkeys(keys[name], kind))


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
    if is_network_file(path) and path.is_file() and not zipfile.is_zipfile(path):
        if target is None:
            raise ParameterError(
                f"{path} does not name its class. Name it with --target in a verb such as predict or inspect, "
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


def chosen_metric(arguments: Namespace) -> str:
    metric = DEFAULT_METRIC if arguments.metric is None else arguments.metric
    if metric not in METRICS:
        raise ParameterError(f"--metric {metric} is not known. {suggestion(metric, METRICS)}")
    return metric


# The rule: --positive, --costs, --threshold, --class-prior, --abstain, --coverage and --by-class


def cost_files(arguments: Namespace) -> list[str]:
    """The values of --costs that are paths."""
    return [value for value in arguments.costs or () if "=" not in value or value.endswith(".csv")]


def with_rule_fitted(model: Any, arguments: Namespace) -> Any:
    """A saved model under the flags' rule, without fitting it again. What no flag replaces stays as it was saved."""
    return under_rule(model, _given_rule(arguments), is_fitted=True, for_positive_alone=True)


def _given_rule(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `DecisionClassifier` that the flags set, with None for the others."""
    costs = _given_costs(arguments) if arguments.costs else None
    priors = ",".join(arguments.class_prior) if arguments.class_prior else None
    return {name: getattr(arguments, name) for name in RULE_ARGUMENTS} | {"costs": costs, "class_prior": priors}


def _given_costs(arguments: Namespace) -> Any:
    """A file's matrix, or else text, which is read once the classes are known."""
    files = cost_files(arguments)
    if not files:
        return ",".join(arguments.costs)
    if not Path(files[0]).is_file():
        raise ParameterError(
            f"--costs takes TRUE:PREDICTED=COST items, gain=100,cost=10 or a CSV file, and there is no file {files[0]}."
        )
    if len(arguments.costs) > 1:
        raise ParameterError("A file in --costs holds the whole matrix. Give no other --costs with it.")
    return _read_matrix(files[0])


def _read_matrix(path: str) -> Any:
    """The first row names the predicted classes, and the first column the true ones."""
    form = "It must be CSV in UTF-8, with the predicted classes in its first row and the true ones in its first column."
    try:
        cells = pd.read_csv(path, header=None, dtype=str, keep_default_na=False, encoding="utf-8-sig")
        matrix = cells.iloc[1:, 1:].astype(float)
    except ValueError as error:
        raise ParameterError(f"The costs in {path} cannot be read: {str(error).strip()}. {form}") from None
    if matrix.empty or matrix.shape[0] != matrix.shape[1]:
        raise ParameterError(f"The costs in {path} are not a square matrix. {form}")
    return matrix.set_axis(cells.iloc[1:, 0].tolist(), axis=0).set_axis(cells.iloc[0, 1:].tolist(), axis=1)

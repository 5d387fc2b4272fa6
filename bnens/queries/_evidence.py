"""What every query starts from: the model's joint distribution, and what is known of a case as `Evidence`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bnens._basics.arguments import listing, suggestion
from bnens._basics.labels import Label, as_column, plain
from bnens._core.counts.counts import lacking_states
from bnens._core.data.columns import Column, as_numbers, encode_discrete
from bnens._core.data.encoding import Encoded, Encoder
from bnens._core.data.schema import Schema, check_raw_units, feature_cells, slot_of, unknown_rows
from bnens._core.data.table import Table
from bnens._core.families.draws import safe_log
from bnens._core.families.registry import family_of
from bnens._core.networks.inference import Evidence
from bnens._core.networks.network import JointMixture
from bnens._core.networks.scores import log_sum
from bnens._estimators.access import Model, fitted_network_model, kind_of
from bnens.exceptions import DataError, ParameterError

# Raw values by the name of their variable. A Series, such as a row of a frame, serves too.
Given: TypeAlias = Mapping[Any, Any] | pd.Series | None
# By the name of a variable, a weight for each of its states.
Likelihood: TypeAlias = Mapping[Any, Mapping[Any, float] | pd.Series] | None


def joint_of(model: Model, purpose: str) -> JointMixture:
    """`purpose` ends the sentence "so it cannot ...", as in "simulate rows"."""
    joint = fitted_network_model(model).joint()
    if joint is None:
        raise ParameterError(
            f"This {kind_of(model)} only gives probabilities of the class. It defines no one joint distribution "
            f"of the features, so it cannot {purpose}. Fit a model that does, such as tan, kdb, aode or gaussian_tan."
        )
    check_raw_units(joint.schema, purpose)
    return joint


def queried_schema(model: Model) -> Schema:
    """That of the joint, if there is one. Unlike the model's own, it has any latent variables."""
    fitted = fitted_network_model(model)
    return (fitted.joint() or fitted).schema


def read_evidence(schema: Schema, given: Given, likelihood: Likelihood = None) -> Evidence:
    """Its one row lacks whatever is not given as a single value.

    None or NaN is an empty cell: a state of its own where the model has one, and otherwise unknown.
    """
    values, likelihoods = named_values(schema, given), {}
    for name, weights in _by_name(schema, likelihood, "`likelihood`").items():
        if name in values:
            raise ParameterError(f"{name!r} is both in `given` and in `likelihood`. Leave it out of one of them.")
        likelihoods[name] = safe_log(_read_likelihood(schema, name, weights))
    row, label = unknown_rows(schema, 1), None
    for name, value in values.items():
        if pd.api.types.is_list_like(value):
            likelihoods[name] = safe_log(_read_set(schema, name, value))
        elif name == schema.target:
            label = _class_position(schema, value)
        elif not family_of(schema, name).has_single_values:
            row = _with_text(schema, row, name, value)
        else:
            feature_cells(schema, row, name)[0] = _encode(schema[name], value)
    _fill_calendar(schema, values, row)
    return Evidence(row, label, likelihoods)


def _fill_calendar(schema: Schema, values: Mapping[str, Any], row: Encoded) -> None:
    """Give the row the weekday, month and hour of each date among the `values`, unless those are given themselves."""
    for column in schema.columns:
        if column.calendar is None or column.name in values or column.calendar.source not in values:
            continue
        source = schema[column.calendar.source]
        date = values[source.name]
        if not pd.api.types.is_list_like(date) and not (isinstance(date, str) and date in source.states):
            seconds = as_numbers(source.name, as_column([date], source.name))
            encode_discrete(column, column.calendar.values(seconds), feature_cells(schema, row, column.name))


def _with_text(schema: Schema, row: Encoded, name: str, text: Any) -> Encoded:
    if schema[name].is_matrix:
        raise ParameterError(f"{name!r} is a matrix of counts, which cannot be given as one value. Use predict_proba.")
    bags = list(row.bags)
    bags[slot_of(schema, name)] = schema[name].count_words(np.array([text], dtype=object))
    return replace(row, bags=tuple(bags))


def named_values(schema: Schema, given: Given) -> dict[str, Any]:
    """What is given, by the schema's names."""
    return _by_name(schema, given, "`given`")


def _by_name(schema: Schema, items: Any, argument: str) -> dict[str, Any]:
    if items is None:
        return {}
    if not isinstance(items, Mapping | pd.Series):
        raise ParameterError(f"{argument} must be a dict by column, not a {type(items).__name__}.")
    values = {}
    for reference, value in items.items():
        name = variable_name(schema, reference, argument)
        if name in values:
            raise ParameterError(f"{argument} names {name!r} twice. Name it once.")
        values[name] = value
    return values


def _read_set(schema: Schema, name: str, values: Any) -> np.ndarray:
    """One for each state that is among the values, and zero for the others."""
    if isinstance(values, Mapping):
        raise ParameterError(f"`given` has a dict for {name!r}. Weights of states go in `likelihood`.")
    weights = np.zeros(len(states_of(schema, name, "be given as a list")))
    weights[[_state(schema, name, value) for value in values]] = 1.0
    if not weights.any():
        raise ParameterError(f"`given` has an empty list for {name!r}. List the states that it may have.")
    return weights


def _read_likelihood(schema: Schema, name: str, by_state: Any) -> np.ndarray:
    states = states_of(schema, name, "have a `likelihood`")
    if not isinstance(by_state, Mapping | pd.Series):
        raise ParameterError(
            f"`likelihood` must have a dict of weights by state for {name!r}, not a {type(by_state).__name__}."
        )
    weights = np.full(len(states), np.nan)
    for value, weight in by_state.items():
        state = _state(schema, name, value)
        if not np.isnan(weights[state]):
            raise ParameterError(f"`likelihood` has two weights for the state {states[state]!r} of {name!r}. Give one.")
        if not isinstance(plain(weight), int | float) or not 0 <= weight < np.inf:
            raise ParameterError(f"`likelihood` of {name!r} has {weight!r}. A weight must be a number of zero or more.")
        weights[state] = weight
    if name != schema.target and schema[name].missing_level and np.isnan(weights[-1]):
        weights[-1] = 0.0  # something was observed, so the cell is not empty
    if absent := [state for state, weight in zip(states, weights, strict=True) if np.isnan(weight)]:
        raise ParameterError(
            f"`likelihood` of {name!r} has no weight for {listing(absent)}. Give one for each state: zero rules it out."
        )
    if not weights.any():
        raise ParameterError(f"`likelihood` of {name!r} is zero for every state. At least one must be positive.")
    return weights


def _state(schema: Schema, name: str, value: Any) -> int:
    """The position of the state that one value of a set or of a likelihood stands for."""
    if pd.api.types.is_list_like(value):
        raise ParameterError(f"A state of {name!r} must be one value, not a {type(value).__name__}.")
    state = _class_position(schema, value) if name == schema.target else int(_encode(schema[name], value))
    if state is None or state == len(states_of(schema, name)):
        raise DataError(f"The model has no state for an empty cell of {name!r}. Leave {value!r} out of its states.")
    return state


def states_of(schema: Schema, name: str, purpose: str = "") -> tuple[Label, ...]:
    """The labels of a variable's states. If it has none, `purpose` ends the sentence "so it cannot ..."."""
    if name == schema.target:
        return schema.classes
    if lacking_states(schema, [name]):
        family = family_of(schema, name)
        raise ParameterError(f"{name!r} is {family.name} and has no states, so it cannot {purpose}. {family.remedy}")
    return schema[name].states


def is_observed(schema: Schema, evidence: Evidence, name: str) -> bool:
    """Whether the variable is given as one value."""
    if name == schema.target:
        return evidence.label is not None
    return not schema[name].is_unobserved(feature_cells(schema, evidence.rows, name))[0]


def check_asked(joint: JointMixture, evidence: Evidence, names: Sequence[str]) -> None:
    """Refuse to answer for a variable that is given or that the network leaves out, and warn of unused evidence."""
    schema, described = joint.schema, {joint.schema.target, *joint.features}
    for name in names:
        if name not in described:
            raise ParameterError(
                f"The model's network leaves out {name!r}, so it has no distribution for it. "
                "Fit a model that keeps every feature, such as tan."
            )
        if is_observed(schema, evidence, name):
            raise both_given_and_asked(name)
    # A feature that says nothing of the class may still say much of another feature.
    left_out = [name for name in schema.features if name not in described]
    unused = [name for name in left_out if is_observed(schema, evidence, name) or name in evidence.likelihoods]
    if unused and list(names) != [schema.target]:
        warnings.warn(f"The model's network leaves out {listing(unused)}, so the answer ignores that.", stacklevel=3)


def both_given_and_asked(name: str) -> ParameterError:
    return ParameterError(f"{name!r} is both given and asked for. Leave it out of `given`, or ask for another column.")


def log_joint_with(joint: JointMixture, evidence: Evidence, names: Sequence[str]) -> np.ndarray:
    """log p(evidence, these variables), with an axis for each."""
    return log_sum(
        network.inference.question(evidence, names).answer().logs[0] + np.log(weight)
        for network, weight in zip(joint.networks, joint.weights, strict=True)
    )


@dataclass(frozen=True, eq=False)
class _WeighedJoint(JointMixture):
    """A joint times some log `likelihoods`."""

    likelihoods: Mapping[str, np.ndarray]

    def log_joint(self, encoded: Encoded) -> np.ndarray:
        evidence = Evidence(encoded, None, self.likelihoods)
        pairs = zip(self.networks, self.weights, strict=True)
        return log_sum(network.inference.log_joint(evidence) + np.log(weight) for network, weight in pairs)


def weighed(joint: JointMixture, evidence: Evidence) -> JointMixture:
    """The joint whose `log_joint` takes in the likelihoods of the evidence, for code that knows only rows."""
    return _WeighedJoint(joint.networks, joint.weights, evidence.likelihoods) if evidence.likelihoods else joint


def distribution_of_numbers(joint: JointMixture, evidence: Evidence, name: str) -> pd.Series:
    """What the family of a feature without states shows of it."""
    joint, label = weighed(joint, evidence), evidence.label
    classes = slice(None) if label is None else slice(label, label + 1)
    check_possible(joint.log_joint(evidence.rows)[:, classes])
    return family_of(joint.schema, name).distribution(joint, evidence.rows, name, classes)


def variable_name(schema: Schema, reference: Any, argument: str) -> str:
    """The feature or the class that a user's name stands for. An array's columns also go by their positions."""
    name = str(reference)
    if schema.naming == "positions" and name.isdecimal():
        name = f"x{name}"
    if name != schema.target and name not in schema.features:
        hint = suggestion(reference, (schema.target, *schema.features))
        raise DataError(f"{argument} names {reference!r}, which is not a column of the model. {hint}")
    return name


def check_possible(log_joint: np.ndarray) -> None:
    """Refuse evidence whose log probability is minus infinity together with every class."""
    if np.isneginf(log_joint).all():
        raise DataError(
            "The given values have probability zero under this model, so nothing follows from them. "
            "Check them, or leave one of them out."
        )


def _class_position(schema: Schema, value: Any) -> int | None:
    if pd.isna(value):
        return None
    if plain(value) not in schema.classes:
        raise _unknown_level(schema.target, value, schema.classes)
    return schema.classes.index(plain(value))


def _encode(column: Column, value: Any) -> float:
    """A state's label, as a query shows it, stands for that state."""
    if isinstance(value, str) and value in column.states:
        return column.states.index(value)
    if pd.isna(value):
        return column.n_states - 1 if column.missing_level else column.unobserved_value
    cells = np.array([value]) if isinstance(value, float) else as_column([value], column.name)
    if not column.n_states:
        return float(Encoder([column], Table((column.name,), (cells,), "headers", 1)).encode().values[0, 0])
    code = np.empty(1, dtype=np.int64)
    if encode_discrete(column, cells, code):
        raise _unknown_level(column.name, value, column.levels)
    return int(code[0])


def _unknown_level(name: str, value: Any, levels: tuple[Any, ...]) -> DataError:
    texts = [str(level) for level in levels]
    if str(value) in texts:
        level = levels[texts.index(str(value))]
        hint = f"Did you mean {level!r}, of type {type(level).__name__}?"
    else:
        hint = suggestion(value, texts)
    return DataError(f"The model knows no level {plain(value)!r} of {name!r}. {hint}")

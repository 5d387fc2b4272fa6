"""The distribution of one variable given some others, and the feature that is most worth asking for."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, softmax

from bnens._basics.arguments import listing
from bnens._basics.labels import as_column, label_array
from bnens._core.data.columns import Column
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, feature_cells, hide, narrow_rows
from bnens._core.data.table import Table
from bnens._core.networks.mixture import JointMixture
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, fitted_network_model
from bnens.exceptions import ParameterError
from bnens.queries._evidence import Given, check_possible, named_values, read_given, variable_name
from bnens.queries._joint import joint_of
from bnens.queries._quadrature import Quadrature, integrate

_QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)
# Bits are compared after rounding, so that features equal but for rounding keep the order of the columns.
_DECIMALS = 12


def query(model: Model, variable: Any, given: Given = None) -> pd.Series:
    """The distribution of the class or of a feature, given the values of any other variables.

    Parameters
    ----------
    model : fitted classifier or Network
        Any model made of networks answers for the class. A feature needs a model with one joint distribution: a single
        network, AODE, A2DE or Bayesian TAN.
    variable : str
        The name of a feature, or that of the class, which is ``model.schema_.target``.
    given : dict, default=None
        The evidence: raw values by name, which may include the class. What is left out is unknown, and is summed out.
        A value of None is an empty cell.

    Returns
    -------
    Series
        The probability of each class, level or bin. For a Gaussian feature, its "mean", its standard deviation "sd",
        and its quantiles "2.5%", "25%", "50%", "75%" and "97.5%".

    Raises
    ------
    ParameterError
        If the variable is also given, or the model has no distribution for it.

    See Also
    --------
    impute : The best value for every empty cell of a table.
    simulate : Draws of all the variables together, given the same evidence.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> bnens.queries.query(model, "illness", {"fever": "yes"}).round(2).to_dict()
    {'cold': 0.21, 'flu': 0.79}
    >>> bnens.queries.query(model, "fever", {"illness": "flu"}).round(2).to_dict()
    {'no': 0.2, 'yes': 0.8}
    """
    fitted = fitted_network_model(model)
    schema = fitted.schema
    name = variable_name(schema, variable, "The query")
    if name == schema.target:
        return _probabilities(_query_class(fitted, given), schema.classes, name)

    joint = joint_of(model, f"give the distribution of {name!r}")
    if name not in joint.features:
        raise ParameterError(
            f"The model's network leaves out {name!r}, so it has no distribution for it. "
            "Fit a model that keeps every feature, such as tan."
        )
    row, label = read_given(schema, given)
    if _is_known(schema, row, name):
        raise _both_given_and_asked(name)
    _warn_of_left_out(joint, row)
    classes = slice(None) if label is None else slice(label, label + 1)
    column = schema[name]
    if not column.is_discrete:
        check_possible(joint.log_joint(row)[:, classes])
        return _summary(integrate(joint, row, name, classes), column)
    (logs,) = _log_joints_by_state(joint, row, [name])
    check_possible(logs[:, classes])
    return _probabilities(softmax(logs[:, classes]).sum(axis=1), column.states, name)


def next_question(model: Model, given: Given = None) -> pd.Series:
    """How much each unknown feature is expected to tell of the class, for one case.

    It says which test to run or which question to ask next. It looks one question ahead, and knows nothing of costs.

    Parameters
    ----------
    model : fitted classifier or Network
        One with a joint distribution: a single network, AODE, A2DE or Bayesian TAN.
    given : dict, default=None
        The answers so far, as raw values by name, without the class. A value of None is an empty cell, which is not
        asked for again.

    Returns
    -------
    Series
        For each feature that is not given, its mutual information with the class given the answers, in bits. The
        largest comes first. A feature that the network leaves out has zero.

    See Also
    --------
    query : The probabilities of the class, given the answers so far.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> bnens.queries.next_question(model).round(2).to_dict()
    {'fever': 0.33, 'cough': 0.02}
    >>> bnens.queries.next_question(model, {"fever": "yes"}).round(2).to_dict()
    {'cough': 0.01}
    """
    joint = joint_of(model, "choose the next question")
    schema = joint.schema
    asked = named_values(schema, given)
    row, label = read_given(schema, asked)
    if label is not None:
        raise ParameterError(f"The class {schema.target!r} is given, so no question can tell more of it. Leave it out.")
    check_possible(joint.log_joint(row))

    bits = {name: 0.0 for name in schema.features if name not in asked}
    unknown = [name for name in joint.features if name in bits]
    discrete = [name for name in unknown if schema[name].is_discrete]
    for name, logs in zip(discrete, _log_joints_by_state(joint, row, discrete), strict=True):
        bits[name] = _information(softmax(logs))
    for name in unknown:
        if not schema[name].is_discrete:
            masses = integrate(joint, row, name).masses
            bits[name] = _information(masses.reshape(-1, len(schema.classes)))
    ranked = sorted(bits, key=lambda name: -round(bits[name], _DECIMALS))
    index = pd.Index(ranked, name="feature")
    return pd.Series([bits[name] for name in ranked], index=index, name="bits", dtype=float)


def _query_class(fitted: FittedModel, given: Given) -> np.ndarray:
    """From the joint if there is one, so that all of a model's answers obey Bayes' rule together."""
    schema = fitted.schema
    row, label = read_given(schema, given)
    if label is not None:
        raise _both_given_and_asked(schema.target)
    joint = fitted.joint()
    if joint is not None:
        (logs,) = joint.log_joint(row)
        check_possible(logs)
        return softmax(logs)
    if fitted.reads_raw_cells:
        return fitted.proba(_raw_row(schema, given))[0]
    for network in fitted.networks:
        logs = network.log_joint(narrow_rows(row, schema, network.schema))
        if not np.isneginf(logs).all():
            break
    check_possible(logs)
    return fitted.proba(row)[0]


def _raw_row(schema: Schema, given: Given) -> Encoded:
    """The row for members that each read a table in their own way."""
    values = named_values(schema, given)
    cells = tuple(as_column([values.get(name)], name) for name in schema.features)
    row = Encoded.of_raw(Table(schema.features, cells, schema.naming, 1))
    return hide(schema, row, [name for name in schema.features if name not in values])


def _log_joints_by_state(joint: JointMixture, row: Encoded, names: Sequence[str]) -> list[np.ndarray]:
    """For each of these discrete features, log p(its state, the row's cells, class): (n_states, n_classes)."""
    if not names:
        return []
    sizes = [joint.schema[name].n_states for name in names]
    ends = np.cumsum(sizes)
    rows = row.take(np.zeros(ends[-1], dtype=np.intp))
    for name, size, end in zip(names, sizes, ends, strict=True):
        feature_cells(joint.schema, rows, name)[end - size : end] = np.arange(size)
    return np.split(joint.log_joint(rows), ends[:-1])


def _information(table: np.ndarray) -> float:
    """The mutual information, in bits, of the two axes of a table of probabilities."""
    nats = entr(table.sum(axis=0)).sum() + entr(table.sum(axis=1)).sum() - entr(table).sum()
    return max(0.0, float(nats / np.log(2)))


def _is_known(schema: Schema, row: Encoded, name: str) -> bool:
    return not schema[name].is_unobserved(feature_cells(schema, row, name))[0]


def _warn_of_left_out(joint: JointMixture, row: Encoded) -> None:
    """A feature that says nothing of the class may still say much of another feature."""
    described = set(joint.features)
    left_out = [name for name in joint.schema.features if name not in described and _is_known(joint.schema, row, name)]
    if left_out:
        warnings.warn(f"The model's network leaves out {listing(left_out)}, so the answer ignores that.", stacklevel=3)


def _both_given_and_asked(name: str) -> ParameterError:
    return ParameterError(f"{name!r} is both given and asked for. Leave it out of `given`, or ask for another column.")


def _probabilities(values: np.ndarray, states: Sequence[Any], name: str) -> pd.Series:
    return pd.Series(values, index=pd.Index(label_array(states), name=name), name="probability")


def _summary(quadrature: Quadrature, column: Column) -> pd.Series:
    mean, deviation = quadrature.mean_and_deviation()
    figures: dict[str, Any] = {"mean": mean, "sd": deviation}
    for share in _QUANTILES:
        figures[f"{100 * share:g}%"] = quadrature.quantile(share)
    if column.is_date:
        figures = {key: pd.Timestamp(round(seconds), unit="s") for key, seconds in figures.items()}
        figures["sd"] = pd.Timedelta(round(deviation), unit="s")
    return pd.Series(figures, name="value").rename_axis(column.name)

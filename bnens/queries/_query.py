"""Probabilities under a model: of variables given others, of the class after one more answer, and of whole rows."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, softmax

from bnens._basics.arguments import TableLike, listing
from bnens._basics.labels import as_column, label_array
from bnens._basics.limits import MAX_CELLS
from bnens._core.counts.counts import lacking_states, split_by_states
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import Schema, align_features, feature_cells, hide, narrow_rows, narrow_schema
from bnens._core.data.table import Table
from bnens._core.families.categorical.states import sum_out_class
from bnens._core.families.registry import by_family
from bnens._core.graphs.elimination import ROW, LogFactor
from bnens._core.networks.inference import Evidence, Inference
from bnens._core.networks.scores import log_sum
from bnens._core.nodes.latent import with_latent_codes
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import Model, apply_to_rows, fitted_network_model
from bnens.exceptions import ParameterError, UnseenCategoryWarning
from bnens.queries._evidence import (
    Given,
    Likelihood,
    both_given_and_asked,
    check_asked,
    check_possible,
    distribution_of_numbers,
    joint_of,
    log_joint_with,
    named_values,
    queried_schema,
    read_evidence,
    states_of,
    variable_name,
    weighed,
)

# With a clique of more joint states than this, it is faster to ask about fewer features at a time.
_LARGE_CLIQUE = MAX_CELLS // 20
# Bits are compared after rounding, so that features equal but for rounding keep the order of the columns.
_DECIMALS = 12


def query(model: Model, variable: Any, given: Given = None, *, likelihood: Likelihood = None) -> pd.Series:
    """The distribution of one variable, or of several together, given what is known of any others.

    Parameters
    ----------
    model : fitted classifier or Network
        Any model made of networks answers for the class, given single values. Anything else needs a model with one
        joint distribution: a single network, AODE, A2DE or Bayesian TAN.
    variable : str or list of str
        The name of a feature, or that of the class, which is ``model.schema_.target``. A list asks for the joint
        distribution of those variables, none of which may be Gaussian.
    given : dict, default=None
        The evidence: raw values by name, which may include the class. What is left out is unknown, and is summed out.
        A value of None is an empty cell. A list of values says that the variable has one of them.
    likelihood : dict of dicts, default=None
        Uncertain evidence, such as ``{"fever": {"yes": 0.8, "no": 0.2}}``: for each state of a variable, how probable
        what was observed would be in that state. Only the ratios matter.

    Returns
    -------
    Series
        The probability of each class, level or bin, with a level of the index for each variable. For a Gaussian
        feature, its "mean", its standard deviation "sd", and its quantiles "2.5%", "25%", "50%", "75%" and "97.5%".

    Raises
    ------
    ParameterError
        If the variable is also given, or the model has no distribution for it.

    See Also
    --------
    most_probable : The most probable state of all the unknown variables together.
    sensitivity : How far each entry of the tables moves the answer.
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
    >>> unsure = {"fever": {"yes": 0.8, "no": 0.2}}
    >>> bnens.queries.query(model, ["illness", "fever"], likelihood=unsure).round(2).to_dict()
    {('cold', 'no'): 0.23, ('cold', 'yes'): 0.15, ('flu', 'no'): 0.04, ('flu', 'yes'): 0.58}
    """
    schema = queried_schema(model)
    references = list(variable) if pd.api.types.is_list_like(variable) else [variable]
    names = [variable_name(schema, reference, "The query") for reference in references]
    if not names or len(set(names)) < len(names):
        raise ParameterError(f"The query must name one or more different variables, not {references!r}.")
    evidence = read_evidence(schema, given, likelihood)
    if names == [schema.target] and not evidence.likelihoods:
        return _probability_series(schema, names, _query_class(fitted_network_model(model), evidence, given))

    purpose = "take a list of values or a likelihood" if evidence.likelihoods else None
    joint = joint_of(model, purpose or f"give the distribution of {listing(names)}")
    check_asked(joint, evidence, names)
    if names != [schema.target] and len(names) == 1 and lacking_states(schema, names):
        return distribution_of_numbers(joint, evidence, names[0])
    for name in names:
        states_of(schema, name, "be asked for together with other variables")
    logs = log_joint_with(joint, evidence, names)
    check_possible(logs)
    return _probability_series(schema, names, softmax(logs))


def _probability_series(schema: Schema, names: list[str], probabilities: np.ndarray) -> pd.Series:
    levels = [pd.Index(label_array(states_of(schema, name)), name=name) for name in names]
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)
    return pd.Series(probabilities.ravel(), index=index, name="probability")


def next_question(model: Model, given: Given = None, *, likelihood: Likelihood = None) -> pd.Series:
    """How much each unknown feature is expected to tell of the class, for one case.

    It says which test to run or which question to ask next. It looks one question ahead, and knows nothing of costs.

    Parameters
    ----------
    model : fitted classifier or Network
        One with a joint distribution: a single network, AODE, A2DE or Bayesian TAN.
    given : dict, default=None
        The answers so far, as raw values by name, without the class. A value of None is an empty cell, which is not
        asked for again. A feature that is given as a list of values may be.
    likelihood : dict of dicts, default=None
        Uncertain answers, as in `query`.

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
    evidence = read_evidence(schema, given, likelihood)
    if evidence.label is not None:
        raise ParameterError(f"The class {schema.target!r} is given, so no question can tell more of it. Leave it out.")
    check_possible(log_joint_with(joint, evidence, [schema.target]))

    answered = named_values(schema, given).keys() - evidence.likelihoods.keys()
    bits = {name: 0.0 for name in schema.features if name not in answered and not schema[name].is_latent}
    discrete, numbers = split_by_states(schema, [name for name in joint.features if name in bits])
    by_network = [_log_joints_with_class(own.inference, evidence, discrete, schema.target) for own in joint.networks]
    for name in discrete:
        logs = log_sum(own[name] + np.log(weight) for own, weight in zip(by_network, joint.weights, strict=True))
        bits[name] = _information(softmax(logs))
    for family, names in by_family(schema, numbers).items():
        tables = family.joints_with_class(weighed(joint, evidence), evidence.rows, names)
        bits.update(zip(names, map(_information, tables), strict=True))
    ranked = sorted(bits, key=lambda name: -round(bits[name], _DECIMALS))
    index = pd.Index(ranked, name="feature")
    return pd.Series([bits[name] for name in ranked], index=index, name="bits", dtype=float)


def _log_joints_with_class(
    inference: Inference, evidence: Evidence, names: Sequence[str], target: str
) -> dict[str, np.ndarray]:
    """For each of these discrete features, log p(its state, class, evidence): (n_states, n_classes).

    A likelihood of one for each state changes nothing, and the derivative with respect to it is that joint. So one
    pass through the network and back serves all the features.
    """
    if len(names) == 1:
        return {names[0]: inference.question(evidence, [*names, target]).answer().logs[0]}
    question = inference.question(evidence, [target], names)
    if question.plan.most_states > _LARGE_CLIQUE and names:
        # Features that are near in topological order tend to share their ancestors.
        asked = set(names)
        names = [name for name in inference.tables if name in asked]
        first, second = names[: len(names) // 2], names[len(names) // 2 :]
        found = _log_joints_with_class(inference, evidence, first, target)
        return found | _log_joints_with_class(inference, evidence, second, target)
    ones = [LogFactor((name,), np.zeros(inference.tables[name].logs.shape[-1])) for name in names]
    slopes = question._replace(factors=ones + question.factors).answer(keep_steps=True).slopes(range(len(names)))
    return {name: slopes[position].over((ROW, name, target))[0] for position, name in enumerate(names)}


def _query_class(fitted: FittedModel, evidence: Evidence, given: Given) -> np.ndarray:
    """From the joint if there is one, so that all of a model's answers obey Bayes' rule together."""
    schema, row = fitted.schema, evidence.rows
    if evidence.label is not None:
        raise both_given_and_asked(schema.target)
    joint = fitted.joint()
    if joint is not None:
        (logs,) = joint.log_joint(row)
        check_possible(logs)
        return softmax(logs)
    if fitted.reads_raw_cells:
        return fitted.proba(_raw_row(schema, given))[0]
    for network in fitted.networks:
        # A forest's network has bins or units of its own, so it cannot read this row. It rules no row out.
        if not set(network.schema.columns) <= set(schema.columns):
            break
        logs = network.log_joint(narrow_rows(row, schema, network.schema))
        if not np.isneginf(logs).all():
            break
    else:
        check_possible(logs)
    return fitted.proba(row)[0]


def _raw_row(schema: Schema, given: Given) -> Encoded:
    """The row for members that each read a table in their own way."""
    values = named_values(schema, given)
    cells = tuple(as_column([values.get(name)], name) for name in schema.features)
    row = Encoded.of_raw(Table(schema.features, cells, schema.naming, 1))
    return hide(schema, row, [name for name in schema.features if name not in values])


def _information(table: np.ndarray) -> float:
    """The mutual information, in bits, of the two axes of a table of probabilities."""
    nats = entr(table.sum(axis=0)).sum() + entr(table.sum(axis=1)).sum() - entr(table).sum()
    return max(0.0, float(nats / np.log(2)))


# How probable a whole row is


def log_density(model: Model, X: TableLike) -> np.ndarray:
    """How probable each row's features are under the model. Unusual rows get low values.

    It is the natural logarithm of P(features), with the class summed out. A binned number contributes the probability
    of its bin, so an extreme number is no rarer than the rest of its end bin. A Gaussian number contributes its
    density, in its own unit.

    An empty cell that is no state of its own is summed out, with a warning: its row cannot be compared with rows that
    have the cell. A row with a level that the model has never seen gets minus infinity, with a warning.

    Parameters
    ----------
    model : fitted classifier or Network
        It must define one joint distribution, as naive Bayes, TAN, KDB and AODE do.
    X : table of shape (n_rows, n_features)
        The rows to score. They need no labels.

    Returns
    -------
    ndarray of shape (n_rows,)
        The log density of each row, in nats.

    Examples
    --------
    The second flower is given a slipped decimal point.

    >>> import bnens
    >>> X = bnens.datasets.load_sample("iris")
    >>> y = X.pop("class")
    >>> model = bnens.TANClassifier(numeric="gaussian").fit(X, y)
    >>> rows = X[:3].copy()
    >>> rows.loc[1, "petal width (cm)"] *= 10
    >>> bnens.queries.log_density(model, rows).round().tolist()
    [1.0, -63.0, 1.0]
    """
    return log_density_without(model, X, ())


def log_density_without(model: Model, X: TableLike, unknown: Collection[str]) -> np.ndarray:
    """As `log_density`, with the features in `unknown` summed out of every row."""
    joint = joint_of(model, "give the density of a row")
    schema = joint.schema
    names = tuple(column.name for column in schema.columns if not column.is_latent)
    table = align_features(narrow_schema(schema, range(len(names))), X, type(model).__name__)
    asked = [name for name in joint.features if name not in unknown and not schema[name].is_latent]

    def score(encoded: Encoded) -> np.ndarray:
        encoded = with_latent_codes(schema, encoded)
        if unknown:
            encoded = hide(schema, encoded, unknown)
        n_unobserved = np.zeros(len(encoded), dtype=np.int32)
        for name in asked:
            n_unobserved += schema[name].is_unobserved(feature_cells(schema, encoded, name))
        return np.column_stack([sum_out_class(joint.log_joint(encoded)), n_unobserved])

    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):  # here they are not "unknown"
        densities, n_unobserved = apply_to_rows(model, score, table, (2,)).T.copy()
    incomplete = np.flatnonzero(n_unobserved)
    if len(incomplete):
        densities[
            incomplete[_has_unseen_level(schema, table.take(incomplete), asked, n_unobserved[incomplete])]
        ] = -np.inf
    if np.isfinite(densities[incomplete]).any():
        warnings.warn(
            "Some rows have empty cells, which were summed out of their density. That can make an unusual row look "
            "ordinary, so compare only rows that lack the same cells.",
            stacklevel=3,
        )
    return densities


def _has_unseen_level(schema: Schema, table: Table, names: list[str], n_unobserved: np.ndarray) -> np.ndarray:
    """A row has an unseen level if more of its values are unobserved than its empty cells account for."""
    cells = dict(zip(table.names, table.columns, strict=True))
    n_empty = np.zeros(table.n_rows, dtype=np.int32)
    for name in names:
        if not schema[name].missing_level:
            n_empty += pd.isna(cells[name][:])
    has_unseen = n_unobserved > n_empty
    if not has_unseen.any():
        return has_unseen
    odd = table.take(np.flatnonzero(has_unseen))
    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
        encoded = schema.encode(odd)
    columns = []
    for name, own in zip(odd.names, odd.columns, strict=True):
        is_unobserved = schema[name].is_unobserved(feature_cells(schema, encoded, name))
        if name in names and (is_unobserved & pd.notna(own[:])).any():
            columns.append(name)
    warnings.warn(
        f"Some rows hold levels of {listing(columns)} that the model has never seen. Their log density is -inf.",
        UnseenCategoryWarning,
        stacklevel=4,
    )
    return has_unseen

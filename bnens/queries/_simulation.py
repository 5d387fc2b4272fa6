"""Exact, independent rows drawn from a model's joint distribution, given some of their values.

A row's network and class are drawn first, given the evidence. The missing ancestors of the evidence follow: the
discrete ones by going back over the steps of an elimination, and then the others, each family drawing its own. The
evidence says nothing more about any other feature, so those are drawn given their parents.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bnens._basics.arguments import Seed, check_integer, listing
from bnens._basics.limits import MAX_SIMULATED_CELLS
from bnens._core.data.columns import Column, as_numbers
from bnens._core.data.encoding import Encoded
from bnens._core.data.schema import feature_cells
from bnens._core.data.threads import split_rows
from bnens._core.families.registry import by_family, check_single_values, family_of
from bnens._core.graphs.elimination import ROW, with_ancestors
from bnens._core.networks.inference import Evidence
from bnens._core.networks.network import FittedNetwork, JointMixture
from bnens._estimators.access import Model
from bnens._estimators.training import random_generator
from bnens.exceptions import ParameterError
from bnens.queries._evidence import Given, Likelihood, check_possible, joint_of, named_values, read_evidence
from bnens.queries._raw_values import as_levels, as_numbers_or_dates, as_raw_values, numbers_in_bins

# Rows times states, in the draw of one feature.
_WORKING_CELLS = 4_000_000


def simulate(
    model: Model, n_rows: int, *, given: Given = None, likelihood: Likelihood = None, random_state: Seed = None
) -> pd.DataFrame:
    """Draw independent rows from the model's joint distribution, or from its distribution given some values.

    Parameters
    ----------
    model : fitted classifier or Network
        It must define one joint distribution, as naive Bayes, TAN, KDB and AODE do.
    n_rows : int
        The number of rows to draw.
    given : dict, default=None
        Raw values of any features, or of the class, that every row is to have. They are conditioned on, so they inform
        their parents as well as their children. A list of values says that every row is to have one of them.
    likelihood : dict of dicts, default=None
        Uncertain evidence, as in `query`.
    random_state : int, RandomState or None, default=None
        Seeds the draws. An int gives the same rows on every call.

    Returns
    -------
    DataFrame of shape (n_rows, n_features + 1)
        The features and then the class. A binned number is drawn about as the training numbers lay in its bin, with
        their point masses, and is whole if they were. The missing state is an empty cell.

    See Also
    --------
    query : The exact distribution of one variable.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> rows = bnens.queries.simulate(model, 5000, given={"illness": "flu"}, random_state=0)
    >>> rows.columns.tolist()
    ['fever', 'cough', 'illness']
    >>> round(float((rows["fever"] == "yes").mean()), 1)
    0.8
    """
    joint = joint_of(model, "simulate rows")
    schema = joint.schema
    check_single_values(schema, joint.features, "simulate rows")
    n_rows = check_integer("`n_rows`", n_rows, 1)
    most_rows = MAX_SIMULATED_CELLS // (len(schema.columns) + 1)
    if n_rows > most_rows:
        raise ParameterError(
            f"`n_rows` is {n_rows:,}, past the limit of {most_rows:,} for this many columns. "
            "Simulate several tables, each with its own seed."
        )
    random = np.random.default_rng(random_generator(random_state).randint(2**32, size=4, dtype=np.uint32))
    evidence = read_evidence(schema, given, likelihood)
    rows, labels = draw_rows(joint, evidence, n_rows, random)
    fixed = {name: value for name, value in named_values(schema, given).items() if name not in evidence.likelihoods}
    table: dict[Any, pd.Series] = {}
    for column in schema.columns:
        header = int(column.name) if schema.naming == "integers" else column.name
        table[header] = _raw_column(column, feature_cells(schema, rows, column.name), fixed.get(column.name), random)
    table[schema.target] = as_levels(schema.classes, labels)
    _warn_of_unmodeled(joint, fixed)
    return pd.DataFrame(table)


def _raw_column(column: Column, cells: np.ndarray, given: Any, random: np.random.Generator) -> pd.Series:
    """A number that was given stays as it is. A bin that was given, by its label, is filled as any other."""
    if column.kind != "binned":
        return as_raw_values(column, cells)
    if pd.isna(given) or given in column.states:
        return as_numbers_or_dates(column, numbers_in_bins(column, cells, random.random(len(cells))))
    if column.is_date:
        given = pd.Timestamp(given)
    return as_numbers_or_dates(column, as_numbers(column.name, np.array([given], dtype=object)).repeat(len(cells)))


def _warn_of_unmodeled(joint: JointMixture, fixed: Mapping[str, Any]) -> None:
    described = set(joint.features)
    drawn = [column for column in joint.schema.columns if column.name not in fixed]
    if left_out := [column.name for column in drawn if column.name not in described]:
        warnings.warn(f"The model does not use {listing(left_out)}, so those cells are empty.", stacklevel=3)
    binned = [column for column in drawn if column.name in described and column.kind == "binned"]
    if one_bin := [column.name for column in binned if not column.cuts]:
        warnings.warn(
            f"The model has only one bin for {listing(one_bin)}, and so draws those values without regard to the "
            'other columns. To simulate how they depend on those, fit with numeric="quantile" or "gaussian".',
            stacklevel=3,
        )


def draw_rows(
    joint: JointMixture, evidence: Evidence, n_rows: int, random: np.random.Generator
) -> tuple[Encoded, np.ndarray]:
    """Rows that agree with the `evidence` of one case, and their classes (n_rows,)."""
    schema = joint.schema
    questions = (network.inference.question(evidence, [schema.target]) for network in joint.networks)
    answers = [question.answer(keep_steps=True) for question in questions]
    scores = np.array([answer.logs[0] for answer in answers]) + np.log(joint.weights)[:, None]
    check_possible(scores)
    pairs = random.choice(scores.size, n_rows, p=softmax(scores.ravel()))
    positions, labels = np.unravel_index(pairs, scores.shape)
    rows = evidence.rows.take(np.zeros(n_rows, dtype=np.intp))
    run_rows = _WORKING_CELLS // max(1, *(column.n_states for column in schema.columns))
    for position in np.unique(positions):
        own = np.flatnonzero(positions == position)
        part = rows.take(own)
        for run in split_rows(slice(0, len(own)), run_rows):
            kept = {ROW: np.zeros_like(own[run]), schema.target: labels[own[run]]}
            for name, states in answers[position].trace(kept, random).items():
                if name not in kept:
                    feature_cells(schema, part, name)[run] = states
        _complete(joint.networks[position], part, labels[own], random)
        rows.codes[:, own] = part.codes
        rows.values[:, own] = part.values
    return rows, labels


def _complete(network: FittedNetwork, rows: Encoded, labels: np.ndarray, random: np.random.Generator) -> None:
    """Draw the missing values in place. All rows lack the same ones, and have their values' discrete ancestors."""
    schema, structure, parameters = network.schema, network.structure, network.parameters
    values = {name: feature_cells(schema, rows, name) for name in structure.features}
    missing = dict.fromkeys(name for name in structure.features if schema[name].is_unobserved(values[name][0]))
    informed = set(with_ancestors(structure.parents, (name for name in structure.features if name not in missing)))
    in_order = [name for name in structure.features if name in informed]
    for family, names in by_family(schema, (name for name in missing if name in informed)).items():
        family.complete(network, rows, labels, names, in_order, random)
    for name in (name for name in missing if name not in informed):
        scope = structure.family(name)
        if name in parameters.predictives:
            of_scope = np.array([values[other] for other in scope])
            values[name][:] = parameters.predictives[name].draw_predictive(of_scope, labels, random)
        else:
            conditional = parameters.conditional(name)
            values[name][:] = family_of(schema, name).draw_values(schema, scope, conditional, labels, values, random)

"""The derivative of a query's answer with respect to every entry of the tables.

The joint of the evidence and a state v of the variable, Z(v), is linear in each entry, and one pass back through the
elimination gives all its derivatives. The answer is P(v) = Z(v) / Z, so dP(v) = (dZ(v) - P(v) dZ) / Z.
"""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bnens._basics.limits import MAX_CELLS
from bnens._core.data.schema import Schema
from bnens._core.graphs.elimination import ROW, LogFactor
from bnens._estimators.access import Model
from bnens.exceptions import ParameterError
from bnens.queries._evidence import (
    Given,
    Likelihood,
    check_asked,
    check_possible,
    joint_of,
    read_evidence,
    states_of,
    variable_name,
)

# Slopes are compared after rounding, so that entries equal but for rounding keep the order of their tables.
_DECIMALS = 12


def sensitivity(model: Model, variable: Any, given: Given = None, *, likelihood: Likelihood = None) -> pd.DataFrame:
    """How far each entry of the probability tables moves the answer to a query.

    It shows which of a network's numbers must be right for that answer. A slope of 2 says that raising the entry by
    0.001 raises the answer by about 0.002. The other entries of its row shrink in proportion, to keep the sum at one.

    Parameters
    ----------
    model : fitted classifier or Network
        One with a joint distribution: a single network, AODE, A2DE or Bayesian TAN.
    variable : str
        The class, or a feature that is not Gaussian.
    given : dict, default=None
        The evidence, as in `query`.
    likelihood : dict of dicts, default=None
        Uncertain evidence, as in `query`.

    Returns
    -------
    DataFrame
        A row for each entry, the most influential first. The index has its "table", the states of the "parents" and
        its "state", after the position of the "network" in a mixture. The column "value" is the entry, and one such as
        "illness=flu" is the exact derivative of that state's probability. Entries that the query does not read are
        left out: those that disagree with a given parent, and tables that sum to one whatever they hold.

    See Also
    --------
    query : The answer itself.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> slopes = bnens.queries.sensitivity(model, "illness", {"fever": "yes"})
    >>> slopes["illness=flu"].head(2).round(2).to_dict()
    {('fever', 'illness=cold', 'no'): 1.17, ('fever', 'illness=cold', 'yes'): -1.17}
    """
    joint = joint_of(model, "give the sensitivity of an answer")
    schema = joint.schema
    if pd.api.types.is_list_like(variable):
        raise ParameterError(f"The sensitivity is that of one variable's answer, so name one and not {variable!r}.")
    name = variable_name(schema, variable, "The query")
    states = states_of(schema, name, "have a sensitivity")
    evidence = read_evidence(schema, given, likelihood)
    check_asked(joint, evidence, [name])

    questions = [network.inference.question(evidence, [name]) for network in joint.networks]
    n_entries = sum(factor.logs.size for question in questions for factor in question.factors)
    if n_entries * len(states) > MAX_CELLS:
        raise ParameterError(
            f"The {len(states):,} states of {name!r} depend on {n_entries:,} entries, which is past the limit of "
            f"{MAX_CELLS:,} slopes. Give more values, or ask about a variable with fewer states."
        )
    answers = [question.answer(keep_steps=True) for question in questions]
    logs = logsumexp([answer.logs[0] for answer in answers] + np.log(joint.weights)[:, None], axis=0)
    check_possible(logs)
    log_total = logsumexp(logs)
    probabilities = np.exp(logs - log_total)

    labels: list[tuple[Any, ...]] = []
    blocks = []
    for position, (network, question, answer) in enumerate(zip(joint.networks, questions, answers, strict=True)):
        slopes = answer.slopes(range(len(question.tables)))
        for index, child in enumerate(question.tables):
            table = network.inference.tables[child]
            parents = {
                parent: question.observed[parent] for parent in table.variables[:-1] if parent in question.observed
            }
            rows = table.at(parents)
            scale = np.log(joint.weights[position]) - log_total
            free = _free_slopes(rows, slopes[index], scale, name, len(states), question.observed.get(child))
            values = np.exp(rows.logs)
            of_answer = _with_covariation(values, free - np.multiply.outer(probabilities, free.sum(axis=0)))
            blocks.append(np.vstack([values.ravel(), of_answer.reshape(len(states), -1)]).T)
            contexts = _contexts(schema, table.variables[:-1], parents)
            labels += product([position], [child], contexts, states_of(schema, child))

    numbers = np.vstack(blocks)
    order = np.argsort(-np.abs(numbers[:, 1:]).max(axis=1).round(_DECIMALS), kind="stable")
    entries = pd.DataFrame(labels, columns=["network", "table", "parents", "state"], dtype=object)
    index = pd.MultiIndex.from_frame(entries.iloc[order, int(len(joint.networks) == 1) :])
    return pd.DataFrame(numbers[order], index, ["value", *(f"{name}={state}" for state in states)])


def _free_slopes(
    rows: LogFactor, slope: LogFactor, log_scale: float, name: str, n_states: int, observed: int | None
) -> np.ndarray:
    """dZ(v) / Z for each of a table's entries, as if it could move alone: (n_states, *the shape of `rows`).

    `observed` is the state of the table's own variable, if that is given.
    """
    # The asked variable may be in the table too. An entry then counts only towards its own state of that variable.
    axes = (ROW, *(() if name in rows.variables else (name,)), *rows.variables)
    slopes = np.broadcast_to(np.exp(slope.over(axes)[0] + log_scale), (n_states, *rows.logs.shape))
    if name in rows.variables:
        slopes = slopes * LogFactor((ROW, name), np.eye(n_states)).over((ROW, *rows.variables))
    return slopes if observed is None else slopes * (np.arange(rows.logs.shape[-1]) == observed)


def _with_covariation(values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The slopes when the rest of an entry's row makes up for it: in proportion, or equally if that is all zero."""
    rest = _sum_of_others(values)
    equally = _sum_of_others(slopes) / (values.shape[-1] - 1) if values.shape[-1] > 1 else slopes.copy()
    return slopes - np.divide(_sum_of_others(slopes * values), rest, out=equally, where=rest > 0)


def _sum_of_others(terms: np.ndarray) -> np.ndarray:
    """Along the last axis. Taking each term from the total instead would lose the others where they are tiny."""
    others = np.zeros(terms.shape)
    others[..., 1:] += terms[..., :-1].cumsum(axis=-1)
    others[..., :-1] += terms[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return others


def _contexts(schema: Schema, parents: tuple[str, ...], observed: dict[str, int]) -> list[str]:
    """A label such as "smoke=yes, age=old" for each joint state of the parents that agrees with the `observed` ones."""
    choices = []
    for parent in parents:
        labels = [f"{parent}={state}" for state in states_of(schema, parent)]
        choices.append([labels[observed[parent]]] if parent in observed else labels)
    return list(map(", ".join, product(*choices)))

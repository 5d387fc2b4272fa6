"""The most probable explanation of what is known."""

from typing import Any

import numpy as np
import pandas as pd

from bnens._core.data.schema import feature_cells
from bnens._core.networks.inference import Evidence
from bnens._core.networks.most_probable import most_probable_explanation
from bnens._estimators.access import Model
from bnens.queries._evidence import (
    Given,
    Likelihood,
    check_asked,
    check_possible,
    distribution_of_numbers,
    is_observed,
    joint_of,
    read_evidence,
)


def most_probable(model: Model, given: Given = None, *, likelihood: Likelihood = None) -> pd.Series:
    """The most probable state of all the unknown variables together, which is the most probable explanation (MPE).

    It can differ from each variable's own most probable state. Those may even be impossible together.

    Parameters
    ----------
    model : fitted classifier or Network
        One with a joint distribution: a single network, AODE, A2DE or Bayesian TAN.
    given : dict, default=None
        The evidence, as in `query`: by name, a raw value or a list of those that the variable may have.
    likelihood : dict of dicts, default=None
        Uncertain evidence, as in `query`.

    Returns
    -------
    Series
        The level, bin or class of each variable of the network that is not given as one value. The states are chosen
        with any unknown Gaussian feature integrated out, and that then gets its mean given them.

    Raises
    ------
    ParameterError
        If the model is a mixture of networks, and too much is unknown for an exact search.

    See Also
    --------
    query : The probability of every state of a few variables.
    impute : The most probable values for the empty cells of a whole table.

    Examples
    --------
    >>> import pandas as pd
    >>> import bnens
    >>> X = pd.DataFrame({"fever": ["yes"] * 3 + ["no"] * 5, "cough": ["dry", "dry", "wet", "wet"] * 2})
    >>> y = pd.Series(["flu"] * 3 + ["cold"] * 5, name="illness")
    >>> model = bnens.NaiveBayesClassifier().fit(X, y)
    >>> bnens.queries.most_probable(model, {"fever": "yes"}).to_dict()
    {'cough': 'dry', 'illness': 'flu'}
    """
    joint = joint_of(model, "give the most probable explanation")
    schema = joint.schema
    evidence = read_evidence(schema, given, likelihood)
    unknown = [name for name in (*joint.features, schema.target) if not is_observed(schema, evidence, name)]
    check_asked(joint, evidence, unknown)
    row, label, log_joint = most_probable_explanation(joint, evidence)
    check_possible(np.array(log_joint))

    def value_of(name: str) -> Any:
        if name == schema.target:
            return schema.classes[label]
        if schema[name].n_states:
            return schema[name].states[feature_cells(schema, row, name)[0]]
        return distribution_of_numbers(joint, Evidence(row, label), name)["mean"]

    return pd.Series(list(map(value_of, unknown)), pd.Index(unknown, name="variable"), dtype=object, name="value")

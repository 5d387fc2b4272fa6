"""Every measure in one table."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from bnens.diversity import _margins, _nonpairwise, _pairwise
from bnens.diversity._predictions import EncodedPredictions

# Each measure, whether a higher or a lower value is more diverse, and what it means.
_MEASURES: list[tuple[Callable[..., float], str, str]] = [
    (_pairwise.q_statistic, "lower", "association of two members' being right"),
    (_pairwise.correlation, "lower", "correlation of two members' being right"),
    (_pairwise.disagreement, "higher", "just one of two members is right"),
    (_pairwise.double_fault, "lower", "two members are both wrong"),
    (_nonpairwise.interrater_kappa, "lower", "agreement on who is right, beyond chance"),
    (_nonpairwise.oracle_entropy, "higher", "how evenly members split into right and wrong"),
    (_nonpairwise.vote_entropy, "higher", "entropy of the votes, in bits"),
    (_nonpairwise.kohavi_wolpert_variance, "higher", "variance of being right, within a row"),
    (_nonpairwise.difficulty, "lower", "variance of the share that is right, between rows"),
    (_nonpairwise.generalized_diversity, "higher", "a second member is right when one fails"),
    (_nonpairwise.coincident_failure_diversity, "higher", "failures are a member's own"),
    (_margins.margin_correlation, "lower", "correlation of two members' raw margins"),
    (_margins.strength, "neither", "mean margin of the vote; higher is more accurate"),
    (_margins.breiman_bound, "lower", "Breiman's bound on the vote's error"),
]


def summary(y_true: Any, predictions: Any) -> pd.DataFrame:
    """A row for each measure: its `value`, whether "higher" or "lower" is `more_diverse`, and its `meaning`.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)

    Returns
    -------
    DataFrame
        Indexed by the names of the measures' functions.
    """
    encoded = EncodedPredictions(y_true, predictions)
    rows = {}
    for measure, more_diverse, meaning in _MEASURES:
        rows[measure.__name__] = (measure(y_true, encoded), more_diverse, meaning)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["value", "more_diverse", "meaning"])
    return table.rename_axis("measure")

"""Every measure in one table."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from bnens.diversity import _margins, _nonpairwise, _pairwise
from bnens.diversity._docstrings import shared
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


@shared
def summary(y_true: Any, predictions: Any) -> pd.DataFrame:
    """Every measure of how the members' answers differ, in one table.

    Parameters
    ----------
    $y_true
    $predictions

    Returns
    -------
    DataFrame
        A row for each measure, indexed by the name of its function, which gives its formula and range. The columns are
        its `value`; `more_diverse`, which is "higher", "lower" or "neither"; and its `meaning` in words.

    See Also
    --------
    structural_matrix : How the members' graphs differ.
    bnens.plots.plot_diversity : Pictures of how the members differ.

    References
    ----------
    Kuncheva and Whitaker (2003). Measures of diversity in classifier ensembles and their relationship with the
    ensemble accuracy. Machine Learning 51.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.SubspaceADEClassifier(5, random_state=0).fit(X[::2], y[::2])
    >>> predictions = bnens.members.member_predictions(model, X[1::2])
    >>> table = bnens.diversity.summary(y[1::2], predictions)
    >>> table[["value", "more_diverse"]].head(4).round(2)
                  value more_diverse
    measure
    q_statistic    0.51        lower
    correlation    0.25        lower
    disagreement   0.28       higher
    double_fault   0.10        lower
    """
    encoded = EncodedPredictions(y_true, predictions)
    rows = {}
    for measure, more_diverse, meaning in _MEASURES:
        rows[measure.__name__] = (measure(y_true, encoded), more_diverse, meaning)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["value", "more_diverse", "meaning"])
    return table.rename_axis("measure")

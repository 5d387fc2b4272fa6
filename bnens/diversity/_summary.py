"""Every measure in one table."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from bnens.diversity import _margins, _pairwise, _whole
from bnens.diversity._answers import Answers

_MEASURES: list[tuple[Callable[..., float], str, str]] = [
    (_pairwise.q_statistic, "lower", "association of two members' being right"),
    (_pairwise.correlation, "lower", "correlation of two members' being right"),
    (_pairwise.disagreement, "higher", "just one of two members is right"),
    (_pairwise.double_fault, "lower", "two members are both wrong"),
    (_whole.interrater_kappa, "lower", "agreement on who is right, beyond chance"),
    (_whole.oracle_entropy, "higher", "how evenly members split into right and wrong"),
    (_whole.vote_entropy, "higher", "entropy of the votes, in bits"),
    (_whole.kohavi_wolpert_variance, "higher", "variance of being right, within a row"),
    (_whole.difficulty, "lower", "variance of the share that is right, between rows"),
    (_whole.generalized_diversity, "higher", "a second member is right when one fails"),
    (_whole.coincident_failure_diversity, "higher", "failures are a member's own"),
    (_margins.margin_correlation, "lower", "correlation of two members' raw margins"),
    (_margins.strength, "neither", "mean margin of the vote; higher is more accurate"),
    (_margins.breiman_bound, "lower", "Breiman's bound on the vote's error"),
]


def summary(y_true: Any, predictions: Any) -> pd.DataFrame:
    """A row for each measure: its `value`, whether "higher" or "lower" is `more_diverse`, and its `meaning`."""
    answers = Answers(y_true, predictions)
    rows = {measure.__name__: (measure(y_true, answers), *about) for measure, *about in _MEASURES}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["value", "more_diverse", "meaning"]).rename_axis(
        "measure"
    )

"""Tables for acting on a ranking: what the top rows hold, and what each threshold would do."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import ColumnLike, check_choice, check_number
from bnens._basics.labels import TIE_TOLERANCE
from bnens.evaluation._docstrings import shared
from bnens.evaluation._sources import Ranked, ranked_rows
from bnens.exceptions import ParameterError

_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@shared
def gains_table(
    source: Any,
    X: Any = None,
    y: ColumnLike = None,
    *,
    shares: Iterable[float] = _SHARES,
    model: str | None = None,
    positive: Any = None,
    classes: Any = None,
    sample_weight: ColumnLike = None,
) -> pd.DataFrame:
    """Tabulate the cumulative gains and the lift: what is caught by taking the rows that are most probably positive.

    Where a share ends among rows of equal probability, it takes them at random, and the figures are the expected ones.
    After a split by time the same share is taken of each period, and the threshold is that of the latest.

    Parameters
    ----------
    $source
    $X
    $y
    shares : iterable of float, default=(0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)
        The shares of the rows to take, each above 0 and up to 1.
    model : str, default=None
        The name of one model of an Evaluation. By default it is the best.
    $positive
    $classes
    $sample_weight

    Returns
    -------
    DataFrame
        A row for each `share`.

        - `rows`, `positives`: the rows taken and the positives among them, by weight
        - `threshold`: the least probability taken
        - `recall`: the share of all positives that is caught
        - `precision`: the share of the rows taken that is positive
        - `lift`: the precision over the base rate

    See Also
    --------
    threshold_table : The same by threshold, with costs.
    bnens.plots.plot_gains : Draws the gains at every share.

    Examples
    --------
    >>> from bnens.evaluation import gains_table
    >>> labels = ["yes", "no", "yes", "no", "no", "no", "no", "no"]
    >>> probabilities = [0.9, 0.8, 0.7, 0.4, 0.3, 0.2, 0.1, 0.1]
    >>> gains_table(labels, probabilities, shares=[0.25, 0.5], positive="yes")
       share  rows  positives  threshold  recall  precision  lift
    0   0.25   2.0        1.0        0.8     0.5        0.5   2.0
    1   0.50   4.0        2.0        0.4     1.0        0.5   2.0
    """
    ranked = ranked_rows(source, X, y, positive, classes, sample_weight)
    curve = ranked.ranking(_chosen_name(ranked, model))
    wanted = _check_shares("shares", shares)
    if not wanted.all():
        raise ParameterError("`shares` must be above 0: a share of 0 takes no row.")
    rows = wanted * curve.taken[-1]
    positives = np.interp(rows, curve.taken, curve.caught)
    # Rounding must not carry a share that ends with a step into the next.
    last_steps = np.searchsorted(curve.taken[1:], rows * (1 - 1e-12))
    return pd.DataFrame(
        {
            "share": wanted,
            "rows": rows,
            "positives": positives,
            "threshold": curve.thresholds[last_steps],
            "recall": positives / curve.caught[-1],
            "precision": positives / rows,
            "lift": positives / rows / curve.base_rate,
        }
    )


@shared
def threshold_table(
    source: Any,
    X: Any = None,
    y: ColumnLike = None,
    *,
    thresholds: Iterable[float] | None = None,
    costs: Any = None,
    model: str | None = None,
    positive: Any = None,
    classes: Any = None,
    sample_weight: ColumnLike = None,
) -> pd.DataFrame:
    """Tabulate what happens if one acts on each row whose probability of the positive class is at least a threshold.

    Parameters
    ----------
    $source
    $X
    $y
    thresholds : iterable of float, default=None
        Each from 0 to 1. By default twelve from 0.01 to 0.9, and the one that the costs imply.
    costs : dict, DataFrame, square array or str, default=None
        As for `bnens.DecisionClassifier`, and by default those of the source. They need two classes.
    model : str, default=None
        The name of one model of an Evaluation. By default it is the best.
    $positive
    $classes
    $sample_weight

    Returns
    -------
    DataFrame
        A row for each `threshold`, with `share`, `rows`, `positives`, `recall`, `precision` and `lift` as in
        `gains_table`, and the `false_positive_rate`. Precision and lift are NaN where no row is taken. With costs it
        has the mean `cost` per row of the table, the `gain` per row over acting on no one, and `implied`, which marks
        the threshold of least expected cost.

    See Also
    --------
    gains_table : The same by the share of the rows that is taken.
    bnens.DecisionClassifier : A classifier that answers by a threshold or by costs.

    References
    ----------
    Elkan (2001). The foundations of cost-sensitive learning. International Joint Conference on Artificial Intelligence.

    Examples
    --------
    >>> from bnens.evaluation import threshold_table
    >>> labels = ["yes", "no", "yes", "no", "no", "no", "no", "no"]
    >>> probabilities = [0.9, 0.8, 0.7, 0.4, 0.3, 0.2, 0.1, 0.1]
    >>> costs = {"gain": 100, "cost": 50}
    >>> table = threshold_table(labels, probabilities, thresholds=[0.25, 0.5, 0.75], costs=costs, positive="yes")
    >>> table[["threshold", "rows", "recall", "gain", "implied"]]
       threshold  rows  recall  gain  implied
    0       0.25   5.0     1.0 -6.25    False
    1       0.50   3.0     1.0  6.25     True
    2       0.75   2.0     0.5  0.00    False
    """
    ranked = ranked_rows(source, X, y, positive, classes, sample_weight)
    curve = ranked.curve(_chosen_name(ranked, model))
    stakes = ranked.stakes(costs)
    implied = None if stakes is None else stakes.threshold
    if thresholds is None:
        thresholds = _THRESHOLDS if implied is None else sorted({*_THRESHOLDS, implied})
    cuts = _check_shares("thresholds", thresholds)
    n_steps = np.searchsorted(-curve.thresholds, -cuts * (1 - TIE_TOLERANCE), side="right")
    rows, positives, negatives = curve.taken[n_steps], curve.caught[n_steps], curve.false_alarms[n_steps]
    precision = np.divide(positives, rows, out=np.full(len(cuts), np.nan), where=rows > 0)
    table = pd.DataFrame(
        {
            "threshold": cuts,
            "share": rows / curve.taken[-1],
            "rows": rows,
            "positives": positives,
            "recall": positives / curve.caught[-1],
            "precision": precision,
            "lift": precision / curve.base_rate,
            "false_positive_rate": negatives / curve.false_alarms[-1],
        }
    )
    if stakes is not None:
        gain = (positives * stakes.gain_of_hit - negatives * stakes.loss_of_false_alarm) / curve.taken[-1]
        table["cost"] = stakes.cost_of_not_acting(curve.base_rate) - gain
        table["gain"] = gain
        table["implied"] = cuts == implied
    return table


def _chosen_name(ranked: Ranked, model: str | None) -> str:
    return ranked.names[0] if model is None else check_choice("model", model, ranked.names)


def _check_shares(argument: str, values: Any) -> np.ndarray:
    if not isinstance(values, Iterable) or isinstance(values, str):
        values = [values]
    return np.array([check_number(f"Each of `{argument}`", value, 0, 1, closed=True) for value in values])

"""Tables for acting on a ranking: what the top rows hold, and what each threshold would do."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_number
from bnens._basics.labels import TIE_TOLERANCE
from bnens._basics.types import ColumnLike
from bnens.evaluation._sources import Ranked, ranked_rows
from bnens.exceptions import ParameterError

_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0)
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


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
    """What is caught by taking the rows that are most probably positive: the cumulative gains and the lift.

    Where a share ends among rows of equal probability, it takes them at random, and the figures are the expected ones.
    After a split by time the same share is taken of each period, and the threshold is that of the latest.

    Parameters
    ----------
    source, X, y : an `Evaluation` alone; a fitted model, a table and its labels; or labels and their probabilities
    shares : numbers above 0 and up to 1, default=(0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1)
    model : the name of one model of an Evaluation, by default its best
    positive : a label, by default the source's positive class, or the rarer of two
    classes : the labels of the columns of given probabilities, by default those that occur, sorted
    sample_weight : (n_rows,), default=None
        An Evaluation has its own.

    Returns
    -------
    DataFrame
        A row for each `share`: the `rows` taken and the `positives` among them (by weight), the `threshold` (the
        least probability taken), the `recall` (the share of all positives that is caught), the `precision` (the share
        of the rows taken that is positive), and the `lift` (the precision over the base rate).

    Examples
    --------
    >>> gains_table([1, 0, 0, 0], [0.9, 0.6, 0.2, 0.1], shares=[0.5])["lift"].tolist()
    [2.0]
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
    """What happens if one acts on each row whose probability of the positive class is at least a threshold.

    Parameters
    ----------
    source, X, y : an `Evaluation` alone; a fitted model, a table and its labels; or labels and their probabilities
    thresholds : numbers from 0 to 1, default=None
        By default twelve from 0.01 to 0.9, and the one that the costs imply.
    costs : as for `DecisionClassifier`, by default those of the source. They need two classes
    model : the name of one model of an Evaluation, by default its best
    positive : a label, by default the source's positive class, or the rarer of two
    classes : the labels of the columns of given probabilities, by default those that occur, sorted
    sample_weight : (n_rows,), default=None
        An Evaluation has its own.

    Returns
    -------
    DataFrame
        A row for each `threshold`, with `share`, `rows`, `positives`, `recall`, `precision` and `lift` as in
        `gains_table`, and the `false_positive_rate`. Precision and lift are NaN where no row is taken. With costs it
        has the mean `cost` per row of the table, the `gain` per row over acting on no one, and `implied`, which marks
        the threshold of least expected cost.

    Examples
    --------
    >>> threshold_table([1, 0, 0, 0], [0.9, 0.6, 0.2, 0.1], thresholds=[0.5])["precision"].tolist()
    [0.5]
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

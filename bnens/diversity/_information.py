"""What members' predictions say about the class, by order of interaction, and pruning by those terms."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_integer, check_number
from bnens._basics.entropy import table_entropy
from bnens._core.model.selection import CRITERIA, most_informative_members
from bnens.diversity._predictions import EncodedPredictions
from bnens.exceptions import ParameterError

_MOST_SUBSETS = 200_000


def information_decomposition(
    y_true: Any, predictions: Any, *, max_order: int | None = None, base: float = 2
) -> pd.DataFrame:
    """I(members; class) as a sum over sets of members, with a row for each size of set (Brown, 2009).

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)
    max_order : int, default=None
        The largest size of set. All orders take 2^n_members terms, so give it for more than 17 members.
    base : float, default=2
        Of the logarithm; 2 gives bits.

    Returns
    -------
    DataFrame
        `total` is `relevancy - redundancy + conditional_redundancy`, and over all orders it sums to the whole. Order 1
        has the relevancy, the sum of each I(member; class). Higher orders sum the sets' interaction information, alone
        and given the class.
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    n_members = encoded.n_members
    if max_order is None:
        max_order = n_members
    max_order = min(n_members, check_integer("max_order", max_order, 1))
    if sum(math.comb(n_members, order) for order in range(max_order + 1)) > _MOST_SUBSETS:
        raise ParameterError(
            f"{n_members} members have more than {_MOST_SUBSETS:,} sets up to order {max_order}. Lower max_order."
        )
    entropy_sums = _entropy_sums(encoded, max_order) / math.log(check_number("base", base, 1))
    rows = []
    for order in range(1, max_order + 1):
        alone, given_class = _interaction_coefficients(n_members, order) @ entropy_sums[: order + 1]
        total = given_class - alone
        if order == 1:
            rows.append((total, 0.0, 0.0, total))
        else:
            rows.append((0.0, alone, given_class, total))
    columns = ["relevancy", "redundancy", "conditional_redundancy", "total"]
    return pd.DataFrame(rows, index=pd.RangeIndex(1, max_order + 1, name="order"), columns=columns)


def _interaction_coefficients(n_members: int, order: int) -> np.ndarray:
    """For each size up to `order`, how often a set's entropy enters the interaction information of that order."""
    coefficients = np.zeros(order + 1)
    for size in range(order + 1):
        n_supersets = math.comb(n_members - size, order - size)
        sign = 1 if (order - size) % 2 else -1
        coefficients[size] = sign * n_supersets
    return coefficients


def _entropy_sums(encoded: EncodedPredictions, max_order: int) -> np.ndarray:
    """For each size, the sums over sets of members of H(set) and of H(set | class): (max_order + 1, 2)."""
    sums = np.zeros((max_order + 1, 2))
    class_entropy = table_entropy(np.bincount(encoded.truth))

    def add_supersets(subset_codes: np.ndarray, first_member: int, size: int) -> None:
        for member in range(first_member, encoded.n_members):
            codes = subset_codes * encoded.n_labels + encoded.predicted[member]
            if codes.max() > encoded.n_rows:
                codes, _ = pd.factorize(codes)
            entropy_with_class = table_entropy(np.bincount(codes * encoded.n_labels + encoded.truth))
            sums[size, 0] += table_entropy(np.bincount(codes))
            sums[size, 1] += entropy_with_class - class_entropy
            if size < max_order:
                add_supersets(codes, member + 1, size + 1)

    add_supersets(np.zeros(encoded.n_rows, dtype=np.int64), first_member=0, size=1)
    return sums


def select_members(
    y_true: Any, predictions: Any, n_keep: int, *, criterion: str = "jmi", sample_weight: Any = None
) -> np.ndarray:
    """The positions of `n_keep` members, chosen one at a time by the decomposition cut at the second order.

    Parameters
    ----------
    y_true : the labels, (n_rows,)
    predictions : each member's predicted labels, (n_rows, n_members)
    n_keep : int
    criterion : "jmi", "cife", "mrmr" or "relevancy", default="jmi"
        Each next member has the most relevancy, less what it shares with those already chosen:

        - "jmi": less the mean of redundancy minus conditional redundancy
        - "cife": less the sum of the same
        - "mrmr": less the mean redundancy
        - "relevancy": less nothing
    sample_weight : (n_rows,), default=None

    Returns
    -------
    ndarray, (n_keep,)
        In the order chosen; shorter if there are fewer members.
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    criterion = check_choice("criterion", criterion, CRITERIA)
    n_keep = check_integer("n_keep", n_keep, 1)
    return most_informative_members(encoded.truth, encoded.predicted, n_keep, criterion, sample_weight)

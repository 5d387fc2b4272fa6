"""What members' predictions say about the class, by order of interaction, and pruning by those terms."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_integer, check_number
from bnens._basics.entropy import table_entropy
from bnens._core.learners.selection import CRITERIA, most_informative_members
from bnens.diversity._predictions import EncodedPredictions, shared
from bnens.exceptions import ParameterError

_MOST_SUBSETS = 200_000


@shared
def information_decomposition(
    y_true: Any, predictions: Any, *, max_order: int | None = None, base: float = 2
) -> pd.DataFrame:
    """Split what the members together say about the class by order of interaction.

    The mutual information I(members; class) is a sum over all sets of members. A single member adds its relevancy, and
    a larger set S adds the difference of two terms of interaction information::

        I(members; class) = sum(I(member; class)) - sum(I(S)) + sum(I(S | class))
                          = relevancy - redundancy + conditional_redundancy

    At order 2 both terms are at least 0, and less redundancy or more conditional redundancy is more diverse. At higher
    orders they can have either sign.

    Parameters
    ----------
    $y_true
    $predictions
    max_order : int, default=None
        The largest size of set; None takes all. All orders take 2^n_members terms, so give it for more than 17 members.
    $base

    Returns
    -------
    DataFrame
        A row for each `order`, which is the size of the sets, with the columns `relevancy`, `redundancy`,
        `conditional_redundancy` and `total`. Only order 1 has relevancy, and only higher orders have the other two.
        Over all orders `total` sums to I(members; class), which lies between 0 and the entropy of the class.

    Raises
    ------
    ParameterError
        If there are more than 200,000 sets up to `max_order`.

    See Also
    --------
    select_members : Chooses members by the first two orders.
    bnens.information.interaction_information : The term of one set.

    References
    ----------
    Brown (2009). An information theoretic perspective on multiple classifier systems. Multiple Classifier Systems.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.
    Chapter 5.

    Examples
    --------
    Together these three members tell half a bit of the class, which is less than their relevancies add up to.

    >>> from bnens import diversity
    >>> y = ["a", "a", "b", "b"]
    >>> predictions = [["a", "a", "b"], ["a", "b", "a"], ["b", "b", "b"], ["a", "a", "b"]]  # 4 rows, 3 members
    >>> table = diversity.information_decomposition(y, predictions)
    >>> table["total"].round(2).to_dict()
    {1: 0.62, 2: 0.25, 3: -0.38}
    >>> round(float(table["total"].sum()), 2)
    0.5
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
            # One code for each combination of the set's predictions, renumbered before the codes grow too large.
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


@shared
def select_members(
    y_true: Any, predictions: Any, n_keep: int, *, criterion: str = "jmi", sample_weight: Any = None
) -> np.ndarray:
    """Choose members that say much about the class and repeat each other little, to prune an ensemble.

    They are chosen one at a time, by `information_decomposition` cut at the second order. A member's relevancy is
    I(member; class). Its redundancy with another is I(member; other), and the conditional one I(member; other | class).

    Parameters
    ----------
    $y_true
    $predictions
    n_keep : int
        The number of members to choose.
    criterion : {"jmi", "cife", "mrmr", "relevancy"}, default="jmi"
        Each next member has the most relevancy, less what it shares with those already chosen:

        - "jmi": less the mean of redundancy minus conditional redundancy
        - "cife": less the sum of the same
        - "mrmr": less the mean redundancy
        - "relevancy": less nothing
    sample_weight : array-like of shape (n_rows,), default=None
        How much each row counts. By default each counts once.

    Returns
    -------
    ndarray of shape (n_keep,)
        The members' positions, in the order chosen. It is shorter if there are fewer members.

    See Also
    --------
    bnens.PrunedEnsembleClassifier : A classifier that prunes its ensemble this way.

    References
    ----------
    Brown, Pocock, Zhao and Luján (2012). Conditional likelihood maximisation: a unifying framework for information
    theoretic feature selection. Journal of Machine Learning Research 13.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.
    Section 7.2.2.

    Examples
    --------
    The second member is a copy of the first, so the weaker third adds more.

    >>> from bnens import diversity
    >>> y = list("aaaabbbb")
    >>> predictions = list(zip("aaabbbbb", "aaabbbbb", "aaaaaabb"))
    >>> diversity.select_members(y, predictions, 2).tolist()
    [0, 2]
    >>> diversity.select_members(y, predictions, 2, criterion="relevancy").tolist()
    [0, 1]
    """
    encoded = EncodedPredictions.of(y_true, predictions)
    criterion = check_choice("criterion", criterion, CRITERIA)
    n_keep = check_integer("n_keep", n_keep, 1)
    return most_informative_members(encoded.truth, encoded.predicted, n_keep, criterion, sample_weight)

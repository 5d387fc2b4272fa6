"""Choosing the members whose predictions together say most about the class."""

import numpy as np
import pandas as pd

from bnens._basics.entropy import table_entropy

CRITERIA = ("jmi", "mrmr", "cife", "relevancy")
# Scores are rounded, so that those equal but for rounding tie, and the earlier member wins.
_DECIMALS = 12


def most_informative_members(
    truth: np.ndarray, predicted: np.ndarray, n_keep: int, criterion: str, weights: np.ndarray | None
) -> np.ndarray:
    """The positions of up to `n_keep` members, in the order in which one of `CRITERIA` picks them.

    Each step takes the member m with the greatest I(m; class), less a penalty over the members c already chosen::

        relevancy  none
        mrmr       the mean of I(m; c)
        jmi        the mean of I(m; c) - I(m; c | class)
        cife       the sum of that

    `truth` (n_rows,) and `predicted` (n_members, n_rows) hold the positions of labels.
    """
    truth = truth.astype(np.int64)
    n_labels = int(predicted.max()) + 1
    n_members = len(predicted)

    def entropy(codes: np.ndarray) -> float:
        return table_entropy(np.bincount(codes, weights))

    member_entropies = np.array([entropy(member) for member in predicted])

    def information_with(variable: np.ndarray) -> np.ndarray:
        """I(member; variable) for each member."""
        codes, _ = pd.factorize(variable)
        joint_entropies = np.array([entropy(codes * n_labels + member) for member in predicted])
        return member_entropies + entropy(codes) - joint_entropies

    relevancy = information_with(truth)
    redundancy = np.zeros(n_members)
    chosen: list[int] = []
    while len(chosen) < min(n_keep, n_members):
        penalty = redundancy if criterion == "cife" else redundancy / max(len(chosen), 1)
        scores = np.round(relevancy - penalty, _DECIMALS)
        scores[chosen] = -np.inf
        chosen.append(int(scores.argmax()))
        latest = predicted[chosen[-1]]
        if criterion != "relevancy":
            redundancy += information_with(latest)
        if criterion in ("jmi", "cife"):
            # I(m; latest | class) = I(m; latest and class) - I(m; class)
            conditional_redundancy = information_with(truth * n_labels + latest) - relevancy
            redundancy -= conditional_redundancy
    return np.array(chosen)

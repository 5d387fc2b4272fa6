"""What members' predictions say about the class, by order of interaction, and pruning by those terms."""

import math
from typing import Any

import numpy as np
import pandas as pd

from bnens._basics.arguments import check_choice, check_integer, check_number
from bnens._basics.entropy import table_entropy
from bnens.diversity._answers import Answers
from bnens.exceptions import ParameterError

CRITERIA = ("jmi", "mrmr", "cife", "relevancy")
_MOST_SUBSETS = 200_000


def information_decomposition(
    y_true: Any, predictions: Any, *, max_order: int | None = None, base: float = 2
) -> pd.DataFrame:
    """I(members; class) as a sum over sets of members, with a row for each size of set (Brown, 2009).

    `total` is `relevancy - redundancy + conditional_redundancy`, and over all orders it sums to the whole. Order 1 has
    the relevancy, the sum of each I(member; class). Higher orders sum the sets' interaction information, alone and
    given the class. All orders take 2^n_members terms, so give `max_order` for more than 17 members.
    """
    answers = Answers.of(y_true, predictions)
    size = answers.n_members
    top = size if max_order is None else min(size, check_integer("max_order", max_order, 1))
    if sum(math.comb(size, order) for order in range(top + 1)) > _MOST_SUBSETS:
        raise ParameterError(
            f"{size} members have more than {_MOST_SUBSETS:,} sets up to order {top}. Lower max_order."
        )
    sums = _entropy_sums(answers, top) / math.log(check_number("base", base, 1))
    rows = []
    for order in range(1, top + 1):
        # Each set of j members is a term of every set of this order that holds it.
        signed = [-((-1) ** (order - j)) * math.comb(size - j, order - j) for j in range(order + 1)]
        alone, given = np.array(signed, dtype=np.float64) @ sums[: order + 1]
        rows.append((given - alone, 0.0, 0.0, given - alone) if order == 1 else (0.0, alone, given, given - alone))
    columns = ["relevancy", "redundancy", "conditional_redundancy", "total"]
    return pd.DataFrame(rows, index=pd.RangeIndex(1, top + 1, name="order"), columns=columns)


def _entropy_sums(answers: Answers, top: int) -> np.ndarray:
    """For each size, the sums over sets of members of H(set) and of H(set | class): (top + 1, 2)."""
    sums, base, truth = np.zeros((top + 1, 2)), answers.n_labels, answers.truth
    class_entropy = table_entropy(np.bincount(truth))

    def extend(joint: np.ndarray, first: int, size: int) -> None:
        for member in range(first, answers.n_members):
            codes = joint * base + answers.given[member]
            codes = pd.factorize(codes)[0] if codes.max() > answers.n_rows else codes
            with_class = table_entropy(np.bincount(codes * base + truth))
            sums[size] += table_entropy(np.bincount(codes)), with_class - class_entropy
            if size < top:
                extend(codes, member + 1, size + 1)

    extend(np.zeros(answers.n_rows, dtype=np.int64), 0, 1)
    return sums


def select_members(
    y_true: Any, predictions: Any, n_keep: int, *, criterion: str = "jmi", sample_weight: Any = None
) -> np.ndarray:
    """The positions of `n_keep` members, chosen one at a time by the decomposition cut at the second order.

    Each next member has the most relevancy, less what it shares with those already chosen:

    - "jmi": less the mean of redundancy minus conditional redundancy
    - "cife": less the sum of the same
    - "mrmr": less the mean redundancy
    - "relevancy": less nothing
    """
    answers, criterion = Answers.of(y_true, predictions), check_choice("criterion", criterion, CRITERIA)
    base, truth = answers.n_labels, answers.truth.astype(np.int64)

    def with_each(codes: np.ndarray) -> np.ndarray:
        """I(member; codes) for each member."""
        codes = pd.factorize(codes)[0]
        joint = [table_entropy(np.bincount(codes * base + given, sample_weight)) for given in answers.given]
        return own + table_entropy(np.bincount(codes, sample_weight)) - np.array(joint)

    own = np.array([table_entropy(np.bincount(given, sample_weight)) for given in answers.given])
    relevancy, shared = with_each(truth), np.zeros(answers.n_members)
    chosen: list[int] = []
    for count in range(min(check_integer("n_keep", n_keep, 1), answers.n_members)):
        scores = np.round(relevancy - shared / (1 if criterion == "cife" else max(count, 1)), 12)
        scores[chosen] = -np.inf
        chosen.append(int(scores.argmax()))
        if criterion != "relevancy":
            shared += with_each(answers.given[chosen[-1]])
        if criterion in ("jmi", "cife"):
            shared -= with_each(truth * base + answers.given[chosen[-1]]) - relevancy
    return np.array(chosen)

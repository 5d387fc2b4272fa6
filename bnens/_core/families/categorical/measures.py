"""Information and scores of tables of counts, in nats."""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from bnens._basics.kernel import kernel


def conditional_information(table: np.ndarray) -> float:
    """I(a; b | context), from counts (n_contexts, a's states, b's states)."""
    first, second = np.empty(table.shape[1]), np.empty(table.shape[2])
    return max(0.0, _conditional_information(np.ascontiguousarray(table), first, second))


@kernel
def _conditional_information(table: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """The sum over (k, i, j) of n[k, i, j] * log(n[k, i, j] * n[k] / (n[k, i] * n[k, j])), divided by the total.

    `first` and `second` are workspace for the margins n[k, i] and n[k, j] of one context k.
    """
    n_contexts, n_first, n_second = table.shape
    total, weight = 0.0, 0.0
    for k in range(n_contexts):
        in_context = 0.0
        for j in range(n_second):
            second[j] = 0.0
        for i in range(n_first):
            first[i] = 0.0
            for j in range(n_second):
                first[i] += table[k, i, j]
                second[j] += table[k, i, j]
                in_context += table[k, i, j]
        for i in range(n_first):
            for j in range(n_second):
                if table[k, i, j] > 0:
                    total += table[k, i, j] * math.log(table[k, i, j] / first[i] * in_context / second[j])
        weight += in_context
    return total / weight if weight > 0 else 0.0


def table_score(table: np.ndarray, criterion: str, equivalent_sample_size: float = 1.0) -> float:
    """The score of a variable given its parents, from counts (n_contexts, n_states).

    "bic" and "qnml" are the greatest log likelihood less a `penalty`. "bdeu" is the log marginal likelihood, with the
    equivalent sample size spread evenly over the entries.
    """
    totals = table.sum(axis=1)
    if criterion != "bdeu":
        log_likelihood = xlogy(table, table).sum() - xlogy(totals, totals).sum()
        return float(log_likelihood - penalty(criterion, np.float64(len(table)), table.shape[1], totals.sum()))
    of_entry, of_context = equivalent_sample_size / table.size, equivalent_sample_size / len(table)
    entries = gammaln(table[table > 0] + of_entry) - gammaln(of_entry)
    contexts = gammaln(totals + of_context) - gammaln(of_context)
    return float(entries.sum() - contexts.sum())


def penalty(criterion: str, n_contexts: Any, n_states: int, n_rows: float) -> Any:
    """What a criterion charges for a table's size. `n_contexts` may be an array.

    BIC charges log(n_rows) / 2 for each free parameter. The quotient normalized maximum likelihood (qNML; Silander and
    others, 2018) charges the regret of the child and its parents as one variable, less that of the parents. It is
    about BIC's for a small table, and less for one with few rows in each entry.
    """
    if criterion == "qnml":
        return _regret(n_contexts * n_states, n_rows) - _regret(n_contexts, n_rows)
    return n_contexts * (n_states - 1) * (math.log(max(n_rows, 1)) / 2 if criterion == "bic" else 0.0)


def _regret(n_states: Any, n_rows: float) -> Any:
    """The log of the sum, over all data sets, of their greatest likelihoods. This approximation holds at any size."""
    ratio = n_states / n_rows
    root = (1 + np.sqrt(1 + 4 / ratio)) / 2
    regret = n_rows * (np.log(ratio) + (ratio + 2) * np.log(root) - 1 / root) - np.log(root + 2 / ratio) / 2
    return np.where(n_states > 1, regret, 0.0)


def log_bayes_factor_of_parents(table: np.ndarray) -> float:
    """For counts (n_classes, *parents' states, n_states): the evidence that the child depends on its parents.

    With parents, each context's distribution is Dirichlet around the class's own proportions. Without, it is those
    proportions. Under a uniform prior, nearly empty contexts would pass for knowing that they are uniform.
    """
    table = table.reshape(len(table), -1, table.shape[-1])
    margins = table.sum(axis=1, keepdims=True)
    proportions = margins / np.maximum(margins.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
    strength = table.shape[-1]
    pseudo_counts = np.where(proportions > 0, strength * proportions, 1.0)  # a state with no rows adds nothing
    cells = gammaln(pseudo_counts + table) - gammaln(pseudo_counts)
    contexts = gammaln(strength) - gammaln(strength + table.sum(axis=-1))
    return float(cells.sum() + contexts.sum() - xlogy(margins, proportions).sum())

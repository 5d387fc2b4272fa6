"""Information and scores of tables of counts, in nats."""

import math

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


def bic(table: np.ndarray) -> float:
    """Of counts (n_contexts, n_states): the greatest log likelihood, less log(n_rows) / 2 for each free parameter."""
    totals = table.sum(axis=1)
    log_likelihood = xlogy(table, table).sum() - xlogy(totals, totals).sum()
    n_parameters = table.size - len(table)
    return float(log_likelihood - n_parameters * math.log(max(totals.sum(), 1)) / 2)


def bdeu(table: np.ndarray, sample_size: float) -> float:
    """Of counts (n_contexts, n_states): the log marginal likelihood, with `sample_size` spread over the entries."""
    in_a_cell, in_a_context = sample_size / table.size, sample_size / len(table)
    of_cells = gammaln(table[table > 0] + in_a_cell) - gammaln(in_a_cell)
    of_contexts = gammaln(table.sum(axis=1) + in_a_context) - gammaln(in_a_context)
    return float(of_cells.sum() - of_contexts.sum())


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

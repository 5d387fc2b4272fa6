"""Choosing the pairs whose tables would explain most of what a card gets wrong."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bnens._core.data.threads import map_threads
from bnens._core.learners.scorecard.terms import Term, pair_term

# The scales of a pair's prior variance that are tried.
_SCALES = 4.0 ** np.arange(-3, 6)
# What the log Bayes factor of a sole candidate must reach. Among n candidates, the factor must be n times as large.
_LEAST_LOG_EVIDENCE = 2.0


def best_pairs(
    candidates: Sequence[tuple[Term, Term]], codes: np.ndarray, derivatives: np.ndarray, most: int, n_jobs: int | None
) -> list[Term]:
    """The terms of at most so many candidates, the best first. The more there are, the more evidence each needs.

    `codes` is (n_features, n_rows), and `derivatives` (n_rows, 2 * width) holds the card's residuals and curvatures.
    """
    judge = partial(_log_evidence, codes, np.ascontiguousarray(derivatives.T))
    evidence = np.array(list(map_threads(judge, candidates, n_jobs))).reshape(-1, len(_SCALES))
    best = evidence.max(axis=1)
    chosen = []
    for index in np.argsort(-best, kind="stable")[:most]:
        if best[index] > _LEAST_LOG_EVIDENCE + np.log(len(candidates)):
            term = pair_term(*candidates[index])
            chosen.append(replace(term, variances=term.spectrum * _SCALES[evidence[index].argmax()]))
    return chosen


def _log_evidence(codes: np.ndarray, derivatives: np.ndarray, features: tuple[Term, Term]) -> np.ndarray:
    """For each of the scales, the log Bayes factor of adding this pair, by Laplace's approximation."""
    term = pair_term(*features)
    cells = term.cells(codes).astype(np.intp)
    sums = np.column_stack([np.bincount(cells, row, int(np.prod(term.shape))) for row in derivatives])
    of_residuals, of_curvatures = np.hsplit(sums, 2)
    residuals, curvatures = term.project(of_residuals), term.project_curvatures(of_curvatures)
    variances = _SCALES[:, None, None] * term.spectrum[:, None]
    signal = curvatures * variances
    return (residuals**2 * variances / (1 + signal) - np.log1p(signal)).sum(axis=(1, 2)) / 2

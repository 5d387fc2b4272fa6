"""The prior of one table of points: a sum of fixed patterns, each with a normal coefficient.

The patterns of a feature are the eigenvectors of a graph that links each bin to its neighbors, or each level to every
other. They are orthogonal over the rows, so each can be scaled and judged alone.
"""

from dataclasses import dataclass, replace

import numpy as np

from bnens._core.data.columns import Column
from bnens._core.learners.boosting.directions import n_ordered_states

# A column with more states than this has a coefficient for each, and no patterns.
_MOST_LINKED_LEVELS = 64
_MOST_LINKED_BINS = 256
_MOST_PAIR_PATTERNS = 100
# The rows that every cell is taken to have, so that an empty one has a place in the graph.
LEAST_ROWS = 0.5
# Patterns run from smooth to rough. A new band, which has its own variance, starts at each of these.
_BAND_STARTS = (1, 4, 16)
N_BANDS = len(_BAND_STARTS) + 1
_LEAST_STEP_VARIANCE = 1e-6
# Fitted steps were shrunk already, so their mean square understates the variance.
_STEP_INFLATION = 3.0


@dataclass(frozen=True, eq=False)
class Term:
    """One table while it is fitted. Its points (n_cells, width) are `patterns @ coefficients`.

    Attributes
    ----------
    positions : of its features in the schema, in increasing order
    shape : their numbers of states
    kind : "bins", "levels" or "pair". The terms of one kind have similar variances
    patterns : (n_cells, n_patterns), or None for the identity
    spectrum : (n_patterns,), the relative prior variances
    variances : (n_patterns,), the prior variances
    coefficients : (n_patterns, width)
    is_settled : whether the variances are final
    n_rising : how many of the first coefficients may not be negative
    """

    positions: tuple[int, ...]
    shape: tuple[int, ...]
    kind: str
    patterns: np.ndarray | None
    spectrum: np.ndarray
    variances: np.ndarray
    coefficients: np.ndarray
    is_settled: bool = False
    n_rising: int = 0

    @property
    def points(self) -> np.ndarray:
        return self.expand(self.coefficients)

    @property
    def bands(self) -> np.ndarray:
        """(n_patterns,): the band of each pattern."""
        if self.kind == "levels":
            return np.zeros(len(self.spectrum), dtype=np.int64)
        return np.searchsorted(_BAND_STARTS, np.arange(len(self.spectrum)), side="right")

    def cells(self, codes: np.ndarray) -> np.ndarray:
        """Each row's cell, for `codes` (n_features, n_rows) of which none is hidden."""
        cells = codes[self.positions[0]].astype(np.int32)
        if len(self.positions) == 2:
            cells = cells * self.shape[1] + codes[self.positions[1]].astype(np.int32)
        return cells

    def expand(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients if self.patterns is None else self.patterns @ coefficients

    def project(self, residuals: np.ndarray) -> np.ndarray:
        """The residuals of the cells as those of the coefficients."""
        return residuals if self.patterns is None else self.patterns.T @ residuals

    def project_curvatures(self, curvatures: np.ndarray) -> np.ndarray:
        return curvatures if self.patterns is None else np.square(self.patterns).T @ curvatures


def feature_term(position: int, column: Column, counts: np.ndarray, width: int) -> Term:
    """The table of one feature, whose states have `counts` rows, with no points yet."""
    is_binned = column.kind == "binned"
    patterns, spectrum = None, np.ones(column.n_states)
    if column.n_states <= (_MOST_LINKED_BINS if is_binned else _MOST_LINKED_LEVELS):
        patterns, spectrum = _eigenvectors(_covariance(_links(column)), counts + LEAST_ROWS)
    kind = "bins" if is_binned else "levels"
    return Term((position,), (column.n_states,), kind, patterns, spectrum, spectrum, np.zeros((len(spectrum), width)))


def merged_term(fine: Term, groups: np.ndarray, counts: np.ndarray) -> Term:
    """The table whose bins merge those of `fine`, which have `counts` rows and go to `groups`, under the same prior.

    Its variances are settled: the rows chose the cuts, so they would overstate how much the new bins differ.
    """
    members = (groups == np.arange(groups.max() + 1)[:, None]) * (counts + LEAST_ROWS)
    totals = members.sum(axis=1)
    means = (members / totals[:, None]) @ fine.expand(np.diag(np.sqrt(fine.variances)))
    patterns, spectrum = _eigenvectors(means @ means.T, totals)
    coefficients = np.zeros((len(spectrum), fine.coefficients.shape[1]))
    return Term(fine.positions, (len(totals),), fine.kind, patterns, spectrum, spectrum, coefficients, is_settled=True)


def pair_term(first: Term, second: Term) -> Term:
    """The table of two features that have patterns: the likeliest products of those, with no points yet."""
    assert first.patterns is not None
    assert second.patterns is not None
    products = np.outer(first.spectrum, second.spectrum)
    kept = np.argsort(-products, axis=None, kind="stable")[:_MOST_PAIR_PATTERNS]
    of_first, of_second = np.unravel_index(kept, products.shape)
    patterns = (first.patterns[:, None, of_first] * second.patterns[None, :, of_second]).reshape(-1, len(kept))
    spectrum = products[of_first, of_second]
    coefficients = np.zeros((len(kept), first.coefficients.shape[1]))
    positions, shape = first.positions + second.positions, first.shape + second.shape
    return Term(positions, shape, "pair", patterns, spectrum, spectrum, coefficients)


def monotone_term(free: Term, column: Column, direction: int, counts: np.ndarray) -> Term:
    """The fitted table `free` of two classes, as steps that can only go in `direction`. Missing cells stay free."""
    n_steps = n_ordered_states(column) - 1
    if n_steps == 0:
        return free
    steps = direction * np.diff(free.points[: n_steps + 1, 0])
    patterns = direction * np.tri(column.n_states, column.n_states - 1, -1)
    variances = np.full(column.n_states - 1, _STEP_INFLATION * np.mean(steps**2) + _LEAST_STEP_VARIANCE)
    shares = (counts + LEAST_ROWS)[: n_steps + 1]
    patterns -= np.average(patterns[: n_steps + 1], axis=0, weights=shares)
    coefficients = np.zeros((len(variances), 1))
    coefficients[:n_steps, 0] = np.maximum(steps, 0)
    if column.missing_level:
        patterns[-1] = 0.0
        patterns[-1, -1] = variances[-1] = 1.0
    return replace(
        free, patterns=patterns, spectrum=variances, variances=variances, coefficients=coefficients, n_rising=n_steps
    )


def _links(column: Column) -> np.ndarray:
    """(n_states, n_states): the precision of the difference between the points of two states."""
    size = column.n_states
    links = np.full((size, size), 1 / size)
    if column.kind == "binned":
        n_bins = len(column.cuts) + 1
        links[:n_bins, :n_bins] = n_bins * (np.eye(n_bins, k=1) + np.eye(n_bins, k=-1))
    return links


def _covariance(links: np.ndarray) -> np.ndarray:
    """The prior covariance of the states' points, but for a constant."""
    laplacian = np.diag(links.sum(axis=1)) - links
    return np.linalg.inv(laplacian + 1 / len(links))


def _eigenvectors(covariance: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The patterns, likeliest first, and their variances. Each has a mean of zero over the rows."""
    roots = np.sqrt(counts / counts.sum())
    # An orthonormal basis that leaves the constant pattern out, however small the other variances are.
    basis = np.linalg.qr(roots[:, None], mode="complete")[0][:, 1:]
    variances, vectors = np.linalg.eigh(basis.T @ (covariance * np.outer(roots, roots)) @ basis)
    return basis @ vectors[:, ::-1] / roots[:, None], np.maximum(variances[::-1], np.finfo(float).eps)

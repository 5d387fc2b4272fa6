"""Missing values in a search: they are drawn from the graph so far, and the search goes on with the filled rows.

This is a stochastic form of structural EM. Scoring each family on the rows that have all of it would not do: a parent
that is often missing would cost the family those rows, and graphs would be compared on different data.

Filled values agree with whatever arcs drew them, so they are no evidence for those. An arc therefore stays only if it
also pays on the rows in which both of its ends were observed.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bnens._core.families.family import Family
from bnens._core.families.search import Sample
from bnens._core.learners.graph_search.space import Graph, members

# Between two searches the graph is fitted so many times, and after each fit every missing value is offered so many new
# ones. A fit is a step of EM. With too few, the filled values keep a bias, which the search takes for an arc.
_FITS, _SWEEPS = 5, 2


def filling_order(sample: Sample, most_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to fill and their weights, which are the same however the table is ordered or its copies are written.

    The rows are sorted by their values. One of whole weight w comes w times, if that makes at most `most_rows`, as one
    drawn value for all w would count as w rows of evidence.
    """
    rows = np.lexsort([sample.weights, *sample.values])
    weights = sample.weights[rows]
    if (weights == weights.round()).all() and weights.sum() <= most_rows:
        rows = np.repeat(rows, weights.astype(np.intp))
        weights = np.ones(len(rows))
    return rows, weights


def fill_at_random(sample: Sample, is_missing: np.ndarray, random: np.random.Generator) -> None:
    """Give each missing value, flagged in `is_missing` (n_variables, n_rows), one that its column has elsewhere."""
    for values, own in zip(sample.values, is_missing, strict=True):
        values[own] = 0 if own.all() else random.choice(values[~own], own.sum())


def draw_missing(
    sample: Sample, is_missing: np.ndarray, families: Sequence[Family], graph: Graph, random: np.random.Generator
) -> None:
    """Draw the sample's missing values again, in place, by some steps of stochastic EM under one graph."""
    for _ in range(_FITS):
        _fit_and_draw(sample, is_missing, families, graph, random)


def _fit_and_draw(
    sample: Sample, is_missing: np.ndarray, families: Sequence[Family], graph: Graph, random: np.random.Generator
) -> None:
    """Fit the graph to the sample, and draw its missing values again by Metropolis steps.

    A value is proposed from its distribution given its parents, and taken by how well it explains its children.
    """
    models = [
        family.local_model(sample, child, list(members(graph[child])), random) for child, family in enumerate(families)
    ]
    missing_rows = {variable: np.flatnonzero(own) for variable, own in enumerate(is_missing) if own.any()}
    children = {
        variable: [model for model, parents in zip(models, graph, strict=True) if parents >> variable & 1]
        for variable in missing_rows
    }
    for _ in range(_SWEEPS):
        for variable, rows in missing_rows.items():
            values, current = sample.values[variable], sample.values[variable][rows]
            before = sum(child.log_density(rows) for child in children[variable])
            values[rows] = models[variable].draw(rows, random)
            after = sum(child.log_density(rows) for child in children[variable])
            is_refused = np.log(random.random(len(rows))) > after - before
            values[rows[is_refused]] = current[is_refused]


def supported_arcs(
    graph: Graph, required: Graph, is_missing: np.ndarray, gain: Callable[[int, int, int, np.ndarray], float]
) -> Graph:
    """The graph without the arcs that only filled values support. The weakest of a variable's goes first.

    `gain(child, parents, parent, rows)` is what one of a child's parents adds to its score on some rows.
    """
    kept = []
    for child, parents in enumerate(graph):
        while True:
            is_observed = {
                parent: ~(is_missing[child] | is_missing[parent]) for parent in members(parents & ~required[child])
            }
            gains = {
                parent: gain(child, parents, parent, np.flatnonzero(own)) if own.any() else -np.inf
                for parent, own in is_observed.items()
                if not own.all()
            }
            if min(gains.values(), default=1.0) > 0:
                break
            parents ^= 1 << min(gains, key=gains.__getitem__)
        kept.append(parents)
    return kept

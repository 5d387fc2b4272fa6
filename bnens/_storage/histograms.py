"""The histograms of a model's training columns, as a file holds them."""

import numpy as np

from bnens._core.data.histograms import Histogram, Histograms
from bnens._core.data.schema import Schema
from bnens._core.nodes.node import require
from bnens._storage.archive import Arrays
from bnens._storage.store import State


def write_histograms(histograms: Histograms, schema: Schema, arrays: Arrays) -> State:
    # A model may have a column that its histograms lack, such as the groups of a hierarchical posterior.
    names = [column.name for column in schema.columns if not column.is_set_aside]
    without = [name for name in names if name not in histograms.columns]
    columns = [histograms.columns[name] for name in names if name in histograms.columns]
    edges = [own.edges for own in columns if own.edges is not None]
    pieces = [*(np.append(own.counts, [own.missing, own.unseen]) for own in columns), *edges]
    return {
        "weight": histograms.weight,
        "n_rows": histograms.n_rows,
        "n_edges": [len(own) for own in edges],
        "counts_and_edges": arrays.put(pieces),
    } | ({"without": without} if without else {})


def read_histograms(state: State, schema: Schema, arrays: Arrays) -> Histograms:
    without = set(state.get("without", ()))
    columns = [column for column in schema.columns if not column.is_set_aside and column.name not in without]
    numeric = [column.name for column in columns if column.kind in ("binned", "gaussian")]
    n_edges = dict(zip(numeric, state["n_edges"], strict=True))
    sizes = [n_edges[own.name] + 1 if own.name in n_edges else len(own.levels or own.vocabulary) for own in columns]
    shapes = [*((size + 2,) for size in sizes), *((size,) for size in n_edges.values())]
    pieces = arrays.get(state["counts_and_edges"], shapes)
    counts, edges = pieces[: len(columns)], dict(zip(numeric, pieces[len(columns) :], strict=False))
    weight, n_rows = float(state["weight"]), float(state["n_rows"])
    require(weight > 0 and n_rows > 0 and all((own >= 0).all() for own in counts), "its histograms are unsound")
    histograms = {
        column.name: Histogram(own[:-2], float(own[-2]), float(own[-1]), edges.get(column.name))
        for column, own in zip(columns, counts, strict=True)
    }
    return Histograms(histograms, weight, n_rows)

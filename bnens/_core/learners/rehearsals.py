"""Calls of kernels on two rows, with the types of a usual table, so that they are compiled before they are needed.

Each function imports what it calls. Growth and splitting need no pandas, so their compiling starts sooner.
"""

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from bnens._core.data.encoding import Batch
    from bnens._core.data.schema import Schema


def rehearse_growth() -> None:
    from bnens._core.learners.forest.growth import Sample, grow, held_out_prior

    weights = np.ones(2)
    sample = Sample(np.array([[0, 1]], np.uint32), np.array([2]), np.array([0, 1], np.int32), weights, weights)
    grow(sample, np.array([[0]]), np.ones(1), held_out_prior(sample, 2, 2), weights, np.zeros(6))


def rehearse_splitting() -> None:
    from bnens._core.learners.boosting.splitting import Features, Search, choose_splits

    features = Features(np.array([[0, 1]], np.uint8), np.array([2]), np.array([2]), np.array([0]))
    search = Search(depth=1, feature_share=1.0, penalty=1.0, most_cuts=2, most_cells=2)
    choose_splits(features, np.arange(2, dtype=np.uint32), np.ones((2, 2), np.float32), search, 0)


def rehearse_back_off() -> None:
    """Count a table, and score rows with it as a forest's member does."""
    from bnens._core.counts.counting import Tally
    from bnens._core.inference.scoring import normalize
    from bnens._core.learners.forest.trie import BackOffScorer
    from bnens._core.parameters.priors import BackOff
    from bnens._core.parameters.structure import Structure

    schema, batch = _two_rows()
    counts, classes = Tally(schema, [["x"]])([batch]), np.full(2, 0.5)
    scorer = BackOffScorer(Structure({"x": []}), counts, BackOff(), classes)
    normalize(scorer.log_joint(batch.encoded), classes)


def rehearse_pairs() -> None:
    """Count every pair of features and measure one, as the learners of trees do."""
    from bnens._core.counts.counting import Tally
    from bnens._core.counts.information import conditional_information

    schema, batch = _two_rows()
    counts = Tally(schema, combinations(schema.features, 2))([batch])
    conditional_information(counts.table("x", "y"))


def rehearse_factors() -> None:
    """Score rows with a dense table, as most networks do."""
    from bnens._core.inference.factors import Factors
    from bnens._core.inference.scoring import normalize

    schema, batch = _two_rows()
    factors = Factors(schema, [["x"]], [np.zeros((2, 2))], 2)
    normalize(factors.total(batch.encoded.codes), np.full(2, 0.5))


def rehearse_split_tables() -> None:
    """Score rows with a boosted table."""
    from bnens._core.learners.boosting.split_tables import SplitTables, Table
    from bnens._core.learners.boosting.splitting import N_CODES

    schema, batch = _two_rows()
    table = Table(np.array([0]), np.zeros((1, N_CODES), np.uint8), np.zeros((2, 1)))
    SplitTables(schema, [table], [np.full(2, 0.5)]).scores(batch.encoded.codes)


def _two_rows() -> tuple["Schema", "Batch"]:
    from bnens._core.data.columns import Column
    from bnens._core.data.encoding import Batch, Encoded
    from bnens._core.data.schema import Schema

    columns = tuple(Column(name, "categorical", levels=(0, 1)) for name in ("w", "x", "y", "z"))
    schema = Schema(columns, classes=(0, 1), target="class")
    encoded = Encoded(np.array([[0, 1]] * len(columns), np.uint8), np.empty((0, 2)))
    return schema, Batch(encoded, np.array([0, 1], np.int32), np.ones(2))

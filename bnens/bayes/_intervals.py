"""Credible intervals for class probabilities."""

from itertools import product
from typing import NamedTuple

import numpy as np

from bnens._basics.arguments import check_integer, check_number
from bnens._basics.limits import MAX_INTERVAL_DRAWS
from bnens._basics.progress import track
from bnens._basics.types import Seed, TableLike
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.threads import split_rows
from bnens._core.model.ensemble import Ensemble
from bnens._core.model.joints import DrawnJoints
from bnens._core.parameters.draws import SharedDraw
from bnens._core.parameters.priors import is_learned_from_rows
from bnens._estimators.access import Model, ensemble_of
from bnens.bayes._draws import WORKING_CELLS, generator, split_draws
from bnens.bayes._training import training_batch
from bnens.exceptions import ParameterError


class Interval(NamedTuple):
    """The ends of an equal-tailed interval, each (n_rows, n_classes)."""

    lower: np.ndarray
    upper: np.ndarray


def predict_interval(
    model: Model,
    X: TableLike,
    *,
    prob: float = 0.9,
    train: tuple[TableLike, ...] | None = None,
    draws: int = 1000,
    random_state: Seed = None,
) -> Interval:
    """The interval that holds each class probability with posterior probability `prob`.

    It shows how little the training rows say about the parameters, given the structures and the cuts.

    Parameters
    ----------
    model : a fitted network model, or a Network
    train : (X, y) or (X, y, sample_weight), the training rows
        A model of several networks needs them, to keep the dependence between networks that saw the same rows.
    draws : int, default=1000
        From the posterior.
    random_state : int, Generator, RandomState or None, default=None

    Returns
    -------
    Interval
        `lower` and `upper`, each of shape (n_rows, n_classes).
    """
    ensemble = ensemble_of(model)
    n_classes = len(ensemble.schema.classes)
    ensemble.check_posterior()
    prob, draws = check_number("prob", prob, 0, 1), check_integer("draws", draws, 2)
    if draws * n_classes > MAX_INTERVAL_DRAWS:
        raise ParameterError(
            f"draws={draws:,} for {n_classes} classes is past the limit of {MAX_INTERVAL_DRAWS:,} numbers for one row. "
            "Lower draws: a few thousand settle an interval."
        )
    if train is None and len(ensemble.networks) > 1:
        raise ParameterError(
            "The networks of an ensemble learned from the same rows, so its intervals need those rows. "
            "Pass `train=(X, y)`."
        )
    if train is not None and not (isinstance(train, tuple | list) and len(train) in (2, 3)):
        raise ParameterError("train must be (X, y) or (X, y, sample_weight).")
    batch = None if train is None else training_batch(ensemble, *train)
    encoded, seed = ensemble.encode(X), int(generator(random_state).integers(2**63))
    # Every block of rows sees the same draws, made again from the seed, so memory does not grow with the rows.
    blocks = split_rows(slice(0, len(encoded)), max(1, 4 * WORKING_CELLS // (draws * n_classes)))
    runs = split_draws(draws, _cells_of_a_draw(ensemble, batch, blocks[0].stop))
    ends = np.empty((2, len(encoded), n_classes))
    for block, run in track(product(blocks, runs), "Drawing", len(blocks) * len(runs)):
        if run.start == 0:
            rows = encoded.take(block)
            probabilities = np.empty((len(rows), draws, n_classes))
        probabilities[:, run] = ensemble.pool(_drawn_joints(rows, batch, run.stop - run.start, (seed, run.start)))
        if run.stop == draws:
            ends[:, block] = np.quantile(probabilities, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    if any(is_learned_from_rows(network.prior) for network in ensemble.networks):
        # Tiny pseudo-counts skew the draws so far that the prediction, which rests on their means, can fall outside.
        predicted = ensemble.proba(encoded)
        return Interval(np.minimum(ends[0], predicted), np.maximum(ends[1], predicted))
    return Interval(*ends)


def _cells_of_a_draw(ensemble: Ensemble, train: Batch | None, n_rows: int) -> int:
    """The size of the largest working array, for one draw."""
    tables = [network.cells_of_a_draw() for network in ensemble.networks]
    rows = 0 if train is None else len(train) * (1 + len(train.encoded.values) // 4)
    width = len(ensemble.counts.schema.classes) if ensemble.is_mean else ensemble.output_width
    return max(n_rows * width, rows, *tables)


def _drawn_joints(rows: Encoded, train: Batch | None, size: int, seed: tuple[int, int]) -> DrawnJoints:
    return DrawnJoints(rows, size, seed, None if train is None else SharedDraw(train, size, seed))

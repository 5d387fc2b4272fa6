"""Draws of the class probabilities of new rows, a block of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from bnens._basics.arguments import Seed, TableLike, check_integer
from bnens._basics.hooks import track
from bnens._core.data.encoding import Batch, Encoded, group_rows
from bnens._core.data.threads import split_rows
from bnens._core.families.draws import Preparations, SharedDraw, smallest_weight_type
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import StoredDraws
from bnens._core.nodes.scoring import NewDrawsScoring
from bnens._core.nodes.stored_draws import StoredDrawsScoring
from bnens.bayes._draws import WORKING_CELLS, generator, split_draws
from bnens.bayes._training import training_batch
from bnens.exceptions import ParameterError

DEFAULT_DRAWS = 1000


@dataclass
class ExactDraws:
    """Draws from the closed-form posterior. They are made again from the `seed` whenever they are needed."""

    fitted: FittedModel
    train: Batch | None
    n_draws: int
    seed: int
    chains: int = 1
    # What the runs for the latest rows have in common.
    _rows: Encoded | None = field(default=None, init=False)
    _preparations: Preparations = field(default_factory=Preparations, init=False)

    def drawn_proba(self, encoded: Encoded, run: slice) -> np.ndarray:
        if encoded is not self._rows:
            self._rows, self._preparations = encoded, Preparations()
        size, seed = run.stop - run.start, (self.seed, run.start)
        shared = None
        if self.train is not None:
            shared = SharedDraw(self.train, size, seed, self._preparations, smallest_weight_type(self.train))
        return self.fitted.scores(NewDrawsScoring(encoded, size, seed, shared)).probabilities


@dataclass(frozen=True)
class OwnDraws:
    """The draws that a model holds itself."""

    fitted: FittedModel
    chains: int
    n_draws: int

    def drawn_proba(self, encoded: Encoded, run: slice) -> np.ndarray:
        return self.fitted.scores(StoredDrawsScoring(encoded, run)).probabilities


@dataclass(frozen=True)
class Drawing:
    """A model with the `source` of its draws. `train_cells` is the working memory that one draw takes for `train`."""

    fitted: FittedModel
    source: ExactDraws | OwnDraws
    train_cells: int = 0

    @classmethod
    def of(cls, fitted: FittedModel, train: tuple[TableLike, ...] | None, draws: int, random_state: Seed) -> "Drawing":
        """The model's own draws if it holds any, and exact ones otherwise."""
        if fitted.stored_draws is not None:
            _refuse_options(fitted.stored_draws, train, draws)
            return cls(fitted, OwnDraws(fitted, *fitted.stored_draws))
        fitted.as_trained.check_posterior()
        draws = check_integer("draws", draws, 2)
        batch = _checked_train(fitted.as_trained, train)
        seed = int(generator(random_state).integers(2**63))
        return cls(fitted, ExactDraws(fitted, batch, draws, seed), _train_cells(batch))

    @property
    def cells_of_a_row(self) -> int:
        return self.source.n_draws * len(self.fitted.schema.classes)

    def blocks(self, encoded: Encoded) -> Iterator[tuple[slice, np.ndarray]]:
        """Each block of rows, with its probabilities (n_rows, n_draws, n_classes). All blocks see the same draws."""
        n_draws, n_classes = self.source.n_draws, len(self.fitted.schema.classes)
        blocks = split_rows(slice(0, len(encoded)), max(1, 4 * WORKING_CELLS // self.cells_of_a_row))
        runs = split_draws(n_draws, self._cells_of_a_draw(blocks[0].stop))
        for block, run in track(product(blocks, runs), "Drawing", len(blocks) * len(runs)):
            if run.start == 0:
                rows = encoded.take(block)
                probabilities = np.empty((len(rows), n_draws, n_classes))
            probabilities[:, run] = self.source.drawn_proba(rows, run)
            if run.stop == n_draws:
                yield block, probabilities

    def _cells_of_a_draw(self, n_rows: int) -> int:
        """The size of the largest working array, for one draw."""
        fitted = self.fitted
        tables = [network.cells_of_a_draw() for network in fitted.networks]
        return max(n_rows * fitted.width, self.train_cells, *tables)


def _train_cells(train: Batch | None) -> int:
    """The working memory of one draw for the training rows, in doubles."""
    if train is None:
        return 0
    n_gaussian = len(train.encoded.values)
    if n_gaussian:  # each draws numbers of its own for every row
        return len(train) * (1 + n_gaussian // 4)
    return len(train) * smallest_weight_type(train).itemsize // 8


def _refuse_options(stored: StoredDraws, train: tuple[TableLike, ...] | None, draws: int) -> None:
    if train is not None:
        raise ParameterError(f"The posterior's own {stored.n_draws:,} draws are used, so leave `train` out.")
    if draws not in (DEFAULT_DRAWS, stored.n_draws):
        raise ParameterError(
            f"The posterior's own {stored.n_draws:,} draws are used, so leave `draws` out. To use fewer, thin it."
        )


def _checked_train(fitted: FittedModel, train: tuple[TableLike, ...] | None) -> Batch | None:
    if train is None:
        if len(fitted.networks) > 1:
            raise ParameterError(
                "The networks of an ensemble learned from the same rows, so its draws and intervals need those rows. "
                "Pass `train=(X, y)`."
            )
        return None
    if not (isinstance(train, tuple | list) and len(train) in (2, 3)):
        raise ParameterError("train must be (X, y) or (X, y, sample_weight).")
    batch = training_batch(fitted, *train)
    if batch.encoded.raw is not None or len(batch.encoded.values):
        return batch
    # Equal rows are in the same cells of every table, and their Gamma weights add up to one Gamma weight.
    return group_rows(batch, batch.encoded.codes).merged

"""One chain of boosting: tables added one after another, while some rows stay unseen to say when to stop."""

from dataclasses import dataclass

import numpy as np

from bnens._basics.kernel import kernel
from bnens._core.learners.boosting.loss import derivatives, log_loss
from bnens._core.learners.boosting.monotone import make_monotone
from bnens._core.learners.boosting.split_tables import Table
from bnens._core.learners.boosting.splitting import Features, Search, cell_totals, choose_splits

# A large category's table goes this share of the way to its mode in each stage. Its prior's variance has a bound.
_LEVEL_RATE = 0.4
_LARGEST_VARIANCE = 4.0


@dataclass(frozen=True)
class Settings:
    """How fast a chain learns.

    Attributes
    ----------
    rate : the share of a Newton step that a table takes
    search_share, most_search_rows : of the training rows, on which a table's splits are chosen
    least_progress : the share of the held-out loss that the last few stages must have removed for the chain to go on
    """

    search: Search
    rate: float
    search_share: float
    most_search_rows: int
    least_progress: float


@dataclass(frozen=True)
class Stage:
    """A chain at one moment.

    Attributes
    ----------
    level_steps : for each large category, its table (n_levels, width)
    held_scores, held_loss : the scores of the held rows, and the sum of their weighted log losses
    """

    tables: tuple[Table, ...]
    level_steps: tuple[np.ndarray, ...]
    held_scores: np.ndarray
    held_loss: float


class Chain:
    """The first `n_training` rows are learned from, and the rest are held out.

    Parameters
    ----------
    large_codes : (n_large, n_rows), the categories with too many levels to split, which each have a table of their own
    scores : (n_rows, width), from which the chain starts, and which it changes
    """

    def __init__(
        self,
        features: Features,
        large_codes: np.ndarray,
        n_levels: list[int],
        labels: np.ndarray,
        weights: np.ndarray,
        scores: np.ndarray,
        n_training: int,
        settings: Settings,
        random: np.random.Generator,
    ) -> None:
        self._features, self._large_codes = features, large_codes
        self._labels, self._weights = labels, weights
        self._n_training, self._settings, self._random = n_training, settings, random
        self._scores = scores
        self._tables: list[Table] = []
        self._level_steps = [np.zeros((size, scores.shape[1])) for size in n_levels]

    def stage(self) -> Stage:
        held = slice(self._n_training, None)
        scores = self._scores[held].astype(np.float64)
        loss = log_loss(scores, self._labels[held], self._weights[held])
        return Stage(tuple(self._tables), tuple(self._level_steps), scores, loss)

    def advance(self, n_rounds: int) -> Stage:
        for _ in range(n_rounds):
            if len(self._features.codes):
                self._add_table()
        for position in range(len(self._level_steps)):
            self._step_levels(position)
        return self.stage()

    def _derivatives(self) -> np.ndarray:
        training = slice(self._n_training)
        return derivatives(self._scores[training], self._labels[training], self._weights[training])

    def _add_table(self) -> None:
        settings, features, of_all = self._settings, self._features, self._derivatives()
        lots = self._random.random(self._n_training, dtype=np.float32)
        search_share = min(settings.search_share, settings.most_search_rows / self._n_training)
        rows = np.flatnonzero(lots < search_share).astype(np.uint32)
        seed = int(self._random.integers(2**31))
        chosen, sides = choose_splits(features, rows, of_all.take(rows, axis=0), settings.search, seed)
        if not len(chosen):
            return
        cells = np.zeros(len(self._scores), dtype=np.uint8)
        levels = np.arange(len(chosen), dtype=np.uint8)
        _find_cells(features.codes, chosen, sides << levels[:, None], cells)
        residuals, curvatures = np.hsplit(cell_totals(cells, of_all, 2 ** len(chosen)), 2)
        steps = settings.rate * residuals / (curvatures + settings.search.penalty)
        if features.directions[chosen].any():
            steps = make_monotone(features, chosen, sides, steps, curvatures + settings.search.penalty)
        _add_steps(cells, steps.astype(self._scores.dtype), self._scores)
        self._tables.append(Table(chosen, sides, steps))

    def _step_levels(self, position: int) -> None:
        """Move a large category's table toward its posterior mode, under a Gaussian prior of learned variance."""
        codes, table = self._large_codes[position], self._level_steps[position]
        residuals, curvatures = np.hsplit(cell_totals(codes, self._derivatives(), len(table)), 2)
        # Without the table, a level's residuals would have the variance: curvature + curvature ** 2 * prior variance.
        unexplained = residuals + curvatures * table
        trust = 1 / (curvatures + self._settings.search.penalty) ** 2
        excess = max(0.0, float((trust * (unexplained**2 - curvatures)).sum()))
        variance = min(excess / max(float((trust * curvatures**2).sum()), 1e-12), _LARGEST_VARIANCE)
        steps = _LEVEL_RATE * (variance * unexplained / (variance * curvatures + 1) - table)
        _add_steps(codes, steps.astype(self._scores.dtype), self._scores)
        self._level_steps[position] = table + steps


@kernel
def _find_cells(codes: np.ndarray, chosen: np.ndarray, bits: np.ndarray, cells: np.ndarray) -> None:
    """Each feature of `codes` is contiguous. `bits` (n_splits, N_CODES) are what each code adds to a row's cell."""
    for level in range(len(chosen)):
        own, own_bits = codes[chosen[level]], bits[level]
        for row in range(len(cells)):
            cells[row] |= own_bits[own[row]]


@kernel
def _add_steps(cells: np.ndarray, steps: np.ndarray, scores: np.ndarray) -> None:
    for row in range(len(scores)):
        for k in range(scores.shape[1]):
            scores[row, k] += steps[cells[row], k]

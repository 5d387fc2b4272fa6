"""The Gaussian members' part in the start of the boosted forest: scored out of fold, and kept only if they help.

Networks over bins share a blind spot, which is smooth and oblique boundaries. These members see those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from bnens._basics.hooks import track
from bnens._core.data.encoding import Batch
from bnens._core.data.folds import assign_folds
from bnens._core.data.rows import Rows
from bnens._core.data.schema import Schema
from bnens._core.data.threads import map_threads, split_rows
from bnens._core.learners.boosting.loss import to_scores
from bnens._core.learners.boosting.weighing import N_FOLDS, Term, Weigher, is_clear_gain
from bnens._core.learners.mixtures import learner
from bnens._core.learners.mixtures.leaf import MixtureLeaf
from bnens._core.learners.mixtures.learner import Member, Sample
from bnens._core.learners.mixtures.numbers import Numbers
from bnens._core.nodes.pools import Blend
from bnens._core.nodes.scoring import Scoring

# A kind of member is given up once it has gained less than this share of the loss on so many rows, or on two folds.
_LEAST_SHARE, _TRIAL_ROWS = 0.002, 1500
# It is first tried on at most so many held-out rows.
_MOST_TRIAL_ROWS = 6000
_BLOCK_ROWS = 4096


class Kind(NamedTuple):
    """A kind of member. None of them may say that a class is less probable than `floor`."""

    family: str
    fit: Callable[[Sample, float, np.random.Generator], Member]
    is_ensemble: bool
    floor: float


KINDS = (
    Kind("gaussian", learner.one_normal, False, 1e-4),
    Kind("mixture", learner.mixture, True, 1e-4),
    Kind("mixture", learner.fine_mixture, False, 1e-3),
)


@dataclass(frozen=True)
class GaussianPool:
    """The `members` of one kind, fitted on `sample`. It adds `weight` times the mean of their log probabilities."""

    kind: Kind
    members: Sequence[Member]
    sample: Sample
    weight: float

    def node(self, rows: Rows | None = None) -> Blend:
        """With `rows`, the members have those rows' sums in the place of the sample's."""
        leaves = (
            [own.leaf for own in self.members] if rows is None else learner.on_all_rows(self.members, self.sample, rows)
        )
        return _blend(self.kind, leaves, self.weight)


def _blend(kind: Kind, leaves: Sequence[MixtureLeaf], weight: float) -> Blend:
    return Blend(tuple(leaves), np.array([0.0, weight]), kind.floor)


class Gaussians:
    """Fits members on the numbers of `batch` that are not `excluded`. All kinds share the folds."""

    def __init__(
        self,
        schema: Schema,
        batch: Batch,
        log_prior: np.ndarray,
        excluded: Sequence[int],
        n_mixtures: int,
        random: np.random.Generator,
        n_jobs: int | None,
    ) -> None:
        self._schema, self._batch, self._log_prior = schema, batch, log_prior
        self._n_mixtures, self._random, self._n_jobs = n_mixtures, random, n_jobs
        self._numbers = Numbers.of(schema, batch, excluded)
        self._folds = assign_folds(batch.labels, N_FOLDS, random, groups=batch.groups).folds
        self._sample_without = cache(self._new_sample)

    def term(self, kind: Kind, weigher: Weigher) -> Term | None:
        """The kind's scores out of fold, if they add enough to the terms that `weigher` has."""
        if not self._numbers.positions:
            return None
        scores, is_scored = np.zeros(weigher.shape), np.zeros(len(self._batch), bool)
        randoms = self._random.spawn(N_FOLDS)
        for done, fold in enumerate(track(np.unique(self._folds).tolist(), "Fitting Gaussians"), start=1):
            # Each fold has its share of the ensemble, from fine to coarse.
            members = self._fit(kind, self._sample_without(fold), slice(fold, None, N_FOLDS), randoms[fold])
            blend = _blend(kind, [own.leaf for own in members], 1.0)
            held = randoms[fold].permutation(np.flatnonzero(self._folds == fold))
            for rows in np.split(held, [_MOST_TRIAL_ROWS]) if done == 1 and len(held) > _MOST_TRIAL_ROWS else [held]:
                scores[rows], is_scored[rows] = self._scores(blend, rows), True
                if done > 1 or is_scored.sum() >= _TRIAL_ROWS:
                    gain, loss = weigher.gain(scores, np.flatnonzero(is_scored))
                    if gain < _LEAST_SHARE * loss:
                        return None
        # The last gain was that of all the rows.
        return Term(kind.family, scores, 0.0) if is_clear_gain(gain, loss) else None

    def pool(self, kind: Kind, weight: float) -> GaussianPool:
        sample = self._sample_without(None)
        return GaussianPool(kind, self._fit(kind, sample, slice(None), self._random), sample, weight)

    def _new_sample(self, fold: int | None) -> Sample:
        batch = self._batch if fold is None else self._batch.take(np.flatnonzero(self._folds != fold))
        return Sample.of(self._schema, np.exp(self._log_prior), self._numbers, batch, self._random)

    def _fit(self, kind: Kind, sample: Sample, part: slice, random: np.random.Generator) -> list[Member]:
        coarseness = np.linspace(0, 1, self._n_mixtures)[part].tolist() if kind.is_ensemble else [0.0]
        pairs = list(zip(coarseness, random.spawn(len(coarseness)), strict=True))
        return list(map_threads(lambda pair: kind.fit(sample, *pair), pairs, self._n_jobs))

    def _scores(self, blend: Blend, rows: np.ndarray) -> np.ndarray:
        def of_block(block: slice) -> np.ndarray:
            return to_scores(blend.scores(Scoring(self._batch.encoded.take(rows[block]))).logs - self._log_prior)

        return np.concatenate(
            list(map_threads(of_block, list(split_rows(slice(0, len(rows)), _BLOCK_ROWS)), self._n_jobs))
        )

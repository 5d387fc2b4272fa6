"""How far the boosted forest's probabilities are from the true ones, as far as its own fit can tell.

Errors are measured in the *angle* arcsin(sqrt(p)) of each class's probability p. On that scale the noise of a
proportion does not depend on its size, and an interval can reach 0 or 1. With q = p (1 - p) and n training rows::

    variance = a * disagreement + q * (b * leverage + c * rarity) + d * sqrt(degrees of freedom) / n

- The *disagreement* is the mean squared distance of the start's networks from the model, times their families'
  weights. They differ in cuts, structure and family, so it is large wherever those choices matter.
- The *leverage* is how far a training row pulls its own prediction toward its label. For a smoother that held-out rows
  tuned, that is the posterior variance, which takes in the bias too.
- The *rarity* is one over the rows that share the row's levels, weighted by the features' importances.
- The last part is what the rows could not show. A chi-square test with D *degrees of freedom* misses effects whose
  squares sum to less than about sqrt(D) / n, so even a model that found nothing may be wrong by that much.

The coefficients were fitted on 150 simulated problems with known probabilities, so that 90% intervals cover about
equally often in each. benchmarks/intervals.py measures them on others.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.special import softmax

from bnens._core.counts.counts import prior_factors
from bnens._core.data.encoding import Batch, Encoded
from bnens._core.data.sampling import uniform_sample
from bnens._core.data.schema import table_schema
from bnens._core.learners.boosting.loss import to_logs
from bnens._core.learners.boosting.rounds import Boosted
from bnens._core.learners.boosting.worded import Worded, with_stand_ins
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.pools import Blend
from bnens._core.nodes.scoring import Scoring

_OF_DISAGREEMENT, _OF_LEVERAGE, _OF_RARITY, _OF_UNSEEN = 0.16, 0.19, 3.0, 0.87
# The degrees of freedom of a number's smooth effect.
_OF_A_NUMBER = 3
# The same for effects, fitted on 30 problems. A range of a number draws on at least this proportion of the rows.
_OF_VALUE_ROWS, _OF_EFFECT, _PRIOR_INFORMATION, _NEIGHBORHOOD = 1.3, 0.2, 0.5, 0.12
# A level that no row had is taken to have this many.
_PRIOR_ROWS = 5.0
# Errors over their standard deviations have about the tails of Student's t with so many degrees of freedom.
_DEGREES = 8
# The leverage is measured on about so many rows, or fewer with many classes.
_MEASURED_ROWS, _MEASURED_SCORES = 1000, 10_000


def reach(prob: float) -> float:
    """How many standard deviations an interval of this probability has on each side."""
    return float(stats.t.ppf((1 + prob) / 2, _DEGREES) / stats.t.ppf(0.95, _DEGREES) * stats.norm.ppf(0.95))


def measure_errors(fitted: FittedModel, batch: Batch, boosted: Boosted) -> np.ndarray:
    """The `summary` of `Errors`, from the rows on which the tables were boosted."""
    n_classes = len(fitted.schema.classes)
    some = uniform_sample(len(boosted.held), max(100, min(_MEASURED_ROWS, _MEASURED_SCORES // n_classes)), seed=0)
    rows, held_out = batch.take(boosted.held[some]), softmax(to_logs(boosted.held_scores[some]), axis=1)
    seen = _unweighted(fitted, Scoring(rows.encoded))
    residuals = np.eye(n_classes)[rows.labels] - held_out
    pull, size = (rows.weights @ (own * residuals).sum(axis=1) for own in (seen - held_out, residuals))
    return np.array([batch.weights.sum(), max(pull, 0.0) / max(size, 1e-12)])


@dataclass(frozen=True)
class Errors:
    """Of a boosted forest. Its probabilities here are those of the training rows, without any class weights.

    Attributes
    ----------
    summary : (2,), the number of independent training rows, and the leverage
    importances : (n_features,), which sum to one
    """

    fitted: FittedModel
    summary: np.ndarray
    importances: np.ndarray

    def of_angles(self, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities (n_rows, n_classes), and the standard deviation of each one's angle."""
        n_rows, leverage = self.summary
        p, disagreement = _with_disagreement(self.fitted, encoded)
        rarity = sum(map(np.take, self._rarities, encoded.codes), np.zeros(len(p)))
        of_counting = p * (1 - p) * (_OF_LEVERAGE * leverage + _OF_RARITY * rarity[:, None])
        unseen = _OF_UNSEEN * np.sqrt(self._degrees_of_freedom) / n_rows
        return p, np.sqrt(_OF_DISAGREEMENT * disagreement + of_counting + unseen)

    def of_evidence(
        self, evidence: np.ndarray, proportions: np.ndarray, p: np.ndarray, are_ranges: np.ndarray
    ) -> np.ndarray:
        """The standard deviation of the mean weights of `evidence` (n_values, n_classes) of a feature's values.

        One part is the noise of counting the rows with each value. The other grows with the effect, which smoothing
        shrinks.

        Parameters
        ----------
        proportions : (n_values,), of the rows that have each value
        p : (n_values, n_classes), those rows' mean probabilities
        are_ranges : (n_values,), whether each is a range of a number, which learns from its neighbors too
        """
        n_rows, leverage = self.summary
        counted = np.where(are_ranges, np.maximum(proportions, _NEIGHBORHOOD), proportions)
        information = n_rows * counted[:, None] * p * (1 - p) + _PRIOR_INFORMATION
        of_counting = _OF_VALUE_ROWS * (1 - proportions[:, None]).clip(0) / information
        return np.sqrt(of_counting + _OF_EFFECT * leverage * evidence**2)

    @cached_property
    def _degrees_of_freedom(self) -> int:
        """Those of the features' separate effects, and of the base rate."""
        return 1 + sum(
            min(len(column.cuts), _OF_A_NUMBER) if column.cuts and not column.is_nominal else column.n_states - 1
            for column in with_stand_ins(self.fitted.schema).columns
        )

    @cached_property
    def _rarities(self) -> list[np.ndarray]:
        """Each discrete feature's part of the rarity, for each of its states and last an unobserved value."""
        tables = []
        for column, importance in zip(table_schema(self.fitted.schema).columns, self.importances, strict=True):
            if column.kind == "words":
                continue
            counts = self.fitted.counts.table(column.name).sum(axis=0)
            table = importance / (self.summary[0] * counts / counts.sum() + _PRIOR_ROWS)
            if column.cuts and not column.is_nominal:  # a bin learns from its neighbors
                table[: len(column.cuts) + 1] = 0.0
            tables.append(table)
        return tables


def angles(probabilities: np.ndarray) -> np.ndarray:
    return np.arcsin(np.sqrt(np.minimum(probabilities, 1.0)))


def _unweighted(fitted: FittedModel, scoring: Scoring) -> np.ndarray:
    """The probabilities (n_rows, n_classes) without class weights."""
    return softmax(fitted.scores(scoring).logs - np.log(prior_factors(fitted.counts)), axis=1)


def _with_disagreement(fitted: FittedModel, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities without class weights, and the disagreement: each (n_rows, n_classes)."""
    scoring = Scoring(encoded)
    p = _unweighted(fitted, scoring)
    own, disagreement = angles(p), np.zeros_like(p)
    whole, of_words = fitted.child, None
    if isinstance(whole, Worded):
        # The networks do not read the text, so each gets the words' potentials, as the model does.
        rows, of_words = whole.read(encoded)
        whole, scoring = whole.child, Scoring(rows)
    for blend in (node for node in whole.children if isinstance(node, Blend)):
        for member in blend.children:
            theirs = np.maximum(member.scores(scoring).probabilities, blend.floor)
            if of_words is not None:
                theirs = softmax(np.log(theirs) + of_words, axis=1)
            disagreement += blend.weights.sum() / len(blend.children) * (angles(theirs) - own) ** 2
    return p, disagreement

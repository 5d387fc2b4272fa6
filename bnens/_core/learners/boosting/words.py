"""The words' part in the start of the boosted forest: two terms for each text column, kept only if they help.

One is naive Bayes, whose weights are the words' log ratios between the classes. It is the better from few rows. The
other is a logistic regression on what the start's other terms get wrong. The prior deviation of each of its weights
grows with the word's log ratio, so a word that tells no class from another stays near zero.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bnens._basics.hooks import track
from bnens._core.data.encoding import Batch
from bnens._core.data.folds import assign_folds
from bnens._core.data.schema import Schema, feature_cells, word_features
from bnens._core.learners.boosting.linear import regress, with_values
from bnens._core.learners.boosting.loss import to_scores
from bnens._core.learners.boosting.weighing import N_FOLDS, Term, Weigher, is_clear_gain
from bnens._core.learners.boosting.worded import WordTable, word_design

# The prior means of the weights of the regression and of naive Bayes.
_USUAL = (0.7, 0.3)
# Naive Bayes adds so many rows with each word for each class, shared out in the classes' proportions.
_PRIOR_ROWS = 2.0
# A word with no ratio may still matter beside other words, so it keeps this part of the typical prior deviation.
_LEAST_DEVIATION = 0.25
# The prior deviation of the effect of having words at all, and of having none.
_BLANK_DEVIATION = 0.5
# The typical deviation starts at one, and is doubled or halved at most so often, while held-out rows gain by it.
_MOST_DOUBLINGS = 4
# It is chosen on as many folds as hold so many rows.
_TRIAL_ROWS = 1500
# The regression has at most so many weights, for the commonest words. Naive Bayes has all the words.
_MOST_WEIGHTS = 400_000


class Text(NamedTuple):
    """A text column: the `steps` (2, n_words + 2, width) of its two terms, and those `terms` out of fold."""

    feature: str
    rarities: np.ndarray
    steps: np.ndarray
    terms: tuple[Term, ...]


class WeighedText(NamedTuple):
    """A text column's table, and the `scores` (n_rows, width) that it adds to the training rows, out of fold."""

    table: WordTable
    scores: np.ndarray


def add_texts(schema: Schema, batch: Batch, weigher: Weigher, random: np.random.Generator) -> list[Text]:
    """Give `weigher` the terms of each text column that adds enough to those before it."""
    names = word_features(schema)
    folds = assign_folds(batch.labels, N_FOLDS, random, groups=batch.groups).folds if names else np.zeros(0)
    texts = []
    for name in names if len(np.unique(folds)) > 1 else ():
        text = _fit_text(name, feature_cells(schema, batch.encoded, name), batch, folds, weigher)
        if any(is_clear_gain(*weigher.gain(term.scores, np.arange(len(batch)))) for term in text.terms):
            weigher.add(*text.terms)
            texts.append(text)
    return texts


def weighed(text: Text, weights: np.ndarray) -> WeighedText:
    """The sum of its terms under their `weights` (2,)."""
    table = WordTable(text.feature, text.rarities, np.tensordot(weights, text.steps, axes=1))
    return WeighedText(table, np.tensordot(weights, np.array([term.scores for term in text.terms]), axes=1))


def _fit_text(name: str, bag: sparse.csr_array, batch: Batch, folds: np.ndarray, weigher: Weigher) -> Text:
    """The mean of the folds' fits."""
    n_with = batch.weights.astype(np.float32) @ with_values(bag, np.ones_like(bag.data))
    # The root of the inverse document frequency: the prior deviations already favor the telling words.
    rarities = np.sqrt(1 + np.log((1 + batch.weights.sum()) / (1 + n_with), dtype=np.float64))
    commonest = np.sort(np.argsort(-n_with, kind="stable")[: _MOST_WEIGHTS // weigher.shape[1]])
    regressed = np.append(commonest, bag.shape[1] + np.arange(2))
    fitter = _Fitter(word_design(bag, rarities), regressed, batch.labels, batch.weights, weigher.scores())
    all_held = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    n_trials = min(len(all_held), 1 + _TRIAL_ROWS // len(all_held[0]))
    scores = np.zeros((2, *weigher.shape))

    @cache
    def trial(deviation: float) -> tuple[float, list[np.ndarray]]:
        fits = [fitter.without(held, deviation) for held in all_held[:n_trials]]
        for held, steps in zip(all_held, fits, strict=False):
            scores[0, held] = fitter.design[held] @ steps[0]
        return weigher.gain(scores[0], np.concatenate(all_held[:n_trials]))[0], fits

    deviation, factor = 1.0, 2.0 if trial(2.0)[0] > trial(1.0)[0] else 0.5
    for _ in range(_MOST_DOUBLINGS):
        if trial(factor * deviation)[0] <= trial(deviation)[0]:
            break
        deviation *= factor

    mean = np.zeros((2, fitter.design.shape[1], weigher.shape[1]))
    for fold, held in enumerate(track(all_held, "Weighing words")):
        steps = trial(deviation)[1][fold] if fold < n_trials else fitter.without(held, deviation)
        scores[:, held] = [fitter.design[held] @ own for own in steps]
        mean += steps / len(all_held)
    return Text(name, rarities, mean, tuple(Term("words", *own) for own in zip(scores, _USUAL, strict=True)))


@dataclass(frozen=True)
class _Fitter:
    """The regression reads the columns `regressed` of the `design`, and adds to the scores `offset` (n_rows, width)."""

    design: sparse.csr_array
    regressed: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    offset: np.ndarray

    def without(self, held: np.ndarray, deviation: float) -> np.ndarray:
        """The steps (2, n_words + 2, width) of the regression and of naive Bayes, from all rows but those `held`."""
        design, labels, weights, width = self.design, self.labels, self.weights.copy(), self.offset.shape[1]
        weights[held] = 0.0  # as a copy of the other rows would take as much memory again
        steps = np.zeros((2, design.shape[1], width))
        steps[1, :-2] = ratios = _log_ratios(design, labels, weights, max(width, 2))
        deviations = np.full(steps.shape[1:], _BLANK_DEVIATION)
        deviations[:-2] = deviation * (_LEAST_DEVIATION + np.abs(ratios) / max(np.sqrt(np.mean(ratios**2)), 1e-9))
        if len(self.regressed) < design.shape[1]:
            design = design[:, self.regressed]
        steps[0, self.regressed] = regress(design, labels, weights, self.offset, deviations[self.regressed])
        return steps


def _log_ratios(design: sparse.csr_array, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """As scores (n_words, width): the log of each word's rate in each class. A row counts a word once."""
    has_word = with_values(design, np.ones_like(design.data))
    places = labels.astype(np.int32), np.arange(len(labels), dtype=np.int32)
    of_class = sparse.csr_array((weights.astype(np.float32), places), (n_classes, len(labels)))
    counts = (of_class @ has_word).toarray().T[:-2].astype(np.float64)
    proportions = (counts.sum(axis=0) + 1) / (counts.sum() + n_classes)
    return to_scores(np.log(counts / proportions + _PRIOR_ROWS * n_classes))

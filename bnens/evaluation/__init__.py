"""Repeated cross-validation of any classifiers, on one data set or on several.

Everything that a model learns, its cuts included, is learned inside each fold. On one data set, intervals and tests
use Nadeau and Bengio's corrected resampled t, which allows for the rows that the folds share. Over several, models are
compared by their ranks and by the Bayesian signed-rank test.
"""

from bnens.evaluation._datasets import compare_datasets
from bnens.evaluation._models import BASELINE, METRICS, Evaluation, compare_models, cross_validate
from bnens.evaluation._models import score_probabilities as score_probabilities
from bnens.evaluation._ranking import Ranking, compare_scores

__all__ = [
    "BASELINE",
    "METRICS",
    "Evaluation",
    "Ranking",
    "compare_datasets",
    "compare_models",
    "compare_scores",
    "cross_validate",
]

"""How well classifiers do on rows that they did not learn from, and what acting on them would bring.

Rows are split at random, by group, by time or as you say, and everything that a model learns, its cuts included, is
learned inside each fold. Over several data sets, models are compared by ranks and by the Bayesian signed-rank test.
"""

from bnens.evaluation._acting import gains_table, threshold_table
from bnens.evaluation._datasets import compare_datasets
from bnens.evaluation._fitted import score_fitted
from bnens.evaluation._metrics import ALL_METRICS, METRICS, HeldOut
from bnens.evaluation._metrics import score_probabilities as score_probabilities
from bnens.evaluation._models import compare_models, cross_validate
from bnens.evaluation._ranking import Ranking, compare_scores
from bnens.evaluation._result import BASELINE, Evaluation

__all__ = [
    "ALL_METRICS",
    "BASELINE",
    "METRICS",
    "Evaluation",
    "HeldOut",
    "Ranking",
    "compare_datasets",
    "compare_models",
    "compare_scores",
    "cross_validate",
    "gains_table",
    "score_fitted",
    "threshold_table",
]

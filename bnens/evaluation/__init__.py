"""How well classifiers do on rows that they did not learn from, and what acting on them would bring.

Start with `compare_models`, which cross-validates any classifiers or cards on the same folds, beside a baseline that
gives every row the base rates::

    result = bnens.evaluation.compare_models(["nb", "tan"], X, y)
    result.summary, result.best

- `cross_validate` does the same for one model, and `score_fitted` scores fitted models on new rows. All three give an
  `Evaluation`.
- `gains_table` and `threshold_table` say what acting on the most probable rows would catch and cost.
- `drift` says how far new rows have moved from a model's training rows, and needs no labels.
- `compare_datasets` compares models over several data sets, by ranks and by the Bayesian signed-rank test, and
  `compare_scores` does so from scores that you have. Both give a `Ranking`.

Rows are split at random, by group, by time or as you say, and everything that a model learns, its cuts included, is
learned inside each fold. `METRICS` names the metrics, and `BASELINE` the baseline's row in a result.
"""

from bnens.evaluation._acting import gains_table, threshold_table
from bnens.evaluation._drift import drift
from bnens.evaluation._fitted import score_fitted
from bnens.evaluation._metrics import METRICS, HeldOut
from bnens.evaluation._models import compare_models, cross_validate
from bnens.evaluation._ranking import Ranking, compare_datasets, compare_scores
from bnens.evaluation._result import BASELINE, Evaluation

__all__ = [
    "BASELINE",
    "METRICS",
    "Evaluation",
    "HeldOut",
    "Ranking",
    "compare_datasets",
    "compare_models",
    "compare_scores",
    "cross_validate",
    "drift",
    "gains_table",
    "score_fitted",
    "threshold_table",
]

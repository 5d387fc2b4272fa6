"""Networks as probabilistic programs: posteriors, checks, comparison and credible intervals."""

from bnens.bayes._checks import check
from bnens.bayes._comparison import compare
from bnens.bayes._decisions import decision_posterior
from bnens.bayes._evidence import log_evidence
from bnens.bayes._from_posterior import from_posterior
from bnens.bayes._intervals import Interval, predict_draws, predict_interval
from bnens.bayes._model import to_pymc
from bnens.bayes._posterior import sample_posterior

__all__ = [
    "Interval",
    "check",
    "compare",
    "decision_posterior",
    "from_posterior",
    "log_evidence",
    "predict_draws",
    "predict_interval",
    "sample_posterior",
    "to_pymc",
]

"""Networks as probabilistic programs: posteriors, checks, comparison and intervals.

Start with `sample_posterior`, which gives the posterior of a fitted model's parameters as an ArviZ object. Its draws
are exact by default, so nothing is compiled and no chain has to converge::

    model = bnens.TANClassifier().fit(X, y)
    posterior = bnens.bayes.sample_posterior(model, X, y)
    arviz.summary(posterior)

- How sure is a prediction? `predict_interval` gives intervals, and `predict_draws` the posterior's probabilities.
- Does the network fit the table? `check` runs posterior predictive checks, and says what to change.
- Which model is better? `compare` ranks by held-out log probability, and `log_evidence` gives Bayes factors.
- How sure is an ADE's choice of fork or collider? See `decision_posterior`.
- To change the model itself, extend the PyMC model from `to_pymc`, sample it, and predict with `from_posterior`.
  `compare` and `check` then say whether that helped, and `log_likelihood` lets ArviZ say so.
"""

from bnens.bayes._checks import check
from bnens.bayes._comparison import compare
from bnens.bayes._decisions import decision_posterior
from bnens.bayes._drawing import predict_draws
from bnens.bayes._evidence import log_evidence
from bnens.bayes._from_posterior import from_posterior
from bnens.bayes._intervals import Interval, predict_interval
from bnens.bayes._posterior import sample_posterior, to_pymc
from bnens.bayes._stored import log_likelihood

__all__ = [
    "Interval",
    "check",
    "compare",
    "decision_posterior",
    "from_posterior",
    "log_evidence",
    "log_likelihood",
    "predict_draws",
    "predict_interval",
    "sample_posterior",
    "to_pymc",
]

"""The rules that turn the class probabilities of an ensemble's members into one answer.

To use one in an ensemble, give its name as the classifier's `combiner`. To apply one to your own arrays, of shape
(n_rows, n_members, n_classes), call `fit_combiner`, which describes each rule. `COMBINERS` names them all, and
`TRAINED` those that learn from held-out rows. An ensemble also takes "evidence", Bayesian model averaging, which is not
among them: it needs the members' networks, and not just their probabilities.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from bnens._basics.arguments import check_choice
from bnens._basics.competence import learn_competence, local_support
from bnens._basics.labels import most_probable
from bnens._basics.log_loss import LEAST_PROBABILITY
from bnens.exceptions import DataError, ParameterError

__all__ = ["COMBINERS", "TRAINED", "Combiner", "fit_combiner"]

_State = Mapping[str, np.ndarray]

# The least probability that stacking reads from a member, so that no single one can veto a class.
STACKING_FLOOR = 1e-6
_STACKING_PENALTY = 1.0
# Stands in for zero under a logarithm or in a divisor.
_TINY = 1e-300
Z_95 = 1.96


@dataclass(frozen=True, eq=False)
class Combiner:
    """A rule that combines members' probabilities, with what it has learned.

    Get one from `fit_combiner`, or from a fitted ensemble's ``combiner_``. Call it on probabilities of shape
    (n_rows, n_members, n_classes) to get those of shape (n_rows, n_classes). Given only the first few members, it uses
    what it learned about those.

    Parameters
    ----------
    name : str, default="mean"
        One of `COMBINERS`.
    state : dict of {str: ndarray}, optional
        What the rule learned, such as the members' "weights". The rules outside `TRAINED` need none.

    Examples
    --------
    One row, on which one member is sure of the first class and two lean to the second:

    >>> import numpy as np
    >>> from bnens.combiners import Combiner
    >>> outputs = np.array([[[1.0, 0.0], [0.4, 0.6], [0.4, 0.6]]])
    >>> Combiner("mean")(outputs).round(2).tolist()
    [[0.6, 0.4]]
    >>> Combiner("vote")(outputs).round(2).tolist()
    [[0.33, 0.67]]
    """

    name: str = "mean"
    state: _State = field(default_factory=dict, repr=False)

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        """Class probabilities, (n_rows, n_classes)."""
        support = _rule(self.name).support(outputs, self.state)
        return support / support.sum(axis=1, keepdims=True)


def fit_combiner(
    name: str, outputs: np.ndarray | None = None, labels: np.ndarray | None = None, weights: np.ndarray | None = None
) -> Combiner:
    """Build a combining rule, and train it on the members' held-out probabilities if it learns.

    Parameters
    ----------
    name : str
        One of `COMBINERS`. These need no other argument:

        - "mean", "max": that function of the members' probabilities.
        - "product": the product of the members' probabilities, with the class prior counted once and not by each of
          them. The prior is that of `labels`, and without them the classes are taken to be equally common.
        - "geometric": the normalized geometric mean, in which a probability counts as at least 1e-15.
        - "vote": each class's share of the members' votes.

        These, which are `TRAINED`, need `outputs` and `labels`:

        - "weighted_vote": a vote weighs the log odds that its member is right, against guessing the commonest class.
        - "naive_bayes": the votes are independent given the class, each with its member's confusion matrix.
        - "bks": the behavior-knowledge space, or the classes of the held-out rows that had the same votes.
        - "wernecke": "bks" where its top two classes' 95% intervals are apart, and elsewhere the member least often
          wrong in its answer.
        - "decision_templates": nearness to each class's mean outputs. It is no calibrated probability.
        - "stacked": a product of the members' probabilities, with the exponents that give the least penalized log loss.
        - "local": dynamic selection. A mean whose weights go, row by row, to the members that were right on held-out
          rows for which the members' outputs were like this one's. It keeps regions of five rows or more, and no row.
    outputs : ndarray of shape (n_rows, n_members, n_classes), default=None
        The members' probabilities for rows that they were not fitted on.
    labels : ndarray of shape (n_rows,), default=None
        Each row's class, as a position on the last axis of `outputs`.
    weights : ndarray of shape (n_rows,), default=None
        Each row's weight.

    Returns
    -------
    Combiner
        Call it on the same members' probabilities for other rows.

    See Also
    --------
    bnens.members.member_probabilities : The outputs of a fitted ensemble's members.

    References
    ----------
    Kuncheva (2004), Combining Pattern Classifiers: Methods and Algorithms, Wiley.

    Examples
    --------
    The first member is always right and the second guesses, so where they disagree the first wins:

    >>> import numpy as np
    >>> from bnens.combiners import fit_combiner
    >>> labels = np.array([0, 0, 1, 1])
    >>> outputs = np.eye(2)[[[0, 0], [0, 1], [1, 0], [1, 1]]]
    >>> combiner = fit_combiner("naive_bayes", outputs, labels)
    >>> combiner(np.array([[[0.9, 0.1], [0.2, 0.8]]])).round(2).tolist()
    [[0.75, 0.25]]
    """
    learn = _rule(name).learn
    if learn is None and (name != "product" or labels is None):
        return Combiner(name)
    if outputs is None or labels is None or np.ndim(outputs) != 3 or len(outputs) != len(labels):
        raise DataError(f"The {name} rule learns from outputs (n_rows, n_members, n_classes) and a label for each row.")
    truth = np.eye(outputs.shape[2])[labels]
    if weights is not None:
        truth = truth * weights[:, None]
    return Combiner(name, (learn or _learn_priors)(outputs, truth))


# A rule is a function that gives each class's support, (n_rows, n_classes), and perhaps another that learns its state.
# In those that learn, `truth` (n_rows, n_classes) holds each row's weight in its own class.


def _votes(outputs: np.ndarray) -> np.ndarray:
    """Whether each member predicts each class: (n_rows, n_members, n_classes)."""
    return most_probable(outputs)[..., None] == np.arange(outputs.shape[2])


def _class_prior(truth: np.ndarray) -> np.ndarray:
    return (truth.sum(axis=0) + 1) / (truth.sum() + truth.shape[1])


def _confusions(outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each member's confusion matrix: (n_members, predicted class, true class)."""
    return np.einsum("nma,nk->mak", _votes(outputs), truth, optimize=True)


def _sum_over_members(values: np.ndarray, state: _State) -> np.ndarray:
    """With the user's "weights" if the state has them, scaled so that equal ones change nothing."""
    if "weights" not in state:
        return values.sum(axis=1)
    weights = np.maximum(state["weights"][: values.shape[1]], _TINY)
    return (weights / weights.mean()) @ values


def _mean(outputs: np.ndarray, state: _State) -> np.ndarray:
    return _sum_over_members(outputs, state)


def _learn_priors(outputs: np.ndarray, truth: np.ndarray) -> _State:
    return {"priors": np.tile(_class_prior(truth), (outputs.shape[1], 1))}


def _product(outputs: np.ndarray, state: _State) -> np.ndarray:
    """P(y) times each member's P_m(y | x) / P_m(y), for its own prior P_m(y). With no "priors", they are all equal."""
    logs = np.log(np.maximum(outputs, _TINY))
    if "priors" not in state:
        return softmax(_sum_over_members(logs, state), axis=1)
    priors = np.maximum(state["priors"][None, : outputs.shape[1]], _TINY)
    evidence = _sum_over_members(logs - np.log(priors), state)
    return softmax(np.log(_sum_over_members(priors, state)) + evidence, axis=1)


def _geometric(outputs: np.ndarray, state: _State) -> np.ndarray:
    logs = np.log(np.maximum(outputs, LEAST_PROBABILITY))
    return softmax(_sum_over_members(logs, state) / outputs.shape[1], axis=1)


def _vote(outputs: np.ndarray, state: _State) -> np.ndarray:
    return _sum_over_members(_votes(outputs), state)


def _max(outputs: np.ndarray, state: _State) -> np.ndarray:
    return outputs.max(axis=1)


def _learn_weights(outputs: np.ndarray, truth: np.ndarray) -> _State:
    """The log odds of being right, less those of always answering the commonest class.

    A member that only knows the class prior then has no say. For equally common classes these are the best weights of
    independent members.
    """
    right = np.einsum("mkk->m", _confusions(outputs, truth))
    total, commonest = truth.sum(), truth.sum(axis=0).max()
    odds = (right + 1) / (total - right + 1) * (total - commonest) / max(commonest, _TINY)
    return {"weights": np.maximum(np.log(np.maximum(odds, 1.0)), 1e-9)}


def _weighted_vote(outputs: np.ndarray, state: _State) -> np.ndarray:
    n_members = outputs.shape[1]
    return state["weights"][:n_members] @ _votes(outputs)


def _learn_confusions(outputs: np.ndarray, truth: np.ndarray) -> _State:
    smoothed = _confusions(outputs, truth) + 1
    return {"prior": _class_prior(truth), "confusions": smoothed / smoothed.sum(axis=1, keepdims=True)}


def _naive_bayes(outputs: np.ndarray, state: _State) -> np.ndarray:
    members = np.arange(outputs.shape[1])
    log_likelihoods = np.log(state["confusions"])[members, most_probable(outputs)]
    return softmax(np.log(state["prior"]) + log_likelihoods.sum(axis=1), axis=1)


def _learn_cells(outputs: np.ndarray, truth: np.ndarray) -> _State:
    """The behavior-knowledge space (BKS), in which a cell is one combination of the members' predictions.

    "answers" has the combinations that occur, "counts" their class counts, and "wrong" how often each member is wrong
    when it predicts each class.
    """
    cells, cell_of_row = np.unique(most_probable(outputs), axis=0, return_inverse=True)
    counts = np.zeros((len(cells), truth.shape[1]))
    np.add.at(counts, cell_of_row.ravel(), truth)
    confusions = _confusions(outputs, truth)
    predicted = confusions.sum(axis=2)
    wrong = predicted - np.einsum("mkk->mk", confusions)
    return {"answers": cells.astype(np.float64), "counts": counts, "wrong": (wrong + 1) / (predicted + 2)}


def _cell_counts(outputs: np.ndarray, state: _State) -> np.ndarray:
    """The training class counts of each row's cell: (n_rows, n_classes)."""
    _, n_members, n_classes = outputs.shape
    known = state["answers"][:, :n_members]
    cells, positions = np.unique(np.concatenate([known, most_probable(outputs)]), axis=0, return_inverse=True)
    cell_of_known, cell_of_row = np.split(positions.ravel(), [len(known)])
    counts = np.zeros((len(cells), n_classes))
    np.add.at(counts, cell_of_known, state["counts"])
    return counts[cell_of_row]


def _bks(outputs: np.ndarray, state: _State) -> np.ndarray:
    """The vote counts for half a row, so it settles only a tie or a combination never seen."""
    return _cell_counts(outputs, state) + _votes(outputs).mean(axis=1) / 2


def _wernecke(outputs: np.ndarray, state: _State) -> np.ndarray:
    """BKS where its top two classes' 95% intervals are apart; elsewhere the member least often wrong in its answer."""
    n_rows, n_members, _ = outputs.shape
    counts = _cell_counts(outputs, state)
    totals = np.maximum(counts.sum(axis=1, keepdims=True), _TINY)
    top_two = np.sort(counts, axis=1)[:, -2:]
    half_widths = Z_95 * np.sqrt(top_two * (1 - top_two / totals)) + 0.5
    is_decisive = top_two[:, 1] - top_two[:, 0] > half_widths.sum(axis=1)
    error_rates = state["wrong"][np.arange(n_members), most_probable(outputs)]
    most_reliable = outputs[np.arange(n_rows), error_rates.argmin(axis=1)]
    return np.where(is_decisive[:, None], _bks(outputs, state), most_reliable)


def _learn_templates(outputs: np.ndarray, truth: np.ndarray) -> _State:
    """The mean outputs (n_members, n_classes, true class). A class with no rows gets those of a perfect member."""
    totals = np.maximum(truth.sum(axis=0), _TINY)
    templates = np.einsum("nma,nk->mak", outputs, truth / totals, optimize=True)
    return {"templates": np.where(truth.any(axis=0), templates, np.eye(truth.shape[1]))}


def _decision_templates(outputs: np.ndarray, state: _State) -> np.ndarray:
    """One minus the mean squared distance to each class's mean outputs."""
    n_rows, n_members, n_classes = outputs.shape
    templates = state["templates"][:n_members].reshape(-1, n_classes)
    profiles = outputs.reshape(n_rows, -1)
    distances = (profiles**2).sum(axis=1, keepdims=True) - 2 * profiles @ templates + (templates**2).sum(axis=0)
    return np.maximum(1 - distances / profiles.shape[1], 1e-12)


def stacking_evidence(outputs: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """log P_m(y | x) - log P(y), of the same shape as the outputs."""
    return np.log(np.maximum(outputs, STACKING_FLOOR) / prior)


def _learn_stacking(outputs: np.ndarray, truth: np.ndarray) -> _State:
    """The members' non-negative weights that give the least log loss, with a ridge penalty."""
    n_members = outputs.shape[1]
    prior = _class_prior(truth)
    # Classes come before rows, since NumPy sums along a short last axis slowly.
    by_member = stacking_evidence(outputs, prior).transpose(1, 2, 0)
    evidence = np.ascontiguousarray(by_member).reshape(n_members, -1)
    by_class, row_weights = np.ascontiguousarray(truth.T), truth.sum(axis=1)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.log(prior)[:, None] + (weights @ evidence).reshape(by_class.shape)
        log_probabilities = log_softmax(scores, axis=0)
        residuals = np.exp(log_probabilities) * row_weights - by_class
        loss = _STACKING_PENALTY * (weights @ weights) / 2 - (by_class * log_probabilities).sum()
        gradient = _STACKING_PENALTY * weights + evidence @ residuals.ravel()
        return loss, gradient

    result = minimize(
        loss_and_gradient,
        np.full(n_members, 1 / n_members),
        method="L-BFGS-B",
        jac=True,
        bounds=[(0, None)] * n_members,
        options={"ftol": 1e-14, "gtol": 1e-9, "maxiter": 1000},
    )
    return {"prior": prior, "weights": result.x}


def _stacked(outputs: np.ndarray, state: _State) -> np.ndarray:
    """log P(y) + sum over members of w (log P_m(y | x) - log P(y)), normalized."""
    n_members = outputs.shape[1]
    evidence = state["weights"][:n_members] @ stacking_evidence(outputs, state["prior"])
    return softmax(np.log(state["prior"]) + evidence, axis=1)


class _Rule(NamedTuple):
    support: Callable[[np.ndarray, _State], np.ndarray]
    learn: Callable[[np.ndarray, np.ndarray], _State] | None = None


_RULES = {
    "mean": _Rule(_mean),
    "product": _Rule(_product),
    "geometric": _Rule(_geometric),
    "vote": _Rule(_vote),
    "max": _Rule(_max),
    "weighted_vote": _Rule(_weighted_vote, _learn_weights),
    "naive_bayes": _Rule(_naive_bayes, _learn_confusions),
    "bks": _Rule(_bks, _learn_cells),
    "wernecke": _Rule(_wernecke, _learn_cells),
    "decision_templates": _Rule(_decision_templates, _learn_templates),
    "stacked": _Rule(_stacked, _learn_stacking),
    "local": _Rule(local_support, learn_competence),
}
COMBINERS = tuple(_RULES)
TRAINED = tuple(name for name, rule in _RULES.items() if rule.learn is not None)


def _rule(name: str) -> _Rule:
    if name == "evidence":
        raise ParameterError(
            'The combiner "evidence" needs the members\' networks, and not just their probabilities. '
            "Give it to an ensemble as its `combiner`, and call that model's predict_proba."
        )
    return _RULES[check_choice("combiner", name, COMBINERS)]

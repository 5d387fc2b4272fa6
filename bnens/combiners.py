"""The rules that turn members' class probabilities, (n_rows, n_members, n_classes), into one answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from bnens._basics.arguments import check_choice
from bnens._basics.labels import most_probable
from bnens.exceptions import DataError

__all__ = ["COMBINERS", "TRAINED", "Combiner", "fit_combiner"]

_State = Mapping[str, np.ndarray]

# The least probability that stacking reads from a member, so that no single one can veto a class.
_STACKING_FLOOR = 1e-6
_STACKING_PENALTY = 1.0


@dataclass(frozen=True, eq=False)
class Combiner:
    """A rule by `name`, and in `state` what it learned. Call it on members' probabilities.

    Given only the first few members, it uses what it learned about those.
    """

    name: str = "mean"
    state: _State = field(default_factory=dict, repr=False)

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        """Class probabilities, (n_rows, n_classes)."""
        support = _RULES[self.name].support(outputs, self.state)
        return support / support.sum(axis=1, keepdims=True)


def fit_combiner(
    name: str, outputs: np.ndarray | None = None, labels: np.ndarray | None = None, weights: np.ndarray | None = None
) -> Combiner:
    """A rule of `COMBINERS`. Those in `TRAINED` learn from held-out `outputs`, whose classes `labels` index."""
    learn = _RULES[check_choice("combiner", name, COMBINERS)].learn
    if learn is None:
        return Combiner(name)
    if outputs is None or labels is None or np.ndim(outputs) != 3 or len(outputs) != len(labels):
        raise DataError(f"The {name} rule learns from outputs (n_rows, n_members, n_classes) and a label for each row.")
    truth = np.eye(outputs.shape[2])[labels]
    return Combiner(name, learn(outputs, truth if weights is None else truth * weights[:, None]))


# In the functions that learn, `truth` (n_rows, n_classes) holds each row's weight in its own class.


def _votes(outputs: np.ndarray) -> np.ndarray:
    return most_probable(outputs)[..., None] == np.arange(outputs.shape[2])


def _class_prior(truth: np.ndarray) -> np.ndarray:
    return (truth.sum(axis=0) + 1) / (truth.sum() + truth.shape[1])


def _confusions(outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(n_members, answer, true class)."""
    return np.einsum("nma,nk->mak", _votes(outputs), truth, optimize=True)


def _product(outputs: np.ndarray, state: _State) -> np.ndarray:
    return softmax(np.log(np.maximum(outputs, 1e-300)).sum(axis=1), axis=1)


def _learn_weights(outputs: np.ndarray, truth: np.ndarray) -> _State:
    """The log odds of being right, against guessing: the best weights for independent members."""
    right = np.einsum("mkk->m", _confusions(outputs, truth))
    odds = (truth.shape[1] - 1) * (right + 1) / (truth.sum() - right + 1)
    return {"weights": np.maximum(np.log(odds), 1e-9)}


def _weighted_vote(outputs: np.ndarray, state: _State) -> np.ndarray:
    return state["weights"][: outputs.shape[1]] @ _votes(outputs)


def _learn_confusions(outputs: np.ndarray, truth: np.ndarray) -> _State:
    smoothed = _confusions(outputs, truth) + 1
    return {"prior": _class_prior(truth), "confusions": smoothed / smoothed.sum(axis=1, keepdims=True)}


def _naive_bayes(outputs: np.ndarray, state: _State) -> np.ndarray:
    likelihoods = np.log(state["confusions"])[np.arange(outputs.shape[1]), most_probable(outputs)]
    return softmax(np.log(state["prior"]) + likelihoods.sum(axis=1), axis=1)


def _learn_cells(outputs: np.ndarray, truth: np.ndarray) -> _State:
    """The class counts of each combination of answers that occurs, and how often each answer is wrong."""
    answers, cell_of = np.unique(most_probable(outputs), axis=0, return_inverse=True)
    counts, confusions = np.zeros((len(answers), truth.shape[1])), _confusions(outputs, truth)
    np.add.at(counts, cell_of.ravel(), truth)
    wrong = confusions.sum(axis=2) - np.einsum("mkk->mk", confusions)
    return {
        "answers": answers.astype(np.float64),
        "counts": counts,
        "wrong": (wrong + 1) / (confusions.sum(axis=2) + 2),
    }


def _cell_counts(outputs: np.ndarray, state: _State) -> np.ndarray:
    known = state["answers"][:, : outputs.shape[1]]
    cells, cell_of = np.unique(np.concatenate([known, most_probable(outputs)]), axis=0, return_inverse=True)
    counts = np.zeros((len(cells), outputs.shape[2]))
    np.add.at(counts, cell_of.ravel()[: len(known)], state["counts"])
    return counts[cell_of.ravel()[len(known) :]]


def _bks(outputs: np.ndarray, state: _State) -> np.ndarray:
    """The vote counts for half a row, so it settles only a tie or a combination never seen."""
    return _cell_counts(outputs, state) + _votes(outputs).mean(axis=1) / 2


def _wernecke(outputs: np.ndarray, state: _State) -> np.ndarray:
    """BKS where its top two classes' 95% intervals are apart; elsewhere the member least often wrong in its answer."""
    counts = _cell_counts(outputs, state)
    top = np.sort(counts, axis=1)[:, -2:]
    margins = 1.96 * np.sqrt(top * (1 - top / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300))) + 0.5
    trusted = state["wrong"][np.arange(outputs.shape[1]), most_probable(outputs)].argmin(axis=1)
    decisive = top[:, 1] - top[:, 0] > margins.sum(axis=1)
    return np.where(decisive[:, None], _bks(outputs, state), outputs[np.arange(len(outputs)), trusted])


def _learn_templates(outputs: np.ndarray, truth: np.ndarray) -> _State:
    totals = np.maximum(truth.sum(axis=0), 1e-300)
    templates = np.einsum("nma,nk->mak", outputs, truth / totals, optimize=True)
    return {"templates": np.where(truth.any(axis=0), templates, np.eye(truth.shape[1]))}


def _decision_templates(outputs: np.ndarray, state: _State) -> np.ndarray:
    """One minus the mean squared distance to each class's mean outputs."""
    templates, profiles = (
        state["templates"][: outputs.shape[1]].reshape(-1, outputs.shape[2]),
        outputs.reshape(len(outputs), -1),
    )
    distances = (profiles**2).sum(axis=1, keepdims=True) - 2 * profiles @ templates + (templates**2).sum(axis=0)
    return np.maximum(1 - distances / profiles.shape[1], 1e-12)


def _evidence(outputs: np.ndarray, prior: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(outputs, _STACKING_FLOOR) / prior)


def _learn_stacking(outputs: np.ndarray, truth: np.ndarray) -> _State:
    prior, size = _class_prior(truth), outputs.shape[1]
    evidence = np.ascontiguousarray(_evidence(outputs, prior).transpose(1, 0, 2)).reshape(size, -1)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.log(prior) + (weights @ evidence).reshape(truth.shape), axis=1)
        residuals = np.exp(logs) * truth.sum(axis=1, keepdims=True) - truth
        loss = _STACKING_PENALTY * (weights @ weights) / 2 - (truth * logs).sum()
        return loss, _STACKING_PENALTY * weights + evidence @ residuals.ravel()

    options = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 1000}
    best = minimize(
        loss_and_gradient,
        np.full(size, 1 / size),
        method="L-BFGS-B",
        jac=True,
        bounds=[(0, None)] * size,
        options=options,
    )
    return {"prior": prior, "weights": best.x}


def _stacked(outputs: np.ndarray, state: _State) -> np.ndarray:
    """log P(y) + sum over members of w (log P_m(y | x) - log P(y)), normalized."""
    return softmax(
        np.log(state["prior"]) + state["weights"][: outputs.shape[1]] @ _evidence(outputs, state["prior"]), axis=1
    )


class _Rule(NamedTuple):
    support: Callable[[np.ndarray, _State], np.ndarray]
    learn: Callable[[np.ndarray, np.ndarray], _State] | None = None


_RULES = {
    "mean": _Rule(lambda outputs, state: outputs.sum(axis=1)),
    "product": _Rule(_product),
    "vote": _Rule(lambda outputs, state: _votes(outputs).sum(axis=1)),
    "max": _Rule(lambda outputs, state: outputs.max(axis=1)),
    "weighted_vote": _Rule(_weighted_vote, _learn_weights),
    "naive_bayes": _Rule(_naive_bayes, _learn_confusions),
    "bks": _Rule(_bks, _learn_cells),
    "wernecke": _Rule(_wernecke, _learn_cells),
    "decision_templates": _Rule(_decision_templates, _learn_templates),
    "stacked": _Rule(_stacked, _learn_stacking),
}
COMBINERS = tuple(_RULES)
TRAINED = tuple(name for name, rule in _RULES.items() if rule.learn is not None)

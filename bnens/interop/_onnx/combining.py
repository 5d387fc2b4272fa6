"""The rules of `bnens.combiners` on tensors. Here the members' `outputs` are (n_members, n_rows, n_classes)."""

from collections.abc import Callable, Mapping

import numpy as np

from bnens import combiners
from bnens._basics import competence
from bnens._basics.labels import TIE_TOLERANCE
from bnens._basics.log_loss import LEAST_PROBABILITY
from bnens.exceptions import StructureError
from bnens.interop._onnx.tensors import Tensor, maximum, softmax, take, where

_State = Mapping[str, np.ndarray]
_TINY = 1e-300


def most_probable(probabilities: Tensor) -> Tensor:
    """The first class along the last axis that is the most probable, rounding aside."""
    return (probabilities >= probabilities.max(-1, keep=True) - TIE_TOLERANCE).as_double().argmax(-1)


def combined(combiner: combiners.Combiner, outputs: Tensor, n_members: int, n_classes: int) -> Tensor:
    """The probabilities (n_rows, n_classes)."""
    if type(combiner) is not combiners.Combiner or combiner.name not in RULES:
        raise StructureError(
            "ONNX cannot hold a `combiner` that is a function of your own. Fit with one of bnens.combiners.COMBINERS."
        )
    support = RULES[combiner.name](_Members(outputs, n_members, n_classes), combiner.state)
    return support / support.sum(1, keep=True)


class _Members:
    """Their `outputs`, their `answers` (n_members, n_rows), and those as one-hot `votes`."""

    def __init__(self, outputs: Tensor, size: int, n_classes: int) -> None:
        self.outputs, self.size, self.n_classes = outputs, size, n_classes
        self.answers = most_probable(outputs)
        self.votes = self.answers.unsqueeze(2).equals(np.arange(n_classes)).as_double()

    def logs(self, floor: float) -> Tensor:
        return maximum(self.outputs, floor).log()

    def at_answers(self, table: np.ndarray) -> Tensor:
        """For a table (n_members, n_classes, ...), each member's line at its answer."""
        starts = np.arange(self.size)[:, None] * self.n_classes
        return take(table.reshape(-1, *table.shape[2:]), self.answers + starts)

    def weights(self, state: _State) -> np.ndarray:
        """The user's, with a mean of one: (n_members, 1, 1)."""
        weights = np.maximum(state.get("weights", np.ones(self.size)), _TINY)
        return (weights / weights.mean())[:, None, None]

    def distances(self, points: np.ndarray) -> Tensor:
        """The squared distances (n_rows, n_points) to points (n_members * n_classes, n_points)."""
        profiles = self.outputs.transpose(1, 0, 2).reshape(0, -1)
        return (profiles * profiles).sum(1, keep=True) - profiles @ (2 * points) + (points**2).sum(axis=0)


def _product(members: _Members, state: _State) -> Tensor:
    weights = members.weights(state)
    priors = np.maximum(state.get("priors", np.ones((members.size, members.n_classes))), _TINY)[:, None]
    evidence = ((members.logs(_TINY) - np.log(priors)) * weights).sum(0)
    return softmax(evidence + np.log((priors * weights).sum(axis=0)))


def _cell_counts(members: _Members, state: _State) -> Tensor:
    """No other combination of answers is at a distance of zero from the row's own."""
    known, answers = state["answers"], members.answers.as_double().transpose(1, 0)
    distances = (answers * answers).sum(1, keep=True) - answers @ (2 * known.T) + (known**2).sum(axis=1)
    return (distances < 0.5).as_double() @ state["counts"]


def _bks(members: _Members, state: _State) -> Tensor:
    return _cell_counts(members, state) + members.votes.sum(0) / (2.0 * members.size)


def _wernecke(members: _Members, state: _State) -> Tensor:
    counts = _cell_counts(members, state)
    totals = maximum(counts.sum(1, keep=True), _TINY)
    is_first = counts.argmax(1).unsqueeze(1).equals(np.arange(members.n_classes))
    top_two = counts.max(1, keep=True), where(is_first, 0.0, counts).max(1, keep=True)
    first, second = ((own * (1.0 - own / totals)).sqrt() * combiners.Z_95 + 0.5 for own in top_two)
    reliable = (0.0 - members.at_answers(state["wrong"])).argmax(0)
    is_reliable = reliable.equals(np.arange(members.size)[:, None]).as_double().unsqueeze(2)
    is_decisive = top_two[0] - top_two[1] > first + second
    return where(is_decisive, _bks(members, state), (members.outputs * is_reliable).sum(0))


def _decision_templates(members: _Members, state: _State) -> Tensor:
    templates = state["templates"].reshape(-1, members.n_classes)
    return maximum(1.0 - members.distances(templates) / float(len(templates)), 1e-12)


def _stacked(members: _Members, state: _State) -> Tensor:
    evidence = members.logs(combiners.STACKING_FLOOR) - np.log(state["prior"])
    return softmax((evidence * state["weights"][:, None, None]).sum(0) + np.log(state["prior"]))


def _local(members: _Members, state: _State) -> Tensor:
    outputs, n_regions = members.outputs, len(state["centers"])
    distances = others = members.distances(state["centers"].reshape(n_regions, -1).T)
    for _ in range(min(competence.NEAR, n_regions - 1)):
        others = where((0.0 - others).argmax(1).unsqueeze(1).equals(np.arange(n_regions)), np.inf, others)
    reach = maximum(others.min(1, keep=True), competence.ROUNDING)
    nearby = maximum((distances * float(-competence.NEAR) / reach).exp() @ state["counts"], competence.ROUNDING)
    of_mean, of_own, of_nearby = state["slopes"].tolist()
    targets = outputs.sum(0) * (of_mean / members.size) + nearby / nearby.sum(1, keep=True) * of_nearby
    gates = (outputs * (outputs * of_own + targets + state["competence"][:, None])).sum(2)
    return (outputs * softmax(gates, 0).unsqueeze(2)).sum(0)


# Each gives the classes' support, (n_rows, n_classes).
RULES: dict[str, Callable[[_Members, _State], Tensor]] = {
    "mean": lambda own, state: (own.outputs * own.weights(state)).sum(0),
    "product": _product,
    "geometric": lambda own, state: softmax((own.logs(LEAST_PROBABILITY) * (own.weights(state) / own.size)).sum(0)),
    "vote": lambda own, state: (own.votes * own.weights(state)).sum(0),
    "max": lambda own, state: own.outputs.max(0),
    "weighted_vote": lambda own, state: (own.votes * state["weights"][:, None, None]).sum(0),
    "naive_bayes": lambda own, state: softmax(
        own.at_answers(np.log(state["confusions"])).sum(0) + np.log(state["prior"])
    ),
    "bks": _bks,
    "wernecke": _wernecke,
    "decision_templates": _decision_templates,
    "stacked": _stacked,
    "local": _local,
}

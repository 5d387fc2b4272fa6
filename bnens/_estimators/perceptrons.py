"""Negative correlation learning: sigmoid networks with one hidden layer, which are trained together.

`hidden` is (n_members, n_hidden, n_inputs + 1) and `output` (n_members, n_classes, n_hidden + 1), each bias last.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np

from bnens._basics.arguments import Seed, check_choice, check_integer, check_number
from bnens._basics.hooks import track
from bnens._basics.kernel import kernel
from bnens._core.counts.counts import Counts, lacking_states
from bnens._core.data.dataset import Dataset
from bnens._core.data.encoding import Batch
from bnens._core.data.learning import NUMBERS_ALONE
from bnens._core.data.schema import Schema, learn_schema
from bnens._core.data.table import Table
from bnens._core.networks.scores import Scores
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.node import Leaf, require
from bnens._core.nodes.pools import Mean
from bnens._core.nodes.scoring import Scoring
from bnens._estimators.base import StagedClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.foreign import NumericView
from bnens._estimators.training import random_generator
from bnens.exceptions import ParameterError


@shared
class NegativeCorrelationClassifier(StagedClassifier):
    """Negative correlation learning: small neural networks, each rewarded for differing from their mean.

    The members are sigmoid perceptrons with one hidden layer, trained together by stochastic gradient descent. They
    are not Bayesian networks. Choose it to study diversity that is managed while learning. For a row with target d,
    member outputs f and their mean F, and with x_ij for x_i - x_j, the losses are::

        "pairwise":  mean over members, and sum over classes i < j, of (f_ij - d_ij)^2 - gamma (f_ij - F_ij)^2
        "squared":   half the sum over members and classes of (f_i - d_i)^2 - gamma (f_i - F_i)^2

    Numbers are standardized, a missing one is its column's mean, and a category is an indicator for each level.
    A row's `sample_weight` scales its steps.

    Parameters
    ----------
    n_estimators : int, default=10
        The number of members.
    hidden_units : int, default=3
        The number of units in each member's hidden layer.
    gamma : float, default=0.8
        The reward for diversity: from 0, where the members are independent, to 1, where only their mean's error counts.
    loss : {"pairwise", "squared"}, default="pairwise"
        Which of the losses above to lower. "pairwise" fits the differences between the classes' outputs, and "squared"
        the outputs themselves.
    learning_rate : float, default=0.1
        The size of the gradient step for each row.
    max_iter : int, default=1000
        The number of passes over the rows, each in a new random order. There is no early stopping.
    warm_start : bool, default=False
        Whether `fit` goes on from the weights that it has, for `max_iter` more passes.
    $random_state

    Attributes
    ----------
    hidden_weights_ : ndarray of shape (n_estimators, hidden_units, n_inputs + 1)
        The weights of each member's hidden layer, with the bias last. An input is a number or a level's indicator.
    output_weights_ : ndarray of shape (n_estimators, n_classes, hidden_units + 1)
        The weights of each member's output layer, with the bias last.
    n_iter_ : int
        The number of passes made in all, those before a warm start included.
    combiner_ : Combiner
        The rule that combines the members, which is always the mean.
    $member_weights_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    References
    ----------
    Liu and Yao (1999). Ensemble learning via negative correlation. Neural Networks, 12.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester. Section 2.5.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.NegativeCorrelationClassifier(max_iter=100, random_state=0).fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.98
    """

    _saved = ("_seed", "n_iter_")

    def __init__(
        self,
        n_estimators: int = 10,
        *,
        hidden_units: int = 3,
        gamma: float = 0.8,
        loss: str = "pairwise",
        learning_rate: float = 0.1,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.hidden_units = hidden_units
        self.gamma = gamma
        self.loss = loss
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state

    def _scores_every_row(self) -> bool:
        return True

    def _fit(self, labeled: Dataset) -> Self:
        n_members = check_integer("n_estimators", self.n_estimators, 1)
        n_hidden = check_integer("hidden_units", self.hidden_units, 1)
        gamma = check_number("gamma", self.gamma, 0, 1, closed=True)
        rate = check_number("learning_rate", self.learning_rate, 0)
        pairwise = check_choice("loss", self.loss, ("pairwise", "squared")) == "pairwise"
        passes = check_integer("max_iter", self.max_iter, 1)
        if not (self.warm_start and hasattr(self, "schema_")):
            self._start(labeled, n_members, n_hidden)
        elif (n_members, n_hidden) != self.hidden_weights_.shape[:2]:
            raise ParameterError("warm_start cannot change n_estimators or hidden_units. Start from an unfitted model.")
        else:
            y = labeled.labels_for_fit()
            labeled = Dataset.of(labeled.table, y, labeled.weights, classes=self.schema_.classes)
        matrix = self._view.matrix(self._view.schema.encode(labeled.table), standardize=True)
        rates = rate * labeled.weights / labeled.weights.mean()
        hidden, output = self.hidden_weights_, self.output_weights_
        for number in track(range(self.n_iter_, self.n_iter_ + passes), "Training", passes):
            order = np.random.default_rng([self._seed, number]).permutation(len(matrix))
            train_epoch(hidden, output, matrix, labeled.labels, rates, order, gamma, pairwise)
        self.n_iter_ += passes
        members = tuple(Perceptron(self._view, *weights) for weights in zip(hidden, output, strict=True))
        return self._install(FittedModel(Mean(members), Counts(self._view.schema)))

    def _start(self, labeled: Dataset, n_members: int, n_hidden: int) -> None:
        schema, random = learn_schema(labeled, NUMBERS_ALONE), random_generator(self.random_state)
        self._view = NumericView.learn(schema, Batch(schema.encode(labeled.table), labeled.labels, labeled.weights))
        self.hidden_weights_ = random.uniform(-0.5, 0.5, (n_members, n_hidden, sum(self._view.widths) + 1))
        self.output_weights_ = random.uniform(-0.5, 0.5, (n_members, len(schema.classes), n_hidden + 1))
        self._seed, self.n_iter_ = int(random.randint(2**31)), 0

    def _install(self, fitted: FittedModel) -> Self:
        members = cast(tuple[Perceptron, ...], fitted.members)
        self._view, self.combiner_ = members[0].view, fitted.combiner
        # Copies, as a warm start changes them in place.
        self.hidden_weights_ = np.array([member.hidden for member in members])
        self.output_weights_ = np.array([member.output for member in members])
        return super()._install(fitted)


@dataclass(frozen=True, eq=False)
class Perceptron(Leaf):
    """One member, with its own part of `hidden` and of `output`."""

    view: NumericView
    hidden: np.ndarray
    output: np.ndarray
    reads_raw_cells = True

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self.view.schema

    def scores(self, scoring: Scoring) -> Scores:
        """Training fixes only the differences between the classes' outputs, so a shift makes them probabilities."""
        outputs = forward(
            self.hidden[None], self.output[None], scoring.encoded.raw_cells.converted(self.view, self._matrix)
        )[:, 0]
        shifted = np.maximum(outputs - outputs.mean(axis=1, keepdims=True) + 1 / outputs.shape[1], 1e-6)
        return Scores.of_probabilities(shifted / shifted.sum(axis=1, keepdims=True))

    def check_fields(self) -> None:
        view, n_hidden = self.view, len(self.hidden)
        n_numbers = len(lacking_states(self.schema, self.schema.features))
        shapes = self.hidden.shape, self.output.shape, view.center.shape, view.scale.shape
        expected = (
            (n_hidden, sum(view.widths) + 1),
            (len(self.schema.classes), n_hidden + 1),
            (n_numbers,),
            (n_numbers,),
        )
        require(shapes == expected and n_hidden > 0 and (view.scale > 0).all(), "its weights are malformed")

    def _matrix(self, table: Table) -> np.ndarray:
        return np.ascontiguousarray(self.view.matrix(self.schema.encode(table), standardize=True))


@kernel
def _layer(weights: np.ndarray, member: int, inputs: np.ndarray, results: np.ndarray) -> None:
    """Write the outputs of one member's layer to results[member]."""
    for unit in range(weights.shape[1]):
        total = weights[member, unit, len(inputs)]
        for i in range(len(inputs)):
            total += weights[member, unit, i] * inputs[i]
        results[member, unit] = 1 / (1 + np.exp(-total))


@kernel
def forward(hidden: np.ndarray, output: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Every member's outputs (n_rows, n_members, n_classes), for a `matrix` with contiguous rows."""
    activity = np.empty(hidden.shape[:2])
    results = np.empty((len(matrix), *output.shape[:2]))
    for row in range(len(matrix)):
        for member in range(len(hidden)):
            _layer(hidden, member, matrix[row], activity)
            _layer(output, member, activity[member], results[row])
    return results


@kernel
def train_epoch(
    hidden: np.ndarray,
    output: np.ndarray,
    matrix: np.ndarray,
    labels: np.ndarray,
    rates: np.ndarray,
    order: np.ndarray,
    gamma: float,
    pairwise: bool,
) -> None:
    """One gradient step for each row of `order`, in place, at that row's rate.

    With e = f - target and a = f - (the members' mean f), the squared loss has the gradient e - gamma a. The
    pairwise loss, over differences between classes, has the same less its mean over classes, times 2 K / M.
    """
    n_members, n_classes, n_hidden = output.shape[0], output.shape[1], hidden.shape[1]
    activity, results = np.empty((n_members, n_hidden)), np.empty((n_members, n_classes))
    mean, slope, steps = np.empty(n_classes), np.empty(n_classes), np.empty(n_classes)
    for row in order:
        inputs = matrix[row]
        mean[:] = 0.0
        for member in range(n_members):
            _layer(hidden, member, inputs, activity)
            _layer(output, member, activity[member], results)
            for k in range(n_classes):
                mean[k] += results[member, k] / n_members
        for member in range(n_members):
            mean_slope = 0.0
            for k in range(n_classes):
                error = results[member, k] - (k == labels[row])
                ambiguity = results[member, k] - mean[k]
                slope[k] = error - gamma * ambiguity
                mean_slope += slope[k] / n_classes
            for k in range(n_classes):
                if pairwise:
                    slope[k] = (slope[k] - mean_slope) * 2 * n_classes / n_members
                steps[k] = rates[row] * slope[k] * results[member, k] * (1 - results[member, k])
            _backpropagate(hidden, output, member, inputs, activity, steps)


@kernel
def _backpropagate(
    hidden: np.ndarray, output: np.ndarray, member: int, inputs: np.ndarray, activity: np.ndarray, steps: np.ndarray
) -> None:
    """Update one member. `steps` (n_classes,) is the rate times the gradient at each output unit's weighted sum."""
    n_hidden = hidden.shape[1]
    for k in range(len(steps)):
        output[member, k, n_hidden] -= steps[k]
    for unit in range(n_hidden):
        hidden_step = 0.0
        for k in range(len(steps)):
            hidden_step += steps[k] * output[member, k, unit]
            output[member, k, unit] -= steps[k] * activity[member, unit]
        hidden_step *= activity[member, unit] * (1 - activity[member, unit])
        for i in range(len(inputs)):
            hidden[member, unit, i] -= hidden_step * inputs[i]
        hidden[member, unit, len(inputs)] -= hidden_step

"""Negative correlation learning for classifiers."""

from functools import partial
from typing import Self

import numpy as np

from bnens._basics.arguments import check_choice, check_integer, check_number
from bnens._basics.progress import track
from bnens._basics.types import Seed
from bnens._core.counts.counts import Counts
from bnens._core.data.encoding import Batch
from bnens._core.data.learning import KEEPING_NUMBERS
from bnens._core.data.schema import learn_schema
from bnens._core.data.targets import LabeledTable
from bnens._core.nodes.model import FittedModel
from bnens._core.nodes.state import State, require
from bnens._estimators.base import ModelStore, StagedClassifier
from bnens._estimators.docstrings import shared
from bnens._estimators.foreign import ForeignMember, MatrixInput
from bnens._estimators.numeric_view import NumericView
from bnens._estimators.perceptrons.training import forward, train_epoch
from bnens._estimators.randomness import random_generator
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

    def _fit(self, labeled: LabeledTable) -> Self:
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
            labeled = LabeledTable.of(labeled.table, y, labeled.weights, classes=self.schema_.classes)
        matrix = self._view.matrix(self._view.schema.encode(labeled.table), standardize=True)
        rates = rate * labeled.weights / labeled.weights.mean()
        hidden, output = self.hidden_weights_, self.output_weights_
        for number in track(range(self.n_iter_, self.n_iter_ + passes), "Training", passes):
            order = np.random.default_rng([self._seed, number]).permutation(len(matrix))
            train_epoch(hidden, output, matrix, labeled.labels, rates, order, gamma, pairwise)
        self.n_iter_ += passes
        return self._install(self._members())

    def _start(self, labeled: LabeledTable, n_members: int, n_hidden: int) -> None:
        schema, random = learn_schema(labeled, KEEPING_NUMBERS), random_generator(self.random_state)
        self._view = NumericView.learn(schema, Batch(schema.encode(labeled.table), labeled.labels, labeled.weights))
        self.hidden_weights_ = random.uniform(-0.5, 0.5, (n_members, n_hidden, sum(self._view.widths) + 1))
        self.output_weights_ = random.uniform(-0.5, 0.5, (n_members, len(schema.classes), n_hidden + 1))
        self._seed, self.n_iter_ = int(random.randint(2**31)), 0

    def _members(self) -> FittedModel:
        schema, input_format = self._view.schema, MatrixInput(self._view, standardize=True)
        members = []
        for hidden, output in zip(self.hidden_weights_, self.output_weights_, strict=True):
            predict = partial(_probabilities, hidden, output)
            members.append(ForeignMember(predict, input_format, np.arange(len(schema.columns))))
        return FittedModel(Counts(schema), tuple(members))

    def _install(self, fitted: FittedModel) -> Self:
        self.combiner_ = fitted.combiner
        return super()._install(fitted)

    def _state(self, store: ModelStore) -> State:
        return {
            "schema": store.write_schema(self.schema_),
            "shape": self.hidden_weights_.shape[:2],
            "weights": store.put([self._view.center, self._view.scale, self.hidden_weights_, self.output_weights_]),
            "seed": self._seed,
            "n_iter": self.n_iter_,
        }

    def _restore(self, state: State, store: ModelStore) -> Self:
        schema, (n_members, n_hidden) = store.read_schema(state["schema"]), state["shape"]
        n_numbers = sum(not column.is_discrete for column in schema.columns)
        n_inputs = n_numbers + sum(column.n_states for column in schema.columns)
        layers = (n_members, n_hidden, n_inputs + 1), (n_members, len(schema.classes), n_hidden + 1)
        center, scale, hidden, output = store.get(state["weights"], [(n_numbers,), (n_numbers,), *layers])
        require(n_members > 0 and n_hidden > 0 and (scale > 0).all(), "its weights are malformed")
        self._view, self.hidden_weights_, self.output_weights_ = NumericView(schema, center, scale), hidden, output
        self._seed, self.n_iter_ = int(state["seed"]), int(state["n_iter"])
        return self._install(self._members())


def _probabilities(hidden: np.ndarray, output: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """One member's. Training fixes the differences between classes' outputs, so a shift makes probabilities."""
    outputs = forward(hidden[None], output[None], np.ascontiguousarray(matrix))[:, 0]
    shifted = np.maximum(outputs - outputs.mean(axis=1, keepdims=True) + 1 / outputs.shape[1], 1e-6)
    return shifted / shifted.sum(axis=1, keepdims=True)

"""Negative correlation learning for classifiers."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bnens._basics.arguments import check_choice, check_integer, check_number
from bnens._basics.progress import track
from bnens._core.data.encoding import Batch
from bnens._core.data.prediction import apply_blocks
from bnens._core.data.schema import learn_schema, make_encoder
from bnens._core.data.targets import LabeledTable
from bnens._estimators.base import random_generator, read_labeled
from bnens._estimators.committee import Committee
from bnens._estimators.numeric_view import NUMERIC_READING, NumericView
from bnens._estimators.perceptrons.training import forward, train_epoch
from bnens.combiners import Combiner
from bnens.exceptions import ParameterError


class NegativeCorrelationClassifier(Committee):
    """Small sigmoid networks, trained together so that each is rewarded for differing from their mean.

    For a row with target d, member outputs f and their mean F, and with x_ij for x_i - x_j, the losses are

        "pairwise":  mean over members, and sum over classes i < j, of (f_ij - d_ij)^2 - gamma (f_ij - F_ij)^2
        "squared":   half the sum over members and classes of (f_i - d_i)^2 - gamma (f_i - F_i)^2

    Numbers are standardized, a missing one is its column's mean, and a category is an indicator for each level.

    Parameters
    ----------
    n_estimators : int, default=10
    hidden_units : int, default=3
    gamma : float, default=0.8
        From 0, where the members are independent, to 1, where only their mean's error counts.
    loss : "pairwise" or "squared", default="pairwise"
    learning_rate : float, default=0.1
    max_iter : int, default=1000
        Passes over the rows, each in a new random order. There is no early stopping.
    warm_start : bool, default=False
        Whether `fit` goes on from the weights that it has, for `max_iter` more passes.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    hidden_weights_ : (n_estimators, hidden_units, n_inputs + 1), the bias last
    output_weights_ : (n_estimators, n_classes, hidden_units + 1), the bias last
    n_iter_ : the passes made in all
    classes_, schema_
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
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.hidden_units = hidden_units
        self.gamma = gamma
        self.loss = loss
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table X (n_rows, n_features) and its labels y (n_rows,). A weight scales its row's steps."""
        resume = self.warm_start and hasattr(self, "schema_")
        return self._fit(read_labeled(X, y, sample_weight, classes=self.schema_.classes if resume else None), resume)

    def _fit(self, labeled: LabeledTable, resume: bool = False) -> Self:
        shape = (
            check_integer("n_estimators", self.n_estimators, 1),
            check_integer("hidden_units", self.hidden_units, 1),
        )
        gamma, rate = (
            check_number("gamma", self.gamma, 0, 1, closed=True),
            check_number("learning_rate", self.learning_rate, 0),
        )
        pairwise = check_choice("loss", self.loss, ("pairwise", "squared")) == "pairwise"
        passes = check_integer("max_iter", self.max_iter, 1)
        if resume and shape != self.hidden_weights_.shape[:2]:
            raise ParameterError("warm_start cannot change n_estimators or hidden_units. Start from an unfitted model.")
        schema = self.schema_ if resume else learn_schema(labeled, NUMERIC_READING)
        encoded = schema.encode(labeled.table)
        if not resume:
            view, random = (
                NumericView.learn(schema, Batch(encoded, labeled.labels, labeled.weights)),
                random_generator(self.random_state),
            )
            hidden = random.uniform(-0.5, 0.5, (*shape, sum(view.widths) + 1))
            output = random.uniform(-0.5, 0.5, (shape[0], len(schema.classes), shape[1] + 1))
            self._assemble(view, hidden, output, int(random.randint(2**31)), 0)
        matrix, rates = self._view.matrix(encoded, standardize=True), rate * labeled.weights / labeled.weights.mean()
        for number in track(range(self.n_iter_, self.n_iter_ + passes), "Training", passes):
            order = np.random.default_rng([self._seed, number]).permutation(len(matrix))
            train_epoch(
                self.hidden_weights_, self.output_weights_, matrix, labeled.labels, rates, order, gamma, pairwise
            )
        self.n_iter_ += passes
        return self

    def _assemble(self, view: NumericView, hidden: np.ndarray, output: np.ndarray, seed: int, n_iter: int) -> Self:
        self._view, self.hidden_weights_, self.output_weights_, self._seed, self.n_iter_ = (
            view,
            hidden,
            output,
            seed,
            n_iter,
        )
        self.combiner_ = Combiner("mean")
        self._describe(view.schema)
        return self

    @property
    def _n_members(self) -> int:
        return len(self.hidden_weights_)

    def _member_probabilities(self, X: Any, members: Sequence[int] | None) -> np.ndarray:
        chosen = slice(None) if members is None else list(members)
        hidden, output = self.hidden_weights_[chosen], self.output_weights_[chosen]
        outputs = apply_blocks(
            lambda encoded: forward(hidden, output, self._view.matrix(encoded, standardize=True)),
            make_encoder(self.schema_, X, type(self).__name__),
            output.shape[:2],
        )
        # Training fixes the differences between classes' outputs, so a shift makes probabilities of them.
        shifted = np.maximum(outputs - outputs.mean(axis=2, keepdims=True) + 1 / outputs.shape[2], 1e-6)
        return shifted / shifted.sum(axis=2, keepdims=True)

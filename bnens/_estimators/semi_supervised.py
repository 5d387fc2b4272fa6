"""Learning from rows without labels."""

import warnings
from dataclasses import replace
from itertools import islice
from typing import Any, Self, cast

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from bnens._basics.arguments import Classifier, check_integer, check_number
from bnens._basics.hooks import track
from bnens._core.counts.counts import weighting_of
from bnens._core.data.dataset import UNLABELED, Dataset
from bnens._core.data.encoding import Batch
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import MemoryRows, Rows
from bnens._core.data.schema import Schema
from bnens._core.data.weights import evidence
from bnens._core.learners.expectation import EM
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.nodes.model import FittedModel
from bnens._estimators.access import fit_rows, fitted_model, install, only_network, schema_options
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens._estimators.base import fit_table, has_own_fit
from bnens._estimators.docstrings import shared
from bnens._estimators.inner_models import is_card
from bnens._estimators.network_model import NetworkModel, SingleNetworkModel
from bnens.cards import from_card
from bnens.exceptions import ParameterError


@shared
class SemiSupervisedClassifier(NetworkModel):
    """One network fitted by expectation maximization (EM) to both labeled and unlabeled rows.

    Mark an unlabeled row with None or NaN in `y`, or with -1 as in scikit-learn. (-1 is a class only if it is one of
    two labels, or if `y` has None or NaN too.) EM starts from the labeled rows. Each step shares every unlabeled row
    among the classes by its probabilities, and estimates the parameters again. That raises::

        sum over the labeled rows of log P(y, x)
        + unlabeled_weight * sum over the unlabeled rows of log P(x)
        + log prior

    The structure and any MDL cuts come from the labeled rows alone. Choose it when labels are scarce and the network
    fits the data. Where it does not fit, unlabeled rows can do harm.

    Parameters
    ----------
    estimator : classifier, str or path, default=None
        A model of one network, or its card: a `NaiveBayesClassifier`, `ANBClassifier`, `TANClassifier`,
        `KDBClassifier`, `HillClimbingClassifier` or `NetworkClassifier`. None is naive Bayes with Gaussian features,
        as a few labels support no cuts.
    unlabeled_weight : float, default=1.0
        What an unlabeled row counts for, beside a labeled one. Lower it if the network fits the data badly.
    max_iter : int, default=100
        The most steps of EM. A `ConvergenceWarning` says if they were too few.
    tol : float, default=1e-4
        EM stops when the objective changes by less than this for each row.

    Attributes
    ----------
    n_iter_ : int
        The number of steps taken.
    objective_ : ndarray of shape (n_iter,)
        The objective after each step. It never falls.
    $network_
    $networks_
        Here it holds only ``network_``.
    $counts_
        They include the expected counts of the unlabeled rows.
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    References
    ----------
    Nigam, McCallum, Thrun and Mitchell (2000). Text classification from labeled and unlabeled documents using EM.
    Machine Learning, 39.

    Zanda (2010). A Probabilistic Perspective on Ensemble Diversity. PhD thesis, University of Manchester.
    Section 3.2 and chapter 4.

    Examples
    --------
    With one label in ten, the other rows help.

    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> labeled = y.index % 10 == 0
    >>> supervised = bnens.NaiveBayesClassifier(numeric="gaussian").fit(X[labeled], y[labeled])
    >>> round(supervised.score(X[~labeled], y[~labeled]), 2)
    0.89
    >>> model = bnens.SemiSupervisedClassifier().fit(X, y.where(labeled))
    >>> round(model.score(X[~labeled], y[~labeled]), 2)
    0.97
    """

    _saved = ("n_iter_", "objective_")

    def __init__(
        self, estimator: Any = None, *, unlabeled_weight: float = 1.0, max_iter: int = 100, tol: float = 1e-4
    ) -> None:
        self.estimator = estimator
        self.unlabeled_weight = unlabeled_weight
        self.max_iter = max_iter
        self.tol = tol

    @property
    def _takes_unlabeled(self) -> bool:
        return True

    def _parts(self) -> list[Classifier]:
        return [self._base()]

    def _base(self) -> SingleNetworkModel:
        if self.estimator is None:
            return NaiveBayesClassifier(numeric="gaussian")
        base = from_card(self.estimator) if is_card(self.estimator) else self.estimator
        if not isinstance(base, SingleNetworkModel):
            raise ParameterError(
                f"EM needs a model of one network, such as naive Bayes or TAN, not {type(base).__name__}."
            )
        if base._latent():
            raise ParameterError(
                "SemiSupervisedClassifier takes no estimator with `latent` variables. Leave those out."
            )
        return clone(base)

    def _threads(self) -> int | None:
        return getattr(self.estimator, "n_jobs", None)

    def _schema_options(self) -> SchemaOptions:
        return schema_options(self._base())

    def _fit(self, labeled: Dataset) -> Self:
        base = self._base()
        if not has_own_fit(base):
            return super()._fit(labeled)
        # A subclass's own fit gets the labeled rows, and so its schema comes from those alone.
        fit_table(base, labeled.take(np.flatnonzero(labeled.labels != UNLABELED)))
        start = cast(CountedNetwork, only_network(base))
        weights = evidence(weighting_of(start.counts), labeled.labels, labeled.weights)
        batch = Batch(start.schema.encode(labeled.table.to_pandas(keep_names=True)), labeled.labels, weights)
        return self._install(self._run_em(base, batch))

    def _learn(self, schema: Schema, rows: Rows) -> FittedModel:
        base, batch = self._base(), rows.gather()
        labeled = batch.take(np.flatnonzero(batch.labels != UNLABELED))
        fit_rows(base, schema, MemoryRows.of(labeled, self._threads(), rows.weighting))
        return self._run_em(base, batch)

    def _run_em(self, base: SingleNetworkModel, batch: Batch) -> FittedModel:
        """From the fitted `base`, which gets the result too, so that a subclass's own `predict_proba` can use it."""
        network = cast(CountedNetwork, only_network(base))
        weight = check_number("unlabeled_weight", self.unlabeled_weight, 0, closed=True)
        max_iter, tol = check_integer("max_iter", self.max_iter, 1), check_number("tol", self.tol, 0, closed=True)
        labeled, unlabeled = _split(batch, weight)
        enough = tol * (labeled.weights.sum() + unlabeled.weights.sum())
        history: list[float] = []
        steps = islice(
            EM(network, MemoryRows.of(labeled), unlabeled, completes=base.missing != "available").steps(), max_iter
        )
        drifted = 0.0  # what the objective gained only because a pooled prior moved
        for improved, objective, _, drift in track(steps, "EM", max_iter):
            drifted += drift
            network = improved
            history.append(objective - drifted)
            if not len(unlabeled) or (len(history) > 1 and abs(history[-1] - history[-2]) <= enough):
                break
        else:
            warnings.warn(f"EM did not converge in {max_iter} steps. Raise max_iter or tol.", ConvergenceWarning, 3)
        self.n_iter_, self.objective_ = len(history), np.array(history)
        return fitted_model(install(base, FittedModel.single(network)))

    def _install(self, fitted: FittedModel) -> Self:
        super()._install(fitted)
        (self.network_,) = self.networks_
        return self


def _split(batch: Batch, unlabeled_weight: float) -> tuple[Batch, Batch]:
    unlabeled = batch.take(np.flatnonzero((batch.labels == UNLABELED) & (unlabeled_weight > 0)))
    labeled = batch.take(np.flatnonzero(batch.labels != UNLABELED))
    return labeled, replace(unlabeled, weights=unlabeled.weights * unlabeled_weight)

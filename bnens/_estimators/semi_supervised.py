"""Learning from rows without labels."""

import warnings
from dataclasses import replace
from itertools import islice
from typing import Any, Self, cast

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from bnens._basics.arguments import check_integer, check_number
from bnens._basics.progress import track
from bnens._core.counts.counts import weighting_of
from bnens._core.data.encoding import Batch
from bnens._core.data.learning import SchemaOptions
from bnens._core.data.rows import MemoryRows, Rows
from bnens._core.data.schema import Schema
from bnens._core.data.targets import UNLABELED, LabeledTable
from bnens._core.data.weights import evidence
from bnens._core.learners.expectation import em_steps
from bnens._core.model.counted import CountedNetwork
from bnens._core.model.ensemble import Ensemble
from bnens._estimators.access import fit_rows, only_network, schema_options
from bnens._estimators.augmented import NaiveBayesClassifier
from bnens._estimators.base import fit_table, has_own_fit
from bnens._estimators.network_model import NetworkModel, SingleNetworkModel
from bnens.exceptions import ParameterError


class SemiSupervisedClassifier(NetworkModel):
    """One network fitted by EM to labeled rows and to rows whose label is missing (None or NaN, not -1).

    It raises the sum of log p(x, y) over the labeled rows, `unlabeled_weight` times that of log p(x) over the
    others, and the log prior. The structure and any MDL cuts come from the labeled rows alone.

    Parameters
    ----------
    estimator : a model of one network, default=None
        None is naive Bayes with Gaussian features, as a few labels support no cuts.
    unlabeled_weight : float, default=1.0
        What an unlabeled row counts for. Lower it if the network fits the data badly.
    max_iter : int, default=100
    tol : float, default=1e-4
        EM stops when the objective changes by less than this for each row.

    Attributes
    ----------
    n_iter_ : the number of steps taken
    objective_ : (n_iter_,), the objective after each. It never falls, unless some row lacks a feature's parent.

    The other attributes are those of `NaiveBayesClassifier`.
    """

    _recorded = ("n_iter_", "objective_")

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

    def _base(self) -> SingleNetworkModel:
        if self.estimator is None:
            return NaiveBayesClassifier(numeric="gaussian")
        if not isinstance(self.estimator, SingleNetworkModel):
            raise ParameterError(
                f"EM needs a model of one network, such as naive Bayes or TAN, not {type(self.estimator).__name__}."
            )
        return clone(self.estimator)

    def _threads(self) -> int | None:
        return self._base().n_jobs

    def _schema_options(self) -> SchemaOptions:
        return schema_options(self._base())

    def _fit(self, labeled: LabeledTable) -> Self:
        base = self._base()
        if not has_own_fit(base):
            return super()._fit(labeled)
        # A subclass's own fit gets the labeled rows, and so its schema comes from those alone.
        fit_table(base, labeled.take(np.flatnonzero(labeled.labels != UNLABELED)))
        start = cast(CountedNetwork, only_network(base))
        weights = evidence(weighting_of(start.counts), labeled.labels, labeled.weights)
        batch = Batch(start.schema.encode(labeled.table.to_pandas(keep_names=True)), labeled.labels, weights)
        return self._install(self._run_em(start, batch))

    def _learn(self, schema: Schema, rows: Rows) -> Ensemble:
        base, batch = self._base(), rows.gather()
        labeled = batch.take(np.flatnonzero(batch.labels != UNLABELED))
        fit_rows(base, schema, MemoryRows.of(labeled, self._threads(), rows.weighting))
        return self._run_em(cast(CountedNetwork, only_network(base)), batch)

    def _run_em(self, network: CountedNetwork, batch: Batch) -> Ensemble:
        weight = check_number("unlabeled_weight", self.unlabeled_weight, 0, closed=True)
        max_iter, tol = check_integer("max_iter", self.max_iter, 1), check_number("tol", self.tol, 0, closed=True)
        labeled, unlabeled = _split(batch, weight)
        enough = tol * (labeled.weights.sum() + unlabeled.weights.sum())
        history: list[float] = []
        steps = islice(em_steps(network, labeled, unlabeled), max_iter)
        for improved, objective in track(steps, "EM", max_iter):
            network = improved
            history.append(objective)
            if not len(unlabeled) or (len(history) > 1 and abs(history[-1] - history[-2]) <= enough):
                break
        else:
            warnings.warn(f"EM did not converge in {max_iter} steps. Raise max_iter or tol.", ConvergenceWarning, 3)
        self.n_iter_, self.objective_ = len(history), np.array(history)
        return Ensemble.single(network)

    def _install(self, ensemble: Ensemble) -> Self:
        super()._install(ensemble)
        (self.network_,) = self.networks_
        return self


def _split(batch: Batch, unlabeled_weight: float) -> tuple[Batch, Batch]:
    unlabeled = batch.take(np.flatnonzero((batch.labels == UNLABELED) & (unlabeled_weight > 0)))
    labeled = batch.take(np.flatnonzero(batch.labels != UNLABELED))
    return labeled, replace(unlabeled, weights=unlabeled.weights * unlabeled_weight)

"""The classifier that averages over which feature the others depend on: AODE."""

from typing import Any

from bnens._basics.arguments import check_number
from bnens._core.data.schema import Schema
from bnens._core.learners.dependence import OneDependenceLearner
from bnens._core.learners.fitting import ModelLearner
from bnens._estimators.network_model import CountModel


class AODEClassifier(CountModel):
    """Averaged one-dependence estimators: the sum over parents p of P(y, p) * product of P(x | y, p).

    A row's missing features neither serve as parents nor count as children. With no usable parent, the
    answer is that of naive Bayes.

    Parameters
    ----------
    min_support : float, default=1
        The weight of training rows that must share a row's value for the feature to serve as a parent.

    The other arguments and the attributes are those of `NaiveBayesClassifier`, without Gaussian features.
    """

    _takes_gaussians = False

    def __init__(
        self,
        *,
        min_support: float = 1,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        numeric: Any = "mdl",
        missing: str = "marginalize",
        n_jobs: int | None = None,
        weight_kind: str = "auto",
    ) -> None:
        super().__init__(
            prior=prior,
            estimate=estimate,
            categorical_features=categorical_features,
            numeric=numeric,
            missing=missing,
            n_jobs=n_jobs,
            weight_kind=weight_kind,
        )
        self.min_support = min_support

    def _model_learner(self, schema: Schema) -> ModelLearner:
        return OneDependenceLearner(check_number("min_support", self.min_support, 0, closed=True))

    def _selects_structure(self) -> bool:
        return False

"""The classifier that averages over which feature the others depend on: AODE."""

from typing import Any

from bnens._basics.arguments import check_choice, check_integer, check_number
from bnens._core.data.schema import Schema
from bnens._core.learners.dependence import OneDependenceLearner
from bnens._core.learners.fitting import ModelLearner
from bnens._core.model.one_dependence import WEIGHTINGS
from bnens._estimators.network_model import CountModel
from bnens.exceptions import ParameterError


class AODEClassifier(CountModel):
    """Averaged one-dependence estimators: the sum over parents p of P(y, p) * product of P(x | y, p).

    A row's missing features neither serve as parents nor count as children. With no usable parent, the
    answer is that of naive Bayes.

    Parameters
    ----------
    min_support : float, default=1
        The weight of training rows that must share a row's value for the feature to serve as a parent.
    n_parents : 1 or 2, default=1
        2 is A2DE: each pair of features in turn is a parent of the others. A row with no usable pair gets AODE's
        answer. Time and memory grow with the cube of the number of features.
    weighting : "equal" or "information", default="equal"
        "information" is weighted AODE: each joint is weighed by its parents' mutual information with the class.

    The other arguments and the attributes are those of `NaiveBayesClassifier`, without Gaussian features.
    """

    _takes_gaussians = False

    def __init__(
        self,
        *,
        min_support: float = 1,
        n_parents: int = 1,
        weighting: str = "equal",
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
        self.n_parents = n_parents
        self.weighting = weighting

    def _model_learner(self, schema: Schema) -> ModelLearner:
        min_support = check_number("min_support", self.min_support, 0, closed=True)
        if check_integer("n_parents", self.n_parents, 1) > 2:
            raise ParameterError(f"n_parents must be 1 for AODE or 2 for A2DE, not {self.n_parents}.")
        return OneDependenceLearner(min_support, self.n_parents, check_choice("weighting", self.weighting, WEIGHTINGS))

    def _labels_chose_structure(self) -> bool:
        return self.weighting != "equal"

    def _selects_structure(self) -> bool:
        return False

"""The classifier that averages over which feature the others depend on: AODE."""

from typing import Any

from bnens._basics.arguments import check_choice, check_integer, check_number
from bnens._core.data.schema import Schema
from bnens._core.learners.averaged import OneDependenceLearner
from bnens._core.learners.fitting import ModelLearner
from bnens._core.nodes.averaged_dependence import WEIGHTINGS
from bnens._estimators.docstrings import shared
from bnens._estimators.network_model import CountModel
from bnens.exceptions import ParameterError


@shared
class AODEClassifier(CountModel):
    """Averaged one-dependence estimators (AODE), with its variants A2DE and weighted AODE.

    Each feature x_p in turn is a parent of all the others, and the joint probabilities with the class y are averaged::

        P(y, x) = mean over p of P(y, x_p) * product over i other than p of P(x_i | y, x_p)

    There is no structure to search for or to overfit, so choose it for good accuracy from one fast pass over the rows.
    Time and memory grow with the square of the number of features.

    A row's missing features neither serve as parents nor count as children. With no usable parent, the answer is that
    of naive Bayes.

    Parameters
    ----------
    min_support : float, default=1
        The weight of training rows that must share a row's value for the feature to serve as a parent.
    n_parents : {1, 2}, default=1
        The number of features that are parents at once. 2 is A2DE: each pair of features in turn is a parent of the
        others, and a row with no usable pair gets AODE's answer. It needs more rows, and its time and memory grow with
        the cube of the number of features, so it takes at most 100.
    weighting : {"equal", "information"}, default="equal"
        The weights in the mean. "information" is weighted AODE: each joint is weighted by its parents' mutual
        information with the class.
    $prior
    $estimate
    $categorical_features
    $numeric
        This model has no Gaussian form, so it refuses "gaussian".
    $missing
    $n_jobs
    $weight_kind

    Attributes
    ----------
    member_weights_ : Series
        Each network's share of the joint distribution, by the name of its parent.
    $networks_
        There is one for each feature, or with ``n_parents=2`` for each pair of features.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    TANClassifier : Chooses one network, which is easier to read.
    BayesForestClassifier : Averages networks that each learn their own structure.

    References
    ----------
    Webb, Boughton and Wang (2005). Not so naive Bayes: aggregating one-dependence estimators. Machine Learning, 58.

    Webb, Boughton, Zheng, Ting and Salem (2012). Learning by extrapolation from marginal to full-multivariate
    probability distributions. Machine Learning, 86.

    Jiang and Zhang (2006). Weightily averaged one-dependence estimators. Pacific Rim International Conference on
    Artificial Intelligence.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.AODEClassifier().fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.97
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
        numeric: Any = "auto",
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

"""The classifier with a complete Gaussian network in each class."""

from dataclasses import replace
from typing import Any

from bnens._basics.arguments import check_integer
from bnens._core.data.schema import Schema
from bnens._core.families.gaussian.priors import NormalGamma
from bnens._core.families.priors import Prior
from bnens._core.learners.complete_gaussian import CompleteGaussianLearner, linkable_numbers
from bnens._core.learners.structures import Learner
from bnens._estimators.docstrings import shared
from bnens._estimators.network_model import StructureModel
from bnens.exceptions import ParameterError


@shared
class GaussianNetworkClassifier(StructureModel):
    """A complete Gaussian network in each class, which is regularized discriminant analysis.

    Each number is a linear regression on all those before it, so together they are multivariate normal in each class y.
    Categories are plain children of the class::

        P(y, x) = P(y) * Normal(numbers | mean(y), covariance(y)) * product over categories of P(x_i | y)

    Each class's covariance is drawn toward the pooled one. Choose it for correlated, roughly bell-shaped measurements.

    Parameters
    ----------
    pooling : float, default=None
        How many rows of the pooled covariance each class starts from. 0 is quadratic discriminant analysis, and a huge
        number is linear discriminant analysis. None is the number of linked columns. If `prior` has a Gaussian
        prior other than ``NormalGamma()``, that is used as it is, and this must be None.
    max_linked : int, default=60
        The most numbers that are linked. Of more, those that say most about the class on their own are taken, and the
        others are plain children of the class. Time and memory grow with the cube of the number linked.
    $prior
    $estimate
    $categorical_features
    $text_features
    numeric : {"gaussian", "auto", "mdl", "quantile", "uniform"}, Discretizer or dict, default="gaussian"
        Which numeric columns are Gaussian. Those that are cut into bins, as by `NaiveBayesClassifier`, are plain
        children of the class. A dict bins every column that it does not name as "gaussian".
    $missing
    $n_jobs
    $weight_kind

    Attributes
    ----------
    $network_
    $networks_
        Here it holds only ``network_``.
    $counts_
    $classes_
    $schema_
    $n_features_in_
    $feature_names_in_

    See Also
    --------
    NormalGamma : The prior, which any model with Gaussian features takes.
    TANClassifier : With ``numeric="gaussian"``, gives each number one parent.

    Examples
    --------
    >>> import bnens
    >>> X = bnens.datasets.load_sample("wine")
    >>> y = X.pop("class")
    >>> model = bnens.GaussianNetworkClassifier().fit(X[::2], y[::2])
    >>> model.network_.structure.parents["ash"]
    ('alcohol', 'malic_acid')
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.99
    """

    def __init__(
        self,
        *,
        pooling: float | None = None,
        max_linked: int = 60,
        prior: Any = 1.0,
        estimate: str = "mean",
        categorical_features: Any = "auto",
        text_features: Any = "auto",
        numeric: Any = "gaussian",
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
        self.text_features = text_features
        self.pooling = pooling
        self.max_linked = max_linked

    def _learner(self, schema: Schema) -> Learner:
        return CompleteGaussianLearner(check_integer("max_linked", self.max_linked, 1))

    def _smoothing(self, schema: Schema) -> tuple[Prior, str]:
        prior, estimate = super()._smoothing(schema)
        if prior.gaussians != NormalGamma():
            if self.pooling is not None:
                raise ParameterError(
                    "`pooling` cannot go with a Gaussian prior of your own in `prior`. "
                    "Leave it out, and give NormalGamma(pooling=...)."
                )
            return prior, estimate
        n_linked = min(len(linkable_numbers(schema)), check_integer("max_linked", self.max_linked, 1))
        pooling = n_linked if self.pooling is None else self.pooling
        return replace(prior, gaussians=NormalGamma(pooling=pooling)), estimate

"""Conjugate priors over the parameters of Gaussian features."""

from collections.abc import Mapping
from dataclasses import dataclass

from bnens._basics.arguments import check_number


def _check_center(center: float | Mapping[str, float] | None) -> None:
    if isinstance(center, Mapping):
        for value in center.values():
            check_number("center", value)
    elif center is not None:
        check_number("center", center)


@dataclass(frozen=True)
class NormalGamma:
    """The conjugate prior of a Gaussian feature's regression on its parents, in each class.

    It is the default for Gaussian features. With each column standardized as ``(x - center) / scale``::

        1 / variance ~ Gamma(shape, rate)
        intercept and each slope ~ Normal(0, variance / strength)

    Parameters
    ----------
    strength : float, default=0.01
        How many rows the prior of the intercept and the slopes is worth, above zero.
    shape : float, default=2.0
        The shape of the precision's Gamma distribution. It must be above 1, or the variance has no mean.
    rate : float, default=0.1
        Its rate, above zero. The prior mean of the standardized variance is ``rate / (shape - 1)``.
    center : float or dict of {column: float}, default=None
        The value toward which means are drawn. None is each column's own mean.
    scale : float, default=None
        The unit of the columns, above zero. None is each column's own standard deviation, so units do not matter.
    pooling : float, default=0.0
        How many imagined rows with the pooled within-class covariance update that prior, in each class and state of
        the discrete parents. They draw a small class toward the others' slopes and variance, but not toward their
        means, as in regularized discriminant analysis. The pooled covariance comes from the training rows and is then
        taken as known, so a large value makes intervals too narrow and the evidence too high.

    See Also
    --------
    KnownVariance : The prior for a variance that is fixed.

    Examples
    --------
    A prior that is worth as much as a class's two rows draws its mean halfway to the center:

    >>> import bnens
    >>> prior = bnens.NormalGamma(strength=2, center=40)
    >>> model = bnens.NaiveBayesClassifier(numeric="gaussian", prior=prior).fit({"age": [15, 25, 55, 65]}, list("aabb"))
    >>> model.network_.table("age")["intercept"].round(1).to_dict()
    {'a': 30.0, 'b': 50.0}
    """

    strength: float = 0.01
    shape: float = 2.0
    rate: float = 0.1
    center: float | Mapping[str, float] | None = None
    scale: float | None = None
    pooling: float = 0.0

    def __post_init__(self) -> None:
        check_number("strength", self.strength, 0)
        check_number("shape", self.shape, 1)  # or the variance has no mean
        check_number("rate", self.rate, 0)
        _check_center(self.center)
        if self.scale is not None:
            check_number("scale", self.scale, 0)
        check_number("pooling", self.pooling, 0, closed=True)


@dataclass(frozen=True)
class KnownVariance:
    """The prior of Gaussian features whose variance is fixed, so that only their means and slopes are learned.

    The mean in each class is Normal(center, variance / strength), and each slope Normal(0, 1 / strength).

    Parameters
    ----------
    variance : float, default=1.0
        The variance of every Gaussian feature given its parents, in the data's own units. It must be above zero.
    strength : float, default=1.0
        How many rows the prior of a mean is worth, above zero.
    center : float or dict of {column: float}, default=None
        The value toward which means are drawn. None is each column's mean over the labeled rows.

    See Also
    --------
    NormalGamma : The prior that learns the variance too.

    Examples
    --------
    >>> import bnens
    >>> prior = bnens.KnownVariance(25, center=0)
    >>> model = bnens.NaiveBayesClassifier(numeric="gaussian", prior=prior).fit({"gain": [2, 4, 14, 16]}, list("aabb"))
    >>> print(model.network_.table("gain").round(1))
           intercept  variance
    class
    a            2.0      25.0
    b           10.0      25.0
    """

    variance: float = 1.0
    strength: float = 1.0
    center: float | Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        check_number("variance", self.variance, 0)
        check_number("strength", self.strength, 0)
        _check_center(self.center)


GaussianPrior = NormalGamma | KnownVariance

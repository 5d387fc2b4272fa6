"""The Gaussian family: a linear regression on Gaussian parents, in each context of the class and discrete parents."""

from bnens._core.families.gaussian.posterior import (
    Regression,  # MOVED  # noqa: F401
    RegressionPosterior,  # MOVED  # noqa: F401
)

# MOVED
# ruff: noqa
# fmt: off
from bnens._core.families.gaussian.priors import KnownVariance
from bnens._core.families.gaussian.priors import NormalGamma

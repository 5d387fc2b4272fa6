# MOVED
# ruff: noqa
# fmt: off
from bnens._core.families.categorical.posterior import BackOffPosterior
from bnens._core.families.categorical.posterior import ClassPosterior
from bnens._core.families.categorical.posterior import DirichletPosterior
from bnens._core.families.categorical.posterior import table_posterior

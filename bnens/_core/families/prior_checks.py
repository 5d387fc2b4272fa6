# MOVED
# ruff: noqa
# fmt: off
from bnens._core.families.priors import checked_prior
from bnens._core.families.priors import prior_columns
from bnens._core.families.priors import without_features

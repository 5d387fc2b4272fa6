# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.averaged import OneDependenceLearner

# MOVED
# ruff: noqa
# fmt: off
from bnens._estimators.training import Estimator, random_generator, seeded

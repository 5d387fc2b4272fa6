# MOVED
# ruff: noqa
# fmt: off
from bnens.evaluation._metrics import Curve, _sums_from

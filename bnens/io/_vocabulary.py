# MOVED
# ruff: noqa
# fmt: off
from bnens.io._options import MISSING, MISSING_OR_LEVEL, FORMULA_ERRORS, normalized

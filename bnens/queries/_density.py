# MOVED
# ruff: noqa
# fmt: off
from bnens.queries._query import log_density_without

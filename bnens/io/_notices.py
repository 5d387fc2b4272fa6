# MOVED
# ruff: noqa
# fmt: off
from bnens.io._options import _MAX_NOTICES, notify

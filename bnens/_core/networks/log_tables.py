# MOVED
# ruff: noqa
# fmt: off
from bnens._core.networks.network import LogTables

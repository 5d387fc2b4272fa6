# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.structures import SeveralNetworks

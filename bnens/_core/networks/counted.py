# MOVED
# ruff: noqa
# fmt: off
from bnens._core.networks.kinds import CountedNetwork
from bnens._core.graphs.structure import scopes_of as families

# MOVED
# ruff: noqa
# fmt: off
from bnens._core.networks.kinds import ClassFittedNetwork
from bnens._core.networks.kinds import GivenNetwork
from bnens._core.networks.kinds import fully_connected

# MOVED
# ruff: noqa
# fmt: off
from bnens._core.families.parameters import Conditional
from bnens._core.families.parameters import Draws
from bnens._core.families.parameters import ESTIMATES
from bnens._core.families.parameters import Parameters
from bnens._core.families.family import Posterior
from bnens._core.families.parameters import map_arrays

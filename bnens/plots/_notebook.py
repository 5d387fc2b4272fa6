# MOVED
# ruff: noqa
# fmt: off
from bnens.plots._structure import _network_svg as network_svg, _structure_svg as structure_svg

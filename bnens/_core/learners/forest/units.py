# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.forest.growth import Units, has_frequencies, unit_order

# MOVED
# ruff: noqa
# fmt: off
from bnens._basics.labels import _SMALLEST_PLAIN, _LARGEST_PLAIN, format_number

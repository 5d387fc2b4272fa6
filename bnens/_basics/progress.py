# MOVED
# ruff: noqa
# fmt: off
from bnens._basics.hooks import Item, Display, _display, track, showing

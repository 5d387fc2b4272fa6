# MOVED
# ruff: noqa
# fmt: off
from bnens.queries._evidence import joint_of

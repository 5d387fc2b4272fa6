# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.selection import CRITERIA, most_informative_members

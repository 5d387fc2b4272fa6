# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.shapes import shape_evidence

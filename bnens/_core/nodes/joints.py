# MOVED
# ruff: noqa
# fmt: off
from bnens._core.nodes.scoring import HeldOutScoring as HeldOutJoints, NewDrawsScoring as DrawnJoints, Scoring as Joints, Recode

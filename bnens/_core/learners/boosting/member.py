# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.boosting.leaf import BoostedParts, SplitLeaf, feature_margins

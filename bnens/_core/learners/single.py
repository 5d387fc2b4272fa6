# MOVED
# ruff: noqa
# fmt: off
from bnens._core.learners.structures import Learner
from bnens._core.learners.structures import SingleNetwork
from bnens._core.learners.structures import is_learner
from bnens._core.learners.structures import is_structure
from bnens._core.learners.structures import resolve_structure
from bnens._core.learners.structures import with_features

# MOVED
# ruff: noqa
# fmt: off
from bnens._core.families.registry import Tally
from bnens._core.counts.flat_tables import check_single_features
from bnens._core.families.registry import recount

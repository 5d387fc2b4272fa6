# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.identifiers import _HARMLESS_MEAN, _FEW_ROWS, prepare, warn_of_identifiers, _warn_of_ambiguous_weights

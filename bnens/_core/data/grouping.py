# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.encoding import _LARGEST_KEY, RowGroups, group_rows

# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.columns import _INTERVAL, Intervals, parse_intervals, _numbers_and_dates

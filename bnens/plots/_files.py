# MOVED
# ruff: noqa
# fmt: off
from bnens.plots._style import _OMITTED_METADATA, image_format, render, save_figure

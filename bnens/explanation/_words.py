# MOVED
# ruff: noqa
# fmt: off
from bnens.explanation._evidence import LEAST_WEIGHT, factor_texts, percent_text
from bnens.explanation._values import cell_text, class_text, number_text

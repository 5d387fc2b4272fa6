# MOVED
# ruff: noqa
# fmt: off
from bnens._core.data.dataset import UNLABELED, _LARGEST_WEIGHT, Dataset as LabeledTable, check_classes, check_weights, _target_name, declared_classes

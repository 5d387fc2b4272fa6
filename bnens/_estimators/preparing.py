# MOVED
# ruff: noqa
# fmt: off
from bnens._estimators.base import named_columns, warn_of_hidden_groups
from bnens._estimators.inner_models import nested_models

# MOVED
# ruff: noqa
# fmt: off
from bnens._core.graphs.structure import graph_parents
from bnens._core.graphs.structure import is_arc_list
from bnens._core.graphs.structure import is_graph
from bnens._core.graphs.structure import is_model_string

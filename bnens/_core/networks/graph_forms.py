# MOVED
# ruff: noqa
# fmt: off
from bnens._core.graphs.graph_forms import graph_parents
from bnens._core.graphs.graph_forms import is_arc_list
from bnens._core.graphs.graph_forms import is_graph
from bnens._core.graphs.graph_forms import is_model_string

"""Graphs over the columns of a table, with or without a class: learning, comparing and questioning them.

- Which graph a table has: `learn`, and `arc_strength` for how sure each arc is.
- From a table: `learn` finds its graph, `arc_strength` says how sure each arc is, and `independence_test` tests one
  independence.
- What a graph implies: `markov_blanket`, `d_separated`, and `cpdag` for its equivalence class.
- How far it is from another: `compare`. `bnens.plots.plot_structure` draws the same comparison.

Graphs are networkx's. A model, a `Network`, a `Structure`, a pgmpy network, a list of arcs, a model string or a
network file can stand for one.
"""

from bnens.graphs._equivalence import compare, cpdag
from bnens.graphs._independence import independence_test
from bnens.graphs._learning import arc_strength, learn
from bnens.graphs._separation import d_separated, markov_blanket

__all__ = [
    "arc_strength",
    "compare",
    "cpdag",
    "d_separated",
    "independence_test",
    "learn",
    "markov_blanket",
]

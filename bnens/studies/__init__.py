"""The experiments of Zanda's thesis (2010) and of Kuncheva's slides on diversity (2002), run again.

`STUDIES` names them, and `run_study` runs one and writes its tables, its figures and a page that shows them. Start
with one that needs no data set::

    bnens.studies.run_study("interaction-orders", "orders", quick=True)
"""

from bnens.studies._running import STUDIES, run_study

__all__ = ["STUDIES", "run_study"]

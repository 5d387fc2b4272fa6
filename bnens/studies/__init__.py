"""The experiments of Zanda's thesis (2010) and of Kuncheva's slides on diversity (2002), run again."""

from bnens.studies._running import STUDIES, run_study

__all__ = ["STUDIES", "run_study"]

"""Questions to a fitted network about any of its variables, on raw values."""

from bnens.queries._density import log_density
from bnens.queries._imputation import impute
from bnens.queries._query import next_question, query
from bnens.queries._simulation import simulate

__all__ = ["impute", "log_density", "next_question", "query", "simulate"]

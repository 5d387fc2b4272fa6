"""Questions to a fitted network about any of its variables, on raw values."""

from bnens.queries._query import next_question, query

__all__ = ["next_question", "query"]

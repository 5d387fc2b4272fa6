"""One self-contained page about a table and the models that fit it."""

from bnens.report._writing import write_report

__all__ = ["write_report"]

"""One self-contained page about a table and the models that fit it.

`write_report` compares models on a table, and writes an HTML file for someone who has to act on the best::

    bnens.report.write_report(X, y, "report.html")

For the numbers behind the page, see `bnens.evaluation` and `bnens.effects`.
"""

from bnens.report._writing import write_report

__all__ = ["write_report"]

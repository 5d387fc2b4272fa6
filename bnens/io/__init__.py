"""Reading tables from files."""

from bnens.io._tables import iter_table, read_table

__all__ = ["iter_table", "read_table"]

"""Reading tables from files."""

from bnens.io._tables import read_table

__all__ = ["read_table"]

"""Reading tables from files as people save them: delimited text, workbooks, JSON, ARFF, Parquet and Feather.

`read_table` gives one pandas frame, and describes the options. `iter_table` gives the same rows a part at a time. To
fit a model to files that are larger than memory, use `bnens.scale.fit_files`.
"""

from bnens.io._tables import iter_table, read_table

__all__ = ["iter_table", "read_table"]

"""Fitting and predicting on tables larger than memory, on one machine or on a Dask cluster.

Start with `fit_files`, which streams files and needs no Dask, and predict with `bnens.io.iter_table`. If the rows are
in a Dask DataFrame, use `fit_dask` and `predict_dask`, after installing ``bnens[dask]``. Either way the result is an
ordinary fitted classifier.
"""

from bnens.scale._dask_frames import fit_dask, predict_dask
from bnens.scale._files import fit_files

__all__ = ["fit_dask", "fit_files", "predict_dask"]

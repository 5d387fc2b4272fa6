"""Fitting and predicting on tables larger than memory, on one machine or on a Dask cluster."""

from bnens.scale._dask_frames import fit_dask, predict_dask
from bnens.scale._files import fit_files

__all__ = ["fit_dask", "fit_files", "predict_dask"]
